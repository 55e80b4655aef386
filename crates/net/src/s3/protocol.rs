//! Signs requests to S3, and learns of regions and stale credentials from its answers.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::IF_NONE_MATCH;
use http::{HeaderValue, Request};
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;

use crate::Response;
use crate::aws::Aws;
use crate::bucket::transport::{Protocol, Verdict};
use crate::bucket::xml::{self, Operation, Refusal};
use crate::bucket::{BucketError, Fault};

#[derive(Debug)]
pub(super) struct S3Protocol {
    pub aws: Arc<Aws>,
    pub region: String,
    pub sends_checksums: bool,
}

impl S3Protocol {
    /// Adds the headers for which `object_store` has no option, and then the signature.
    async fn signed(&self, request: Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        let (operation, body) = (Operation::of(&request), request.body().clone());
        let mut request: HttpRequest = request.map(Into::into);
        if operation == Operation::CompleteMultipartUpload {
            let any = HeaderValue::from_static("*");
            request.headers_mut().insert(IF_NONE_MATCH, any);
        }
        // A bucket with Object Lock needs a checksum. Stores know the one that AWS's tools send.
        if operation == Operation::PutObject && self.sends_checksums {
            let mut crc = flate2::Crc::new();
            crc.update(&body);
            let checksum = BASE64_STANDARD.encode(crc.sum().to_be_bytes());
            let value = HeaderValue::try_from(checksum).map_err(Reason::new)?;
            request.headers_mut().insert("x-amz-checksum-crc32", value);
        }
        let found = self.aws.credential(&self.region).await?;
        let credential = AwsCredential {
            key_id: found.access_key_id.clone(),
            secret_key: found.secret_access_key.clone(),
            token: found.session_token.clone(),
        };
        AwsAuthorizer::new(&credential, "s3", &self.region)
            .try_authorize(&mut request, None)
            .map_err(|error| format!("cannot sign the request: {error}"))?;
        Ok(request.map(|_| body))
    }
}

#[async_trait]
impl Protocol for S3Protocol {
    async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, BucketError> {
        let signed = self.signed(request).await;
        signed.map_err(|reason| BucketError::new(Fault::Misconfigured, reason))
    }

    fn judge(&self, signed: &Request<Bytes>, response: &Response) -> Verdict {
        let is_conditional = signed.headers().contains_key(IF_NONE_MATCH);
        let mut verdict = xml::judge("S3", signed, is_conditional, response);
        if let Verdict::Failure(error) = &mut verdict {
            let refusal = Refusal::of(response);
            if refusal.is_about_credentials() {
                self.aws.doubt_credentials();
            }
            let region = refusal.named_region(response);
            error.region = region.filter(|named| *named != self.region);
        }
        verdict
    }
}
