//! The invariants.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;

use super::{Checked, LONGEST_PREPARE_MS, Situation, World};
use crate::ports::Proof;
use crate::sim::scenario::{FAULTS_END, LARGEST_MESSAGE_BYTES, Nature};
use crate::sim::store::position;

/// Once nothing fails any more. It outlasts the longest hang and the longest outage together.
const LONGEST_STOP: Duration = Duration::from_secs(120);

impl World {
    pub(super) fn check_ack(&mut self, position: usize, proof: Proof) -> Checked {
        check!(
            self.has_proof(position),
            "message {position} acknowledged without proof"
        );
        let is_filtered = self.scenario.messages[position].nature == Nature::Filtered;
        let has_copy = self
            .stores
            .iter()
            .any(|it| it.committed.contains(&position));
        check!(
            is_filtered == (proof == Proof::Filtered) && !(is_filtered && has_copy),
            "message {position} acknowledged as {proof:?}"
        );
        self.note(Situation::AckOfFilteredMessage, is_filtered);
        let was_returned = self.returned.contains(&position);
        self.note(Situation::AckOfReturnedRecord, was_returned);
        let message = &self.scenario.messages[position];
        if message.nature == Nature::Healthy {
            let lacks = |target: usize| !self.stores[target].committed.contains(&position);
            let lacks_copy = message.route.iter().any(|leg| lacks(leg.target));
            let has_several = message.required_targets().count() > 1;
            let has_only_optional = message.has_only_optional_targets();
            self.note(Situation::AckAfterSeveralTargets, has_several);
            self.note(Situation::AckWithoutOptionalCopy, lacks_copy);
            self.note(
                Situation::AckByOneOfItsOptionalTargets,
                has_only_optional && lacks_copy,
            );
        }
        Ok(())
    }

    pub(super) fn check_write_size(&mut self, target: usize, batch: &[Arc<Record>]) -> Checked {
        let settings = &self.scenario.settings;
        let profile = settings.targets[target];
        let batch_size = settings.delivery.batch_size.usize();
        let slots = if profile.order_free {
            settings.delivery.max_in_flight_batches.usize()
        } else {
            1
        };
        check!(
            self.stores[target].writes_in_flight <= slots,
            "too many writes at once"
        );
        let grown = settings.delivery.backlog_batch_size;
        let most = match profile.gather {
            Some(gather) => gather.max_records,
            None => grown.map_or(batch_size, |size| size.usize()),
        };
        check!(
            (1..=most).contains(&batch.len()),
            "a write of {} records",
            batch.len()
        );
        let situation = match profile.gather {
            Some(_) => Situation::CommitOfSeveralBatches,
            None => Situation::BatchGrownByBacklog,
        };
        self.note(situation, batch.len() > batch_size);
        Ok(())
    }

    /// A write waits only for the one before it, and to grow; after a stop, not to grow.
    pub(super) fn check_write_time(&mut self, target: usize, batch: &[Arc<Record>]) -> Checked {
        let settings = &self.scenario.settings;
        if self.retries_out_of_turn() {
            return Ok(());
        }
        let max_age = settings.targets[target].gather.map(|gather| gather.max_age);
        let oldest = batch
            .iter()
            .map(|record| self.routed_at[position(record)])
            .min();
        let of_age = oldest.unwrap_or_default() + max_age.unwrap_or_default();
        let last_batch_in = self.stop.map_or(Duration::MAX, |stop| {
            stop.at.max(self.last_routed_at) + Duration::from_millis(LONGEST_PREPARE_MS)
        });
        let due = of_age
            .min(last_batch_in)
            .max(self.stores[target].last_write_ended);
        check!(
            self.now <= due,
            "a write to target {target} is {:?} late",
            self.now - due
        );
        let is_hurried = self.stop.is_some() && self.now < of_age;
        self.note(
            Situation::CommitDueByAge,
            max_age.is_some() && self.now == of_age,
        );
        self.note(Situation::CommitHurriedByStop, is_hurried);
        Ok(())
    }

    /// A stop ends with nothing in hand, and if nothing failed, with every good message settled.
    pub(super) fn check_stop(&mut self) -> Checked {
        let (status, is_finished) = (self.engine.status(), self.engine.is_finished());
        let Some(stop) = self.stop else {
            check!(!is_finished, "finished without a stop");
            return Ok(());
        };
        check!(
            self.now < stop.at.max(FAULTS_END) + LONGEST_STOP,
            "does not stop: {status:?}"
        );
        check!(
            !is_finished || status.held == 0,
            "finished with records in hand"
        );
        if is_finished && self.scenario.faults.are_only_restarts() {
            let is_good = |at: &usize| {
                self.scenario.messages[*at].nature == Nature::Healthy && !self.returned.contains(at)
            };
            let left = self.broker.pending().find(is_good);
            check!(left.is_none(), "a stop left message {left:?} unsettled");
            self.note(Situation::CleanStopWithRecordsInHand, stop.held > 0);
        }
        Ok(())
    }

    /// A dead letter excuses only the target that refused the message.
    fn has_proof(&self, position: usize) -> bool {
        let message = &self.scenario.messages[position];
        let is_dead_lettered = self.dead_letters.contains(&position);
        match message.nature {
            Nature::Ignored | Nature::Filtered => true,
            Nature::Withheld => false,
            Nature::RefusedByStage => is_dead_lettered,
            _ => {
                let is_answered = |target: usize| {
                    self.stores[target].committed.contains(&position)
                        || (message.is_refused_by(target) && is_dead_lettered)
                };
                message.required_targets().all(is_answered)
                    && message.route.iter().any(|leg| is_answered(leg.target))
            }
        }
    }

    /// A record that is parked, or has missed all its optional targets, is written as late as a
    /// redelivery would be.
    fn retries_out_of_turn(&self) -> bool {
        self.scenario.settings.source.max_deliveries.is_some()
            || self.scenario.messages[0].has_only_optional_targets()
    }

    pub(super) fn check_order(
        &mut self,
        target: usize,
        batch: &[Arc<Record>],
        outcomes: &[Outcome],
    ) -> Checked {
        let settings = &self.scenario.settings;
        if settings.targets[target].order_free || self.retries_out_of_turn() {
            return Ok(());
        }
        for (record, _) in batch
            .iter()
            .zip(outcomes)
            .filter(|(_, outcome)| **outcome == Outcome::Stored)
        {
            if self.stores[target].failed.contains(&position(record)) {
                continue;
            }
            let lane = self.scenario.messages[position(record)].lane;
            let newest = &mut self.stores[target].newest_delivery[lane];
            check!(
                record.origin.consumer_sequence > *newest,
                "target {target} saw the records of lane {lane} out of order"
            );
            *newest = record.origin.consumer_sequence;
        }
        Ok(())
    }

    /// One fetch, and one optional copy for each target, may run past the budget by one message.
    pub(super) fn check_memory(&self) -> Checked {
        let settings = &self.scenario.settings;
        let budget = settings.delivery.max_in_flight_bytes.usize();
        let limit = budget + budget / 4 + 2 * (LARGEST_MESSAGE_BYTES + Record::FIXED_WEIGHT_BYTES);
        let status = self.engine.status();
        check!(
            status.held_bytes <= limit,
            "holds {} bytes on a budget of {budget}",
            status.held_bytes
        );
        Ok(())
    }
}
