//! The `iceberg` section of the `archive` sink.

use std::fmt;
use std::str::FromStr;

use nats_sink_model::config::setting::{Plain, spelt_as_text};
use nats_sink_model::config::{EnvName, Int, NULL, NonBlank, PositiveFloat, Reader};
use nats_sink_model::section;
use nats_sink_net::endpoint::{Endpoint, EndpointPolicy};

use crate::archive::config::{ArchiveConfig, Format};

pub(super) const NOT_BUILT: &str = "needs a build with the Cargo feature iceberg";

section! {
    /// Keeps an Iceberg table of the archive's files. A message is acknowledged once the catalog
    /// has its file.
    pub struct IcebergConfig {
        /// The `https` URL of a REST catalog, without `/v1`.
        catalog: Endpoint,
        /// The table with its namespace, such as `shop.orders`. Both are created if they are
        /// missing.
        table: TableName,
        /// The warehouse, for a catalog that serves several.
        warehouse: Option<Plain<2048>> = NULL,
        /// What follows `/v1/` in the URLs of tables, for a catalog that does not say so itself.
        prefix: Option<Plain<2048>> = NULL,
        /// Once the table has more snapshots than this from the archive, the oldest expire.
        max_snapshots: Int<2, 100_000> = 500,
        /// A snapshot does not expire for this long after the next, so that its queries can end.
        min_snapshot_age_seconds: Int<0, 31_536_000> = 3600,
        /// The variable that holds a bearer token.
        bearer_token_env: Option<EnvName> = NULL,
        /// The variable that holds the client's id, for OAuth2.
        oauth2_client_id_env: Option<EnvName> = NULL,
        /// The variable that holds the client's secret, for OAuth2.
        oauth2_client_secret_env: Option<EnvName> = NULL,
        /// Where OAuth2 tokens come from; by default the catalog's `/v1/oauth/tokens`.
        oauth2_token_url: Option<Endpoint> = NULL,
        /// The scope to ask for; by default `catalog` of the catalog, and none of another server.
        oauth2_scope: Option<Plain<1024>> = NULL,
        /// Signs requests with SigV4 for this service, such as `glue`, as the archive's AWS
        /// identity.
        sigv4_service: Option<Plain<64>> = NULL,
        /// The region to sign for; by default the archive's.
        sigv4_region: Option<Plain<64>> = NULL,
        /// A PEM file with the authorities to trust, in place of the system's.
        tls_ca_file: Option<NonBlank> = NULL,
        /// Allows plain `http` to the catalog, which sends credentials unencrypted.
        allow_http: bool = false,
        /// Allows `http` to a loopback address.
        allow_http_for_local_testing: bool = false,
        /// How long one request to the catalog may take.
        request_timeout_seconds: PositiveFloat<3600> = 60.0,
    }
    check = IcebergConfig::check
}

impl IcebergConfig {
    fn check(&mut self, reader: &mut Reader) {
        let policy = EndpointPolicy {
            allowed_hosts: &[],
            allow_http: self.allow_http,
            allow_local_http: self.allow_http_for_local_testing,
        };
        policy.check("catalog", &self.catalog, reader);
        if let Some(url) = &self.oauth2_token_url {
            policy.check_beside(&self.catalog, "oauth2_token_url", url, reader);
        }
        let uses_oauth2 = self.oauth2_client_id_env.is_some()
            || self.oauth2_client_secret_env.is_some()
            || self.oauth2_token_url.is_some()
            || self.oauth2_scope.is_some();
        for (field, variable) in [
            ("oauth2_client_id_env", &self.oauth2_client_id_env),
            ("oauth2_client_secret_env", &self.oauth2_client_secret_env),
        ] {
            let message = "must be given beside the other oauth2 settings";
            reader.require(variable.is_some() || !uses_oauth2, field, message);
        }
        let (uses_token, signs) = (
            self.bearer_token_env.is_some(),
            self.sigv4_service.is_some(),
        );
        let message = "must be left out beside another way to log in";
        reader.require(!(uses_token && uses_oauth2), "bearer_token_env", message);
        reader.require(
            !signs || !(uses_token || uses_oauth2),
            "sigv4_service",
            message,
        );
        let message = "must be left out unless sigv4_service is given";
        reader.require(
            signs || self.sigv4_region.is_none(),
            "sigv4_region",
            message,
        );
    }

    /// What the section asks of the archive's other settings.
    pub(in crate::archive) fn check_archive(archive: &ArchiveConfig, reader: &mut Reader) {
        if archive.iceberg.is_none() {
            return;
        }
        reader.require(cfg!(feature = "iceberg"), "iceberg", NOT_BUILT);
        // Iceberg's readers spell Azure's paths another way.
        let is_azure = archive.url.to_string().starts_with("az://");
        let message = "must be left out for an archive in az://";
        reader.require(!is_azure, "iceberg", message);
        let is_parquet = match archive.format {
            Some(format) => format == Format::Parquet,
            None => archive.compression.is_none(),
        };
        let message = "must be \"parquet\" beside iceberg, whose tables cannot hold JSON Lines";
        reader.require(is_parquet, "format", message);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// One or more levels.
    pub(super) namespace: Vec<String>,
    pub(super) name: String,
}

impl FromStr for TableName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut namespace: Vec<_> = text.trim().split('.').map(str::to_owned).collect();
        let is_odd = |letter: char| letter.is_control() || matches!(letter, '"' | '`' | '/');
        let is_name = |part: &String| !part.trim().is_empty() && !part.contains(is_odd);
        let is_sound = namespace.len() > 1 && namespace.iter().all(is_name);
        match namespace.pop() {
            Some(name) if is_sound => Ok(Self { namespace, name }),
            _ => Err("must be a namespace and a table without quotes, as in shop.orders".into()),
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.namespace.join("."), self.name)
    }
}

spelt_as_text!(TableName, str::parse);
