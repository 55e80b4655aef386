//! Looking at a stream and its dead letters, and storing parts of them again.

pub mod confined;
mod duplicates;
pub mod from_archive;
pub mod inspection;
pub mod letters;
pub mod redrive;
pub mod replay;
pub mod restore;
mod sequential;
mod when;

use std::time::Duration;

use nats_sink_model::record::Headers;
pub use when::When;

use crate::config::PipelineConfig;
use crate::worker::PipelineBuilder;

/// How long, and how many, messages may be unacknowledged.
#[derive(Clone, Copy)]
struct AckLimits {
    ack_wait: Duration,
    max_unacknowledged: usize,
}

impl AckLimits {
    /// The config's own ACK wait, and room for one commit to fill while another is written.
    fn of(config: &PipelineConfig, builder: &PipelineBuilder) -> Self {
        const USUAL_ACK_WAIT: Duration = Duration::from_secs(30);
        const USUAL_PENDING_LIMIT: usize = 1000;
        let (consumer, gather) = (&config.consumer_management, builder.largest_gather());
        let usual_wait = USUAL_ACK_WAIT + gather.map_or(Duration::ZERO, |it| it.max_age);
        let commit = gather.map_or(config.delivery.batch_size.usize(), |it| it.max_records);
        let for_batches = builder.delivery.pending_limit_for_backlog();
        let usual_limit = USUAL_PENDING_LIMIT
            .max(commit.saturating_mul(2))
            .max(for_batches.unwrap_or(0));
        Self {
            ack_wait: consumer
                .ack_wait_seconds
                .map_or(usual_wait, |wait| wait.seconds()),
            max_unacknowledged: consumer
                .max_ack_pending
                .map_or(usual_limit, |it| it.usize()),
        }
    }
}

/// `headers` with this one value under `name`.
fn with_header(headers: &Headers, name: &str, value: &str) -> Headers {
    let others = headers
        .lines()
        .filter(|(sent, _)| !sent.eq_ignore_ascii_case(name));
    others.chain([(name, value)]).collect()
}
