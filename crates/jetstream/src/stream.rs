//! What the server says about a stream. A least-privilege account may not ask.

use std::collections::HashMap;

use nats_sink_model::record::SubjectPattern;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::{Api, ApiError};

#[derive(Debug, Deserialize)]
pub(crate) struct StreamInfo {
    pub config: StreamSettings,
    pub state: StreamState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StreamSettings {
    pub subjects: Vec<String>,
    pub retention: String,
    pub deny_delete: bool,
    discard: String,
    max_msgs: i64,
    max_bytes: i64,
    max_msg_size: i64,
    mirror: Option<IgnoredAny>,
    sources: Option<IgnoredAny>,
    subject_transform: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct StreamState {
    pub first_seq: u64,
    pub last_seq: u64,
    pub consumer_count: u64,
    pub messages: i64,
    bytes: i64,
    subjects: HashMap<String, u64>,
}

impl StreamInfo {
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
        let span = self.state.last_seq.saturating_sub(self.removed_through());
        self.state.messages.unsigned_abs() < span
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
        self.call(&format!("STREAM.INFO.{stream}"), None).await
    }

    pub async fn count_messages(&self, stream: &str, filter: &str) -> Result<u64, ApiError> {
        let (endpoint, body) = (
            format!("STREAM.INFO.{stream}"),
            json!({"subjects_filter": filter}),
        );
        let info: StreamInfo = self.call(&endpoint, Some(&body)).await?;
        Ok(info.state.subjects.values().sum())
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
