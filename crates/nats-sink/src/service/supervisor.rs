//! Keeps each pipeline running as its latest good config says.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use nats_sink_jetstream::OpenError;
use nats_sink_model::backoff::{Backoff, BackoffMode, Jitter};
use nats_sink_model::metrics::{Counter, Metrics};
use nats_sink_pipeline::runtime::Until;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};
use tracing::{error, info};

use super::Definition;
use super::conflicts::conflict;
use super::launcher::{Launcher, Outcome};
use super::reload::{Current, Plan, plan};
use super::triggers::Reading;

const BACKOFF: Backoff = Backoff {
    mode: BackoffMode::Exponential,
    first_ms: 1000,
    longest_ms: 60_000,
    multiplier: 2.0,
    jitter: Jitter::Equal,
};
/// After a run this long, a failure counts as the first.
const STEADY_RUN: Duration = Duration::from_secs(60);

/// A pipeline has at most one run at a time.
#[derive(Default)]
struct Slot {
    /// `None` once its file is gone.
    wanted: Option<Arc<Definition>>,
    /// What ran before a reload, in case the new definition cannot start.
    fallback: Option<Arc<Definition>>,
    run: Option<Run>,
    failures: u64,
    not_before: Option<Instant>,
    metrics: Arc<Metrics>,
}

struct Run {
    definition: Arc<Definition>,
    /// Dropping it tells the run to finish what it holds.
    keep_going: Option<oneshot::Sender<()>>,
}

pub(super) struct Supervisor<'a> {
    launcher: &'a Launcher,
    slots: BTreeMap<String, Slot>,
    runs: FuturesUnordered<BoxFuture<'static, (String, Outcome)>>,
}

impl Slot {
    fn stop(&mut self) {
        if let Some(run) = &mut self.run {
            run.keep_going = None;
        }
    }

    fn want(&mut self, definition: Option<Arc<Definition>>) {
        (self.wanted, self.failures, self.not_before) = (definition, 0, None);
        self.stop();
    }

    fn leaving(&self) -> Option<Arc<Definition>> {
        let run = self.run.as_ref().filter(|run| run.keep_going.is_none())?;
        Some(run.definition.clone())
    }
}

impl<'a> Supervisor<'a> {
    pub fn new(launcher: &'a Launcher, definitions: &[Arc<Definition>]) -> Self {
        let mut slots = BTreeMap::<String, Slot>::new();
        for definition in definitions {
            let slot = slots.entry(definition.name().to_owned()).or_default();
            slot.want(Some(definition.clone()));
        }
        Self {
            launcher,
            slots,
            runs: FuturesUnordered::new(),
        }
    }

    /// Gives the failures that it ended with, by pipeline.
    pub async fn run(
        mut self,
        readings: impl Stream<Item = Reading>,
        stop: impl Future<Output = ()>,
    ) -> Vec<(String, OpenError)> {
        let (mut readings, mut stop) = (pin!(readings), pin!(stop));
        let mut planning = pin!(Fuse::terminated());
        loop {
            self.start_what_is_due();
            let next_try = self.slots.values().filter_map(|it| it.not_before).min();
            let is_planning = !planning.is_terminated();
            tokio::select! {
                () = &mut stop => return self.stop_all().await,
                Some((name, outcome)) = self.runs.next() => {
                    if let Err(failure) = self.note_end(&name, outcome) {
                        return vec![(name, failure)];
                    }
                }
                Some(reading) = readings.next(), if !is_planning => {
                    let process = self.launcher.process.clone();
                    planning.set(plan(reading, self.current(), process).fuse());
                }
                planned = &mut planning, if is_planning => self.apply(planned),
                () = sleep_until(next_try.unwrap_or_else(Instant::now)), if next_try.is_some() => {}
            }
        }
    }

    fn start_what_is_due(&mut self) {
        let leaving: Vec<_> = self.slots.values().filter_map(Slot::leaving).collect();
        for (name, slot) in &mut self.slots {
            slot.not_before.take_if(|due| *due <= Instant::now());
            let (Some(definition), None, None) = (&slot.wanted, &slot.run, slot.not_before) else {
                continue;
            };
            slot.metrics = self.launcher.roster.enter(&definition.labels);
            // A consumer that changes hands, as when a file is renamed, keeps its order this way.
            let nats = &definition.pipeline.nats;
            if leaving
                .iter()
                .any(|it| it.pipeline.nats.names_consumer_of(nats))
            {
                continue;
            }
            let (keep_going, stopped) = oneshot::channel();
            let (name, definition) = (name.clone(), definition.clone());
            let run = self
                .launcher
                .launch(definition.clone(), Until::Stopped, stopped.map(drop));
            self.runs
                .push(run.map(move |outcome| (name, outcome)).boxed());
            slot.run = Some(Run {
                definition,
                keep_going: Some(keep_going),
            });
        }
    }

