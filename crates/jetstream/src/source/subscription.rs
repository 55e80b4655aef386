//! Carries a subscription's messages to the feed, by whichever connection can read them.
//!
//! The client drops its connection on a message that it cannot parse, and gives no reason. So once
//! deliveries have gone missing with a connection, the tolerant reader takes over.

use std::iter;
use std::time::Duration;

use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use nats_sink_model::record::Reason;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::coop::unconstrained;
use tokio::time::{sleep, timeout};

use super::event::{Event, Interpreter};
use crate::connection::{Incoming, Link, TolerantReader};
use crate::consumer::{Consumer, ConsumerInfo};

/// Messages that are there already go to the feed together, so that it is woken once for them.
const MOST_AT_A_TIME: usize = 64;
const STOP_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct SubscriptionSpec {
    pub consumer: Consumer,
    pub subject: String,
    pub group: Option<String>,
}

enum Route {
    Client(Subscriber),
    Reader(TolerantReader),
}

impl SubscriptionSpec {
    async fn on_client(&self) -> Result<Route, Reason> {
        let (client, subject) = (self.consumer.api.client(), self.subject.clone());
        let subscriber = match &self.group {
            Some(group) => client.queue_subscribe(subject, group.clone()).await,
            None => client.subscribe(subject).await,
        };
        subscriber.map(Route::Client).map_err(Reason::new)
    }

    async fn open_reader(&self) -> Option<TolerantReader> {
        let opened = self.consumer.api.connection().open_tolerant_reader().await;
        let warn = |cause: &Reason| {
            tracing::warn!(
                "Cannot open a second connection for {}. Without it, a message whose subject or \
                 headers are malformed breaks the first and stays unacknowledged: {cause}",
                self.consumer
            );
        };
        opened.inspect_err(warn).ok()
    }

    /// On the client if the reader fails.
    async fn on(&self, reader: Option<TolerantReader>) -> Result<Route, Reason> {
        if let Some(mut reader) = reader
            && reader
                .subscribe(&self.subject, self.group.as_deref())
                .await
                .is_ok()
        {
            return Ok(Route::Reader(reader));
        }
        self.on_client().await
    }
}

impl Route {
    async fn next(&mut self) -> Result<Incoming, Reason> {
        match self {
            Self::Client(subscriber) => match subscriber.next().await {
                Some(message) => Ok(message.into()),
                // The connection has closed, which the monitor reports with its cause.
                None => std::future::pending().await,
            },
            Self::Reader(reader) => reader.next().await,
        }
    }

    fn next_ready(&mut self) -> Option<Incoming> {
        match self {
            Self::Client(_) => unconstrained(self.next()).now_or_never()?.ok(),
            Self::Reader(reader) => reader.next_ready(),
        }
    }

    /// Makes the server stop sending, and waits for what it had sent.
    async fn unsubscribe(&mut self, consumer: &Consumer) -> Option<()> {
        // The client's own `unsubscribe` and `drain` discard messages that are on their way. Given
        // a count too long for the server to read, the server unsubscribes at once while the
        // client goes on listening.
        const UNREADABLE_COUNT: u64 = u64::MAX;
        match self {
            Self::Client(subscriber) => {
                consumer.api.generation()?;
                subscriber.unsubscribe_after(UNREADABLE_COUNT).await.ok()?;
                consumer.info().await.ok().map(drop)
            }
            Self::Reader(reader) => reader.unsubscribe().await.ok(),
        }
    }
}

pub(super) struct Subscription {
    spec: SubscriptionSpec,
    route: Route,
    forwarder: Forwarder,
    link: watch::Receiver<Link>,
}

struct Forwarder {
    interpreter: Interpreter,
    events: mpsc::UnboundedSender<Vec<Event>>,
    /// Where the consumer's count of deliveries stands if every one has reached us.
    deliveries: u64,
}

impl Forwarder {
    /// Passes on `first`, and some of what is ready behind it.
    fn pass(&mut self, first: Incoming, route: &mut Route) {
        let messages = iter::once(first).chain(iter::from_fn(|| route.next_ready()));
        let mut events = Vec::with_capacity(MOST_AT_A_TIME);
        events.extend(
            messages
                .take(MOST_AT_A_TIME)
                .filter_map(|it| self.interpreter.read(it)),
        );
        // Push deliveries can wait in the feed one by one, and must not each hold room for more.
        events.shrink_to_fit();
        let arrivals = events.iter().filter(|it| matches!(it, Event::Arrival(_)));
        self.deliveries += arrivals.count() as u64;
        self.send(events);
    }

    fn send(&self, events: Vec<Event>) {
        // The feed ends this task when it goes.
        let _ = self.events.send(events);
    }

