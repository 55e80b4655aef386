//! Calls a program's callbacks off the I/O threads, so that none can hold up or fail a delivery.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_jetstream::connection::{ConnectionEvent, EventSender};
use nats_sink_model::metrics as live;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::metrics::Metrics;

const MOST_WAITING_EVENTS: usize = 1024;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LAST_CALLS_WAIT: Duration = Duration::from_secs(5);

type Callback<T> = Arc<dyn Fn(&T) + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Observers {
    pub metrics: Option<(Duration, Callback<Metrics>)>,
    pub events: Option<Callback<ConnectionEvent>>,
}

/// The observers of one run. Dropping it ends them.
#[derive(Default)]
pub(super) struct Observing {
    pub metrics: Arc<live::Metrics>,
    pub events: Option<EventSender>,
    /// Each signals by closing.
    ends: Vec<oneshot::Sender<()>>,
    tasks: JoinSet<()>,
}

impl Observers {
    pub fn start(&self) -> Observing {
        let mut run = Observing::default();
        if let Some((interval, record)) = self.metrics.clone() {
            run.metrics.mark_watched();
            let (metrics, end) = (run.metrics.clone(), run.end());
            let interval = interval.max(SHORTEST_INTERVAL);
            run.tasks
                .spawn(pass_metrics(metrics, interval, record, end));
        }
        if let Some(listen) = self.events.clone() {
            let (sender, events) = mpsc::channel(MOST_WAITING_EVENTS);
            let end = run.end();
            run.events = Some(sender);
            run.tasks.spawn(pass_events(events, listen, end));
        }
        run
    }
}

impl Observing {
    fn end(&mut self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.ends.push(sender);
        receiver
    }

    /// Hands over the last figures, and the events that still wait.
    pub async fn finish(mut self) {
        self.ends.clear();
        if timeout(LAST_CALLS_WAIT, self.tasks.join_all())
            .await
            .is_err()
        {
            tracing::warn!("gave up waiting for a callback for metrics or connection events");
        }
    }
}

async fn pass_metrics(
    metrics: Arc<live::Metrics>,
    interval: Duration,
    record: Callback<Metrics>,
    mut end: oneshot::Receiver<()>,
) {
    let mut has_ended = false;
    while !has_ended {
        has_ended = tokio::select! {
            biased;
            _ = &mut end => true,
            () = sleep(interval) => false,
        };
        call(&record, Metrics::of(&metrics)).await;
    }
}

async fn pass_events(
    mut events: mpsc::Receiver<ConnectionEvent>,
    listen: Callback<ConnectionEvent>,
    mut end: oneshot::Receiver<()>,
) {
    loop {
        tokio::select! {
            biased;
            Some(event) = events.recv() => call(&listen, event).await,
            _ = &mut end => return,
        }
    }
}

/// A panic is reported by the program's panic hook, and spoils only this call.
async fn call<T: Send + 'static>(callback: &Callback<T>, value: T) {
    let callback = callback.clone();
    drop(spawn_blocking(move || callback(&value)).await);
}
