//! One cache, and a connection to it that is made again after any failure.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_storage::keyed::{KeyValue, KeyedDocument, Lookup, OnDemand};
use tokio::time::{Instant, sleep, timeout};
use tonic::transport::Endpoint;
use tonic::{Code, Status};

use super::link::{Link, Put, error_of, error_of_put, unavailable, without_quotes};
use super::{CoherenceConfig, serializer, v0, v1};

const CONNECT_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Cache {
    config: CoherenceConfig,
    endpoint: Endpoint,
    link: OnDemand<Box<dyn Link>>,
    has_connected: AtomicBool,
}

impl Cache {
    pub fn new(config: &CoherenceConfig) -> Result<Self, Reason> {
        let endpoint = Endpoint::from_shared(format!("http://{}", config.address));
        Ok(Self {
            endpoint: endpoint.map_err(|_| "address is not a host and a port")?,
            config: config.clone(),
            link: OnDemand::default(),
            has_connected: AtomicBool::new(false),
        })
    }

    async fn link(&self) -> Result<Arc<Box<dyn Link>>, WriteError> {
        let made = self.connect_patiently();
        self.link.get(|link| link.is_open(), made).await
    }

    async fn connect_patiently(&self) -> Result<Box<dyn Link>, WriteError> {
        let patience = if self.has_connected.load(Ordering::Relaxed) {
            self.config.session_disconnect_seconds.seconds()
        } else {
            self.config.ready_timeout_seconds.seconds()
        };
        let deadline = Instant::now() + patience;
        loop {
            match self.in_time(self.connect()).await {
                Ok(link) => {
                    self.has_connected.store(true, Ordering::Relaxed);
                    return Ok(link);
                }
                Err(status) if is_outage(&status) && Instant::now() + CONNECT_PAUSE < deadline => {
                    sleep(CONNECT_PAUSE).await;
                }
                Err(status) => return Err(error_of(&status)),
            }
        }
    }

    async fn connect(&self) -> Result<Box<dyn Link>, Status> {
        let channel = self.endpoint.connect().await;
        let channel = channel.map_err(|cause| unavailable(&cause))?;
        match v1::SubChannel::start(&channel, &self.config).await {
            Ok(mut link) => {
                link.ensure_cache(self.config.cache_name.as_str()).await?;
                Ok(Box::new(link))
            }
            // Oracle's own client takes both as the sign of an older proxy.
            Err(status) if matches!(status.code(), Code::Unimplemented | Code::Internal) => {
                Ok(Box::new(v0::Calls::new(channel, &self.config)))
            }
            Err(status) => Err(status),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let late = |_| Status::deadline_exceeded("no answer within request_timeout_seconds");
        let limit = self.config.request_timeout_seconds.seconds();
        timeout(limit, work).await.map_err(late)?
    }

    async fn request<T>(
        &self,
        link: &Arc<Box<dyn Link>>,
        request: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let discreet = async { request.await.map_err(|status| without_quotes(&status)) };
        let answer = self.in_time(discreet).await;
        // The connection may be dead, or the cache destroyed, and only a new one mends either.
        if answer.is_err() {
            self.link.discard(link).await;
        }
        answer
    }
}

fn is_outage(status: &Status) -> bool {
    matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded)
}

#[async_trait]
impl KeyValue for Cache {
    async fn put(
        &self,
        entry: KeyedDocument<'_>,
        only_if_absent: bool,
    ) -> Result<bool, WriteError> {
        let put = Put {
            key: serializer::key(entry.key),
            value: serializer::value(&entry.document),
            ttl_ms: self.config.ttl_seconds.map_or(0, |ttl| ttl.get() * 1000),
        };
        let link = self.link().await?;
        let answer = if only_if_absent {
            self.request(&link, link.put_if_absent(put)).await
        } else {
            self.request(&link, link.put(put)).await.map(|()| true)
        };
        answer.map_err(|status| error_of_put(&status))
    }

    async fn get(&self, key: &str) -> Result<Lookup, WriteError> {
        let link = self.link().await?;
        let value = self.request(&link, link.get(serializer::key(key))).await;
        let value = value.map_err(|status| error_of(&status))?;
        Ok(value.map_or(Lookup::Nothing, |value| {
            Lookup::Document(serializer::json_of(&value).to_vec())
        }))
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.get("nats-sink-probe").await.map(drop)
    }
}
