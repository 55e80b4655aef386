//! One connection to NATS, kept up for as long as the config allows.

pub mod config;
mod denials;
mod dialer;
mod event;
mod event_log;
mod failure;
mod login;
mod monitor;
mod pool;
mod routes;
mod silence;
mod tls;
pub(crate) mod tolerant;
mod tunnel;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectOptions};
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::Reason;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use config::NatsConfig;
use dialer::Dialer;
pub use event::{ConnectionEvent, EventSender};
use login::Login;
use monitor::Monitor;
pub use pool::{ConnectionPool, Lease};
use routes::Routes;
use silence::SilenceTimer;
use tolerant::Access;
pub(crate) use tolerant::{Incoming, TolerantReader};

/// The client drops what does not fit, so this must exceed anything that we ask the server for.
/// The queue takes memory only for what is in it.
const SUBSCRIPTION_CAPACITY: usize = 1 << 20;

/// The state of the connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// The generation grows with each reconnect. Requests of an earlier one get no answer.
    Up { generation: u64 },
    /// Reconnecting. What is published meanwhile waits in a queue.
    Down,
    /// For good.
    Closed(Reason),
}

/// Clones share one connection, which ends with [`close`](Self::close) or the last of them.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    client: Client,
    monitor: Arc<Monitor>,
    dialer: Arc<Dialer>,
    access: Access,
    silence: SilenceTimer,
    api_prefix: String,
    is_clustered: AtomicBool,
    drain_timeout: Duration,
    /// Dropping it ends them.
    _tasks: JoinSet<()>,
}

impl Connection {
    /// Waits for a server that is late, within the reconnect settings, but not for one that refuses
    /// us. Dropping the future leaves nothing running.
    pub async fn open(config: &NatsConfig, metrics: Arc<Metrics>) -> Result<Self, Reason> {
        Self::open_observed(config, metrics, None).await
    }

    /// The same, and sends what happens to the connection to `events`.
    pub async fn open_observed(
        config: &NatsConfig,
        metrics: Arc<Metrics>,
        events: Option<EventSender>,
    ) -> Result<Self, Reason> {
        Self::dial(config, Monitor::new(config, metrics, events), true).await
    }

    /// Tries each server once, for a command that someone is waiting for.
    pub async fn open_now(config: &NatsConfig) -> Result<Self, Reason> {
        Self::dial(config, Monitor::new(config, Arc::default(), None), false).await
    }

    async fn dial(config: &NatsConfig, monitor: Arc<Monitor>, waits: bool) -> Result<Self, Reason> {
        let mut tasks = JoinSet::new();
        let login = Arc::new(Login::of(config).await?);
        let tls = tls::client_config(config)?;
        let routes = Routes::open(config, tls.as_ref(), &mut tasks).await?;
        let access = Access {
            config: config.clone(),
            login: login.clone(),
            tls: tls.clone(),
            monitor: monitor.clone(),
        };
        let options = tuned(login.into_options(), config, monitor.seats);
        let options = routes.secure(options, config, tls);
        let options = monitor.watching(options);
        let dialer = Dialer::new(config, routes, monitor.clone());
        let client = dialer.clone().connect(options, waits).await?;
        tasks.spawn(monitor.clone().count_discoveries(client.clone()));

        let connection = Self(Arc::new(Shared {
            client,
            monitor,
            dialer,
            access,
            silence: SilenceTimer::default(),
            api_prefix: config.api_prefix(),
            is_clustered: AtomicBool::default(),
            drain_timeout: config.drain_timeout_seconds.seconds(),
            _tasks: tasks,
        }));
        // The client reports its first connection from another task.
        connection.until(|link| *link != Link::Down).await;
        Ok(connection)
    }

    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// What the subjects of JetStream requests start with, such as `$JS.API`. It has no final dot.
    pub fn api_prefix(&self) -> &str {
        &self.0.api_prefix
    }

    /// True once an answer has shown that JetStream runs on a cluster. The server that we are
    /// connected to cannot say, because it may be a leaf.
    pub(crate) fn is_clustered(&self) -> bool {
        self.0.is_clustered.load(Ordering::Relaxed)
    }

    pub(crate) fn note_clustered(&self) {
        self.0.is_clustered.store(true, Ordering::Relaxed);
    }

    pub fn link(&self) -> watch::Receiver<Link> {
        self.0.monitor.link()
    }

