//! Between the URIs that a table holds and the keys of the archive's store.

use bytes::Bytes;
use futures_util::stream;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;
use nats_sink_storage::token::token;

use super::{misconfigured, unavailable};
use crate::archive::ArchiveConfig;
use crate::archive::location::Location;
use crate::archive::log::{self, Log};
use crate::archive::store::{Chunks, Claim, Store};

pub(super) struct Files {
    pub log: Log,
    /// The archive's URI, which ends in a slash.
    pub root: String,
    config: ArchiveConfig,
}

impl Files {
    pub fn new(config: &ArchiveConfig) -> Result<Self, Reason> {
        let root = match &config.url {
            // Iceberg's readers take a path as it stands, without decoding it.
            Location::Folder(path) => format!("file://{}/", path.trim_end_matches('/')),
            bucket => bucket.to_string(),
        };
        Ok(Self {
            log: Log {
                store: config.store()?,
            },
            root,
            config: config.clone(),
        })
    }

    pub fn store(&self) -> &dyn Store {
        &*self.log.store
    }

    pub fn uri(&self, key: &str) -> String {
        format!("{}{key}", self.root)
    }

    /// Writes a file durably under a key that is never used twice.
    pub async fn write(&self, key: &str, content: Bytes) -> Result<(), WriteError> {
        let content = move || -> Chunks { Box::pin(stream::iter([Ok(content.clone())])) };
        match self.store().stage(key, &content).await {
            // No message is to blame for a file of metadata.
            Err(WriteError::SuspectWithin(refusal)) => Err(unavailable(refusal.reason)),
            Err(error) => Err(error),
            Ok(()) => self.store().secure(key).await,
        }
    }

    /// Creates a small file whole, unless it exists.
    pub async fn create(&self, key: &str, content: String) -> Result<(), WriteError> {
        let number = self.log.newest_number().await?.unwrap_or(0);
        let scratch = log::staging_key(number, &token());
        match self.store().claim(key, content.into(), &scratch).await? {
            Claim::Won => Ok(()),
            Claim::Lost => self.store().secure(key).await,
            Claim::Refused(error) => Err(error),
        }
    }

    /// Another engine may have put the file outside the archive, in the same kind of store.
    pub async fn read(&self, uri: &str) -> Result<Option<Bytes>, WriteError> {
        let uri = usual_spelling(uri);
        if let Some(key) = uri.strip_prefix(&self.root) {
            return self.store().read(key).await;
        }
        let (folder, name) = uri.rsplit_once('/').unwrap_or_default();
        let url = match (folder.strip_prefix("file://"), &self.config.url) {
            (Some(path), Location::Folder(_)) => Some(Location::Folder(path.to_owned())),
            _ if scheme(folder) == scheme(&self.root) => folder.parse().ok(),
            _ => None,
        };
        let Some(url) = url else {
            return Err(misconfigured(format_args!(
                "the Iceberg table has the file {uri}, which is not in the archive's kind of \
                 store; set the table's property write.metadata.path to a folder in {}",
                self.root
            )));
        };
        let mut elsewhere = self.config.clone();
        elsewhere.url = url;
        elsewhere.store().map_err(misconfigured)?.read(name).await
    }
}

fn scheme(uri: &str) -> Option<&str> {
    uri.split_once("://").map(|(scheme, _)| scheme)
}

/// Hadoop has spellings of its own.
pub(super) fn usual_spelling(uri: &str) -> String {
    let path = uri.strip_prefix("file:").unwrap_or(uri);
    match uri.split_once("://") {
        _ if path.starts_with('/') => format!("file:///{}", path.trim_start_matches('/')),
        Some(("s3a" | "s3n", rest)) => format!("s3://{rest}"),
        _ => uri.to_owned(),
    }
}
