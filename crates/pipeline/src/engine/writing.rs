//! From a route to the targets' queues, and from a write's result back to its records.

use std::sync::Arc;

use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{Outcome, WriteError};

use super::intake::Hurry;
use super::target::{Need, Outage, Parcel, count_required};
use super::{Action, Engine, Leg, Notice, RecordId, Verdict, WriteId, retry};

impl Engine {
    pub(super) fn route(&mut self, id: RecordId, record: Arc<Record>, verdict: Verdict) {
        let Some(entry) = self.ledger.prepared(id, record) else {
            return;
        };
        entry.routed_at = self.now;
        match verdict {
            Verdict::Withhold(reason) => return self.refuse(id, reason),
            Verdict::Reject(rejection) => entry.rejected_by_stage(rejection),
            Verdict::Ignore => entry.routed(0),
            Verdict::Deliver(route) if route.is_empty() => {
                return self.refuse(id, "its route has no target".into());
            }
            Verdict::Deliver(route) => {
                entry.routed(route.iter().filter(|leg| leg.optional.is_none()).count());
                route.iter().for_each(|leg| self.enqueue(id, *leg));
            }
        }
        self.conclude(id);
    }

    pub(super) fn enqueue(&mut self, id: RecordId, leg: Leg) {
        let is_over_share = leg.optional.is_some()
            && self.optional_bytes() >= self.settings.optional_budget_bytes();
        if is_over_share {
            return self.missed(leg.target, 1, "it is too far behind".into());
        }
        let Some(entry) = self.ledger.get(id) else {
            return;
        };
        let Some(record) = entry.record.clone() else {
            return;
        };
        let target = &mut self.targets[leg.target];
        let need = if let Some(wait) = leg.optional {
            entry.optional_open += 1;
            entry.optional_wait = entry.optional_wait.max(wait.minimum);
            Need::Optional {
                until: self.now + wait.timeout,
            }
        } else {
            entry.lease.held_back |= target.gathers();
            Need::Required
        };
        target.push(Parcel {
            id,
            bytes: record.weight_bytes(),
            record,
            need,
            queued_at: self.now,
        });
    }

    pub(super) fn start_writes(&mut self) {
        for target in 0..self.targets.len() {
            let mut hurry = self.targets[target]
                .is_gathering(self.now)
                .then(|| self.hurry())
                .flatten();
            loop {
                let is_cut_short = self.targets[target].is_cut_short();
                let started = self.targets[target].start(target, self.now, hurry.is_some());
                let Some((write, batch)) = started else { break };
                if is_cut_short || hurry == Some(Hurry::NoRoom) {
                    self.report(Notice::GatherCutShort {
                        target,
                        records: batch.len(),
                    });
                }
                let next = self.targets[target].foreseen();
                self.actions.push_back(Action::Write { write, batch, next });
                // What a full write leaves behind cannot grow either. Room comes with its commit.
                hurry = self.hurry().filter(|why| *why == Hurry::NoMoreComing);
            }
        }
    }

    pub(super) fn on_written(&mut self, write: WriteId, result: Result<Vec<Outcome>, WriteError>) {
        let target = write.target;
        let parcels = self.targets[target].finish(write);
        match result {
            Ok(outcomes) if outcomes.len() == parcels.len() => {
                self.answered(target, parcels, outcomes)
            }
            Ok(outcomes) => {
                let cause = format!(
                    "it gave {} outcomes for {} records",
                    outcomes.len(),
                    parcels.len()
                );
                self.failed_wholly(target, parcels, &cause.into());
            }
            Err(WriteError::BadRecordWithin(_) | WriteError::SuspectWithin(_))
                if parcels.len() > 1 =>
            {
                self.targets[target].split(parcels)
            }
            Err(WriteError::BadRecordWithin(rejection)) => {
                self.answered(target, parcels, vec![Outcome::Rejected(rejection)]);
            }
            Err(WriteError::SuspectWithin(rejection)) => {
                self.answered(target, parcels, vec![Outcome::Retry(rejection.reason)]);
            }
            Err(WriteError::Unavailable(cause) | WriteError::Misconfigured(cause)) => {
                self.failed_wholly(target, parcels, &cause);
            }
        }
    }

