//! For sinks that keep one thing on disk for each record: what to tell the engine.

use std::sync::{Arc, Once};

use nats_sink_model::choice;
use nats_sink_model::record::{ErrorType, Record, Rejection, Timestamp};
use nats_sink_model::sink::{Outcome, WriteError};

use super::{DiskError, Placed, Placement};
use crate::fingerprint::{Fingerprint, KeyMeaning};

choice! {
    /// The duplicate policy of a sink that never replaces what it has stored.
    pub enum SkipOrFail { SkipExisting = "skip_existing", Fail = "fail" }
}

#[derive(Debug)]
pub struct RecordOutcomes {
    clash_warning: Once,
}

impl Default for RecordOutcomes {
    fn default() -> Self {
        Self {
            clash_warning: Once::new(),
        }
    }
}

impl RecordOutcomes {
    /// `entries` has an item for each record. Those that are not refused go to `place`.
    pub async fn write<E, F>(
        &self,
        batch: &[Arc<Record>],
        entries: Vec<Result<E, Rejection>>,
        place: impl FnOnce(Vec<E>) -> F,
    ) -> Result<Vec<Outcome>, WriteError>
    where
        F: Future<Output = Result<Vec<Placement<Outcome>>, DiskError>>,
    {
        let mut admitted = Vec::with_capacity(batch.len());
        let admit = |entry: Result<E, _>| entry.map(|entry| admitted.push(entry)).err();
        let refusals: Vec<_> = entries.into_iter().map(admit).collect();
        let placements = place(admitted).await?;

        let failures = placements.iter().filter(|placed| placed.is_err());
        if let (true, Some(Err(error))) = (failures.count() == batch.len(), placements.first()) {
            return Err(error.clone().into());
        }
        let mut placements = placements.into_iter();
        let outcome = |(record, refusal): (&Arc<Record>, _)| match refusal {
            Some(rejection) => Some(Outcome::Rejected(rejection)),
            None => Some(self.outcome(record, placements.next()?)),
        };
        Ok(batch.iter().zip(refusals).filter_map(outcome).collect())
    }

    fn outcome(&self, record: &Record, placement: Placement<Outcome>) -> Outcome {
        match placement {
            Ok(Placed::Written { choice }) => {
                if choice > 0 {
                    self.clash_warning.call_once(|| warn_of_clash(record));
                }
                Outcome::Stored
            }
            Ok(Placed::Kept(outcome)) => outcome,
            Err(error) => Outcome::Retry(error.reason),
        }
    }
}

fn warn_of_clash(record: &Record) {
    tracing::warn!(
        "the file name for {} is taken by another message or an unreadable file, as after a \
         stream is re-created; both are kept, the new one under a longer name. Further clashes \
         are not logged",
        record.idempotency_key().to_string().escape_debug()
    );
}

/// The message that was found on disk under a record's name.
pub struct Earlier {
    pub fingerprint: Fingerprint,
    pub received_at: Option<Timestamp>,
}

impl Earlier {
    /// True if it comes from another attempt to store this very message, whose ACK was lost or is
    /// late. That is no fault of the message, so it must not become a dead letter.
    pub fn is_another_attempt_at(&self, record: &Record) -> bool {
        let overtook_us = self.received_at >= Some(record.received_at);
        self.is_same_as(record) && (record.origin.is_redelivery() || overtook_us)
    }

    /// The outcome for a record that is named after its stream and sequence. `None` for a clash.
    pub fn outcome_for(&self, record: &Record, policy: SkipOrFail) -> Option<Outcome> {
        self.is_same_as(record).then(|| match policy {
            SkipOrFail::Fail if !self.is_another_attempt_at(record) => {
                let reason = "duplicate_policy is fail, and the message is already stored";
                Outcome::Rejected(Rejection::new(ErrorType::PermanentSink, reason))
            }
            _ => Outcome::Duplicate,
        })
    }

    fn is_same_as(&self, record: &Record) -> bool {
        Fingerprint::of(record).is_duplicate_of(&self.fingerprint, KeyMeaning::StreamMessage)
    }
}

/// The usual stem for choice 0, and for later choices a longer one that is the record's own.
pub fn stem_for(record: &Record, meaning: KeyMeaning, usual: &str, choice: usize) -> String {
    stem(usual, choice, || Fingerprint::of(record).tag(meaning))
}

/// The stem that 0.1.0 gave an encrypted record. It may be used only if it is on the disk already.
pub fn unkeyed_stem_for(
    record: &Record,
    meaning: KeyMeaning,
    usual: &str,
    choice: usize,
) -> String {
    stem(usual, choice, || {
        Fingerprint::of(record).unkeyed_tag(meaning)
    })
}

fn stem(usual: &str, choice: usize, tag: impl FnOnce() -> String) -> String {
    match choice {
        0 => usual.to_owned(),
        1 => format!("{usual}.{}", tag()),
        _ => format!("{usual}.{}-{choice}", tag()),
    }
}
