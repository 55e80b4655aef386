//! Bytes to and from a server: over TCP or TLS, bare or in WebSocket frames.

use std::sync::Arc;

use async_nats::ServerAddr;
use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt};
use http::{HeaderName, HeaderValue};
use nats_sink_model::record::Reason;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_websockets::{ClientBuilder, Limits, Message, WebSocketStream};

use crate::connection::{NatsConfig, tunnel};

const READ_BYTES: usize = 64 << 10;
const HUNG_UP: &str = "the server hung up";

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

pub(super) enum Transport {
    Bare(Box<dyn Socket>),
    Framed(Box<WebSocketStream<Box<dyn Socket>>>),
}

impl Transport {
    pub async fn dial(server: &ServerAddr) -> Result<Self, Reason> {
        let socket = TcpStream::connect((server.host(), server.port())).await;
        let socket = socket.map_err(Reason::new)?;
        socket.set_nodelay(true).map_err(Reason::new)?;
        Ok(Self::Bare(Box::new(socket)))
    }

    fn into_socket(self) -> Result<Box<dyn Socket>, Reason> {
        match self {
            Self::Bare(socket) => Ok(socket),
            Self::Framed(_) => Err("nothing can be layered on a WebSocket".into()),
        }
    }

    pub async fn secure(self, tls: ClientConfig, name: &str) -> Result<Self, Reason> {
        let name = ServerName::try_from(name.to_owned()).map_err(Reason::new)?;
        let secured = TlsConnector::from(Arc::new(tls)).connect(name, self.into_socket()?);
        Ok(Self::Bare(Box::new(secured.await.map_err(Reason::new)?)))
    }

    pub async fn upgrade(self, server: &ServerAddr, config: &NatsConfig) -> Result<Self, Reason> {
        let url = server.clone().into_inner();
        let builder = ClientBuilder::new().limits(Limits::unlimited());
        let mut builder = builder.uri(url.as_str()).map_err(Reason::new)?;
        for (name, value) in tunnel::handshake_headers(config)? {
            let name = HeaderName::try_from(name).map_err(Reason::new)?;
            let value = HeaderValue::from_bytes(value.expose().as_bytes()).map_err(Reason::new)?;
            builder = builder.add_header(name, value).map_err(Reason::new)?;
        }
        let upgraded = builder.connect_on(self.into_socket()?).await;
        Ok(Self::Framed(Box::new(upgraded.map_err(Reason::new)?.0)))
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Reason> {
        match self {
            Self::Bare(socket) => {
                socket.write_all(bytes).await.map_err(Reason::new)?;
                socket.flush().await.map_err(Reason::new)
            }
            Self::Framed(frames) => {
                let sent = frames.send(Message::binary(bytes.to_vec()));
                sent.await.map_err(Reason::new)
            }
        }
    }

    /// Adds what comes next to `buffer`. Loses nothing if it is cancelled.
    pub async fn receive(&mut self, buffer: &mut BytesMut) -> Result<(), Reason> {
        match self {
            Self::Bare(socket) => {
                if buffer.capacity() - buffer.len() < READ_BYTES / 16 {
                    buffer.reserve(READ_BYTES);
                }
                match socket.read_buf(buffer).await.map_err(Reason::new)? {
                    0 => Err(HUNG_UP.into()),
                    _ => Ok(()),
                }
            }
            Self::Framed(frames) => {
                let frame = frames.next().await.ok_or(HUNG_UP)?.map_err(Reason::new)?;
                if frame.is_binary() || frame.is_text() {
                    buffer.extend_from_slice(frame.as_payload());
                }
                Ok(())
            }
        }
    }
}
