//! The loop between the engine and the world.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Fuse, FusedFuture, FutureExt};
use futures_util::stream::{FuturesUnordered, StreamExt};
use nats_sink_model::record::{Reason, Record, Timestamp};
use nats_sink_model::sink::Ending;
use tokio::sync::{RwLock, watch};
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{Span, info, warn};

use super::budget::Share;
use super::health::Health;
use super::meters::Meters;
use super::notice_log::NoticeLog;
use super::writing::{self, Feeder};
use super::{Pipeline, Report, Until, drain};
use crate::engine::{Action, Engine, Event, Part, Settings, Status};
use crate::ports::{FetchRequest, Fetched, Proof, Settled};

/// How a piece of work ended.
enum Done {
    Event(Event),
    /// An ACK, NAK or progress signal was sent, or was not.
    Answer(&'static str, Result<(), Reason>),
    /// The run must end. The event keeps the engine's books straight meanwhile.
    Fatal(Reason, Event),
}

/// What pieces of work borrow.
struct Shared<'a> {
    pipeline: &'a Pipeline,
    meters: Meters,
    health: Health<'a>,
    /// Held for reading while progress signals are sent, so that an ACK can wait for them.
    signalling: RwLock<()>,
}

struct Driver<'a> {
    shared: &'a Shared<'a>,
    engine: Engine,
    share: Option<Share<'a>>,
    notice_log: NoticeLog<'a>,
    work: FuturesUnordered<BoxFuture<'a, Done>>,
    /// For each target, its latest write in parts.
    feeders: Vec<Option<Feeder>>,
    answers_in_flight: usize,
    abandoned_before_stop: u64,
    failure: Option<Reason>,
}

impl Pipeline {
    /// Runs until `stop` resolves, the source ends or `until` is met. It then finishes what it
    /// holds, confirms its ACKs and closes the sinks. Dropping the future loses nothing.
    pub async fn run(self, until: Until, stop: impl Future<Output = ()>) -> Report {
        let started = Instant::now();
        let finite = matches!(until, Until::Drained(_));
        let shared = Shared {
            pipeline: &self,
            meters: Meters::new(&self),
            health: Health::new(&self),
            signalling: RwLock::new(()),
        };
        let largest_message_bytes = self.source.limits().max_message_bytes;
        let budget = self.budget.as_deref();
        let mut share = budget.map(|budget| Share::new(budget, largest_message_bytes));
        let allowance = share
            .as_mut()
            .map_or(usize::MAX, |it| it.allowance(&Event::Timer, 0));
        let settings = self.settings(finite);
        let mut driver = Driver {
            shared: &shared,
            engine: Engine::with_allowance(settings, allowance, started, fastrand::u64(..)),
            share,
            notice_log: NoticeLog::new(&self.targets, self.dead_letters.as_deref()),
            work: FuturesUnordered::new(),
            feeders: self.targets.iter().map(|_| None).collect(),
            answers_in_flight: 0,
            abandoned_before_stop: 0,
            failure: None,
        };
        let (status, watched) = watch::channel(Status::default());
        tokio::select! {
            () = driver.drive(reason_to_end(&self, until, watched, stop), &status) => {}
            never = shared.health.watch() => match never {},
        }
        let tally = driver.engine.status().tally;
        // A service has logged its earlier losses as they came, and answers only for those of its stop.
        let excused = if finite {
            0
        } else {
            driver.abandoned_before_stop
        };
        let count = tally.abandoned - excused;
        if count > 0 {
            driver.fail(format!(
                "{count} message(s) used their last delivery without being stored; the log names them"
            ));
        }
        driver.work.clear();
        driver.feeders.clear();
        let failure = close(&self, driver.failure).await;
        Report {
            tally,
            elapsed: started.elapsed(),
            failure,
        }
    }

    fn settings(&self, finite: bool) -> Settings {
        let profiles = self.targets.iter().map(|target| target.sink.profile());
        let dead_letters = self.dead_letters.as_ref();
        Settings {
            delivery: self.delivery.clone(),
            max_batch_records: self.stages.max_batch_records(),
            source: self.source.limits(),
            targets: profiles.collect(),
            has_dead_letters: dead_letters.is_some(),
            dead_letters_per_minute: dead_letters.and_then(|letters| letters.max_per_minute()),
            finite,
            started_at: Timestamp::now(),
        }
    }
}

