//! The settings of the `oracle_nosql` sink.

use nats_sink_model::config::{Int, NULL, PositiveFloat, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::{PayloadMode, Reason};
use nats_sink_model::{choice, section, text};

use nats_sink_model::config::setting::{
    First, Plain, ProfileName, Shape, UpperEnvName, require_distinct,
};
use nats_sink_net::endpoint::{BaseUrl, HostPort};
use nats_sink_storage::keyed::{
    Documents, DuplicatePolicy, Durability, KeyPrefix, KeyStrategy, Limit,
};

const CLOUD_KEY_BYTES: usize = 64;
const CLOUD_ROW_BYTES: usize = 512 << 10;
pub(super) const NEEDS_COMPARTMENT: &str = "must be set when auth_mode is instance_principal";

section! {
    /// Stores each record as a row in Oracle NoSQL Database.
    pub struct OracleNosqlConfig {
        /// Selects this sink.
        r#type: String = "oracle_nosql",
        /// The proxy or the service, as `host:port` or as a URL with no path.
        endpoint: ServiceAddress = "127.0.0.1:8080",
        /// What is there: a store of your own, the cloud simulator, or the cloud service.
        deployment_mode: Deployment = "kvstore",
        /// How to log in. Only `cloud` has a choice: `oci_config_file`, which is its default, or
        /// `instance_principal`.
        auth_mode: Option<Login> = NULL,
        /// The table, as `table` or `parent.child`.
        table_name: TableName = "nats_sinks_events",
        /// The primary key's field.
        key_field: FieldName = "sink_key",
        /// The JSON field that holds the record.
        value_field: FieldName = "event_json",
        /// The field for the time of the write, in nanoseconds since 1970.
        stored_at_field: FieldName = "stored_at_epoch_ns",
        /// The table's namespace, in a store of your own.
        namespace: Option<Plain<512>> = NULL,
        /// The table's compartment, in the cloud service.
        compartment_id: Option<Plain<512>> = NULL,
        /// The tenant in the cloud simulator.
        cloudsim_tenant_id: Plain<128> = "cloudsim",
        /// The path of the OCI config file.
        oci_config_file: Option<Plain<1024>> = NULL,
        /// The profile in that file.
        oci_profile: ProfileName = "DEFAULT",
        /// The environment variable that holds the passphrase of the profile's private key.
        oci_private_key_passphrase_env: Option<UpperEnvName> = NULL,
        /// What a row's key stands for.
        key_strategy: KeyStrategy = "idempotency_key",
        /// The text before each row's key.
        key_prefix: Option<KeyPrefix> = NULL,
        /// Whether a row that exists is kept, is replaced, or makes the message fail.
        duplicate_policy: DuplicatePolicy = "skip_existing",
        /// How a payload that is not JSON is stored.
        payload_mode: PayloadMode = "json_or_envelope",
        /// Creates the table if it is missing.
        auto_create: bool = false,
        /// The read capacity of a table that is created in the cloud.
        read_units: Int<1, 50_000> = 10,
        /// Its write capacity.
        write_units: Int<1, 50_000> = 10,
        /// Its storage limit.
        storage_gb: Int<1, 1024> = 1,
        /// How long to wait for a new table to be ready.
        table_timeout_ms: Int<1000, 600_000> = 50_000,
        /// How often to ask whether it is.
        table_poll_interval_ms: Int<100, 60_000> = 3000,
        /// The longest key, with its prefix.
        max_key_bytes: Int<64, 4096> = 512,
        /// The largest row.
        max_value_bytes: Int<1, 16_777_216> = 1_048_576,
        /// How long one request may take.
        request_timeout_seconds: PositiveFloat<300> = 10.0,
        /// States that you trust the store to keep what it has accepted. It changes nothing.
        durability: Durability = "operator_confirmed",
    }
    check = OracleNosqlConfig::check
}

impl OracleNosqlConfig {
    /// `auth_mode`, or the default of the deployment.
    pub fn login(&self) -> Login {
        self.auth_mode.unwrap_or(self.deployment_mode.logins()[0])
    }

    pub(super) fn lacks_compartment(&self) -> bool {
        self.login() == Login::InstancePrincipal && self.compartment_id.is_none()
    }

    pub(super) fn documents(&self) -> Documents {
        let limit = |bytes, name, cloud_bytes| {
            if self.deployment_mode == Deployment::Cloud && bytes > cloud_bytes {
                Limit::new(cloud_bytes, "the cloud service's limit")
            } else {
                Limit::new(bytes, name)
            }
        };
        Documents {
            schema: "nats_sinks.oracle_nosql.event.v1",
            strategy: self.key_strategy,
            prefix: self.key_prefix.clone(),
            payload_mode: self.payload_mode,
            key_limit: limit(self.max_key_bytes.usize(), "max_key_bytes", CLOUD_KEY_BYTES),
            value_limit: limit(
                self.max_value_bytes.usize(),
                "max_value_bytes",
                CLOUD_ROW_BYTES,
            ),
        }
    }

    fn check(&mut self, reader: &mut Reader) {
        let (deployment, logins) = (self.deployment_mode, self.deployment_mode.logins());
        if !logins.contains(&self.login()) {
            let names: Vec<_> = logins.iter().map(|login| login.as_str()).collect();
            let names = names.join("\" or \"");
            let message = format!("must be \"{names}\" with deployment_mode \"{deployment}\"");
            reader.fault("auth_mode", message);
        }
        let fields = [
            ("key_field", &self.key_field),
            ("value_field", &self.value_field),
            ("stored_at_field", &self.stored_at_field),
        ];
        require_distinct(fields, reader);
        if self.lacks_compartment() {
            reader.warn("compartment_id", NEEDS_COMPARTMENT);
        }
        self.documents().warn_if_no_key_fits(reader);
        if let ServiceAddress::Url(url) = &self.endpoint {
            url.warn_if_unreachable("endpoint", reader);
        }
    }
}

choice! {
    pub enum Deployment { KvStore = "kvstore", CloudSim = "cloudsim", Cloud = "cloud" }
}

impl Deployment {
    /// The default comes first.
    fn logins(self) -> &'static [Login] {
        match self {
            Self::KvStore => &[Login::StoreAccessToken],
            Self::CloudSim => &[Login::CloudSim],
            Self::Cloud => &[Login::OciConfigFile, Login::InstancePrincipal],
        }
    }
}

