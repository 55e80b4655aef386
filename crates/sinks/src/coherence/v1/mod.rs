//! Version 1 of the protocol: all requests share one two-way stream, and ids match the answers.

mod messages;

use std::collections::HashMap;

use bytes::Bytes;
use futures_util::stream;
use nats_sink_model::sink::async_trait;
use tokio::sync::{mpsc, oneshot};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::CoherenceConfig;
use super::link::{Link, OptionalValue, Put, client};
use super::serializer::FORMAT;
use messages::*;

const PATH: &str = "/coherence.proxy.v1.ProxyService/subChannel";
const BYTES_VALUE: &str = "google.protobuf.BytesValue";
/// Zero is for events.
const INIT_ID: i64 = 1;

/// Gets the last message before a request's `complete`.
type Waiter = oneshot::Sender<Result<Option<Any>, Status>>;

/// Dropping it ends the stream.
pub(super) struct SubChannel {
    requests: mpsc::UnboundedSender<(Any, Waiter)>,
    cache_id: Option<i32>,
}

impl SubChannel {
    pub async fn start(channel: &Channel, config: &CoherenceConfig) -> Result<Self, Status> {
        let (outgoing, mut queue) = mpsc::unbounded_channel();
        let init = ProxyRequest {
            id: INIT_ID,
            init: Some(InitRequest {
                scope: config.scope.to_string(),
                format: FORMAT.to_owned(),
                protocol: "CacheService".to_owned(),
                protocol_version: 1,
                supported_protocol_version: 1,
                heartbeat: Some(0),
            }),
            message: None,
        };
        outgoing.send(init).map_err(|_| ended())?;
        let body = Request::new(stream::poll_fn(move |context| queue.poll_recv(context)));
        let (mut client, path) = (client(channel).await?, PathAndQuery::from_static(PATH));
        let response = client.streaming(body, path, ProstCodec::default()).await?;
        let mut incoming: Streaming<ProxyResponse> = response.into_inner();
        let greeting = incoming.message().await?.ok_or_else(ended)?;
        if greeting.init.is_none() {
            let complaint = greeting.error.unwrap_or_default();
            return Err(Status::failed_precondition(complaint.message));
        }
        let (requests, asked) = mpsc::unbounded_channel();
        tokio::spawn(exchange(asked, outgoing, incoming));
        Ok(Self {
            requests,
            cache_id: None,
        })
    }

    pub async fn ensure_cache(&mut self, name: &str) -> Result<(), Status> {
        let cache = name.to_owned();
        let request = EnsureCacheRequest { cache };
        let request = Any::pack("coherence.cache.v1.EnsureCacheRequest", &request);
        self.cache_id = Some(self.ask(Operation::EnsureCache, request).await?.cache_id);
        Ok(())
    }

    async fn ask(&self, operation: Operation, message: Any) -> Result<NamedCacheResponse, Status> {
        let request = NamedCacheRequest {
            operation: operation as i32,
            cache_id: self.cache_id,
            message: Some(message),
        };
        let request = Any::pack("coherence.cache.v1.NamedCacheRequest", &request);
        let (waiter, answer) = oneshot::channel();
        self.requests.send((request, waiter)).map_err(|_| ended())?;
        let answer = answer.await.map_err(|_| ended())??;
        Any::unpack(answer, "coherence.cache.v1.NamedCacheResponse")
    }

    async fn send(&self, operation: Operation, put: Put) -> Result<NamedCacheResponse, Status> {
        let request = PutRequest {
            key: put.key,
            value: put.value,
            ttl: Some(put.ttl_ms),
        };
        let request = Any::pack("coherence.cache.v1.PutRequest", &request);
        self.ask(operation, request).await
    }
}

#[async_trait]
impl Link for SubChannel {
    async fn put(&self, put: Put) -> Result<(), Status> {
        self.send(Operation::Put, put).await.map(drop)
    }

    async fn put_if_absent(&self, put: Put) -> Result<bool, Status> {
        let response = self.send(Operation::PutIfAbsent, put.clone()).await?;
        let is_stored = Any::unpack::<Bytes>(response.message, BYTES_VALUE)?.is_empty();
        // The proxy's `onPutIfAbsent` does not read the ttl of this version's request.
        if is_stored && put.ttl_ms > 0 {
            self.put(put).await?;
        }
        Ok(is_stored)
    }

    async fn get(&self, key: Bytes) -> Result<Option<Bytes>, Status> {
        let found = self.ask(Operation::Get, Any::pack(BYTES_VALUE, &key));
        let type_name = "coherence.common.v1.OptionalValue";
        Ok(Any::unpack::<OptionalValue>(found.await?.message, type_name)?.into())
    }

    fn is_open(&self) -> bool {
        !self.requests.is_closed()
    }
}

/// Numbers the requests and hands out the answers, until either side ends.
async fn exchange(
    mut asked: mpsc::UnboundedReceiver<(Any, Waiter)>,
    outgoing: mpsc::UnboundedSender<ProxyRequest>,
    mut incoming: Streaming<ProxyResponse>,
) {
    let (mut pending, mut id) = (HashMap::new(), INIT_ID);
    let end = loop {
        tokio::select! {
            next = asked.recv() => {
                let Some((message, waiter)) = next else { return };
                id += 1;
                pending.insert(id, (waiter, None));
                let request = ProxyRequest { id, init: None, message: Some(message) };
                // If the stream is gone, reading it says why.
                drop(outgoing.send(request));
            }
            response = incoming.message() => match response {
                Ok(Some(response)) => hand_out(response, &mut pending),
                Ok(None) => break ended(),
                Err(status) => break status,
            },
        }
    };
    asked.close();
    for (waiter, _) in pending.into_values() {
        drop(waiter.send(Err(end.clone())));
    }
}

fn hand_out(response: ProxyResponse, pending: &mut HashMap<i64, (Waiter, Option<Any>)>) {
    let Some((waiter, last)) = pending.remove(&response.id) else {
        return;
    };
    match (response.error, response.complete) {
        (Some(error), _) => drop(waiter.send(Err(Status::unknown(error.message)))),
        (None, Some(())) => drop(waiter.send(Ok(last))),
        (None, None) => drop(pending.insert(response.id, (waiter, response.message.or(last)))),
    }
}

fn ended() -> Status {
    Status::unavailable("the proxy ended the stream")
}
