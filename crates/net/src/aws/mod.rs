//! AWS credentials and Signature Version 4.

mod cache;
mod host;
mod identity;
mod profiles;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request};
use nats_sink_model::config::Secret;
use nats_sink_model::record::{Reason, Sha256};
use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::{Context, SignRequest, StaticEnv};

use self::cache::CredentialCache;
use self::profiles::Profiles;
use crate::tls::Trust;

#[derive(Clone, Debug)]
pub enum AwsCredentials {
    /// The first that is set up of the environment, the profile, the container and the instance.
    DefaultChain,
    Profile(String),
    Keys {
        access_key_id: Secret,
        secret_access_key: Secret,
        session_token: Option<Secret>,
    },
}

impl AwsCredentials {
    fn profile(&self) -> Option<&str> {
        match self {
            Self::Profile(name) => Some(name),
            _ => None,
        }
    }

    fn keys(&self) -> Option<Credential> {
        let text = |secret: &Secret| secret.expose().trim().to_owned();
        match self {
            Self::Keys {
                access_key_id,
                secret_access_key,
                session_token,
            } => Some(Credential {
                access_key_id: text(access_key_id),
                secret_access_key: text(secret_access_key),
                session_token: session_token.as_ref().map(text),
                expires_in: None,
            }),
            _ => None,
        }
    }
}

/// An identity, with the settings that AWS's own tools read from the environment and `~/.aws`.
#[derive(derive_more::Debug)]
#[debug("Aws {{ .. }}")]
pub struct Aws {
    context: Context,
    cache: CredentialCache,
    /// As they were at the start.
    profiles: Profiles,
    trust: Trust,
}

impl Aws {
    /// Reads local files only. Credentials are sought at the first signature.
    pub fn new(credentials: &AwsCredentials) -> Result<Self, Reason> {
        Self::in_environment(credentials, host::environment())
    }

    fn in_environment(credentials: &AwsCredentials, variables: StaticEnv) -> Result<Self, Reason> {
        let local = host::local_context(variables);
        let profiles = Profiles::read(&local, credentials.profile())?;
        let trust = match profiles.setting("ca_bundle") {
            Some(path) => Trust::file(path.as_ref(), "AWS_CA_BUNDLE")?,
            None => Trust::System,
        };
        let context = host::with_network(local, &trust);
        Ok(Self {
            cache: CredentialCache::new(credentials.clone(), context.clone()),
            context,
            profiles,
            trust,
        })
    }

    /// From `AWS_REGION`, `AWS_DEFAULT_REGION` or the profile.
    pub fn region(&self) -> Option<String> {
        self.profiles.region()
    }

    /// From `AWS_ENDPOINT_URL_<service_id>`, `AWS_ENDPOINT_URL`, the profile's `services` or the
    /// profile itself.
    pub fn endpoint_url(&self, service_id: &str) -> Result<Option<String>, Reason> {
        self.profiles.endpoint_url(service_id)
    }

    /// Says that a service refused the credentials, so that they are sought again.
    pub fn doubt_credentials(&self) {
        self.cache.doubt();
    }

    /// Follows `AWS_CA_BUNDLE`.
    pub fn trust(&self) -> Trust {
        self.trust.clone()
    }

    /// From the variable `AWS_<NAME>`, or the profile.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.profiles.setting(name)
    }

    pub(crate) async fn credential(&self, region: &str) -> Result<Arc<Credential>, Reason> {
        self.cache.credential(region).await
    }

    /// Signs the method, the URL, every header and the body. Sign again for each attempt.
    pub async fn sign(
        &self,
        service: &str,
        region: &str,
        request: Request<Bytes>,
    ) -> Result<Request<Bytes>, Reason> {
        let credential = self.credential(region).await?;
        let (mut head, body) = request.into_parts();
        let digest = HeaderValue::try_from(Sha256::of(&body).to_string()).map_err(Reason::new)?;
        head.headers.insert("x-amz-content-sha256", digest);
        let signer = RequestSigner::new(service, region);
        signer
            .sign_request(&self.context, &mut head, Some(&*credential), None)
            .await
            .map_err(|error| format!("cannot sign the request: {error}"))?;
        Ok(Request::from_parts(head, body))
    }
}

/// The domain under which a region's services are, such as `amazonaws.com`.
pub fn domain(region: &str) -> &'static str {
    const PARTITIONS: [(&str, &str); 6] = [
        ("cn-", "amazonaws.com.cn"),
        ("eusc-", "amazonaws.eu"),
        ("eu-isoe-", "cloud.adc-e.uk"),
        ("us-iso-", "c2s.ic.gov"),
        ("us-isob-", "sc2s.sgov.gov"),
        ("us-isof-", "csp.hci.ic.gov"),
    ];
    let partition = PARTITIONS.iter().find(|(of, _)| region.starts_with(of));
    partition.map_or("amazonaws.com", |(_, domain)| domain)
}