choice! {
    pub enum Login {
        StoreAccessToken = "store_access_token",
        CloudSim = "cloudsim",
        OciConfigFile = "oci_config_file",
        InstancePrincipal = "instance_principal",
    }
}

const IDENTIFIER: Shape = Shape::new(First::Letter, "_", 128);

text! {
    pub struct FieldName = |text| IDENTIFIER.check(text)
}

text! {
    pub struct TableName = |text| if text.splitn(2, '.').all(|part| IDENTIFIER.fits(part)) {
        Ok(text.to_owned())
    } else {
        Err(format!("must be one name or two joined by a dot, each {IDENTIFIER}"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceAddress {
    HostPort(HostPort),
    Url(BaseUrl),
}

impl ServiceAddress {
    /// With the defaults of Oracle's Python SDK: TLS on port 443, and port 8080 for plain HTTP.
    pub(super) fn url(&self) -> Result<String, Reason> {
        Ok(match self {
            Self::HostPort(address) if address.port() == 443 => format!("https://{address}"),
            Self::HostPort(address) => format!("http://{address}"),
            Self::Url(url) => {
                let origin = url.url("endpoint")?.origin().ascii_serialization();
                // The parser drops a port that is the scheme's usual one.
                let written = url.effective();
                let after_host = written.as_str().and_then(|text| text.rsplit_once(':'));
                let names_port = after_host.is_some_and(|(_, end)| {
                    end.trim_end_matches(['/', '?', '#']).parse::<u16>().is_ok()
                });
                if url.is_https() || names_port {
                    origin
                } else {
                    format!("{origin}:8080")
                }
            }
        })
    }
}

impl Setting for ServiceAddress {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value.as_str() {
            Some(text) if text.contains("://") => BaseUrl::read(value, reader).map(Self::Url),
            _ => HostPort::read(value, reader).map(Self::HostPort),
        }
    }

    fn effective(&self) -> Json {
        match self {
            Self::HostPort(address) => address.effective(),
            Self::Url(url) => url.effective(),
        }
    }

    fn schema() -> Json {
        String::schema()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_gets_the_scheme_and_port_of_the_python_sdk() {
        for (written, url) in [
            ("a.invalid:443", "https://a.invalid:443"),
            ("a.invalid:80", "http://a.invalid:80"),
            ("https://a.invalid/", "https://a.invalid"),
            ("http://a.invalid", "http://a.invalid:8080"),
            ("http://a.invalid:80", "http://a.invalid"),
            ("http://[::1]", "http://[::1]:8080"),
        ] {
            let address = ServiceAddress::read(&written.into(), &mut Reader::default());
            assert_eq!(address.unwrap().url().unwrap(), url);
        }
    }
}