    /// Fails if the process is to end.
    fn note_end(&mut self, name: &str, outcome: Outcome) -> Result<(), OpenError> {
        let Some(mut slot) = self.slots.remove(name) else {
            return Ok(());
        };
        if let Some(run) = slot.run.take() {
            let _span = run.definition.span().entered();
            if run.keep_going.is_some() {
                self.note_failure(name, &mut slot, outcome)?;
            } else {
                slot.metrics.note_no_run("starting");
                if matches!(outcome, Ok(Some(_))) {
                    slot.fallback = Some(run.definition);
                }
                if let Some(failure) = failure_of(outcome) {
                    error!("pipeline {name} did not stop cleanly: {failure}");
                }
            }
        }
        self.slots.insert(name.to_owned(), slot);
        self.forget_the_removed();
        Ok(())
    }

    /// `slot` is not among the others meanwhile.
    fn note_failure(&self, name: &str, slot: &mut Slot, outcome: Outcome) -> Result<(), OpenError> {
        let lasted = outcome.iter().flatten().map(|report| report.elapsed).next();
        let failure = failure_of(outcome)
            .unwrap_or_else(|| OpenError::Failure("its source has ended".into()));
        // Going back is safe only if the new config has taken no message, and nobody has its place.
        let fallback = slot.fallback.take().filter(|old| {
            let mut others = self.slots.values().filter_map(|it| it.wanted.as_ref());
            lasted.is_none() && others.all(|other| conflict(other, old).is_none())
        });
        if fallback.is_some() {
            error!(
                "pipeline {name} goes back to its old config, because the new one cannot start: {failure}"
            );
            self.launcher.roster.set_unapplied_config(true);
            slot.want(fallback);
            return Ok(());
        }
        if !self.launcher.roster.is_of_several() {
            return Err(failure);
        }
        if lasted >= Some(STEADY_RUN) {
            slot.failures = 0;
        }
        slot.failures += 1;
        let pause = BACKOFF.delay(slot.failures, fastrand::f64());
        slot.not_before = Some(Instant::now() + pause);
        slot.metrics.note_no_run("failed, and will start again");
        slot.metrics.add(Counter::PipelineRestarts, 1);
        let seconds = pause.as_secs_f64();
        error!("pipeline {name} failed, and starts again in {seconds:.1} s: {failure}");
        Ok(())
    }

    fn current(&self) -> BTreeMap<String, Current> {
        let current = |(name, slot): (&String, &Slot)| {
            let current = Current {
                definition: slot.wanted.clone()?,
                is_well: slot.run.is_some() && slot.metrics.readiness.problems().is_empty(),
            };
            Some((name.clone(), current))
        };
        self.slots.iter().filter_map(current).collect()
    }

    fn apply(&mut self, mut plan: Plan) {
        self.launcher.expect(plan.wanted.len());
        self.launcher
            .roster
            .set_unapplied_config(plan.unapplied > 0);
        for name in plan.wanted.keys() {
            self.slots.entry(name.clone()).or_default();
        }
        let [mut changed, mut added, mut removed] = [0_usize; 3];
        for (name, slot) in &mut self.slots {
            let new = plan.wanted.remove(name);
            match (&slot.wanted, &new) {
                (Some(old), Some(new)) if Arc::ptr_eq(old, new) => {
                    // Whoever sends the signal may have mended what made it fail.
                    slot.not_before.take_if(|_| plan.is_asked_for);
                    continue;
                }
                (None, None) => continue,
                (Some(_), Some(_)) => {
                    slot.metrics.add(Counter::PipelineReloads, 1);
                    changed += 1;
                }
                (None, Some(_)) => added += 1,
                (Some(_), None) => removed += 1,
            }
            slot.want(new);
        }
        self.forget_the_removed();
        let unapplied = plan.unapplied;
        if plan.is_asked_for || changed + added + removed + unapplied > 0 {
            info!(
                "reloaded: {changed} changed, {added} added, {removed} removed, {unapplied} not applied"
            );
        }
    }

    fn forget_the_removed(&mut self) {
        self.slots.retain(|name, slot| {
            let is_kept = slot.wanted.is_some() || slot.run.is_some();
            if !is_kept {
                self.launcher.roster.remove(name);
                info!("pipeline {name} is removed");
            }
            is_kept
        });
    }

    async fn stop_all(&mut self) -> Vec<(String, OpenError)> {
        self.slots.values_mut().for_each(Slot::stop);
        let mut failures = Vec::new();
        while let Some((name, outcome)) = self.runs.next().await {
            failures.extend(failure_of(outcome).map(|failure| (name, failure)));
        }
        failures
    }
}

fn failure_of(outcome: Outcome) -> Option<OpenError> {
    match outcome {
        Ok(report) => report?.failure.map(OpenError::Failure),
        Err(error) => Some(error),
    }
}
