//! How long to wait before another attempt.

use std::time::Duration;

crate::choice! {
    pub enum BackoffMode { Fixed = "fixed", Linear = "linear", Exponential = "exponential" }
}

crate::choice! {
    pub enum Jitter { None = "none", Full = "full", Equal = "equal" }
}

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub mode: BackoffMode,
    pub first_ms: u64,
    pub longest_ms: u64,
    pub multiplier: f64,
    pub jitter: Jitter,
}

impl Backoff {
    /// The delay after failed attempt number `attempt`, counted from 1. `draw` is from 0 to 1.
    pub fn delay(&self, attempt: u64, draw: f64) -> Duration {
        // In floats, growth ends at infinity and not in an overflow, and the cap then applies.
        let attempt = attempt.max(1) as f64;
        let factor = match self.mode {
            BackoffMode::Fixed => 1.0,
            BackoffMode::Linear => attempt,
            BackoffMode::Exponential => self.multiplier.powf(attempt - 1.0),
        };
        let grown_ms = self.first_ms as f64 * factor.min(f64::MAX);
        let capped_ms = grown_ms.min(self.longest_ms as f64);
        let share = match self.jitter {
            Jitter::None => 1.0,
            Jitter::Full => draw,
            Jitter::Equal => 0.5 + draw / 2.0,
        };
        Duration::from_millis((capped_ms * share) as u64)
    }
}
