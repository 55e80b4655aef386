//! A route with no required target still needs one copy.
//!
//! Its copies start as optional ones, and the first that is stored is the proof. If all are missed,
//! one target becomes required for that record.

use nats_sink_model::sink::Outcome;

use super::{Engine, Leg, Notice, RecordId};

impl Engine {
    pub(super) fn optional_copy_stored(&mut self, id: RecordId, target: usize, outcome: Outcome) {
        let Some(entry) = self
            .in_flight
            .get(id)
            .filter(|entry| entry.lacks_first_copy())
        else {
            return;
        };
        entry.routed(1);
        entry.required_target_answered(target, outcome);
        self.conclude(id);
    }

    /// A target that rejects the record must not speak for the others, which may only be down.
    pub(super) fn drop_alternative(&mut self, id: RecordId, target: usize) {
        if let Some(entry) = self.in_flight.get(id)
            && let Some(route) = entry.alternatives.as_mut().filter(|route| route.len() > 1)
        {
            *route = route
                .iter()
                .copied()
                .filter(|leg| leg.target != target)
                .collect();
        }
    }

    /// Makes one target required, if all optional copies have been missed.
    pub(super) fn fall_back(&mut self, id: RecordId) {
        let Some(entry) = self.in_flight.get(id) else {
            return;
        };
        if entry.lacks_first_copy() && entry.optional_open == 0 {
            entry.routed(1);
            if let Some(target) = self.healthiest_alternative(id) {
                self.enqueue(id, Leg::required(target));
            }
        }
    }

    /// Failures make a target less attractive, so each gets its turn while all are down.
    pub(super) fn healthiest_alternative(&mut self, id: RecordId) -> Option<usize> {
        let route = self.in_flight.get(id)?.alternatives.as_ref()?;
        let targets = route.iter().map(|leg| leg.target);
        targets.min_by_key(|target| self.targets[*target].failed_attempts())
    }

    /// Once one alternative stores records again, the others may be down without slowing intake.
    pub(super) fn excuse_alternatives(&mut self, id: RecordId) {
        let Some(route) = self
            .in_flight
            .get(id)
            .and_then(|entry| entry.alternatives.take())
        else {
            return;
        };
        for &Leg { target, .. } in route.iter() {
            let alternative = &mut self.targets[target];
            if !alternative.is_indispensable && alternative.outage.take().is_some() {
                self.report(Notice::TargetExcused { target });
            }
        }
    }
}
