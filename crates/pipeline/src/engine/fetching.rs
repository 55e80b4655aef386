//! When to fetch, how much, and the hand-over to the stages.

use nats_sink_model::record::Record;

use super::intake::{Backlog, FlushReason};
use super::targets::Target;
use super::{Action, Delivery, Engine, FetchRequest, Fetched, Prepared};

impl Engine {
    pub(super) fn on_fetched(&mut self, fetched: Fetched) {
        self.intake.fetching = false;
        self.intake.ended |= fetched.ended;
        self.intake.last_fetch_was_empty = fetched.deliveries.is_empty();
        self.intake.pending = fetched.pending.unwrap_or(self.intake.pending);
        let is_old = |it: &Delivery| it.record.origin.timestamp() < self.settings.started_at;
        let has_waited = fetched.deliveries.first().is_some_and(is_old);
        let has_grown = self.growth.has_grown();
        for Delivery { record, ticket } in fetched.deliveries {
            self.tally.fetched += 1;
            self.intake.pending = record.origin.pending;
            if let Some(id) = self.in_flight.admit(&record, ticket, self.now) {
                self.intake.unprepared.push_back((id, record));
                // Should the sink slow down, our choice of a large batch must cost no delivery.
                if has_grown && let Some(entry) = self.in_flight.get(id) {
                    entry.lease.held_back = true;
                }
            }
        }
        self.intake.backlog = match (self.intake.backlog, self.intake.pending) {
            (Backlog::Unknown, 0) if !has_waited => Backlog::Over,
            (Backlog::Unknown | Backlog::Arriving, 0) => Backlog::Arrived,
            (Backlog::Unknown, _) => Backlog::Arriving,
            (unchanged, _) => unchanged,
        };
    }

    pub(super) fn note_end_of_backlog(&mut self) {
        if self.intake.backlog == Backlog::Arrived
            && self.intake.on_the_way() == 0
            && !self.targets.iter().any(Target::has_gathered)
        {
            self.intake.backlog = Backlog::Over;
        }
    }

    pub(super) fn start_prepare(&mut self) {
        if self.must_postpone() {
            return;
        }
        let intake = &mut self.intake;
        if intake.preparing.is_empty() && !intake.unprepared.is_empty() {
            let count = intake.unprepared.len().min(self.growth.batch_records());
            let (ids, records) = intake.unprepared.drain(..count).unzip();
            intake.preparing = ids;
            self.actions.push_back(Action::Prepare(records));
        }
    }

    pub(super) fn on_prepared(&mut self, batch: Vec<Prepared>) {
        let mut ids: Vec<_> = self.intake.preparing.drain(..).map(Some).collect();
        for Prepared {
            position,
            record,
            verdict,
        } in batch
        {
            if let Some(id) = ids.get_mut(position).and_then(Option::take) {
                self.route(id, record, verdict);
            }
        }
        for id in ids.into_iter().flatten() {
            self.refuse(id, "the stages returned no verdict on it".into());
        }
    }

    pub(super) fn start_fetch(&mut self) {
        if self.intake.fetching || self.intake.ended {
            return;
        }
        let batch = self.growth.batch_records();
        let on_the_way = self.intake.on_the_way();
        let is_wanted = self.dead_letter_queue.len() < batch
            && !self.breaker.is_tripped
            && self.intake.outage.is_none()
            && self
                .targets
                .iter()
                .all(|target| target.wants_more(on_the_way, batch));
        let request = match self.room() {
            // What the source has already been sent must be collected, room or not.
            _ if self.stopping => self.request(batch, 0),
            Some(request) if is_wanted && self.may_probe() => request,
            _ => return,
        };
        self.intake.fetching = true;
        self.actions.push_back(Action::Fetch(request));
    }

    fn budget_bytes(&self) -> usize {
        self.settings.budget_bytes().min(self.allowance_bytes)
    }

    fn holding_bytes(&self) -> usize {
        self.settings.holding_bytes().min(self.allowance_bytes / 2)
    }

    /// The largest fetch that the byte budget, the pending limit and the ACK wait allow.
    fn room(&self) -> Option<FetchRequest> {
        let source = self.settings.source;
        let places = source
            .max_unacknowledged
            .unwrap_or(usize::MAX)
            .saturating_sub(self.in_flight.len());
        let held = self.held_bytes();
        let free_bytes = self.holding_bytes().saturating_sub(held);
        let takes_largest = held + source.max_message_bytes <= self.budget_bytes();
        // An engine with nothing in hand always fetches, or a budget below the largest message would stall.
        let fits = (free_bytes >= self.smallest_fetch_bytes() && takes_largest)
            || self.in_flight.len() == 0;
        if places == 0 || !fits || self.in_flight.has_stale() {
            return None;
        }
        // One fetch leaves most of the budget to the batches that it overlaps with.
        let bytes = free_bytes.min(self.holding_bytes() / 3);
        let bytes = bytes.min(self.settings.largest_fetch_bytes());
        let affordable = (bytes / 2 / Record::FIXED_WEIGHT_BYTES).max(1);
        let count = self.growth.batch_records().min(places).min(affordable);
        Some(self.request(
            count,
            bytes.saturating_sub(count * Record::FIXED_WEIGHT_BYTES),
        ))
    }

    /// A fetch may always bring the server's largest message, so it waits for room for one, unless
    /// that is so large that the wait would keep small messages from overlapping.
    fn smallest_fetch_bytes(&self) -> usize {
        let largest = self.settings.source.max_message_bytes;
        largest.min(self.holding_bytes() / 8)
    }

    fn request(&self, max_messages: usize, bytes: usize) -> FetchRequest {
        FetchRequest {
            max_messages,
            max_bytes: bytes.max(self.settings.source.max_message_bytes),
            max_wait: self.settings.delivery.batch_timeout_ms.millis(),
        }
    }

    /// While a required target is down, one batch is fetched for each step of the back-off, which
    /// spares delivery counts. Parked records are probe enough for a sink that is wholly down.
    fn may_probe(&self) -> bool {
        let is_all_parked = self.in_flight.len() == self.in_flight.parked_count();
        self.targets.iter().enumerate().all(|(index, target)| {
            target.slowing_outage().is_none_or(|outage| {
                let is_due = outage.probe_at <= Some(self.now) && is_all_parked;
                is_due && !(outage.is_total && self.in_flight.has_parked_for(index))
            })
        })
    }

    pub(super) fn flush_reason(&self) -> Option<FlushReason> {
        let intake = &self.intake;
        let is_dry = intake.pending == 0 || intake.last_fetch_was_empty;
        // Messages wait but none came: other workers, or stranded messages, fill the pending limit.
        let is_starved = intake.pending > 0 && intake.last_fetch_was_empty;
        let is_down =
            self.breaker.is_tripped || self.targets.iter().any(|target| target.outage.is_some());
        let is_caught_up = intake.backlog == Backlog::Arrived || (self.settings.finite && is_dry);
        if intake.outage.is_some() {
            Some(FlushReason::NoMoreComing)
        } else if intake.on_the_way() > 0 {
            self.lacks_room_to_expand().then_some(FlushReason::NoRoom)
        } else if self.stopping || intake.ended || is_down || is_caught_up {
            Some(FlushReason::NoMoreComing)
        } else {
            (is_starved || self.room().is_none()).then_some(FlushReason::NoRoom)
        }
    }
}
