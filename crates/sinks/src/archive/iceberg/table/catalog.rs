//! The calls of the REST catalog.
//!
//! The crate's own client cannot be given our HTTP client, and it repeats a refused commit on the
//! newer table, which would add a file twice.

use std::collections::HashMap;

use iceberg::spec::{SnapshotReference, TableMetadata};
use iceberg::{NamespaceIdent, TableIdent, TableRequirement, TableUpdate};
use iceberg_catalog_rest::{CommitTableRequest, CreateNamespaceRequest, CreateTableRequest};
use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;
use nats_sink_net::endpoint::json_request;
use nats_sink_net::http::{Method, StatusCode};
use nats_sink_net::tls::Trust;
use nats_sink_net::{Bytes, Client, ClientOptions, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use url::Url;

use super::login::{AGENT, Login};
use super::{misconfigured, unavailable};
use crate::archive::ArchiveConfig;
use crate::archive::iceberg::config::{IcebergConfig, TableName};

const LONGEST_ANSWER_BYTES: usize = 256 << 20;
const LONGEST_QUOTE_CHARS: usize = 300;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(super) struct Catalog {
    client: Client,
    login: Login,
    /// The URL up to `/v1`.
    api: String,
    warehouse: Option<String>,
    prefix: Option<String>,
    pub table: TableName,
    routes: OnceCell<Routes>,
}

/// URLs, which depend on what the catalog says of itself.
struct Routes {
    namespaces: String,
    tables: String,
    table: String,
}

/// The table at one moment.
pub(super) struct Loaded {
    pub metadata: TableMetadata,
    /// The branches and tags, which `TableMetadata` does not list.
    pub refs: HashMap<String, SnapshotReference>,
}

/// A change, and what must still be true for it to be made.
#[derive(Default)]
pub(super) struct Change {
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<TableUpdate>,
}

/// How a change ended. Only loading the table tells for certain, because a request that is sent
/// twice conflicts with itself.
pub(super) enum Answer {
    Accepted,
    Conflict(WriteError),
    Unknown(WriteError),
}

#[derive(Deserialize)]
struct WithMetadata<T> {
    metadata: T,
}

impl Catalog {
    pub fn new(config: &IcebergConfig, archive: &ArchiveConfig) -> Result<Self, Reason> {
        const CA_FIELD: &str = "iceberg.tls_ca_file";
        let options = ClientOptions {
            timeout: config.request_timeout_seconds.seconds(),
            max_response_bytes: LONGEST_ANSWER_BYTES,
            trust: match &config.tls_ca_file {
                Some(path) => Trust::file(&expand_home(path, CA_FIELD)?, CA_FIELD)?,
                None => Trust::System,
            },
            ..ClientOptions::default()
        };
        let url = config.catalog.url("iceberg.catalog")?.as_str();
        let url = url.trim_end_matches(['/', '?', '#']);
        let api = format!("{}/v1", url.strip_suffix("/v1").unwrap_or(url));
        Ok(Self {
            login: Login::new(config, archive, &api, &options)?,
            client: Client::new(options),
            api,
            warehouse: config.warehouse.as_deref().map(str::to_owned),
            prefix: config.prefix.as_deref().map(str::to_owned),
            table: config.table.clone(),
            routes: OnceCell::new(),
        })
    }

    pub async fn load(&self) -> Result<Option<Loaded>, WriteError> {
        #[derive(Deserialize)]
        struct Refs {
            refs: Option<HashMap<String, SnapshotReference>>,
        }
        let url = &self.routes().await?.table;
        let response = self.send(Method::GET, url, Bytes::new()).await?;
        if response.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let action = format!("load {}", self.table);
        let WithMetadata { metadata } = parse(&response, &action)?;
        let Refs { refs } = parse::<WithMetadata<_>>(&response, &action)?.metadata;
        let refs = refs.unwrap_or_default();
        Ok(Some(Loaded { metadata, refs }))
    }

    /// Creates the namespace too, if that turns out to be missing.
    pub async fn create(&self, table: &CreateTableRequest) -> Result<Answer, WriteError> {
        let (routes, action) = (self.routes().await?, format!("create {}", self.table));
        let mut response = self.post(&routes.tables, table).await?;
        // SeaweedFS reports a missing namespace as a fault of its own.
        if matches!(response.status.as_u16(), 404 | 500) {
            for depth in 1..=self.table.namespace.len() {
                let request = CreateNamespaceRequest {
                    namespace: self.namespace(depth)?,
                    properties: HashMap::new(),
                };
                let made = self.post(&routes.namespaces, &request).await?;
                // An outer level may exist though we have no right to create it.
                if depth == self.table.namespace.len() {
                    answer(&made, &format!("create the namespace of {}", self.table))?;
                }
            }
            response = self.post(&routes.tables, table).await?;
        }
        answer(&response, &action)
    }

    pub async fn commit(&self, table: &Loaded, change: Change) -> Result<Answer, WriteError> {
        let uuid = table.metadata.uuid();
        let mut requirements = change.requirements;
        requirements.push(TableRequirement::UuidMatch { uuid });
        let namespace = self.namespace(self.table.namespace.len())?;
        let request = CommitTableRequest {
            identifier: Some(TableIdent::new(namespace, self.table.name.clone())),
            requirements,
            updates: change.updates,
        };
        match self.post(&self.routes().await?.table, &request).await {
            Ok(response) => answer(&response, &format!("commit to {}", self.table)),
            Err(error @ WriteError::Unavailable(_)) => Ok(Answer::Unknown(error)),
            Err(error) => Err(error),
        }
    }

    fn namespace(&self, depth: usize) -> Result<NamespaceIdent, WriteError> {
        NamespaceIdent::from_strs(&self.table.namespace[..depth]).map_err(misconfigured)
    }

    async fn routes(&self) -> Result<&Routes, WriteError> {
        self.routes.get_or_try_init(|| self.ask_for_routes()).await
    }

    /// An overriding `uri` is not followed, so that credentials go only where the config says.
    async fn ask_for_routes(&self) -> Result<Routes, WriteError> {
        #[derive(Deserialize)]
        struct Settings {
            defaults: Option<serde_json::Map<String, serde_json::Value>>,
            overrides: Option<serde_json::Map<String, serde_json::Value>>,
        }
        let escaped = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let query = self.warehouse.as_deref().map(escaped);
        let query = query.map_or_else(String::new, |name| format!("?warehouse={name}"));
        let url = format!("{}/config{query}", self.api);
        let response = self.send(Method::GET, &url, Bytes::new()).await?;
        let settings: Settings = parse(&response, "give its settings for this URL and warehouse")?;
        let layers = [&settings.overrides, &settings.defaults];
        let setting = |name: &str| {
            layers
                .iter()
                .find_map(|it| it.as_ref()?.get(name)?.as_str())
        };
        let prefix = self.prefix.as_deref().or_else(|| setting("prefix"));
        let namespaces = match prefix.map(|prefix| prefix.trim_matches('/')) {
            None | Some("") => format!("{}/namespaces", self.api),
            Some(prefix) => format!("{}/{prefix}/namespaces", self.api),
        };
        let separator = percent_decode_str(setting("namespace-separator").unwrap_or("%1F"));
        let namespace = self.table.namespace.join(&separator.decode_utf8_lossy());
        let tables = format!("{namespaces}/{}/tables", escaped(&namespace));
        Ok(Routes {
            table: format!("{tables}/{}", escaped(&self.table.name)),
            tables,
            namespaces,
        })
    }

    async fn post(
        &self,
        url: &str,
        body: &(impl Serialize + Sync),
    ) -> Result<Response, WriteError> {
        let body = serde_json::to_vec(body).map_err(unavailable)?;
        self.send(Method::POST, url, body.into()).await
    }

    async fn send(&self, method: Method, url: &str, body: Bytes) -> Result<Response, WriteError> {
        let url = Url::parse(url).map_err(misconfigured)?;
        let mut may_renew = true;
        loop {
            let request = json_request(method.clone(), &url, AGENT).map_err(misconfigured)?;
            let mut request = request.map(|()| body.clone());
            *request.uri_mut() = url.as_str().parse().map_err(misconfigured)?;
            let request = self.login.authorize(request).await;
            let request = request.map_err(|why| {
                misconfigured(format_args!("cannot log in to the Iceberg catalog: {why}"))
            })?;
            let response = self.client.send(&request).await.map_err(|why| {
                unavailable(format_args!("cannot reach the Iceberg catalog: {why}"))
            })?;
            if !(refuses_login(&response) && may_renew && self.login.renew().await) {
                return Ok(response);
            }
            may_renew = false;
        }
    }
}

/// 419 is the catalog's status for a token that has expired.
fn refuses_login(response: &Response) -> bool {
    matches!(response.status.as_u16(), 401 | 403 | 419)
}

fn answer(response: &Response, action: &str) -> Result<Answer, WriteError> {
    if response.status.is_success() {
        return Ok(Answer::Accepted);
    }
    match refusal(response, action) {
        error if response.status == StatusCode::CONFLICT => Ok(Answer::Conflict(error)),
        error if response.status.is_server_error() => Ok(Answer::Unknown(error)),
        error => Err(error),
    }
}

fn parse<T: DeserializeOwned>(response: &Response, action: &str) -> Result<T, WriteError> {
    if !response.status.is_success() {
        return Err(refusal(response, action));
    }
    let body = response.body.as_ref().map_err(unavailable)?;
    serde_json::from_slice(body).map_err(|cause| {
        misconfigured(format_args!(
            "asked to {action}, the server at iceberg.catalog gave an answer that cannot be read \
             as a REST catalog's: {cause}"
        ))
    })
}

fn refusal(response: &Response, action: &str) -> WriteError {
    let status = response.status;
    let detail = if refuses_login(response) {
        // Its text may quote the credentials.
        "; check the login in the iceberg section, and its rights".to_owned()
    } else {
        quote(response).map_or_else(String::new, |text| format!(": {text}"))
    };
    let problem = format!("asked to {action}, the Iceberg catalog answered HTTP {status}{detail}");
    if status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429) {
        unavailable(problem)
    } else {
        misconfigured(problem)
    }
}

/// No request holds anything of a message, so neither does the catalog's complaint.
fn quote(response: &Response) -> Option<String> {
    let body: serde_json::Value = serde_json::from_slice(response.body.as_ref().ok()?).ok()?;
    let message = body.pointer("/error/message")?.as_str()?;
    Some(message.chars().take(LONGEST_QUOTE_CHARS).collect())
}
