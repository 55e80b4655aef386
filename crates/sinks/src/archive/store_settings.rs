//! The settings by which an archive reaches its folder or bucket.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::config::setting::{First, Letters, Plain, Shape, UpperEnvName};
use nats_sink_model::config::{NULL, Reader, Secret, expand_home};
use nats_sink_model::record::Reason;
use nats_sink_model::{section, text};
use nats_sink_net::ClientOptions;
use nats_sink_net::azure::{AzureLogin, AzureSettings};
use nats_sink_net::bucket::Bucket;
use nats_sink_net::gcs::{GcsLogin, GcsSettings};
use nats_sink_storage::disk::Modes;

use super::config::ArchiveConfig;
use super::location::{Cloud, Location};
use super::store::{BucketStore, FolderStore, Store};
use crate::s3::{Access, CredentialMode, ServerSideEncryption, access_of};

pub(super) const USUAL_TIMEOUT_SECONDS: f64 = 120.0;

section! {
    /// An Azure storage account, and at most one login. What is left out comes from the variables
    /// that Azure's tools read, and then from the machine's managed identity.
    pub struct AzureConfig {
        /// The storage account. A connection string names its own.
        account_name: Option<AccountName> = NULL,
        /// The variable that holds a key of the account.
        account_key_env: Option<UpperEnvName> = NULL,
        /// The variable that holds a SAS token that may read, write, delete and list.
        sas_token_env: Option<UpperEnvName> = NULL,
        /// The variable that holds a connection string, with a key or a SAS token.
        connection_string_env: Option<UpperEnvName> = NULL,
        /// The tenant of a service principal or a workload identity.
        tenant_id: Option<EntraId> = NULL,
        /// The id of a service principal, a workload identity or a user-assigned managed identity.
        client_id: Option<EntraId> = NULL,
        /// The variable that holds the secret of a service principal.
        client_secret_env: Option<UpperEnvName> = NULL,
        /// The file that holds the token of a workload identity. It is read at each login.
        federated_token_file: Option<Plain> = NULL,
    }
    check = AzureConfig::check
}

section! {
    /// At most one login for Google Cloud Storage.
    pub struct GcsConfig {
        /// The JSON key of a service account, or the file of a user's login with `gcloud`.
        credentials_file: Option<Plain> = NULL,
        /// The variable that holds the JSON key of a service account.
        service_account_key_env: Option<UpperEnvName> = NULL,
    }
    check = GcsConfig::check
}

text! {
    pub struct AccountName = |text| {
        Shape::new(First::LetterOrDigit, "", 24).with(Letters::Lower).check(text)
    }
}

text! {
    /// A GUID, or a tenant's domain.
    pub struct EntraId = |text| Shape::new(First::LetterOrDigit, ".-", 253).check(text)
}

/// Refuses each of the fields that are set, but the first.
fn allow_one(fields: &[(&str, bool)], reader: &mut Reader) {
    let mut given = fields.iter().filter(|(_, is_set)| *is_set);
    if let Some((first, _)) = given.next() {
        for &(field, _) in given {
            reader.fault(field, format!("cannot be given with {first}"));
        }
    }
}

impl AzureConfig {
    fn check(&mut self, reader: &mut Reader) {
        let of_identity = [
            ("client_secret_env", self.client_secret_env.is_some()),
            ("federated_token_file", self.federated_token_file.is_some()),
        ];
        allow_one(&of_identity, reader);
        let ids = [
            ("client_id", self.client_id.is_some()),
            ("tenant_id", self.tenant_id.is_some()),
        ];
        let identity = of_identity
            .into_iter()
            .chain(ids)
            .find(|(_, is_set)| *is_set);
        let logins = [
            (
                "connection_string_env",
                self.connection_string_env.is_some(),
            ),
            ("account_key_env", self.account_key_env.is_some()),
            ("sas_token_env", self.sas_token_env.is_some()),
            identity.unwrap_or_default(),
        ];
        allow_one(&logins, reader);
    }

    fn login(&self) -> Result<Option<AzureLogin>, Reason> {
        type WithSecret = fn(Secret) -> AzureLogin;
        let by_variable: [(_, _, WithSecret); 4] = [
            (
                &self.connection_string_env,
                "connection_string_env",
                AzureLogin::ConnectionString,
            ),
            (
                &self.account_key_env,
                "account_key_env",
                AzureLogin::AccountKey,
            ),
            (&self.sas_token_env, "sas_token_env", AzureLogin::Sas),
            (
                &self.client_secret_env,
                "client_secret_env",
                AzureLogin::ClientSecret,
            ),
        ];
        for (variable, field, login) in by_variable {
            if let Some(variable) = variable {
                return Ok(Some(login(variable.secret(&format!("azure.{field}"))?)));
            }
        }
        let Some(path) = &self.federated_token_file else {
            return Ok(None);
        };
        let path = expand_home(path, "azure.federated_token_file")?;
        let path = Secret::new(path.display().to_string());
        Ok(Some(AzureLogin::FederatedToken(path)))
    }
}

impl GcsConfig {
    fn check(&mut self, reader: &mut Reader) {
        let logins = [
            ("credentials_file", self.credentials_file.is_some()),
            (
                "service_account_key_env",
                self.service_account_key_env.is_some(),
            ),
        ];
        allow_one(&logins, reader);
    }

