//! Only a leader knows where a stream or a consumer stands. Around a restart or an election the
//! other members of a cluster answer too, with zeros or with old figures.

use std::time::Duration;

use async_nats::ServerInfo;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::{ApiError, retry};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The servers that keep a stream or a consumer, as the one that answers sees them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Cluster {
    name: String,
    leader: String,
    replicas: Vec<IgnoredAny>,
    /// A random name, which no successor repeats. Older servers leave it out.
    pub raft_group: Option<String>,
}

impl Cluster {
    pub fn has_leader(&self) -> bool {
        !self.leader.is_empty()
    }

    pub fn excludes(&self, server: &ServerInfo) -> bool {
        !self.name.is_empty()
            && server.cluster.as_ref() != Some(&self.name)
            && self.leader != server.server_name
    }

    pub fn has_followers(&self) -> bool {
        !self.replicas.is_empty()
    }
}

/// Asks again for a while, if the answer is not a leader's.
pub(crate) async fn from_leader<T, F>(ask: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    retry(RETRY_PAUSE, |error| *error == ApiError::NoLeader, ask).await
}
