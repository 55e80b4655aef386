//! A second connection, which only listens, and reads whatever the server passes on.
//!
//! The server stores subjects and headers on which async-nats drops its connection. The test
//! `the_client_library_still_cannot_read_them` tells when that is no longer so.

mod frames;
mod incoming;
mod transport;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::BytesMut;
use nats_sink_model::record::Reason;
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use zeroize::Zeroizing;

pub use frames::Frame;
pub use incoming::Incoming;

use self::frames::SUBSCRIPTION;
use self::transport::Transport;
use super::login::Login;
use super::monitor::Monitor;
use super::routes::Target;
use super::{NatsConfig, tls};

/// The first connection can be well while this one is dead, so it is watched closely.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const MOST_UNANSWERED_PINGS: u32 = 2;

/// What it takes to connect as the client does.
pub(super) struct Access {
    pub config: NatsConfig,
    pub login: Arc<Login>,
    pub tls: Option<ClientConfig>,
    pub monitor: Arc<Monitor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Greeting {
    tls_required: bool,
    nonce: String,
}

impl Access {
    pub async fn connect(&self, target: &Target) -> Result<TolerantReader, Reason> {
        let patience = self.config.connect_timeout_seconds.seconds();
        let mut failure = Reason::from("there is no name to check its certificate against");
        for name in &target.tls_names {
            match timeout(patience, self.attempt(target, name)).await {
                Ok(Ok(reader)) => return Ok(reader),
                Ok(Err(reason)) => failure = reason,
                Err(_) => failure = "no answer within nats.connect_timeout_seconds".into(),
            }
        }
        Err(failure)
    }

    async fn attempt(&self, target: &Target, tls_name: &str) -> Result<TolerantReader, Reason> {
        let server = &target.server;
        let wants_tls = self.config.requires_tls() || matches!(server.scheme(), "tls" | "wss");
        let mut transport = Transport::dial(server).await?;
        let begins_with_tls = self.config.tls_first || (server.is_websocket() && wants_tls);
        if begins_with_tls {
            transport = transport.secure(self.tls()?, tls_name).await?;
        }
        if server.is_websocket() {
            transport = transport.upgrade(server, &self.config).await?;
        }
        let mut reader = TolerantReader {
            transport,
            buffer: BytesMut::new(),
            early: VecDeque::new(),
            unanswered_pings: 0,
            monitor: self.monitor.clone(),
        };
        let Frame::Info(greeting) = reader.frame().await? else {
            return Err("it does not greet us as a NATS server does".into());
        };
        let greeting: Greeting = serde_json::from_slice(&greeting).map_err(Reason::new)?;
        let is_secured = !server.is_websocket() && (wants_tls || greeting.tls_required);
        if is_secured && !begins_with_tls {
            // Whatever followed the greeting came unprotected.
            reader.buffer.clear();
            reader.transport = reader.transport.secure(self.tls()?, tls_name).await?;
        }
        let introduction = self.introduction(&greeting, is_secured).await?;
        reader.command(&introduction).await?;
        Ok(reader)
    }

    fn tls(&self) -> Result<ClientConfig, Reason> {
        self.tls.clone().map_or_else(tls::system_config, Ok)
    }

    async fn introduction(
        &self,
        greeting: &Greeting,
        is_secured: bool,
    ) -> Result<Zeroizing<String>, Reason> {
        let auth = self.login.answer(greeting.nonce.as_bytes()).await?;
        let options = json!({
            "verbose": false, "pedantic": false, "headers": true, "protocol": 1,
            "lang": "rust", "version": env!("CARGO_PKG_VERSION"), "tls_required": is_secured,
            "name": self.config.name.as_deref(),
            "user": auth.username, "pass": auth.password, "auth_token": auth.token,
            "jwt": auth.jwt, "nkey": auth.nkey,
            "sig": auth.signature.map(|signature| URL_SAFE_NO_PAD.encode(signature)),
        });
        Ok(Zeroizing::new(format!("CONNECT {options}")))
    }
}

/// It has one subscription, and does not reconnect: after an error it is of no more use.
pub(crate) struct TolerantReader {
    transport: Transport,
    buffer: BytesMut,
    /// What arrived while a command waited for its answer.
    early: VecDeque<Incoming>,
    unanswered_pings: u32,
    monitor: Arc<Monitor>,
}

impl TolerantReader {
    pub async fn subscribe(&mut self, subject: &str, group: Option<&str>) -> Result<(), Reason> {
        let group = group.unwrap_or_default();
        self.command(&format!("SUB {subject} {group} {SUBSCRIPTION}"))
            .await
    }

    /// What the server had sent by then stays for [`next_ready`](Self::next_ready).
    pub async fn unsubscribe(&mut self) -> Result<(), Reason> {
        self.command(&format!("UNSUB {SUBSCRIPTION}")).await
    }

    pub fn next_ready(&mut self) -> Option<Incoming> {
        self.early.pop_front()
    }

    /// Loses no message if it is cancelled.
    pub async fn next(&mut self) -> Result<Incoming, Reason> {
        loop {
            if let Some(message) = self.next_ready() {
                return Ok(message);
            }
            self.handle_frame().await?;
        }
    }

    /// Returns once the server has handled it.
    async fn command(&mut self, line: &str) -> Result<(), Reason> {
        self.transport.send(line.as_bytes()).await?;
        self.transport.send(b"\r\n").await?;
        self.ping().await?;
        let mut refusal = None;
        while self.unanswered_pings > 0 {
            match self.handle_frame().await {
                Ok(said) => refusal = said.or(refusal),
                Err(reason) => return Err(refusal.unwrap_or(reason)),
            }
        }
        Ok(())
    }

    async fn ping(&mut self) -> Result<(), Reason> {
        self.unanswered_pings += 1;
        self.transport.send(b"PING\r\n").await
    }

    /// Returns the server's complaint, if the frame is one.
    async fn handle_frame(&mut self) -> Result<Option<Reason>, Reason> {
        match self.frame().await? {
            Frame::Message(message) => self.early.push_back(message),
            Frame::Ping => self.transport.send(b"PONG\r\n").await?,
            Frame::Pong => self.unanswered_pings = self.unanswered_pings.saturating_sub(1),
            Frame::Error(text) => {
                self.monitor.server_error(&text);
                return Ok(Some(format!("the server said: {text}").into()));
            }
            Frame::Info(_) | Frame::Ok => {}
        }
        Ok(None)
    }

    async fn frame(&mut self) -> Result<Frame, Reason> {
        loop {
            if let Some(frame) = Frame::take(&mut self.buffer)? {
                return Ok(frame);
            }
            match timeout(PING_INTERVAL, self.transport.receive(&mut self.buffer)).await {
                Ok(received) => received?,
                Err(_) if self.unanswered_pings < MOST_UNANSWERED_PINGS => self.ping().await?,
                Err(_) => return Err("the server does not answer".into()),
            }
        }
    }
}
