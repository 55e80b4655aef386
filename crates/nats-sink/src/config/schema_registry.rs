//! The `schema_registry` section.

use nats_sink_model::config::setting::UpperEnvName;
use nats_sink_model::config::{NULL, NonBlank, PositiveFloat, Reader};
use nats_sink_model::section;
use nats_sink_net::endpoint::Endpoint;
use nats_sink_transform::decode::{DecodeRule, Framing};

section! {
    /// The Confluent schema registry of the `decode` rules whose `framing` is `confluent`.
    pub struct SchemaRegistryConfig {
        /// Its `https` URL, with the path under which it has its API, if any.
        url: Endpoint,
        /// Allows an `http` URL. Schemas and the login then travel in clear.
        allow_http: bool = false,
        /// The user, or the API key, for basic authentication.
        username: Option<NonBlank> = NULL,
        /// The environment variable that holds that user's password, or the API secret.
        password_env: Option<UpperEnvName> = NULL,
        /// The environment variable that holds a bearer token, in place of a user.
        token_env: Option<UpperEnvName> = NULL,
        /// A PEM file with the authorities to trust, in place of the system's.
        tls_ca_file: Option<NonBlank> = NULL,
        /// How long one request may take.
        request_timeout_seconds: PositiveFloat<120> = 5.0,
    }
    check = SchemaRegistryConfig::check
}

impl SchemaRegistryConfig {
    fn check(&mut self, reader: &mut Reader) {
        self.url.require_https("url", self.allow_http, reader);
        let (has_user, has_password) = (self.username.is_some(), self.password_env.is_some());
        reader.require(
            has_password || !has_user,
            "password_env",
            "is required with username",
        );
        reader.require(
            has_user || !has_password,
            "username",
            "is required with password_env",
        );
        let has_both = has_user && self.token_env.is_some();
        reader.require(!has_both, "token_env", "must not be given with username");
    }
}

pub(super) fn check_use(rules: &[DecodeRule], is_given: bool, reader: &mut Reader) {
    reader.check_each("decode", rules, |rule, reader| {
        let is_met = is_given || rule.framing != Framing::Confluent;
        reader.require(is_met, "framing", "needs the section schema_registry");
    });
}
