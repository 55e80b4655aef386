//! Sends one request for each record, and reads its status as an outcome.

use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, SinkProfile, WriteError, async_trait};
use nats_sink_net::endpoint::{Retrier, Retryable};
use nats_sink_net::http::Request;
use nats_sink_net::{Bytes, Client, ClientOptions};
use nats_sink_storage::document::USUAL_OVERHEAD_BYTES;
use nats_sink_storage::encode_ahead::EncodeAhead;
use nats_sink_storage::keyed::{BodyFormat, Lanes};

use super::HttpConfig;
use super::request::{Encoded, Encoder};
use super::status::Verdict;

/// Each request holds a copy of its payload, so the rest of a batch is encoded as it is sent.
const MOST_BYTES_AHEAD: usize = 4 << 20;

pub(super) struct HttpSink {
    config: HttpConfig,
    encoder: Arc<Encoder>,
    ahead: EncodeAhead<Encoded>,
    client: Client,
    retrier: Retrier,
    lanes: Lanes,
}

impl HttpSink {
    pub fn new(config: &HttpConfig) -> Result<Self, Reason> {
        if let Some(problem) = config.redirect_as_success() {
            return Err(format!("success_statuses {problem}").into());
        }
        let encoder = Arc::new(Encoder::new(config)?);
        Ok(Self {
            encoder: Arc::clone(&encoder),
            ahead: EncodeAhead::new(move |record, _| encoder.request(record)),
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

    async fn deliver(&self, request: &Encoded) -> Outcome {
        let request = match request {
            Ok(request) => request,
            Err(rejection) => return Outcome::Rejected(rejection.clone()),
        };
        let delivered = self.retrier.run(|| self.attempt(request)).await;
        delivered.unwrap_or_else(|Undelivered(outcome)| outcome)
    }

    async fn attempt(&self, request: &Request<Bytes>) -> Result<Outcome, Retryable<Undelivered>> {
        let response = self.client.send(request).await?;
        let (status, retry_after) = (response.status.as_u16(), response.retry_after());
        let answered =
            |advice| Reason::from(format!("the endpoint answered HTTP {status}{advice}"));
        let refusal = || Rejection::new(ErrorType::PermanentSink, answered(""));
        let again = |outcome| Retryable {
            reason: Undelivered(outcome),
            retry_after,
        };
        match self.config.verdict(status) {
            Verdict::Stored => Ok(Outcome::Stored),
            Verdict::Rejected => Ok(Outcome::Rejected(refusal())),
            Verdict::Unexplained if retry_after.is_none() => Ok(Outcome::Suspect(refusal())),
            Verdict::Crashed if retry_after.is_none() => Err(again(Outcome::Suspect(refusal()))),
            // An endpoint that says when to come back does not blame the message.
            Verdict::TryAgain | Verdict::Crashed | Verdict::Unexplained => {
                Err(again(Outcome::Retry(answered(""))))
            }
            Verdict::EndpointsFault(advice) => {
                self.retrier.note(retry_after);
                Ok(Outcome::Retry(answered(advice)))
            }
        }
    }
}

/// The outcome of a request once its retries are spent.
struct Undelivered(Outcome);

impl From<Reason> for Undelivered {
    fn from(reason: Reason) -> Self {
        Self(Outcome::Retry(reason))
    }
}

#[async_trait]
impl Sink for HttpSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let encoded_ahead = self.ahead.ready(batch).await;
        let keys: Vec<_> = batch.iter().map(|it| self.encoder.key(it).ok()?).collect();
        let keys: Vec<_> = keys.iter().map(Option::as_deref).collect();
        let write = async |position: usize| match encoded_ahead.get(position) {
            Some(request) => self.deliver(request).await,
            None => self.deliver(&self.encoder.request(&batch[position])).await,
        };
        self.lanes.run(&keys, write).await
    }

    fn encode_ahead(&self, mut next: Vec<Arc<Record>>) {
        let mut bytes = 0;
        let fitting = next.iter().take_while(|record| {
            bytes += USUAL_OVERHEAD_BYTES + record.payload().len();
            bytes <= MOST_BYTES_AHEAD
        });
        let count = fitting.count();
        let rest = next.split_off(count);
        if !rest.is_empty() && self.config.body_format == BodyFormat::Envelope {
            // The digest is most of the work on a large envelope, and the payload remembers it.
            tokio::task::spawn_blocking(move || {
                for record in rest {
                    record.payload().sha256();
                }
            });
        }
        self.ahead.begin(next);
    }

    /// Any request could be taken for a record, so this only connects.
    async fn check(&self) -> Result<(), WriteError> {
        let reached = self.client.reach(self.encoder.uri()).await;
        reached.map_err(WriteError::Unavailable)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        self.check().await.map(|()| CheckOutcome::Ready)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: self.config.max_concurrent_requests.get() > 1
                && self.config.idempotency.strategy.is_unique_to_a_message(),
            ..SinkProfile::default()
        }
    }
}
