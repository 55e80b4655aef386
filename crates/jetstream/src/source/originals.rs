//! Hands over restored messages as their originals.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_pipeline::ports::Delivery;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::health::Health;
use crate::api::ApiError;
use crate::consumer::Consumer;
use crate::restored::RestoredPart;
use crate::restored::headers::claimed_sequence;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Originals {
    consumer: Consumer,
    health: Arc<Health>,
    may_inspect_stream: bool,
    known: Mutex<Known>,
}

/// A restore writes its marker before its messages, so a look that follows a delivery judges it.
#[derive(Default)]
struct Known {
    part: RestoredPart,
    judged_through: u64,
}

impl Originals {
    pub fn new(consumer: &Consumer, health: &Arc<Health>, may_inspect_stream: bool) -> Self {
        Self {
            consumer: consumer.clone(),
            health: health.clone(),
            may_inspect_stream,
            known: Mutex::default(),
        }
    }

    /// Takes out the fillers, which their restore removes from the stream, and so from the consumer.
    pub async fn unwrap(&self, deliveries: &mut Vec<Delivery>) {
        let records = deliveries.iter().map(|delivery| &delivery.record);
        let claimants = records.filter(|record| claimed_sequence(record).is_some());
        let Some(last) = claimants.map(|it| it.origin.stream_sequence).max() else {
            return;
        };
        let mut known = self.known.lock().await;
        if last > known.judged_through {
            match self.look(last).await {
                Some(found) => *known = found,
                // The source is ending, and the server delivers them again.
                None => deliveries.retain(|it| claimed_sequence(&it.record).is_none()),
            }
        }
        deliveries.retain_mut(|delivery| known.part.unwrap(&mut delivery.record));
    }

    async fn look(&self, delivered: u64) -> Option<Known> {
        let Consumer { api, stream, .. } = &self.consumer;
        loop {
            let error = match api.stream_info(stream).await {
                Ok(info) => {
                    let part = RestoredPart::of(&info);
                    return Some(Known {
                        part,
                        judged_through: delivered.max(part.final_sequence().unwrap_or(0)),
                    });
                }
                Err(error) => error,
            };
            // Waiting for an answer that never comes would let any publisher stop the worker.
            if !self.may_inspect_stream || matches!(error, ApiError::Denied(_)) {
                tracing::warn!(
                    "Messages say that they were restored, but stream \"{stream}\" cannot be asked \
                     whether that is true, so they count as new: {error}"
                );
                return Some(Known {
                    part: RestoredPart::default(),
                    judged_through: u64::MAX,
                });
            }
            self.health.doubt();
            let state = self.health.state();
            if state.fault.is_some() || state.stopped_at.is_some() {
                return None;
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
