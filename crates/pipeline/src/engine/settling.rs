//! How a record leaves: acknowledged, dead-lettered and acknowledged, or returned.

use std::time::Duration;

use nats_sink_model::record::Reason;

use super::in_flight::Next;
use super::{Action, Engine, Leg, Notice, Proof, RecordId, retry};
use crate::delivery::FailureAction;

const MAX_DEAD_LETTERS_IN_FLIGHT: usize = 64;

impl Engine {
    /// Acts on a record if all its required targets have now answered.
    pub(super) fn conclude(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        let next = entry.next();
        self.tally.held_back += u64::from(match &next {
            Next::DeadLetter(rejection) => rejection.stage == "sink",
            next => *next == Next::Retry,
        });
        match next {
            Next::Wait => {}
            Next::Retry => {
                self.tally.failed += 1;
                self.try_later(id);
            }
            Next::DeadLetter(rejection) if !self.settings.has_dead_letters => {
                self.refuse(
                    id,
                    format!("{rejection}; dead_letter is not enabled").into(),
                );
            }
            Next::DeadLetter(_) => {
                entry.lease.held_back = true;
                self.tally.failed += 1;
                self.dead_letter_queue.push_back(id);
            }
            Next::Settle if entry.optional_open > 0 && !entry.optional_wait.is_zero() => {
                let wait = std::mem::replace(&mut entry.optional_wait, Duration::ZERO);
                self.timers.insert((self.now + wait, id));
            }
            Next::Settle => self.settle(id),
        }
    }

    pub(super) fn optional_copy_ended(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        entry.optional_open -= 1;
        if entry.optional_open == 0 && entry.next() == Next::Settle {
            self.settle(id);
        } else {
            self.fall_back(id);
        }
    }

    pub(super) fn on_record_timer(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        if entry.is_parked() {
            entry.local_retries += 1;
            let failed_targets = entry.take_failed_targets();
            self.in_flight.set_parked(id, false);
            for target in failed_targets {
                let target = self.healthiest_alternative(id).unwrap_or(target);
                self.enqueue(id, Leg::required(target));
            }
            self.conclude(id);
        } else if entry.next() == Next::Settle {
            self.settle(id);
        }
    }

    fn settle(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        let is_new = entry.is_newly_stored();
        if !self.settings.source.needs_records {
            // It leaves the budget now, and its ACK may have to wait.
            entry.record = None;
        }
        self.latest_wait = self.now - entry.routed_at;
        self.stranded.remove(entry.sequence());
        if entry.alternatives.is_some() && entry.is_committed() {
            self.excuse_alternatives(id);
        }
        let Some(settled) = self.in_flight.settle(id) else {
            return;
        };
        *match settled.proof() {
            Proof::Committed if is_new => &mut self.tally.stored,
            Proof::Committed => &mut self.tally.duplicates,
            Proof::DeadLettered => &mut self.tally.dead_lettered,
            Proof::Ignored => &mut self.tally.ignored,
            Proof::Filtered => &mut self.tally.filtered,
        } += 1;
        self.acks.push(settled);
    }

    pub(super) fn start_dead_letters(&mut self) {
        let mut is_tripped = self.breaker.is_tripped;
        while self.dead_letters_in_flight < MAX_DEAD_LETTERS_IN_FLIGHT
            && let Some(&id) = self.dead_letter_queue.front()
        {
            let may_send = self.breaker.admit(self.now);
            if !may_send && !self.stopping {
                is_tripped = true;
                break;
            }
            self.dead_letter_queue.pop_front();
            // Going past the limit is better than letting a message go for good.
            let deliveries = self.in_flight.get(id).map_or(0, |entry| entry.deliveries);
            if may_send || self.settings.is_last_delivery(deliveries) {
                self.send_dead_letter(id);
            } else {
                self.try_later(id);
            }
        }
        is_tripped &= !self.dead_letter_queue.is_empty();
        if std::mem::replace(&mut self.breaker.is_tripped, is_tripped) != is_tripped
            && !self.stopping
        {
            self.report(if is_tripped {
                Notice::Paused
            } else {
                Notice::Resumed
            });
        }
    }

    fn send_dead_letter(&mut self, id: RecordId) {
        if let Some(entry) = self.in_flight.get(id)
            && let (Some(record), Next::DeadLetter(rejection)) =
                (entry.record.clone(), entry.next())
        {
            self.dead_letters_in_flight += 1;
            self.actions.push_back(Action::DeadLetter {
                id,
                record,
                rejection,
            });
        }
    }

    pub(super) fn on_dead_lettered(&mut self, id: RecordId, result: Result<(), Reason>) {
        self.dead_letters_in_flight -= 1;
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        let Next::DeadLetter(rejection) = entry.next() else {
            return;
        };
        let (sequence, attempts) = (entry.sequence(), entry.attempts());
        match result {
            Ok(()) => {
                entry.dead_letter_confirmed();
                self.report(Notice::DeadLettered {
                    sequence,
                    rejection,
                });
                self.conclude(id);
            }
            Err(cause) => {
                self.breaker.refund();
                let again = self.stranded.contains(sequence);
                self.report(Notice::DeadLetterFailed {
                    sequence,
                    rejection,
                    cause,
                    again,
                });
                if attempts > self.settings.delivery.max_retries.u64() {
                    self.strand(sequence);
                }
                self.try_later(id);
            }
        }
    }

    /// Leaves a record unacknowledged, to come round again when its ACK wait runs out.
    pub(super) fn refuse(&mut self, id: RecordId, reason: Reason) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        let (sequence, deliveries) = (entry.sequence(), entry.deliveries);
        self.tally.failed += 1;
        self.in_flight.release(id);
        self.report(Notice::Refused {
            sequence,
            reason,
            again: self.stranded.contains(sequence),
        });
        if self.settings.is_last_delivery(deliveries) {
            self.abandon(sequence);
        } else {
            self.strand(sequence);
        }
    }

    /// After a failure that is not the message's own.
    pub(super) fn try_later(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        let (sequence, deliveries, attempts) =
            (entry.sequence(), entry.deliveries, entry.attempts());
        let policy = &self.settings.delivery;
        if self.settings.is_short_of_deliveries(deliveries) && !self.stopping {
            self.timers.insert((
                self.now + retry::pause(policy, attempts, self.jitter_draw),
                id,
            ));
            return self.in_flight.set_parked(id, true);
        }
        let Some(ticket) = self.in_flight.release(id) else {
            return;
        };
        if self.settings.is_last_delivery(deliveries) {
            self.abandon(sequence);
        } else if policy.temporary_failure_action == FailureAction::Nak
            && deliveries <= policy.max_retries.u64()
        {
            self.naks
                .push((ticket, retry::delay(policy, attempts, self.jitter_draw)));
        }
    }

    pub(super) fn strand(&mut self, sequence: u64) {
        if let Some(notice) = self.stranded.insert(sequence) {
            self.report(notice);
        }
    }

    fn abandon(&mut self, sequence: u64) {
        self.tally.abandoned += 1;
        self.stranded.abandon(sequence);
        self.report(Notice::Abandoned { sequence });
    }
}
