//! Makes sure that the consumer which has our consumer's name is still the one that we opened.
//!
//! The server reads only a sequence from an ACK. A stream that is made again repeats its sequences,
//! so an ACK that is owed to the old one would settle a message of the new.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_pipeline::runtime::Delivery;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::health::Health;
use crate::api::ApiError;
use crate::consumer::{Consumer, ConsumerInfo, Provisioned};
use crate::stream::StreamInfo;

/// A successor is taken to need this long for each message that it stores and delivers.
const TIME_TO_REPEAT_A_SEQUENCE: Duration = Duration::from_micros(1);
const LONGEST_TRUST: Duration = Duration::from_millis(250);
/// On a slow link an answer waits behind deliveries, so a repeated question stays open as well.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const REPEAT_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_PATIENCE: Duration = Duration::from_secs(2);
/// How far apart the times of creation are that a server keeps in memory and on disk.
const CREATION_JITTER: Duration = Duration::from_secs(10);

pub(super) struct Life {
    consumer: Consumer,
    health: Arc<Health>,
    opened: Opened,
    is_headers_only: bool,
    stream_created_ns: Option<i64>,
    /// When we last asked and then recognised the consumer, and on which connection.
    seen: Mutex<Option<(Instant, u64)>>,
    /// The consumer sequence of the last delivery that was vouched for, or 0.
    last_delivery: AtomicU64,
}

/// The consumer as it was when we opened it.
struct Opened {
    created: Option<Timestamp>,
    at: Timestamp,
    deliveries: u64,
}

impl Opened {
    /// A server that restarts reports the time at which it made the consumer's files, so another
    /// time of creation is no proof by itself.
    fn is_same(&self, created: Option<Timestamp>, deliveries: u64, received: u64) -> bool {
        let Some((first, now)) = self
            .created
            .zip(created)
            .filter(|(one, other)| one != other)
        else {
            return true;
        };
        let apart = Duration::from_micros(first.epoch_micros().abs_diff(now.epoch_micros()));
        // A successor can seem older than it is, if the server's clock has stepped back.
        let has_kept_count = deliveries >= self.deliveries.max(received);
        now <= self.at && (apart < CREATION_JITTER || has_kept_count)
    }
}

impl Life {
    pub fn new(consumer: &Consumer, found: &Provisioned, health: &Arc<Health>) -> Self {
        Self {
            consumer: consumer.clone(),
            health: health.clone(),
            opened: Opened {
                created: found.info.created(),
                at: found.info.answered_at().unwrap_or_else(Timestamp::now),
                deliveries: found.info.delivered.consumer_seq,
            },
            is_headers_only: found.info.config.flag("headers_only"),
            stream_created_ns: found.stream.as_ref().and_then(StreamInfo::created_ns),
            seen: Mutex::default(),
            last_delivery: AtomicU64::default(),
        }
    }

    /// Ends the source and all its answers, unless `info` is of the consumer that we opened.
    pub fn recognise(&self, info: &ConsumerInfo) -> Result<(), Reason> {
        let (consumer, received) = (&self.consumer, self.last_delivery.load(Relaxed));
        let is_same = (self.opened).is_same(info.created(), info.delivered.consumer_seq, received);
        let reason = if !is_same {
            Reason::new(format_args!(
                "{consumer} is gone: it or the stream was deleted and made again, and an ACK for \
                 the old one would settle a message of the new. Start again to read the new one"
            ))
        } else if info.config.flag("headers_only") && !self.is_headers_only {
            Reason::new(format_args!(
                "{consumer} was changed while we read it: headers_only is now on, so it delivers \
                 no payloads. Turn that off, and start again"
            ))
        } else {
            return Ok(());
        };
        self.health.disown(reason.clone());
        Err(reason)
    }

    /// Succeeds if no successor can have got as far as `sequence`. It asks the server only if one
    /// has had the time, which spares a busy consumer nearly all questions. It can take long.
    pub async fn confirm(&self, sequence: u64) -> Result<(), ApiError> {
        let called_at = Instant::now();
        let sequence = u32::try_from(sequence).unwrap_or(u32::MAX);
        let trust = (TIME_TO_REPEAT_A_SEQUENCE * sequence).min(LONGEST_TRUST);
        let mut seen = self.seen.lock().await;
        let generation = self.consumer.api.live_generation()?;
        if seen.is_some_and(|(at, on)| on == generation && at + trust >= called_at) {
            return Ok(());
        }
        let asked_at = Instant::now();
        let info = self.ask().await.inspect_err(|_| self.health.doubt())?;
        self.recognise(&info).map_err(ApiError::Other)?;
        *seen = Some((asked_at, generation));
        Ok(())
    }

    async fn ask(&self) -> Result<ConsumerInfo, ApiError> {
        let mut questions = FuturesUnordered::new();
        loop {
            self.consumer.api.live_generation()?;
            questions.push(self.consumer.info_within(ANSWER_TIMEOUT));
            tokio::select! {
                Some(answer) = questions.next() => return answer,
                () = sleep(REPEAT_INTERVAL) => {}
            }
        }
    }

    /// Tells each delivery which life of the stream it is from, and takes out those that must not
    /// be stored. The server delivers those again.
    pub async fn vouch_for(&self, deliveries: &mut Vec<Delivery>) {
        let origins = || deliveries.iter().map(|delivery| &delivery.record.origin);
        let Some(last) = origins().next_back().map(|it| it.consumer_sequence) else {
            return;
        };
        let before = self.last_delivery.load(Relaxed);
        let is_unbroken = before > 0
            && (origins().zip(before + 1..)).all(|(it, next)| it.consumer_sequence == next);
        let question = if deliveries.iter().any(|it| self.may_lack_its_payload(it)) {
            Some(0)
        } else if is_unbroken {
            None
        } else {
            origins().map(|it| it.consumer_sequence).min()
        };
        let is_ours = match question {
            Some(sequence) => timeout(FETCH_PATIENCE, self.confirm(sequence)).await == Ok(Ok(())),
            None => true,
        };
        if self.health.disowned().is_some() {
            deliveries.clear();
        } else if is_ours {
            self.last_delivery.store(last, Relaxed);
            for delivery in deliveries {
                delivery.record.origin.stream_created_ns = self.stream_created_ns;
            }
        } else {
            deliveries.retain(|delivery| !self.may_lack_its_payload(delivery));
        }
    }

    /// A publisher can send the same header, so only the consumer's settings can tell.
    fn may_lack_its_payload(&self, Delivery { record, .. }: &Delivery) -> bool {
        !self.is_headers_only
            && record.payload().is_empty()
            && record.headers.get("Nats-Msg-Size").is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_is_told_from_a_successor() {
        let at = |millis: i64| Timestamp::from_micros(millis * 1000);
        let opened = Opened {
            created: Some(at(100_000)),
            at: at(500_000),
            deliveries: 7,
        };
        let is_same = |created, deliveries| opened.is_same(Some(at(created)), deliveries, 9);
        assert!(is_same(100_000, 0) && is_same(100_002, 0));
        // A member that joined the cluster later.
        assert!(is_same(400_000, 9));
        assert!(!is_same(500_001, 20));
        // The clock has stepped back.
        assert!(!is_same(400_000, 8));
    }
}
