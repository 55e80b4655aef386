//! Which messages a consumer has been through, for those who check its work.

use nats_sink_model::record::{Reason, SubjectPattern, Timestamp};
use nats_sink_pipeline::ports::Backlog;

use super::Consumer;
use crate::connection::Connection;

#[derive(Clone, Debug)]
pub struct ConsumerCoverage {
    pub backlog: Backlog,
    /// Never empty.
    pub filters: Vec<String>,
    /// It was not sure to be given the messages before this sequence.
    pub first_sequence: u64,
    /// Nor those before this time.
    pub first_time: Option<Timestamp>,
    pub is_headers_only: bool,
}

impl ConsumerCoverage {
    pub fn matches(&self, subject: &str) -> bool {
        let mut filters = self.filters.iter().flat_map(|it| SubjectPattern::new(it));
        filters.any(|filter| filter.matches(subject))
    }

    /// Changes nothing. It needs the right to `CONSUMER.INFO`.
    pub async fn of(connection: &Connection, stream: &str, name: &str) -> Result<Self, Reason> {
        let consumer = Consumer::new(connection, stream, name);
        let info = consumer
            .first_info()
            .await
            .map_err(|error| format!("cannot ask what {consumer} has acknowledged: {error}"))?;
        let config = &info.config;
        let first_time = match config.text("deliver_policy") {
            Some("by_start_time") => config.text("opt_start_time").and_then(Timestamp::parse),
            Some("new" | "last" | "last_per_subject") => info.created(),
            _ => None,
        };
        let filters = config.effective_filters();
        Ok(Self {
            backlog: info.backlog(),
            filters: filters.into_iter().map(Into::into).collect(),
            is_headers_only: config.flag("headers_only"),
            first_sequence: config.limit("opt_start_seq").unwrap_or(1),
            first_time,
        })
    }
}
