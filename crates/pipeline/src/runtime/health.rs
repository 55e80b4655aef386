//! How the run stands now: its backlog, what it holds, and whether it is ready.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use nats_sink_model::metrics::{Gauge, Part};
use nats_sink_model::record::Timestamp;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, warn};

use super::Pipeline;
use crate::engine::{Notice, Status};

const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// Looks are most of what idle pipelines cost.
const IDLE_LOOK_INTERVAL: Duration = Duration::from_secs(15);
const CHECK_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Health<'a> {
    pipeline: &'a Pipeline,
    /// A sink that gathers large commits settles nothing for this long, and is well.
    longest_gather: Duration,
    stranded_limit: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    status: Status,
    has_backlog: bool,
    /// Like `Status::oldest_held`, for a message that went back to the stream.
    oldest_returned: Option<(u64, i64)>,
    /// The sequence of the last dead letter, if it failed.
    failed_letter: Option<u64>,
    writes: Vec<WriteCount>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct WriteCount {
    started: u64,
    running: u64,
}

/// Counts as a running write until it is dropped.
pub(super) struct Writing<'a>(&'a Health<'a>, usize);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.change_writes(self.1, |count| count.running -= 1);
    }
}

impl<'a> Health<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        let profiles = pipeline.targets.iter().map(|target| target.sink.profile());
        let max_ages = profiles.filter_map(|profile| Some(profile.gather?.max_age));
        pipeline.metrics.readiness.set(Part::Worker, None);
        pipeline.metrics.set_age(Gauge::BacklogStalledSeconds, None);
        let pending_limit = pipeline.source.limits().max_unacknowledged;
        Self {
            pipeline,
            longest_gather: max_ages.max().unwrap_or_default(),
            stranded_limit: pending_limit.map(|limit| (limit * 4 / 5).max(1)),
            state: Mutex::new(State {
                writes: vec![WriteCount::default(); pipeline.targets.len()],
                ..State::default()
            }),
        }
    }

    fn report(&self, part: Part, problem: Option<&'static str>) {
        self.pipeline.metrics.readiness.set(part, problem);
    }

    pub fn stopping(&self) {
        self.report(Part::Worker, Some("stopping"));
    }

    pub fn noticed(&self, notice: &Notice) {
        let part = |target: &usize| Part::Sink(self.pipeline.targets[*target].name.clone());
        match notice {
            Notice::TargetDown { target, .. } => self.report(part(target), Some("cannot store")),
            Notice::TargetUp { target } | Notice::TargetExcused { target } => {
                self.report(part(target), None);
            }
            Notice::RegistryDown(_) => self.report(Part::SchemaRegistry, Some("cannot be asked")),
            Notice::RegistryUp => self.report(Part::SchemaRegistry, None),
            Notice::DeadLetterFailed { sequence, .. } => {
                self.state.lock().failed_letter = Some(*sequence);
                self.report(Part::DeadLetterStream, Some("cannot be stored"));
            }
            Notice::DeadLettered { .. } => {
                self.state.lock().failed_letter = None;
                self.report(Part::DeadLetterStream, None);
            }
            _ => {}
        }
    }

    pub fn writing(&self, target: usize) -> Writing<'_> {
        self.change_writes(target, |count| {
            count.started += 1;
            count.running += 1;
        });
        Writing(self, target)
    }

    fn change_writes(&self, target: usize, change: impl FnOnce(&mut WriteCount)) {
        let writes = &mut self.state.lock().writes;
        change(&mut writes[target]);
        if self.pipeline.delivery.in_progress.enabled {
            let running: u64 = writes.iter().map(|count| count.running).sum();
            self.pipeline
                .metrics
                .set(Gauge::CurrentInProgressBatchesActive, running as f64);
        }
    }

    pub fn update(&self, before: &Status, now: &Status) {
        let metrics = &self.pipeline.metrics;
        metrics.set(Gauge::HeldMessages, now.held as f64);
        metrics.set(Gauge::HeldBytes, now.held_bytes as f64);
        metrics.set(Gauge::StrandedMessages, now.stranded as f64);
        if now.stranded != before.stranded {
            let is_near = self
                .stranded_limit
                .is_some_and(|limit| now.stranded >= limit);
            let problem =
                "messages that can be neither stored nor dead-lettered are filling max_ack_pending";
            self.report(Part::Stranded, is_near.then_some(problem));
        }
        if now.is_paused != before.is_paused {
            let problem = "at dead_letter.max_rate, so nothing is fetched";
            self.report(Part::DeadLetters, now.is_paused.then_some(problem));
        }
        let mut state = self.state.lock();
        let settled = now.tally.settled() - before.tally.settled();
        if before.held as u64 > now.held as u64 + settled {
            state.oldest_returned = older(state.oldest_returned, before.oldest_held);
        }
        state.status = *now;
        self.refresh_ages(&mut state, settled > 0);
    }

    fn refresh_ages(&self, state: &mut State, has_progressed: bool) {
        let metrics = &self.pipeline.metrics;
        let oldest = older(state.oldest_returned, state.status.oldest_held);
        let age = |(_, nanos)| Timestamp::now().seconds_since(Timestamp::from_nanos(nanos));
        metrics.set_age(Gauge::OldestUnsettledAgeSeconds, oldest.map(age));
        let has_backlog =
            state.status.held > 0 || metrics.gauge(Gauge::ConsumerPendingMessages) > Some(0.0);
        if has_progressed || has_backlog != state.has_backlog {
            let head_start = -self.longest_gather.as_secs_f64();
            metrics.set_age(
                Gauge::BacklogStalledSeconds,
                has_backlog.then_some(head_start),
            );
        }
        state.has_backlog = has_backlog;
    }

    /// Finds out what deliveries do not show, if anybody wants to know.
    pub async fn watch(&self) -> Infallible {
        let pipeline = self.pipeline;
        if pipeline.metrics.is_watched() {
            let router = pipeline.stages.fanout();
            let checks = (0..pipeline.targets.len())
                .filter(|_| pipeline.metrics.readiness.is_served())
                .filter(|target| router.is_none_or(|router| router.requires(*target)))
                .map(|target| self.watch_sink(target));
            join(self.watch_backlog(), join_all(checks)).await;
        }
        pending().await
    }

    async fn pause(&self, is_idle: bool) {
        let budget = self.pipeline.budget.as_ref();
        if is_idle && budget.is_some_and(|budget| budget.is_shared()) {
            sleep(IDLE_LOOK_INTERVAL).await;
        } else {
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn watch_backlog(&self) {
        let metrics = &self.pipeline.metrics;
        loop {
            let mut is_idle = false;
            let fetched_before = self.state.lock().status.tally.fetched;
            // The source itself says so when the consumer does not answer.
            if let Ok(backlog) = self.pipeline.source.backlog().await {
                let mut state = self.state.lock();
                // A fetch brings a newer figure.
                if state.status.tally.fetched == fetched_before {
                    metrics.set(Gauge::ConsumerPendingMessages, backlog.undelivered as f64);
                }
                let unacknowledged = backlog.unacknowledged;
                metrics.set(Gauge::ConsumerUnacknowledgedMessages, unacknowledged as f64);
                let is_settled =
                    |sequence| unacknowledged == 0 || sequence <= backlog.acknowledged_through;
                state
                    .oldest_returned
                    .take_if(|(sequence, _)| is_settled(*sequence));
                // Another worker may have settled it, or a later attempt may have stored it.
                if state.failed_letter.take_if(|it| is_settled(*it)).is_some() {
                    self.report(Part::DeadLetterStream, None);
                }
                self.refresh_ages(&mut state, false);
                is_idle = backlog.undelivered == 0 && unacknowledged == 0;
            }
            self.pause(is_idle).await;
        }
    }

    /// With no messages to write, only a check can show that a sink is down.
    async fn watch_sink(&self, target: usize) {
        let name = &self.pipeline.targets[target].name;
        let report = |problem| self.report(Part::IdleSink(name.clone()), problem);
        let (mut seen, mut was_failing) = (WriteCount::default(), false);
        loop {
            let writes = self.state.lock().writes[target];
            let is_idle = std::mem::replace(&mut seen, writes) == writes && writes.running == 0;
            if is_idle {
                let sink = Arc::clone(&self.pipeline.targets[target].sink);
                let mut check = tokio::spawn(async move { sink.check().await }.in_current_span());
                let ended = match timeout(CHECK_PATIENCE, &mut check).await {
                    Ok(ended) => ended,
                    Err(_) => {
                        report(Some("does not answer"));
                        check.await
                    }
                };
                if let (Ok(Err(error)), false) = (&ended, was_failing) {
                    warn!("sink {name} fails its check: {error}");
                }
                was_failing = !matches!(ended, Ok(Ok(())));
                report(was_failing.then_some("fails its check"));
            } else {
                report(None);
            }
            self.pause(is_idle && !was_failing).await;
        }
    }
}

fn older(one: Option<(u64, i64)>, other: Option<(u64, i64)>) -> Option<(u64, i64)> {
    one.into_iter().chain(other).min()
}
