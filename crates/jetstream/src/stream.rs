//! What the server says about a stream. A least-privilege account may not ask.

use std::collections::HashMap;

use async_nats::ServerInfo;
use nats_sink_model::record::SubjectPattern;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::api::{Api, ApiError};
use crate::leader::{Cluster, from_leader};

#[derive(Debug, Deserialize)]
pub(crate) struct StreamInfo {
    pub config: StreamSettings,
    pub state: StreamState,
    #[serde(default)]
    created: String,
    #[serde(default)]
    ts: String,
    cluster: Option<Cluster>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StreamSettings {
    pub name: String,
    pub subjects: Vec<String>,
    pub retention: String,
    pub storage: String,
    pub persist_mode: String,
    pub discard: String,
    pub discard_new_per_subject: bool,
    pub max_msgs: i64,
    pub max_msgs_per_subject: i64,
    pub max_bytes: i64,
    max_msg_size: i64,
    pub max_age: i64,
    pub allow_msg_ttl: bool,
    pub subject_delete_marker_ttl: i64,
    pub num_replicas: u64,
    pub deny_delete: bool,
    pub no_ack: bool,
    pub sealed: bool,
    pub allow_msg_counter: bool,
    pub allow_rollup_hdrs: bool,
    mirror: Option<Mirror>,
    sources: Option<IgnoredAny>,
    pub subject_transform: Option<SubjectTransform>,
    pub metadata: HashMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct SubjectTransform {
    pub src: String,
    pub dest: String,
}

#[derive(Debug, Deserialize)]
struct Mirror {
    filter_subject: Option<String>,
    subject_transforms: Option<Vec<IgnoredAny>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StreamState {
    pub first_seq: u64,
    first_ts: String,
    pub last_seq: u64,
    pub consumer_count: u64,
    pub messages: i64,
    pub bytes: i64,
    pub num_subjects: u64,
    subjects: HashMap<String, u64>,
    deleted: Vec<u64>,
}

/// Nanoseconds since 1970, from a time as the server spells it.
pub(crate) fn parse_time_ns(text: &str) -> Option<i64> {
    let time = chrono::DateTime::parse_from_rfc3339(text).ok()?;
    time.timestamp_nanos_opt()
}

impl StreamInfo {
    /// When this incarnation of the stream began.
    pub fn created_ns(&self) -> Option<i64> {
        parse_time_ns(&self.created)
    }

    /// The server's time. One older than 2.10 does not say.
    pub fn answered_ns(&self) -> Option<i64> {
        parse_time_ns(&self.ts)
    }

    /// When its oldest message was stored. `None` if it is empty.
    pub fn first_time_ns(&self) -> Option<i64> {
        parse_time_ns(&self.state.first_ts).filter(|_| self.state.messages > 0)
    }

    /// True if it is held by a cluster that `server` is no member of.
    pub fn is_in_another_cluster(&self, server: &ServerInfo) -> bool {
        self.cluster
            .as_ref()
            .is_some_and(|cluster| cluster.excludes(server))
    }

    /// A member that has not yet joined the others calls itself the leader, of nobody.
    fn is_from_leader(&self) -> bool {
        let is_single = self.config.num_replicas <= 1;
        let is_led = |it: &Cluster| it.has_leader() && (is_single || it.has_followers());
        self.cluster.as_ref().map_or(is_single, is_led)
    }

    /// Such a mirror keeps its origin's sequences, and skips those that it does not copy.
    pub fn is_filtered_mirror(&self) -> bool {
        self.config.mirror.as_ref().is_some_and(|mirror| {
            let filter = mirror.filter_subject.as_deref();
            filter.is_some_and(|filter| filter != ">") || mirror.subject_transforms.is_some()
        })
    }

    /// True if it removes messages for their age, or for the size of the whole stream.
    pub fn has_limits(&self) -> bool {
        let config = &self.config;
        config.max_age > 0 || config.max_msgs > 0 || config.max_bytes > 0 || config.allow_msg_ttl
    }

    pub fn keeps_acknowledged_messages(&self) -> bool {
        self.config.retention == "limits"
    }

    pub fn is_full(&self) -> bool {
        let reached = |limit, used| limit > 0 && used >= limit;
        reached(self.config.max_msgs, self.state.messages)
            || reached(self.config.max_bytes, self.state.bytes)
    }

    pub fn refuses_new_messages(&self) -> bool {
        self.config.discard == "new" && self.is_full()
    }

    pub fn max_message_bytes(&self) -> Option<usize> {
        let limit = usize::try_from(self.config.max_msg_size).ok();
        limit.filter(|limit| *limit > 0)
    }

    /// True if some sequence between the first and the last has no message.
    pub fn has_gaps(&self) -> bool {
        self.gaps() > 0
    }

    /// How many sequences between the first and the last have no message.
    pub fn gaps(&self) -> u64 {
        let span = self.state.last_seq.saturating_sub(self.removed_through());
        span.saturating_sub(self.state.messages.unsigned_abs())
    }

    /// No message up to this sequence is left.
    pub fn removed_through(&self) -> u64 {
        self.state.first_seq.saturating_sub(1)
    }

    /// False only if no new message can match `filter`.
    pub fn may_receive(&self, filter: &SubjectPattern) -> bool {
        let overlaps = |subject: &String| {
            SubjectPattern::new(subject).map_or(true, |subject| subject.overlaps(filter))
        };
        self.takes_unlisted_subjects() || self.config.subjects.iter().any(overlaps)
    }

    /// True only if every new message matches `filter`.
    pub fn lies_within(&self, filter: &SubjectPattern) -> bool {
        let is_covered = |subject: &String| {
            SubjectPattern::new(subject).is_ok_and(|subject| filter.covers(&subject))
        };
        filter.as_str() == ">"
            || (!self.takes_unlisted_subjects() && self.config.subjects.iter().all(is_covered))
    }

    pub fn takes_unlisted_subjects(&self) -> bool {
        let config = &self.config;
        config.mirror.is_some() || config.sources.is_some() || config.subject_transform.is_some()
    }
}

impl Api {
    pub async fn stream_info(&self, stream: &str) -> Result<StreamInfo, ApiError> {
        self.ask_about_stream(stream, None).await
    }

    /// Believes only the stream's leader.
    pub async fn ask_about_stream(
        &self,
        stream: &str,
        body: Option<&Value>,
    ) -> Result<StreamInfo, ApiError> {
        let endpoint = format!("STREAM.INFO.{stream}");
        from_leader(|| async {
            let info: StreamInfo = self.call(&endpoint, body).await?;
            if info.config.num_replicas > 1 {
                self.connection().note_clustered();
            }
            info.is_from_leader()
                .then_some(info)
                .ok_or(ApiError::NoLeader)
        })
        .await
    }

    pub async fn count_messages(&self, stream: &str, filter: &str) -> Result<u64, ApiError> {
        let body = json!({"subjects_filter": filter});
        let info = self.ask_about_stream(stream, Some(&body)).await?;
        Ok(info.state.subjects.values().sum())
    }

    /// True only if the stream is known to hold this sequence. It reads no message.
    pub async fn holds_sequence(&self, stream: &str, sequence: u64) -> Result<bool, ApiError> {
        /// A longer list of gaps might not fit in an answer.
        const MOST_GAPS: u64 = 10_000;
        let mut info = self.stream_info(stream).await?;
        if info.has_gaps() {
            if info.gaps() > MOST_GAPS {
                return Ok(false);
            }
            let body = json!({"deleted_details": true});
            info = self.ask_about_stream(stream, Some(&body)).await?;
        }
        let state = &info.state;
        Ok((state.first_seq..=state.last_seq).contains(&sequence)
            && !state.deleted.contains(&sequence))
    }

    /// The name of the stream that takes messages on `subject`.
    pub async fn stream_for(&self, subject: &str) -> Result<Option<String>, ApiError> {
        #[derive(Deserialize)]
        struct Names {
            streams: Option<Vec<String>>,
        }

        let body = json!({"subject": subject});
        let names: Names = self.call("STREAM.NAMES", Some(&body)).await?;
        Ok(names.streams.and_then(|mut streams| streams.pop()))
    }
}
