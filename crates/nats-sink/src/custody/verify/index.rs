//! What has been read so far, in a temporary database, so that memory does not grow with it.

use anyhow::Result;
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{
    Headers, MessageIdentity, ORIGINAL_DIGEST_HEADER, Origin, Sha256, Timestamp,
};
use nats_sink_storage::read_back::{DigestsByFidelity, Fidelity, StoredRecord};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::findings::{Finding, Kind};
use crate::custody::ledger::{Note, context_digest};

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;
    CREATE TABLE stored (sink, stream, sequence, time_us, subject, message_id, place, record_hash,
        previous_hash, fidelity, exact, compact, canonical, plaintext, original, headers, context,
        sealed_bytes, row_key, is_bare, needs_its_message, original_hash);
    CREATE TABLE notes (stream, sequence, is_late, compact, note);
    CREATE TABLE letters (sequence, time_us, PRIMARY KEY (sequence, time_us)) WITHOUT ROWID;
    CREATE TABLE compared (id INTEGER PRIMARY KEY);
    CREATE TABLE findings (kind, sink, stream, sequence, place, problem);
    BEGIN";

const FIDELITIES: [Fidelity; 4] = [
    Fidelity::Exact,
    Fidelity::Tokens,
    Fidelity::Canonical,
    Fidelity::Normalised,
];

/// Stands for the digest of a corrected body where that must not be stated, as under a mask.
pub(super) const UNKNOWN_ORIGINAL: Sha256 = Sha256([0; 32]);

/// What is remembered of a stored record.
pub(super) struct IndexedRecord {
    pub id: i64,
    pub sink: String,
    pub stream: String,
    pub sequence: u64,
    pub time: Option<Timestamp>,
    pub subject: String,
    pub message_id: Option<String>,
    pub place: String,
    pub record_hash: Option<String>,
    pub original_hash: Option<String>,
    /// `None` where the config leaves the payload out.
    pub body: Option<DigestsByFidelity>,
    /// The digest of the body that a redrive replaced.
    pub original: Option<Sha256>,
    pub headers: Option<Sha256>,
    pub context: Option<Sha256>,
    /// These two are as in [`StoredRecord`].
    pub is_bare: bool,
    pub needs_its_message: bool,
}

impl IndexedRecord {
    pub fn identity(&self) -> MessageIdentity<'_> {
        MessageIdentity::stored(&self.stream, self.sequence, self.time)
    }

    pub fn may_have_headers(&self, headers: &Headers) -> bool {
        self.headers.is_none_or(|it| it == digest_of(headers))
    }
}

pub(super) struct Index(Connection);

