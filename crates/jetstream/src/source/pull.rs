//! Asks for messages, with at most one pull request open.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::Reason;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::Intake;
use super::batch::Batch;
use super::event::{Arrival, Event, Status};
use super::feed::Feed;
use super::health::{Health, State};
use super::monitor::gone;
use super::priority::PriorityGroup;
use crate::connection::Link;
use crate::consumer::Settings;

/// So short that a pull's own end serves as its heartbeat.
const LIFETIME: Duration = Duration::from_secs(2);
/// How overdue a pull's end may be before the pull counts as lost.
const GRACE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// At a stop, a pull that is silent for this long has nothing on its way.
const IDLE_PULL_SILENCE: Duration = Duration::from_millis(200);

/// The most that the consumer lets one pull ask for.
struct Caps {
    messages: usize,
    bytes: usize,
    lifetime: Duration,
}

struct OpenPull {
    reply_subject: String,
    generation: u64,
    messages_left: usize,
    bytes_left: usize,
    /// The caps made it smaller than its batch, so another must follow.
    is_partial: bool,
    has_delivered: bool,
    lost_at: Instant,
}

pub(super) struct Pull {
    feed: Feed,
    request_subject: String,
    caps: Caps,
    group: Option<PriorityGroup>,
    health: Arc<Health>,
    state: watch::Receiver<State>,
    link: watch::Receiver<Link>,
    /// The connection for which the feed is ready.
    listening_on: Option<u64>,
    pulls_sent: u64,
    open: Option<OpenPull>,
    /// It arrived for a batch that had no room for it.
    spare: Option<Arrival>,
    /// Whether to pull again for a batch that already has messages.
    may_top_up: bool,
    next_message_is_oversized: bool,
    /// No pull before this time, nor before the monitor has passed more checks than this.
    hold: Option<(Instant, u64)>,
    /// The one that the log last told of.
    trouble: Option<String>,
}

#[async_trait]
impl Intake for Pull {
    async fn fill(&mut self, batch: &mut Batch) -> bool {
        loop {
            self.take_ready(batch);
            let state = self.state.borrow_and_update().clone();
            if state.stopped_at.is_some() {
                return self.wind_down(batch).await;
            }
            if state.fault.is_some() || batch.is_full() {
                return false;
            }
            let generation = match *self.link.borrow_and_update() {
                Link::Up { generation } => Some(generation),
                _ => None,
            };
            self.forget_dead_pull(generation);
            let is_complete = batch.is_due() || (self.open.is_none() && !self.may_top_up);
            if !batch.is_empty() && is_complete {
                return false;
            }
            if let Some(generation) = generation
                && self.listening_on == Some(generation)
                && self.may_pull(&state)
            {
                self.send(batch, generation).await;
            }
            if batch.is_due() {
                return false;
            }
            self.wait(batch).await;
        }
    }

    async fn release(&mut self) {
        let consumer = &self.feed.consumer;
        if let Some(group) = &self.group
            && let Err(error) = group.unpin(consumer).await
        {
            tracing::warn!("The next worker must wait for the pin of {consumer} to end: {error}");
        }
    }
}

impl Pull {
    pub fn new(feed: Feed, settings: &Settings, health: &Arc<Health>) -> Self {
        let api = &feed.consumer.api;
        Self {
            request_subject: api.subject(&feed.consumer.endpoint("MSG.NEXT")),
            caps: Caps {
                messages: settings.size_limit("max_batch").unwrap_or(usize::MAX),
                bytes: settings
                    .size_limit("max_bytes")
                    .unwrap_or(i32::MAX as usize),
                lifetime: settings
                    .duration("max_expires")
                    .map_or(LIFETIME, |cap| cap.min(LIFETIME)),
            },
            group: PriorityGroup::of(settings),
            link: api.connection().link(),
            feed,
            health: health.clone(),
            state: health.changes(),
            listening_on: None,
            pulls_sent: 0,
            open: None,
            spare: None,
            may_top_up: false,
            next_message_is_oversized: false,
            hold: None,
            trouble: None,
        }
    }

    fn take_ready(&mut self, batch: &mut Batch) {
        self.spare = self.spare.take().and_then(|spare| batch.offer(spare));
        while !batch.is_full()
            && let Some(event) = self.feed.next_ready()
        {
            self.handle(event, batch);
        }
    }

