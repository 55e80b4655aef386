//! Reads the objects back.

use futures_util::StreamExt;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use nats_sink_net::Bytes;
use nats_sink_net::bucket::Bucket;
use nats_sink_storage::document::read;
use nats_sink_storage::keyed::{BodyFormat, KeyStrategy};
use nats_sink_storage::read_back::{
    LARGEST_BYTES, OpenedReader, ReadBack, ReadError, Sharing, StoredRecord, Visit,
};

use super::{MetadataMode, S3Config};

const KEYS_AT_ONCE: usize = 1000;

struct S3Reader<'a> {
    config: &'a S3Config,
    bucket: Bucket,
}

pub(super) fn open(config: &S3Config) -> OpenedReader<'_> {
    let has_sidecars = config.metadata_mode == MetadataMode::Sidecar;
    if config.object_format == BodyFormat::Payload && !has_sidecars {
        return Err("its objects hold only payloads, and have no sidecars".into());
    }
    let bucket = config.access().open(&config.bucket, None)?;
    Ok(Box::new(S3Reader { config, bucket }))
}

impl S3Reader<'_> {
    fn is_record(&self, key: &str) -> bool {
        let (object, sidecar) = (&*self.config.object_suffix, &*self.config.sidecar_suffix);
        let is_sidecar = self.config.metadata_mode == MetadataMode::Sidecar
            && key.ends_with(sidecar)
            && sidecar.len() > object.len();
        key.ends_with(object) && !is_sidecar
    }

    async fn get(&self, key: &str) -> Result<Bytes, ReadError> {
        match self.bucket.get(key, LARGEST_BYTES as usize).await {
            Ok(Some(object)) => Ok(object.body),
            Ok(None) => Err(ReadError::damaged("it is missing").at(key)),
            Err(cause) => Err(ReadError::Closed(Reason::new(cause)).at(key)),
        }
    }

    async fn read_one(&self, key: String) -> Result<StoredRecord, ReadError> {
        let object = self.get(&key).await?;
        let read = match self.config.object_format {
            BodyFormat::Envelope => read::record(&object, None),
            BodyFormat::Payload => {
                let sidecar = self.get(&self.config.sidecar_key(&key)).await?;
                read::unpacked(&object).and_then(|payload| read::record(&sidecar, Some(&payload)))
            }
        };
        let mut record = StoredRecord::located(&key, read)?;
        let stem = key
            .strip_suffix(&*self.config.object_suffix)
            .unwrap_or(&key);
        let named = stem.rsplit(['/', '_']).next().map(str::parse::<u64>);
        record.is_misnamed = self.sharing("") == Sharing::None
            && matches!(named, Some(Ok(named)) if named != record.sequence);
        Ok(record)
    }
}

#[async_trait]
impl ReadBack for S3Reader<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let (prefix, mut after) = (self.config.key_start(), None);
        loop {
            let page = self.bucket.list(&prefix, after.as_deref(), KEYS_AT_ONCE);
            let mut keys = page.await.map_err(Reason::new)?;
            after = keys.last().cloned();
            if after.is_none() {
                return Ok(());
            }
            keys.retain(|key| self.is_record(key));
            let mut records = futures_util::stream::iter(keys)
                .map(|key| self.read_one(key))
                .buffered(self.config.max_concurrent_requests.usize());
            while let Some(record) = records.next().await {
                visit(record);
            }
        }
    }

    fn sharing(&self, _: &str) -> Sharing {
        match self.config.key_strategy {
            KeyStrategy::IdempotencyKey | KeyStrategy::StreamSequence => Sharing::None,
            KeyStrategy::MessageId => Sharing::MessageId,
            KeyStrategy::PayloadSha256 => Sharing::Payload,
        }
    }
}
