//! What must be known before a delivery is handed over, and before it is acknowledged.

use std::sync::Arc;

use nats_sink_pipeline::ports::Delivery;

use super::answers::Answers;
use super::health::Health;
use super::identity::IdentityCheck;
use super::name_clash::NameClashCheck;
use crate::ack_subject::AckSubject;
use crate::api::ApiError;
use crate::consumer::Consumer;

#[derive(Clone)]
pub(super) struct AckGuard {
    pub consumer: Consumer,
    pub identity: Arc<IdentityCheck>,
    pub name_clash: Option<Arc<NameClashCheck>>,
    pub health: Arc<Health>,
}

impl AckGuard {
    pub async fn admit(&self, deliveries: &mut Vec<Delivery>) {
        if let Some((name_clash, first)) = self.name_clash.as_ref().zip(deliveries.first()) {
            name_clash.prepare(first.ticket.address());
        }
        self.identity.vouch_for(deliveries).await;
    }

    /// Fails once the ACK subjects are known to reach another consumer.
    pub fn check_not_refused(&self) -> Result<(), ApiError> {
        self.health
            .disowned()
            .map_or(Ok(()), |reason| Err(ApiError::Other(reason)))
    }

    /// Succeeds once these answers can settle only the messages that they are meant for.
    /// It takes as long as the server does not answer.
    pub async fn obtain(&self, answers: &[Answers]) -> Result<(), ApiError> {
        let Some((sequence, subject)) = lowest(answers) else {
            return Ok(());
        };
        let checks = async {
            if let Some(name_clash) = &self.name_clash {
                name_clash.rule_out(subject).await?;
            }
            self.identity.confirm(sequence).await
        };
        let Consumer { api, stream, name } = &self.consumer;
        tokio::select! {
            biased;
            reason = self.health.until_disowned() => Err(ApiError::Other(reason)),
            reason = api.connection().denied_acks(stream, name) => Err(ApiError::Denied(reason)),
            result = checks => result,
        }
    }
}

/// The sequence that a successor would reach first, and the subject that has it.
fn lowest(answers: &[Answers]) -> Option<(u64, &str)> {
    let progress = |subject| {
        let said = AckSubject::parse(subject);
        said.map_or(0, |said| said.stream_sequence.min(said.consumer_sequence))
    };
    let subjects = answers.iter().flat_map(Answers::subjects);
    subjects.map(|subject| (progress(subject), subject)).min()
}
