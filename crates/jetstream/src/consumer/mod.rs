//! Which consumer to read: what we want of it, how it is found or made, and where it stands.

pub(crate) mod checks;
mod definition;
mod info;
mod provision;
mod standing;

use std::fmt;
use std::sync::Arc;

use nats_sink_model::record::Reason;
use serde::de::IgnoredAny;

pub(crate) use definition::Definition;
pub(crate) use info::{ConsumerInfo, Position, Settings};
pub(crate) use provision::{Provisioned, provision};
pub use standing::Standing;

use crate::api::{Api, ApiError, code};
use crate::survey::Finding;

/// Why a source or the dead letters could not be opened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The config is at fault, whatever the server holds.
    #[error("{0}")]
    Config(Reason),
    #[error("{0}")]
    Failure(Reason),
}

/// A consumer on the server, by name. Prints as a phrase that names it and its stream.
#[derive(Clone)]
pub(crate) struct Consumer {
    pub api: Api,
    pub stream: Arc<str>,
    pub name: Arc<str>,
}

impl fmt::Display for Consumer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stream, name, .. } = self;
        write!(formatter, "consumer \"{name}\" of stream \"{stream}\"")
    }
}

impl Consumer {
    /// `verb` is such as `INFO` or `MSG.NEXT`.
    pub fn endpoint(&self, verb: &str) -> String {
        format!("CONSUMER.{verb}.{}.{}", self.stream, self.name)
    }

    pub async fn info(&self) -> Result<ConsumerInfo, ApiError> {
        self.api.call(&self.endpoint("INFO"), None).await
    }

    /// `None` if the stream has no such consumer.
    pub async fn find(&self) -> Result<Option<ConsumerInfo>, ApiError> {
        match self.info().await {
            Err(error) if error.code() == Some(code::NO_CONSUMER) => Ok(None),
            found => found.map(Some),
        }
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
