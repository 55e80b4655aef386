//! Bearer tokens, given or fetched by OAuth2.

use nats_sink_model::choice;
use nats_sink_model::config::{EnvName, Reader};

use super::Endpoint;
use nats_sink_model::config::setting::Mode;

choice! {
    pub enum AuthMode {
        BearerTokenEnv = "bearer_token_env",
        OAuth2ClientCredentials = "oauth2_client_credentials",
    }
}

/// Where a request's bearer token comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenSource<'a> {
    Environment(&'a EnvName),
    OAuth2 {
        token_url: &'a Endpoint,
        client_id_env: &'a EnvName,
        client_secret_env: &'a EnvName,
        scope: Option<&'a str>,
    },
}

/// The settings as a config spells them.
pub struct TokenFields<'a> {
    pub auth_mode: AuthMode,
    pub bearer_token_env: Option<&'a EnvName>,
    pub oauth2_token_url: Option<&'a Endpoint>,
    pub oauth2_client_id_env: Option<&'a EnvName>,
    pub oauth2_client_secret_env: Option<&'a EnvName>,
    pub oauth2_scope: Option<&'a str>,
}

impl<'a> TokenFields<'a> {
    pub fn check(&self, reader: &mut Reader) {
        use AuthMode::{BearerTokenEnv as Bearer, OAuth2ClientCredentials as OAuth2};
        let mode = Mode::new("auth_mode", self.auth_mode);
        mode.requires(Bearer, "bearer_token_env", &self.bearer_token_env, reader);
        mode.requires(OAuth2, "oauth2_token_url", &self.oauth2_token_url, reader);
        let (id, secret) = (&self.oauth2_client_id_env, &self.oauth2_client_secret_env);
        mode.requires(OAuth2, "oauth2_client_id_env", id, reader);
        mode.requires(OAuth2, "oauth2_client_secret_env", secret, reader);
        mode.allows(OAuth2, "oauth2_scope", &self.oauth2_scope, reader);
    }

    /// `None` only for fields that fail [`Self::check`].
    pub fn source(&self) -> Option<TokenSource<'a>> {
        Some(match self.auth_mode {
            AuthMode::BearerTokenEnv => TokenSource::Environment(self.bearer_token_env?),
            AuthMode::OAuth2ClientCredentials => TokenSource::OAuth2 {
                token_url: self.oauth2_token_url?,
                client_id_env: self.oauth2_client_id_env?,
                client_secret_env: self.oauth2_client_secret_env?,
                scope: self.oauth2_scope,
            },
        })
    }
}
