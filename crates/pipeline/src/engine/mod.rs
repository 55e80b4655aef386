//! Decides what happens to each record, and does none of it.
//!
//! The engine has no clock, socket or thread, and its randomness is seeded. Time and results come
//! in through [`Engine::handle`]; work goes out through [`Engine::poll_action`].

mod answers;
mod blame;
mod breaker;
mod fallback;
mod fetch;
mod fetching;
mod growth;
mod in_flight;
mod intake;
mod postponing;
mod protocol;
mod retry;
mod route;
mod settings;
mod settling;
mod stranded;
mod sweep;
mod targets;
mod writing;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

pub use fetch::{Delivery, FetchRequest, Fetched, SourceLimits};
pub use in_flight::{Commits, Proof, RecordId, Settled, Ticket};
pub use protocol::{Action, Encoded, Event, Notice, Part, Status, Tally, WriteId, Writes};
pub use route::{Leg, Prepared, Route, Verdict};
pub use settings::Settings;

use breaker::Breaker;
use growth::Growth;
use in_flight::InFlight;
use intake::Intake;
use stranded::Stranded;
use targets::Target;

#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    /// What a budget that is shared leaves to this engine for now.
    allowance_bytes: usize,
    now: Instant,
    random: fastrand::Rng,
    /// One draw for each event, so that records which fail together come back together.
    jitter_draw: f64,
    stopping: bool,
    intake: Intake,
    growth: Growth,
    in_flight: InFlight,
    targets: Vec<Target>,
    /// Rejected records that wait for a turn to be published.
    dead_letter_queue: VecDeque<RecordId>,
    dead_letters_in_flight: usize,
    breaker: Breaker,
    stranded: Stranded,
    /// When to look at a record again: its wait for optional copies is over, or its retry is due.
    timers: BTreeSet<(Instant, RecordId)>,
    next_sweep: Option<Instant>,
    tally: Tally,
    latest_wait: Duration,
    acks: Vec<Settled>,
    naks: Vec<(Ticket, Duration)>,
    actions: VecDeque<Action>,
}

impl Engine {
    pub fn new(settings: Settings, now: Instant, seed: u64) -> Self {
        Self::with_allowance(settings, usize::MAX, now, seed)
    }

    pub fn with_allowance(
        settings: Settings,
        allowance_bytes: usize,
        now: Instant,
        seed: u64,
    ) -> Self {
        let targets = settings
            .targets
            .iter()
            .map(|sink| Target::new(*sink, &settings));
        let mut engine = Self {
            allowance_bytes,
            now,
            random: fastrand::Rng::with_seed(seed),
            jitter_draw: 0.0,
            stopping: false,
            intake: Intake::default(),
            growth: Growth::new(&settings),
            in_flight: InFlight::default(),
            targets: targets.collect(),
            dead_letter_queue: VecDeque::new(),
            dead_letters_in_flight: 0,
            breaker: Breaker::new(settings.dead_letters_per_minute),
            stranded: Stranded::new(settings.source.max_unacknowledged),
            timers: BTreeSet::new(),
            next_sweep: None,
            tally: Tally::default(),
            latest_wait: Duration::ZERO,
            acks: Vec::new(),
            naks: Vec::new(),
            actions: VecDeque::new(),
            settings,
        };
        engine.advance();
        engine
    }

    pub fn handle(&mut self, now: Instant, event: Event) {
        self.now = now;
        self.jitter_draw = self.random.f64();
        match event {
            Event::Fetched(fetched) => self.on_fetched(fetched),
            Event::Prepared(batch) => self.on_prepared(batch),
            Event::Expanded {
                prepared,
                postponed,
                obstacle,
            } => self.on_expanded(prepared, postponed, obstacle),
            Event::Written {
                write,
                result,
                tables,
            } => {
                self.resize_batches(write, &result);
                self.on_written(write, result, &tables);
            }
            Event::PartRead {
                write,
                offset,
                encoded,
            } => self.on_part_read(write, offset, &encoded),
            Event::DeadLettered { id, result } => self.on_dead_lettered(id, result),
            Event::Stop => self.on_stop(),
            Event::Timer => {}
        }
        self.advance();
    }

    /// Holds later fetches to this budget, where it is below `delivery.max_in_flight_bytes`.
    pub fn allow(&mut self, bytes: usize) {
        self.allowance_bytes = bytes;
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to send [`Event::Timer`], if nothing else happens first.
    pub fn poll_deadline(&self) -> Option<Instant> {
        let of_targets = self.targets.iter().flat_map(Target::deadlines);
        let record_timer = self.timers.first().map(|(at, _)| *at);
        let registry = self.intake.outage.map(|outage| outage.retry_at);
        let own = [
            record_timer,
            self.next_sweep,
            self.breaker.next_turn(),
            registry,
        ];
        let deadlines = of_targets.chain(own.into_iter().flatten());
        deadlines.filter(|at| *at > self.now).min()
    }

    /// Nothing more will come, and nothing is left that is worth waiting for.
    pub fn is_finished(&self) -> bool {
        self.intake.ended && self.is_idle()
    }

    pub fn status(&self) -> Status {
        Status {
            tally: self.tally,
            oldest_held: self.in_flight.oldest(),
            latest_wait: self.latest_wait,
            held: self.in_flight.len(),
            held_bytes: self.held_bytes(),
            stranded: self.stranded.len(),
            first_stranded: self.stranded.first(),
            is_paused: self.breaker.is_tripped,
            registry_attempts: self.intake.outage.map_or(0, |outage| outage.attempts),
            failed_attempts: self
                .targets
                .iter()
                .map(Target::failed_attempts)
                .max()
                .unwrap_or(0),
        }
    }

    fn is_idle(&self) -> bool {
        self.in_flight.len() == 0 && self.targets.iter().all(Target::is_idle)
    }

    fn held_bytes(&self) -> usize {
        let encoded: usize = self.targets.iter().map(Target::encoded_bytes).sum();
        self.in_flight.bytes() + self.optional_bytes() + encoded
    }

    fn optional_bytes(&self) -> usize {
        self.targets.iter().map(Target::optional_bytes).sum()
    }

    fn on_stop(&mut self) {
        if !std::mem::replace(&mut self.stopping, true) {
            self.actions.push_back(Action::StopIntake);
            // A parked record gets one more try, and is then let go.
            for id in self.in_flight.parked() {
                self.timers.insert((self.now, id));
            }
        }
    }

    /// Starts whatever the last event made possible.
    fn advance(&mut self) {
        while let Some(&(at, id)) = self.timers.first().filter(|(at, _)| *at <= self.now) {
            self.timers.remove(&(at, id));
            self.on_record_timer(id);
        }
        self.return_postponed_on_stop();
        self.sweep_if_due();
        self.start_dead_letters();
        self.start_writes();
        self.note_end_of_backlog();
        if !self.acks.is_empty() {
            self.actions
                .push_back(Action::Ack(std::mem::take(&mut self.acks)));
        }
        if !self.naks.is_empty() {
            self.actions
                .push_back(Action::Nak(std::mem::take(&mut self.naks)));
        }
        self.start_prepare();
        self.start_fetch();
    }

    fn report(&mut self, notice: Notice) {
        self.actions.push_back(Action::Report(notice));
    }
}

#[cfg(test)]
mod tests;
