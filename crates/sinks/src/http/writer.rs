//! Sends one request for each record, and reads its status as an outcome.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::{FutureExt, join, lazy};
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection, Sha256};
use nats_sink_model::sink::{Examined, Outcome, Sink, SinkProfile, WriteError, async_trait};
use nats_sink_net::http::{HeaderName, Method, Request};
use nats_sink_net::{Bytes, Client, ClientOptions, secret_header};

use super::HttpConfig;
use super::status::Verdict;
use crate::shared::document::{Layout, Metadata};
use crate::shared::endpoint::{Retrier, Setback, header_text, json_request};
use crate::shared::keyed::{BodyFormat, Lanes};

type Key = Result<Option<String>, Rejection>;

pub(super) struct HttpSink {
    config: HttpConfig,
    layout: Layout,
    template: Request<()>,
    key_header: HeaderName,
    client: Client,
    retrier: Retrier,
    lanes: Lanes,
}

impl HttpSink {
    pub fn new(config: &HttpConfig) -> Result<Self, Reason> {
        if let Some(problem) = config.redirect_as_success() {
            return Err(format!("success_statuses {problem}").into());
        }
        Ok(Self {
            layout: Layout {
                label_separator: ",",
                metadata: match config.include_metadata {
                    true => Metadata::Whole,
                    false => Metadata::Omitted,
                },
                mission_metadata: config.include_mission_metadata,
                security_labels: config.include_security_labels,
                custody: config.include_custody,
                ..Layout::whole("nats_sinks.http.message.v1")
            },
            template: template(config)?,
            key_header: header_name(&config.idempotency.header)?,
            client: Client::new(ClientOptions {
                timeout: config.request_timeout_seconds.seconds(),
                max_response_bytes: config.max_response_bytes.usize(),
                ..ClientOptions::default()
            }),
            retrier: Retrier::new(config.retry.clone()),
            lanes: Lanes::new(config.max_concurrent_requests.usize()),
            config: config.clone(),
        })
    }

    fn key(&self, record: &Record) -> Key {
        let settings = &self.config.idempotency;
        if !settings.enabled {
            return Ok(None);
        }
        match settings.strategy.key(record, "idempotency.strategy") {
            Err(rejection) if settings.required => Err(rejection),
            key => Ok(key.ok()),
        }
    }

    fn request(&self, record: &Record, key: &Key) -> Result<Request<Bytes>, Rejection> {
        let key = key.as_ref().map_err(Rejection::clone)?;
        let payload = self.config.payload_mode.apply(record.payload())?;
        let body = match self.config.body_format {
            BodyFormat::Payload => payload.to_json(Style::CANONICAL),
            BodyFormat::Envelope => (self.layout).encode(
                record,
                payload,
                &[("idempotency_key", key)],
                Style::CANONICAL,
            ),
        };
        let (size, limit) = (body.len(), self.config.max_request_bytes);
        if size > limit.usize() {
            let reason = format!("the body has {size} bytes, and max_request_bytes is {limit}");
            return Err(Rejection::new(ErrorType::PermanentSink, reason));
        }
        let mut request = self.template.clone().map(|()| body.into());
        if let Some(key) = key {
            let digest = |_| header_text(&format!("sha256:{}", Sha256::of(key.as_bytes())), "");
            let value = header_text(key, "").or_else(digest);
            let value = value.map_err(|why| Rejection::new(ErrorType::PermanentSink, why))?;
            request.headers_mut().insert(&self.key_header, value);
        }
        Ok(request)
    }

    async fn deliver(&self, request: Result<Request<Bytes>, Rejection>) -> Outcome {
        let request = match request {
            Ok(request) => request,
            Err(rejection) => return Outcome::Rejected(rejection),
        };
        let delivered = self.retrier.run(|| self.attempt(&request)).await;
        delivered.unwrap_or_else(Outcome::Retry)
    }

    async fn attempt(&self, request: &Request<Bytes>) -> Result<Outcome, Setback> {
        let response = self.client.send(request).await?;
        let answered = |advice| {
            let status = response.status.as_u16();
            Reason::new(format_args!("the endpoint answered HTTP {status}{advice}"))
        };
        match self.config.verdict(response.status.as_u16()) {
            Verdict::Stored => Ok(Outcome::Stored),
            Verdict::Rejected => {
                let rejection = Rejection::new(ErrorType::PermanentSink, answered(""));
                Ok(Outcome::Rejected(rejection))
            }
            Verdict::TryAgain => Err(Setback {
                reason: answered(""),
                retry_after: response.retry_after(),
            }),
            Verdict::EndpointsFault(advice) => {
                self.retrier.note(response.retry_after());
                Ok(Outcome::Retry(answered(advice)))
            }
        }
    }
}

fn template(config: &HttpConfig) -> Result<Request<()>, Reason> {
    let method = Method::from_bytes(config.method.as_str().as_bytes()).map_err(Reason::new)?;
    let mut request = json_request(method, config.url.url("url")?, &config.user_agent)?;
    let headers = request.headers_mut();
    for (name, text) in config.headers.iter() {
        let value = header_text(text, &format!("headers.{name}"))?;
        headers.insert(header_name(name)?, value);
    }
    for (name, variable) in config.headers_env.iter() {
        let field = format!("headers_env.{name}");
        let source = format!("the variable in {field}");
        let value = secret_header(variable.secret(&field)?.expose(), &source)?;
        headers.insert(header_name(name)?, value);
    }
    Ok(request)
}

fn header_name(name: &str) -> Result<HeaderName, Reason> {
    name.parse().map_err(Reason::new)
}

#[async_trait]
impl Sink for HttpSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let keys: Vec<_> = batch.iter().map(|record| self.key(record)).collect();
        let lanes: Vec<_> = (keys.iter().map(|key| key.as_ref().ok()?.as_deref())).collect();
        let encode = |position: usize| self.request(&batch[position], &keys[position]);
        if self.config.max_concurrent_requests.get() > 1 {
            return self.lanes.run(&lanes, |at| self.deliver(encode(at))).await;
        }
        // In order, each request is encoded while the one before it waits for its answer.
        let next = Mutex::new(None);
        let next = || next.lock().unwrap_or_else(PoisonError::into_inner);
        let write = |position: usize| {
            let request = next().take().unwrap_or_else(|| encode(position));
            let following = Some(position + 1).filter(|at| *at < batch.len());
            let prepare = lazy(move |_| *next() = following.map(encode));
            join(self.deliver(request), prepare).map(|(outcome, ())| outcome)
        };
        self.lanes.run(&lanes, write).await
    }

    /// Any request could be taken for a record, so this only connects.
    async fn check(&self) -> Result<(), WriteError> {
        let reached = self.client.reach(self.template.uri()).await;
        reached.map_err(WriteError::Unavailable)
    }

    async fn examine(&self) -> Result<Examined, WriteError> {
        self.check().await.map(|()| Examined::Ready)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: self.config.max_concurrent_requests.get() > 1
                && self.config.idempotency.strategy.is_unique_to_a_message(),
            ..SinkProfile::default()
        }
    }
}
