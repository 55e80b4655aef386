//! Plays the runtime's part on a clock of its own.

macro_rules! check {
    ($holds:expr, $($violation:tt)*) => {
        if !$holds {
            return Err(format!($($violation)*));
        }
    };
}

mod checks;
mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nats_sink_model::record::Record;

use self::parts::OpenWrite;
use super::broker::Broker;
use super::scenario::{FAULTS_END, Faults, LANES, LARGEST_MESSAGE_BYTES, Nature, Scenario};
use super::store::{Store, position, rejection};
use crate::engine::{Action, Engine, Event, RecordId, WriteId};
use crate::ports::{FetchRequest, Fetched, Prepare, Prepared, Verdict};
use crate::stages::Stages;

/// Far more than the slowest scenario needs: single messages, each waiting out a gathered commit.
const TIME_LIMIT: Duration = Duration::from_secs(6000);
const LONGEST_PREPARE_MS: u64 = 3;
const STEP_LIMIT: u64 = 2_000_000;

type Checked = Result<(), String>;

/// What a run has been through. The seeds together must reach each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Situation {
    AckAfterSeveralTargets,
    AckWithoutOptionalCopy,
    AckByOneOfItsOptionalTargets,
    AckOfFilteredMessage,
    SuspectRejected,
    LanesReorderedBatch,
    BatchGrownByBacklog,
    CommitOfSeveralBatches,
    CommitDueByAge,
    CommitHurriedByStop,
    DeliveryAfterStop,
    CleanStopWithRecordsInHand,
    OnlyTicketKept,
    PartDuringCommit,
    FailureBeforeLastPart,
    AckOfReturnedRecord,
}

impl Situation {
    pub const ALL: [Self; 16] = [
        Self::AckOfFilteredMessage,
        Self::AckByOneOfItsOptionalTargets,
        Self::SuspectRejected,
        Self::AckAfterSeveralTargets,
        Self::AckWithoutOptionalCopy,
        Self::LanesReorderedBatch,
        Self::BatchGrownByBacklog,
        Self::CommitOfSeveralBatches,
        Self::CommitDueByAge,
        Self::CommitHurriedByStop,
        Self::DeliveryAfterStop,
        Self::CleanStopWithRecordsInHand,
        Self::OnlyTicketKept,
        Self::PartDuringCommit,
        Self::FailureBeforeLastPart,
        Self::AckOfReturnedRecord,
    ];
}

#[derive(Debug, PartialEq)]
pub struct Summary {
    ended_at: Duration,
    steps: u64,
    pub situations: BTreeSet<Situation>,
}

#[derive(Clone, Copy)]
struct Stop {
    at: Duration,
    held: usize,
}

enum Job {
    Route(Vec<Prepared>),
    Commit(WriteId, Vec<Arc<Record>>),
    Read(WriteId, usize, Vec<bool>),
    Break(WriteId),
    Publish(RecordId, usize),
}

