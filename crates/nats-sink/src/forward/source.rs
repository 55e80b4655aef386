//! The spool as a source: a ticket is a file's name, and the ACK deletes the file.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_pipeline::ports::{
    Backlog, DeadLetters, FetchRequest, Fetched, Settled, Source, SourceError, SourceLimits, Ticket,
};
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;

use super::queue::{Counts, Queue};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct SpoolSource {
    queue: Arc<Mutex<Queue>>,
    /// `None` if files are kept.
    delete_in: Option<PathBuf>,
    stopping: Arc<AtomicBool>,
    halt: Notify,
}

impl SpoolSource {
    pub fn new(queue: Queue, deletes: bool) -> Self {
        Self {
            delete_in: deletes.then(|| queue.directory().to_owned()),
            queue: Arc::new(Mutex::new(queue)),
            stopping: Arc::default(),
            halt: Notify::new(),
        }
    }

    /// Resolves when a failure of the target ends the run.
    pub async fn halted(&self) {
        self.halt.notified().await;
    }

    pub async fn result(&self) -> (Counts, Option<Reason>) {
        self.queue.lock().await.result()
    }
}

#[async_trait]
impl Source for SpoolSource {
    fn limits(&self) -> SourceLimits {
        SourceLimits {
            // A file in hand is never offered again, however long it is held.
            ack_wait: Duration::from_secs(365 * 24 * 3600),
            max_deliveries: None,
            max_unacknowledged: None,
            // A fetch takes its first file whatever the size.
            max_message_bytes: 1 << 20,
            // A NAK fails a finite run, so a commit must be repeated from memory.
            needs_records: true,
        }
    }

    async fn fetch(&self, request: FetchRequest) -> Result<Fetched, SourceError> {
        let started = Instant::now();
        while !self.stopping.load(Ordering::Relaxed) {
            let mut queue = Arc::clone(&self.queue).lock_owned().await;
            let stopping = Arc::clone(&self.stopping);
            let take = move || queue.take(request, || stopping.load(Ordering::Relaxed));
            let taken = spawn_blocking(take).await.map_err(Reason::new);
            let fetched = taken.flatten().map_err(SourceError)?;
            if fetched.ended
                || !fetched.deliveries.is_empty()
                || started.elapsed() >= request.max_wait
            {
                return Ok(fetched);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(Fetched {
            ended: true,
            ..Fetched::default()
        })
    }

    fn stop_intake(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Deletions are not synced: one that a power cut undoes only forwards a duplicate.
    async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        let directory = self.delete_in.clone();
        let delete = move |message: Settled| {
            let name = message.into_address();
            let deletion = directory
                .as_ref()
                .map(|directory| fs::remove_file(directory.join(&name)));
            (name, deletion)
        };
        let deleting = spawn_blocking(|| settled.into_iter().map(delete).collect::<Vec<_>>());
        let deletions = deleting.await.map_err(Reason::new)?;
        let mut queue = self.queue.lock().await;
        for (name, deletion) in deletions {
            queue.committed(&name, deletion);
        }
        Ok(())
    }

    async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        let mut queue = self.queue.lock().await;
        for (ticket, delay) in tickets {
            if !queue.give_back(ticket.address(), delay) {
                self.stop_intake();
                self.halt.notify_one();
            }
        }
        Ok(())
    }

    async fn extend(&self, _: Vec<String>) -> Result<(), Reason> {
        Ok(())
    }

    async fn backlog(&self) -> Result<Backlog, Reason> {
        Err("a spool has no consumer".into())
    }

    async fn last_sequence(&self) -> Option<u64> {
        None
    }

    async fn close(&self) -> Result<(), Reason> {
        Ok(())
    }
}

/// Never confirms, so a record that the target refuses is handed back and its file stays.
#[async_trait]
impl DeadLetters for SpoolSource {
    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason> {
        self.queue.lock().await.rejected(record, rejection);
        Err("replay-spool makes no dead letters, and keeps the file".into())
    }
}
