//! Encodes the next batch on another thread, while the destination is busy with this one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_model::record::{Record, Timestamp};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

/// A record says when it was stored, so one that has waited behind a slow write is encoded again.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

type Encode<T> = dyn Fn(&Record, Timestamp) -> T + Send + Sync;

pub struct EncodeAhead<T> {
    encode: Arc<Encode<T>>,
    /// For the write that is about to start, and for the one after it.
    begun: Mutex<VecDeque<Begun<T>>>,
}

struct Begun<T> {
    records: Arc<Vec<Arc<Record>>>,
    at: Instant,
    encoded: JoinHandle<Vec<T>>,
}

impl<T: Send + 'static> EncodeAhead<T> {
    pub fn new(encode: impl Fn(&Record, Timestamp) -> T + Send + Sync + 'static) -> Self {
        Self {
            encode: Arc::new(encode),
            begun: Mutex::default(),
        }
    }

    pub fn begin(&self, records: Vec<Arc<Record>>) {
        let (records, encode) = (Arc::new(records), Arc::clone(&self.encode));
        let next = Begun {
            records: Arc::clone(&records),
            at: Instant::now(),
            encoded: tokio::task::spawn_blocking(move || {
                let now = Timestamp::now();
                records.iter().map(|record| encode(record, now)).collect()
            }),
        };
        let mut begun = self.begun.lock();
        if begun.len() == 2 {
            begun.pop_front();
        }
        begun.push_back(next);
    }

    /// Each record of the batch, encoded. Those that were not announced are encoded on demand.
    pub async fn encoded<'a>(&'a self, batch: &'a [Arc<Record>]) -> impl Iterator<Item = T> + 'a {
        let (ready, now) = (self.ready(batch).await, Timestamp::now());
        let rest = batch[ready.len()..].iter();
        ready
            .into_iter()
            .chain(rest.map(move |record| (self.encode)(record, now)))
    }

    /// As many of the batch's first records as were announced.
    pub async fn ready(&self, batch: &[Arc<Record>]) -> Vec<T> {
        let Some(begun) = self.take(batch).filter(|it| it.at.elapsed() < LONGEST_WAIT) else {
            return Vec::new();
        };
        let pairs = begun.records.iter().zip(batch);
        let same = pairs.take_while(|(a, b)| Arc::ptr_eq(a, b)).count();
        let mut encoded = begun.encoded.await.unwrap_or_default();
        encoded.truncate(same);
        encoded
    }

    fn take(&self, batch: &[Arc<Record>]) -> Option<Begun<T>> {
        let (mut begun, first) = (self.begun.lock(), batch.first()?);
        let is_ours = |it: &Begun<T>| it.records.first().is_some_and(|it| Arc::ptr_eq(it, first));
        let place = begun.iter().position(is_ours)?;
        begun.drain(..=place).next_back()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn each_record_gets_its_own_encoding_whatever_was_announced() {
        let records = Vec::from_iter((0..6).map(|n| Arc::new(Record::sample(n, "s", "{}"))));
        let pick =
            |places: &[u64]| Vec::from_iter(places.iter().map(|n| records[*n as usize].clone()));
        let ahead = EncodeAhead::new(|record, _| record.origin.stream_sequence);
        let cases: [&[u64]; 6] = [&[1, 2, 3], &[1], &[1, 2, 3, 4], &[1, 3, 2], &[2, 3], &[]];
        for batch in cases {
            ahead.begin(pick(&[1, 2, 3]));
            ahead.begin(pick(&[5]));
            let given = pick(batch);
            assert_eq!(Vec::from_iter(ahead.encoded(&given).await), batch);
        }
    }

    #[tokio::test]
    async fn an_encoding_serves_once_and_only_while_it_is_fresh() {
        let batch = vec![Arc::new(Record::sample(1, "s", "{}"))];
        let ahead = EncodeAhead::new(|_, _| ());
        for (is_fresh, first_time) in [(true, 1), (false, 0)] {
            ahead.begin(batch.clone());
            let (now, margin) = (Instant::now(), LONGEST_WAIT * 100);
            ahead.begun.lock()[0].at = if is_fresh {
                now + margin
            } else {
                now - LONGEST_WAIT
            };
            assert_eq!(ahead.ready(&batch).await.len(), first_time);
            assert_eq!(ahead.ready(&batch).await.len(), 0);
        }
    }
}
