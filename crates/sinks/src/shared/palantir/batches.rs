//! Encodes records, and hands them over in batches that keep to the limits.

use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::{Examined, Outcome, Sink, WriteError, async_trait};

use super::Service;
use crate::shared::keyed::whole_or_each;

/// What Foundry and Gotham do differently.
#[async_trait]
pub(crate) trait Product: Send + Sync {
    fn encode(&self, record: &Record) -> Result<String, Rejection>;

    /// Sends the items in order, and gives an outcome for each up to the first `Retry`, at least.
    async fn send(&self, service: &Service, items: &[String]) -> Vec<Outcome>;
}

pub(crate) struct Limits {
    pub items: usize,
    /// What a batch has beside its items and the commas between them.
    pub frame_bytes: usize,
    pub batch_bytes: usize,
    pub item_bytes: usize,
    /// The setting behind `item_bytes`.
    pub item_setting: &'static str,
}

pub(crate) struct PalantirSink<P> {
    pub product: P,
    pub service: Service,
    pub limits: Limits,
}

#[derive(Default)]
struct Batch {
    positions: Vec<usize>,
    items: Vec<String>,
    bytes: usize,
}

impl<P: Product> PalantirSink<P> {
    fn encode(&self, record: &Record) -> Result<String, Rejection> {
        let (item, limits) = (self.product.encode(record)?, &self.limits);
        let (size, setting, limit) = match item.len() {
            size if size > limits.item_bytes => (size, limits.item_setting, limits.item_bytes),
            size => (
                size + limits.frame_bytes,
                "max_batch_bytes",
                limits.batch_bytes,
            ),
        };
        if size > limit {
            let reason = format!("the record takes {size} bytes, and {setting} is {limit}");
            return Err(Rejection::new(ErrorType::PermanentSink, reason));
        }
        Ok(item)
    }

    fn has_room(&self, batch: &Batch, item: &str) -> bool {
        let bytes = self.limits.frame_bytes + batch.bytes + batch.items.len() + item.len();
        batch.items.len() < self.limits.items && bytes <= self.limits.batch_bytes
    }

    /// Returns the `Retry` that ends the write, if there is one.
    async fn flush(&self, batch: Batch, outcomes: &mut [Option<Outcome>]) -> Option<Outcome> {
        if batch.items.is_empty() {
            return None;
        }
        let answers = self.product.send(&self.service, &batch.items).await;
        let failure = answers.iter().find(|one| matches!(one, Outcome::Retry(_)));
        let failure = failure.cloned();
        for (position, answer) in batch.positions.into_iter().zip(answers) {
            outcomes[position] = Some(answer);
        }
        failure
    }
}

#[async_trait]
impl<P: Product> Sink for PalantirSink<P> {
    async fn write(&self, records: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let (mut outcomes, mut batch) = (vec![None; records.len()], Batch::default());
        let failure = 'sending: {
            for (position, record) in records.iter().enumerate() {
                let item = match self.encode(record) {
                    Ok(item) => item,
                    Err(rejection) => {
                        outcomes[position] = Some(Outcome::Rejected(rejection));
                        continue;
                    }
                };
                if !self.has_room(&batch, &item)
                    && let Some(retry) = self.flush(std::mem::take(&mut batch), &mut outcomes).await
                {
                    break 'sending Some(retry);
                }
                batch.bytes += item.len();
                batch.positions.push(position);
                batch.items.push(item);
            }
            self.flush(batch, &mut outcomes).await
        };
        let outcomes = outcomes.into_iter();
        whole_or_each(outcomes.filter_map(|one| one.or(failure.clone())).collect())
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.service.check().await.map_err(WriteError::Unavailable)
    }

    async fn examine(&self) -> Result<Examined, WriteError> {
        self.check().await.map(|()| Examined::Ready)
    }
}