impl Index {
    /// SQLite unlinks the file at once, so nothing is left behind however the process ends.
    pub fn new() -> Result<Self> {
        let connection = Connection::open("")?;
        connection.execute_batch(SCHEMA)?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self(connection))
    }

    pub fn execute(&self, statement: &str, parameters: impl Params) -> Result<()> {
        self.0.prepare_cached(statement)?.execute(parameters)?;
        Ok(())
    }

    /// The first column of the first row.
    pub fn number(&self, query: &str, parameters: impl Params) -> Result<Option<i64>> {
        let mut statement = self.0.prepare_cached(query)?;
        let first = statement.query_row(parameters, |row| row.get(0));
        Ok(first.optional()?)
    }

    fn each(
        &self,
        query: &str,
        parameters: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.0.prepare_cached(query)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    pub fn add_record(&self, sink: &str, record: &StoredRecord) -> Result<()> {
        let body = record.body.as_ref().map(|body| body.digests);
        let is_omitted = record.is_body_omitted() && body.is_none_or(|body| body.is_of_nothing());
        let original = record
            .headers()
            .and_then(|all| all.get(ORIGINAL_DIGEST_HEADER));
        let original = original.and_then(Json::as_str).and_then(|text| match text {
            "unknown" => Some(UNKNOWN_ORIGINAL),
            _ => Sha256::parse(text),
        });
        // The server adds a header in place of the body, and a redrive adds its own.
        let headers = record
            .headers()
            .filter(|_| !is_omitted && original.is_none() && !record.is_bare);
        let previous = record.text(&["custody", "previous_record_hash"]);
        let bytes = |digest: Option<Sha256>| digest.map(|digest| digest.0);
        let exact = body.map(|body| body.exact);
        let unless_exact = |digest: Option<Sha256>| bytes(digest.filter(|_| digest != exact));
        self.execute(
            "INSERT INTO stored VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            params![
                sink,
                record.stream,
                record.sequence.cast_signed(),
                record.stream_time().map(Timestamp::epoch_micros),
                record.subject,
                record.text(&["message_id"]),
                record.place,
                record.text(&["custody", "record_hash"]),
                // All zeros is the usual way to begin a chain.
                previous.filter(|hash| hash.bytes().any(|digit| digit != b'0')),
                body.map(|body| body.fidelity as i64),
                bytes(exact),
                unless_exact(body.map(|body| body.compact)),
                unless_exact(body.map(|body| body.canonical)),
                bytes(body.and_then(|body| body.plaintext)),
                bytes(original),
                bytes(headers.map(digest_of)),
                bytes(context_of(record)),
                body.and_then(|body| body.sealed_bytes),
                record.row_key,
                record.is_bare,
                record.needs_its_message,
                record.text(&["custody", "original_hash"]),
            ],
        )
    }

    /// `condition` is the SQL that follows `WHERE`.
    pub fn each_record(
        &self,
        condition: &str,
        parameters: impl Params,
        mut visit: impl FnMut(IndexedRecord) -> Result<()>,
    ) -> Result<()> {
        let query = format!("SELECT *, rowid FROM stored WHERE {condition}");
        self.each(&query, parameters, |row| visit(record_in(row)?))
    }

    pub fn records(&self, condition: &str, parameters: impl Params) -> Result<Vec<IndexedRecord>> {
        let mut all = Vec::new();
        self.each_record(condition, parameters, |stored| {
            all.push(stored);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn records_at(&self, stream: &str, sequence: u64) -> Result<Vec<IndexedRecord>> {
        self.records(
            "stream = ? AND sequence = ?",
            params![stream, sequence.cast_signed()],
        )
    }

    pub fn add_letter(&self, origin: &Origin) -> Result<()> {
        let time_us = origin.timestamp().epoch_micros();
        let values = [origin.stream_sequence.cast_signed(), time_us];
        self.execute("INSERT OR IGNORE INTO letters VALUES (?,?)", values)
    }

    pub fn has_letter(&self, origin: &Origin) -> Result<bool> {
        let query = "SELECT time_us FROM letters WHERE sequence = ?";
        let mut has_letter = false;
        self.each(query, [origin.stream_sequence.cast_signed()], |row| {
            has_letter |= Timestamp::from_micros(row.get(0)?).is_same_time(origin.timestamp());
            Ok(())
        })?;
        Ok(has_letter)
    }

    /// A late note was written while the destinations were being read.
    pub fn add_note(&self, note: &Note, is_late: bool) -> Result<()> {
        let (sequence, text) = (note.sequence.cast_signed(), serde_json::to_string(note)?);
        let values = params![note.stream, sequence, is_late, note.compact().0, text];
        self.execute("INSERT INTO notes VALUES (?,?,?,?,?)", values)
    }

    pub fn each_note(
        &self,
        condition: &str,
        parameters: impl Params,
        mut visit: impl FnMut(Note) -> Result<()>,
    ) -> Result<()> {
        let query = format!("SELECT note FROM notes WHERE {condition}");
        self.each(&query, parameters, |row| {
            visit(serde_json::from_str(&row.get::<_, String>(0)?)?)
        })
    }

    pub fn report(&self, finding: Finding) -> Result<()> {
        let sequence = finding.sequence.map(u64::cast_signed);
        self.execute(
            "INSERT INTO findings VALUES (?,?,?,?,?,?)",
            params![
                finding.kind,
                finding.sink,
                finding.stream,
                sequence,
                finding.place,
                finding.problem
            ],
        )
    }

    pub fn report_on(&self, stored: &IndexedRecord, kind: Kind, problem: &str) -> Result<()> {
        let finding = Finding::new(kind, problem).about(&stored.stream, stored.sequence);
        self.report(finding.within(&stored.sink).at(&stored.place))
    }

    /// Each once, in the order of the stream.
    pub fn each_finding(&self, mut visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        let query = "SELECT * FROM findings GROUP BY 3, 4, 2, 1, 5, 6 ORDER BY 3, 4, min(rowid)";
        self.each(query, [], |row| {
            visit(Finding {
                kind: row.get(0)?,
                sink: row.get(1)?,
                stream: row.get(2)?,
                sequence: row.get::<_, Option<i64>>(3)?.map(i64::cast_unsigned),
                place: row.get(4)?,
                problem: row.get(5)?,
            })
        })
    }
}

fn digest_of(value: &impl WriteJson) -> Sha256 {
    Sha256::of(value.to_json(Style::CANONICAL).as_bytes())
}

/// `None` only where the config leaves the headers out: removing them must not lift the check.
fn context_of(record: &StoredRecord) -> Option<Sha256> {
    if record.may_lack_metadata && record.headers().is_none() {
        return None;
    }
    let part = |path: &[&str], own| match record.at(&["metadata"]) {
        Some(metadata) => metadata.at(path),
        None => record.fields.get(own),
    };
    let parts = [
        part(&["message_metadata", "classification"], "classification"),
        part(&["headers"], "headers"),
        part(&["message_metadata", "labels"], "labels_list"),
        part(&["mission_metadata"], "mission_metadata"),
        part(&["message_metadata", "priority"], "priority"),
        part(&["security_labels"], "security_labels"),
    ];
    Some(context_digest(
        parts.each_ref().map(|part| part as &dyn WriteJson),
    ))
}

fn record_in(row: &Row<'_>) -> rusqlite::Result<IndexedRecord> {
    let digest = |at: usize| row.get::<_, Option<_>>(at).map(|bytes| bytes.map(Sha256));
    let body = match digest(10)? {
        Some(exact) => Some(DigestsByFidelity {
            fidelity: FIDELITIES[row.get::<_, i64>(9)? as usize],
            exact,
            compact: digest(11)?.unwrap_or(exact),
            canonical: digest(12)?.unwrap_or(exact),
            plaintext: digest(13)?,
            sealed_bytes: row.get(17)?,
        }),
        None => None,
    };
    Ok(IndexedRecord {
        sink: row.get(0)?,
        stream: row.get(1)?,
        sequence: row.get::<_, i64>(2)?.cast_unsigned(),
        time: row.get::<_, Option<i64>>(3)?.map(Timestamp::from_micros),
        subject: row.get(4)?,
        message_id: row.get(5)?,
        place: row.get(6)?,
        record_hash: row.get(7)?,
        body,
        original: digest(14)?,
        headers: digest(15)?,
        context: digest(16)?,
        is_bare: row.get(19)?,
        needs_its_message: row.get(20)?,
        original_hash: row.get(21)?,
        id: row.get(22)?,
    })
}
