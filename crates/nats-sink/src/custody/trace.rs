//! Finds one message wherever it has been.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Browser, ConsumerCoverage, DeadLetter};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Record};
use nats_sink_pipeline::ports::Verdict;
use nats_sink_storage::read_back::{Holding, Keys, ReadError, StoredRecord};

use super::hashes::{self, Coverage};
use super::keys::PublicKey;
use super::ledger::{Event, Head, LedgerEntry, LedgerReader, Note, Outcome, ledger_directory};
use super::sources::{connect, each_dead_letter, open_reader};
use crate::config::PipelineConfig;
use crate::rehearsal::Rehearsal;

#[derive(Clone, Debug)]
pub enum Query {
    /// In the config's stream.
    Sequence(u64),
    MessageId(String),
}

impl Query {
    fn matches(&self, sequence: u64, id: Option<&str>) -> bool {
        match self {
            Self::Sequence(wanted) => *wanted == sequence,
            Self::MessageId(wanted) => Some(wanted.as_str()) == id,
        }
    }
}

pub struct Trace<'a> {
    config: &'a PipelineConfig,
    query: &'a Query,
    /// Each with its sink's name.
    pub(super) records: Vec<(&'a str, StoredRecord)>,
    pub(super) letters: Vec<DeadLetter>,
    in_stream: Vec<String>,
    in_ledger: Vec<String>,
    /// Every sequence at which the message was met.
    sequences: BTreeSet<u64>,
    /// Where it could not be looked for.
    pub obstacles: Vec<Reason>,
}

/// Reads all of the destinations, the dead letters and the ledger, and changes nothing.
pub async fn trace<'a>(
    config: &'a PipelineConfig,
    query: &'a Query,
    keys: &[PublicKey],
) -> Trace<'a> {
    let mut trace = Trace::new(config, query);
    trace.search_sinks(&Keys::default()).await;
    let searched = trace.search_ledger(keys);
    trace.note_failure("ledger", searched);
    if let Some(connection) = trace.search_dead_letters().await {
        let searched = trace.search_stream(&connection).await;
        trace.note_failure("stream", searched);
        connection.close().await;
    }
    trace
}

