//! Every answer to a delivery: ACK, TERM, NAK and progress. No other file sends one.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Request;
use bytes::Bytes;
use futures_util::future::join_all;
use nats_sink_model::metrics::{Counter, Metrics, Observation};
use nats_sink_model::record::Reason;
use nats_sink_pipeline::ports::{Proof, Settled, Ticket};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::ack_guard::AckGuard;
use super::answers::{Answer, Answers};
use crate::ack_subject::AckSubject;
use crate::api::{ApiError, REQUEST_TIMEOUT};
use crate::config::Sections;
use crate::consumer::{Consumer, Settings};

const ACK: Bytes = Bytes::from_static(b"+ACK");
const TERM: Bytes = Bytes::from_static(b"+TERM");
const NAK: Bytes = Bytes::from_static(b"-NAK");
const PROGRESS: Bytes = Bytes::from_static(b"+WPI");

const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(100);
const CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(2);
/// ACKs that the guard has not let through by then are left to the checkpoints.
const GUARD_WAIT: Duration = Duration::from_secs(2);
/// Reached only if messages keep coming while no checkpoint is ever answered.
const MOST_UNCONFIRMED: usize = 500_000;

/// The ACKs and TERMs that the server is not yet known to have.
#[derive(Default)]
struct Unconfirmed {
    answers: Vec<Answers>,
    count: usize,
    /// The connection that they were all sent on, if there is one.
    generation: Option<u64>,
    some_are_forgotten: bool,
}

pub(super) struct Acks {
    consumer: Consumer,
    ack_guard: AckGuard,
    backoff: Vec<Duration>,
    confirmation_timeout: Option<Duration>,
    terminates_dead_letters: bool,
    metrics: Arc<Metrics>,
    unconfirmed: Mutex<Unconfirmed>,
    has_unconfirmed: Notify,
    one_checkpoint: tokio::sync::Mutex<()>,
}

impl Acks {
    pub fn new(
        consumer: &Consumer,
        settings: &Settings,
        sections: &Sections<'_>,
        ack_guard: AckGuard,
        metrics: Arc<Metrics>,
    ) -> Self {
        let confirmation = &sections.delivery.ack_confirmation;
        Self {
            consumer: consumer.clone(),
            ack_guard,
            backoff: settings.backoff(),
            confirmation_timeout: confirmation
                .enabled
                .then(|| confirmation.timeout_ms.millis()),
            terminates_dead_letters: sections.dead_letter.ack_term_after_publish,
            metrics,
            unconfirmed: Mutex::default(),
            has_unconfirmed: Notify::new(),
            one_checkpoint: tokio::sync::Mutex::default(),
        }
    }

    pub fn terminates(&self, settled: &Settled) -> bool {
        self.terminates_dead_letters && settled.proof() == Proof::DeadLettered
    }

    pub async fn ack(&self, settled: Vec<Settled>) -> Result<(), Reason> {
        let (answers, terms) = self.answers_to(settled);
        let started = Instant::now();
        let result = match self.confirmation_timeout {
            Some(limit) => self.send_confirmed(answers, limit).await,
            None => self.send_unconfirmed(answers).await,
        };
        if terms > 0 {
            let counter = match result {
                Ok(()) => Counter::MessagesTerminated,
                Err(_) => Counter::TermErrors,
            };
            self.metrics.add(counter, terms);
            let seconds = started.elapsed().as_secs_f64();
            self.metrics
                .observe(Observation::MessageTermSeconds, seconds);
        }
        result.map_err(|error| self.explain("acknowledge", &error))
    }

    /// Also says how many of them are TERMs.
    fn answers_to(&self, settled: Vec<Settled>) -> (Vec<Answers>, u64) {
        let (mut acks, mut terms) = (Vec::with_capacity(settled.len()), Vec::new());
        for one in settled {
            let subjects = if self.terminates(&one) {
                &mut terms
            } else {
                &mut acks
            };
            subjects.push(one.into_address());
        }
        let answers = [Answers::of(&acks, ACK), Answers::of(&terms, TERM)];
        (answers.into_iter().flatten().collect(), terms.len() as u64)
    }

    pub async fn nak(&self, tickets: Vec<(Ticket, Duration)>) -> Result<(), Reason> {
        let answer = |(ticket, delay): (Ticket, Duration)| {
            let deliveries = AckSubject::parse(ticket.address()).map_or(1, |said| said.deliveries);
            let word = nak_word(delay, deliveries, &self.backoff);
            (ticket.address().into(), word)
        };
        self.send_hints("hand back", tickets.into_iter().map(answer).collect())
            .await
    }

