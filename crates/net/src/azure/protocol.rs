//! Signs requests to Azure Blob Storage, and says what its answers mean.

use std::sync::Arc;

use bytes::Bytes;
use http::Request;
use http::header::IF_NONE_MATCH;
use nats_sink_model::sink::async_trait;
use object_store::azure::{AzureAuthorizer, AzureCredential, AzureCredentialProvider};
use object_store::client::HttpRequest;
use serde::Deserialize;

use super::account::Account;
use crate::Response;
use crate::bucket::transport::{Protocol, Verdict};
use crate::bucket::{BucketError, Fault, login};

#[derive(derive_more::Debug)]
#[debug("AzureProtocol {{ .. }}")]
pub(super) struct AzureProtocol {
    pub account: Account,
    pub credentials: AzureCredentialProvider,
    /// For when no token can be had.
    pub advice: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    PutBlob,
    PutBlock,
    PutBlockFromUrl,
    PutBlockList,
    GetBlob,
    ListBlobs,
    DeleteBlob,
}

impl Operation {
    fn of(request: &Request<Bytes>) -> Self {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_copy = request.headers().contains_key("x-ms-copy-source");
        let component = query.find_map(|pair| pair.strip_prefix("comp="));
        match (request.method().as_str(), component) {
            ("PUT", None) => Self::PutBlob,
            ("PUT", Some("blocklist")) => Self::PutBlockList,
            ("PUT", _) if is_copy => Self::PutBlockFromUrl,
            ("PUT", _) => Self::PutBlock,
            ("DELETE", _) => Self::DeleteBlob,
            (_, None) => Self::GetBlob,
            (_, Some(_)) => Self::ListBlobs,
        }
    }

    /// A proxy or a web server says 200 to anything, but only Azure adds a request id.
    fn has_succeeded(self, response: &Response) -> bool {
        let statuses: &[u16] = match self {
            Self::GetBlob => &[200, 206],
            Self::ListBlobs => &[200],
            Self::DeleteBlob => &[202],
            _ => &[201],
        };
        statuses.contains(&response.status.as_u16())
            && response.headers.contains_key("x-ms-request-id")
    }
}

impl AzureProtocol {
    pub async fn credential(&self) -> Result<Arc<AzureCredential>, BucketError> {
        let credential = self.credentials.get_credential().await;
        credential.map_err(|error| login::failure(error, self.advice))
    }
}

#[async_trait]
impl Protocol for AzureProtocol {
    async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, BucketError> {
        let (credential, body) = (self.credential().await?, request.body().clone());
        let mut request: HttpRequest = request.map(Into::into);
        AzureAuthorizer::new(&credential, &self.account.name)
            .try_authorize(&mut request)
            .map_err(|_| BucketError::new(Fault::Misconfigured, "cannot sign the request"))?;
        Ok(request.map(|_| body))
    }

    fn judge(&self, signed: &Request<Bytes>, response: &Response) -> Verdict {
        let (operation, status) = (Operation::of(signed), response.status.as_u16());
        if operation.has_succeeded(response) {
            return Verdict::Success(response.body.clone().unwrap_or_default());
        }
        let code = code_of(response);
        let is_taken = matches!(
            (status, &*code),
            (409, "BlobAlreadyExists") | (412, "ConditionNotMet")
        );
        if is_taken && signed.headers().contains_key(IF_NONE_MATCH) {
            return Verdict::Failure(BucketError::new(Fault::KeyIsTaken, "the key is taken"));
        }
        let explained = explanation(status, &code);
        let (fault, advice) = explained.unwrap_or((Fault::Misconfigured, ""));
        let call = format!("Azure answered {operation:?}");
        Verdict::Failure(BucketError {
            is_unexplained: explained.is_none(),
            ..BucketError::refusal(fault, &call, response, &code, advice)
        })
    }
}

/// The message is left out, because it may quote the request with its signature.
fn code_of(response: &Response) -> String {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Refusal {
        code: String,
    }
    let body = response.body.as_deref().unwrap_or_default();
    let in_body = || {
        quick_xml::de::from_reader::<_, Refusal>(body)
            .unwrap_or_default()
            .code
    };
    response
        .header("x-ms-error-code")
        .map_or_else(in_body, str::to_owned)
}

/// The fault and the advice, where the answer shows the cause.
fn explanation(status: u16, code: &str) -> Option<(Fault, &'static str)> {
    use Fault::{Denied, Misconfigured, NoSuchKey, TooLarge, Unavailable};
    Some(match (status, code) {
        (200..300, _) => (
            Unavailable,
            ", but not as a store would; check the endpoint, and any proxy before it",
        ),
        (404, "BlobNotFound") => (NoSuchKey, ""),
        (_, "ContainerNotFound" | "ContainerBeingDeleted") => {
            (Misconfigured, "; create the container, or correct its name")
        }
        (413, _) | (_, "BlockCountExceedsLimit" | "BlockListTooLong") => (TooLarge, ""),
        // Another writer of the blob, or our own request sent twice, has used up the blocks.
        (_, "InvalidBlockList" | "InvalidBlobOrBlock") | (408 | 429 | 500 | 502.., _) => {
            (Unavailable, "")
        }
        (_, "CannotVerifyCopySource") => (
            Misconfigured,
            "; the login must be able to read the container, also through the account's firewall",
        ),
        (_, "AuthorizationPermissionMismatch" | "InsufficientAccountPermissions") => (
            Denied,
            "; the login must be able to read, write, delete and list, as the role Storage Blob \
             Data Contributor can",
        ),
        (401 | 403, _) => (
            Misconfigured,
            "; check the credentials and their expiry, the account's firewall and this machine's clock",
        ),
        (_, "BlobArchived") => (Denied, "; the blob is in the archive tier"),
        (_, "BlobImmutableDueToPolicy" | "BlobImmutableDueToLegalHold") => {
            (Denied, "; the container must let blobs be deleted")
        }
        (409, _) => (Unavailable, ""),
        (300..=399 | 404, _) | (_, "InvalidUri" | "InvalidResourceName") => (
            Misconfigured,
            "; check the endpoint, the account and the url",
        ),
        _ => return None,
    })
}
