//! How long to wait before another attempt.

use std::time::Duration;

use nats_sink_model::backoff::Backoff;

use crate::delivery::DeliveryConfig;

/// The delay after failed attempt number `attempt`, counted from 1. `draw` is from 0 to 1.
pub(super) fn delay(policy: &DeliveryConfig, attempt: u64, draw: f64) -> Duration {
    let backoff = Backoff {
        mode: policy.retry_backoff_mode,
        first_ms: policy.retry_backoff_ms.u64(),
        longest_ms: policy.retry_backoff_max_ms.u64(),
        multiplier: policy.retry_backoff_multiplier.get(),
        jitter: policy.retry_jitter,
    };
    backoff.delay(attempt, draw)
}

/// The same for attempts that the engine times itself, which must not spin on a zero delay.
pub(super) fn pause(policy: &DeliveryConfig, attempt: u64, draw: f64) -> Duration {
    const SHORTEST: Duration = Duration::from_millis(50);
    delay(policy, attempt, draw).max(SHORTEST)
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::Setting;

    use super::*;

    fn delays_ms(settings: &str, draw: f64) -> [u128; 4] {
        let policy = DeliveryConfig::from_json(settings).unwrap();
        [1, 2, 4, u64::MAX].map(|attempt| delay(&policy, attempt, draw).as_millis())
    }

    #[test]
    fn each_mode_grows_to_the_cap_and_no_further() {
        assert_eq!(delays_ms("{}", 1.0), [1000, 2000, 8000, 60_000]);
        assert_eq!(
            delays_ms(r#"{"retry_backoff_mode": "linear"}"#, 1.0),
            [1000, 2000, 4000, 60_000]
        );
        assert_eq!(
            delays_ms(r#"{"retry_backoff_mode": "fixed"}"#, 1.0),
            [1000; 4]
        );
        assert_eq!(delays_ms(r#"{"retry_backoff_ms": 0}"#, 1.0), [0; 4]);
    }

    #[test]
    fn jitter_applies_after_the_cap() {
        assert_eq!(delays_ms("{}", 0.25), [250, 500, 2000, 15_000]);
        assert_eq!(
            delays_ms(r#"{"retry_jitter": "equal"}"#, 0.0),
            [500, 1000, 4000, 30_000]
        );
        assert_eq!(
            delays_ms(r#"{"retry_jitter": "none"}"#, 0.0),
            [1000, 2000, 8000, 60_000]
        );
    }
}
