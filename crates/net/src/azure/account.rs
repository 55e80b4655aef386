//! Finds a storage account, its address and its login in the settings and the environment.

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use object_store::azure::{MicrosoftAzureBuilder, split_sas};
use url::{Host, Url};

use super::{AzureLogin, AzureSettings, Variables};
use crate::endpoint::{Endpoint, NEEDS_HTTPS};

type LoginBy = fn(Secret) -> AzureLogin;

const ACCOUNT_LOGINS: [(&str, LoginBy); 4] = [
    (
        "AZURE_STORAGE_CONNECTION_STRING",
        AzureLogin::ConnectionString,
    ),
    ("AZURE_STORAGE_KEY", AzureLogin::AccountKey),
    ("AZURE_STORAGE_ACCOUNT_KEY", AzureLogin::AccountKey),
    ("AZURE_STORAGE_SAS_TOKEN", AzureLogin::Sas),
];
const IDENTITY_LOGINS: [(&str, LoginBy); 2] = [
    ("AZURE_CLIENT_SECRET", AzureLogin::ClientSecret),
    ("AZURE_FEDERATED_TOKEN_FILE", AzureLogin::FederatedToken),
];

pub(super) struct Account {
    pub name: String,
    /// With no slash after a path.
    pub url: Url,
    /// `None` for a managed identity.
    login: Option<AzureLogin>,
}

impl Account {
    pub fn find(settings: &AzureSettings, variables: Variables<'_>) -> Result<Self, Reason> {
        let login = settings.login.clone().or_else(|| {
            // A config that names an identity is not to use a key that happens to be there.
            let of_account = ACCOUNT_LOGINS
                .iter()
                .filter(|_| settings.client_id.is_none() && settings.tenant_id.is_none());
            let mut usual = of_account.chain(&IDENTITY_LOGINS);
            usual.find_map(|(name, by)| Some(by(Secret::new(variables(name)?))))
        });
        let connection = match &login {
            Some(AzureLogin::ConnectionString(text)) => ConnectionString(text.expose()),
            _ => ConnectionString(""),
        };
        let endpoint = connection
            .get("BlobEndpoint")
            .map(Endpoint::new)
            .transpose();
        let endpoint =
            endpoint.map_err(|rule| format!("the connection string's BlobEndpoint {rule}"))?;
        let url = endpoint
            .as_ref()
            .map(|it| it.url("BlobEndpoint"))
            .transpose()?;
        let connected = connection.get("AccountName").or(url.and_then(account_in));
        if connected
            .zip(settings.account.as_deref())
            .is_some_and(|(one, other)| one != other)
        {
            return Err(
                "the connection string is for another account than azure.account_name".into(),
            );
        }
        let name = (connected
            .map(str::to_owned)
            .or_else(|| settings.account.clone()))
        .or_else(|| variables("AZURE_STORAGE_ACCOUNT"))
        .or_else(|| variables("AZURE_STORAGE_ACCOUNT_NAME"))
        .ok_or("name the storage account in azure.account_name or AZURE_STORAGE_ACCOUNT")?;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err("the name of a storage account must have only letters and digits".into());
        }
        let endpoint = match settings.endpoint_url.clone().or(endpoint) {
            Some(endpoint) => endpoint,
            None => {
                let suffix = connection
                    .get("EndpointSuffix")
                    .unwrap_or("core.windows.net");
                Endpoint::new(&format!("https://{name}.blob.{suffix}"))
                    .map_err(|_| "the connection string's EndpointSuffix is no domain")?
            }
        };
        let is_local_test = settings.allows_http_to_loopback && endpoint.is_loopback();
        if !(endpoint.is_https() || settings.allows_http || is_local_test) {
            return Err(format!("the connection string's BlobEndpoint {NEEDS_HTTPS}").into());
        }
        let mut url = endpoint.url("the Azure endpoint")?.clone();
        let path = match url.path().trim_end_matches('/') {
            "" if has_account_in_path(&url) => name.clone(),
            path => path.to_owned(),
        };
        url.set_path(&path);
        Ok(Self { name, url, login })
    }

    pub fn key(&self) -> Option<&str> {
        match self.login.as_ref()? {
            AzureLogin::AccountKey(key) => Some(key.expose().trim()),
            AzureLogin::ConnectionString(text) => ConnectionString(text.expose()).get("AccountKey"),
            _ => None,
        }
    }

    /// Also gives the advice for when no token can be had.
    pub fn log_in(
        &self,
        builder: MicrosoftAzureBuilder,
        settings: &AzureSettings,
        variables: Variables<'_>,
    ) -> Result<(MicrosoftAzureBuilder, &'static str), Reason> {
        let client_id = settings
            .client_id
            .clone()
            .or_else(|| variables("AZURE_CLIENT_ID"));
        let tenant_id = settings
            .tenant_id
            .clone()
            .or_else(|| variables("AZURE_TENANT_ID"));
        let as_application = |builder: MicrosoftAzureBuilder| -> Result<_, Reason> {
            let (client_id, tenant_id) = client_id.as_ref().zip(tenant_id.as_ref()).ok_or(
                "this Azure login needs azure.client_id and azure.tenant_id, or AZURE_CLIENT_ID \
                 and AZURE_TENANT_ID",
            )?;
            let builder = builder.with_client_id(client_id).with_tenant_id(tenant_id);
            Ok(match variables("AZURE_AUTHORITY_HOST") {
                Some(host) => builder.with_authority_host(authority(&host)?),
                None => builder,
            })
        };
        let builder = match (&self.login, self.key()) {
            (_, Some(key)) => builder.with_access_key(key),
            (Some(AzureLogin::ConnectionString(text)), _) => {
                let sas = ConnectionString(text.expose()).get("SharedAccessSignature");
                let sas =
                    sas.ok_or("the connection string has no AccountKey or SharedAccessSignature")?;
                builder.with_sas_authorization(sas_pairs(sas)?)
            }
            (Some(AzureLogin::Sas(sas)), _) => {
                builder.with_sas_authorization(sas_pairs(sas.expose())?)
            }
            (Some(AzureLogin::ClientSecret(secret)), _) => {
                as_application(builder)?.with_client_secret(secret.expose().trim())
            }
            (Some(AzureLogin::FederatedToken(path)), _) => {
                as_application(builder)?.with_federated_token_file(path.expose())
            }
            _ => {
                let builder = client_id
                    .iter()
                    .fold(builder, |it, id| it.with_client_id(id));
                let builder = match variables("IDENTITY_ENDPOINT") {
                    Some(endpoint) => builder.with_msi_endpoint(endpoint),
                    None => builder,
                };
                let advice = "a managed identity was tried, because no Azure credentials are given";
                return Ok((builder, advice));
            }
        };
        Ok((
            builder,
            "check the Azure tenant, the client and its secret or token file",
        ))
    }
}

