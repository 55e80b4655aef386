//! Retries within one write.

use nats_sink_model::backoff::{BackoffMode, Jitter};
use nats_sink_model::config::{Float, Int, Reader, Setting};
use nats_sink_model::section;

section! {
    /// Retries of a request, made before its message goes back to NATS.
    pub struct RetryConfig {
        /// How many times a request is repeated.
        max_retries: Int<0, 10> = 0,
        /// The delay before the first retry.
        backoff_ms: Int<0, 60_000> = 250,
        /// The longest delay.
        max_backoff_ms: Int<0, 300_000> = 5000,
        /// How the delay grows with each retry.
        backoff_mode: BackoffMode = "exponential",
        /// The factor by which an exponential delay grows.
        backoff_multiplier: Float<1, 10> = 2.0,
        /// Randomises each delay: `full` down to zero, `equal` down to half.
        jitter: Jitter = "full",
    }
    check = |retry: &mut RetryConfig, reader: &mut Reader| {
        let ordered = retry.max_backoff_ms.get() >= retry.backoff_ms.get();
        reader.require(ordered, "max_backoff_ms", "must be at least backoff_ms");
    }
}

impl RetryConfig {
    /// The same delay before each retry.
    pub fn fixed(max_retries: Int<0, 10>, delay_seconds: Float<0, 10>) -> Self {
        let delay_ms = delay_seconds.seconds().as_millis();
        let settings = format!(
            r#"{{"max_retries": {max_retries}, "backoff_ms": {delay_ms}, "max_backoff_ms": {delay_ms}, "jitter": "none"}}"#
        );
        Self::from_json(&settings).expect("the arguments' bounds are within those of the fields")
    }
}
