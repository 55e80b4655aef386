//! Opens connections: TCP, a proxy's tunnel, TLS.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use nats_sink_model::record::Reason;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Connection, Origin};
use crate::tls::{self, Trust};

/// A connection before any HTTP is spoken on it.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Gives a driver with an HTTP client of its own our trust and our rules for proxies.
pub struct Dialer {
    trust: Trust,
    /// Made at the first use, because reading the system's certificates takes a while.
    tls: OnceLock<Result<TlsConnector, Reason>>,
    proxies: Matcher,
}

impl Dialer {
    pub fn new(trust: Trust) -> Self {
        Self {
            trust,
            tls: OnceLock::new(),
            proxies: Matcher::from_env(),
        }
    }

    /// Connects to the host of `uri`, with TLS for `https`.
    pub async fn open(&self, uri: &Uri) -> Result<Box<dyn Stream>, Reason> {
        Ok(self.stream(&Origin::of(uri)?).await?)
    }

    pub(super) async fn dial(&self, origin: &Origin) -> Result<Connection, String> {
        Connection::over(self.stream(origin).await?).await
    }

    async fn stream(&self, origin: &Origin) -> Result<Box<dyn Stream>, String> {
        if !origin.is_https {
            return Ok(Box::new(connect(origin).await?));
        }
        let tls = self.tls.get_or_init(|| connector(self.trust.clone()));
        let tls = tls.as_ref().map_err(Reason::to_string)?;
        let name = ServerName::try_from(origin.host().to_owned()).map_err(|e| e.to_string())?;
        let stream = match self.proxy_for(origin) {
            Some(proxy) => tunnel(&proxy, origin)
                .await
                .map_err(|why| format!("the proxy in HTTPS_PROXY failed: {why}"))?,
            None => connect(origin).await?,
        };
        let secured = tls.connect(name, stream).await;
        let secured = secured.map_err(|error| format!("TLS failed: {error}"))?;
        Ok(Box::new(secured))
    }

    fn proxy_for(&self, origin: &Origin) -> Option<Intercept> {
        let host = origin.host();
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            return None;
        }
        let uri: Uri = format!("https://{origin}/").parse().ok()?;
        self.proxies.intercept(&uri)
    }
}

fn connector(trust: Trust) -> Result<TlsConnector, Reason> {
    // Where a config has no setting for it, this variable is how one names a private certificate.
    let trust = match trust {
        Trust::System if std::env::var_os("SSL_CERT_FILE").is_some() => {
            Trust::File(rustls_native_certs::load_native_certs().certs)
        }
        other => other,
    };
    let config = tls::builder(trust, "the CA file")?.with_no_client_auth();
    Ok(Arc::new(config).into())
}

async fn connect(origin: &Origin) -> Result<TcpStream, String> {
    let stream = TcpStream::connect((origin.host(), origin.port())).await;
    let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    stream.map_err(|error| error.to_string())
}

pub(super) async fn tunnel(proxy: &Intercept, origin: &Origin) -> Result<TcpStream, String> {
    const LONGEST_ANSWER_BYTES: usize = 16_384;
    let address = Origin::of(proxy.uri()).ok().filter(|proxy| !proxy.is_https);
    let mut stream = connect(&address.ok_or("its URL must start with http://")?).await?;
    let target = format!("{}:{}", origin.authority.host(), origin.port());
    let login = proxy.basic_auth().and_then(|login| login.to_str().ok());
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n"));
    let login = login.unwrap_or_default();
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n");
    stream
        .write_all(request.as_bytes())
        .await
        .map_err(|error| error.to_string())?;
    // A byte at a time, so that nothing of the tunnel's own traffic is taken.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < LONGEST_ANSWER_BYTES {
        answer.push(stream.read_u8().await.map_err(|error| error.to_string())?);
    }
    let answer = String::from_utf8_lossy(&answer);
    match answer.split_whitespace().nth(1).map(str::parse::<u16>) {
        Some(Ok(200..300)) => Ok(stream),
        Some(Ok(status)) => Err(format!("it answered HTTP {status}")),
        _ => Err("its answer is not HTTP".into()),
    }
}
