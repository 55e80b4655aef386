//! Which consumer to read: what we want of it, how it is found or made, and where it stands.

pub(crate) mod ack_probe;
pub(crate) mod checks;
mod coverage;
mod definition;
mod info;
mod provision;

use std::sync::Arc;
use std::time::Duration;

use async_nats::Request;
use nats_sink_model::record::Reason;
use serde::de::IgnoredAny;

pub use coverage::ConsumerCoverage;
pub(crate) use definition::Definition;
pub(crate) use info::{ConsumerInfo, Position, Settings};
pub(crate) use provision::{Provisioned, provision, submit};

use crate::api::{Api, ApiError, REQUEST_TIMEOUT, code, read_answer};
use crate::connection::Connection;
use crate::finding::Finding;
use crate::leader::from_leader;

/// A consumer on the server, by name. Prints as a phrase that names it and its stream.
#[derive(Clone, derive_more::Display)]
#[display("consumer \"{name}\" of stream \"{stream}\"")]
pub(crate) struct Consumer {
    pub api: Api,
    pub stream: Arc<str>,
    pub name: Arc<str>,
}

impl Consumer {
    pub fn new(connection: &Connection, stream: &str, name: &str) -> Self {
        Self {
            api: Api::new(connection),
            stream: stream.into(),
            name: name.into(),
        }
    }

    /// `verb` is such as `INFO` or `MSG.NEXT`.
    pub fn endpoint(&self, verb: &str) -> String {
        format!("CONSUMER.{verb}.{}.{}", self.stream, self.name)
    }

    /// Believes only the consumer's leader.
    pub async fn info(&self) -> Result<ConsumerInfo, ApiError> {
        from_leader(|| self.info_within(REQUEST_TIMEOUT)).await
    }

    /// The same, but asks only once.
    pub async fn info_within(&self, limit: Duration) -> Result<ConsumerInfo, ApiError> {
        let (api, subject) = (&self.api, self.api.subject(&self.endpoint("INFO")));
        let info: ConsumerInfo = read_answer(&api.request(&subject, Request::new(), limit).await?)?;
        let is_from_leader = match &info.cluster {
            Some(cluster) if cluster.has_leader() => {
                api.connection().note_clustered();
                true
            }
            Some(_) => false,
            // A member that has not yet joined the others answers as a single server would.
            None => !api.connection().is_clustered(),
        };
        is_from_leader.then_some(info).ok_or(ApiError::NoLeader)
    }

    /// For a first look, when only the stream can show whether there is a cluster.
    pub async fn first_info(&self) -> Result<ConsumerInfo, ApiError> {
        let info = self.info().await?;
        if info.cluster.is_some() || info.num_pending > 0 || info.delivered.consumer_seq > 0 {
            return Ok(info);
        }
        // We may lack the permission, and do without.
        drop(self.api.stream_info(&self.stream).await);
        self.info().await
    }

    /// `None` if the stream has no such consumer.
    pub async fn find(&self) -> Result<Option<ConsumerInfo>, ApiError> {
        match self.first_info().await {
            Err(error) if error.code() == Some(code::NO_CONSUMER) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The same, with an error that names the consumer.
    pub async fn look_up(&self) -> Result<Option<ConsumerInfo>, Reason> {
        let found = self.find().await;
        found.map_err(|error| format!("cannot look up {self}: {error}").into())
    }

    /// With the filter in it, to which a permission can be tied.
    pub fn create_endpoint(&self, settings: &Settings) -> String {
        match settings.text("filter_subject") {
            Some(">") | None => self.endpoint("CREATE"),
            Some(filter) => format!("{}.{filter}", self.endpoint("CREATE")),
        }
    }

    /// Deletes a consumer that this process made, and warns if it must stay.
    pub async fn remove(&self) {
        let endpoint = self.endpoint("DELETE");
        match self.api.call::<IgnoredAny>(&endpoint, None).await {
            Err(error) if !matches!(error.code(), Some(code::NO_CONSUMER | code::NO_STREAM)) => {
                tracing::warn!("Could not remove {self}: {error}");
            }
            _ => {}
        }
    }

    /// The words for a consumer that has been through more sequences than its stream has.
    pub fn ahead_of_stream(&self, delivered_through: u64, last_sequence: u64) -> Finding {
        Finding::error(
            format_args!(
                "{self} is at sequence {delivered_through}, but the stream ends at \
                 {last_sequence}, so new messages would be skipped"
            ),
            "The stream was restored or lost its newest messages; delete the consumer to read it \
             again",
        )
    }
}