    /// Whether other pipelines may use it too.
    pub(crate) fn is_shared(&self) -> bool {
        self.0.monitor.seats > 1
    }

    pub(crate) fn reconnects(&self) -> bool {
        self.0.dialer.reconnects()
    }

    /// Reconnects if the link has been dead to all requests for a while.
    pub(crate) async fn note_timeout(&self) {
        /// The order waits in the same queue as all else, which a dead link can fill.
        const QUEUE_WAIT: Duration = Duration::from_millis(100);

        let received = self.client().statistics().in_bytes.load(Ordering::Relaxed);
        let is_up = matches!(*self.link().borrow(), Link::Up { .. });
        if is_up && self.reconnects() && self.0.silence.is_too_long(received) {
            tracing::warn!("NATS answers no request and sends nothing, so we connect afresh");
            let _ = tokio::time::timeout(QUEUE_WAIT, self.client().force_reconnect()).await;
        }
    }

    /// Connects again to the same server, with the same login.
    pub(crate) async fn open_tolerant_reader(&self) -> Result<TolerantReader, Reason> {
        let target = self.0.dialer.latest().ok_or("no server was dialled")?;
        self.0.access.connect(&target).await
    }

    /// Ends once the server has denied us `subject`, which may be a pattern, or the inbox on which
    /// any reply would come. The server answers a denied request with silence, so race the two.
    ///
    /// A denied subscription counts until the next reconnect, and a denied publish for a second.
    pub async fn denied(&self, subject: &str) -> Reason {
        self.0.monitor.denials.wait_for(subject, "").await
    }

    /// The same for the ACKs of one consumer. Those of another pipeline are not its concern.
    pub(crate) async fn denied_acks(&self, stream: &str, consumer: &str) -> Reason {
        // Some servers put a domain and an account before the names.
        let names = format!(".{stream}.{consumer}.");
        self.0.monitor.denials.wait_for("$JS.ACK.>", &names).await
    }

    /// Sends what is queued, for at most `drain_timeout_seconds`, and ends the connection.
    pub async fn close(&self) {
        let client = self.client();
        let drain = async {
            if client.flush().await.is_ok() && client.drain().await.is_ok() {
                std::future::pending().await
            }
        };
        self.while_up(drain).await;
        self.0.monitor.close_on_request();
    }

    /// The same, and leaves the connection to its other users.
    async fn flush(&self) {
        self.while_up(async { drop(self.client().flush().await) })
            .await;
    }

    async fn while_up(&self, sending: impl Future<Output = ()>) {
        let sent = async {
            tokio::select! {
                biased;
                () = self.until(|link| !matches!(link, Link::Up { .. })) => {}
                () = sending => {}
            }
        };
        if tokio::time::timeout(self.0.drain_timeout, sent)
            .await
            .is_err()
        {
            tracing::warn!(
                "NATS did not take all that was queued within nats.drain_timeout_seconds; \
                 messages whose ACK was lost will come again"
            );
        }
    }

    async fn until(&self, reached: impl FnMut(&Link) -> bool) {
        // The sender lives as long as `self`.
        let _ = self.link().wait_for(reached).await;
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.monitor.close_on_request();
    }
}

fn tuned(options: ConnectOptions, config: &NatsConfig, seats: usize) -> ConnectOptions {
    /// The client gives up a link after this many silent intervals, and has no setting for it.
    const SILENT_INTERVALS: u32 = 3;
    /// The client's queue counts messages. An ACK or a pull request is far smaller than this.
    const BYTES_PER_QUEUED_MESSAGE: usize = 1024;

    let silence_seconds =
        config.ping_interval_seconds.u64() * (config.max_outstanding_pings.u64() + 1);
    let mut options = options
        .connection_timeout(config.connect_timeout_seconds.seconds())
        .ping_interval(Duration::from_secs(silence_seconds) / SILENT_INTERVALS)
        .client_capacity(config.pending_size_bytes.usize() / BYTES_PER_QUEUED_MESSAGE * seats)
        .subscription_capacity(SUBSCRIPTION_CAPACITY);
    if let Some(name) = &config.name {
        options = options.name(name);
    }
    if let Some(prefix) = &config.inbox_prefix {
        options = options.custom_inbox_prefix(prefix);
    }
    if config.no_echo {
        options = options.no_echo();
    }
    options
}
