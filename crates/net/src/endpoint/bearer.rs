//! The `Authorization` header for a bearer token, which is fetched and renewed if OAuth2 gives it.

use std::time::Duration;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::Serializer;

use super::{TokenFields, json_request};
use crate::http::header::CONTENT_TYPE;
use crate::http::{HeaderValue, Method, Request};
use crate::{Bytes, Client, ClientOptions, Response, secret_header};

pub enum Bearer {
    Fixed(HeaderValue),
    Fetched(Box<OAuth2>),
}

pub struct OAuth2 {
    client: Client,
    request: Request<Bytes>,
    token: Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew_at: Option<Instant>,
}

impl Bearer {
    /// [`TokenFields::check`] allows each of the fields only in its own mode.
    pub fn new(fields: &TokenFields<'_>, agent: &str, timeout: Duration) -> Result<Self, Reason> {
        if let Some(variable) = fields.bearer_token_env {
            let token = variable.secret("bearer_token_env")?;
            return header(token.expose(), "the variable in bearer_token_env").map(Self::Fixed);
        }
        let client = fields
            .oauth2_client_id_env
            .zip(fields.oauth2_client_secret_env);
        let (Some(url), Some((id, secret))) = (fields.oauth2_token_url, client) else {
            return Err("a setting that auth_mode needs is missing".into());
        };
        let id = id.secret("oauth2_client_id_env")?;
        let secret = secret.secret("oauth2_client_secret_env")?;
        let form = Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .append_pair("client_id", id.expose().trim())
            .append_pair("client_secret", secret.expose().trim())
            .extend_pairs(fields.oauth2_scope.map(|scope| ("scope", scope)))
            .finish();
        let url = url.url("oauth2_token_url")?;
        let mut request = json_request(Method::POST, url, agent)?.map(|()| form.into());
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().insert(CONTENT_TYPE, form_type);
        Ok(Self::Fetched(Box::new(OAuth2 {
            client: Client::new(ClientOptions {
                timeout,
                ..ClientOptions::default()
            }),
            request,
            token: Mutex::default(),
        })))
    }

    /// Fetches tokens with these options, such as a private authority.
    #[must_use]
    pub fn with_client(mut self, options: ClientOptions) -> Self {
        if let Self::Fetched(oauth2) = &mut self {
            oauth2.client = Client::new(options);
        }
        self
    }

    pub async fn header(&self) -> Result<HeaderValue, Reason> {
        let oauth2 = match self {
            Self::Fixed(header) => return Ok(header.clone()),
            Self::Fetched(oauth2) => oauth2,
        };
        let mut kept = oauth2.token.lock().await;
        let is_fresh = |token: &Token| token.renew_at.is_none_or(|at| Instant::now() < at);
        let token = match kept.take().filter(is_fresh) {
            Some(token) => token,
            None => oauth2
                .client
                .send(&oauth2.request)
                .await
                .and_then(Token::granted_by)
                .map_err(|why| format!("cannot get an OAuth2 token: {why}"))?,
        };
        Ok(kept.insert(token).header.clone())
    }

    /// Drops a token that was refused. False if there is no way to get another.
    pub async fn forget(&self) -> bool {
        if let Self::Fetched(oauth2) = self {
            *oauth2.token.lock().await = None;
        }
        matches!(self, Self::Fetched(_))
    }
}

impl Token {
    fn granted_by(response: Response) -> Result<Self, Reason> {
        if !response.status.is_success() {
            let status = response.status;
            let advice = if status.is_client_error() {
                "; check the client's id, secret and scope"
            } else {
                ""
            };
            return Err(format!("oauth2_token_url answered HTTP {status}{advice}").into());
        }
        let grant = Json::parse(&response.body?).unwrap_or(Json::Null);
        let token = grant.get("access_token").and_then(Json::as_str);
        let token = token.filter(|token| !token.is_empty());
        let life = grant.get("expires_in").and_then(|life| match life {
            Json::Number(seconds) => Some(seconds.as_f64()),
            other => other.as_str()?.parse().ok(),
        });
        // Early enough that it does not run out on the way.
        let used_for = life.and_then(|life| Duration::try_from_secs_f64(life * 0.9).ok());
        Ok(Self {
            header: header(token.ok_or("the answer has no access_token")?, "the token")?,
            renew_at: used_for.and_then(|time| Instant::now().checked_add(time)),
        })
    }
}

fn header(token: &str, source: &str) -> Result<HeaderValue, Reason> {
    secret_header(&format!("Bearer {}", token.trim()), source)
}
