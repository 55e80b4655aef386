//! Finds the masks that hide nothing in any message of a sample, as after a slip in a path.

use nats_sink_jetstream::inspect::Finding;
use nats_sink_model::record::{PayloadFormat, Reason, Record};
use nats_sink_pipeline::ports::Verdict;

use super::{as_delivered, is_read};
use crate::config::PipelineConfig;
use crate::rehearsal::Rehearsal;

/// It runs the stages once more, because a masked record no longer shows what was removed.
pub(super) async fn find(
    config: &PipelineConfig,
    sample: &[Record],
) -> Result<Vec<Finding>, Reason> {
    let rules = &config.stages().transform.mask;
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let (rehearsal, mut payloads) = (Rehearsal::up_to_mask(config)?, Vec::new());
    for message in sample.iter().filter(|it| is_read(config, it)) {
        let prepared = rehearsal.run(as_delivered(config, message.clone())).await;
        let payload = prepared.record.payload();
        if matches!(prepared.verdict, Verdict::Deliver(_))
            && payload.format() == PayloadFormat::Json
        {
            payloads.push(payload.clone());
        }
    }
    let count = payloads.len();
    let silent = rules
        .iter()
        .filter(|rule| count > 0 && !rule.finds_any(&payloads));
    let warnings = silent.map(|rule| {
        Finding::warning(
            format!(
                "transform.mask finds nothing at {} in any of {count} messages",
                rule.path
            ),
            "Check its `path`, unless the value is rare. A value that it misses is stored as it is",
        )
    });
    Ok(warnings.collect())
}
