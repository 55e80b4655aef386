//! From a route to the targets' queues, and from those to writes.

use std::sync::Arc;

use nats_sink_model::record::Record;

use super::intake::FlushReason;
use super::targets::{Need, PendingCopy};
use super::{Action, Encoded, Engine, Leg, Notice, RecordId, Route, Verdict, WriteId};

impl Engine {
    pub(super) fn route(&mut self, id: RecordId, record: Arc<Record>, verdict: Verdict) {
        let Some(entry) = self.in_flight.prepared(id, record) else {
            return;
        };
        entry.routed_at = self.now;
        match verdict {
            Verdict::Withhold(reason) => return self.refuse(id, reason),
            Verdict::Reject(rejection) => entry.rejected_by_stage(rejection),
            Verdict::Ignore => entry.routed(0),
            Verdict::Filter(_) => entry.filtered_by_stage(),
            Verdict::Deliver(route) if route.is_empty() => {
                return self.refuse(id, "its route has no target".into());
            }
            Verdict::Deliver(route) => self.deliver(id, &route),
        }
        self.conclude(id);
    }

    fn deliver(&mut self, id: RecordId, route: &Route) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        // With no other copy, the only target is required whatever the config calls it.
        let is_required = |leg: &Leg| leg.optional.is_none() || route.len() == 1;
        match route.iter().filter(|leg| is_required(leg)).count() {
            0 => entry.alternatives = Some(Arc::clone(route)),
            required => entry.routed(required),
        }
        for leg in route.iter() {
            if is_required(leg) {
                self.targets[leg.target].is_indispensable = true;
                self.enqueue(id, Leg::required(leg.target));
            } else {
                self.enqueue(id, *leg);
            }
        }
        if !route.iter().any(is_required) {
            self.fall_back(id);
        }
    }

    pub(super) fn enqueue(&mut self, id: RecordId, leg: Leg) {
        let is_over_share = leg.optional.is_some()
            && self.optional_bytes() >= self.settings.optional_budget_bytes();
        if is_over_share {
            return self.missed(leg.target, 1, "it is too far behind".into());
        }
        let Some(entry) = self.in_flight.get(id) else {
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
        target.push(PendingCopy {
            id,
            key: entry.key(),
            bytes: record.weight_bytes(),
            record: Some(record),
            need,
            queued_at: self.now,
        });
    }

    pub(super) fn on_part_read(&mut self, write: WriteId, offset: usize, encoded: &Encoded) {
        let may_drop = self.settings.may_drop_records();
        let release = |id| may_drop && self.in_flight.keep_only_ticket(id);
        self.targets[write.target].part_was_read(write, offset, encoded, release);
    }

    fn give_parts(&mut self, target: usize) {
        while let Some(part) = self.targets[target].next_part(target, self.now) {
            self.actions.push_back(Action::WritePart(part));
        }
    }

    pub(super) fn start_writes(&mut self) {
        for target in 0..self.targets.len() {
            self.give_parts(target);
            let awaits_room = self.targets[target].is_reading_parts();
            let mut flush = self.targets[target]
                .is_gathering(self.now)
                .then(|| self.flush_reason())
                .flatten()
                .filter(|why| !(awaits_room && *why == FlushReason::NoRoom));
            loop {
                let is_cut_short = self.targets[target].is_cut_short();
                let started = self.targets[target].start(target, self.now, flush.is_some());
                let Some((action, records)) = started else {
                    break;
                };
                if is_cut_short || flush == Some(FlushReason::NoRoom) {
                    self.report(Notice::GatherCutShort { target, records });
                }
                self.actions.push_back(action);
                self.give_parts(target);
                // What a full write leaves behind cannot grow either. Room comes with its commit.
                flush = self
                    .flush_reason()
                    .filter(|why| *why == FlushReason::NoMoreComing);
            }
        }
    }
}
