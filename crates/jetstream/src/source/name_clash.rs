//! Holds ACKs back until a probe has shown that only our consumer hears them.
//!
//! The first call is made at the start, where a consumer that is new needs no wait at all. The
//! calls go on for as long as ACKs do, because a leaf can join at any time.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::health::Health;
use crate::api::ApiError;
use crate::consumer::Consumer;
use crate::consumer::ack_probe::{AckProbe, DISTANT_ANSWER_WAIT, ProbeReply};

/// The wait for a second answer before the first ACK, where there is no sign of another domain.
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// An answer that comes after the wait still ends the run.
const LATER_WAIT: Duration = Duration::from_millis(25);
/// A result is renewed at the first age, and is of no use from the second.
const RENEWAL_AGE: Duration = Duration::from_millis(250);
const STALE_AGE: Duration = Duration::from_secs(1);
const REPEAT_INTERVAL: Duration = Duration::from_secs(1);
/// While a cluster changes leaders, both can answer for a moment.
const HANDOVER_PAUSE: Duration = Duration::from_millis(500);
const RECOUNT_WAIT: Duration = Duration::from_secs(3);

pub(super) struct NameClashCheck {
    consumer: Consumer,
    health: Arc<Health>,
    /// The ACK subjects up to the consumer's name, which only a delivery shows.
    prefix: OnceLock<String>,
    wanted: Notify,
    /// When only our consumer last answered. `None` while that is in doubt.
    result: watch::Sender<Option<Result<Instant, ApiError>>>,
}

impl NameClashCheck {
    pub fn new(consumer: &Consumer, health: &Arc<Health>) -> Self {
        Self {
            consumer: consumer.clone(),
            health: health.clone(),
            prefix: OnceLock::new(),
            wanted: Notify::new(),
            result: watch::Sender::default(),
        }
    }

    fn is_younger_than(&self, age: Duration) -> bool {
        matches!(*self.result.borrow(), Some(Ok(at)) if at.elapsed() < age)
    }

    /// Starts a probe if one is due, so that it can run while the messages are written.
    pub fn prepare(&self, ack_subject: &str) {
        let is_first = self.prefix.get().is_none();
        self.prefix.get_or_init(|| {
            let is_short = ack_subject.split('.').count() == 9;
            let tokens = ack_subject.split('.').take(if is_short { 4 } else { 6 });
            Vec::from_iter(tokens).join(".")
        });
        if is_first || !self.is_younger_than(RENEWAL_AGE) {
            self.wanted.notify_one();
        }
    }

    /// It can take long.
    pub async fn rule_out(&self, ack_subject: &str) -> Result<(), ApiError> {
        let mut results = self.result.subscribe();
        loop {
            self.prepare(ack_subject);
            if self.is_younger_than(STALE_AGE) {
                return Ok(());
            }
            // The sender lives as long as `self`.
            let _ = results.changed().await;
            if let Some(Err(error)) = &*results.borrow_and_update() {
                return Err(error.clone());
            }
        }
    }

    pub async fn run(self: Arc<Self>, unheard_at: Option<Instant>) {
        let api = &self.consumer.api;
        let has_domain = api.client().server_info().domain.is_some()
            || api.connection().api_prefix() != "$JS.API";
        let mut wait = if has_domain {
            DISTANT_ANSWER_WAIT
        } else {
            FIRST_WAIT
        };
        if unheard_at.is_some() || self.is_alone_ahead(wait).await {
            let at = unheard_at.unwrap_or_else(Instant::now);
            self.result.send_replace(Some(Ok(at)));
        }
        loop {
            self.wanted.notified().await;
            // If the result of the start has gone stale, a leaf link may have come up since.
            if self.is_younger_than(STALE_AGE) {
                wait = LATER_WAIT;
            }
            match self.find(&mut wait).await {
                Ok(()) => {
                    return self
                        .health
                        .disown(self.consumer.shares_its_acks().to_string());
                }
                Err(error) => {
                    self.result.send_replace(Some(Err(error)));
                    self.health.doubt();
                }
            }
        }
    }

    /// True if only one consumer answers before the first delivery. Anything else is left to the
    /// probe that a delivery starts, which also hears an answer that is later than `wait`.
    async fn is_alone_ahead(&self, wait: Duration) -> bool {
        let count = async {
            AckProbe::open_ahead(&self.consumer)
                .await?
                .count(wait)
                .await
        };
        tokio::select! {
            count = count => matches!(count, Ok(1)),
            () = self.wanted.notified() => {
                self.wanted.notify_one();
                false
            }
        }
    }

    /// Succeeds when two consumers have answered, and did so again a little later.
    async fn find(&self, wait: &mut Duration) -> Result<(), ApiError> {
        let prefix = self.prefix.get().map_or("", String::as_str);
        loop {
            let mut ack_probe = AckProbe::open(&self.consumer, prefix).await?;
            self.until_second_answer(&mut ack_probe, wait).await?;
            self.result.send_replace(None);
            sleep(HANDOVER_PAUSE).await;
            let recount = AckProbe::open(&self.consumer, prefix).await?;
            if recount.count(RECOUNT_WAIT).await? > 1 {
                return Ok(());
            }
        }
    }

    async fn until_second_answer(
        &self,
        ack_probe: &mut AckProbe,
        wait: &mut Duration,
    ) -> Result<(), ApiError> {
        loop {
            let first = ack_probe.call().await?;
            loop {
                match timeout(REPEAT_INTERVAL, ack_probe.hear()).await {
                    Ok(ProbeReply::First(call)) if call >= first => break,
                    Ok(ProbeReply::First(_)) => {}
                    Ok(ProbeReply::Another) => return Ok(()),
                    Ok(ProbeReply::Nobody) => {
                        return Err(ApiError::other("no server has the consumer now"));
                    }
                    Err(_) => drop(ack_probe.call().await?),
                }
            }
            let until_next_call = async {
                sleep(*wait).await;
                *wait = LATER_WAIT;
                self.result.send_replace(Some(Ok(Instant::now())));
                while self.is_younger_than(RENEWAL_AGE) {
                    self.wanted.notified().await;
                }
            };
            tokio::select! {
                biased;
                () = async { while ack_probe.hear().await != ProbeReply::Another {} } => return Ok(()),
                () = until_next_call => {}
            }
        }
    }
}
