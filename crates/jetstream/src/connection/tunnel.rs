//! Adds the user's headers to the WebSocket handshake, which async-nats cannot do.
//!
//! The client dials a loopback port. We rewrite its upgrade request, pass it to the real server,
//! and from then on only copy bytes. The port is open to every process on the machine, so the
//! request must be for a random path that only our client knows.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_nats::ServerAddr;
use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use url::{Position, Url};
use zeroize::Zeroizing;

use super::NatsConfig;
use super::config::Hidden;

/// Our client sends its request at once, and it is about 200 bytes.
const REQUEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_REQUEST_BYTES: usize = 2048;
const COPY_BUFFER_BYTES: usize = 64 * 1024;

/// The configured headers, with their values, some of which come from the environment.
pub(super) fn handshake_headers(config: &NatsConfig) -> Result<Vec<(String, Secret)>, Reason> {
    let mut headers = Vec::new();
    for (name, Hidden(value)) in config.websocket_headers.iter() {
        headers.push((name.to_string(), Secret::new(value.to_string())));
    }
    for (name, Hidden(variable)) in config.websocket_headers_env.iter() {
        let field = format!("nats.websocket_headers_env.{name}");
        let value = variable.secret(&field)?;
        // A secret that came from a file often ends in a line break.
        let value = value.expose().trim();
        if value.contains(|character: char| character.is_ascii_control()) {
            return Err(format!("the variable that {field} names must hold one line").into());
        }
        headers.push((name.to_string(), Secret::new(value.into())));
    }
    Ok(headers)
}

pub(super) struct Tunnel {
    pub entrance: ServerAddr,
    exit: Arc<Exit>,
}

struct Exit {
    secret_path: String,
    server: ServerAddr,
    /// The request line, the host and the user's headers.
    request_start: Secret,
    tls: Option<TlsConnector>,
    error: Mutex<Option<String>>,
}

impl Tunnel {
    pub async fn open(
        server: &ServerAddr,
        headers: &[(String, Secret)],
        tls: Option<&ClientConfig>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, Reason> {
        let failed = |error| format!("cannot open a loopback port for WebSocket headers: {error}");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(failed)?;
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| "the system gives no random numbers")?;
        let secret_path = format!("/{}", hex::encode(random));
        let entrance = format!(
            "ws://{}{secret_path}",
            listener.local_addr().map_err(failed)?
        );
        let exit = Arc::new(Exit {
            secret_path,
            server: server.clone(),
            request_start: request_start(&server.clone().into_inner(), headers),
            tls: tls.map(|tls| Arc::new(tls.clone()).into()),
            error: Mutex::default(),
        });
        tasks.spawn(exit.clone().serve(listener));
        let entrance = entrance.parse().map_err(failed)?;
        Ok(Self { entrance, exit })
    }

    /// What last went wrong on the way to the server.
    pub fn take_error(&self) -> Option<String> {
        self.exit.replace_error(None)
    }
}

fn request_start(url: &Url, headers: &[(String, Secret)]) -> Secret {
    let target = &url[Position::BeforePath..Position::AfterQuery];
    let host = &url[Position::BeforeHost..Position::AfterPort];
    let mut start = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n");
    for (name, value) in headers {
        start.extend([name, ": ", value.expose(), "\r\n"]);
    }
    Secret::new(start)
}

impl Exit {
    fn replace_error(&self, error: Option<String>) -> Option<String> {
        let mut last = self.error.lock();
        std::mem::replace(&mut last, error)
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut callers = JoinSet::new();
        let mut passage = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((caller, _)) => {
                        callers.spawn(tokio::time::timeout(REQUEST_WAIT, self.clone().admit(caller)));
                    }
                    // Out of file descriptors, which may pass.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                Some(admitted) = callers.join_next() => {
                    if let Ok(Ok(Some((client, request)))) = admitted {
                        // The client has one connection at a time, so it has given up the last.
                        passage.shutdown().await;
                        passage.spawn(self.clone().pass(client, request));
                    }
                }
            }
        }
    }

    /// The request to send on, if the caller is our client.
    async fn admit(
        self: Arc<Self>,
        mut caller: TcpStream,
    ) -> Option<(TcpStream, Zeroizing<Vec<u8>>)> {
        let mut received = Vec::new();
        while !received.ends_with(b"\r\n\r\n") {
            let count = caller.read_buf(&mut received).await.ok()?;
            if count == 0 || received.len() > LONGEST_REQUEST_BYTES {
                return None;
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&received).ok()?;
        let (path, expected) = (parsed.path?.as_bytes(), self.secret_path.as_bytes());
        aws_lc_rs::constant_time::verify_slices_are_equal(path, expected).ok()?;

        let mut request = Zeroizing::new(self.request_start.expose().as_bytes().to_vec());
        for header in parsed.headers.iter() {
            if !header.name.eq_ignore_ascii_case("host") {
                request.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        request.extend(b"\r\n");
        Some((caller, request))
    }

    async fn pass(self: Arc<Self>, mut client: TcpStream, request: Zeroizing<Vec<u8>>) {
        self.replace_error(None);
        // The client is hung up on only after this, so that the error is there when it is asked for.
        if let Err(error) = self.reach_server(&mut client, &request).await {
            self.replace_error(Some(error.to_string()));
        }
    }

    async fn reach_server(&self, client: &mut TcpStream, request: &[u8]) -> io::Result<()> {
        let server = TcpStream::connect((self.server.host(), self.server.port())).await?;
        server.set_nodelay(true)?;
        client.set_nodelay(true)?;
        let Some(tls) = &self.tls else {
            return relay(client, server, request).await;
        };
        let name = ServerName::try_from(self.server.host().to_owned()).map_err(io::Error::other)?;
        relay(client, tls.connect(name, server).await?, request).await
    }
}

async fn relay(
    client: &mut TcpStream,
    mut server: impl AsyncRead + AsyncWrite + Unpin,
    request: &[u8],
) -> io::Result<()> {
    server.write_all(request).await?;
    server.flush().await?;
    // Once the server has answered, the client can tell what is wrong better than we can.
    let first_byte = server.read_u8().await?;
    client.write_u8(first_byte).await?;
    let size = COPY_BUFFER_BYTES;
    let _ = tokio::io::copy_bidirectional_with_sizes(client, &mut server, size, size).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_request_for_the_secret_path_is_passed_on() {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("ws://{}", server.local_addr().unwrap())
            .parse()
            .unwrap();
        let (headers, mut tasks) = ([("X-A".into(), Secret::new("b".into()))], JoinSet::new());
        let tunnel = Tunnel::open(&url, &headers, None, &mut tasks)
            .await
            .unwrap();
        let call = async |path: &str, mark: &str| {
            let entrance = (Ipv4Addr::LOCALHOST, tunnel.entrance.port());
            let mut caller = TcpStream::connect(entrance).await.unwrap();
            let request = format!("GET {path} HTTP/1.1\r\nHost: a\r\nX-Mark: {mark}\r\n\r\n");
            caller.write_all(request.as_bytes()).await.unwrap();
            caller
        };

        let mut outsider = call("/", "outsider").await;
        let hung_up = tokio::time::timeout(Duration::from_secs(60), outsider.read_u8());
        assert!(hung_up.await.unwrap().is_err());
        let _ours = call(&tunnel.exit.secret_path, "ours").await;
        let mut first_request = Vec::with_capacity(1024);
        let (mut passed, _) = server.accept().await.unwrap();
        passed.read_buf(&mut first_request).await.unwrap();
        assert!(first_request.ends_with(b"X-A: b\r\nX-Mark: ours\r\n\r\n"));
    }
}
