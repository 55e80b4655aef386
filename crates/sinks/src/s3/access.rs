//! The settings by which a sink reaches a bucket.

use std::time::Duration;

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::{Mode, ProfileName, UpperEnvName};
use nats_sink_model::record::Reason;
use nats_sink_net::aws::AwsCredentials;
use nats_sink_net::bucket::Bucket;
use nats_sink_net::endpoint::BaseUrl;
use nats_sink_net::s3::S3Settings;

use super::{CredentialMode, KmsKeyId, Region, ServerSideEncryption};

/// The fields of a config that have these names.
pub(crate) struct Access<'a> {
    pub endpoint_url: &'a Option<BaseUrl>,
    pub allow_http: bool,
    pub allow_http_for_local_testing: bool,
    pub region_name: &'a Option<Region>,
    pub credential_mode: CredentialMode,
    pub profile_name: &'a Option<ProfileName>,
    pub aws_access_key_id_env: &'a Option<UpperEnvName>,
    pub aws_secret_access_key_env: &'a Option<UpperEnvName>,
    pub aws_session_token_env: &'a Option<UpperEnvName>,
    pub server_side_encryption: ServerSideEncryption,
    pub kms_key_id: &'a Option<KmsKeyId>,
    pub request_timeout: Duration,
}

/// The [`Access`] of a section that declares those fields.
macro_rules! access_of {
    ($config:expr) => {
        $crate::s3::Access {
            endpoint_url: &$config.endpoint_url,
            allow_http: $config.allow_http,
            allow_http_for_local_testing: $config.allow_http_for_local_testing,
            region_name: &$config.region_name,
            credential_mode: $config.credential_mode,
            profile_name: &$config.profile_name,
            aws_access_key_id_env: &$config.aws_access_key_id_env,
            aws_secret_access_key_env: &$config.aws_secret_access_key_env,
            aws_session_token_env: &$config.aws_session_token_env,
            server_side_encryption: $config.server_side_encryption,
            kms_key_id: &$config.kms_key_id,
            request_timeout: $config.request_timeout_seconds.seconds(),
        }
    };
}
pub(crate) use access_of;

impl Access<'_> {
    pub fn check(&self, reader: &mut Reader) {
        use CredentialMode::{Environment, Profile};
        if let Some(endpoint) = self.endpoint_url {
            let is_local_test = self.allow_http_for_local_testing && endpoint.is_loopback();
            endpoint.require_https("endpoint_url", self.allow_http || is_local_test, reader);
            endpoint.warn_if_unreachable("endpoint_url", reader);
        }
        let mode = Mode::new("credential_mode", self.credential_mode);
        mode.requires(Profile, "profile_name", self.profile_name, reader);
        let (id, key) = (self.aws_access_key_id_env, self.aws_secret_access_key_env);
        mode.requires(Environment, "aws_access_key_id_env", id, reader);
        mode.requires(Environment, "aws_secret_access_key_env", key, reader);
        let token = self.aws_session_token_env;
        mode.allows(Environment, "aws_session_token_env", token, reader);
        let uses_kms = self.server_side_encryption.as_str().starts_with("aws:kms");
        reader.require(
            uses_kms || self.kms_key_id.is_none(),
            "kms_key_id",
            "must be left out unless server_side_encryption is \"aws:kms\" or \"aws:kms:dsse\"",
        );
    }

    /// Reads the secrets from the environment, and does not touch the store.
    pub fn open(&self, bucket: &str, longest_silence: Option<Duration>) -> Result<Bucket, Reason> {
        let endpoint = self
            .endpoint_url
            .as_ref()
            .map(|url| url.url("endpoint_url"));
        let encryption = self.server_side_encryption;
        let settings = S3Settings {
            bucket: bucket.to_owned(),
            endpoint_url: endpoint.transpose()?.map(ToString::to_string),
            region: self.region_name.as_deref().map(str::to_owned),
            credentials: self.credentials()?,
            encryption: (encryption != ServerSideEncryption::None).then(|| encryption.as_str()),
            kms_key_id: self.kms_key_id.as_deref().map(str::to_owned),
            timeout: self.request_timeout,
            longest_silence,
        };
        settings.open()
    }

    pub fn credentials(&self) -> Result<AwsCredentials, Reason> {
        let secret = |variable: &Option<UpperEnvName>, field| {
            variable.as_ref().map(|name| name.secret(field)).transpose()
        };
        // The check allows each of these fields only in its own mode.
        let id = secret(self.aws_access_key_id_env, "aws_access_key_id_env")?;
        let key = secret(self.aws_secret_access_key_env, "aws_secret_access_key_env")?;
        Ok(match (id.zip(key), self.profile_name) {
            (Some((access_key_id, secret_access_key)), _) => AwsCredentials::Keys {
                access_key_id,
                secret_access_key,
                session_token: secret(self.aws_session_token_env, "aws_session_token_env")?,
            },
            (None, Some(profile)) => AwsCredentials::Profile(profile.to_string()),
            (None, None) => AwsCredentials::DefaultChain,
        })
    }
}
