//! Plays the runtime's part on a clock of its own, and checks all that the engine does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;

use super::broker::Broker;
use super::scenario::{FAULTS_END, Faults, LARGEST_MESSAGE_BYTES, Nature, Scenario};
use super::store::{Store, position, rejection};
use crate::engine::{Action, Engine, Event, RecordId, Tally, Verdict, WriteId};
use crate::runtime::{FetchRequest, Fetched};
use crate::stages::Prepared;

/// Far more than the slowest scenario needs: single messages, each waiting out a gathered commit.
const TIME_LIMIT: Duration = Duration::from_secs(6000);
const STEP_LIMIT: u64 = 2_000_000;

type Checked = Result<(), String>;

macro_rules! check {
    ($holds:expr, $($violation:tt)*) => {
        if !$holds {
            return Err(format!($($violation)*));
        }
    };
}

enum Job {
    Tell(Event),
    Commit(WriteId, Vec<Arc<Record>>),
    Publish(RecordId, usize),
}

pub struct World {
    scenario: Scenario,
    random: Rng,
    epoch: Instant,
    now: Duration,
    engine: Engine,
    stopping: bool,
    /// The open fetch, and when it comes back empty.
    fetch: Option<(FetchRequest, Duration)>,
    jobs: BTreeMap<(Duration, u64), Job>,
    steps: u64,
    broker: Broker,
    stores: Vec<Store>,
    dead_letters: BTreeSet<usize>,
}

impl World {
    pub fn new(scenario: Scenario) -> Self {
        let (epoch, mut random) = (Instant::now(), Rng::with_seed(!scenario.seed));
        let targets = 0..scenario.settings.targets.len();
        Self {
            stores: targets
                .map(|target| Store::new(target, random.bool()))
                .collect(),
            engine: Engine::new(scenario.settings.clone(), epoch, scenario.seed),
            broker: Broker::new(scenario.settings.source),
            random,
            epoch,
            now: Duration::ZERO,
            stopping: false,
            fetch: None,
            jobs: BTreeMap::new(),
            steps: 0,
            dead_letters: BTreeSet::new(),
            scenario,
        }
    }

    /// Returns a summary by which two runs can be compared.
    pub fn run(mut self) -> Result<(Duration, u64, Tally), String> {
        while self.now < FAULTS_END || !self.is_settled() {
            check!(
                self.now < TIME_LIMIT && self.steps < STEP_LIMIT,
                "stuck at {:?}",
                self.engine.status()
            );
            self.step()?;
        }
        for &position in &self.broker.given_up {
            let is_excused =
                self.scenario.faults.can_waste_deliveries() || self.can_never_settle(position);
            check!(
                is_excused,
                "message {position} ran out of deliveries through no fault of its own"
            );
        }
        self.tell(Event::Stop);
        self.stopping = true;
        let deadline = self.now + Duration::from_secs(120);
        while !self.engine.is_finished() {
            check!(
                self.now < deadline,
                "does not stop: {:?}",
                self.engine.status()
            );
            self.step()?;
        }
        check!(
            self.engine.status().held == 0,
            "finished with records in hand"
        );
        Ok((self.now, self.steps, self.engine.status().tally))
    }

    fn can_never_settle(&self, position: usize) -> bool {
        let message = &self.scenario.messages[position];
        message.nature == Nature::Withheld
            || (message.deserves_dead_letter() && !self.scenario.settings.has_dead_letters)
    }

    fn is_settled(&mut self) -> bool {
        self.broker.give_up_exhausted(self.now);
        let is_exhausted =
            self.broker.is_full() || self.broker.has_delivered_all(&self.scenario.messages);
        let will_be_given_up = self.scenario.settings.source.max_deliveries.is_some();
        is_exhausted
            && self
                .broker
                .pending()
                .all(|position| self.can_never_settle(position) && !will_be_given_up)
    }

    fn faults(&self) -> Faults {
        if self.now < FAULTS_END {
            self.scenario.faults
        } else {
            Faults::default()
        }
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.random.f64() < chance
    }

