//! Tells a dead link from a slow answer, long before the pings would.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Longer than a cluster takes to elect a leader, during which requests get no answer.
const PATIENCE: Duration = Duration::from_secs(9);

/// When a request first timed out with so many bytes received.
#[derive(Default)]
pub(super) struct SilenceTimer(Mutex<Option<(Instant, u64)>>);

impl SilenceTimer {
    /// Notes that a request has timed out. True if they have done so for too long, with not a byte
    /// from the server in between.
    pub fn is_too_long(&self, bytes_received: u64) -> bool {
        let mut start = self.0.lock();
        start.take_if(|(_, bytes)| *bytes != bytes_received);
        let (since, _) = *start.get_or_insert((Instant::now(), bytes_received));
        start.take_if(|_| since.elapsed() >= PATIENCE).is_some()
    }
}