async fn reason_to_end(
    pipeline: &Pipeline,
    until: Until,
    status: watch::Receiver<Status>,
    stop: impl Future<Output = ()>,
) -> Result<(), Reason> {
    match until {
        Until::Stopped => stop.map(Ok).await,
        Until::Drained(on_progress) => tokio::select! {
            result = drain::watch(pipeline, status, on_progress) => result,
            () = stop => Err("stopped before the stream was drained".into()),
        },
    }
}

/// Confirms the ACKs first: they are owed whatever becomes of the sinks.
async fn close(pipeline: &Pipeline, failure: Option<Reason>) -> Option<Reason> {
    let mut failure = match (failure, pipeline.source.close().await) {
        (Some(first), Err(second)) => {
            warn!("{second}");
            Some(first)
        }
        (first, closed) => first.or(closed.err()),
    };
    let ending = if failure.is_none() {
        Ending::Complete
    } else {
        Ending::Aborted
    };
    for target in &pipeline.targets {
        let name = &target.name;
        let problem = match timeout(pipeline.shutdown_timeout, target.sink.close(ending)).await {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => format!("sink {name} did not close: {error}"),
            Err(_) => format!("sink {name} did not close in time"),
        };
        failure.get_or_insert(problem.into());
    }
    failure
}

impl<'a> Driver<'a> {
    async fn drive(
        &mut self,
        end: impl Future<Output = Result<(), Reason>>,
        status: &watch::Sender<Status>,
    ) {
        let patience = self.shared.pipeline.shutdown_timeout;
        let mut end = pin!(end.fuse());
        let mut overdue = pin!(Fuse::terminated());
        loop {
            while let Some(action) = self.engine.poll_action() {
                self.start(action);
            }
            let now = self.engine.status();
            if let Some(share) = &mut self.share {
                share.note_held(now.held_bytes);
            }
            let before = status.send_replace(now);
            self.shared.meters.tallied(before.tally, &now);
            self.shared.health.update(&before, &now);
            if self.engine.is_finished() && self.answers_in_flight == 0 {
                return;
            }
            let deadline = self.engine.poll_deadline();
            let event = tokio::select! {
                Some(done) = self.work.next() => self.finish(done),
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => Event::Timer,
                result = &mut end, if !end.is_terminated() => {
                    result.unwrap_or_else(|reason| self.fail(reason));
                    Event::Stop
                }
                () = &mut overdue => {
                    let (held, seconds) = (now.held, patience.as_secs());
                    return self.fail(format!(
                        "{held} message(s) were still in hand {seconds} s after the stop (nats.drain_timeout_seconds); they will be delivered again"
                    ));
                }
            };
            let is_stop = matches!(event, Event::Stop) || self.failure.is_some();
            if let Some(share) = &mut self.share {
                self.engine.allow(share.allowance(&event, now.held_bytes));
            }
            self.engine.handle(Instant::now(), event);
            if is_stop && overdue.is_terminated() {
                info!(
                    "stopping, with {} message(s) in hand",
                    self.engine.status().held
                );
                self.shared.health.stopping();
                self.abandoned_before_stop = now.tally.abandoned;
                overdue.set(sleep(patience).fuse());
                self.engine.handle(Instant::now(), Event::Stop);
            }
        }
    }

    fn fail(&mut self, reason: impl Into<Reason>) {
        self.failure.get_or_insert(reason.into());
    }

    fn finish(&mut self, done: Done) -> Event {
        match done {
            Done::Event(event) => event,
            Done::Answer(kind, result) => {
                self.answers_in_flight -= 1;
                result.unwrap_or_else(|cause| self.notice_log.answer_failed(kind, &cause));
                Event::Timer
            }
            Done::Fatal(reason, event) => {
                self.fail(reason);
                event
            }
        }
    }

