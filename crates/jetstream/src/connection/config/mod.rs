//! The `nats` section of the config.

mod context;
mod headers;
mod names;
mod server_url;

use nats_sink_model::config::setting::UpperEnvName;
use nats_sink_model::config::{
    EMPTY_LIST, EnvName, Int, NULL, REDACTED, Reader, Secret, Setting, empty_object,
};
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::section;

pub use context::{Context, ContextError, ContextName};
pub use headers::{HeaderText, WebsocketHeaders};
pub use names::{FilePath, InboxPrefix, JetStreamName};
pub use server_url::ServerUrl;

section! {
    /// Where to connect, how to log in, and what to consume.
    pub struct NatsConfig {
        /// A context that `nats context` has saved. It gives the servers, the login and the TLS
        /// files that are left out here. Not in nats-sinks.
        context: Option<ContextName> = NULL,
        /// The server, as a `nats://`, `tls://`, `ws://` or `wss://` URL with no credentials in it.
        url: ServerUrl = "nats://localhost:4222",
        /// Several servers of one cluster, used instead of `url`. All or none must be WebSocket.
        urls: Vec<ServerUrl> = EMPTY_LIST,
        /// The stream to read.
        stream: JetStreamName,
        /// The name of the durable consumer.
        consumer: String,
        /// The subjects to read, such as `orders.*`.
        subject: SubjectPattern,
        /// Whether the server remembers our position between runs.
        durable: bool = true,
        /// The name under which the server lists this connection.
        name: Option<String> = NULL,
        /// The user to log in as. Needs `password` or `password_env`.
        user: Option<String> = NULL,
        /// The user's password. Prefer `password_env`.
        password: Option<Secret> = NULL,
        /// The environment variable that holds the user's password.
        password_env: Option<Hidden<EnvName>> = NULL,
        /// A token to log in with. Prefer `token_env`.
        token: Option<Secret> = NULL,
        /// The environment variable that holds the token.
        token_env: Option<Hidden<EnvName>> = NULL,
        /// A credentials file with a user JWT and its seed. It is read again on each reconnect.
        creds_file: Option<Hidden<FilePath>> = NULL,
        /// A file with a user's NKEY seed. It is read again on each reconnect.
        nkey_seed_file: Option<Hidden<FilePath>> = NULL,
        /// PEM certificates to trust instead of the system's: a private CA, or the server's own
        /// self-signed certificate. Setting it makes TLS mandatory.
        tls_ca_file: Option<FilePath> = NULL,
        /// Our certificate chain for mutual TLS, in PEM. Setting it makes TLS mandatory.
        tls_cert_file: Option<Hidden<FilePath>> = NULL,
        /// The key of `tls_cert_file`, unless that file holds it too.
        tls_key_file: Option<Hidden<FilePath>> = NULL,
        /// Whether to check the server's certificate and name.
        tls_verify: bool = true,
        /// Whether TLS begins before the server's greeting, as a server with `handshake_first`
        /// needs. Setting it makes TLS mandatory. Not in nats-sinks.
        tls_first: bool = false,
        /// Up to 32 headers for the WebSocket handshake, by name. Not for secrets.
        websocket_headers: WebsocketHeaders<HeaderText> = empty_object(),
        /// Up to 32 more, each with the environment variable that holds its value.
        websocket_headers_env: WebsocketHeaders<UpperEnvName> = empty_object(),
        /// Asks the server not to send this connection what it publishes itself.
        no_echo: bool = false,
        /// Whether to wait for a server that is down, at the start or later.
        allow_reconnect: bool = true,
        /// The time allowed for one attempt to connect and log in.
        connect_timeout_seconds: Int<1, 300> = 2,
        /// The time between two attempts on the same server.
        reconnect_time_wait_seconds: Int<0, 3600> = 2,
        /// How often each server is tried in one outage before the worker exits. -1 is for ever.
        max_reconnect_attempts: Int<-1, 1_000_000> = 60,
        /// A silent link is given up after this, times one more than `max_outstanding_pings`.
        ping_interval_seconds: Int<1, 3600> = 120,
        /// How many ping intervals may pass with no answer.
        max_outstanding_pings: Int<1, 100> = 2,
        /// The size of the queue of ACKs and requests that wait to be sent, each counted as 1 KiB.
        pending_size_bytes: Int<1024, 1_073_741_824> = 2_097_152,
        /// How long a worker that is stopping may take to finish its writes and send its ACKs.
        drain_timeout_seconds: Int<1, 3600> = 30,
        /// The JetStream domain that holds the stream, as seen from a leaf node. Not in nats-sinks.
        jetstream_domain: Option<JetStreamName> = NULL,
        /// Replaces `_INBOX` at the start of the subjects on which replies come. Not in nats-sinks.
        inbox_prefix: Option<InboxPrefix> = NULL,
    }
    check = NatsConfig::check
}

impl NatsConfig {
    /// The servers to start from.
    pub fn seeds(&self) -> &[ServerUrl] {
        match self.urls.as_slice() {
            [] => std::slice::from_ref(&self.url),
            urls => urls,
        }
    }

    /// What the subjects of JetStream requests start with, such as `$JS.API`.
    pub fn api_prefix(&self) -> String {
        match &self.jetstream_domain {
            Some(domain) => format!("$JS.{domain}.API"),
            None => "$JS.API".to_owned(),
        }
    }

