//! Where a sink may send records.

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::plain;
use nats_sink_model::text;

use super::Endpoint;

text! {
    /// An entry of `endpoint_allowed_hosts`, in lower case.
    pub struct AllowedHost = |text| if plain(text, usize::MAX)?.contains(['/', '@']) {
        Err("must be only a host name, with no scheme, user or path".into())
    } else {
        Ok(text.to_lowercase())
    }
}

/// The settings `endpoint_allowed_hosts`, `allow_http` and `allow_http_for_local_testing`.
pub struct EndpointPolicy<'a> {
    pub allowed_hosts: &'a [AllowedHost],
    pub allow_http: bool,
    pub allow_local_http: bool,
}

impl EndpointPolicy<'_> {
    /// For the section's own address.
    pub fn check(&self, field: &str, endpoint: &Endpoint, reader: &mut Reader) {
        endpoint.require_https(
            field,
            self.allow_http || self.is_local_test(endpoint),
            reader,
        );
        self.check_host(field, endpoint, reader);
    }

    /// For another address of the section whose own is `own`, such as the one that gives tokens.
    pub fn check_beside(&self, own: &Endpoint, field: &str, other: &Endpoint, reader: &mut Reader) {
        let is_allowed = self.allow_http && other.host() == own.host();
        reader.require(
            other.is_https() || is_allowed || self.is_local_test(other),
            field,
            "must use https; allow_http permits http only to the host of the sink's own URL",
        );
        self.check_host(field, other, reader);
    }

    fn is_local_test(&self, endpoint: &Endpoint) -> bool {
        self.allow_local_http && matches!(endpoint.host(), "localhost" | "127.0.0.1" | "::1")
    }

    fn check_host(&self, field: &str, endpoint: &Endpoint, reader: &mut Reader) {
        let host = endpoint.host();
        let is_listed = self.allowed_hosts.iter().any(|entry| **entry == *host);
        reader.require(
            is_listed || self.allowed_hosts.is_empty(),
            field,
            "must have a host that is in endpoint_allowed_hosts",
        );
        endpoint.warn_if_unreachable(field, reader);
    }
}
