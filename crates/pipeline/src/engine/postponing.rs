//! Records that wait for the stages: for room to decode them, or for the schema registry.
//!
//! They stay in hand and in order, and are kept alive, so that the wait uses up no delivery.

use std::time::Instant;

use nats_sink_model::record::{Reason, Record};

use super::{Engine, Notice, Prepared, retry};

#[derive(Clone, Copy, Debug)]
pub(super) struct RegistryOutage {
    pub attempts: u64,
    pub retry_at: Instant,
}

impl Engine {
    pub(super) fn on_expanded(
        &mut self,
        prepared: Vec<Prepared>,
        postponed: Vec<Record>,
        obstacle: Option<Reason>,
    ) {
        let intake = &mut self.intake;
        intake.is_expanding = true;
        let ready = intake.preparing.len().saturating_sub(postponed.len());
        for (id, record) in intake.preparing.drain(ready..).zip(postponed).rev() {
            self.in_flight.reweigh(id, &record);
            intake.unprepared.push_front((id, record));
        }
        self.on_prepared(prepared);
        match (self.intake.outage.take(), obstacle) {
            (earlier, Some(cause)) => {
                let attempts = earlier.map_or(1, |outage| outage.attempts + 1);
                let pause = retry::pause(&self.settings.delivery, attempts, self.jitter_draw);
                let retry_at = self.now + pause;
                self.intake.outage = Some(RegistryOutage { attempts, retry_at });
                self.report(Notice::RegistryDown(cause));
            }
            (Some(_), None) => self.report(Notice::RegistryUp),
            (None, None) => {}
        }
    }

    /// True while what has been decoded fills the budget, and must be written first.
    pub(super) fn lacks_room_to_expand(&self) -> bool {
        self.intake.is_expanding
            && self.intake.preparing.is_empty()
            && self.in_flight.len() > self.intake.on_the_way()
            && self.held_bytes() >= self.settings.holding_bytes()
    }

    pub(super) fn must_postpone(&self) -> bool {
        let outage = self.intake.outage;
        outage.is_some_and(|it| self.now < it.retry_at) || self.lacks_room_to_expand()
    }

    pub(super) fn keep_postponed_alive(&mut self) {
        if self.intake.outage.is_none() && !self.lacks_room_to_expand() {
            return;
        }
        let unprepared = self.intake.unprepared.iter().map(|(id, _)| id);
        for id in unprepared.chain(&self.intake.preparing) {
            if let Some(entry) = self.in_flight.get(*id) {
                entry.lease.held_back = true;
            }
        }
    }

    /// A stop does not wait for the registry.
    pub(super) fn return_postponed_on_stop(&mut self) {
        if self.stopping && self.intake.outage.is_some() {
            while let Some((id, _)) = self.intake.unprepared.pop_front() {
                self.try_later(id);
            }
        }
    }
}
