//! Repeats a request within one write, and keeps to `Retry-After` across writes.

use std::time::Duration;

use nats_sink_model::backoff::Backoff;
use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::RetryConfig;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// For a longer wait the messages go back to NATS, so that they do not hold up a shutdown.
const LONGEST_WAIT_IN_HAND: Duration = Duration::from_secs(10);

/// A failure that the same request may not meet again. `E` is what it comes to if it does.
pub struct Retryable<E = Reason> {
    pub reason: E,
    pub retry_after: Option<Duration>,
}

impl<E: From<Reason>> From<Reason> for Retryable<E> {
    fn from(reason: Reason) -> Self {
        Self {
            reason: reason.into(),
            retry_after: None,
        }
    }
}

pub struct Retrier {
    config: RetryConfig,
    /// When the service wants to hear from us again.
    not_before: Mutex<Option<Instant>>,
}

impl Retrier {
    pub fn new(config: RetryConfig) -> Self {
        Self {
            config,
            not_before: Mutex::default(),
        }
    }

    /// Calls `attempt` until it gives `Ok` or the retries are spent.
    pub async fn run<T, E, F>(&self, attempt: impl Fn() -> F) -> Result<T, E>
    where
        E: From<Reason>,
        F: Future<Output = Result<T, Retryable<E>>>,
    {
        let mut retries = 0;
        loop {
            self.keep_quiet().await?;
            let failure = match attempt().await {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            self.note(failure.retry_after);
            if retries == self.config.max_retries.u64() {
                return Err(failure.reason);
            }
            retries += 1;
            tokio::time::sleep(delay(&self.config, retries, fastrand::f64())).await;
        }
    }

    /// Holds back every request for as long as a `Retry-After` asks.
    pub fn note(&self, retry_after: Option<Duration>) {
        if let Some(wait) = retry_after {
            let mut not_before = self.not_before.lock();
            *not_before = not_before.max(Some(Instant::now() + wait.min(LONGEST_RETRY_AFTER)));
        }
    }

    async fn keep_quiet(&self) -> Result<(), Reason> {
        let Some(until) = *self.not_before.lock() else {
            return Ok(());
        };
        let left = until.saturating_duration_since(Instant::now());
        if left > LONGEST_WAIT_IN_HAND {
            let seconds = left.as_secs();
            return Err(format!("Retry-After asks for no request for another {seconds} s").into());
        }
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        Ok(())
    }
}

/// The wait before retry number `retry`, counted from 1. `draw` is from 0 to 1.
fn delay(config: &RetryConfig, retry: u64, draw: f64) -> Duration {
    let backoff = Backoff {
        mode: config.backoff_mode,
        first_ms: config.backoff_ms.u64(),
        longest_ms: config.max_backoff_ms.u64(),
        multiplier: config.backoff_multiplier.get(),
        jitter: config.jitter,
    };
    backoff.delay(retry, draw)
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    #[test]
    fn each_mode_and_jitter_shapes_the_delay() {
        let delays_ms = |settings: &str| {
            let config = RetryConfig::from_json(settings).unwrap();
            [1, 3, 10].map(|retry| delay(&config, retry, 0.5).as_millis())
        };
        assert_eq!(delays_ms("{}"), [125, 500, 2500]);
        let linear = r#"{"backoff_mode": "linear", "jitter": "none"}"#;
        assert_eq!(delays_ms(linear), [250, 750, 2500]);
        let fixed = r#"{"backoff_mode": "fixed", "backoff_ms": 1000, "jitter": "equal"}"#;
        assert_eq!(delays_ms(fixed), [750; 3]);
    }
}
