//! Turns the client's events into the state of the link, counters and log lines.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event};
use nats_sink_model::metrics::{Counter, Metrics, Part};
use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::Span;

use super::denials::Denials;
use super::event_log::{EventLog, Topic};
use super::{ConnectionEvent, EventSender, Link, NatsConfig};
use crate::ack_subject::NO_MESSAGE_IN_A_GUESS;

/// One task reads a whole connection, and the server cuts one off that has 64 MB waiting. This also
/// bounds how many pipelines a broken link disturbs.
const MOST_PIPELINES: usize = 16;

pub(super) struct Monitor {
    pub denials: Denials,
    /// How many pipelines may use the connection.
    pub seats: usize,
    link: watch::Sender<Link>,
    generation: AtomicU64,
    servers: Mutex<Servers>,
    event_log: EventLog,
    /// The metrics of each pipeline that uses it. Lock `link` first.
    listeners: Mutex<Vec<Arc<Metrics>>>,
    events: Option<EventSender>,
}

#[derive(Default)]
struct Servers {
    dialled: String,
    connected: String,
}

impl Monitor {
    pub fn new(
        config: &NatsConfig,
        metrics: Arc<Metrics>,
        events: Option<EventSender>,
    ) -> Arc<Self> {
        let monitor = Self::with_seats(config, 1, Span::current(), events);
        monitor.add_listener(metrics);
        monitor
    }

    /// For a connection of the pool, whose events belong to no one pipeline.
    pub fn shared(config: &NatsConfig) -> Arc<Self> {
        Self::with_seats(config, MOST_PIPELINES, Span::none(), None)
    }

    fn with_seats(
        config: &NatsConfig,
        seats: usize,
        span: Span,
        events: Option<EventSender>,
    ) -> Arc<Self> {
        Arc::new(Self {
            denials: Denials::new(config.inbox_prefix.as_deref().unwrap_or("_INBOX")),
            seats,
            link: watch::Sender::new(Link::Down),
            generation: AtomicU64::new(0),
            servers: Mutex::default(),
            event_log: EventLog::new(span),
            listeners: Mutex::default(),
            events,
        })
    }

    pub fn has_room(&self) -> bool {
        let is_closed = matches!(*self.link.borrow(), Link::Closed(_));
        !is_closed && self.listeners.lock().len() < self.seats
    }

    pub fn add_listener(&self, metrics: Arc<Metrics>) {
        let link = self.link.borrow();
        show(&link, &metrics);
        self.listeners.lock().push(metrics);
    }

    pub fn remove_listener(&self, metrics: &Arc<Metrics>) {
        self.listeners.lock().retain(|it| !Arc::ptr_eq(it, metrics));
    }

    fn count(&self, counter: Counter, amount: u64) {
        for metrics in self.listeners.lock().iter() {
            metrics.add(counter, amount);
        }
    }

    fn tell(&self, event: ConnectionEvent) {
        if let Some(events) = &self.events {
            drop(events.try_send(event));
        }
    }

    pub fn watching(self: &Arc<Self>, options: ConnectOptions) -> ConnectOptions {
        let monitor = self.clone();
        options.event_callback(move |event| {
            monitor.handle(event);
            std::future::ready(())
        })
    }

    pub fn link(&self) -> watch::Receiver<Link> {
        self.link.subscribe()
    }

    pub fn dialling(&self, server: String) {
        self.servers.lock().dialled = server;
    }

    pub fn attempt_failed(&self, reason: &Reason) {
        self.error(Topic::Attempt, format_args!("waiting for NATS at {reason}"));
    }

    pub fn give_up(&self, reason: Reason) {
        // The client's own word of the loss comes by way of another task, and may be later.
        self.disconnected();
        self.close(reason);
    }

    fn close(&self, reason: Reason) {
        if self.enter(Link::Closed(reason)) {
            self.count(Counter::NatsConnectionClosed, 1);
            self.tell(ConnectionEvent::Closed);
        }
    }

