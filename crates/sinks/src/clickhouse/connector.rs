//! Gives ClickHouse's client its connections, with our TLS trust and our rules for proxies.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nats_sink_net::tls::Trust;
use nats_sink_net::{Dialer, Stream};

/// Older servers close a connection that has been idle for three seconds.
const LONGEST_IDLE: Duration = Duration::from_secs(2);

pub(super) fn client(trust: Trust) -> clickhouse::Client {
    let mut builder = Client::builder(TokioExecutor::new());
    let connector = Connector(Arc::new(Dialer::new(trust)));
    clickhouse::Client::with_http_client(builder.pool_idle_timeout(LONGEST_IDLE).build(connector))
}

/// A trait of this crate, so that hyper's may be implemented for it.
trait Link: Stream {}

impl<T: Stream> Link for T {}

impl Connection for Box<dyn Link> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[derive(Clone)]
struct Connector(Arc<Dialer>);

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Box<dyn Link>>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = Arc::clone(&self.0);
        Box::pin(async move {
            let stream = dialer.open(&uri).await;
            let stream = stream.map_err(|cause| io::Error::other(cause.to_string()))?;
            Ok(TokioIo::new(Box::new(stream) as Box<dyn Link>))
        })
    }
}
