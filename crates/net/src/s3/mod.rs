//! A bucket in S3: `object_store` on our HTTP client and with our AWS identity.

mod protocol;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use object_store::aws::AmazonS3Builder;
use url::Url;

use crate::aws::{self, Aws, AwsCredentials};
use crate::bucket::transport::{Transport, no_retries};
use crate::bucket::{Bucket, Service};
use crate::{Client, ClientOptions};
use protocol::S3Protocol;

#[derive(Clone, Debug)]
pub struct S3Settings {
    pub bucket: String,
    /// Without one: that of the AWS environment, or else AWS itself.
    pub endpoint_url: Option<String>,
    /// Without one: that of the AWS environment, or else the one that the store names.
    pub region: Option<String>,
    pub credentials: AwsCredentials,
    /// Such as `AES256` or `aws:kms`, for every object that is made.
    pub encryption: Option<&'static str>,
    pub kms_key_id: Option<String>,
    /// For each request.
    pub timeout: Duration,
    /// Ends a request before its timeout, once no byte has moved for this long.
    pub longest_silence: Option<Duration>,
}

impl S3Settings {
    /// Does not touch the store.
    pub fn open(mut self) -> Result<Bucket, Reason> {
        let aws = Arc::new(Aws::new(&self.credentials)?);
        if self.endpoint_url.is_none() {
            self.endpoint_url = aws.endpoint_url("s3")?;
        }
        let region = self.region.take().or_else(|| aws.region());
        let client = Arc::new(Client::new(ClientOptions {
            timeout: self.timeout,
            longest_silence: self.longest_silence,
            trust: aws.trust(),
            ..ClientOptions::default()
        }));
        let checksums = aws.setting("request_checksum_calculation");
        let sends_checksums = !checksums.is_some_and(|it| it.eq_ignore_ascii_case("when_required"));
        let connect = move |region: &str| {
            let protocol = Arc::new(S3Protocol {
                aws: Arc::clone(&aws),
                region: region.to_owned(),
                sends_checksums,
            });
            let client = Arc::clone(&client);
            self.service(region, Transport { client, protocol })
        };
        Bucket::in_region(region.as_deref().unwrap_or("us-east-1"), Box::new(connect))
    }

    fn service(&self, region: &str, transport: Transport) -> Result<Arc<dyn Service>, Reason> {
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&self.bucket)
            .with_region(region)
            // In this style the endpoint is used as it is, wherever it names the bucket.
            .with_virtual_hosted_style_request(true)
            .with_endpoint(self.url(region)?)
            // The transport signs. The empty keys keep the builder from setting up a login.
            .with_skip_signature(true)
            .with_access_key_id("")
            .with_secret_access_key("")
            .with_disable_bulk_delete(true)
            .with_retry(no_retries());
        for (name, value) in [
            ("aws_server_side_encryption", self.encryption),
            ("aws_sse_kms_key_id", self.kms_key_id.as_deref()),
        ] {
            if let Some(value) = value {
                builder = builder.with_config(name.parse().map_err(Reason::new)?, value);
            }
        }
        let service = builder.with_http_connector(transport).build();
        Ok(Arc::new(service.map_err(Reason::new)?))
    }

    /// `object_store` knows only the domain `amazonaws.com`. It signs the host as `Url` writes it.
    fn url(&self, region: &str) -> Result<String, Reason> {
        let (bucket, domain) = (&self.bucket, aws::domain(region));
        let url = match &self.endpoint_url {
            Some(endpoint) => format!("{}/{bucket}", endpoint.trim_end_matches('/')),
            // AWS's certificate covers one label only.
            None if bucket.contains('.') => format!("https://s3.{region}.{domain}/{bucket}"),
            None => format!("https://{bucket}.s3.{region}.{domain}"),
        };
        let url = Url::parse(&url).ok().filter(Url::has_host);
        let url = url.ok_or("the S3 endpoint, region and bucket do not make a valid URL")?;
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }
}
