//! The objects of the `s3` sink.

use async_trait::async_trait;
use futures_util::StreamExt;
use nats_sink_model::record::Reason;
use nats_sink_net::Bytes;
use nats_sink_net::s3::Bucket;
use nats_sink_sinks::s3::{MetadataMode, S3Config};
use nats_sink_storage::keyed::{BodyFormat, KeyStrategy};

use super::{Sharing, Store, StoredRecord, Unread, Visit, document};

const KEYS_AT_ONCE: usize = 1000;

pub(super) struct Objects<'a> {
    config: &'a S3Config,
    bucket: Bucket,
}

impl<'a> Objects<'a> {
    pub fn new(config: &'a S3Config) -> Result<Self, Reason> {
        if config.object_format == BodyFormat::Payload
            && config.metadata_mode != MetadataMode::Sidecar
        {
            return Err("its objects hold only payloads, and have no sidecars".into());
        }
        let bucket = config.open_bucket()?;
        Ok(Self { config, bucket })
    }

    fn is_record(&self, key: &str) -> bool {
        let (object, sidecar) = (&*self.config.object_suffix, &*self.config.sidecar_suffix);
        let is_sidecar = self.config.metadata_mode == MetadataMode::Sidecar
            && key.ends_with(sidecar)
            && sidecar.len() > object.len();
        key.ends_with(object) && !is_sidecar
    }

    async fn get(&self, key: &str) -> Result<Bytes, Unread> {
        match self.bucket.get(key, document::LARGEST_BYTES as usize).await {
            Ok(Some(object)) => Ok(object.body),
            Ok(None) => Err(Unread::damaged(key, "it is missing")),
            Err(cause) => Err(Unread::closed(key, cause)),
        }
    }

    async fn read_one(&self, key: &str) -> Result<StoredRecord, Unread> {
        let object = self.get(key).await?;
        let mut record = match self.config.object_format {
            BodyFormat::Envelope => document::read(key.into(), &object, None)?,
            BodyFormat::Payload => {
                let sidecar = self.get(&self.config.sidecar_key(key)).await?;
                let payload = document::unpacked(key, &object)?;
                document::read(key.into(), &sidecar, Some(&payload))?
            }
        };
        let stem = key.strip_suffix(&*self.config.object_suffix).unwrap_or(key);
        let named = stem.rsplit(['/', '_']).next().map(str::parse::<u64>);
        record.is_misnamed = self.sharing("") == Sharing::None
            && matches!(named, Some(Ok(named)) if named != record.sequence);
        Ok(record)
    }
}

#[async_trait(?Send)]
impl Store for Objects<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let (prefix, mut after) = (self.config.key_start(), None);
        loop {
            let page = self
                .bucket
                .list_first(KEYS_AT_ONCE, &prefix, after.as_deref());
            let page = page.await.map_err(Reason::new)?;
            let keys = page.iter().filter(|listed| self.is_record(&listed.key));
            let mut records = futures_util::stream::iter(keys)
                .map(|listed| self.read_one(&listed.key))
                .buffered(self.config.max_concurrent_requests.usize());
            while let Some(record) = records.next().await {
                visit(record);
            }
            match page.last() {
                Some(last) => after = Some(last.key.clone()),
                None => return Ok(()),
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