impl<'a> Trace<'a> {
    pub(super) fn new(config: &'a PipelineConfig, query: &'a Query) -> Self {
        Self {
            config,
            query,
            records: Vec::new(),
            letters: Vec::new(),
            in_stream: Vec::new(),
            in_ledger: Vec::new(),
            sequences: BTreeSet::new(),
            obstacles: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty()
    }

    /// They quote no payload.
    pub fn lines(&self) -> Vec<Reason> {
        let mut lines = self.in_stream.clone();
        for (sink, record) in &self.records {
            if record.is_bare {
                let (place, stream, sequence) = (&record.place, &record.stream, record.sequence);
                lines.push(format!(
                    "Stamped:     in sink {sink}, {place}, as {stream}:{sequence}"
                ));
            } else {
                lines.extend(tell_record(sink, record));
            }
        }
        // Each of a message's rows has its stamp.
        lines.dedup();
        lines.extend(self.letters.iter().map(|letter| self.tell_letter(letter)));
        lines.extend_from_slice(&self.in_ledger);
        lines.into_iter().map(Reason::new).collect()
    }

    fn note_failure<T>(&mut self, place: &str, result: Result<T, impl Display>) -> Option<T> {
        let note = |cause| {
            self.obstacles
                .push(Reason::new(format_args!("{place}: {cause:#}")))
        };
        result.map_err(note).ok()
    }

    pub(super) async fn search_sinks(&mut self, keys: &Keys) {
        let (stream, query): (&str, _) = (&self.config.nats.stream, self.query);
        let is_wanted = |record: &StoredRecord| {
            record.stream == stream && query.matches(record.sequence, record.text(&["message_id"]))
        };
        for destination in self.config.destinations.active() {
            let (name, mut unread) = (destination.name, Ok(()));
            let mut visit = |read: Result<StoredRecord, ReadError>| match read {
                Ok(record) if is_wanted(&record) => self.records.push((name, record)),
                Ok(_) => {}
                Err(error) => unread = Err(error.into_reason()),
            };
            let read = match open_reader(destination, keys) {
                Ok(reader) => reader.read(&mut visit).await,
                Err(cause) => Err(cause),
            };
            self.note_failure(&format!("sink {name}"), read.and(unread));
        }
        self.sequences
            .extend(self.records.iter().map(|(_, record)| record.sequence));
    }

    /// Returns the connection that it made.
    pub(super) async fn search_dead_letters(&mut self) -> Option<Connection> {
        let (config, query) = (self.config, self.query);
        let connection = connect(config).await;
        let connection = self.note_failure("NATS", connection)?;
        let is_wanted = |letter: &DeadLetter| {
            *letter.origin.stream == *config.nats.stream
                && query.matches(letter.origin.stream_sequence, letter.message_id.as_deref())
        };
        let searched = each_dead_letter(config, &connection, |letter| {
            self.letters.extend(letter.ok().filter(is_wanted));
            Ok(())
        });
        let searched = searched.await;
        self.note_failure("dead letters", searched);
        self.sequences
            .extend(self.letters.iter().map(|it| it.origin.stream_sequence));
        Some(connection)
    }

    fn search_ledger(&mut self, keys: &[PublicKey]) -> Result<()> {
        let Some(directory) = ledger_directory(self.config)? else {
            return Ok(());
        };
        let (stream, query): (&str, _) = (&self.config.nats.stream, self.query);
        let is_wanted = |note: &&Note| {
            note.stream == stream && query.matches(note.sequence, note.message_id.as_deref())
        };
        let mut fault = None;
        LedgerReader::new(directory, keys).read(|event| {
            match event {
                Event::Fault(place, problem) => fault = Some(format!("{place}: {problem}")),
                Event::Entry(head, entry) => {
                    for note in entry.messages.iter().filter(is_wanted) {
                        let line = tell_note(&head, &entry, note, !keys.is_empty());
                        self.sequences.insert(note.sequence);
                        self.in_ledger.push(line);
                    }
                }
            }
            Ok(())
        })?;
        fault.map_or(Ok(()), |fault| Err(anyhow::anyhow!(fault)))
    }

    async fn search_stream(&mut self, connection: &Connection) -> Result<()> {
        let (stream, consumer): (&str, &str) =
            (&self.config.nats.stream, &self.config.nats.consumer);
        let mut browser = Browser::open(connection, stream).await?;
        let only = |sequence: &u64| browser.position_of(*sequence)..=browser.position_of(*sequence);
        let ranges: Vec<_> = match self.query {
            Query::Sequence(sequence) => vec![only(sequence)],
            Query::MessageId(_) if self.is_empty() => vec![browser.held()],
            Query::MessageId(_) => self.sequences.iter().map(only).collect(),
        };
        let coverage = ConsumerCoverage::of(connection, stream, consumer).await;
        for range in ranges {
            browser.select(range, &[">"]);
            while let Some(message) = browser.next().await? {
                let sequence = message.origin.stream_sequence;
                if self.query.matches(sequence, message.message_id()) {
                    self.sequences.insert(sequence);
                    let delivery = coverage.as_ref().map(|it| tell_delivery(it, &message));
                    let delivery = delivery.unwrap_or_else(Reason::as_str);
                    self.in_stream.push(tell_message(self.config, &message));
                    self.in_stream
                        .push(format!("Consumer:    {consumer}: {delivery}"));
                    let fate = tell_fate(self.config, message.clone()).await;
                    self.in_stream.extend(fate);
                    self.in_stream.extend(tell_rows(self.config, message).await);
                }
            }
        }
        if self.in_stream.is_empty() {
            self.in_stream
                .push(format!("Stream:      {stream} does not hold it"));
        }
        Ok(())
    }

    fn tell_letter(&self, letter: &DeadLetter) -> String {
        format!(
            "Dead letter: {} on {}, as letter {}, refused by {}: {}: {}",
            letter.written_at,
            known(self.config.dead_letter.subject.as_ref()),
            letter.sequence,
            known(letter.refused_by.as_ref()),
            known(letter.error_type.as_ref()),
            known(letter.error.as_ref()),
        )
    }
}

fn known(value: Option<impl Display>) -> String {
    value.map_or("(not recorded)".into(), |value| value.to_string())
}

fn tell_message(config: &PipelineConfig, message: &Record) -> String {
    let (origin, payload) = (&message.origin, message.payload());
    let id = message.message_id().map(|id| format!(", id {id}"));
    // A short payload could be guessed from its digest.
    let is_secret = config.keeps_secret(&message.subject);
    let digest = (!is_secret).then(|| format!(", SHA-256 {}", payload.sha256()));
    format!(
        "Stream:      {}:{} at {} on {}{}, {} bytes{}",
        origin.stream,
        origin.stream_sequence,
        origin.timestamp(),
        message.subject,
        id.unwrap_or_default(),
        payload.len(),
        digest.unwrap_or_default(),
    )
}

/// What today's config makes of it, unless that is to store it as it is.
async fn tell_fate(config: &PipelineConfig, message: Record) -> Option<String> {
    let fate = match Rehearsal::without_checks(config) {
        Ok(rehearsal) => {
            let prepared = rehearsal.run(message).await;
            let is_delivered = matches!(prepared.verdict, Verdict::Deliver(_));
            if is_delivered && !prepared.record.is_replaced() {
                return None;
            }
            rehearsal.describe(&prepared)
        }
        Err(cause) => format!("cannot be applied here: {cause}"),
    };
    Some(format!("Config:      {fate}"))
}

/// What the tables that keep no whole records hold for it.
async fn tell_rows(config: &PipelineConfig, message: Record) -> Vec<String> {
    // Each failure here has its line from the search of the sinks, or from the config's fate.
    let Ok(rehearsal) = Rehearsal::without_checks(config) else {
        return Vec::new();
    };
    let prepared = rehearsal.run(message).await;
    let Verdict::Deliver(route) = &prepared.verdict else {
        return Vec::new();
    };
    let (sinks, keys, mut lines) = (config.destinations.active(), Keys::default(), Vec::new());
    let records: [&Record; 1] = [&prepared.record];
    for sink in route.iter().map(|leg| sinks[leg.target]) {
        let Ok(reader) = open_reader(sink, &keys) else {
            continue;
        };
        let state = match reader.inspect(&records).await.map(|mut all| all.remove(0)) {
            Ok(None) => continue,
            Ok(Some(Holding::NoRow)) => "it gives no row".into(),
            Ok(Some(Holding::Superseded)) => "another message has decided its row".into(),
            Ok(Some(Holding::Matches)) => "the table is as it asks".into(),
            Ok(Some(Holding::Recorded)) => "its sequence is recorded as stored".into(),
            Ok(Some(Holding::Altered(parts))) => {
                format!("the table differs in: {}", parts.join(", "))
            }
            Ok(Some(Holding::Missing)) => "the table does not have it".into(),
            Err(cause) => format!("cannot be looked up: {cause}"),
        };
        lines.push(format!("Rows:        in sink {}: {state}", sink.name));
    }
    lines
}

fn tell_delivery(coverage: &ConsumerCoverage, message: &Record) -> &'static str {
    let (backlog, origin) = (coverage.backlog, &message.origin);
    match origin.position() {
        _ if !coverage.matches(&message.subject) => "its subject is outside the filter",
        sequence if sequence < coverage.first_sequence => "it lies before the consumer's start",
        sequence if sequence > backlog.delivered_through => "not delivered yet",
        _ if coverage.first_time > Some(origin.timestamp()) => {
            "it lies before the consumer's start"
        }
        sequence if sequence <= backlog.acknowledged_through || backlog.unacknowledged == 0 => {
            "delivered, and no longer pending"
        }
        _ => "delivered, and perhaps not acknowledged yet",
    }
}