    pub fn close_on_request(&self) {
        self.close("the connection to NATS is closed".into());
    }

    /// False if the link is in that state already, or closed.
    fn enter(&self, next: Link) -> bool {
        self.link.send_if_modified(|link| {
            let changes = *link != next && !matches!(link, Link::Closed(_));
            if changes {
                for metrics in self.listeners.lock().iter() {
                    show(&next, metrics);
                }
                *link = next;
            }
            changes
        })
    }

    fn handle(&self, event: Event) {
        match event {
            Event::Connected => self.connected(),
            Event::Disconnected => self.disconnected(),
            Event::Closed => self.close_on_request(),
            Event::LameDuckMode => {
                let line = format_args!("the NATS server is about to shut down (lame duck mode)");
                self.event_log.warn(Topic::Server, line);
                self.tell(ConnectionEvent::LameDuck);
            }
            Event::SlowConsumer(_) => {
                let line = format_args!("NATS sent more than we can queue; some of it was dropped");
                self.error(Topic::Overflow, line);
            }
            Event::ServerError(error) => self.server_error(&error.to_string()),
            // The dialer reports failed attempts, with their cause.
            Event::ClientError(_) | Event::Draining => {}
        }
    }

    fn connected(&self) {
        self.denials.forget();
        let generation = self.generation.fetch_add(1, Ordering::AcqRel) + 1;
        let server = self.servers.lock().dialled.clone();
        self.servers.lock().connected.clone_from(&server);
        if generation == 1 {
            let _entered = self.event_log.span.enter();
            tracing::info!("connected to NATS at {server}");
            self.tell(ConnectionEvent::Connected { server });
        } else {
            self.count(Counter::NatsConnectionReconnected, 1);
            self.event_log.info(
                Topic::Regained,
                format_args!("reconnected to NATS at {server}"),
            );
            self.tell(ConnectionEvent::Reconnected { server });
        }
        self.enter(Link::Up { generation });
    }

    fn disconnected(&self) {
        let server = self.servers.lock().connected.clone();
        if self.enter(Link::Down) {
            self.count(Counter::NatsConnectionDisconnected, 1);
            self.event_log.warn(
                Topic::Lost,
                format_args!("lost the connection to NATS at {server}"),
            );
            self.tell(ConnectionEvent::Disconnected { server });
        }
    }

    pub fn server_error(&self, text: &str) {
        let text = text.trim_start_matches("nats: ");
        if text.contains(NO_MESSAGE_IN_A_GUESS) {
            return;
        }
        match self.denials.record(text) {
            Some(reason) => self.error(Topic::Denial, format_args!("{reason}")),
            None => {
                let text = Reason::new(text);
                self.error(
                    Topic::Server,
                    format_args!("the NATS server reports: {text}"),
                );
            }
        }
    }

    fn error(&self, topic: Topic, line: std::fmt::Arguments<'_>) {
        self.count(Counter::NatsAsyncErrors, 1);
        self.event_log.warn(topic, line);
        let reason = line.to_string();
        self.tell(ConnectionEvent::Error { reason });
    }

    /// Counts the servers that join the cluster. The client has no event for them.
    pub async fn count_discoveries(self: Arc<Self>, client: Client) {
        let mut known: HashSet<_> = client.server_info().connect_urls.into_iter().collect();
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let listed: HashSet<_> = client.server_info().connect_urls.into_iter().collect();
            // A server lists itself too, once it has company.
            let itself = usize::from(known.is_empty());
            let joined = listed.difference(&known).skip(itself).count();
            if joined > 0 {
                self.count(Counter::NatsDiscoveredServers, joined as u64);
                self.tell(ConnectionEvent::ServersDiscovered { count: joined });
            }
            known = listed;
        }
    }
}

fn show(link: &Link, metrics: &Metrics) {
    let is_down = !matches!(link, Link::Up { .. });
    metrics
        .readiness
        .set(Part::Nats, is_down.then_some("not connected"));
}
