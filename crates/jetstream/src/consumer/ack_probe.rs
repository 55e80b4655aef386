//! Counts the consumers that hear an ACK subject.
//!
//! The usual ACK subject names no JetStream domain, and it crosses leaf links. So a hub and a leaf
//! with the same stream and consumer names each take the other's ACKs. Every consumer that hears a
//! request on such a subject answers it.

use std::time::Duration;

use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};

use super::Consumer;
use crate::ack_subject::{NO_MESSAGE, NO_MESSAGE_IN_A_GUESS};
use crate::api::ApiError;
use crate::finding::{Finding, Severity};

/// The server answers a word that it does not know, and does nothing else.
const WORD: &str = "?";
/// Long enough for an answer from a leaf on another continent.
pub(crate) const DISTANT_ANSWER_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProbeReply {
    /// The first answer to the call with this number.
    First(u64),
    Another,
    Nobody,
}

pub(crate) struct AckProbe {
    consumer: Consumer,
    subject: String,
    inbox: String,
    answers: Subscriber,
    calls: u64,
    answered: u64,
}

impl AckProbe {
    /// `prefix` is an ACK subject up to the consumer's name.
    pub async fn open(consumer: &Consumer, prefix: &str) -> Result<Self, ApiError> {
        Self::on(consumer, format!("{prefix}.{NO_MESSAGE}")).await
    }

    /// For the time before a delivery has shown the form of the ACK subject. Every consumer hears
    /// the short form, so whoever does not answer here cannot hear our ACKs in either form.
    pub async fn open_ahead(consumer: &Consumer) -> Result<Self, ApiError> {
        let prefix = consumer.short_ack_prefix();
        Self::on(consumer, format!("{prefix}.{NO_MESSAGE_IN_A_GUESS}")).await
    }

    async fn on(consumer: &Consumer, subject: String) -> Result<Self, ApiError> {
        let inbox = consumer.api.client().new_inbox();
        let answers = consumer.api.client().subscribe(format!("{inbox}.*")).await;
        Ok(Self {
            consumer: consumer.clone(),
            subject,
            inbox,
            answers: answers.map_err(ApiError::other)?,
            calls: 0,
            answered: 0,
        })
    }

    /// Returns the number of the call.
    pub async fn call(&mut self) -> Result<u64, ApiError> {
        self.consumer.api.live_generation()?;
        self.calls += 1;
        let client = self.consumer.api.client();
        let reply = format!("{}.{}", self.inbox, self.calls);
        let sent = client.publish_with_reply(self.subject.clone(), reply, WORD.into());
        sent.await.map_err(ApiError::other)?;
        Ok(self.calls)
    }

    /// One consumer answers in order, so an answer that is not the newest is another's.
    pub async fn hear(&mut self) -> ProbeReply {
        let Some(answer) = self.answers.next().await else {
            // The connection has closed, which the caller learns of elsewhere.
            return std::future::pending().await;
        };
        let number = answer.subject.rsplit('.').next();
        let number = number.and_then(|number| number.parse().ok()).unwrap_or(0);
        if answer.status.is_some_and(|status| !status.is_success()) {
            ProbeReply::Nobody
        } else if number > self.answered {
            self.answered = number;
            ProbeReply::First(number)
        } else {
            ProbeReply::Another
        }
    }

    /// Makes one call, and counts its answers up to two.
    pub async fn count(mut self, wait: Duration) -> Result<usize, ApiError> {
        self.call().await?;
        let mut count = 0;
        while count < 2
            && let Ok(ProbeReply::First(_) | ProbeReply::Another) = timeout(wait, self.hear()).await
        {
            count += 1;
        }
        Ok(count)
    }
}

impl Consumer {
    fn short_ack_prefix(&self) -> String {
        format!("$JS.ACK.{}.{}", self.stream, self.name)
    }

    /// Runs `create`, and gives a time just before it if nobody at all heard our ACK subject then.
    /// The server says so ahead of its reply to `create`, so this takes no wait.
    pub async fn probe_before<T>(&self, create: impl Future<Output = T>) -> (Option<Instant>, T) {
        let called_at = Instant::now();
        let call = async {
            let mut ack_probe = AckProbe::open_ahead(self).await.ok()?;
            ack_probe.call().await.ok().map(|_| ack_probe)
        };
        let (ack_probe, created) = (call.await, create.await);
        let reply = ack_probe.and_then(|mut it| unconstrained(it.hear()).now_or_never());
        let is_unheard = reply == Some(ProbeReply::Nobody);
        (is_unheard.then_some(called_at), created)
    }

    /// The words for a consumer whose ACKs another one hears.
    pub fn shares_its_acks(&self) -> Finding {
        Finding::error(
            format_args!(
                "the ACKs for {self} also reach a consumer with the same names in another \
                 JetStream domain, as across a leaf link, and would settle its messages"
            ),
            "Give the consumer another name at each site, or turn on the feature flag js_ack_fc_v2 \
             on every server (nats-server 2.14 or later)",
        )
    }

    /// For `doctor`, which has no delivery to show it the form of the ACK subject. Every consumer
    /// hears the short form.
    pub async fn find_name_clash(&self, exists: bool) -> Option<Finding> {
        let ack_probe = AckProbe::open(self, &self.short_ack_prefix()).await.ok()?;
        let count = ack_probe.count(DISTANT_ANSWER_WAIT).await.ok()?;
        let finding = (count > usize::from(exists)).then(|| self.shares_its_acks())?;
        if !self.api.client().is_server_compatible(2, 14, 0) {
            return Some(finding);
        }
        let message = format!(
            "unless its server uses js_ack_fc_v2, a worker will refuse to run: {}",
            finding.message
        );
        Some(Finding {
            severity: Severity::Warning,
            message: message.into(),
            ..finding
        })
    }
}
