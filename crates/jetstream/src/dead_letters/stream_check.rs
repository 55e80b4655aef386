//! Asks for the dead-letter stream's settings around each letter, because they change at any time.

use std::time::Instant;

use async_nats::{HeaderMap, Request};
use nats_sink_model::record::{Reason, SubjectPattern};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::retention::{OR_ALLOW, Requirements};
use crate::api::{Api, ApiError, REQUEST_TIMEOUT, code};
use crate::stream::StreamInfo;

/// What a look found of a stream that may be given letters.
#[derive(Clone, Default)]
pub(super) struct CheckedStream {
    /// `None` if it could not be examined, which `allow_eviction` permits.
    pub stream: Option<String>,
    /// What is left of its `max_bytes`.
    pub room_bytes: Option<usize>,
}

pub(super) struct StreamCheck {
    api: Api,
    requirements: Requirements,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// With the time at which it began.
    latest: Option<(Instant, Result<CheckedStream, Reason>)>,
    stream: Option<KnownStream>,
    /// The server logs each denied request, so one that we can do without is not repeated.
    has_given_up: bool,
}

/// The stream that takes the letters.
struct KnownStream {
    name: String,
    /// False where the server maps the subject to one of the stream's.
    lists_subject: bool,
}

impl StreamCheck {
    pub fn new(api: Api, requirements: Requirements) -> Self {
        let state = Mutex::default();
        Self {
            api,
            requirements,
            state,
        }
    }

    /// The result of a look that begins after this call. Calls that overlap share one.
    pub async fn look(&self) -> Result<CheckedStream, Reason> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &state.latest {
            Some((began, found)) if *began > asked || state.has_given_up => return found.clone(),
            _ => {}
        }
        let began = Instant::now();
        let found = match self.check(&mut state.stream).await {
            Ok(found) => found,
            Err(error) if self.requirements.allows_eviction => {
                state.has_given_up = matches!(error, ApiError::Denied(_));
                Ok(CheckedStream::default())
            }
            Err(error @ ApiError::Denied(_)) => Err(Reason::new(format_args!(
                "its stream cannot be checked: {error}. Grant that permission, {OR_ALLOW}"
            ))),
            Err(error) => Err(format!("its stream cannot be checked: {error}").into()),
        };
        state.latest = Some((began, found.clone()));
        found
    }

    /// For a receipt from another stream than the one that was examined.
    pub async fn turn_to(&self, stream: &str) {
        let mut state = self.state.lock().await;
        state.latest = None;
        state.stream = Some(KnownStream {
            name: stream.to_owned(),
            lists_subject: false,
        });
    }

    /// `known` keeps the stream's name only while it passes, so that a replacement is found.
    async fn check(
        &self,
        known: &mut Option<KnownStream>,
    ) -> Result<Result<CheckedStream, Reason>, ApiError> {
        let Self {
            api, requirements, ..
        } = self;
        let Some(stream) = self.holder(known.take()).await? else {
            return Ok(Err(super::NO_STREAM.into()));
        };
        if let Some(hazard) = requirements.unmet_by(api, &stream).await? {
            return Ok(Err(Reason::new(hazard)));
        }
        let (limit, used) = (stream.config.max_bytes, stream.state.bytes);
        let is_limited = limit > 0 && !requirements.allows_eviction;
        let name = stream.config.name.clone();
        *known = Some(KnownStream {
            name: name.clone(),
            lists_subject: lists(&stream, &requirements.subject),
        });
        Ok(Ok(CheckedStream {
            stream: Some(name),
            room_bytes: is_limited.then(|| usize::try_from(limit - used).unwrap_or(0)),
        }))
    }

    async fn holder(&self, known: Option<KnownStream>) -> Result<Option<StreamInfo>, ApiError> {
        let (api, subject) = (&self.api, &self.requirements.subject);
        if let Some(known) = known {
            match api.stream_info(&known.name).await {
                // The subject has moved to another stream.
                Ok(stream) if known.lists_subject && !lists(&stream, subject) => {}
                Err(error) if error.code() == Some(code::NO_STREAM) => {}
                answer => return answer.map(Some),
            }
        }
        let Some(name) = find_holder(api, subject).await? else {
            return Ok(None);
        };
        match api.stream_info(&name).await {
            Err(error) if error.code() == Some(code::NO_STREAM) => Err(ApiError::other(format!(
                "\"{name}\" is in another account or JetStream domain. Use a stream beside the \
                 source stream, {OR_ALLOW}"
            ))),
            answer => answer.map(Some),
        }
    }
}

fn lists(stream: &StreamInfo, subject: &str) -> bool {
    let mut listed = stream
        .config
        .subjects
        .iter()
        .flat_map(|it| SubjectPattern::new(it));
    listed.any(|pattern| pattern.matches(subject))
}

/// The name of the stream that takes messages on `subject`.
///
/// The server's list misses a subject that it maps to another, and may be forbidden. Then a message
/// that expects an impossible stream is sent: the real one refuses it, and names itself.
async fn find_holder(api: &Api, subject: &str) -> Result<Option<String>, ApiError> {
    #[derive(Deserialize)]
    struct Refusal {
        stream: String,
    }

    match api.stream_for(subject).await {
        Ok(None) | Err(ApiError::Denied(_)) => {}
        listed => return listed,
    }
    let mut headers = HeaderMap::new();
    headers.insert("Nats-Expected-Stream", "no.such.stream");
    match api
        .request(subject, Request::new().headers(headers), REQUEST_TIMEOUT)
        .await
    {
        Ok(answer) => Ok(serde_json::from_slice(&answer.payload)
            .ok()
            .map(|it: Refusal| it.stream)),
        Err(ApiError::NoResponders(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
