//! Finds out why no messages come, so that a worker never idles in silence.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use tokio::time::sleep;

use super::health::Health;
use crate::api::{ApiError, code};
use crate::connection::Link;
use crate::consumer::{Consumer, ConsumerInfo, Definition, Settings};

const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(3);
const RECHECK_PAUSE: Duration = Duration::from_millis(500);

/// Why deliveries have stopped, where that may pass.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Hindrance {
    Unreachable,
    Paused,
    AtPendingLimit,
    Stalled,
}

enum Finding {
    Present(ConsumerInfo),
    Unreachable(ApiError),
    Broken(Reason),
}

pub(super) struct Monitor {
    consumer: Consumer,
    definition: Definition,
    may_inspect_stream: bool,
    health: Arc<Health>,
    /// The one that the log last told of.
    hindrance: Option<Hindrance>,
    server_id: String,
    /// The ACK floor at the last reconnect to a server that had stayed up.
    dropped_at_floor: Option<u64>,
}

impl Monitor {
    pub fn new(
        consumer: &Consumer,
        definition: Definition,
        may_inspect_stream: bool,
        health: &Arc<Health>,
    ) -> Self {
        Self {
            server_id: consumer.api.client().server_info().server_id,
            consumer: consumer.clone(),
            definition,
            may_inspect_stream,
            health: health.clone(),
            hindrance: None,
            dropped_at_floor: None,
        }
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
        let mut checked_generation = self.consumer.api.generation();
        loop {
            let batches = self.health.batches();
            let is_unreachable = self.hindrance == Some(Hindrance::Unreachable);
            let mut is_starved = false;
            tokio::select! {
                Ok(()) = link.changed() => {}
                () = self.health.doubted() => {}
                () = sleep(RECHECK_PAUSE), if is_unreachable => {}
                () = sleep(IDLE_CHECK_INTERVAL) => {
                    is_starved = self.health.is_starved_since(batches);
                    if !is_starved && self.hindrance.is_none() {
                        continue;
                    }
                }
            }
            let generation = match link.borrow_and_update().clone() {
                Link::Up { generation } => Some(generation),
                Link::Down => continue,
                Link::Closed(reason) => return reason,
            };
            let has_reconnected = generation != checked_generation;
            match self.examine_twice(has_reconnected).await {
                Finding::Broken(reason) => return reason,
                Finding::Unreachable(error) => self.tell(Hindrance::Unreachable, &error),
                Finding::Present(info) => {
                    if has_reconnected {
                        self.look_for_unreadable_message(&info);
                    }
                    self.diagnose(&info, is_starved.then_some(&last));
                    self.health.note_check_passed();
                    (checked_generation, last) = (generation, info);
                }
            }
        }
    }

    /// A cluster that is changing leaders can give one wrong answer.
    async fn examine_twice(&self, with_stream: bool) -> Finding {
        match self.examine(with_stream).await {
            Finding::Broken(_) => sleep(RECHECK_PAUSE).await,
            finding => return finding,
        }
        self.examine(with_stream).await
    }

    async fn examine(&self, with_stream: bool) -> Finding {
        let consumer = &self.consumer;
        let broken = |problem: String| Finding::Broken(problem.into());
        let info = match consumer.info().await {
            Ok(info) => info,
            Err(error) => {
                return match error.code() {
                    Some(code::NO_CONSUMER | code::NO_STREAM) => Finding::Broken(gone(consumer)),
                    _ if matches!(error, ApiError::Denied(_)) => {
                        broken(format!("cannot look up {consumer}: {error}"))
                    }
                    _ => Finding::Unreachable(error),
                };
            }
        };
        let drift = self.definition.drift(&info.config);
        if let Some(drift) = drift.iter().find(|drift| drift.is_unsafe()) {
            return broken(format!("{consumer} was changed while we read it: {drift}"));
        }
        let position = info.delivered.stream_seq;
        if with_stream
            && self.may_inspect_stream
            && let Ok(stream) = consumer.api.stream_info(&consumer.stream).await
            && position > stream.state.last_seq
        {
            return Finding::Broken(consumer.ahead_of_stream(position, stream.state.last_seq));
        }
        Finding::Present(info)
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
                Hindrance::Paused,
                &format_args!("it is paused until {until}"),
            );
        } else if is_stuck && limit.is_some_and(|limit| unacknowledged >= limit) {
            let cause = format_args!(
                "its {unacknowledged} unacknowledged messages fill max_ack_pending, and {waiting} \
                 more are waiting"
            );
            self.tell(Hindrance::AtPendingLimit, &cause);
        } else if is_stuck && info.config.text("replay_policy") != Some("original") {
            let cause = format_args!("{waiting} are waiting, but the server sends none");
            self.tell(Hindrance::Stalled, &cause);
        } else if self.hindrance.take().is_some() {
            self.health.hindered(None);
            tracing::info!("The {} can deliver again", self.consumer);
        }
    }

    fn tell(&mut self, hindrance: Hindrance, cause: &dyn std::fmt::Display) {
        if self.hindrance.as_ref() != Some(&hindrance) {
            tracing::warn!("No messages come from {}: {cause}", self.consumer);
        }
        self.health.hindered(Some(match hindrance {
            Hindrance::Unreachable => "does not answer",
            Hindrance::Paused => "paused",
            Hindrance::AtPendingLimit => "unacknowledged messages fill max_ack_pending",
            Hindrance::Stalled => "messages wait, but the server sends none",
        }));
        self.hindrance = Some(hindrance);
    }

    /// The client drops the connection on a message that it cannot parse, and gives no reason.
    fn look_for_unreadable_message(&mut self, info: &ConsumerInfo) {
        let server_id = self.consumer.api.client().server_info().server_id;
        let server_stayed_up = server_id == self.server_id;
        let floor = info.ack_floor.stream_seq;
        let dropped_at_floor = (server_stayed_up && info.num_ack_pending > 0).then_some(floor);
        if dropped_at_floor.is_some() && dropped_at_floor == self.dropped_at_floor {
            tracing::error!(
                "The connection keeps dropping while {} delivers the messages after sequence \
                 {floor}. One of them probably has a subject or header that is malformed or not \
                 UTF-8, which cannot be read; it stays unacknowledged until it is deleted from the \
                 stream",
                self.consumer
            );
        }
        (self.server_id, self.dropped_at_floor) = (server_id, dropped_at_floor);
    }
}

/// Ends when the server refuses a permission without which the consumer cannot be read.
async fn denial(consumer: Consumer, settings: Settings) -> Reason {
    let connection = consumer.api.connection();
    let pull_subject = consumer.api.subject(&consumer.endpoint("MSG.NEXT"));
    let intake_subject = settings.text("deliver_subject").unwrap_or(&pull_subject);
    let missing = tokio::select! {
        missing = connection.denied(intake_subject) => missing,
        missing = connection.denied("$JS.ACK.>") => missing,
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