    fn step(&mut self) -> Checked {
        self.steps += 1;
        while let Some(action) = self.engine.poll_action() {
            self.start(action)?;
        }
        self.check_memory()?;
        if self.happens(self.faults().crash) || self.engine.is_finished() {
            self.restart();
        } else if self.happens(self.faults().restart) {
            self.stopping = true;
            self.tell(Event::Stop);
        } else {
            self.next_event()?;
        }
        Ok(())
    }

    /// Whatever the old worker had under way is lost.
    fn restart(&mut self) {
        (self.fetch, self.stopping) = (None, false);
        self.jobs.clear();
        self.stores
            .iter_mut()
            .for_each(|store| store.writes_in_flight = 0);
        self.engine = Engine::new(
            self.scenario.settings.clone(),
            self.epoch + self.now,
            self.random.u64(..),
        );
    }

    fn next_event(&mut self) -> Checked {
        let job = self.jobs.first_key_value().map(|((at, _), _)| *at);
        let fetch = self.fetch.map(|(_, expires)| {
            match self.broker.next_available(&self.scenario.messages) {
                _ if self.stopping => self.now,
                available => available
                    .unwrap_or(expires)
                    .min(expires)
                    .max(self.now + Duration::from_millis(1)),
            }
        });
        let timer = self.engine.poll_deadline().map(|at| at - self.epoch);
        let next = [job, fetch, timer].into_iter().flatten().min();
        self.now =
            next.ok_or_else(|| format!("waits for nothing at {:?}", self.engine.status()))?;
        if next == job {
            let (_, job) = self.jobs.pop_first().unwrap();
            return self.finish(job);
        }
        let event = match self.fetch.take_if(|_| next == fetch) {
            Some(_) if self.stopping => Event::Fetched(Fetched {
                ended: true,
                ..Fetched::default()
            }),
            Some((request, _)) => {
                let deliveries = self.broker.pull(self.now, request, &self.scenario.messages);
                Event::Fetched(Fetched {
                    deliveries,
                    ended: false,
                })
            }
            None => Event::Timer,
        };
        self.tell(event);
        Ok(())
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(self.epoch + self.now, event);
    }

    fn later(&mut self, longest_ms: u64, job: Job) {
        let at = self.now + Duration::from_millis(self.random.u64(1..=longest_ms));
        self.jobs.insert((at, self.random.u64(..)), job);
    }

    fn start(&mut self, action: Action) -> Checked {
        match action {
            Action::Fetch(request) => {
                check!(self.fetch.is_none(), "two fetches at once");
                check!(
                    request.max_bytes >= LARGEST_MESSAGE_BYTES && request.max_messages > 0,
                    "a fetch can stall"
                );
                self.fetch = Some((request, self.now + request.max_wait));
            }
            Action::Prepare(batch) => {
                check!(
                    batch.len()
                        <= self
                            .scenario
                            .settings
                            .max_batch_records
                            .unwrap_or(usize::MAX),
                    "batch too large"
                );
                let prepared = self.prepare(batch);
                self.later(3, Job::Tell(Event::Prepared(prepared)));
            }
            Action::Write { write, batch } => {
                let settings = &self.scenario.settings;
                let may_overlap = settings.targets[write.target].order_free;
                let slots = if may_overlap {
                    settings.delivery.max_in_flight_batches.usize()
                } else {
                    1
                };
                self.stores[write.target].writes_in_flight += 1;
                check!(
                    self.stores[write.target].writes_in_flight <= slots,
                    "too many writes at once"
                );
                let longest_ms = if self.happens(self.faults().hang) {
                    50_000
                } else {
                    40
                };
                self.later(longest_ms, Job::Commit(write, batch));
            }
            Action::DeadLetter { id, record, .. } => {
                let position = position(&record);
                check!(
                    self.scenario.messages[position].deserves_dead_letter(),
                    "good message {position} dead-lettered"
                );
                self.later(20, Job::Publish(id, position));
            }
            Action::Ack(settled) => {
                for position in settled
                    .into_iter()
                    .map(|settled| settled.into_address().parse().unwrap())
                {
                    check!(
                        self.has_proof(position),
                        "message {position} acknowledged without proof"
                    );
                    if !self.happens(self.faults().lost_answer) {
                        self.broker.ack(position);
                    }
                }
            }
            Action::Nak(tickets) => tickets
                .iter()
                .for_each(|(ticket, delay)| self.postpone(ticket.address(), *delay)),
            Action::Extend(addresses) => {
                let ack_wait = self.scenario.settings.source.ack_wait;
                addresses
                    .iter()
                    .for_each(|address| self.postpone(address, ack_wait));
            }
            Action::StopIntake | Action::Report(_) => {}
        }
        Ok(())
    }

