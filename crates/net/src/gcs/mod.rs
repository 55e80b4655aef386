//! A bucket in Google Cloud Storage, through its XML API.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use nats_sink_model::config::Secret;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};

use crate::bucket::transport::{Protocol, Transport, Verdict, no_retries};
use crate::bucket::{Bucket, BucketError, Fault, login, xml};
use crate::{Client, ClientOptions, Response, secret_header};

const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

#[derive(Clone, Debug)]
pub struct GcsSettings {
    pub bucket: String,
    pub endpoint_url: Option<String>,
    /// Without one: the application default credentials.
    pub login: Option<GcsLogin>,
    pub client: ClientOptions,
}

#[derive(Clone, Debug)]
pub enum GcsLogin {
    /// Of a service account, or of a user who has logged in with `gcloud`.
    File(PathBuf),
    /// The text of a service account's file.
    Key(Secret),
}

impl GcsSettings {
    /// Reads local files only.
    pub fn open(self) -> Result<Bucket, Reason> {
        let builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name(&self.bucket)
            .with_retry(no_retries());
        let protocol = Arc::new(GcsProtocol::new(builder.clone(), self.login)?);
        let mut builder = builder
            .with_credentials(Arc::clone(&protocol.tokens))
            .with_skip_signature(true)
            .with_disable_bulk_delete(true);
        if let Some(endpoint) = &self.endpoint_url {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        let client = Arc::new(Client::new(self.client));
        let service = builder.with_http_connector(Transport { client, protocol });
        Ok(Bucket::new(service.build().map_err(Reason::new)?))
    }
}

impl GcsLogin {
    fn by_default() -> Option<Self> {
        let named = login::variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let of_gcloud = || Some(std::env::home_dir()?.join(GCLOUD_LOGIN)).filter(|it| it.exists());
        named.or_else(of_gcloud).map(Self::File)
    }

    fn apply(
        &self,
        builder: GoogleCloudStorageBuilder,
    ) -> Result<GoogleCloudStorageBuilder, Reason> {
        let text = match self {
            Self::Key(key) => key.clone(),
            Self::File(path) => std::fs::read_to_string(path)
                .map(Secret::new)
                .map_err(|cause| format!("cannot read the file of Google credentials: {cause}"))?,
        };
        let json = Json::parse(text.expose().as_bytes()).unwrap_or(Json::Null);
        match (json.get("type").and_then(Json::as_str), self) {
            (Some("service_account"), _) => Ok(builder.with_service_account_key(text.expose())),
            (Some("authorized_user"), Self::File(path)) => {
                Ok(builder.with_application_credentials(path.to_string_lossy()))
            }
            _ => Err(
                "the Google credentials must be the JSON key of a service account, or the \
                      file of a user's login with gcloud; federated and impersonated accounts \
                      are not supported"
                    .into(),
            ),
        }
    }
}

#[derive(derive_more::Debug)]
#[debug("GcsProtocol {{ .. }}")]
struct GcsProtocol {
    tokens: GcpCredentialProvider,
    advice: &'static str,
}

impl GcsProtocol {
    fn new(builder: GoogleCloudStorageBuilder, given: Option<GcsLogin>) -> Result<Self, Reason> {
        let (builder, advice) = match given.or_else(GcsLogin::by_default) {
            Some(found) => (found.apply(builder)?, "check the Google credentials"),
            None => (
                builder,
                "outside Google Cloud, set gcs.credentials_file or GOOGLE_APPLICATION_CREDENTIALS",
            ),
        };
        // The cause is left out, because it may quote the key.
        let store = builder.with_http_connector(login::transport()).build();
        let store =
            store.map_err(|_| "the Google credentials lack a field, or a valid private key")?;
        let tokens = Arc::clone(store.credentials());
        Ok(Self { tokens, advice })
    }
}

#[async_trait]
impl Protocol for GcsProtocol {
    async fn sign(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, BucketError> {
        let token = self.tokens.get_credential().await;
        let token = token.map_err(|error| login::failure(error, self.advice))?;
        let value = secret_header(&format!("Bearer {}", token.bearer), "Google's token");
        let value = value.map_err(|reason| BucketError::new(Fault::Misconfigured, reason))?;
        request.headers_mut().insert(AUTHORIZATION, value);
        Ok(request)
    }

    fn judge(&self, signed: &Request<Bytes>, response: &Response) -> Verdict {
        let is_conditional = signed.headers().contains_key("x-goog-if-generation-match");
        match xml::judge("Google Cloud Storage", signed, is_conditional, response) {
            // A key may be written only once a second.
            Verdict::Failure(error) if response.status == StatusCode::TOO_MANY_REQUESTS => {
                Verdict::Contended(error)
            }
            verdict => verdict,
        }
    }
}
