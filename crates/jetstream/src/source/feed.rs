//! The one subscription on which a consumer's messages and statuses arrive.

use std::vec;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;
use tracing::Instrument;

use super::event::Event;
use super::subscription::{Subscription, SubscriptionSpec};
use crate::consumer::{Consumer, ConsumerInfo};
use crate::finding::OpenError;

pub(super) struct Feed {
    pub consumer: Consumer,
    /// What it subscribes to.
    pub subject: String,
    /// Bounded by the size of a pull, or by `max_ack_pending`.
    events: mpsc::UnboundedReceiver<Vec<Event>>,
    received: vec::IntoIter<Event>,
    /// Dropping it tells the subscription to finish.
    keep_going: Option<oneshot::Sender<()>>,
    subscription: JoinSet<()>,
}

impl Feed {
    /// The subject ends in `*`, in place of which each pull puts its number.
    pub async fn pulled(consumer: &Consumer, info: &ConsumerInfo) -> Result<Self, OpenError> {
        let subject = format!("{}.*", consumer.api.client().new_inbox());
        Self::subscribe(consumer, info, subject).await
    }

    pub async fn pushed(consumer: &Consumer, info: &ConsumerInfo) -> Result<Self, OpenError> {
        let subject = info.config.text("deliver_subject").unwrap_or_default();
        Self::subscribe(consumer, info, subject.into()).await
    }

    async fn subscribe(
        consumer: &Consumer,
        info: &ConsumerInfo,
        subject: String,
    ) -> Result<Self, OpenError> {
        let spec = SubscriptionSpec {
            consumer: consumer.clone(),
            subject: subject.clone(),
            group: info.config.text("deliver_group").map(Into::into),
        };
        let (sender, events) = mpsc::unbounded_channel();
        let subscribed = Subscription::subscribe(spec, info, sender).await;
        let subscribed = subscribed.map_err(|error| {
            OpenError::Failure(format!("cannot subscribe to {consumer}: {error}").into())
        })?;
        let (keep_going, stop) = oneshot::channel();
        let mut subscription = JoinSet::new();
        subscription.spawn(subscribed.run(stop).in_current_span());
        Ok(Self {
            consumer: consumer.clone(),
            subject,
            events,
            received: vec::IntoIter::default(),
            keep_going: Some(keep_going),
            subscription,
        })
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.received.next() {
                return event;
            }
            match self.events.recv().await {
                Some(events) => self.received = events.into_iter(),
                None => std::future::pending().await,
            }
        }
    }

    /// Not with `try_recv`, which parks the thread if it meets a send in progress. On the thread of
    /// a `block_on`, that uses up a wake-up which was meant for the whole pipeline.
    pub fn next_ready(&mut self) -> Option<Event> {
        unconstrained(self.next()).now_or_never()
    }

    /// Makes the server stop sending, and waits a bounded time for what it had sent.
    pub async fn stop(&mut self) {
        self.keep_going = None;
        self.subscription.join_next().await;
    }
}
