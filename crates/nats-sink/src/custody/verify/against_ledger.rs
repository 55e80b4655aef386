//! Compares the stored records with the signed ledger, in both directions.

use anyhow::{Context, Result};
use nats_sink_storage::read_back::Fidelity;
use rusqlite::params;

use super::absence::{Absence, AbsentMessage};
use super::audit::{Audit, AuditedSink, Options};
use super::findings::{Count, Finding, Kind};
use super::index::IndexedRecord;
use crate::config::PipelineConfig;
use crate::custody::ledger::{Event, Head, LedgerReader, Note, Outcome, ledger_directory};

pub(super) struct LedgerCheck<'a> {
    reader: LedgerReader<'a>,
    /// The expected heads that have not been met yet.
    awaited: Vec<Head>,
}

impl<'a> LedgerCheck<'a> {
    /// `None` without a public key: whoever forges records can also forge unchecked entries.
    pub fn begin(
        config: &PipelineConfig,
        options: &'a Options,
        audit: &Audit,
    ) -> Result<Option<Self>> {
        if options.public_key.is_empty() {
            return Ok(None);
        }
        let directory = match &options.ledger {
            Some(given) => given.clone(),
            None => ledger_directory(config)?.context(
                "the config has no custody.ledger; name the ledger's folder with --ledger",
            )?,
        };
        let mut check = Self {
            reader: LedgerReader::new(directory, &options.public_key),
            awaited: options.expect_head.clone(),
        };
        check.read(audit, false)?;
        Ok(Some(check))
    }

    pub fn read(&mut self, audit: &Audit, is_late: bool) -> Result<()> {
        let index = &audit.index;
        self.reader.read(|event| match event {
            Event::Fault(place, problem) => {
                index.report(Finding::new(Kind::Ledger, problem).at(&place))
            }
            Event::Entry(head, entry) => {
                audit.tally(Count::LedgerEntries);
                self.awaited.retain(|awaited| *awaited != head);
                let mut notes = entry.messages.iter();
                notes.try_for_each(|note| index.add_note(note, is_late))
            }
        })
    }