pub struct World {
    scenario: Scenario,
    random: Rng,
    epoch: Instant,
    now: Duration,
    engine: Engine,
    lanes: Option<Stages>,
    stop: Option<Stop>,
    /// The open fetch, and when it comes back empty.
    fetch: Option<(FetchRequest, Duration)>,
    jobs: BTreeMap<(Duration, u64), Job>,
    steps: u64,
    broker: Broker,
    stores: Vec<Store>,
    /// By target.
    open_writes: BTreeMap<usize, OpenWrite>,
    /// The messages whose records were dropped, and then not committed.
    returned: BTreeSet<usize>,
    dead_letters: BTreeSet<usize>,
    /// When each message last left the stages, and when any did.
    routed_at: Vec<Duration>,
    last_routed_at: Duration,
    situations: BTreeSet<Situation>,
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
            lanes: scenario.lanes(),
            stop: None,
            fetch: None,
            jobs: BTreeMap::new(),
            steps: 0,
            open_writes: BTreeMap::new(),
            returned: BTreeSet::new(),
            dead_letters: BTreeSet::new(),
            routed_at: vec![Duration::ZERO; scenario.messages.len()],
            last_routed_at: Duration::ZERO,
            situations: BTreeSet::new(),
            scenario,
        }
    }

    pub fn run(mut self) -> Result<Summary, String> {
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
        self.ask_to_stop();
        while self.stop.is_some() {
            self.step()?;
        }
        Ok(Summary {
            ended_at: self.now,
            steps: self.steps,
            situations: self.situations,
        })
    }

    fn ask_to_stop(&mut self) {
        let (at, held) = (self.now, self.engine.status().held);
        self.stop.get_or_insert(Stop { at, held });
        self.tell(Event::Stop);
    }

    fn note(&mut self, situation: Situation, has_come: bool) {
        self.situations.extend(has_come.then_some(situation));
    }

    fn can_never_settle(&self, position: usize) -> bool {
        let message = &self.scenario.messages[position];
        message.nature == Nature::Withheld
            || (message.deserves_dead_letter() && !self.scenario.settings.has_dead_letters)
    }

    /// It is rejected only if others are stored after it, and waits until then.
    fn is_suspect(&self, position: usize) -> bool {
        matches!(
            self.scenario.messages[position].nature,
            Nature::SuspectedByTarget(_)
        )
    }

    fn is_settled(&mut self) -> bool {
        self.broker.give_up_exhausted(self.now);
        let is_exhausted =
            self.broker.is_full() || self.broker.has_delivered_all(&self.scenario.messages);
        let will_be_given_up = self.scenario.settings.source.max_deliveries.is_some();
        is_exhausted
            && self.broker.pending().all(|position| {
                self.is_suspect(position) || (self.can_never_settle(position) && !will_be_given_up)
            })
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
        self.check_stop()?;
        if self.happens(self.faults().crash) || self.engine.is_finished() {
            self.restart();
        } else if self.happens(self.faults().restart) {
            self.ask_to_stop();
        } else {
            self.next_event()?;
        }
        Ok(())
    }

    /// Whatever the old worker had under way is lost.
    fn restart(&mut self) {
        (self.fetch, self.stop) = (None, None);
        self.jobs.clear();
        self.open_writes.clear();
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
                _ if self.stop.is_some() => self.now,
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
            Some((request, _)) => Event::Fetched(self.answer(request)),
            None => Event::Timer,
        };
        self.tell(event);
        Ok(())
    }

    /// After a stop, the source may still hand over what the server had sent.
    fn answer(&mut self, request: FetchRequest) -> Fetched {
        let ended = self.stop.is_some();
        let mut deliveries = Vec::new();
        if !ended || self.random.bool() {
            deliveries = self.broker.pull(self.now, request, &self.scenario.messages);
        }
        self.note(
            Situation::DeliveryAfterStop,
            ended && !deliveries.is_empty(),
        );
        Fetched {
            deliveries,
            ended,
            pending: None,
        }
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
                self.later(LONGEST_PREPARE_MS, Job::Route(prepared));
            }
            Action::Write { write, batch, .. } => {
                check!(
                    self.scenario.settings.targets[write.target].order_free
                        || !self.open_writes.contains_key(&write.target),
                    "a write overtakes one that is open"
                );
                self.start_commit(write, batch)?;
            }
            Action::WritePart(part) => self.take_part(part)?,
            Action::DeadLetter { id, record, .. } => {
                let position = position(&record);
                check!(
                    self.scenario.messages[position].deserves_dead_letter(),
                    "good message {position} dead-lettered"
                );
                self.note(Situation::SuspectRejected, self.is_suspect(position));
                self.later(20, Job::Publish(id, position));
            }
            Action::Ack(settled) => {
                for message in settled {
                    let (proof, position) =
                        (message.proof(), message.into_address().parse().unwrap());
                    self.check_ack(position, proof)?;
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

    fn start_commit(&mut self, write: WriteId, batch: Vec<Arc<Record>>) -> Checked {
        self.stores[write.target].writes_in_flight += 1;
        self.check_write_size(write.target, &batch)?;
        self.check_write_time(write.target, &batch)?;
        let longest_ms = if self.happens(self.faults().hang) {
            50_000
        } else {
            40
        };
        self.later(longest_ms, Job::Commit(write, batch));
        Ok(())
    }

    fn postpone(&mut self, address: &str, delay: Duration) {
        if !self.happens(self.faults().lost_answer) {
            self.broker
                .postpone(self.now, address.parse().unwrap(), delay);
        }
    }

    /// The lanes give the order, and the scenario the verdicts.
    fn prepare(&mut self, mut batch: Vec<Record>) -> Vec<Prepared> {
        let messages = &self.scenario.messages;
        let mut prepared: Vec<_> = if let Some(lanes) = &self.lanes {
            for record in &mut batch {
                let priority = LANES[messages[position(record)].lane];
                record.headers = [("Nats-Sinks-Priority", priority)].into_iter().collect();
            }
            lanes.prepare(batch)
        } else {
            let as_fetched = |(position, record)| Prepared {
                position,
                record: Arc::new(record),
                verdict: Verdict::Ignore,
            };
            batch.into_iter().enumerate().map(as_fetched).collect()
        };
        for prepared in &mut prepared {
            let message = &messages[position(&prepared.record)];
            prepared.verdict = match message.nature {
                Nature::Healthy | Nature::RefusedByTarget(_) | Nature::SuspectedByTarget(_) => {
                    Verdict::Deliver(message.route.clone())
                }
                Nature::Ignored => Verdict::Ignore,
                Nature::Filtered => Verdict::Filter("a heartbeat".into()),
                Nature::RefusedByStage => Verdict::Reject(rejection()),
                Nature::Withheld => Verdict::Withhold("no key".into()),
            };
        }
        let is_reordered = !prepared.is_sorted_by_key(|prepared| prepared.position);
        self.note(Situation::LanesReorderedBatch, is_reordered);
        prepared
    }

    fn finish(&mut self, job: Job) -> Checked {
        let faults = self.faults();
        let event = match job {
            Job::Route(batch) => {
                for prepared in &batch {
                    self.routed_at[position(&prepared.record)] = self.now;
                }
                self.last_routed_at = self.now;
                Event::Prepared(batch)
            }
            Job::Commit(write, batch) => {
                let store = &mut self.stores[write.target];
                store.writes_in_flight -= 1;
                store.last_write_ended = self.now;
                let result = store.write(
                    self.now,
                    &batch,
                    &self.scenario.messages,
                    faults,
                    &mut self.random,
                );
                self.note_returned(write.target, &batch);
                self.check_order(write.target, &batch, result.as_deref().unwrap_or_default())?;
                Event::Written {
                    write,
                    result,
                    tables: vec![0; batch.len()],
                }
            }
            Job::Read(write, offset, is_encoded) => {
                self.read_part(write, offset, is_encoded);
                return Ok(());
            }
            Job::Break(write) => {
                self.break_write(write);
                return Ok(());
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
}