/// Such as `AccountName=shop;AccountKey=…`.
struct ConnectionString<'a>(&'a str);

impl<'a> ConnectionString<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        let mut pairs = self.0.split(';').filter_map(|pair| pair.split_once('='));
        let found = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.trim())
    }
}

/// An emulator's host, such as `127.0.0.1` or `azurite`, cannot name the account.
fn has_account_in_path(url: &Url) -> bool {
    !matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'))
}

fn account_in(url: &Url) -> Option<&str> {
    let in_path = url.path_segments()?.find(|segment| !segment.is_empty());
    in_path.or_else(|| url.domain()?.split_once(".blob.")?.0.split('.').next())
}

/// The portal offers the token alone and as the query of a URL.
fn sas_pairs(text: &str) -> Result<Vec<(String, String)>, Reason> {
    let query = text.split_once('?').map_or(text, |(_, query)| query);
    let pairs = split_sas(query.trim()).ok();
    let signed = pairs.filter(|pairs| pairs.iter().any(|(name, _)| name == "sig"));
    signed.ok_or_else(|| "the SAS token must be a query such as sv=…&sp=…&sig=…".into())
}

fn authority(host: &str) -> Result<String, Reason> {
    let url = match host.trim_end_matches('/') {
        url if url.contains("://") => url.to_owned(),
        host => format!("https://{host}"),
    };
    match Endpoint::new(&url) {
        Ok(endpoint) if endpoint.is_https() || endpoint.is_loopback() => Ok(url),
        _ => Err("AZURE_AUTHORITY_HOST must be an https URL".into()),
    }
}
