//! The address of a server, as the user wrote it.

use url::Url;

nats_sink_model::text! {
    /// Has a known scheme, something where the host belongs, and no credentials.
    pub struct ServerUrl = |text| check(text.trim()).map(|()| text.trim().to_owned())
}

fn check(text: &str) -> Result<(), String> {
    let (scheme, rest) = text.split_once("://").unwrap_or_default();
    if !["nats", "tls", "ws", "wss"].contains(&scheme.to_ascii_lowercase().as_str()) {
        return Err("must start with nats://, tls://, ws:// or wss://".into());
    }
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if authority.contains('@') {
        return Err("must not hold credentials; set user and password_env, or token_env".into());
    }
    if authority.is_empty() || authority.contains('[') != authority.contains(']') {
        return Err("must name a host, as in nats://localhost:4222".into());
    }
    Ok(())
}

impl ServerUrl {
    fn has_scheme(&self, schemes: [&str; 2]) -> bool {
        let (ours, _) = self.split_once(':').unwrap_or_default();
        schemes
            .iter()
            .any(|scheme| scheme.eq_ignore_ascii_case(ours))
    }

    pub fn is_websocket(&self) -> bool {
        self.has_scheme(["ws", "wss"])
    }

    pub fn is_tls(&self) -> bool {
        self.has_scheme(["tls", "wss"])
    }

    /// The host and the port, in one spelling.
    pub(super) fn place(&self) -> (String, u16) {
        let Ok(url) = self.parse() else {
            return (self.to_string(), 0);
        };
        let host = match url.host_str().unwrap_or_default() {
            "127.0.0.1" | "[::1]" => "localhost".to_owned(),
            host => host.to_ascii_lowercase(),
        };
        (host, url.port_or_known_default().unwrap_or(4222))
    }

    /// Stricter than reading it, because `validate` accepts every URL that nats-sinks accepts.
    pub(in crate::connection) fn parse(&self) -> Result<Url, String> {
        if self.matches("://").count() > 1 && self.contains(',') {
            return Err("holds several URLs in one text; list them one by one in urls".into());
        }
        Url::parse(self).map_err(|error| format!("is not an address to connect to: {error}"))
    }
}
