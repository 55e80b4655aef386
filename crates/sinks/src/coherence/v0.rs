//! Version 0 of the protocol: one gRPC call for each request.

use bytes::Bytes;
use nats_sink_model::sink::async_trait;
use prost::Message;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use super::CoherenceConfig;
use super::link::{Link, OptionalValue, Put, client};
use super::serializer::FORMAT;

/// `PutRequest` and `PutIfAbsentRequest`, and `GetRequest` without the last two fields.
#[derive(Message)]
struct CacheRequest {
    #[prost(string, tag = "1")]
    scope: String,
    #[prost(string, tag = "2")]
    cache: String,
    #[prost(string, tag = "3")]
    format: String,
    #[prost(bytes = "bytes", tag = "4")]
    key: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    value: Bytes,
    #[prost(int64, tag = "6")]
    ttl: i64,
}

pub(super) struct Calls {
    channel: Channel,
    scope: String,
    cache: String,
}

impl Calls {
    pub fn new(channel: Channel, config: &CoherenceConfig) -> Self {
        Self {
            channel,
            scope: config.scope.to_string(),
            cache: config.cache_name.to_string(),
        }
    }

    async fn call<R>(&self, path: &'static str, put: Put) -> Result<R, Status>
    where
        R: Message + Default + 'static,
    {
        let request = Request::new(CacheRequest {
            scope: self.scope.clone(),
            cache: self.cache.clone(),
            format: FORMAT.to_owned(),
            key: put.key,
            value: put.value,
            ttl: put.ttl_ms,
        });
        let mut client = client(&self.channel).await?;
        let path = PathAndQuery::from_static(path);
        let response = client.unary(request, path, ProstCodec::default()).await?;
        Ok(response.into_inner())
    }
}

#[async_trait]
impl Link for Calls {
    async fn put(&self, put: Put) -> Result<(), Status> {
        let _before: Bytes = self.call("/coherence.NamedCacheService/put", put).await?;
        Ok(())
    }

    async fn put_if_absent(&self, put: Put) -> Result<bool, Status> {
        let path = "/coherence.NamedCacheService/putIfAbsent";
        Ok(self.call::<Bytes>(path, put).await?.is_empty())
    }

    async fn get(&self, key: Bytes) -> Result<Option<Bytes>, Status> {
        let only_key = Put {
            key,
            value: Bytes::new(),
            ttl_ms: 0,
        };
        let path = "/coherence.NamedCacheService/get";
        Ok(self.call::<OptionalValue>(path, only_key).await?.into())
    }
}
