//! Puts the ledger between a pipeline and its source, so that no ACK can pass it.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::config::FilePermissions;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::ports::{
    Backlog, FetchRequest, Fetched, Proof, Settled, Source, SourceError, SourceLimits, Ticket,
};
use tokio::sync::{oneshot, watch};
use tracing::info;

use super::chain::Chain;
use super::entry::{Note, Outcome};
use super::files::ledger_directory;
use crate::config::{Destination, PipelineConfig};
use crate::custody::keys::SigningKey;

/// Records that wait here have left the byte budget, so a slow disk must stop the intake.
const MOST_WAITING_COMMITS: usize = 4;

/// A ledger that is not open yet.
pub struct Ledger {
    directory: PathBuf,
    permissions: FilePermissions,
    key: SigningKey,
    /// In a fan-out, the name of each target.
    sinks: Option<Vec<String>>,
}

#[derive(Default)]
struct State {
    is_open: bool,
    waiting_commits: usize,
    failure: Option<Reason>,
}

/// The messages come back only once their entry is durable.
type Request = (Vec<Settled>, oneshot::Sender<Vec<Settled>>);

impl Ledger {
    /// `None` if the config has none. Reads the key from the environment, and touches no file.
    /// `sinks` are the pipeline's targets.
    pub fn of(config: &PipelineConfig, sinks: &[Destination<'_>]) -> Result<Option<Self>, Reason> {
        let (Some(ledger), Some(directory)) = (&config.custody.ledger, ledger_directory(config)?)
        else {
            return Ok(None);
        };
        let variable = &ledger.signing_key_b64_env;
        let names = sinks
            .iter()
            .map(|sink| sink.is_named.then(|| sink.name.to_owned()));
        Ok(Some(Self {
            directory,
            permissions: ledger.file_permissions.clone(),
            key: SigningKey::from_environment(variable, "custody.ledger.signing_key_b64_env")?,
            sinks: names.collect(),
        }))
    }

    /// The same source, but each ACK waits for its entry, and a failure of the ledger ends the run.
    pub fn guard(self, inner: Arc<dyn Source>) -> Arc<dyn Source> {
        let (requests, queue) = mpsc::channel();
        let state = watch::Sender::new(State::default());
        let shared = state.clone();
        let work = move || {
            if let Err(failure) = self.serve(&queue, &shared) {
                shared.send_modify(|state| state.failure = Some(failure));
            }
        };
        let thread = std::thread::Builder::new().name("ledger".into());
        if let Err(cause) = thread.spawn(work) {
            let failure = format!("cannot start the ledger's thread: {cause}");
            state.send_modify(|state| state.failure = Some(failure.into()));
        }
        Arc::new(Guarded {
            inner,
            requests,
            state,
        })
    }

    /// All commits that came in during one sync share the next.
    fn serve(
        &self,
        queue: &mpsc::Receiver<Request>,
        state: &watch::Sender<State>,
    ) -> Result<(), Reason> {
        let directory = self.directory.display();
        let mut chain = Chain::open(&self.directory, &self.permissions, &self.key)
            .map_err(|cause| format!("cannot open the ledger in {directory}: {cause}"))?;
        let path = chain.path().display().to_string();
        info!("signing into the ledger {path}");
        state.send_modify(|state| state.is_open = true);
        while let Ok(first) = queue.recv() {
            let group: Vec<_> = [first].into_iter().chain(queue.try_iter()).collect();
            let settled = group.iter().flat_map(|(settled, _)| settled);
            let notes = settled.map(|message| self.note(message));
            chain.append(notes).map_err(|cause| {
                format!("cannot append to the ledger {path}, so no more is acknowledged: {cause}")
            })?;
            state.send_modify(|state| state.waiting_commits -= group.len());
            for (settled, reply) in group {
                drop(reply.send(settled));
            }
        }
        Ok(())
    }

    fn note(&self, message: &Settled) -> Note {
        let commits = message.commits();
        let outcome = match message.proof() {
            Proof::Committed if commits.has_duplicate => Outcome::Duplicate,
            Proof::Committed => Outcome::Stored,
            Proof::DeadLettered => Outcome::DeadLettered,
            Proof::Ignored => Outcome::Ignored,
            Proof::Filtered => Outcome::Filtered,
        };
        let sinks = self.sinks.as_ref().map(|names| {
            let committed = (0..names.len()).filter(|target| commits.includes(*target));
            committed.map(|target| names[target].clone()).collect()
        });
        let record = message.record().expect("a proof follows the stages");
        Note::new(record, outcome, sinks)
    }
}

struct Guarded {
    inner: Arc<dyn Source>,
    requests: mpsc::Sender<Request>,
    state: watch::Sender<State>,
}

impl Guarded {
    fn failure(&self) -> Option<Reason> {
        self.state.borrow().failure.clone()
    }
}

#[async_trait]
impl Source for Guarded {
    async fn fetch(&self, request: FetchRequest) -> Result<Fetched, SourceError> {
        let may_go_on = |state: &State| {
            state.failure.is_some() || state.is_open && state.waiting_commits < MOST_WAITING_COMMITS
        };
        drop(self.state.subscribe().wait_for(may_go_on).await);
        match self.failure() {
            Some(failure) => Err(SourceError(failure)),
            None => self.inner.fetch(request).await,
        }
    }

    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        let (reply, durable) = oneshot::channel();
        self.state.send_modify(|state| state.waiting_commits += 1);
        drop(self.requests.send((settled, reply)));
        if let Ok(settled) = durable.await {
            return self.inner.ack(settled).await;
        }
        // The thread states its failure just after it has dropped the requests that it held.
        let mut state = self.state.subscribe();
        let stated = state.wait_for(|state| state.failure.is_some());
        drop(tokio::time::timeout(Duration::from_secs(1), stated).await);
        let failure = self.failure().unwrap_or("the ledger has stopped".into());
        self.state
            .send_modify(|state| state.failure = Some(failure.clone()));
        self.inner.stop_intake();
        Err(failure)
    }

    async fn close(&self) -> Result<(), Reason> {
        let closed = self.inner.close().await;
        self.failure().map_or(closed, Err)
    }

    fn limits(&self) -> SourceLimits {
        SourceLimits {
            needs_records: true,
            ..self.inner.limits()
        }
    }

    fn stop_intake(&self) {
        self.inner.stop_intake();
    }

    fn terminates(&self, settled: &Settled) -> bool {
        self.inner.terminates(settled)
    }

    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        self.inner.nak(tickets).await
    }

    async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        self.inner.extend(addresses).await
    }

    async fn backlog(&self) -> Result<Backlog, Reason> {
        self.inner.backlog().await
    }

    async fn last_sequence(&self) -> Option<u64> {
        self.inner.last_sequence().await
    }
}