    pub async fn extend(&self, addresses: Vec<String>) -> Result<(), Reason> {
        let answers = addresses.into_iter().map(|to| (to.into(), PROGRESS));
        self.send_hints("signal progress on", answers.collect())
            .await
    }

    /// Confirms ACKs as they are sent, so that few are in doubt when a connection drops.
    pub async fn keep_confirming(self: Arc<Self>) {
        loop {
            self.has_unconfirmed.notified().await;
            if let Err(error) = self.checkpoint().await {
                tracing::trace!("ACKs are not confirmed yet: {error}");
            }
            sleep(CHECKPOINT_INTERVAL).await;
        }
    }

    /// Succeeds only once the server is known to have every ACK so far.
    pub async fn confirm_all(&self) -> Result<(), Reason> {
        let mut last_error = ApiError::TimedOut;
        let attempts = async {
            while let Err(error) = self.checkpoint().await {
                last_error = error;
                let is_refused = self.ack_guard.check_not_refused().is_err();
                if is_refused || matches!(last_error, ApiError::Denied(_)) {
                    return false;
                }
                sleep(CHECKPOINT_INTERVAL).await;
            }
            !self.unconfirmed.lock().some_are_forgotten
        };
        match timeout(REQUEST_TIMEOUT, attempts).await {
            Ok(true) => Ok(()),
            _ => Err(self.explain("confirm the last ACKs for", &last_error)),
        }
    }

    fn explain(&self, action: &str, error: &ApiError) -> Reason {
        format!("cannot {action} messages of {}: {error}", self.consumer).into()
    }

    fn generation(&self) -> Result<u64, ApiError> {
        self.ack_guard.check_not_refused()?;
        self.consumer.api.live_generation()
    }

    /// Returns the connection that they went out on.
    async fn send(&self, answers: &[Answers]) -> Result<u64, ApiError> {
        let generation = self.generation()?;
        for some in answers {
            self.publish(some.each()).await?;
        }
        Ok(generation)
    }

    async fn publish(&self, answers: impl Iterator<Item = Answer>) -> Result<(), ApiError> {
        self.generation()?;
        let client = self.consumer.api.client();
        let send_all = async {
            for (subject, word) in answers {
                let sent = client.publish(subject, word).await;
                sent.map_err(ApiError::other)?;
            }
            Ok(())
        };
        let sent = timeout(REQUEST_TIMEOUT, send_all).await;
        sent.unwrap_or(Err(ApiError::TimedOut))
    }

    /// For answers whose loss only changes when a message is delivered again.
    async fn send_hints(&self, action: &str, answers: Vec<Answer>) -> Result<(), Reason> {
        if answers.is_empty() {
            return Ok(());
        }
        let sent = self.publish(answers.into_iter()).await;
        sent.map_err(|error| self.explain(action, &error))
    }

    async fn request(&self, (subject, word): &Answer, limit: Duration) -> Result<(), ApiError> {
        self.generation()?;
        let request = Request::new().payload(word.clone());
        let reply = self.consumer.api.request(subject, request, limit).await;
        reply.map(drop)
    }

    async fn send_unconfirmed(&self, answers: Vec<Answers>) -> Result<(), ApiError> {
        let sent = match timeout(GUARD_WAIT, self.ack_guard.obtain(&answers)).await {
            Ok(Ok(())) => self.send(&answers).await.map(Some),
            Ok(Err(error)) => Err(error),
            Err(_) => Ok(None),
        };
        self.remember(answers, sent.as_ref().ok().copied().flatten());
        sent.map(drop)
    }