    /// Lets a pull that is being served run out first. What the server has counted as delivered
    /// but not yet sent is dropped by an unsubscribe, and would have to wait out its ACK wait.
    async fn wind_down(&mut self, batch: &mut Batch) -> bool {
        while self.open.is_some() {
            if batch.is_full() {
                return false;
            }
            match timeout(IDLE_PULL_SILENCE, self.feed.next()).await {
                Ok(event) => self.handle(event, batch),
                Err(_) => self.open = None,
            }
        }
        self.feed.stop().await;
        self.take_ready(batch);
        !batch.is_full()
    }

    async fn wait(&mut self, batch: &mut Batch) {
        let lost_at = self.open.as_ref().map(|pull| pull.lost_at);
        let hold_ends = self
            .hold
            .map(|(until, _)| until)
            .filter(|until| *until > Instant::now());
        let alarm = [lost_at, hold_ends].into_iter().flatten();
        tokio::select! {
            biased;
            event = self.feed.next() => self.handle(event, batch),
            Ok(()) = self.state.changed() => {}
            Ok(()) = self.link.changed() => {}
            () = sleep_until(alarm.fold(batch.due(), Instant::min)) => {}
        }
    }

    fn forget_dead_pull(&mut self, generation: Option<u64>) {
        let Some(pull) = &self.open else { return };
        if Some(pull.generation) != generation {
            self.open = None;
        } else if Instant::now() >= pull.lost_at {
            self.hold_off("the server did not answer".into());
        }
    }

    /// Pulls sent to a frozen server would all be served at once, so wait until it answers.
    fn hold_off(&mut self, trouble: String) {
        if self.trouble.as_ref() != Some(&trouble) {
            let (consumer, cause) = (&self.feed.consumer, Reason::new(&trouble));
            tracing::warn!("A pull from {consumer} failed, and will be repeated: {cause}");
        }
        self.trouble = Some(trouble);
        self.open = None;
        let checks_passed = self.health.state().checks_passed;
        self.hold = Some((Instant::now() + RETRY_PAUSE, checks_passed));
        self.health.doubt();
    }

    fn may_pull(&mut self, state: &State) -> bool {
        self.hold
            .take_if(|(until, checks)| Instant::now() >= *until && state.checks_passed > *checks);
        self.open.is_none() && self.hold.is_none()
    }

    async fn send(&mut self, batch: &Batch, generation: u64) {
        let room = batch.room();
        let (messages, bytes) = if std::mem::take(&mut self.next_message_is_oversized) {
            (1, None)
        } else {
            (
                room.0.min(self.caps.messages),
                Some(room.1.min(self.caps.bytes)),
            )
        };
        self.pulls_sent += 1;
        let inbox = self.feed.subject.trim_end_matches('*');
        let reply_subject = format!("{inbox}{}", self.pulls_sent);
        self.open = Some(OpenPull {
            reply_subject: reply_subject.clone(),
            generation,
            messages_left: messages,
            bytes_left: bytes.unwrap_or(usize::MAX),
            is_partial: bytes.is_some_and(|bytes| (messages, bytes) != room),
            has_delivered: false,
            lost_at: Instant::now() + self.caps.lifetime + GRACE,
        });
        let expires = self.caps.lifetime.as_nanos();
        let mut body =
            json!({"batch": messages, "max_bytes": bytes.unwrap_or(0), "expires": expires});
        if let Some(group) = &self.group {
            group.add_to(&mut body);
        }
        let sent = self.feed.consumer.api.client().publish_with_reply(
            self.request_subject.clone(),
            reply_subject,
            body.to_string().into(),
        );
        if !matches!(timeout(RETRY_PAUSE, sent).await, Ok(Ok(()))) {
            self.hold_off("the connection takes no more".into());
        }
    }

    fn handle(&mut self, event: Event, batch: &mut Batch) {
        match event {
            Event::Arrival(mut arrival) => {
                self.set_pin(arrival.pin.take());
                self.count(arrival.size_bytes);
                self.spare = batch.offer(arrival);
            }
            Event::Status(status) => self.handle_status(&status, batch),
            Event::Listening { generation } => {
                (self.listening_on, self.open) = (Some(generation), None);
            }
        }
    }

    fn set_pin(&mut self, pin: Option<Box<str>>) {
        if let Some(group) = &mut self.group {
            group.pin = pin;
        }
    }

    fn count(&mut self, size_bytes: usize) {
        let Some(pull) = &mut self.open else { return };
        pull.messages_left = pull.messages_left.saturating_sub(1);
        pull.bytes_left = pull.bytes_left.saturating_sub(size_bytes);
        pull.has_delivered = true;
        // On a slow link, the end of a pull comes long after its start.
        pull.lost_at = pull.lost_at.max(Instant::now() + GRACE);
        if pull.messages_left == 0 || pull.bytes_left == 0 {
            self.finish();
        }
    }

