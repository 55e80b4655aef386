//! Which server to try, when, and for how long.
//!
//! The client's own limit counts attempts on all servers together and cannot be zero. The config
//! counts them for each server, so the client asks us before every attempt.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ReconnectToServer, Server, ServerAddr, Statistics};
use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::failure::LOGIN_ADVICE;
use super::monitor::Monitor;
use super::routes::{Routes, Target};
use super::{Link, NatsConfig};

/// Keeps a configured wait of zero from spinning.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);

pub(super) struct Dialer {
    routes: Routes,
    monitor: Arc<Monitor>,
    allow_reconnect: bool,
    /// `None` is no limit.
    attempts_per_server: Option<u64>,
    wait: Duration,
    /// Its count of connections tells whether the last attempt worked, sooner than any event.
    statistics: OnceLock<Arc<Statistics>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Set until the first connection is made.
    seed_to_try: Option<ServerAddr>,
    /// The generation of the link whose loss the attempts below are counted for.
    outage: u64,
    attempts: HashMap<ServerAddr, u64>,
    /// Outlives an outage, so that a link that drops at once is not redialled in a loop.
    last_tried: HashMap<ServerAddr, Instant>,
    latest: Option<ServerAddr>,
    latest_failure: Option<Reason>,
}

impl Dialer {
    pub fn new(config: &NatsConfig, routes: Routes, monitor: Arc<Monitor>) -> Arc<Self> {
        Arc::new(Self {
            routes,
            monitor,
            allow_reconnect: config.allow_reconnect,
            attempts_per_server: if config.allow_reconnect {
                config.max_reconnect_attempts.get().try_into().ok()
            } else {
                Some(0)
            },
            wait: config
                .reconnect_time_wait_seconds
                .seconds()
                .max(SHORTEST_WAIT),
            statistics: OnceLock::new(),
            state: Mutex::default(),
        })
    }

    pub fn reconnects(&self) -> bool {
        self.allows(0)
    }

    /// The server that we are connected to, or last tried.
    pub fn latest(&self) -> Option<Target> {
        let latest = self.state.lock().latest.clone()?;
        Some(self.routes.target(&latest))
    }

    fn allows(&self, attempts_made: u64) -> bool {
        self.attempts_per_server
            .is_none_or(|limit| attempts_made < limit)
    }

    /// Makes the first connection. A refusal ends the wait, unless another seed lets us in.
    pub async fn connect(
        self: Arc<Self>,
        options: ConnectOptions,
        waits: bool,
    ) -> Result<Client, Reason> {
        let dialer = self.clone();
        let options =
            options.reconnect_to_server_callback(move |pool, _| dialer.clone().choose(pool));
        let seeds = self.routes.seeds();
        let mut retries = 0;
        loop {
            let mut failures = Vec::new();
            for seed in &seeds {
                self.state.lock().seed_to_try = Some(seed.clone());
                match options.clone().connect(&seeds).await {
                    Ok(client) => {
                        self.statistics.get_or_init(|| client.statistics());
                        return Ok(client);
                    }
                    Err(error) => failures.push(self.routes.failure(seed, &error.to_string())),
                }
            }
            let causes: Vec<_> = failures
                .iter()
                .map(|failure| failure.reason.as_str())
                .collect();
            let causes = causes.join("; ");
            let problem = format!("cannot connect to NATS at {causes}");
            if failures.iter().any(|failure| failure.is_about_login) {
                return Err(Reason::with_advice(problem, "nats", LOGIN_ADVICE));
            } else if !waits || failures.iter().any(|failure| failure.is_refusal) {
                return Err(problem.into());
            } else if !self.allows(retries) {
                return Err(format!("{problem}; {}", self.limit()).into());
            }
            self.monitor.attempt_failed(&causes.into());
            tokio::time::sleep(self.wait).await;
            retries += 1;
        }
    }

    fn limit(&self) -> String {
        match self.attempts_per_server.filter(|_| self.allow_reconnect) {
            Some(limit) => format!("gave up after nats.max_reconnect_attempts ({limit})"),
            None => "nats.allow_reconnect is false".to_owned(),
        }
    }

    async fn choose(self: Arc<Self>, pool: Vec<Server>) -> Option<ReconnectToServer> {
        let seed = self.state.lock().seed_to_try.take();
        let addr = match seed {
            Some(seed) => seed,
            None => self.wait_for_a_turn(&pool).await,
        };
        self.monitor.dialling(self.routes.name(&addr));
        let mut state = self.state.lock();
        state.last_tried.insert(addr.clone(), Instant::now());
        state.latest = Some(addr.clone());
        let delay = Some(Duration::ZERO);
        Some(ReconnectToServer { addr, delay })
    }

    async fn wait_for_a_turn(&self, pool: &[Server]) -> ServerAddr {
        match self.plan(pool) {
            Ok((server, due)) => {
                let mut link = self.monitor.link();
                let closed = link.wait_for(|link| matches!(link, Link::Closed(_)));
                if tokio::time::timeout_at(due, closed).await.is_err() {
                    return server;
                }
            }
            Err(reason) => self.monitor.give_up(reason),
        }
        // The client has no call that stops it while it reconnects. Unwinding ends its task, without
        // a panic message, so that subscriptions end and calls fail instead of waiting for ever.
        std::panic::resume_unwind(Box::new(()))
    }

    /// The server that has waited longest among those with attempts left, and when it is due.
    fn plan(&self, pool: &[Server]) -> Result<(ServerAddr, Instant), Reason> {
        let counted = self.statistics.get();
        let generation = counted.map_or(1, |counted| counted.connects.load(Ordering::Relaxed));
        let mut state = self.state.lock();
        if state.outage != generation {
            state.outage = generation;
            state.attempts.clear();
            state.latest_failure = None;
            state
                .last_tried
                .retain(|addr, _| pool.iter().any(|server| server.addr == *addr));
        } else if let Some(server) = pool
            .iter()
            .find(|server| Some(&server.addr) == state.latest.as_ref())
        {
            // The client records every error but that of the name lookup.
            let error = server
                .last_error
                .as_deref()
                .unwrap_or("its name does not resolve");
            let reason = self.routes.failure(&server.addr, error).reason;
            self.monitor.attempt_failed(&reason);
            state.latest_failure = Some(reason);
        }

        let mut open: Vec<_> = pool.iter().map(|server| &server.addr).collect();
        open.retain(|addr| self.allows(state.attempts.get(addr).copied().unwrap_or(0)));
        fastrand::shuffle(&mut open);
        let Some(next) = open
            .into_iter()
            .min_by_key(|addr| state.last_tried.get(addr))
        else {
            let last = state.latest_failure.as_ref();
            let last = last.map_or_else(String::new, |reason| format!("; last tried {reason}"));
            return Err(format!("lost the connection to NATS; {}{last}", self.limit()).into());
        };
        *state.attempts.entry(next.clone()).or_default() += 1;
        let due = state.last_tried.get(next).map(|tried| *tried + self.wait);
        Ok((next.clone(), due.unwrap_or_else(Instant::now)))
    }
}
