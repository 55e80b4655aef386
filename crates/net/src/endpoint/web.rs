//! URLs.
//!
//! The text is split here, because a browser's parser mends what must be refused: it reads
//! `https:host` as a URL and `http://2130706433` as loopback.

use std::net::{IpAddr, Ipv6Addr};

use derive_more::Deref;
use nats_sink_model::config::setting::{plain, read_text};
use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use url::Url;

use super::address::parse_port;

/// The refusal of plain HTTP, in every section that has an address.
pub const NEEDS_HTTPS: &str = "must use https, unless allow_http is true in this section";
const UNREACHABLE: &str = "has a host that is neither a valid name nor an IP address";

/// An `http` or `https` URL with no user, query or fragment.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
// Leaves out the path, which is the secret in many a webhook.
#[debug("Endpoint({host})")]
pub struct Endpoint {
    text: String,
    is_https: bool,
    host: String,
    has_path: bool,
    /// `None` for a placeholder such as `https://<host>`, which nats-sinks lets pass `validate`.
    url: Option<Url>,
}

impl Endpoint {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = plain(text, 2048)?;
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let is_https = scheme.eq_ignore_ascii_case("https");
        if !is_https && !scheme.eq_ignore_ascii_case("http") {
            return Err("must be a URL that starts with https://".into());
        }
        let rest = without(rest, '#').ok_or("must not have a fragment (#...)")?;
        let rest = without(rest, '?').ok_or("must not have a query (?...)")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let host = match authority.rsplit_once('@').unwrap_or(("", authority)) {
            ("" | ":", address) => host_of(address)?,
            _ => return Err("must not hold a user name or a password".into()),
        };
        // A browser's parser would end the host at a backslash, unlike the allow-list.
        let url = Url::parse(&text).ok().filter(|_| !authority.contains('\\'));
        Ok(Self {
            is_https,
            host,
            has_path: !path.is_empty(),
            url,
            text,
        })
    }

    /// What to connect to. `field` is the setting's path, for the error.
    pub fn url(&self, field: &str) -> Result<&Url, Reason> {
        let url = self.url.as_ref();
        url.ok_or_else(|| format!("{field} {UNREACHABLE}").into())
    }

    pub fn is_https(&self) -> bool {
        self.is_https
    }

    /// In lower case, and without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Refuses plain HTTP, unless its section allows that. `field` is this setting's key.
    pub fn require_https(&self, field: &str, allow_http: bool, reader: &mut Reader) {
        reader.require(self.is_https || allow_http, field, NEEDS_HTTPS);
    }

    pub fn has_path(&self) -> bool {
        self.has_path
    }

    pub fn warn_if_unreachable(&self, field: &str, reader: &mut Reader) {
        if self.url.is_none() {
            reader.warn(field, UNREACHABLE);
        }
    }
}

/// The text before `mark`, if nothing follows it.
fn without(text: &str, mark: char) -> Option<&str> {
    let (before, after) = text.split_once(mark).unwrap_or((text, ""));
    after.is_empty().then_some(before)
}

fn host_of(address: &str) -> Result<String, String> {
    let (host, port) = if address.contains(['[', ']']) {
        let inside = address.strip_prefix('[').and_then(|a| a.split_once(']'));
        let is_ipv6 = |host: &str| {
            let (ip, zone) = host.split_once('%').unwrap_or((host, "none"));
            ip.parse::<Ipv6Addr>().is_ok() && !zone.is_empty()
        };
        let (host, after) = inside
            .filter(|(host, _)| is_ipv6(host))
            .ok_or("must have an IPv6 address between its square brackets")?;
        (host, after.split_once(':').unwrap_or_default().1)
    } else {
        address.split_once(':').unwrap_or((address, ""))
    };
    if host.is_empty() {
        return Err("must name a host".into());
    }
    if !port.is_empty() {
        parse_port(port)?;
    }
    Ok(host.to_lowercase())
}

impl Setting for Endpoint {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        read_text(value, reader, Self::new)
    }

    fn effective(&self) -> Json {
        self.text.effective()
    }

    fn schema() -> Json {
        String::schema()
    }
}

/// An endpoint that is only a scheme, a host and perhaps a port.
#[derive(Clone, Debug, PartialEq, Eq, Deref)]
pub struct BaseUrl(Endpoint);

impl Setting for BaseUrl {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let endpoint = Endpoint::read(value, reader)?;
        if endpoint.has_path || endpoint.text.contains('@') {
            reader.refuse("must be only a scheme, a host and a port, with no path")
        } else {
            Some(Self(endpoint))
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Endpoint::schema()
    }
}