    fn answered(&mut self, target: usize, parcels: Vec<Parcel>, outcomes: Vec<Outcome>) {
        let mut retries =
            parcels
                .iter()
                .zip(&outcomes)
                .filter_map(|(parcel, outcome)| match outcome {
                    Outcome::Retry(cause) if parcel.need == Need::Required => Some(cause),
                    _ => None,
                });
        let first_cause = retries.next().cloned();
        let records = retries.count() + 1;
        let is_working = outcomes
            .iter()
            .any(|outcome| !matches!(outcome, Outcome::Retry(_)));
        if is_working && self.targets[target].outage.take().is_some() {
            self.report(Notice::TargetUp { target });
        }
        match first_cause {
            Some(cause) if is_working => self.report(Notice::Retrying {
                target,
                records,
                cause,
            }),
            Some(cause) => self.note_outage(target, cause, false),
            None => {}
        }
        self.apply(target, parcels.into_iter().zip(outcomes));
    }

    /// What waits behind the write goes back with it, instead of ageing or meeting the same fate.
    fn failed_wholly(&mut self, target: usize, mut parcels: Vec<Parcel>, cause: &Reason) {
        parcels.extend(self.targets[target].take_waiting());
        if count_required(&parcels) > 0 {
            self.note_outage(target, cause.clone(), true);
        }
        self.apply(
            target,
            parcels
                .into_iter()
                .map(|parcel| (parcel, Outcome::Retry(cause.clone()))),
        );
    }

    fn note_outage(&mut self, target: usize, cause: Reason, is_total: bool) {
        let outage = &mut self.targets[target].outage;
        // Writes that were under way when it went down do not make the back-off longer.
        if outage.is_some_and(|outage| self.now < outage.probe_at) {
            return;
        }
        let attempts = outage.map_or(1, |outage| outage.attempts + 1);
        let pause = retry::pause(&self.settings.delivery, attempts, self.jitter_draw);
        *outage = Some(Outage {
            attempts,
            probe_at: self.now + pause,
            is_total,
        });
        self.report(Notice::TargetDown {
            target,
            cause,
            attempts,
            pause,
        });
    }

    fn apply(&mut self, target: usize, answers: impl Iterator<Item = (Parcel, Outcome)>) {
        let (mut missed, mut last_cause) = (0, None);
        let (mut required, mut failures, mut optional) = (0, 0, 0);
        for (parcel, outcome) in answers {
            self.targets[target].let_go(&parcel);
            match parcel.need {
                Need::Required => {
                    required += 1;
                    failures +=
                        usize::from(!matches!(outcome, Outcome::Stored | Outcome::Duplicate));
                    if let Some(entry) = self.ledger.get(parcel.id) {
                        entry.required_target_answered(target, outcome);
                    }
                    self.conclude(parcel.id);
                }
                Need::Optional { .. } => {
                    optional += 1;
                    if let Some(cause) = failure(outcome) {
                        (missed, last_cause) = (missed + 1, Some(cause));
                    }
                    self.optional_copy_ended(parcel.id);
                }
                Need::GivenUp => {}
            }
        }
        self.tally.required_writes.count(required, failures);
        self.tally.optional_writes.count(optional, missed);
        if let Some(cause) = last_cause {
            self.missed(target, missed, cause);
        }
    }

    pub(super) fn missed(&mut self, target: usize, copies: usize, cause: Reason) {
        self.tally.copies_missed += copies as u64;
        self.report(Notice::CopiesMissed {
            target,
            copies,
            cause,
        });
    }
}

fn failure(outcome: Outcome) -> Option<Reason> {
    match outcome {
        Outcome::Stored | Outcome::Duplicate => None,
        Outcome::Rejected(rejection) | Outcome::Suspect(rejection) => Some(rejection.reason),
        Outcome::Retry(cause) => Some(cause),
    }
}
