//! What can be wrong with the dead-letter stream. `doctor` shares these checks with the worker.

use nats_sink_model::record::SubjectPattern;

use crate::api::{Api, ApiError};
use crate::config::Sections;
use crate::consumer::Definition;
use crate::stream::StreamInfo;
use crate::survey::Finding;

/// Adds what it finds, and returns the stream that takes the letters with its name.
pub(crate) async fn check_capture(
    api: &Api,
    subject: &SubjectPattern,
    sections: &Sections<'_>,
    findings: &mut Vec<Finding>,
) -> Result<Option<(String, StreamInfo)>, ApiError> {
    let holder = api.stream_for(subject).await;
    let is_elsewhere =
        matches!(&holder, Ok(name) if name.as_deref() != Some(&sections.nats.stream));
    let covers = |filter| SubjectPattern::new(filter).is_ok_and(|all| all.covers(subject));
    let definition = Definition::configured(sections);
    if !is_elsewhere && definition.filters().into_iter().any(covers) {
        findings.push(Finding::warning(
            format_args!(
                "dead_letter.subject {subject} lies within the consumer's own filter, so dead \
                 letters come back as ordinary messages. They are never dead-lettered again"
            ),
            "Choose a subject outside the filter",
        ));
    }
    let Some(name) = holder? else {
        findings.push(Finding::error(
            format_args!(
                "No stream holds dead_letter.subject {subject}. Until one does, rejected messages \
                 stay unacknowledged"
            ),
            "Create a stream with that subject",
        ));
        return Ok(None);
    };
    let stream = api.stream_info(&name).await?;
    if stream.refuses_new_messages() {
        findings.push(Finding::error(
            format_args!(
                "The dead-letter stream \"{name}\" is full. Until it has room, rejected messages \
                 stay unacknowledged"
            ),
            "Raise its limits, or redrive its letters",
        ));
    } else if stream.is_full() {
        findings.push(Finding::warning(
            format_args!(
                "The dead-letter stream \"{name}\" has reached its limits, so each new letter \
                 deletes an old one"
            ),
            "Raise its limits, or set its discard policy to new",
        ));
    }
    if stream.config.retention == "interest" && stream.state.consumer_count == 0 {
        findings.push(Finding::error(
            format_args!(
                "The dead-letter stream \"{name}\" has interest retention and no consumer, so it \
                 confirms each letter and then discards it"
            ),
            "Give it a consumer",
        ));
    }
    Ok(Some((name, stream)))
}
