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
use nats_sink_pipeline::ports::Delivery;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::health::Health;
use crate::api::ApiError;
use crate::consumer::{Consumer, ConsumerInfo, Provisioned};
use crate::leader::Cluster;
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
/// A follower makes its files a little after the leader has answered.
const FOLLOWER_LAG_MICROS: i64 = 1_000_000;

pub(super) struct IdentityCheck {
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
    /// When every server that keeps it had made its files, at the latest.
    filed_by: Timestamp,
    raft_group: Option<String>,
    deliveries: u64,
}

impl Opened {
    fn of(info: &ConsumerInfo) -> Self {
        let cluster = info.cluster.as_ref();
        let raft_group = cluster.and_then(|cluster| cluster.raft_group.clone());
        let now = info.answered_at().unwrap_or_else(Timestamp::now);
        let lag = if raft_group.is_none() && cluster.is_some_and(Cluster::has_followers) {
            FOLLOWER_LAG_MICROS
        } else {
            0
        };
        Self {
            created: info.created(),
            filed_by: Timestamp::from_micros(now.epoch_micros() + lag),
            raft_group,
            deliveries: info.delivered.consumer_seq,
        }
    }

    /// A server that restarts reports the time at which it made the consumer's files, so another
    /// time of creation is no proof by itself. `received` is the last delivery that we know of.
    fn is_same(&self, info: &ConsumerInfo, received: u64) -> bool {
        let raft_group = info.cluster.as_ref().and_then(|it| it.raft_group.as_ref());
        if raft_group.is_some() && raft_group == self.raft_group.as_ref() {
            return true;
        }
        let times = self.created.zip(info.created());
        let Some((first, now)) = times.filter(|(first, now)| first != now) else {
            return true;
        };
        let apart = Duration::from_micros(first.epoch_micros().abs_diff(now.epoch_micros()));
        // A successor can seem older than it is, if the server's clock has stepped back.
        let has_kept_count = info.delivered.consumer_seq >= self.deliveries.max(received);
        now <= self.filed_by && (apart < CREATION_JITTER || has_kept_count)
    }
}

impl IdentityCheck {
    pub fn new(consumer: &Consumer, found: &Provisioned, health: &Arc<Health>) -> Self {
        Self {
            consumer: consumer.clone(),
            health: health.clone(),
            opened: Opened::of(&found.info),
            is_headers_only: found.info.config.flag("headers_only"),
            stream_created_ns: found.stream.as_ref().and_then(StreamInfo::created_ns),
            seen: Mutex::default(),
            last_delivery: AtomicU64::default(),
        }
    }

    /// Ends the source and all its answers, unless `info` is of the consumer that we opened.
    pub fn recognise(&self, info: &ConsumerInfo) -> Result<(), Reason> {
        let (consumer, received) = (&self.consumer, self.last_delivery.load(Relaxed));
        let reason = if !self.opened.is_same(info, received) {
            Reason::new(format_args!(
                "{consumer} is gone: it has a new time of creation, as when it or the stream was \
                 deleted and made again. An ACK for the old one would settle a message of the \
                 new. Start again to read the new one"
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
        self.recognise(&info)?;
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

    /// Tells each delivery which incarnation of the stream it is from, and takes out those that
    /// must not be stored. The server delivers those again.
    pub async fn vouch_for(&self, deliveries: &mut Vec<Delivery>) {
        let origins = || deliveries.iter().map(|delivery| &delivery.record.origin);
        let Some(last) = origins().next_back().map(|it| it.consumer_sequence) else {
            return;
        };
        let before = self.last_delivery.load(Relaxed);
        let is_unbroken = before > 0
            && origins()
                .zip(before + 1..)
                .all(|(it, next)| it.consumer_sequence == next);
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
    use serde_json::{Value, json};

    use super::*;

    /// As the server answers at ten o'clock.
    fn info(created: &str, deliveries: u64, cluster: &Value) -> ConsumerInfo {
        let position = json!({"consumer_seq": deliveries, "stream_seq": deliveries});
        let info = json!({
            "created": format!("2026-01-01T{created}Z"), "ts": "2026-01-01T10:00:00Z",
            "config": {}, "delivered": position, "ack_floor": position, "num_ack_pending": 0,
            "num_pending": 0, "cluster": cluster,
        });
        serde_json::from_value(info).unwrap()
    }

    #[test]
    fn a_restart_is_told_from_a_successor() {
        let opened = Opened::of(&info("09:00:00", 7, &Value::Null));
        let is_same = |created, count| opened.is_same(&info(created, count, &Value::Null), 9);
        assert!(is_same("09:00:00", 0) && is_same("09:00:00.002", 0));
        assert!(is_same("09:30:00", 9));
        assert!(!is_same("10:00:00.001", 20));
        // The clock has stepped back.
        assert!(!is_same("09:30:00", 8));
    }

    #[test]
    fn a_follower_that_made_its_files_late_is_no_successor() {
        let group = |name: Option<&str>| json!({"replicas": [{}], "raft_group": name});
        let is_same = |first, created, later| {
            let opened = Opened::of(&info("10:00:00", 0, &group(first)));
            opened.is_same(&info(created, 0, &group(later)), 0)
        };
        assert!(is_same(Some("a"), "11:00:00", Some("a")));
        assert!(!is_same(Some("a"), "10:00:00.1", Some("b")));
        assert!(is_same(None, "10:00:00.1", None) && !is_same(None, "10:00:02", None));
    }
}
