//! Whether the consumer's ACK wait and pending limit leave room for the configured batches.

use super::Finding;
use crate::config::Sections;
use crate::consumer::{Consumer, Settings, checks};

pub(super) fn check(
    consumer: &Consumer,
    sections: &Sections<'_>,
    settings: &Settings,
) -> Vec<Finding> {
    let (delivery, ack_wait) = (sections.delivery, settings.ack_wait());
    let mut findings = Vec::from_iter(checks::progress_signals(consumer, sections, settings));
    let timeout = delivery.batch_timeout_ms.millis();
    if timeout >= ack_wait / 2 {
        findings.push(Finding::warning(
            format_args!(
                "a batch may take {timeout:?} to fill, which leaves little of the ACK wait of \
                 {ack_wait:?} for the write, so messages may be delivered twice"
            ),
            "Raise consumer_management.ack_wait_seconds, or lower delivery.batch_timeout_ms",
        ));
    }
    if let Some(gather) = sections.gather.filter(|it| it.max_age >= ack_wait) {
        findings.push(Finding::warning(
            format_args!(
                "a sink gathers a commit for up to {:?}, but the ACK wait is {ack_wait:?}, so only \
                 progress signals keep its messages from being delivered twice",
                gather.max_age
            ),
            "Raise consumer_management.ack_wait_seconds",
        ));
    }
    let gathered = sections.gather.map_or(0, |gather| gather.max_records);
    let batch = delivery.batch_size.usize().max(gathered);
    if let Some(most) = settings
        .size_limit("max_ack_pending")
        .filter(|it| *it < batch)
    {
        findings.push(Finding::warning(
            format_args!("max_ack_pending is {most}, so a batch of {batch} never fills"),
            format_args!(
                "Raise consumer_management.max_ack_pending to {}",
                batch.saturating_mul(2)
            ),
        ));
    }
    if findings.is_empty() {
        let message = format!("the ACK wait of {ack_wait:?} suits batches of {batch}");
        findings.push(Finding::ok(message));
    }
    findings
}
