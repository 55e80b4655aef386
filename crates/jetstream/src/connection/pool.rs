//! Lends the pipelines of a process their connections, one to several where the settings agree.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{Reason, Sha256};
use parking_lot::Mutex;

use super::monitor::Monitor;
use super::{Connection, EventSender, Link, NatsConfig};

/// Holds no connection open: each ends with its last lease.
#[derive(Default)]
pub struct ConnectionPool(Mutex<Vec<Weak<Pooled>>>);

struct Pooled {
    config: NatsConfig,
    /// A connection keeps the login and the trust with which it was made.
    key_digests: Vec<Option<Sha256>>,
    monitor: Arc<Monitor>,
    /// All who wait for it get one verdict, and any of them may leave meanwhile.
    dialling: Shared<BoxFuture<'static, Result<Connection, Reason>>>,
}

/// A pipeline's use of a connection.
pub struct Lease {
    connection: Connection,
    seat: Option<Seat>,
}

struct Seat {
    pool: Arc<ConnectionPool>,
    pooled: Arc<Pooled>,
    metrics: Arc<Metrics>,
}

impl ConnectionPool {
    /// Waits as [`Connection::open`] does. `metrics` hears of the connection while the lease lasts.
    pub async fn lease(
        self: &Arc<Self>,
        config: &NatsConfig,
        metrics: Arc<Metrics>,
    ) -> Result<Lease, Reason> {
        let mut key_digests = Vec::new();
        for path in config.key_files() {
            let content = tokio::fs::read(path).await.map(zeroize::Zeroizing::new);
            key_digests.push(content.ok().map(|content| Sha256::of(&content)));
        }
        let seat = self.seat(config, key_digests, metrics);
        let dialled = seat.pooled.dialling.clone().await;
        let connection = dialled.inspect_err(|_| seat.retire())?;
        let lease = Lease {
            connection,
            seat: Some(seat),
        };
        // A pipeline that joins during an outage waits it out, as it would for its own connection.
        lease.connection.until(|link| *link != Link::Down).await;
        let link = lease.connection.link().borrow().clone();
        match link {
            Link::Closed(reason) => Err(reason),
            _ => Ok(lease),
        }
    }

    fn seat(
        self: &Arc<Self>,
        config: &NatsConfig,
        key_digests: Vec<Option<Sha256>>,
        metrics: Arc<Metrics>,
    ) -> Seat {
        let mut all = self.0.lock();
        all.retain(|pooled| pooled.strong_count() > 0);
        let suits = |pooled: &Arc<Pooled>| {
            pooled.config.connects_like(config)
                && pooled.key_digests == key_digests
                && pooled.monitor.has_room()
        };
        let found = all.iter().filter_map(Weak::upgrade).find(suits);
        let pooled = found.unwrap_or_else(|| {
            let pooled = Arc::new(Pooled::new(config, key_digests));
            all.push(Arc::downgrade(&pooled));
            pooled
        });
        pooled.monitor.add_listener(metrics.clone());
        Seat {
            pool: self.clone(),
            pooled,
            metrics,
        }
    }
}

impl Pooled {
    fn new(config: &NatsConfig, key_digests: Vec<Option<Sha256>>) -> Self {
        let monitor = Monitor::shared(config);
        let (own_config, own_monitor) = (config.clone(), monitor.clone());
        let dialling = async move { Connection::dial(&own_config, own_monitor, true).await };
        Self {
            config: config.clone(),
            key_digests,
            monitor,
            dialling: dialling.boxed().shared(),
        }
    }
}

impl Seat {
    fn retire(&self) {
        let ours = Arc::downgrade(&self.pooled);
        self.pool.0.lock().retain(|pooled| !pooled.ptr_eq(&ours));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.pooled.monitor.remove_listener(&self.metrics);
    }
}

impl Lease {
    /// A connection that nobody else uses.
    pub async fn exclusive(
        config: &NatsConfig,
        metrics: Arc<Metrics>,
        events: Option<EventSender>,
    ) -> Result<Self, Reason> {
        Ok(Self {
            connection: Connection::open_observed(config, metrics, events).await?,
            seat: None,
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Lends the connection to nobody new, after a failure that may be its own. The server judges
    /// a subscription only once, so a permission that was granted since needs a new connection.
    pub fn retire(&self) {
        if let Some(seat) = &self.seat {
            seat.retire();
        }
    }

    /// Sends what is queued, and ends the connection unless others use it.
    pub async fn close(mut self) {
        let Some(seat) = self.seat.take() else {
            return self.connection.close().await;
        };
        let pooled = seat.pooled.clone();
        drop(seat);
        // Once this succeeds, the pool can no longer lend it.
        let is_last = Arc::into_inner(pooled).is_some();
        if is_last {
            self.connection.close().await;
        } else {
            self.connection.flush().await;
        }
    }
}
