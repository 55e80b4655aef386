//! Decides what a reload changes, while everything still runs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nats_sink_jetstream::connection::Connection;
use nats_sink_model::config::ConfigErrors;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::Ending;
use nats_sink_pipeline::runtime::NamedSink;
use tokio::time::timeout;
use tracing::{Instrument, error, error_span, warn};

use super::Definition;
use super::conflicts::{conflict, doubt};
use super::sources::Loads;
use super::triggers::Reading;
use crate::config::ProcessConfig;

const TRIAL_WAIT: Duration = Duration::from_secs(15);

pub(super) struct Current {
    pub definition: Arc<Definition>,
    /// It is at work, and nothing stands in its way.
    pub is_well: bool,
}

pub(super) struct Plan {
    /// A pipeline that is not to change has the very definition that it had.
    pub wanted: BTreeMap<String, Arc<Definition>>,
    /// How many changes in the files it leaves out.
    pub unapplied: usize,
    pub is_asked_for: bool,
}

struct Planner {
    current: BTreeMap<String, Current>,
    plan: Plan,
}

pub(super) async fn plan(
    reading: Reading,
    current: BTreeMap<String, Current>,
    process: Arc<ProcessConfig>,
) -> Plan {
    let as_it_is = current
        .iter()
        .map(|(name, it)| (name.clone(), it.definition.clone()));
    let plan = Plan {
        wanted: as_it_is.collect(),
        unapplied: 0,
        is_asked_for: reading.is_asked_for,
    };
    let mut planner = Planner { current, plan };
    match reading.loads {
        Ok(loads) => {
            planner.report_process_settings(&loads, &process);
            let changes = planner.changes_in(loads);
            let changes = planner.those_that_can_start(changes).await;
            planner.adopt(changes);
        }
        Err(ConfigErrors(faults)) => {
            planner.plan.unapplied += 1;
            for fault in faults {
                error!("nothing is reloaded: {fault}");
            }
        }
    }
    planner.plan
}

impl Planner {
    fn report_process_settings(&mut self, loads: &Loads, process: &ProcessConfig) {
        let mut definitions = loads.values().flatten();
        let differing = definitions.find_map(|it| Some((it.name(), it.differs_from(process)?)));
        if let Some((name, section)) = differing {
            self.plan.unapplied += 1;
            warn!(
                "the section {section} of pipeline {name} has changed, which needs a restart of the process"
            );
        }
    }

    /// Also takes out the pipelines whose files are gone.
    fn changes_in(&mut self, loads: Loads) -> Vec<Arc<Definition>> {
        self.plan.wanted.retain(|name, _| loads.contains_key(name));
        let mut changes = Vec::new();
        for (name, load) in loads {
            let old = self.current.get(&name).map(|it| it.definition.clone());
            match load {
                Ok(new) if old.is_some_and(|old| old.runs_like(&new)) => {}
                Ok(new) => changes.push(Arc::new(new)),
                Err(ConfigErrors(faults)) => self.refuse(&name, faults),
            }
        }
        changes
    }

    async fn those_that_can_start(
        &mut self,
        changes: Vec<Arc<Definition>>,
    ) -> Vec<Arc<Definition>> {
        let mut trials = Vec::new();
        for new in &changes {
            // One that is in trouble has nothing to lose, and the change may be a part of its cure.
            let well = self.current.get(new.name()).filter(|it| it.is_well);
            let trial = try_out(new.clone(), well.map(|it| it.definition.clone()));
            trials.push(tokio::spawn(trial.instrument(new.span())));
        }
        let mut passed = Vec::new();
        for (new, verdict) in changes.into_iter().zip(join_all(trials).await) {
            match verdict.map_err(Reason::new).flatten() {
                Ok(()) => passed.push(new),
                Err(reason) => self.refuse(new.name(), [reason]),
            }
        }
        passed
    }

    /// They are judged together, so that two pipelines can swap their consumers.
    fn adopt(&mut self, mut changes: Vec<Arc<Definition>>) {
        loop {
            let mut wanted = self.plan.wanted.clone();
            wanted.extend(
                changes
                    .iter()
                    .map(|new| (new.name().to_owned(), new.clone())),
            );
            // A pipeline that is new gives way before one that has only changed.
            changes.sort_by_key(|new| self.current.contains_key(new.name()));
            let mut numbered = changes.iter().enumerate();
            let clash = numbered.find_map(|(index, new)| {
                Some((index, wanted.values().find_map(|it| conflict(it, new))?))
            });
            let Some((index, fault)) = clash else {
                self.plan.wanted = wanted;
                break;
            };
            self.refuse(changes.remove(index).name(), [fault]);
        }
        for new in changes {
            let _span = new.span().entered();
            let doubts = self.plan.wanted.values().filter_map(|it| doubt(it, &new));
            for warning in new.warnings.iter().cloned().chain(doubts) {
                warn!("{warning}");
            }
        }
    }

    fn refuse(&mut self, name: &str, faults: impl IntoIterator<Item: Display>) {
        self.plan.unapplied += 1;
        let (span, effect) = match self.current.get(name) {
            Some(current) => (current.definition.span(), "keeps its old config"),
            None => (error_span!("service", pipeline = name), "is not started"),
        };
        let _span = span.entered();
        for fault in faults {
            error!("pipeline {name} {effect}: {fault}");
        }
    }
}

/// Finds out, and changes nothing, whether `new` would fail where `well` works.
async fn try_out(new: Arc<Definition>, well: Option<Arc<Definition>>) -> Result<(), Reason> {
    let targets = new.build_for_trial()?.targets;
    let Some(old) = well else { return Ok(()) };
    let trial = async {
        if new.pipeline.nats != old.pipeline.nats || new.named_files != old.named_files {
            let connection = Connection::open_now(&new.pipeline.nats).await?;
            connection.close().await;
        }
        let verdicts = join_all(targets.into_iter().map(try_sink)).await;
        verdicts.into_iter().collect::<Result<(), Reason>>()
    };
    let silence = |_| format!("its server or a sink gave no answer in {TRIAL_WAIT:?}");
    timeout(TRIAL_WAIT, trial).await.map_err(silence)?
}

async fn try_sink(NamedSink { name, sink }: NamedSink) -> Result<(), Reason> {
    let checked = sink.check_read_only().await;
    // Nothing was written, so a failure to close loses nothing.
    drop(sink.close(Ending::Aborted).await);
    let fault = |error| Reason::new(format_args!("sink {name} is not ready: {error}"));
    checked.map(drop).map_err(fault)
}
