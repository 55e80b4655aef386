//! Watches the consumer, so that a worker neither idles nor misses messages in silence.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_pipeline::runtime::exhausted;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::health::Health;
use super::identity::IdentityCheck;
use super::retention::Retention;
use crate::api::{ApiError, code};
use crate::connection::Link;
use crate::consumer::{Consumer, ConsumerInfo, Definition, Provisioned, Settings};
use crate::stream::StreamInfo;

const CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// Checks are most of what idle pipelines cost. A failed pull still brings one at once.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(12);
const RECHECK_PAUSE: Duration = Duration::from_millis(500);

/// Why deliveries have stopped, where that may pass.
#[derive(Clone, Debug, PartialEq, Eq)]
enum StallCause {
    Unreachable,
    Paused,
    AtPendingLimit,
    Stalled,
}

enum ConsumerCheck {
    Present(Box<ConsumerInfo>, Option<Box<StreamInfo>>),
    Unreachable(ApiError),
    Broken(Reason),
    /// The sequences that we hold may now be those of other messages.
    Foreign(Reason),
}

pub(super) struct Monitor {
    consumer: Consumer,
    definition: Definition,
    may_inspect_stream: bool,
    health: Arc<Health>,
    /// The one that the log last told of.
    stall: Option<StallCause>,
    /// The most that the log has told of.
    exhausted: u64,
    identity: Arc<IdentityCheck>,
    retention: Arc<Mutex<Retention>>,
}

impl Monitor {
    /// Reports what was lost while no worker ran, before the first delivery hides it.
    pub async fn start(
        consumer: &Consumer,
        definition: Definition,
        found: &Provisioned,
        identity: Arc<IdentityCheck>,
        health: &Arc<Health>,
    ) -> Self {
        let retention = Retention::new(consumer, &found.info, found.stream.as_ref());
        let mut monitor = Self {
            consumer: consumer.clone(),
            definition,
            may_inspect_stream: found.stream.is_some(),
            health: health.clone(),
            stall: None,
            exhausted: 0,
            identity,
            retention: Arc::new(Mutex::new(retention)),
        };
        // What was found of the consumer is older than what was found of the stream.
        if let Ok(info) = consumer.info().await {
            monitor.record(&info, found.stream.as_ref()).await;
        }
        monitor
    }

    pub fn retention(&self) -> Arc<Mutex<Retention>> {
        self.retention.clone()
    }

    pub async fn run(mut self, at_start: ConsumerInfo) {
        self.diagnose(&at_start, None);
        let denial = denial(self.consumer.clone(), at_start.config.clone());
        let reason = tokio::select! {
            reason = denial => reason,
            reason = self.watch(at_start) => reason,
        };
        self.health.fail(reason);
    }

    /// Returns why the source cannot go on.
    async fn watch(&mut self, mut last: ConsumerInfo) -> Reason {
        let mut link = self.consumer.api.connection().link();
        let (mut batches, mut due) = (self.health.batches(), Instant::now() + CHECK_INTERVAL);
        loop {
            let is_unreachable = self.stall == Some(StallCause::Unreachable);
            let (is_routine, starts_interval) = tokio::select! {
                Ok(()) = link.changed() => (false, true),
                // Pulls that keep failing must not put off the check that finds the stall.
                () = self.health.doubted() => (false, is_unreachable),
                () = sleep(RECHECK_PAUSE), if is_unreachable => (false, true),
                () = sleep_until(due) => (true, true),
            };
            let is_starved = is_routine && self.health.is_starved_since(batches);
            if starts_interval {
                (batches, due) = (self.health.batches(), Instant::now() + CHECK_INTERVAL);
            }
            match link.borrow_and_update().clone() {
                Link::Up { .. } => {}
                Link::Down => continue,
                Link::Closed(reason) => return reason,
            }
            match self.check_twice().await {
                ConsumerCheck::Broken(reason) => return reason,
                ConsumerCheck::Foreign(reason) => {
                    self.health.disown(reason.clone());
                    return reason;
                }
                // A busy server can be slow to answer while it delivers.
                ConsumerCheck::Unreachable(_) if is_routine && !is_starved => {}
                ConsumerCheck::Unreachable(error) => self.tell(StallCause::Unreachable, &error),
                ConsumerCheck::Present(info, stream) => {
                    self.record(&info, stream.as_deref()).await;
                    let is_still_stalled = self.stall == Some(StallCause::Stalled);
                    self.diagnose(&info, (is_starved || is_still_stalled).then_some(&last));
                    self.health.note_check_passed();
                    if is_routine && self.is_idle_among_several(&last, &info) {
                        due = Instant::now() + IDLE_CHECK_INTERVAL;
                    }
                    if starts_interval {
                        last = *info;
                    }
                }
            }
        }
    }

    fn is_idle_among_several(&self, before: &ConsumerInfo, now: &ConsumerInfo) -> bool {
        let has_work =
            now.num_pending > 0 || now.num_ack_pending > 0 || now.delivered != before.delivered;
        !has_work && self.stall.is_none() && self.consumer.api.connection().is_shared()
    }

