//! Compares the stored records with the signed ledger, in both directions.

use anyhow::{Context, Result};
use rusqlite::params;

use super::index::Held;
use super::{Absence, Absentee, Audit, Count, Finding, Kind, Options, Sink, ledger_directory};
use crate::config::PipelineConfig;
use crate::custody::content::Fidelity;
use crate::custody::is_same_time;
use crate::custody::ledger::{Event, Head, LedgerReader, Note, Outcome};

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
        if options.public_keys.is_empty() {
            return Ok(None);
        }
        let directory = ledger_directory(config, options.ledger_directory.as_ref())?
            .context("the config has no custody.ledger; name the ledger's folder with --ledger")?;
        let mut check = Self {
            reader: LedgerReader::new(directory, &options.public_keys),
            awaited: options.expected_heads.clone(),
        };
        check.read(audit, false)?;
        Ok(Some(check))
    }

    pub fn read(&mut self, audit: &Audit, is_late: bool) -> Result<()> {
        self.reader.read(|event| match event {
            Event::Fault(place, problem) => {
                (audit.index).report(Finding::new(Kind::Ledger, problem).at(&place))
            }
            Event::Entry(head, entry) => {
                audit.tally(Count::LedgerEntries);
                self.awaited.retain(|awaited| *awaited != head);
                (entry.messages.iter()).try_for_each(|note| audit.index.add_note(note, is_late))
            }
        })
    }

    /// Returns the heads.
    pub fn finish(self, audit: &Audit, sinks: &[Sink<'_>]) -> Result<Vec<Head>> {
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
        index.each_held("1", [], |held| vouch(audit, sinks, &held))?;
        index.each_note("NOT is_late", [], |note| look_for(audit, sinks, &note))?;
        Ok(heads)
    }
}

fn says_committed(note: &Note, sink: &Sink<'_>) -> bool {
    match &note.sinks {
        Some(names) => names.iter().any(|name| name == sink.name),
        None => !sink.is_optional && matches!(note.outcome, Outcome::Stored | Outcome::Duplicate),
    }
}

fn has_payload_of(held: &Held, note: &Note) -> bool {
    held.content.is_none_or(|content| match content.fidelity {
        Fidelity::Exact => content.exact == note.payload_sha256,
        Fidelity::Tokens | Fidelity::Canonical => content.compact == note.compact(),
        // Only `payload_hash`, under the record hash, speaks for it.
        Fidelity::Normalised => true,
    })
}

fn has_context_of(held: &Held, note: &Note) -> bool {
    let contexts = held.context.zip(note.context_sha256);
    (held.subject == note.subject && held.message_id == note.message_id)
        && is_same_time(held.time_us, Some(note.time_us()))
        && contexts.is_none_or(|(stored, noted)| stored == noted)
}

/// An earlier delivery has another record hash, and under another key another ciphertext.
fn is_other_delivery(held: &Held, note: &Note) -> bool {
    let has_content = held.content.is_none_or(|content| match content.fidelity {
        _ if content.plaintext.is_some() && note.plaintext_sha256.is_some() => {
            content.plaintext == note.plaintext_sha256
        }
        _ if content.sealed_bytes.is_some() && note.plaintext_size_bytes.is_some() => {
            content.sealed_bytes == note.plaintext_size_bytes
        }
        Fidelity::Exact | Fidelity::Tokens => has_payload_of(held, note),
        _ => Some(content.canonical) == note.canonical_sha256,
    });
    note.canonical_sha256.is_some() && has_content && has_context_of(held, note)
}

fn vouch(audit: &Audit, sinks: &[Sink<'_>], held: &Held) -> Result<()> {
    let (index, sequence) = (&audit.index, held.sequence.cast_signed());
    let mut notes = Vec::new();
    index.each_note(
        "stream = ? AND sequence = ?",
        params![held.stream, sequence],
        |note| {
            notes.push(note);
            Ok(())
        },
    )?;
    let report = |kind, problem: &str| audit.report(sinks, held, kind, problem);
    let is_this = |note: &Note| {
        held.record_hash == note.record_hash
            && has_payload_of(held, note)
            && has_context_of(held, note)
    };
    let saw_it_stored = |note: &Note| {
        note.outcome == Outcome::Stored
            && says_committed(note, &sinks[held.sink])
            && is_same_time(held.time_us, Some(note.time_us()))
    };
    let original = "SELECT 1 FROM stored WHERE stream = ? AND sequence = ? AND sink = ? \
        AND record_hash = ? AND rowid < ?";
    let values = params![
        held.stream,
        sequence,
        held.sink as i64,
        held.record_hash,
        held.id
    ];
    if notes.is_empty() {
        return report(Kind::Added, "no signed entry of the ledger names it");
    } else if index.number(original, values)?.is_some() {
        return report(Kind::Added, "the destination holds this record twice");
    } else if notes.iter().any(is_this) {
        audit.tally(Count::Signed);
        return Ok(());
    } else if !notes.iter().any(saw_it_stored) && notes.iter().any(|it| is_other_delivery(held, it))
    {
        audit.tally(Count::SignedAsDuplicate);
        return Ok(());
    }
    let strange = held
        .content
        .filter(|_| !notes.iter().any(|note| has_payload_of(held, note)));
    let Some(content) = strange else {
        return report(Kind::Altered, "it is not the record that the ledger signed");
    };
    index.execute("CREATE INDEX IF NOT EXISTS payload ON notes (compact)", [])?;
    let owner = "SELECT sequence FROM notes WHERE compact = ? AND sequence != ? LIMIT 1";
    match index.number(owner, params![content.compact.0, sequence])? {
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

fn look_for(audit: &Audit, sinks: &[Sink<'_>], note: &Note) -> Result<()> {
    let held = audit.index.held_at(&note.stream, note.sequence)?;
    let is_there = |sink| {
        let is_it = |it: &Held| it.sink == sink && is_same_time(it.time_us, Some(note.time_us()));
        held.iter().any(is_it)
    };
    for (position, sink) in sinks.iter().enumerate() {
        let is_owed = says_committed(note, sink) && !is_there(position);
        let Some(store) = sink.store.as_deref().filter(|_| is_owed) else {
            continue;
        };
        let absent = Absentee {
            sequence: note.sequence,
            time_us: note.time_us(),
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
        match audit.explain(position, store, &absent)? {
            Absence::Shared => {}
            Absence::Unjudged => audit.tally(Count::LedgerUnjudged),
            Absence::Unexplained => {
                let problem = "the ledger says that it was committed, but there is no such record";
                let finding = Finding::new(Kind::Removed, problem).within(sink.name);
                (audit.index).report(finding.about(&note.stream, note.sequence))?;
            }
        }
    }
    Ok(())
}
