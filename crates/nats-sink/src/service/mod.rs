//! What `nats-sink run` does: it runs each config as a pipeline, keeps them running, and reloads them.

mod conflicts;
mod contents;
mod definition;
mod launcher;
mod reload;
mod sources;
mod supervisor;
mod triggers;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use nats_sink_jetstream::OpenError;
use nats_sink_model::metrics::Roster;
use nats_sink_observe::{Endpoint, SnapshotWriter};
use nats_sink_pipeline::runtime::{MemoryBudget, OnProgress, Until};
use parking_lot::Mutex;
use tokio::signal::unix::Signal;

pub use self::conflicts::check_together;
pub use self::definition::Definition;
use self::launcher::Launcher;
pub use self::launcher::Outcome;
pub use self::sources::Sources;
use self::supervisor::Supervisor;
use self::triggers::Triggers;

/// The pipelines of a process, with the endpoint and the snapshot file that they share.
pub struct Service {
    definitions: Vec<Arc<Definition>>,
    launcher: Launcher,
    _snapshots: Option<SnapshotWriter>,
    _endpoint: Option<Endpoint>,
}

impl Service {
    /// Starts no pipeline yet. There is at least one, and all agree on the settings of the process.
    pub fn open(
        definitions: Vec<Definition>,
        is_of_several: bool,
        budget: Option<MemoryBudget>,
    ) -> Result<Self, OpenError> {
        let definitions: Vec<_> = definitions.into_iter().map(Arc::new).collect();
        let process = definitions[0].process.clone();
        let roster = Arc::new(Roster::new(is_of_several));
        for definition in &definitions {
            roster.enter(&definition.labels);
        }
        let endpoint = Endpoint::start_for(&process.metrics, roster.clone())?;
        let snapshots = SnapshotWriter::start_for(&process.metrics, roster.clone());
        let launcher = Launcher::new(process, roster, budget);
        launcher.expect(definitions.len());
        Ok(Self {
            definitions,
            launcher,
            _snapshots: snapshots.map_err(OpenError::Config)?,
            _endpoint: endpoint,
        })
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.launcher.roster.clone()
    }

    /// Runs each pipeline once, until its stream is drained, and gives the outcomes by name.
    pub async fn drain(
        self,
        on_progress: OnProgress,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Vec<(String, Outcome)> {
        let (stop, on_progress) = (stop.shared(), Arc::new(on_progress));
        let counts = Arc::new(Mutex::new(vec![(0, 0); self.definitions.len()]));
        let mut runs = Vec::new();
        for (index, definition) in self.definitions.iter().enumerate() {
            let (counts, on_progress) = (counts.clone(), on_progress.clone());
            let until = Until::Drained(Box::new(move |done, total| {
                let mut counts = counts.lock();
                counts[index] = (done, total);
                let done = counts.iter().map(|(done, _)| done).sum();
                on_progress(done, counts.iter().map(|(_, total)| total).sum());
            }));
            let name = definition.name().to_owned();
            let run = self
                .launcher
                .launch(definition.clone(), until, stop.clone());
            runs.push(run.map(move |outcome| (name, outcome)));
        }
        join_all(runs).await
    }

    /// Runs until `stop`, or until the only config fails, and gives the failures that it ended
    /// with. It reloads at each of `hangups`, and with `watches` when a file has changed.
    pub async fn serve(
        self,
        sources: Sources,
        hangups: Signal,
        watches: bool,
        stop: impl Future<Output = ()>,
    ) -> Vec<(String, OpenError)> {
        let triggers = Triggers::new(sources, &self.definitions, hangups, watches, self.roster());
        let supervisor = Supervisor::new(&self.launcher, &self.definitions);
        supervisor.run(triggers.into_readings(), stop).await
    }
}