    /// The files with our login, our certificate and those that we trust.
    pub(super) fn key_files(&self) -> Vec<&str> {
        let hidden = [
            &self.creds_file,
            &self.nkey_seed_file,
            &self.tls_cert_file,
            &self.tls_key_file,
        ];
        let files = hidden.into_iter().flatten().map(|Hidden(path)| path);
        files
            .chain(&self.tls_ca_file)
            .map(FilePath::as_str)
            .collect()
    }

    /// Whether the two differ in nothing but what they consume.
    pub(super) fn connects_like(&self, other: &Self) -> bool {
        let same_consumer = Self {
            stream: self.stream.clone(),
            consumer: self.consumer.clone(),
            subject: self.subject.clone(),
            durable: self.durable,
            ..other.clone()
        };
        *self == same_consumer
    }

    /// Whether both name the same durable consumer, if they reach the same JetStream.
    pub fn names_consumer_of(&self, other: &Self) -> bool {
        self.durable
            && other.durable
            && (&self.stream, &self.consumer) == (&other.stream, &other.consumer)
    }

    /// Whether both are known to reach the same JetStream. Other addresses may lead there too.
    pub fn reaches_jetstream_of(&self, other: &Self) -> bool {
        let places = |config: &Self| Vec::from_iter(config.seeds().iter().map(ServerUrl::place));
        let theirs = places(other);
        let domains = (&self.jetstream_domain, &other.jetstream_domain);
        let are_domains_apart = matches!(domains, (Some(one), Some(another)) if one != another);
        !are_domains_apart && places(self).iter().any(|place| theirs.contains(place))
    }

    pub(super) fn has_websocket_headers(&self) -> bool {
        !self.websocket_headers.is_empty() || !self.websocket_headers_env.is_empty()
    }

    /// One sign that the user wants TLS makes it mandatory for every server.
    pub(super) fn requires_tls(&self) -> bool {
        self.tls_first
            || self.tls_ca_file.is_some()
            || self.tls_cert_file.is_some()
            || self.seeds().iter().any(ServerUrl::is_tls)
    }

    fn check(&mut self, reader: &mut Reader) {
        self.check_login(reader);
        self.check_transport(reader);
        if self.durable
            && let Err(allowed) = JetStreamName::new(&self.consumer)
        {
            reader.fault("consumer", allowed);
        }
        if self.allow_reconnect && self.max_reconnect_attempts.get() == 0 {
            let advice = "0 means no attempts, where nats-sinks tried for ever; write -1 for that";
            reader.warn("max_reconnect_attempts", advice);
        }
    }

    fn check_login(&self, reader: &mut Reader) {
        if self.password.is_some() && self.password_env.is_some() {
            reader.fault("password_env", "cannot be set together with password");
        }
        if self.token.is_some() && self.token_env.is_some() {
            reader.fault("token_env", "cannot be set together with token");
        }
        let has_password = self.password.is_some() || self.password_env.is_some();
        match (self.user.is_some(), has_password) {
            (true, false) => reader.fault("user", "needs password_env or password"),
            (false, true) => reader.fault("user", "is required with a password"),
            _ => {}
        }
        let ways = [
            ("user", self.user.is_some()),
            ("token", self.token.is_some()),
            (
                "token_env",
                self.token.is_none() && self.token_env.is_some(),
            ),
            ("creds_file", self.creds_file.is_some()),
            ("nkey_seed_file", self.nkey_seed_file.is_some()),
        ];
        let mut chosen = ways.iter().filter(|(_, set)| *set).map(|(field, _)| field);
        if let (Some(first), Some(second)) = (chosen.next(), chosen.next()) {
            let advice = format!("cannot be set together with {first}; choose one way to log in");
            reader.fault(second, advice);
        }
    }

    fn check_transport(&self, reader: &mut Reader) {
        let has_certificate = self.tls_key_file.is_none() || self.tls_cert_file.is_some();
        reader.require(has_certificate, "tls_key_file", "needs tls_cert_file");

        let seeds = self.seeds();
        let websockets = seeds.iter().filter(|seed| seed.is_websocket()).count();
        if websockets > 0 && websockets < seeds.len() {
            reader.fault(
                "urls",
                "must not mix ws:// or wss:// with nats:// or tls://",
            );
        }
        if websockets == 0 && self.has_websocket_headers() {
            let field = if self.websocket_headers.is_empty() {
                "websocket_headers_env"
            } else {
                "websocket_headers"
            };
            reader.fault(field, "needs a ws:// or wss:// URL");
        }
        for name in self.websocket_headers_env.keys() {
            if self.websocket_headers.names(name) {
                let advice = format!("sets {name}, which websocket_headers sets too");
                reader.fault("websocket_headers_env", advice);
            }
        }
        if let Some(problem) = seeds.iter().find_map(|seed| seed.parse().err()) {
            reader.warn(if self.urls.is_empty() { "url" } else { "urls" }, problem);
        }
    }
}

/// Leads to a secret or tells who we are, so it prints as stars.
#[derive(Clone, PartialEq, derive_more::Debug)]
#[debug("{REDACTED}")]
pub struct Hidden<T>(pub T);

impl<T: Setting> Setting for Hidden<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        T::read(value, reader).map(Self)
    }

    fn effective(&self) -> Json {
        REDACTED.into()
    }

    fn schema() -> Json {
        T::schema()
    }
}

#[cfg(test)]
mod tests;
