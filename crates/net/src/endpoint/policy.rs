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

/// The settings `endpoint_allowed_hosts` and `allow_http_for_local_testing`.
pub struct EndpointPolicy<'a> {
    pub allowed_hosts: &'a [AllowedHost],
    pub allow_local_http: bool,
}

impl EndpointPolicy<'_> {
    pub fn check(&self, field: &str, endpoint: &Endpoint, reader: &mut Reader) {
        let host = endpoint.host();
        let is_local = matches!(host, "localhost" | "127.0.0.1" | "::1");
        reader.require(
            endpoint.is_https() || (self.allow_local_http && is_local),
            field,
            "must use https; http needs allow_http_for_local_testing and the host localhost, \
             127.0.0.1 or [::1]",
        );
        let is_listed = self.allowed_hosts.iter().any(|entry| **entry == *host);
        reader.require(
            is_listed || self.allowed_hosts.is_empty(),
            field,
            "must have a host that is in endpoint_allowed_hosts",
        );
        endpoint.warn_if_unreachable(field, reader);
    }
}
