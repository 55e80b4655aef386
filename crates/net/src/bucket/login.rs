//! The transport by which `object_store` fetches tokens for Azure and Google Cloud.

use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use nats_sink_model::json::Json;
use nats_sink_model::sink::async_trait;

use super::transport::{Protocol, Transport, Verdict};
use super::{BucketError, Fault};
use crate::{Client, ClientOptions, Response};

pub(crate) fn transport() -> Transport {
    Transport {
        client: Arc::new(Client::new(ClientOptions::default())),
        protocol: Arc::new(TokenService),
    }
}

/// An empty variable counts as absent, as it does for the clouds' own tools.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// `advice` says which login was tried. A metadata service that is not there looks like an outage.
pub(crate) fn failure(error: object_store::Error, advice: &str) -> BucketError {
    let error = BucketError::from(error);
    BucketError {
        reason: format!("cannot log in: {}; {advice}", error.reason).into(),
        ..error
    }
}

#[derive(Debug)]
struct TokenService;

#[async_trait]
impl Protocol for TokenService {
    async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, BucketError> {
        Ok(request)
    }

    fn judge(&self, _: &Request<Bytes>, response: &Response) -> Verdict {
        let body = response.body.clone().unwrap_or_default();
        let json = Json::parse(&body).unwrap_or(Json::Null);
        let text = |key| json.get(key).and_then(Json::as_str).unwrap_or_default();
        let fault = match response.status.as_u16() {
            200 if !text("access_token").is_empty() => return Verdict::Success(body),
            // Azure's metadata service answers 404 and 410 while it is updated.
            200..300 | 404 | 408 | 410 | 429 | 500.. => Fault::Unavailable,
            _ => Fault::Misconfigured,
        };
        // Only the number is kept of a description, whose words may quote the credential.
        let number = text("error_description").split(':').next();
        let number = number.filter(|it| it.starts_with("AADSTS") && it.len() <= 16);
        let code = format!("{} {}", text("error"), number.unwrap_or_default());
        let call = "the token service answered";
        Verdict::Failure(BucketError::refusal(fault, call, response, &code, ""))
    }
}
