//! The requests that a restore makes about its stream.

use std::time::Duration;

use nats_sink_model::record::Reason;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::settings::Settings;
use crate::api::{Api, ApiError, code, retry};
use crate::connection::Connection;
use crate::stream::StreamInfo;

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(super) struct Target {
    pub api: Api,
    pub name: String,
}

pub(super) struct Found {
    pub info: StreamInfo,
    pub settings: Settings,
}

impl Target {
    pub fn new(connection: &Connection, name: &str) -> Self {
        Self {
            api: Api::new(connection),
            name: name.to_owned(),
        }
    }

    pub fn failure(&self, action: &str, error: &ApiError) -> Reason {
        format!("cannot {action} stream \"{}\": {error}", self.name).into()
    }

    pub async fn find(&self) -> Result<Option<Found>, Reason> {
        #[derive(Deserialize)]
        struct Whole {
            config: Settings,
        }

        let ask = || async {
            let info = self.api.stream_info(&self.name).await?;
            let endpoint = format!("STREAM.INFO.{}", self.name);
            let settings = self.api.call::<Whole>(&endpoint, None).await?.config;
            Ok(Found { info, settings })
        };
        match retry(RETRY_PAUSE, ApiError::may_pass, ask).await {
            Ok(found) => Ok(Some(found)),
            Err(error) if error.code() == Some(code::NO_STREAM) => Ok(None),
            Err(error) => Err(self.failure("look up", &error)),
        }
    }

    pub async fn info(&self) -> Result<StreamInfo, Reason> {
        let ask = || self.api.stream_info(&self.name);
        let info = retry(RETRY_PAUSE, ApiError::may_pass, ask).await;
        info.map_err(|error| self.failure("look up", &error))
    }

    pub async fn create(&self, settings: &Value) -> Result<(), Reason> {
        self.order("create", settings).await
    }

    pub async fn update(&self, settings: &Value) -> Result<(), Reason> {
        self.order("update", settings).await
    }

    /// A server takes a purge past the end as the sequence at which to go on.
    pub async fn skip_to(&self, sequence: u64) -> Result<(), Reason> {
        self.order("purge", &json!({"seq": sequence})).await
    }

    pub async fn purge_subject(&self, subject: &str) -> Result<(), Reason> {
        self.order("purge", &json!({"filter": subject})).await
    }

    /// Each of these may be repeated.
    async fn order(&self, action: &str, body: &Value) -> Result<(), Reason> {
        let endpoint = format!("STREAM.{}.{}", action.to_uppercase(), self.name);
        let ask = || self.api.call::<IgnoredAny>(&endpoint, Some(body));
        let answer = retry(RETRY_PAUSE, ApiError::may_pass, ask).await;
        answer
            .map(drop)
            .map_err(|error| self.failure(action, &error))
    }
}
