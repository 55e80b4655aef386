//! Encodes records, and hands them over in batches that keep to the limits.

use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, WriteError, async_trait};

use super::Service;

/// What Foundry and Gotham do differently.
#[async_trait]
pub(crate) trait Product: Send + Sync {
    fn encode(&self, record: &Record) -> Result<String, Rejection>;

    /// Sends the items in order, and gives an outcome for each up to the first that must wait.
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

    /// False if a record must wait, which ends the write.
    async fn flush(&self, batch: Batch, outcomes: &mut [Outcome]) -> bool {
        if batch.items.is_empty() {
            return true;
        }
        let answers = self.product.send(&self.service, &batch.items).await;
        let may_go_on = !answers.iter().any(must_wait);
        for (position, answer) in batch.positions.into_iter().zip(answers) {
            outcomes[position] = answer;
        }
        may_go_on
    }
}

/// The records after such a one may meet the same fate, so the engine decides whether to go on.
pub(crate) fn must_wait(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Retry(_) | Outcome::Suspect(_))
}

#[async_trait]
impl<P: Product> Sink for PalantirSink<P> {
    async fn write(&self, records: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let (mut outcomes, mut batch) = (vec![Outcome::Untried; records.len()], Batch::default());
        for (position, record) in records.iter().enumerate() {
            let item = match self.encode(record) {
                Ok(item) => item,
                Err(rejection) => {
                    outcomes[position] = Outcome::Rejected(rejection);
                    continue;
                }
            };
            if !self.has_room(&batch, &item)
                && !self.flush(std::mem::take(&mut batch), &mut outcomes).await
            {
                return Ok(outcomes);
            }
            batch.bytes += item.len();
            batch.positions.push(position);
            batch.items.push(item);
        }
        self.flush(batch, &mut outcomes).await;
        Ok(outcomes)
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.service.check().await.map_err(WriteError::Unavailable)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        self.check().await.map(|()| CheckOutcome::Ready)
    }
}
