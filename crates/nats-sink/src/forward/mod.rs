//! Forwards a spool to another sink, on the same pipeline that drains a stream.

mod queue;
mod source;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::config::Int;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::delivery::FailureAction;
use nats_sink_pipeline::runtime::Until;
use nats_sink_pipeline::stages::Stages;
use nats_sink_storage::spool::{Spool, SpoolFiles};

use self::queue::{Counts, Queue};
use self::source::SpoolSource;
use crate::config::PipelineConfig;
use crate::worker::PipelineBuilder;

const LOCK_FILE: &str = ".forwarding.lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// At most so many of the records that are there at the start. An outage of the target ends it.
    Present { max_records: u64 },
    /// Every record, as it comes, until stopped.
    Follow,
}

#[derive(Debug)]
pub struct Forwarded {
    pub counts: Counts,
    pub failure: Option<Reason>,
}

pub struct Forwarder<'a> {
    spool: &'a dyn Spool,
    reader: Box<dyn SpoolFiles>,
    target: PipelineBuilder,
}

impl<'a> Forwarder<'a> {
    /// Reads keys and secrets from the environment, and touches neither side.
    pub fn new(spool: &'a dyn Spool, target: &PipelineConfig) -> Result<Self, Reason> {
        let metrics = Arc::<Metrics>::default();
        let router = target.destinations.router()?;
        let stages = Stages::new(target.stages(), router, Arc::clone(&metrics))?.after_spool();
        Ok(Self {
            spool,
            reader: spool.files()?,
            target: PipelineBuilder::with_stages(target, metrics, Arc::new(stages))?,
        })
    }

    /// A file is deleted only after every required sink has committed its record.
    pub async fn run(
        mut self,
        extent: Extent,
        stop: impl Future<Output = ()>,
    ) -> Result<Forwarded, Reason> {
        let directory = self.spool.directory()?;
        let deletes = self.spool.deletes_forwarded_files();
        if let Some(mode) = self.spool.new_directory_mode() {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(mode)
                .create(&directory)
                .map_err(|cause| format!("cannot create {}: {cause}", directory.display()))?;
        }
        require_directory(&directory)?;
        let _lock = deletes.then(|| lock(&directory)).transpose()?;
        let queue = Queue::new(directory, self.reader, extent);
        let source = Arc::new(SpoolSource::new(queue, deletes));
        self.target.check_sinks().await;
        // A spool has no ACK wait, so every record that fails must be handed back.
        let delivery = &mut self.target.delivery;
        delivery.temporary_failure_action = FailureAction::Nak;
        delivery.max_retries = Int::new(1000).unwrap_or(delivery.max_retries);
        let pipeline = self.target.build(source.clone(), Some(source.clone()));
        let mut cut_short = None;
        let end = async {
            cut_short = tokio::select! {
                () = stop => (extent != Extent::Follow).then_some("stopped before the end"),
                () = source.halted() => None,
            };
        };
        let report = pipeline.run(Until::Stopped, end).await;
        let (counts, fault) = source.result().await;
        let failure = fault.or(report.failure).or(cut_short.map(Reason::from));
        Ok(Forwarded { counts, failure })
    }
}

/// A path that is mistyped must not pass for an empty spool.
pub fn require_directory(directory: &Path) -> Result<(), Reason> {
    let missing = || format!("the spool directory {} does not exist", directory.display()).into();
    directory.is_dir().then_some(()).ok_or_else(missing)
}

/// With two forwarders, one could delete a newer file under a name that the other had freed.
fn lock(directory: &Path) -> Result<File, Reason> {
    let path = directory.join(LOCK_FILE);
    let file = File::open(&path)
        .or_else(|_| File::create(&path))
        .map_err(|cause| {
            format!(
                "cannot write in {}, so no file could be deleted: {cause}",
                directory.display()
            )
        })?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(format!("another replay-spool is forwarding {}", directory.display()).into())
        }
        // Some network file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}
