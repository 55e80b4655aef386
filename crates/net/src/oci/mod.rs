//! Oracle Cloud credentials and request signatures.

mod config_file;
mod instance;
mod key;
mod locked;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Request;
use nats_sink_model::record::Reason;
use tokio::sync::Mutex;

use self::key::Key;

/// Well within the life of a session token, so that none expires in our hands.
const KEPT_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub enum OciCredentials {
    /// An API key or a session token, from a profile of a file like `~/.oci/config`.
    ConfigFile { path: PathBuf, profile: String },
    /// The compute instance's own certificate, from its metadata service.
    InstancePrincipal,
    /// Version 2.2, as functions and container instances have it.
    ResourcePrincipal,
}

pub struct Oci {
    credentials: OciCredentials,
    kept: Mutex<Option<(Instant, Key)>>,
}

impl Oci {
    /// Reads local files only. An instance's credentials are sought at the first signature.
    pub fn new(credentials: OciCredentials) -> Result<Self, Reason> {
        let kept = Mutex::new(local_key(&credentials)?.map(|key| (Instant::now(), key)));
        Ok(Self { credentials, kept })
    }

    /// Signs the date, the method, the URL and the body. Sign again for each attempt.
    pub async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        let mut kept = self.kept.lock().await;
        let current = match kept.take().filter(|(since, _)| since.elapsed() < KEPT_FOR) {
            Some(current) => current,
            None => match local_key(&self.credentials)? {
                Some(key) => (Instant::now(), key),
                None => (Instant::now(), instance::session_key().await?),
            },
        };
        kept.insert(current).1.sign(request)
    }
}

fn local_key(credentials: &OciCredentials) -> Result<Option<Key>, Reason> {
    match credentials {
        OciCredentials::ConfigFile { path, profile } => config_file::key(path, profile).map(Some),
        OciCredentials::ResourcePrincipal => resource_key().map(Some),
        OciCredentials::InstancePrincipal => Ok(None),
    }
}

fn resource_key() -> Result<Key, Reason> {
    // Each variable holds the thing itself, or the absolute path of a file that does.
    let read = |suffix| {
        let name = format!("OCI_RESOURCE_PRINCIPAL_{suffix}");
        match std::env::var(&name) {
            Ok(path) if path.starts_with('/') => std::fs::read_to_string(path)
                .map_err(|error| format!("cannot read the file in {name}: {error}")),
            value => value.map_err(|_| format!("the environment variable {name} is not set")),
        }
    };
    if read("VERSION")? != "2.2" {
        return Err(
            "OCI_RESOURCE_PRINCIPAL_VERSION must be 2.2; no other version is supported".into(),
        );
    }
    Key::from_pem(
        Key::session_id(&read("RPST")?),
        read("PRIVATE_PEM")?.as_bytes(),
        None,
    )
}

/// The domain of the realm that an OCID belongs to, such as `oraclecloud.com`.
pub fn domain(ocid: &str) -> String {
    let realm = ocid
        .split('.')
        .nth(2)
        .and_then(|realm| realm.strip_prefix("oc"));
    match realm.and_then(|number| number.parse::<u16>().ok()) {
        None | Some(1) => "oraclecloud.com".into(),
        Some(2 | 3) => "oraclegovcloud.com".into(),
        Some(4) => "oraclegovcloud.uk".into(),
        Some(19) => "oraclecloud.eu".into(),
        Some(number) => format!("oraclecloud{number}.com"),
    }
}