fn tell_record(sink: &str, record: &StoredRecord) -> [String; 5] {
    let time = |key| known(record.time(&["metadata", "timestamps", key]));
    let delivery = |key| {
        let in_metadata = record.at(&["metadata", "jetstream", key]);
        in_metadata.or(record.at(&[key]))
    };
    let hash = |key| known(record.text(&["custody", key]));
    let [whole, payload, metadata] = ["record_hash", "payload_hash", "metadata_hash"].map(hash);
    let stated = format!("record {whole}, payload {payload}, metadata {metadata}");
    let verdict = match hashes::check(record) {
        (_, faults) if !faults.is_empty() => format!("ALTERED: {}", faults.join("; ")),
        (Coverage::None, _) => "none: it was stored without custody".into(),
        (Coverage::Part, _) => format!("match, as far as they can be checked: {stated}"),
        (Coverage::Whole, _) => format!("match: {stated}"),
    };
    let id = record.text(&["message_id"]).map(|id| format!(", id {id}"));
    [
        format!(
            "Created:     {} on {}{}",
            time("message_created_at_epoch_ns"),
            record.subject,
            id.unwrap_or_default(),
        ),
        format!(
            "Delivered:   {} to {}, as delivery {}, redelivered: {}",
            time("received_at_epoch_ns"),
            known(delivery("consumer").and_then(Json::as_str)),
            known(delivery("consumer_sequence")),
            known(delivery("redelivered")),
        ),
        format!(
            "Stored:      {} in sink {sink}, {}, as {}:{}",
            time("stored_at_epoch_ns"),
            record.place,
            record.stream,
            record.sequence,
        ),
        format!(
            "Rules:       mode {}, key {}, duplicates {}",
            known(record.storage("mode")),
            known(record.storage("key_strategy")),
            known(record.storage("duplicate_policy")),
        ),
        format!("Hashes:      {verdict}"),
    ]
}

fn tell_note(head: &Head, entry: &LedgerEntry, note: &Note, is_checked: bool) -> String {
    let outcome = match note.outcome {
        Outcome::Stored => "stored",
        Outcome::Duplicate => "duplicate",
        Outcome::DeadLettered => "dead-lettered",
        Outcome::Ignored => "ignored by routing",
        Outcome::Filtered => "filtered",
    };
    format!(
        "Ledger:      {} {outcome}, record {}, in entry {head}; {}",
        entry.written_at,
        known(note.record_hash.as_ref()),
        if is_checked {
            "its signature holds"
        } else {
            "--public-key checks its signature"
        },
    )
}
