//! A chain as text, and what the reader makes of one, for the property tests.

use std::path::Path;

use nats_sink_model::record::Record;

use super::entry::SCHEMA;
use super::{Event, LedgerEntry, LedgerReader, Note, Outcome};
use crate::custody::keys::SigningKey;

const KEY_SEED: [u8; 32] = [7; 32];

/// One line for each batch.
pub fn signed_chain(name: &str, batches: &[Vec<Record>]) -> anyhow::Result<Vec<String>> {
    let key = SigningKey::from_seed(&KEY_SEED)?;
    let (mut lines, mut previous) = (Vec::new(), None);
    for (number, batch) in (1..).zip(batches) {
        let note = |record| Note::new(record, Outcome::Stored, None);
        let entry = LedgerEntry {
            schema: SCHEMA.into(),
            chain: name.into(),
            number,
            previous,
            written_at: "2026-01-01T00:00:00+00:00".into(),
            messages: batch.iter().map(note).collect(),
        };
        let (hash, line) = entry.sign(&key)?;
        previous = Some(hash);
        lines.push(line);
    }
    Ok(lines)
}

#[doc(hidden)]
#[derive(Debug, Default, PartialEq)]
pub struct ChainReading {
    /// The sequence, subject and payload digest of each message of each entry.
    pub entries: Vec<Vec<(u64, String, [u8; 32])>>,
    pub faults: Vec<String>,
}

pub fn read_chains(directory: &Path, knows_key: bool) -> anyhow::Result<ChainReading> {
    let key = SigningKey::from_seed(&KEY_SEED)?.public();
    let keys = Vec::from_iter(knows_key.then_some(key));
    let mut reading = ChainReading::default();
    LedgerReader::new(directory.into(), &keys).read(|event| {
        let message = |note: Note| (note.sequence, note.subject, note.payload_sha256.0);
        match event {
            Event::Entry(_, entry) => {
                let messages = entry.messages.into_iter().map(message);
                reading.entries.push(messages.collect());
            }
            Event::Fault(_, fault) => reading.faults.push(fault),
        }
        Ok(())
    })?;
    Ok(reading)
}