    /// Returns why the route has ended.
    async fn pass_all(&mut self, route: &mut Route) -> Reason {
        loop {
            match route.next().await {
                Ok(message) => self.pass(message, route),
                Err(reason) => return reason,
            }
        }
    }
}

impl Subscription {
    pub async fn subscribe(
        spec: SubscriptionSpec,
        info: &ConsumerInfo,
        events: mpsc::UnboundedSender<Vec<Event>>,
    ) -> Result<Self, Reason> {
        let connection = spec.consumer.api.connection();
        let link = connection.link();
        let max_deliver = info.config.limit("max_deliver");
        let has_one_chance = max_deliver == Some(1) || !connection.reconnects();
        // Another pipeline's malformed message must not use up a delivery that is counted.
        let is_at_risk = max_deliver.is_some() && connection.is_shared();
        let reader = if has_one_chance || is_at_risk {
            spec.open_reader().await
        } else {
            None
        };
        Ok(Self {
            route: spec.on(reader).await?,
            forwarder: Forwarder {
                interpreter: Interpreter::new(&spec.consumer, &info.config),
                events,
                deliveries: info.delivered.consumer_seq,
            },
            spec,
            link,
        })
    }

    pub async fn run(mut self, stop: oneshot::Receiver<()>) {
        tokio::select! {
            biased;
            _ = stop => {}
            // Only with a closed connection, which the monitor reports with its cause.
            _ = self.carry() => {}
        }
        self.leave_route().await;
    }

    async fn carry(&mut self) -> Result<(), Reason> {
        loop {
            if let Link::Up { generation } = *self.link.borrow_and_update() {
                self.forwarder.send(vec![Event::Listening { generation }]);
            }
            let loss = tokio::select! {
                biased;
                () = reconnected(&mut self.link) => None,
                reason = self.forwarder.pass_all(&mut self.route) => Some(reason),
            };
            match (loss, &self.route) {
                (Some(reason), _) => self.reopen_reader(&reason).await?,
                (None, Route::Client(_)) => self.change_route_if_in_doubt().await?,
                (None, Route::Reader(_)) => {}
            }
        }
    }

    async fn change_route_if_in_doubt(&mut self) -> Result<(), Reason> {
        if self.have_deliveries_gone_missing().await
            && let Some(reader) = self.spec.open_reader().await
        {
            self.leave_route().await;
            self.route = self.spec.on(Some(reader)).await?;
            tracing::info!(
                "Deliveries of {} were lost with the connection, and come again after their ACK \
                 wait. As a malformed subject or header has that effect, they are now read on a \
                 second connection",
                self.spec.consumer
            );
        }
        Ok(())
    }

    async fn have_deliveries_gone_missing(&mut self) -> bool {
        let mut link = self.link.clone();
        let info = tokio::select! {
            biased;
            // A push consumer delivers at once, and so can break the link before any answer.
            lost = link.wait_for(|link| !matches!(link, Link::Up { .. })) => {
                return lost.is_ok_and(|link| *link == Link::Down);
            }
            info = self.spec.consumer.info() => info,
        };
        self.pass_ready();
        info.is_ok_and(|info| {
            let made = info.delivered.consumer_seq;
            let received = std::mem::replace(&mut self.forwarder.deliveries, made);
            made > received && info.num_ack_pending > 0
        })
    }

    async fn reopen_reader(&mut self, cause: &Reason) -> Result<(), Reason> {
        let consumer = &self.spec.consumer;
        tracing::warn!("Lost the second connection for {consumer}: {cause}");
        sleep(RETRY_PAUSE).await;
        let is_up = |link: &Link| matches!(link, Link::Up { .. });
        drop(self.link.wait_for(is_up).await.map_err(Reason::new)?);
        let reader = self.spec.open_reader().await;
        self.route = self.spec.on(reader).await?;
        Ok(())
    }

    async fn leave_route(&mut self) {
        let unsubscribed = self.route.unsubscribe(&self.spec.consumer);
        if !matches!(timeout(STOP_TIMEOUT, unsubscribed).await, Ok(Some(()))) {
            tracing::debug!("The server did not confirm the end of deliveries");
        }
        self.pass_ready();
    }

    fn pass_ready(&mut self) {
        while let Some(message) = self.route.next_ready() {
            self.forwarder.pass(message, &mut self.route);
        }
    }
}

/// Ends once the link has come back, even if it is already down again.
async fn reconnected(link: &mut watch::Receiver<Link>) {
    // The sender lives as long as the connection, which the subscription holds.
    let _ = link.changed().await;
    if *link.borrow_and_update() == Link::Down {
        let _ = link.changed().await;
    }
}
