//! What the pipeline needs from a dead-letter stream.

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record, Rejection};

/// Where rejected messages go.
#[async_trait]
pub trait DeadLetters: Send + Sync {
    /// Succeeds only once the dead-letter stream has confirmed that it holds the message. Calls
    /// overlap, and each ends in bounded time.
    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason>;

    /// What the log says became of a rejected message.
    fn fate(&self) -> &'static str {
        "was dead-lettered"
    }

    /// The most letters that may be published in any one minute.
    fn max_per_minute(&self) -> Option<usize> {
        None
    }
}
