//! Whether a stream keeps a letter until it is read. Its receipt does not say so: a stream also
//! confirms a message that it discards at once, or for which it deletes an older one.

use nats_sink_model::record::SubjectPattern;
use serde::Deserialize;
use serde_json::json;

use super::subjects::stored_subject;
use crate::api::{Api, ApiError};
use crate::config::Sections;
use crate::finding::Finding;
use crate::stream::{StreamInfo, StreamSettings};

pub(super) const OR_ALLOW: &str = "or set dead_letter.allow_eviction to accept the loss of letters";

/// What the config asks of the dead-letter stream.
pub(super) struct Requirements {
    pub subject: SubjectPattern,
    pub allows_eviction: bool,
    /// The stream whose messages become letters.
    source: String,
}

/// A setting that can cost a letter, and how to change it.
type Hazard = (String, String);

impl Requirements {
    pub fn new(subject: &SubjectPattern, sections: &Sections<'_>) -> Self {
        Self {
            subject: subject.clone(),
            allows_eviction: sections.dead_letter.allow_eviction,
            source: sections.nats.stream.to_string(),
        }
    }

    /// Why no letter may be entrusted to `stream`.
    pub async fn unmet_by(
        &self,
        api: &Api,
        stream: &StreamInfo,
    ) -> Result<Option<Finding>, ApiError> {
        let config = &stream.config;
        let mut hazard = refusal(config);
        if hazard.is_none() && !self.allows_eviction {
            hazard = match eviction(config) {
                None => self.volatility(api, config).await,
                found => found,
            };
        }
        if hazard.is_none() && config.retention == "interest" {
            hazard = self.lack_of_interest(api, stream).await?;
        }
        Ok(hazard.map(|(setting, fix)| {
            let name = &config.name;
            Finding::error(
                format_args!("The dead-letter stream \"{name}\" has {setting}"),
                fix,
            )
        }))
    }

    /// A letter need not be safer than its message, which would wait in the source stream.
    async fn volatility(&self, api: &Api, config: &StreamSettings) -> Option<Hazard> {
        let setting = volatile_setting(config)?;
        let source = api.stream_info(&self.source).await;
        let is_no_worse = source.is_ok_and(|source| {
            source.config.storage == "memory" || volatile_setting(&source.config) == Some(setting)
        });
        (!is_no_worse).then(|| {
            (
                format!("{setting}, so it loses letters when its server fails"),
                format!("Use a stream with file storage and the default persist_mode, {OR_ALLOW}"),
            )
        })
    }

    async fn lack_of_interest(
        &self,
        api: &Api,
        stream: &StreamInfo,
    ) -> Result<Option<Hazard>, ApiError> {
        let stored = stored_subject(stream, &self.subject);
        let (endpoint, mut offset) = (format!("CONSUMER.LIST.{}", stream.config.name), 0);
        let mut is_passing = false;
        while offset < stream.state.consumer_count {
            let page: ConsumerPage = api
                .call(&endpoint, Some(&json!({"offset": offset})))
                .await?;
            let consumers = page.consumers.unwrap_or_default();
            for Listed { config } in consumers.iter().filter(|it| it.config.reads(&stored)) {
                if self.allows_eviction || config.is_lasting() {
                    return Ok(None);
                }
                is_passing = true;
            }
            if consumers.is_empty() {
                break;
            }
            offset += consumers.len() as u64;
        }
        let fix = format!("Give it limits retention, or a durable consumer of {stored}");
        Ok(Some(if is_passing {
            (
                "interest retention, and the letters' consumers are ephemeral or have an \
                 inactive_threshold, so unread letters go when they do"
                    .into(),
                format!("{fix} without that threshold, {OR_ALLOW}"),
            )
        } else {
            (
                format!(
                    "interest retention and no consumer of {stored}, so it discards each letter"
                ),
                fix,
            )
        }))
    }
}

fn refusal(config: &StreamSettings) -> Option<Hazard> {
    let (setting, fix) = if config.no_ack {
        ("no_ack, so it confirms no letter", "Switch that off")
    } else if config.sealed {
        ("been sealed, so it takes no letter", "Use another stream")
    } else if config.allow_msg_counter {
        (
            "allow_msg_counter, so it takes no letter",
            "Use another stream",
        )
    } else {
        return None;
    };
    Some((setting.into(), fix.into()))
}

/// Even far below a limit, since another publisher can reach it between our look and our letter.
fn eviction(config: &StreamSettings) -> Option<Hazard> {
    let discards_new = config.discard == "new";
    let (setting, fix) = if config.max_msgs_per_subject > 0 && !config.discard_new_per_subject {
        (
            "max_msgs_per_subject without discard_new_per_subject",
            "Set discard to new and discard_new_per_subject",
        )
    } else if config.max_msgs > 0 && !discards_new {
        ("max_msgs with discard: old", "Set discard to new")
    } else if config.max_bytes > 0 && !discards_new {
        ("max_bytes with discard: old", "Set discard to new")
    } else {
        return None;
    };
    Some((
        format!("{setting}, so a new letter can delete an unread one"),
        format!("{fix}, {OR_ALLOW}"),
    ))
}

fn volatile_setting(config: &StreamSettings) -> Option<&'static str> {
    match (config.storage.as_str(), config.persist_mode.as_str()) {
        ("memory", _) => Some("memory storage"),
        (_, "async") => Some("persist_mode: async"),
        _ => None,
    }
}

#[derive(Deserialize)]
struct ConsumerPage {
    consumers: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    config: Interest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Interest {
    durable_name: String,
    inactive_threshold: i64,
    filter_subject: Option<String>,
    filter_subjects: Vec<String>,
}

impl Interest {
    fn reads(&self, subject: &SubjectPattern) -> bool {
        let covers =
            |filter: &String| SubjectPattern::new(filter).is_ok_and(|it| it.covers(subject));
        let mut filters = self
            .filter_subject
            .iter()
            .chain(&self.filter_subjects)
            .peekable();
        filters.peek().is_none() || filters.any(covers)
    }

    fn is_lasting(&self) -> bool {
        !self.durable_name.is_empty() && self.inactive_threshold == 0
    }
}