    fn login(&self) -> Result<Option<GcsLogin>, Reason> {
        Ok(
            match (&self.credentials_file, &self.service_account_key_env) {
                (Some(path), _) => Some(GcsLogin::File(expand_home(path, "gcs.credentials_file")?)),
                (_, Some(name)) => Some(GcsLogin::Key(name.secret("gcs.service_account_key_env")?)),
                _ => None,
            },
        )
    }
}

impl ArchiveConfig {
    pub(super) fn store(&self) -> Result<Arc<dyn Store>, Reason> {
        Ok(match &self.url {
            Location::Folder(path) => Arc::new(FolderStore::new(
                path.into(),
                (&self.file_permissions).into(),
            )),
            Location::Bucket {
                cloud,
                name,
                prefix,
            } => Arc::new(BucketStore {
                bucket: self.bucket(*cloud, name)?,
                prefix: prefix.clone(),
            }),
        })
    }

    /// The storage account of an `az://` archive, which the environment may give.
    pub(super) fn azure_account(&self) -> Result<String, Reason> {
        match &self.url {
            Location::Bucket {
                cloud: Cloud::Azure,
                name,
                ..
            } => self.azure_settings(name)?.account_name(),
            _ => Err("the archive is not in Azure".into()),
        }
    }

    pub(super) fn untested_service(&self) -> Option<&'static str> {
        (self.cloud() == Some(Cloud::Gcs)).then_some("Google Cloud Storage")
    }

    fn cloud(&self) -> Option<Cloud> {
        match self.url {
            Location::Folder(_) => None,
            Location::Bucket { cloud, .. } => Some(cloud),
        }
    }

    fn bucket(&self, cloud: Cloud, name: &str) -> Result<Bucket, Reason> {
        match cloud {
            Cloud::S3 => self.access().open(name, Some(self.longest_silence())),
            Cloud::Azure => self.azure_settings(name)?.open(),
            Cloud::Gcs => {
                let endpoint = self.endpoint_url.as_ref().map(|it| it.url("endpoint_url"));
                let settings = GcsSettings {
                    bucket: name.to_owned(),
                    endpoint_url: endpoint.transpose()?.map(ToString::to_string),
                    login: self.gcs.as_ref().map_or(Ok(None), GcsConfig::login)?,
                    client: self.client(),
                };
                settings.open()
            }
        }
    }

    fn azure_settings(&self, container: &str) -> Result<AzureSettings, Reason> {
        let azure = self.azure.as_ref();
        Ok(AzureSettings {
            container: container.to_owned(),
            account: azure
                .and_then(|it| it.account_name.as_deref())
                .map(str::to_owned),
            endpoint_url: self.endpoint_url.as_deref().cloned(),
            allows_http: self.allow_http,
            allows_http_to_loopback: self.allow_http_for_local_testing,
            login: azure.map_or(Ok(None), AzureConfig::login)?,
            tenant_id: azure
                .and_then(|it| it.tenant_id.as_deref())
                .map(str::to_owned),
            client_id: azure
                .and_then(|it| it.client_id.as_deref())
                .map(str::to_owned),
            client: self.client(),
        })
    }

    fn client(&self) -> ClientOptions {
        ClientOptions {
            timeout: self.request_timeout_seconds.seconds(),
            longest_silence: Some(self.longest_silence()),
            ..ClientOptions::default()
        }
    }

    fn longest_silence(&self) -> Duration {
        (self.request_timeout_seconds.seconds() / 5).max(Duration::from_secs(20))
    }

    pub(super) fn access(&self) -> Access<'_> {
        access_of!(self)
    }

    /// Refuses the settings of other stores. The names of AWS's credentials need a
    /// `credential_mode`, so that stands for them.
    #[rustfmt::skip]
    pub(super) fn check_store(&self, reader: &mut Reader) {
        const BUCKETS: &str = "s3://, az:// or gs://";
        self.access().check(reader);
        let scheme = format!("{}://", self.cloud().map_or("file", Cloud::scheme));
        for (field, is_unset, schemes) in [
            ("file_permissions", Modes::from(&self.file_permissions) == Modes::PRIVATE, "file://"),
            ("endpoint_url", self.endpoint_url.is_none(), BUCKETS),
            ("allow_http", !self.allow_http, BUCKETS),
            ("allow_http_for_local_testing", !self.allow_http_for_local_testing, BUCKETS),
            ("region_name", self.region_name.is_none(), "s3://"),
            ("credential_mode", self.credential_mode == CredentialMode::DefaultChain, "s3://"),
            ("server_side_encryption", self.server_side_encryption == ServerSideEncryption::None, "s3://"),
            ("azure", self.azure.is_none(), "az://"),
            ("gcs", self.gcs.is_none(), "gs://"),
            ("request_timeout_seconds", self.request_timeout_seconds.get() == USUAL_TIMEOUT_SECONDS, BUCKETS),
        ] {
            let message = format!("must be left out unless url starts with {schemes}");
            reader.require(is_unset || schemes.contains(&scheme), field, &message);
        }
    }
}
