//! What has been read so far, in a temporary database, so that memory does not grow with it.

use anyhow::Result;
use nats_sink_model::json::{Json, WriteJson};
use nats_sink_sinks::ORIGINAL_DIGEST_HEADER;
use rusqlite::{Connection, Params, Row, params};

use super::Finding;
use crate::custody::content::{Content, Digest, Fidelity, context_digest};
use crate::custody::ledger::Note;
use crate::custody::stored::{StoredRecord, find};

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;
    CREATE TABLE stored (sink, stream, sequence, time_us, subject, message_id, place, record_hash,
        previous_hash, fidelity, exact, compact, canonical, plaintext, original, headers, context,
        sealed_bytes, row_key);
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

/// What is remembered of a stored record.
pub(super) struct Held {
    pub id: i64,
    pub sink: usize,
    pub stream: String,
    pub sequence: u64,
    pub time_us: Option<i64>,
    pub subject: String,
    pub message_id: Option<String>,
    pub place: String,
    pub record_hash: Option<String>,
    /// `None` where the config leaves the payload out.
    pub content: Option<Content>,
    /// The digest of the body that a redrive replaced.
    pub original: Option<Digest>,
    pub headers: Option<Digest>,
    pub context: Option<Digest>,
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
        let mut first = None;
        self.each(query, parameters, |row| {
            first = first.or(row.get(0)?);
            Ok(())
        })?;
        Ok(first)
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

    pub fn add_record(&self, sink: usize, record: &StoredRecord) -> Result<()> {
        let is_true = |path: &[&str]| record.at(path).and_then(Json::as_bool) == Some(true);
        let is_omitted = is_true(&["metadata", "payload", "omitted"])
            || is_true(&["identity", "payload_omitted"]);
        let content = record.body.as_ref().map(|body| body.content);
        let is_omitted = is_omitted && content.is_none_or(|content| content.is_of_nothing());
        let original = record
            .headers()
            .and_then(|all| all.get(ORIGINAL_DIGEST_HEADER));
        let original = original.and_then(Json::as_str).and_then(Digest::parse);
        // The server adds a header in place of the body, and a redrive adds its own.
        let headers = record
            .headers()
            .filter(|_| !is_omitted && original.is_none());
        let previous = record.text(&["custody", "previous_record_hash"]);
        let bytes = |digest: Option<Digest>| digest.map(|digest| digest.0);
        let exact = content.map(|content| content.exact);
        let unless_exact = |digest: Option<Digest>| bytes(digest.filter(|_| digest != exact));
        self.execute(
            "INSERT INTO stored VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            params![
                sink as i64,
                record.stream,
                record.sequence.cast_signed(),
                record.stream_time().map(|time| time.epoch_micros()),
                record.subject,
                record.text(&["message_id"]),
                record.place,
                record.text(&["custody", "record_hash"]),
                // All zeros is the usual way to begin a chain.
                previous.filter(|hash| hash.bytes().any(|digit| digit != b'0')),
                content.map(|content| content.fidelity as i64),
                bytes(exact),
                unless_exact(content.map(|content| content.compact)),
                unless_exact(content.map(|content| content.canonical)),
                bytes(content.and_then(|content| content.plaintext)),
                bytes(original),
                bytes(headers.map(Digest::of_canonical)),
                bytes(context_of(record)),
                content.and_then(|content| content.sealed_bytes),
                record.row_key,
            ],
        )
    }

    /// `condition` is the SQL that follows `WHERE`.
    pub fn each_held(
        &self,
        condition: &str,
        parameters: impl Params,
        mut visit: impl FnMut(Held) -> Result<()>,
    ) -> Result<()> {
        let query = format!("SELECT *, rowid FROM stored WHERE {condition}");
        self.each(&query, parameters, |row| visit(held(row)?))
    }

    pub fn held(&self, condition: &str, parameters: impl Params) -> Result<Vec<Held>> {
        let mut all = Vec::new();
        self.each_held(condition, parameters, |held| {
            all.push(held);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn held_at(&self, stream: &str, sequence: u64) -> Result<Vec<Held>> {
        self.held(
            "stream = ? AND sequence = ?",
            params![stream, sequence.cast_signed()],
        )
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

    pub fn report(&self, found: Finding) -> Result<()> {
        let sequence = found.sequence.map(u64::cast_signed);
        self.execute(
            "INSERT INTO findings VALUES (?,?,?,?,?,?)",
            params![
                found.kind,
                found.sink,
                found.stream,
                sequence,
                found.place,
                found.problem
            ],
        )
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

/// `None` only where the config leaves the headers out: removing them must not lift the check.
fn context_of(record: &StoredRecord) -> Option<Digest> {
    if record.may_lack_metadata && record.headers().is_none() {
        return None;
    }
    let part = |path: &[&str], own| match record.at(&["metadata"]) {
        Some(metadata) => find(metadata, path),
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

fn held(row: &Row<'_>) -> rusqlite::Result<Held> {
    let digest = |at: usize| (row.get::<_, Option<[u8; 32]>>(at)).map(|bytes| bytes.map(Digest));
    let content = match digest(10)? {
        Some(exact) => Some(Content {
            fidelity: FIDELITIES[row.get::<_, i64>(9)? as usize],
            exact,
            compact: digest(11)?.unwrap_or(exact),
            canonical: digest(12)?.unwrap_or(exact),
            plaintext: digest(13)?,
            sealed_bytes: row.get(17)?,
        }),
        None => None,
    };
    Ok(Held {
        sink: row.get::<_, i64>(0)? as usize,
        stream: row.get(1)?,
        sequence: row.get::<_, i64>(2)?.cast_unsigned(),
        time_us: row.get(3)?,
        subject: row.get(4)?,
        message_id: row.get(5)?,
        place: row.get(6)?,
        record_hash: row.get(7)?,
        content,
        original: digest(14)?,
        headers: digest(15)?,
        context: digest(16)?,
        id: row.get(19)?,
    })
}
