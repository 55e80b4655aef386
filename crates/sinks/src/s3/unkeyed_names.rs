//! Finds the objects that nats-sinks or 0.1.0 named by the unkeyed digest of an encrypted payload.
//!
//! To ask for such a key would give the digest away, so the keys around it are listed.

use std::collections::{HashMap, HashSet};

use nats_sink_model::record::{Record, Sha256};
use nats_sink_net::bucket::{Bucket, BucketError, Fault};
use nats_sink_storage::fingerprint::{Fingerprint, KeyMeaning};
use tokio::sync::Mutex;

use super::S3Config;

/// Starts a keyed digest. It sorts after every hex digit, so a listing can stop at it.
pub(super) const KEYED_MARK: &str = "keyed-";
const PAGE_KEYS: usize = 1000;
const MOST_LISTINGS: usize = 10_000;

#[derive(Default)]
pub(super) struct UnkeyedNames(Mutex<HashMap<String, Listing>>);

/// It is kept between writes, so a long one goes on after a failure.
#[derive(Default)]
struct Listing {
    keys: HashSet<Sha256>,
    last: Option<String>,
    is_whole: bool,
}

impl UnkeyedNames {
    /// The key that an encrypted record had in place of `key`, if an object is stored under it.
    pub async fn find(
        &self,
        bucket: &Bucket,
        config: &S3Config,
        key: &str,
        record: &Record,
    ) -> Result<Option<String>, BucketError> {
        let Some((prefix, name)) = unkeyed_name(config, key, record) else {
            return Ok(None);
        };
        let mut listings = self.0.lock().await;
        if listings.len() >= MOST_LISTINGS {
            listings.retain(|_, listing| listing.keys.len() >= PAGE_KEYS);
        }
        let listing = listings.entry(prefix.clone()).or_default();
        listing.complete(bucket, &prefix).await?;
        let is_there = listing.keys.contains(&Sha256::of(name.as_bytes()));
        Ok(is_there.then_some(name))
    }
}

impl Listing {
    async fn complete(&mut self, bucket: &Bucket, prefix: &str) -> Result<(), BucketError> {
        let end = [prefix, KEYED_MARK].concat();
        while !self.is_whole {
            let mut page = match bucket.list(prefix, self.last.as_deref(), PAGE_KEYS).await {
                // The message is then stored once more, which loses nothing.
                Err(error) if error.fault != Fault::Unavailable => Vec::new(),
                page => page?,
            };
            page.retain(|key| *key < end);
            self.is_whole = page.len() < PAGE_KEYS;
            self.keys
                .extend(page.iter().map(|key| Sha256::of(key.as_bytes())));
            self.last = page.pop();
        }
        Ok(())
    }
}

/// The part of the unkeyed name that holds no secret, and the whole key.
fn unkeyed_name(config: &S3Config, key: &str, record: &Record) -> Option<(String, String)> {
    let (usual, meaning) = (config.key(record).ok()?, config.key_strategy.meaning());
    if meaning == KeyMeaning::SubjectAndPayload && key == usual {
        let (prefix, _) = key.rsplit_once(KEYED_MARK)?;
        let name = format!("{prefix}{}{}", record.secret_sha256(), config.object_suffix);
        return Some((prefix.to_owned(), name));
    }
    let is_second = meaning == KeyMeaning::StreamMessage && key != usual;
    let tag = is_second.then(|| Fingerprint::of(record).unkeyed_tag(meaning))?;
    let name = config.second_key(&usual, &tag);
    Some((name.rsplit_once(&tag)?.0.to_owned(), name))
}
