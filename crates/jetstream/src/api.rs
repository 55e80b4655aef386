//! Requests to the server, each of which ends in bounded time and says why it failed.

use std::fmt::Display;
use std::time::Duration;

use async_nats::{Client, Message, Request, RequestErrorKind};
use nats_sink_model::record::Reason;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::connection::{Connection, Link};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// JetStream's numbers for the refusals that we act on.
pub(crate) mod code {
    pub const NOT_READY: u32 = 10008;
    pub const NO_CONSUMER: u32 = 10014;
    pub const MESSAGE_TOO_LARGE: u32 = 10054;
    pub const NO_STREAM: u32 = 10059;
    pub const WRONG_LAST_SEQUENCE: u32 = 10071;
    pub const PENDING_LIMIT_TOO_HIGH: u32 = 10121;
    pub const CONSUMER_EXISTS: u32 = 10148;
    pub const LIFETIME_TOO_LONG: u32 = 10153;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{0}")]
    Denied(Reason),
    #[error("the server said: {description} (error {code})")]
    Refused { code: u32, description: Reason },
    #[error("nothing on the server listens to {0}")]
    NoResponders(String),
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("only a server that is not the leader answers, and its figures cannot be trusted")]
    NoLeader,
    #[error("it is larger than the server's max_payload")]
    TooLarge,
    #[error(transparent)]
    Other(#[from] Reason),
}

impl ApiError {
    pub fn other(problem: impl Display) -> Self {
        Self::Other(Reason::new(problem))
    }

    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// True for what a server that is starting, or electing a leader, does.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::TimedOut | Self::NoResponders(_) | Self::NoLeader
        ) || self.code() == Some(code::NOT_READY)
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    connection: Connection,
}

impl Api {
    pub fn new(connection: &Connection) -> Self {
        let connection = connection.clone();
        Self { connection }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn client(&self) -> &Client {
        self.connection.client()
    }

    /// Differs after each reconnect. `None` while there is no connection.
    pub fn generation(&self) -> Option<u64> {
        match *self.connection.link().borrow() {
            Link::Up { generation } => Some(generation),
            _ => None,
        }
    }

    pub fn live_generation(&self) -> Result<u64, ApiError> {
        self.generation()
            .ok_or_else(|| ApiError::other("the connection is down"))
    }

    /// A name for a consumer that no other has.
    pub fn temporary_name(&self) -> String {
        let inbox = self.client().new_inbox();
        format!("nats-sink-{}", inbox.rsplit('.').next().unwrap_or_default())
    }

    pub fn subject(&self, endpoint: &str) -> String {
        format!("{}.{endpoint}", self.connection.api_prefix())
    }

    /// Calls a JetStream endpoint, such as `STREAM.INFO.ORDERS`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: Option<&Value>,
    ) -> Result<T, ApiError> {
        let body = body.map(Value::to_string).unwrap_or_default();
        let request = Request::new().payload(body.into());
        let subject = self.subject(endpoint);
        read_answer(&self.request(&subject, request, REQUEST_TIMEOUT).await?)
    }

    pub async fn request(
        &self,
        subject: &str,
        request: Request,
        timeout: Duration,
    ) -> Result<Message, ApiError> {
        // The client's own timeout leaves out the wait for room in its queue.
        let request = request.timeout(None);
        let answer = self.client().send_request(subject.to_owned(), request);
        let answer = tokio::select! {
            biased;
            reason = self.connection.denied(subject) => return Err(ApiError::Denied(reason)),
            answer = tokio::time::timeout(timeout, answer) => answer,
        };
        let Ok(answer) = answer else {
            self.connection.note_timeout().await;
            return Err(ApiError::TimedOut);
        };
        match answer {
            Ok(message) => match message.status {
                Some(status) if !status.is_success() => Err(ApiError::other(format!(
                    "the server answered with status {status}"
                ))),
                _ => Ok(message),
            },
            Err(error) => Err(match error.kind() {
                RequestErrorKind::NoResponders => ApiError::NoResponders(subject.into()),
                RequestErrorKind::MaxPayloadExceeded => ApiError::TooLarge,
                _ => ApiError::other(error),
            }),
        }
    }
}

/// Asks again after each `pause`, for as long as an election can take, while `may_pass` holds.
pub(crate) async fn retry<T, F>(
    pause: Duration,
    may_pass: fn(&ApiError) -> bool,
    ask: impl Fn() -> F,
) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    /// How long a server may take to start JetStream or elect a leader, which takes up to 9 s.
    const PATIENCE: Duration = Duration::from_secs(10);

    let deadline = Instant::now() + PATIENCE;
    loop {
        match ask().await {
            Err(error) if may_pass(&error) && Instant::now() < deadline => sleep(pause).await,
            answer => return answer,
        }
    }
}

/// The JSON body of JetStream's answer, or the refusal that it holds.
pub(crate) fn read_answer<T: DeserializeOwned>(message: &Message) -> Result<T, ApiError> {
    #[derive(Deserialize)]
    struct Answer {
        error: Option<Refusal>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Refusal {
        err_code: u32,
        description: String,
    }

    let unreadable = |_| ApiError::other("the answer did not come from JetStream");
    let answer: Answer = serde_json::from_slice(&message.payload).map_err(unreadable)?;
    match answer.error {
        Some(refusal) => Err(ApiError::Refused {
            code: refusal.err_code,
            description: refusal.description.into(),
        }),
        None => serde_json::from_slice(&message.payload).map_err(unreadable),
    }
}
