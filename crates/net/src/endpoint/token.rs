//! Bearer tokens, given or fetched by OAuth2.

use nats_sink_model::choice;
use nats_sink_model::config::setting::Mode;
use nats_sink_model::config::{EnvName, Reader};

use super::Endpoint;

choice! {
    pub enum AuthMode {
        BearerTokenEnv = "bearer_token_env",
        OAuth2ClientCredentials = "oauth2_client_credentials",
    }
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

impl TokenFields<'_> {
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
}
