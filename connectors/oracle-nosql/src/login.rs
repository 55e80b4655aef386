//! Makes the SDK's handle for each way of logging in.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt, fs};

use ini::{Ini, ParseOption};
use openssl::pkey::Private;
use openssl::rsa::Rsa;
use oracle_nosql_rust_sdk::{AuthenticationProvider, Handle, HandleMode};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use reqwest::{Client, redirect};
use serde::Deserialize;

type Failure = Box<dyn Error>;

#[derive(Deserialize)]
pub struct Settings {
    url: String,
    auth_mode: AuthMode,
    timeout_ms: u64,
    namespace: Option<String>,
    compartment_id: Option<String>,
    cloudsim_tenant_id: String,
    oci_config_file: String,
    oci_profile: String,
    oci_private_key_passphrase_env: Option<String>,
    pub table_name: String,
    pub key_field: String,
    pub value_field: String,
    pub stored_at_field: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum AuthMode {
    StoreAccessToken,
    Cloudsim,
    OciConfigFile,
    InstancePrincipal,
}

impl Settings {
    pub async fn log_in(&self) -> Result<Handle, String> {
        let handle = self.handle().await;
        handle.map_err(|cause| format!("cannot log in to Oracle NoSQL: {cause}"))
    }

    async fn handle(&self) -> Result<Handle, Failure> {
        let timeout = Duration::from_millis(self.timeout_ms);
        let client = Client::builder().default_headers(self.headers()?);
        let client = client.redirect(redirect::Policy::none()).timeout(timeout);
        let builder = Handle::builder().reqwest_client(&client.build()?)?;
        let builder = match self.auth_mode {
            AuthMode::StoreAccessToken | AuthMode::Cloudsim => builder.mode(HandleMode::Onprem)?,
            AuthMode::OciConfigFile => builder.cloud_auth(Box::new(self.api_key()?))?,
            AuthMode::InstancePrincipal => builder.cloud_auth_from_instance()?,
        };
        let builder = builder.compartment_id(self.compartment_id.as_deref().unwrap_or_default())?;
        let builder = builder.timeout(timeout)?.endpoint(&self.url)?;
        Ok(builder.build().await?)
    }

    /// The SDK has no namespace for a put, and a fixed tenant for the simulator.
    fn headers(&self) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        if let Some(namespace) = &self.namespace {
            headers.insert("x-nosql-default-ns", namespace.parse()?);
        }
        if self.auth_mode == AuthMode::Cloudsim {
            let bearer = format!("Bearer {}", self.cloudsim_tenant_id);
            headers.insert(AUTHORIZATION, bearer.parse()?);
        }
        Ok(headers)
    }

    /// The SDK's own reader takes no passphrase from outside the file, lets no profile inherit
    /// from `DEFAULT`, and decrypts the key again for every request.
    fn api_key(&self) -> Result<ApiKey, Failure> {
        let (path, profile) = (&self.oci_config_file, self.oci_profile.as_str());
        let literally = ParseOption {
            enabled_quote: false,
            enabled_escape: false,
            ..ParseOption::default()
        };
        let file = Ini::load_from_file_opt(expanded(path), literally)
            .map_err(|cause| format!("cannot read oci_config_file {path}: {cause}"))?;
        if file.section(Some(profile)).is_none() {
            return Err(format!("{path} has no profile {profile}").into());
        }
        let optional = |name: &str| {
            let inherited = file.get_from(Some("DEFAULT"), name);
            file.get_from(Some(profile), name).or(inherited)
        };
        let required = |name: &str| {
            optional(name).ok_or_else(|| format!("the profile {profile} in {path} has no {name}"))
        };
        let passphrase = match &self.oci_private_key_passphrase_env {
            Some(variable) => env::var(variable).unwrap_or_default(),
            None => optional("pass_phrase").unwrap_or_default().to_owned(),
        };
        let pem = fs::read(expanded(required("key_file")?))
            .map_err(|cause| format!("cannot read the key_file of {profile}: {cause}"))?;
        // With no passphrase at all, OpenSSL would ask the terminal for one.
        let key =
            Rsa::private_key_from_pem_passphrase(&pem, passphrase.as_bytes()).map_err(|_| {
                format!("the key_file of {profile} is no RSA key, or its passphrase is wrong")
            })?;
        Ok(ApiKey {
            tenancy: required("tenancy")?.to_owned(),
            user: required("user")?.to_owned(),
            fingerprint: required("fingerprint")?.to_owned(),
            key,
        })
    }
}

fn expanded(path: &str) -> PathBuf {
    match path.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.into(),
    }
}

#[derive(Clone)]
struct ApiKey {
    tenancy: String,
    user: String,
    fingerprint: String,
    key: Rsa<Private>,
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ApiKey")
    }
}

impl AuthenticationProvider for ApiKey {
    fn tenancy_id(&self) -> &str {
        &self.tenancy
    }

    fn user_id(&self) -> &str {
        &self.user
    }

    fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    fn private_key(&self) -> Result<Rsa<Private>, Failure> {
        Ok(self.key.clone())
    }

    /// The endpoint is always given, so no region is needed to find it.
    fn region_id(&self) -> &str {
        ""
    }
}