    fn finish(&mut self) {
        let pull = self.open.take();
        self.may_top_up = pull.is_some_and(|pull| pull.is_partial && pull.has_delivered);
        if self.trouble.take().is_some() {
            tracing::info!("Pulls from {} work again", self.feed.consumer);
        }
    }

    fn handle_status(&mut self, status: &Status, batch: &Batch) {
        let is_current = |pull: &&OpenPull| pull.reply_subject == status.subject;
        let Some(pull) = self.open.as_ref().filter(is_current) else {
            return;
        };
        let consumer = &self.feed.consumer;
        let Status { code, .. } = status;
        match PullStatus::of(status) {
            PullStatus::Alive => {}
            PullStatus::Ended => self.finish(),
            PullStatus::MessageTooLarge => {
                // Only a pull with no byte limit gets past a message that exceeds a whole one.
                self.next_message_is_oversized = !pull.has_delivered && batch.is_empty();
                self.finish();
            }
            PullStatus::OverCap(cap) => {
                tracing::warn!(
                    "Pulling less, because {consumer} now says: {}",
                    status.description
                );
                self.caps.lower(cap);
                self.open = None;
            }
            PullStatus::Unpinned => {
                self.set_pin(None);
                self.finish();
            }
            PullStatus::Deleted => self.health.disown(gone(consumer)),
            PullStatus::Refused => self.health.fail(format!(
                "{consumer} refuses pulls: {code} {}",
                status.description
            )),
            PullStatus::NoResponders => self.hold_off("no server has the consumer now".into()),
            PullStatus::TryLater => self.hold_off(format!("{code} {}", status.description)),
        }
    }
}

/// A cap that was lowered after we started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cap {
    Messages(usize),
    Bytes(usize),
    Lifetime,
}

impl Caps {
    fn lower(&mut self, cap: Cap) {
        match cap {
            Cap::Messages(most) => self.messages = most,
            Cap::Bytes(most) => self.bytes = most,
            Cap::Lifetime => self.lifetime /= 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PullStatus {
    Alive,
    Ended,
    MessageTooLarge,
    OverCap(Cap),
    Unpinned,
    Deleted,
    Refused,
    NoResponders,
    TryLater,
}

impl PullStatus {
    fn of(status: &Status) -> Self {
        let text = status.description.to_ascii_lowercase();
        let (words, number) = text.split_once(" of ").unwrap_or((&text, ""));
        match (status.code, words, number.parse()) {
            (100, ..) => Self::Alive,
            (404 | 408, ..) | (409, "batch completed", _) => Self::Ended,
            (409, "message size exceeds maxbytes", _) => Self::MessageTooLarge,
            (409, "exceeded maxrequestbatch", Ok(most)) => Self::OverCap(Cap::Messages(most)),
            (409, "exceeded maxrequestmaxbytes", Ok(most)) => Self::OverCap(Cap::Bytes(most)),
            (409, "exceeded maxrequestexpires", _) => Self::OverCap(Cap::Lifetime),
            (409, "consumer deleted", _) => Self::Deleted,
            (400, ..) | (409, "consumer is push based", _) => Self::Refused,
            (423, ..) => Self::Unpinned,
            (503, ..) => Self::NoResponders,
            // A new leader, a shutdown, too many pulls, or something newer.
            _ => Self::TryLater,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_with_one_code_are_told_apart_by_their_text() {
        let cases = [
            ("Batch Completed", PullStatus::Ended),
            ("Leadership Change", PullStatus::TryLater),
            ("Server Shutdown", PullStatus::TryLater),
            ("Exceeded MaxWaiting", PullStatus::TryLater),
            (
                "Exceeded MaxRequestBatch of 7",
                PullStatus::OverCap(Cap::Messages(7)),
            ),
            (
                "Exceeded MaxRequestMaxBytes of 9",
                PullStatus::OverCap(Cap::Bytes(9)),
            ),
            (
                "Exceeded MaxRequestExpires of 1s",
                PullStatus::OverCap(Cap::Lifetime),
            ),
            ("Message Size Exceeds MaxBytes", PullStatus::MessageTooLarge),
            ("Consumer Deleted", PullStatus::Deleted),
            ("Consumer is push based", PullStatus::Refused),
        ];
        for (description, meaning) in cases {
            let status = Status {
                code: 409,
                description: description.into(),
                subject: "inbox.1".into(),
                resume_subject: None,
            };
            assert_eq!(PullStatus::of(&status), meaning, "{description}");
        }
    }
}