    /// A cluster that is changing leaders can give one wrong answer.
    async fn check_twice(&self) -> ConsumerCheck {
        match self.check().await {
            ConsumerCheck::Broken(_) | ConsumerCheck::Foreign(_) => sleep(RECHECK_PAUSE).await,
            finding => return finding,
        }
        self.check().await
    }

    async fn check(&self) -> ConsumerCheck {
        let consumer = &self.consumer;
        let broken = |problem: String| ConsumerCheck::Broken(problem.into());
        let stream = self.stream().await;
        let info = match consumer.info().await {
            Ok(info) => info,
            Err(error) => {
                return match error.code() {
                    Some(code::NO_CONSUMER | code::NO_STREAM) => {
                        ConsumerCheck::Foreign(gone(consumer))
                    }
                    _ if matches!(error, ApiError::Denied(_)) => {
                        broken(format!("cannot look up {consumer}: {error}"))
                    }
                    _ => ConsumerCheck::Unreachable(error),
                };
            }
        };
        if let Err(reason) = self.identity.recognise(&info) {
            return ConsumerCheck::Broken(reason);
        }
        let drift = self.definition.drift(&info.config);
        if let Some(drift) = drift.iter().find(|drift| drift.is_unsafe()) {
            return broken(format!("{consumer} was changed while we read it: {drift}"));
        }
        let position = info.reached();
        let is_behind = |stream: &StreamInfo| stream.state.last_seq < position;
        // The stream may have grown since we asked.
        if stream.as_ref().is_some_and(is_behind)
            && let Some(stream) = self.stream().await.filter(is_behind)
        {
            let ahead = consumer.ahead_of_stream(position, stream.state.last_seq);
            return ConsumerCheck::Foreign(Reason::new(ahead));
        }
        ConsumerCheck::Present(Box::new(info), stream.map(Box::new))
    }

    async fn stream(&self) -> Option<StreamInfo> {
        let Consumer { api, stream, .. } = &self.consumer;
        if self.may_inspect_stream {
            api.stream_info(stream).await.ok()
        } else {
            None
        }
    }

    async fn record(&mut self, info: &ConsumerInfo, stream: Option<&StreamInfo>) {
        let count = self.health.count_exhausted(info);
        if count > self.exhausted {
            self.exhausted = count;
            tracing::error!(name: "loss", "In {}, {}", self.consumer, exhausted(count));
        }
        let lost = self.retention.lock().await.look(stream, info);
        self.health.note_left_unread(lost);
    }

    /// `starved_since` is the check before, if messages were wanted in between and none came.
    fn diagnose(&mut self, info: &ConsumerInfo, starved_since: Option<&ConsumerInfo>) {
        let (waiting, unacknowledged) = (info.num_pending, info.num_ack_pending);
        let is_stuck = starved_since.is_some_and(|before| {
            before.num_pending > 0 && waiting > 0 && before.delivered == info.delivered
        });
        let limit = info.config.limit("max_ack_pending");
        if info.paused {
            let until = info.config.text("pause_until").unwrap_or("further notice");
            self.tell(
                StallCause::Paused,
                &format_args!("it is paused until {until}"),
            );
        } else if is_stuck && limit.is_some_and(|limit| unacknowledged >= limit) {
            let cause = format_args!(
                "its {unacknowledged} unacknowledged messages fill max_ack_pending, and {waiting} \
                 more are waiting"
            );
            self.tell(StallCause::AtPendingLimit, &cause);
        } else if is_stuck && info.config.text("replay_policy") != Some("original") {
            let cause = format_args!("{waiting} are waiting, but the server sends none");
            self.tell(StallCause::Stalled, &cause);
        } else if self.stall.take().is_some() {
            self.health.stalled(None);
            tracing::info!("The {} can deliver again", self.consumer);
        }
    }

    fn tell(&mut self, stall: StallCause, cause: &dyn std::fmt::Display) {
        if self.stall.as_ref() != Some(&stall) {
            tracing::warn!("No messages come from {}: {cause}", self.consumer);
        }
        self.health.stalled(Some(match stall {
            StallCause::Unreachable => "does not answer",
            StallCause::Paused => "paused",
            StallCause::AtPendingLimit => "unacknowledged messages fill max_ack_pending",
            StallCause::Stalled => "messages wait, but the server sends none",
        }));
        self.stall = Some(stall);
    }
}

/// Ends when the server refuses a permission without which the consumer cannot be read.
async fn denial(consumer: Consumer, settings: Settings) -> Reason {
    let connection = consumer.api.connection();
    let pull_subject = consumer.api.subject(&consumer.endpoint("MSG.NEXT"));
    let intake_subject = settings.text("deliver_subject").unwrap_or(&pull_subject);
    let missing = tokio::select! {
        missing = connection.denied(intake_subject) => missing,
        missing = connection.denied_acks(&consumer.stream, &consumer.name) => missing,
        missing = connection.denied("$JS.FC.>") => missing,
    };
    format!("cannot go on reading {consumer}: {missing}").into()
}

pub(super) fn gone(consumer: &Consumer) -> Reason {
    Reason::new(format_args!(
        "{consumer} is gone: it or the stream was deleted. Make sure that the stream exists, and \
         start again"
    ))
}
