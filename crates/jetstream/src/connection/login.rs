//! How we prove who we are.

use std::sync::Arc;

use async_nats::{Auth, AuthError, ConnectOptions};
use nats_sink_model::config::{EnvName, Secret};
use nats_sink_model::record::Reason;
use nkeys::KeyPair;
use zeroize::Zeroizing;

use super::NatsConfig;
use super::config::{FilePath, Hidden};

pub(super) enum Login {
    Anonymous,
    Token(Secret),
    Password { user: String, password: Secret },
    Credentials(FilePath),
    Nkey(FilePath),
}

impl Login {
    /// Reads its variable or file now, so that a missing one is named while no server is up.
    pub async fn of(config: &NatsConfig) -> Result<Self, Reason> {
        let token = secret(&config.token, &config.token_env, "nats.token_env")?;
        let password = secret(&config.password, &config.password_env, "nats.password_env")?;
        let login = if let Some(token) = token {
            Self::Token(token)
        } else if let Some((user, password)) = config.user.clone().zip(password) {
            Self::Password { user, password }
        } else if let Some(Hidden(path)) = &config.creds_file {
            Self::Credentials(path.clone())
        } else if let Some(Hidden(path)) = &config.nkey_seed_file {
            Self::Nkey(path.clone())
        } else {
            Self::Anonymous
        };
        login.answer(b"").await?;
        Ok(login)
    }

    /// The client asks on every attempt, so a file that was replaced takes effect.
    pub fn into_options(self: Arc<Self>) -> ConnectOptions {
        ConnectOptions::with_auth_callback(move |nonce| {
            let login = self.clone();
            async move { login.answer(&nonce).await.map_err(AuthError::new) }
        })
    }

    pub async fn answer(&self, nonce: &[u8]) -> Result<Auth, Reason> {
        let mut auth = Auth::new();
        match self {
            Self::Anonymous => {}
            Self::Token(token) => auth.token = Some(token.expose().to_owned()),
            Self::Password { user, password } => {
                auth.username = Some(user.clone());
                auth.password = Some(password.expose().to_owned());
            }
            Self::Credentials(path) => {
                let file = KeyFile::read(path, "nats.creds_file").await?;
                auth.jwt = Some(file.jwt()?.to_owned());
                auth.signature = Some(file.sign(nonce)?.1);
            }
            Self::Nkey(path) => {
                let file = KeyFile::read(path, "nats.nkey_seed_file").await?;
                let (public_key, signature) = file.sign(nonce)?;
                (auth.nkey, auth.signature) = (Some(public_key), Some(signature));
            }
        }
        Ok(auth)
    }
}

fn secret(
    written: &Option<Secret>,
    variable: &Option<Hidden<EnvName>>,
    field: &str,
) -> Result<Option<Secret>, String> {
    match variable {
        Some(Hidden(variable)) => variable.secret(field).map(Some),
        None => Ok(written.clone()),
    }
}

/// A credentials or seed file. Errors name its field and not its path, where people paste the seed.
struct KeyFile {
    text: Zeroizing<String>,
    field: &'static str,
}

impl KeyFile {
    async fn read(path: &FilePath, field: &'static str) -> Result<Self, Reason> {
        let text = tokio::fs::read_to_string(path.as_str()).await;
        let text = text.map_err(|error| fault(field, format!("cannot be read: {error}")))?;
        let text = Zeroizing::new(text);
        Ok(Self { text, field })
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
    }

    fn jwt(&self) -> Result<&str, Reason> {
        const ADVICE: &str =
            "Check nats.creds_file; a file with only a seed belongs in nats.nkey_seed_file";
        // Base64 of `{"`.
        let jwt = self.lines().find(|line| line.starts_with("eyJ"));
        jwt.ok_or_else(|| {
            Reason::with_advice("the login's file holds no user JWT", self.field, ADVICE)
        })
    }

    /// The public key and its signature.
    fn sign(&self, nonce: &[u8]) -> Result<(String, Vec<u8>), Reason> {
        const NO_SEED: &str = "holds no user seed, which is a line that starts with SU";
        let mut seeds = self.lines().filter(|line| line.starts_with("SU"));
        let key = seeds.find_map(|seed| KeyPair::from_seed(seed).ok());
        let signed = key.and_then(|key| Some((key.public_key(), key.sign(nonce).ok()?)));
        signed.ok_or_else(|| fault(self.field, NO_SEED))
    }
}

fn fault(field: &'static str, problem: impl std::fmt::Display) -> Reason {
    let cause = format!("the login's file {problem}");
    Reason::with_advice(cause, field, &format!("Check {field}"))
}
