//! An HTTP/1.1 client that keeps its connections alive and never follows a redirect.
//!
//! Its errors name the host and never the path, a header or a body, any of which may be secret.

mod connection;
mod dialer;
mod driver;
mod response;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Method, Request, Uri};
use hyper::body::Incoming;
use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::tls::Trust;
use connection::Connection;
pub use dialer::{Dialer, Stream};
pub use response::Response;

/// A firewall may forget an older connection without telling either end.
const LONGEST_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// For a whole request, from connecting to the end of the response.
    pub timeout: Duration,
    /// For requests that are allowed long, and must not spend that time on a dead connection.
    pub longest_silence: Option<Duration>,
    pub max_response_bytes: usize,
    pub trust: Trust,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(10),
            longest_silence: None,
            max_response_bytes: 65_536,
            trust: Trust::System,
        }
    }
}

/// Opens one connection for each request in flight. `https` goes through `HTTPS_PROXY`, except to
/// loopback and to the hosts in `NO_PROXY`.
#[derive(derive_more::Debug)]
#[debug("Client {{ .. }}")]
pub struct Client {
    options: ClientOptions,
    dialer: Dialer,
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    origin: Origin,
    connection: Connection,
    since: Instant,
}

#[derive(PartialEq, derive_more::Display)]
#[display("{authority}")]
struct Origin {
    is_https: bool,
    authority: Authority,
}

impl Client {
    pub fn new(options: ClientOptions) -> Self {
        Self {
            dialer: Dialer::new(options.trust.clone()),
            options,
            idle: Mutex::default(),
        }
    }

    /// Any status is `Ok`. After an error the server may or may not have acted on the request.
    ///
    /// If a kept connection ends without an answer, the request is sent once more on a new one,
    /// because a server may close an idle connection at any moment.
    pub async fn send(&self, request: &Request<Bytes>) -> Result<Response, Reason> {
        self.send_reading(request, self.options.max_response_bytes)
            .await
    }

    /// Connects, with TLS for `https`, and sends nothing.
    pub async fn reach(&self, uri: &Uri) -> Result<(), Reason> {
        let origin = Origin::of(uri)?;
        let dialled = tokio::time::timeout(self.options.timeout, self.dial(&origin)).await;
        dialled.map_err(|_| self.late(&origin))?.map(drop)
    }

    pub(crate) async fn send_reading(
        &self,
        request: &Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response, Reason> {
        let origin = Origin::of(request.uri())?;
        let started = Instant::now();
        let deadline = started + self.options.timeout;
        let begun = timeout_at(deadline, self.begin(&origin, request, started)).await;
        let (mut connection, answer) = begun.map_err(|_| self.late(&origin))??;
        let (head, body) = answer.into_parts();
        let body = match timeout_at(deadline, connection.read(body, max_bytes)).await {
            Ok(read) => read.map_err(|problem| format!("the answer of {origin} {problem}").into()),
            Err(_) => Err(self.late(&origin)),
        };
        if body.is_ok() && connection.is_open() {
            self.idle.lock().push(Idle {
                origin,
                connection,
                since: started,
            });
        }
        Ok(Response {
            status: head.status,
            headers: head.headers,
            body,
        })
    }

    async fn begin(
        &self,
        origin: &Origin,
        request: &Request<Bytes>,
        now: Instant,
    ) -> Result<(Connection, http::Response<Incoming>), Reason> {
        if let Some(mut kept) = self.take_idle(origin, now)
            && let Ok(answer) = kept.send(origin.wire_form(request)?).await
        {
            return Ok((kept, answer));
        }
        let mut connection = self.dial(origin).await?;
        match connection.send(origin.wire_form(request)?).await {
            Ok(answer) => Ok((connection, answer)),
            Err(error) => {
                Err(format!("no answer from {origin}: {}", connection.explain(&error)).into())
            }
        }
    }

    async fn dial(&self, origin: &Origin) -> Result<Connection, Reason> {
        // Boxed, so that the rare handshake does not weigh on the future of every request.
        let dialling = Box::pin(self.dialer.dial(origin));
        let dialled = match self.options.longest_silence {
            Some(limit) => tokio::time::timeout(limit, dialling)
                .await
                .unwrap_or_else(|_| Err(format!("no answer within {limit:?}"))),
            None => dialling.await,
        };
        let mut connection = dialled.map_err(|why| format!("cannot connect to {origin}: {why}"))?;
        connection.end_after_silence(self.options.longest_silence);
        Ok(connection)
    }

    /// Also drops the kept connections, because what silenced one has probably silenced them all.
    fn late(&self, origin: &Origin) -> Reason {
        let mut idle = self.idle.lock();
        idle.retain(|kept| kept.origin != *origin);
        format!("{origin} did not answer within {:?}", self.options.timeout).into()
    }

    fn take_idle(&self, origin: &Origin, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|kept| now.duration_since(kept.since) < LONGEST_IDLE);
        let newest = idle.iter().rposition(|kept| kept.origin == *origin)?;
        Some(idle.remove(newest).connection)
    }
}

impl Origin {
    fn of(uri: &Uri) -> Result<Self, Reason> {
        let is_https = uri.scheme() == Some(&Scheme::HTTPS);
        match uri.authority() {
            Some(authority) if authority.as_str().contains('@') => {
                Err("a URL must not hold a user name or a password".into())
            }
            Some(authority) if is_https || uri.scheme() == Some(&Scheme::HTTP) => Ok(Self {
                is_https,
                authority: authority.clone(),
            }),
            _ => Err("a URL must start with https:// or http://".into()),
        }
    }

    /// Without the brackets of an IPv6 address.
    fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    fn port(&self) -> u16 {
        let usual = if self.is_https { 443 } else { 80 };
        self.authority.port_u16().unwrap_or(usual)
    }

    /// The request with only its path as the target, and the host in a header.
    fn wire_form(&self, request: &Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        let mut wire = request.clone();
        let target = request.uri().path_and_query().cloned();
        *wire.uri_mut() = target.map(Uri::from).unwrap_or_default();
        if !wire.headers().contains_key(HOST) {
            let host = HeaderValue::from_str(self.authority.as_str()).map_err(Reason::new)?;
            wire.headers_mut().insert(HOST, host);
        }
        if wire.body().is_empty() && matches!(*wire.method(), Method::POST | Method::PUT) {
            wire.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        Ok(wire)
    }
}

/// A header value that `Debug` hides. `source` says where the text came from, for the error.
///
/// Padding is dropped, because a secret that is read from a file often ends in a newline.
pub fn secret_header(text: &str, source: &str) -> Result<HeaderValue, Reason> {
    let mut value = HeaderValue::from_str(text.trim())
        .map_err(|_| format!("{source} holds a character that an HTTP header cannot carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let texts: Vec<_> = causes.map(ToString::to_string).collect();
    texts.join(": ")
}