    async fn send_confirmed(&self, answers: Vec<Answers>, limit: Duration) -> Result<(), ApiError> {
        let allowed = timeout(GUARD_WAIT, self.ack_guard.obtain(&answers)).await;
        let allowed = allowed.unwrap_or(Err(ApiError::TimedOut));
        let confirm = async |answer: Answer| {
            let started = Instant::now();
            let result = match &allowed {
                Ok(()) => self.request(&answer, limit).await,
                Err(error) => Err(error.clone()),
            };
            let outcome = match result {
                Ok(()) => Counter::AckConfirmationSuccesses,
                Err(ApiError::TimedOut) => Counter::AckConfirmationTimeouts,
                Err(_) => Counter::AckConfirmationFailures,
            };
            self.metrics.add(Counter::AckConfirmationAttempts, 1);
            self.metrics.add(outcome, 1);
            let seconds = started.elapsed().as_secs_f64();
            self.metrics
                .observe(Observation::AckConfirmationSeconds, seconds);
            result.err().map(|error| (Answers::from(answer), error))
        };
        let each = Vec::from_iter(answers.iter().flat_map(Answers::each));
        let failures = join_all(each.into_iter().map(confirm)).await;
        let (failed, mut errors): (Vec<_>, Vec<_>) = failures.into_iter().flatten().unzip();
        self.remember(failed, None);
        errors.pop().map_or(Ok(()), Err)
    }

    fn remember(&self, answers: Vec<Answers>, generation: Option<u64>) {
        if answers.is_empty() {
            return;
        }
        let mut unconfirmed = self.unconfirmed.lock();
        let agrees = unconfirmed.answers.is_empty() || unconfirmed.generation == generation;
        unconfirmed.generation = generation.filter(|_| agrees);
        if unconfirmed.count < MOST_UNCONFIRMED {
            unconfirmed.count += count(&answers);
            unconfirmed.answers.extend(answers);
        } else {
            unconfirmed.some_are_forgotten = true;
        }
        self.has_unconfirmed.notify_one();
    }

    /// The server takes a consumer's answers in order, so a reply to one more confirms all that
    /// went before it on the same connection. Progress on a settled message has no other effect.
    async fn checkpoint(&self) -> Result<(), ApiError> {
        let _turn = self.one_checkpoint.lock().await;
        let (answers, sent_on) = {
            let unconfirmed = self.unconfirmed.lock();
            (unconfirmed.answers.clone(), unconfirmed.generation)
        };
        let Some(last) = answers.last().and_then(|it| it.subjects().next_back()) else {
            return Ok(());
        };
        let confirm = async {
            let generation = match sent_on {
                Some(generation) if generation == self.generation()? => generation,
                _ => {
                    self.ack_guard.obtain(&answers).await?;
                    self.send(&answers).await?
                }
            };
            self.request(&(last.into(), PROGRESS), CHECKPOINT_TIMEOUT)
                .await?;
            if self.generation()? == generation {
                Ok(())
            } else {
                Err(ApiError::other("the connection was replaced"))
            }
        };
        let result = confirm.await;
        let mut unconfirmed = self.unconfirmed.lock();
        if result.is_ok() {
            unconfirmed.answers.drain(..answers.len());
            unconfirmed.count -= count(&answers);
        } else {
            unconfirmed.generation = None;
            self.has_unconfirmed.notify_one();
        }
        result
    }
}

fn count(answers: &[Answers]) -> usize {
    answers.iter().map(Answers::count).sum()
}

/// Under a BackOff, the server adds to a NAK's delay what this delivery's step exceeds the first
/// by. We take that off, as far as the delay goes.
fn nak_word(delay: Duration, deliveries: u64, backoff: &[Duration]) -> Bytes {
    if delay.is_zero() {
        return NAK;
    }
    let redeliveries = usize::try_from(deliveries.saturating_sub(1)).unwrap_or(usize::MAX);
    let step = backoff.get(redeliveries).or(backoff.last());
    let [first, step] = [backoff.first(), step].map(|step| step.copied().unwrap_or_default());
    let delay = delay.saturating_add(first).saturating_sub(step);
    let nanos = i64::try_from(delay.as_nanos()).unwrap_or(i64::MAX).max(1);
    format!("-NAK {{\"delay\":{nanos}}}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nak_takes_off_what_the_backoff_will_add() {
        let backoff = [1, 3, 10].map(Duration::from_secs);
        let word = |deliveries, backoff| nak_word(Duration::from_secs(5), deliveries, backoff);
        assert_eq!(word(2, &[]), r#"-NAK {"delay":5000000000}"#);
        assert_eq!(word(1, &backoff), r#"-NAK {"delay":5000000000}"#);
        assert_eq!(word(2, &backoff), r#"-NAK {"delay":3000000000}"#);
        assert_eq!(word(9, &backoff), r#"-NAK {"delay":1}"#);
        assert_eq!(nak_word(Duration::ZERO, 2, &backoff), "-NAK");
    }
}
