//! Turns records into bundles for the disk store.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, SinkProfile, WriteError, async_trait};
use nats_sink_storage::body_digests::BodyDigests;
use nats_sink_storage::disk::{
    Bundle, RecordOutcomes, Store, StoreOptions, stem_for, unkeyed_stem_for,
};
use nats_sink_storage::fingerprint::KeyMeaning;
use nats_sink_storage::read_back::ReadError;

use super::{ReviewPackageConfig, contents, reader};

pub(super) struct PackageSink {
    config: Arc<ReviewPackageConfig>,
    store: Arc<Store>,
    outcomes: RecordOutcomes,
}

impl PackageSink {
    pub fn new(config: &ReviewPackageConfig) -> Result<Self, Reason> {
        let store = Store::new(StoreOptions {
            root: config.directory.path()?,
            create_root: config.create_directory,
            fsync: config.fsync,
            modes: (&config.file_permissions).into(),
            depth: 0,
        });
        Ok(Self {
            config: Arc::new(config.clone()),
            store: Arc::new(store),
            outcomes: RecordOutcomes::default(),
        })
    }

    fn package(&self, record: &Arc<Record>) -> Result<Package, Rejection> {
        let size = record.payload().len();
        let most = self.config.max_payload_bytes.usize();
        if self.config.include_payload && size > most {
            let reason = format!("the payload has {size} bytes, and max_payload_bytes is {most}");
            return Err(Rejection::new(ErrorType::PermanentSink, reason));
        }
        Ok(Package {
            config: Arc::clone(&self.config),
            record: Arc::clone(record),
        })
    }
}

#[async_trait]
impl Sink for PackageSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let packages = batch.iter().map(|record| self.package(record)).collect();
        let place = |packages| self.store.place_bundles(packages);
        self.outcomes.write(batch, packages, place).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(self.store.check().await?)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(self.store.check_read_only().await?)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: true,
            ..SinkProfile::default()
        }
    }
}

struct Package {
    config: Arc<ReviewPackageConfig>,
    record: Arc<Record>,
}

impl Bundle for Package {
    type Kept = Outcome;

    fn name(&self, choice: usize) -> String {
        let id = contents::package_id(&self.record);
        let (record, meaning) = (&self.record, KeyMeaning::StreamMessage);
        let is_there = |name: &String| {
            let root = self.config.directory.path();
            root.is_ok_and(|root| root.join(name).exists())
        };
        (record.is_sealed() && choice > 0)
            .then(|| unkeyed_stem_for(record, meaning, &id, choice))
            .filter(is_there)
            .unwrap_or_else(|| stem_for(record, meaning, &id, choice))
    }

    fn files(&self) -> Vec<(&'static str, Bytes)> {
        contents::files(&self.config, &self.record)
    }

    fn judge(&self, existing: &Path) -> io::Result<Option<Outcome>> {
        let mut earlier = match reader::earlier(existing) {
            Ok(Some(earlier)) => earlier,
            Err(ReadError::Io(cause)) => return Err(cause),
            _ => return Ok(None),
        };
        // A package without its payload stands only for another without.
        let body = &mut earlier.fingerprint.body;
        if body.is_unknown() && !self.config.include_payload {
            *body = BodyDigests::of(&self.record);
        }
        Ok(earlier.outcome_for(&self.record, self.config.duplicate_policy))
    }
}
