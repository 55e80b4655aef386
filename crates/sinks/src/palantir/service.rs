//! Posts to Palantir's API, and says whose fault a refusal is.

use std::time::Duration;

use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_net::http::header::AUTHORIZATION;
use nats_sink_net::http::{Method, Request};
use nats_sink_net::{Bytes, Client, ClientOptions, Response};
use url::Url;

use nats_sink_net::endpoint::{Bearer, Retrier, RetryConfig, Retryable, TokenFields, json_request};

pub(crate) struct ServiceSettings<'a> {
    pub token: TokenFields<'a>,
    pub timeout: Duration,
    pub max_response_bytes: usize,
    pub retry: RetryConfig,
}

pub(crate) struct Service {
    name: &'static str,
    /// The values of `errorName` that a record can cause. Any other blames the config.
    record_errors: &'static [&'static str],
    template: Request<()>,
    bearer: Bearer,
    client: Client,
    retrier: Retrier,
}

pub(crate) enum Answer {
    /// With the body, if there is one.
    Accepted(Option<Json>),
    /// Nothing was stored, because the request or a record in it is too large.
    TooLarge(Rejection),
    /// A record may be the cause, or a schema or a fault that all records would meet.
    Unexplained(Rejection),
    Conflict(Reason),
    Failed(Reason),
}

impl From<Reason> for Answer {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

impl Service {
    pub fn new(
        name: &'static str,
        url: &Url,
        record_errors: &'static [&'static str],
        settings: ServiceSettings<'_>,
    ) -> Result<Self, Reason> {
        let agent = format!("nats-sinks-{}/0.4", name.to_lowercase());
        Ok(Self {
            name,
            record_errors,
            template: json_request(Method::POST, url, &agent)?,
            bearer: Bearer::new(&settings.token, &agent, settings.timeout)?,
            client: Client::new(ClientOptions {
                timeout: settings.timeout,
                max_response_bytes: settings.max_response_bytes,
                ..ClientOptions::default()
            }),
            retrier: Retrier::new(settings.retry),
        })
    }

    /// Gets a token and connects. Only a write could show more.
    pub async fn check(&self) -> Result<(), Reason> {
        self.bearer.header().await?;
        self.client.reach(self.template.uri()).await
    }

    pub async fn post(&self, body: Bytes) -> Answer {
        let answer = self.retrier.run(|| self.attempt(&body)).await;
        answer.unwrap_or_else(|last| last)
    }

    async fn attempt(&self, body: &Bytes) -> Result<Answer, Retryable<Answer>> {
        let mut response = self.send(body).await?;
        if response.status == 401 && self.bearer.forget().await {
            response = self.send(body).await?;
        }
        if response.status.is_success() {
            return Ok(self.acceptance(response));
        }
        let error = Json::parse(response.body.as_deref().unwrap_or_default()).ok();
        // The name is one of a fixed set. The error's parameters may quote the payload.
        let name = error
            .as_ref()
            .and_then(|error| error.get("errorName")?.as_str());
        let status = response.status.as_u16();
        let detail = name.map(|name| format!(" {name:.80}")).unwrap_or_default();
        let answered = |advice| format!("{} answered HTTP {status}{detail}{advice}", self.name);
        let may_be_a_record = name.is_none_or(|name| self.record_errors.contains(&name));
        let may_retry = response.header("qos-retry-hint") != Some("do-not-retry");
        let refusal = || Rejection::new(ErrorType::PermanentSink, answered(""));
        let retry_after = response.retry_after();
        Ok(match status {
            408 | 425 | 429 | 500 | 502..=504 if may_retry => {
                let reason = match (status, retry_after) {
                    (500, None) => Answer::Unexplained(refusal()),
                    _ => Answer::Failed(answered("").into()),
                };
                return Err(Retryable {
                    reason,
                    retry_after,
                });
            }
            413 => Answer::TooLarge(refusal()),
            400 | 422 if name == Some("RecordTooLarge") => Answer::TooLarge(refusal()),
            400 | 422 if may_be_a_record => Answer::Unexplained(refusal()),
            500 if retry_after.is_none() => Answer::Unexplained(refusal()),
            409 => Answer::Conflict(answered("").into()),
            300..400 => Answer::Failed(answered("; redirects are not followed").into()),
            401 | 403 => Answer::Failed(answered("; check the token and its permissions").into()),
            _ => {
                self.retrier.note(retry_after);
                Answer::Failed(answered("").into())
            }
        })
    }

    async fn send(&self, body: &Bytes) -> Result<Response, Reason> {
        let token = self.bearer.header().await?;
        let mut request = self.template.clone().map(|()| body.clone());
        request.headers_mut().insert(AUTHORIZATION, token);
        self.client.send(&request).await
    }

    /// A login page in front of the service also says 200.
    fn acceptance(&self, response: Response) -> Answer {
        match response.body {
            Ok(body) if body.trim_ascii().is_empty() => Answer::Accepted(None),
            Ok(body) => match Json::parse(&body) {
                Ok(object @ Json::Object(_)) => Answer::Accepted(Some(object)),
                _ => Answer::Failed(format!("{}'s answer is not a JSON object", self.name).into()),
            },
            Err(reason) => Answer::Failed(reason),
        }
    }
}
