//! AWS credentials and Signature Version 4.

mod host;

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Request};
use nats_sink_model::config::Secret;
use nats_sink_model::record::{Reason, Sha256};
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, Profile, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, SignRequest, Signer};

use crate::tls::Trust;

const LONGEST_SEARCH: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum AwsCredentials {
    /// The environment, the shared files, web identity, the container, and then the instance.
    DefaultChain,
    Profile(String),
    Keys {
        access_key_id: Secret,
        secret_access_key: Secret,
        session_token: Option<Secret>,
    },
}

/// An identity, with the settings that AWS's own tools read from the environment and `~/.aws`.
#[derive(Debug)]
pub struct Aws {
    context: Context,
    /// Keeps the credentials, and renews them before they expire.
    keeper: Signer<Credential>,
    profile: Profile,
    trust: Trust,
}

impl Aws {
    /// Reads local files only. Credentials are sought at the first signature.
    pub fn new(credentials: &AwsCredentials) -> Result<Self, Reason> {
        let mut config = SharedConfig::new();
        if let AwsCredentials::Profile(name) = credentials {
            config = config.with_profile(name);
        }
        let local = host::local_context();
        let loaded = config.load(&local).now_or_never();
        let profile = loaded.ok_or("cannot read the AWS config files")?;
        let profile = profile.map_err(Reason::new)?;
        let trust = match setting(&profile, "ca_bundle") {
            Some(path) => Trust::file(path.as_ref(), "AWS_CA_BUNDLE")?,
            None => Trust::System,
        };
        let context = host::with_network(local, &trust);
        Ok(Self {
            keeper: keeper(context.clone(), credentials),
            context,
            profile,
            trust,
        })
    }

    /// From `AWS_REGION`, `AWS_DEFAULT_REGION` or the profile.
    pub fn region(&self) -> Option<&str> {
        self.profile.region().filter(|region| !region.is_empty())
    }

    /// From `AWS_ENDPOINT_URL_<service_id>`, `AWS_ENDPOINT_URL` or the profile.
    pub fn endpoint_url(&self, service_id: &str) -> Option<String> {
        let ignored = self.setting("ignore_configured_endpoint_urls");
        let url = (self.setting(&format!("endpoint_url_{service_id}")))
            .or_else(|| self.setting("endpoint_url"));
        url.filter(|_| !ignored.is_some_and(|flag| flag.eq_ignore_ascii_case("true")))
    }

    /// Follows `AWS_CA_BUNDLE`.
    pub fn trust(&self) -> Trust {
        self.trust.clone()
    }

    pub(crate) fn setting(&self, name: &str) -> Option<String> {
        setting(&self.profile, name)
    }

    /// Signs the method, the URL, every header and the body. Sign again for each attempt.
    pub async fn sign(
        &self,
        service: &str,
        region: &str,
        request: Request<Bytes>,
    ) -> Result<Request<Bytes>, Reason> {
        let search = tokio::time::timeout(LONGEST_SEARCH, self.keeper.credential_for(None));
        let credential = (search.await)
            .map_err(|_| format!("found no AWS credentials within {LONGEST_SEARCH:?}"))?
            .map_err(|error| format!("found no usable AWS credentials: {error}"))?;
        let (mut head, body) = request.into_parts();
        let digest = HeaderValue::try_from(Sha256::of(&body).to_string()).map_err(Reason::new)?;
        head.headers.insert("x-amz-content-sha256", digest);
        let spaced = collapse_spaces(&mut head.headers);
        let signer = RequestSigner::new(service, region);
        let signing = signer.sign_request(&self.context, &mut head, Some(&credential), None);
        (signing.await).map_err(|error| format!("cannot sign the request: {error}"))?;
        head.headers.extend(spaced);
        Ok(Request::from_parts(head, body))
    }
}

/// A signature covers each run of spaces in a header as one space, which reqsign does not do.
/// Returns the headers that it changed, as they were.
fn collapse_spaces(headers: &mut HeaderMap) -> HeaderMap {
    let mut originals = HeaderMap::new();
    for (name, value) in headers.iter_mut() {
        let Some(text) = value.to_str().ok().filter(|text| text.contains("  ")) else {
            continue;
        };
        let words: Vec<_> = text.split_ascii_whitespace().collect();
        if let Ok(collapsed) = HeaderValue::try_from(words.join(" ")) {
            originals.insert(name, std::mem::replace(value, collapsed));
        }
    }
    originals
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

/// The variable `AWS_<NAME>`, or else the profile's entry.
fn setting(profile: &Profile, name: &str) -> Option<String> {
    let variable = std::env::var(format!("AWS_{}", name.to_uppercase())).ok();
    let variable = variable.filter(|value| !value.is_empty());
    variable.or_else(|| profile.get(name).map(str::to_owned))
}

fn keeper(context: Context, credentials: &AwsCredentials) -> Signer<Credential> {
    // It only says how long a credential must still be valid. Each request names its own scope.
    let unscoped = RequestSigner::new("", "");
    match credentials {
        AwsCredentials::DefaultChain => {
            Signer::new(context, DefaultCredentialProvider::new(), unscoped)
        }
        // A misspelt profile must not end in the machine's own role.
        AwsCredentials::Profile(name) => {
            let chain = DefaultCredentialProvider::builder().with_profile(name);
            let chain = chain.no_env().no_ecs().no_imds().build();
            Signer::new(context, chain, unscoped)
        }
        AwsCredentials::Keys {
            access_key_id,
            secret_access_key,
            session_token,
        } => {
            let (id, key) = (access_key_id.expose(), secret_access_key.expose());
            let mut keys = StaticCredentialProvider::new(id.trim(), key.trim());
            if let Some(token) = session_token {
                keys = keys.with_session_token(token.expose().trim());
            }
            Signer::new(context, keys, unscoped)
        }
    }
}