    /// Returns the heads.
    pub fn finish(self, audit: &Audit, sinks: &[AuditedSink<'_>]) -> Result<Vec<Head>> {
        let (heads, index) = (self.reader.heads(), &audit.index);
        for Head { chain, number, .. } in &self.awaited {
            let problem = match heads.iter().find(|head| head.chain == *chain) {
                None => "the chain is missing".into(),
                Some(head) if head.number < *number => {
                    format!(
                        "its tail is cut: it ends at entry {}, before {number}",
                        head.number
                    )
                }
                Some(_) => format!("its entry {number} is not the one that was expected"),
            };
            index.report(Finding::new(Kind::Ledger, problem).at(&format!("chain {chain}")))?;
        }
        index.execute("CREATE INDEX noted ON notes (stream, sequence)", [])?;
        for sink in sinks {
            index.each_record("sink = ?", [sink.name], |it| vouch(audit, sink, &it))?;
        }
        index.each_note("NOT is_late", [], |note| look_for(audit, sinks, &note))?;
        Ok(heads)
    }
}

fn says_committed(note: &Note, sink: &AuditedSink<'_>) -> bool {
    match &note.sinks {
        Some(names) => names.iter().any(|name| name == sink.name),
        None => !sink.is_optional && matches!(note.outcome, Outcome::Stored | Outcome::Duplicate),
    }
}

fn has_payload_of(stored: &IndexedRecord, note: &Note) -> bool {
    stored.body.is_none_or(|body| match body.fidelity {
        Fidelity::Exact => body.exact == note.payload_sha256,
        Fidelity::Tokens | Fidelity::Canonical => body.compact == note.compact(),
        // Only `payload_hash`, under the record hash, speaks for it.
        Fidelity::Normalised => true,
    })
}

fn has_context_of(stored: &IndexedRecord, note: &Note) -> bool {
    let contexts = stored.context.zip(note.context_sha256);
    stored.subject == note.subject
        && stored.message_id == note.message_id
        && stored.identity().is_same_message(note.identity())
        && contexts.is_none_or(|(stored, noted)| stored == noted)
}

/// An earlier delivery has another record hash, and under another key another ciphertext.
fn is_other_delivery(stored: &IndexedRecord, note: &Note) -> bool {
    let has_body = stored.body.is_none_or(|body| match body.fidelity {
        _ if body.plaintext.is_some() && note.plaintext_sha256.is_some() => {
            body.plaintext == note.plaintext_sha256
        }
        _ if body.sealed_bytes.is_some() && note.plaintext_size_bytes.is_some() => {
            body.sealed_bytes == note.plaintext_size_bytes
        }
        Fidelity::Exact | Fidelity::Tokens => has_payload_of(stored, note),
        _ => Some(body.canonical) == note.canonical_sha256,
    });
    let is_sealed = stored.body.is_some_and(|body| body.sealed_bytes.is_some());
    let has_original = is_sealed || stored.original_hash == note.original_hash;
    note.canonical_sha256.is_some() && has_body && has_original && has_context_of(stored, note)
}

fn vouch(audit: &Audit, sink: &AuditedSink<'_>, stored: &IndexedRecord) -> Result<()> {
    let (index, sequence) = (&audit.index, stored.sequence.cast_signed());
    let mut notes = Vec::new();
    let position = params![stored.stream, sequence];
    index.each_note("stream = ? AND sequence = ?", position, |note| {
        notes.push(note);
        Ok(())
    })?;
    let report = |kind, problem: &str| index.report_on(stored, kind, problem);
    let is_this = |note: &Note| {
        stored.record_hash == note.record_hash
            && stored.original_hash == note.original_hash
            && has_payload_of(stored, note)
            && has_context_of(stored, note)
    };
    let saw_it_stored = |note: &Note| {
        note.outcome == Outcome::Stored
            && says_committed(note, sink)
            && stored.identity().is_same_message(note.identity())
    };
    let original = "SELECT 1 FROM stored WHERE stream = ? AND sequence = ? AND sink = ? \
        AND record_hash = ? AND rowid < ?";
    let values = params![
        stored.stream,
        sequence,
        stored.sink,
        stored.record_hash,
        stored.id
    ];
    if notes.is_empty() {
        return report(Kind::Added, "no signed entry of the ledger names it");
    } else if stored.is_bare {
        // Each delivery of an encrypted message may have another ciphertext.
        let is_sealed = stored.body.is_some_and(|body| body.sealed_bytes.is_some());
        let is_signed = |note: &Note| {
            stored.identity().is_same_message(note.identity())
                && (has_payload_of(stored, note)
                    || (is_sealed && note.outcome == Outcome::Duplicate))
        };
        if notes.iter().any(is_signed) {
            return Ok(());
        }
    } else if index.number(original, values)?.is_some() {
        return report(Kind::Added, "the destination holds this record twice");
    } else if notes.iter().any(is_this) {
        audit.tally(Count::Signed);
        return Ok(());
    } else if !notes.iter().any(saw_it_stored)
        && notes.iter().any(|it| is_other_delivery(stored, it))
    {
        audit.tally(Count::SignedAsDuplicate);
        return Ok(());
    }
    let has_signed_payload = notes.iter().any(|note| has_payload_of(stored, note));
    let Some(body) = stored.body.filter(|_| !has_signed_payload) else {
        return report(Kind::Altered, "it is not the record that the ledger signed");
    };
    index.execute("CREATE INDEX IF NOT EXISTS payload ON notes (compact)", [])?;
    let owner = "SELECT sequence FROM notes WHERE compact = ? AND sequence != ? LIMIT 1";
    match index.number(owner, params![body.compact.0, sequence])? {
        Some(owner) => {
            let problem =
                format!("it holds the payload that the ledger signed for sequence {owner}");
            report(Kind::Swapped, &problem)
        }
        None => report(
            Kind::Altered,
            "its payload is not the one that the ledger signed",
        ),
    }
}

fn look_for(audit: &Audit, sinks: &[AuditedSink<'_>], note: &Note) -> Result<()> {
    let copies = audit.index.records_at(&note.stream, note.sequence)?;
    for sink in sinks {
        let mut copies = copies.iter().filter(|copy| copy.sink == sink.name);
        let is_there = copies.any(|copy| copy.identity().is_same_message(note.identity()));
        let is_owed = says_committed(note, sink) && !is_there;
        let Some(reader) = sink.reader.as_deref().filter(|_| is_owed) else {
            continue;
        };
        let absent = AbsentMessage {
            sequence: note.sequence,
            time: note.time(),
            message: None,
            subject: &note.subject,
            message_id: note.message_id.as_deref(),
            digests: [
                note.plaintext_sha256,
                note.canonical_sha256,
                Some(note.compact()),
            ],
            size_bytes: note.plaintext_size_bytes,
        };
        match audit.explain(sink.name, reader, &absent)? {
            Absence::Shared => {}
            Absence::Unjudged => audit.tally(Count::LedgerUnjudged),
            Absence::Unexplained => {
                let problem = "the ledger says that it was committed, but there is no such record";
                let finding = Finding::new(Kind::Removed, problem).within(sink.name);
                let finding = finding.about(&note.stream, note.sequence);
                audit.index.report(finding)?;
            }
        }
    }
    Ok(())
}
