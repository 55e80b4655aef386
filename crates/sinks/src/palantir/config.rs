//! The settings that the Foundry and Gotham sinks share.

/// Declares a sink's section: its own fields, and then the shared ones. `url` names its own field
/// for the service's URL, and `item_limit` the one for the size of a record.
macro_rules! palantir_section {
    (
        $(#[doc = $doc:literal])*
        pub struct $name:ident { $($own:tt)* }
        check = $check:expr,
        url = $url:ident,
        item_limit = $item_limit:ident
    ) => {
        nats_sink_model::section! {
            $(#[doc = $doc])*
            pub struct $name {
                $($own)*
                /// Whether the bearer token is in the environment, or is fetched by OAuth2.
                auth_mode: nats_sink_net::endpoint::AuthMode = "bearer_token_env",
                /// The environment variable that holds the token.
                bearer_token_env: Option<nats_sink_model::config::setting::UpperEnvName> = NULL,
                /// The URL that gives out OAuth2 tokens.
                oauth2_token_url: Option<nats_sink_net::endpoint::Endpoint> = NULL,
                /// The environment variable that holds the OAuth2 client's id.
                oauth2_client_id_env: Option<nats_sink_model::config::setting::UpperEnvName> = NULL,
                /// The environment variable that holds the OAuth2 client's secret.
                oauth2_client_secret_env: Option<nats_sink_model::config::setting::UpperEnvName> = NULL,
                /// The scope to ask for.
                oauth2_scope: Option<nats_sink_model::config::setting::Plain> = NULL,
                /// If it is not empty, the host of each URL must be in this list.
                endpoint_allowed_hosts: nats_sink_model::config::setting::Set<nats_sink_net::endpoint::AllowedHost> =
                    nats_sink_model::config::EMPTY_LIST,
                /// Allows plain `http` to the service's host, which sends records and credentials unencrypted.
                allow_http: bool = false,
                /// Allows `http` to `localhost`, `127.0.0.1` and `[::1]`.
                allow_http_for_local_testing: bool = false,
                /// How long one request may take.
                timeout_seconds: nats_sink_model::config::PositiveFloat<120> = 10.0,
                /// How many times a request is repeated before its messages go back to NATS.
                max_retries: Int<0, 10> = 2,
                /// The delay before each retry.
                retry_backoff_seconds: nats_sink_model::config::Float<0, 10> = 0.25,
                /// The most bytes of JSON in one batch.
                max_batch_bytes: Int<1024, 52_428_800> = 4_194_304,
                /// The largest response body to read.
                max_response_bytes: Int<0, 1_048_576> = 65_536,
                /// How a payload that is not JSON is sent.
                payload_mode: nats_sink_model::record::PayloadMode = "json_or_envelope",
                /// Sends the metadata document.
                include_metadata: bool = true,
                /// Sends the mission metadata.
                include_mission_metadata: bool = true,
                /// Sends the security labels.
                include_security_labels: bool = true,
                /// Sends the custody record.
                include_custody: bool = true,
            }
            check = |config: &mut $name, reader: &mut Reader| {
                config.check_shared(reader);
                $check(config, reader);
            }
        }

        impl $name {
            pub(crate) fn service_settings(&self) -> $crate::palantir::ServiceSettings<'_> {
                let (retries, delay) = (self.max_retries, self.retry_backoff_seconds);
                $crate::palantir::ServiceSettings {
                    token: self.token_fields(),
                    timeout: self.timeout_seconds.seconds(),
                    max_response_bytes: self.max_response_bytes.usize(),
                    retry: nats_sink_net::endpoint::RetryConfig::fixed(retries, delay),
                }
            }

            fn token_fields(&self) -> nats_sink_net::endpoint::TokenFields<'_> {
                nats_sink_net::endpoint::TokenFields {
                    auth_mode: self.auth_mode,
                    bearer_token_env: self.bearer_token_env.as_deref(),
                    oauth2_token_url: self.oauth2_token_url.as_ref(),
                    oauth2_client_id_env: self.oauth2_client_id_env.as_deref(),
                    oauth2_client_secret_env: self.oauth2_client_secret_env.as_deref(),
                    oauth2_scope: self.oauth2_scope.as_deref(),
                }
            }

            fn check_shared(&self, reader: &mut Reader) {
                self.token_fields().check(reader);
                let policy = nats_sink_net::endpoint::EndpointPolicy {
                    allowed_hosts: &self.endpoint_allowed_hosts,
                    allow_http: self.allow_http,
                    allow_local_http: self.allow_http_for_local_testing,
                };
                policy.check(stringify!($url), &self.$url, reader);
                if let Some(token_url) = &self.oauth2_token_url {
                    policy.check_beside(&self.$url, "oauth2_token_url", token_url, reader);
                }
                reader.require(
                    !policy.allowed_hosts.iter().any(|host| host.contains(':')),
                    "endpoint_allowed_hosts",
                    "must hold only host names, with no port",
                );
                reader.require(
                    self.max_batch_bytes.get() >= self.$item_limit.get(),
                    "max_batch_bytes",
                    concat!("must be at least ", stringify!($item_limit)),
                );
            }
        }
    };
}
pub(crate) use palantir_section;