    fn postpone(&mut self, address: &str, delay: Duration) {
        if !self.happens(self.faults().lost_answer) {
            self.broker
                .postpone(self.now, address.parse().unwrap(), delay);
        }
    }

    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let prepare = |(index, record): (usize, Record)| {
            let message = &self.scenario.messages[position(&record)];
            let verdict = match message.nature {
                Nature::Healthy | Nature::RefusedByTarget(_) => {
                    Verdict::Deliver(message.route.clone())
                }
                Nature::Ignored => Verdict::Ignore,
                Nature::RefusedByStage => Verdict::Reject(rejection()),
                Nature::Withheld => Verdict::Withhold("no key".into()),
            };
            Prepared {
                position: index,
                record: Arc::new(record),
                verdict,
            }
        };
        let mut prepared: Vec<_> = batch.into_iter().enumerate().map(prepare).collect();
        if self.scenario.reorders {
            prepared.reverse();
        }
        prepared
    }

    fn finish(&mut self, job: Job) -> Checked {
        let faults = self.faults();
        let event = match job {
            Job::Tell(event) => event,
            Job::Commit(write, batch) => {
                let store = &mut self.stores[write.target];
                store.writes_in_flight -= 1;
                let result = store.write(
                    self.now,
                    &batch,
                    &self.scenario.messages,
                    faults,
                    &mut self.random,
                );
                self.check_order(write.target, &batch, result.as_deref().unwrap_or_default())?;
                Event::Written { write, result }
            }
            Job::Publish(id, position) => {
                let fails = self.happens(faults.dead_letter_failure);
                if !fails || self.random.bool() {
                    self.dead_letters.insert(position);
                }
                Event::DeadLettered {
                    id,
                    result: if fails {
                        Err("no reply".into())
                    } else {
                        Ok(())
                    },
                }
            }
        };
        self.tell(event);
        Ok(())
    }

    /// A dead letter excuses only the target that refused the message.
    fn has_proof(&self, position: usize) -> bool {
        let message = &self.scenario.messages[position];
        let is_dead_lettered = self.dead_letters.contains(&position);
        match message.nature {
            Nature::Ignored => true,
            Nature::Withheld => false,
            Nature::RefusedByStage => is_dead_lettered,
            nature => message.required_targets().all(|target| {
                self.stores[target].committed.contains(&position)
                    || (nature == Nature::RefusedByTarget(target) && is_dead_lettered)
            }),
        }
    }

    /// Parked records are retried out of turn, as a redelivery would be, so limits switch this off.
    fn check_order(
        &mut self,
        target: usize,
        batch: &[Arc<Record>],
        outcomes: &[Outcome],
    ) -> Checked {
        let settings = &self.scenario.settings;
        if settings.targets[target].order_free
            || settings.source.max_deliveries.is_some()
            || self.scenario.reorders
        {
            return Ok(());
        }
        let newest = &mut self.stores[target].newest_delivery;
        for (record, _) in batch
            .iter()
            .zip(outcomes)
            .filter(|(_, outcome)| **outcome == Outcome::Stored)
        {
            check!(
                record.origin.consumer_sequence > *newest,
                "target {target} saw its records out of order"
            );
            *newest = record.origin.consumer_sequence;
        }
        Ok(())
    }

    /// One fetch, and one optional copy for each target, may run past the budget by one message.
    fn check_memory(&self) -> Checked {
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