    fn start(&mut self, action: Action) {
        let shared = self.shared;
        let (pipeline, meters) = (shared.pipeline, &shared.meters);
        match action {
            Action::Fetch(request) => {
                if let Some(share) = &mut self.share {
                    share.note_fetch(&request);
                }
                self.work.push(shared.fetch(request).boxed());
            }
            Action::StopIntake => pipeline.source.stop_intake(),
            Action::Prepare(batch) => self.work.push(shared.prepare(batch).boxed()),
            Action::Write { write, batch, next } => {
                let sink = Arc::clone(&pipeline.targets[write.target].sink);
                if !next.is_empty() {
                    sink.encode_ahead(next);
                }
                let writing = writing::write(sink, meters.clone(), write, batch);
                self.work.push(shared.write(write.target, writing).boxed());
            }
            Action::WritePart(part) => self.give(part),
            Action::DeadLetter {
                id,
                record,
                rejection,
            } => self.work.push(Box::pin(async move {
                let result = match &pipeline.dead_letters {
                    Some(dead_letters) => dead_letters.publish(&record, &rejection).await,
                    None => Err("dead_letter is not enabled".into()),
                };
                Done::Event(Event::DeadLettered { id, result })
            })),
            Action::Ack(settled) => self.answer("ACKs", shared.ack(settled)),
            Action::Nak(tickets) => {
                meters.nak(&tickets);
                self.answer("NAKs", pipeline.source.nak(tickets));
            }
            Action::Extend(addresses) => self.answer("progress signals", shared.extend(addresses)),
            Action::Report(notice) => {
                meters.noticed(&notice);
                shared.health.noticed(&notice);
                self.notice_log.record(notice);
            }
        }
    }

    fn give(&mut self, part: Part) {
        let (shared, target) = (self.shared, part.write.target);
        if part.offset == 0 {
            let sink = Arc::clone(&shared.pipeline.targets[target].sink);
            let (feeder, writing) = Feeder::start(sink, shared.meters.clone(), part.write);
            self.feeders[target] = Some(feeder);
            self.work.push(shared.write(target, writing).boxed());
        }
        if let Some(feeder) = &self.feeders[target] {
            self.work.push(feeder.give(part).map(Done::Event).boxed());
        }
    }

    fn answer(
        &mut self,
        kind: &'static str,
        sending: impl Future<Output = Result<(), Reason>> + Send + 'a,
    ) {
        self.answers_in_flight += 1;
        let answered = sending.map(move |result| Done::Answer(kind, result));
        self.work.push(answered.boxed());
    }
}

impl Shared<'_> {
    async fn fetch(&self, request: FetchRequest) -> Done {
        let (result, took) = timed(self.pipeline.source.fetch(request)).await;
        match result {
            Ok(fetched) => {
                self.meters.fetched(&fetched.deliveries, took);
                Done::Event(Event::Fetched(fetched))
            }
            Err(error) => Done::Fatal(
                error.0,
                Event::Fetched(Fetched {
                    ended: true,
                    ..Fetched::default()
                }),
            ),
        }
    }

    async fn prepare(&self, mut batch: Vec<Record>) -> Done {
        let stages = Arc::clone(&self.pipeline.stages);
        let span = Span::current();
        // A batch may grow by as much as one fetch may bring.
        let room_bytes = self.pipeline.delivery.max_in_flight_bytes.usize() / 6;
        let work = move || {
            let _entered = span.enter();
            let expanded = stages.expand(&mut batch, room_bytes);
            let rest = expanded.map(|it| (batch.split_off(it.ready), it.obstacle));
            (stages.prepare(batch), rest)
        };
        match timed(tokio::task::spawn_blocking(work)).await {
            (Ok((prepared, rest)), took) => {
                self.meters.prepared(&prepared, took);
                if let Some(router) = self.pipeline.stages.fanout() {
                    self.meters.routed(&prepared, router.take_matches());
                }
                Done::Event(match rest {
                    None => Event::Prepared(prepared),
                    Some((postponed, obstacle)) => Event::Expanded {
                        prepared,
                        postponed,
                        obstacle,
                    },
                })
            }
            (Err(_), _) => Done::Fatal(
                "a stage panicked; this is a fault in nats-sink".into(),
                Event::Prepared(Vec::new()),
            ),
        }
    }

    async fn write(&self, target: usize, write: impl Future<Output = Event>) -> Done {
        let _writing = self.health.writing(target);
        Done::Event(write.await)
    }

    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        let in_progress = &self.pipeline.delivery.in_progress;
        let patience = in_progress.shutdown_timeout_ms.millis();
        drop(timeout(patience, self.signalling.write()).await);
        let source = &self.pipeline.source;
        let count = settled.iter().filter(|one| !source.terminates(one)).count();
        let has_commit = settled
            .iter()
            .any(|message| message.proof() == Proof::Committed);
        let (result, took) = timed(source.ack(settled)).await;
        if count > 0 {
            self.meters.acked(count, has_commit, result.is_ok(), took);
        }
        result
    }

    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        let _sending = self.signalling.read().await;
        let count = addresses.len();
        let (result, took) = timed(self.pipeline.source.extend(addresses)).await;
        self.meters.extended(count, result.is_ok(), took);
        result
    }
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let started = Instant::now();
    (work.await, started.elapsed())
}
