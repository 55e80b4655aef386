//! What can be wrong with the dead-letter stream. `doctor` shares these checks with the worker.

use nats_sink_model::record::SubjectPattern;

use super::publisher::OVERHEAD_BYTES;
use super::retention::{OR_ALLOW, Requirements};
use super::subjects::stored_subject;
use crate::api::{Api, ApiError};
use crate::config::Sections;
use crate::consumer::Definition;
use crate::finding::{Finding, Severity};
use crate::stream::StreamInfo;

/// Adds what it finds, and returns the stream that takes the letters.
pub(crate) async fn check_capture(
    api: &Api,
    subject: &SubjectPattern,
    sections: &Sections<'_>,
    findings: &mut Vec<Finding>,
) -> Option<StreamInfo> {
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
    let requirements = Requirements::new(subject, sections);
    let examined = match holder {
        Ok(Some(name)) => examine(api, &name, &requirements, findings).await,
        Ok(None) => {
            findings.push(no_holder(subject, sections));
            return None;
        }
        // A worker has another way to learn the name, but it publishes.
        Err(error) => {
            let finding = Finding::unanswered("find the dead-letter stream", &error);
            findings.push(finding.rated(Severity::Skipped));
            return None;
        }
    };
    examined
        .inspect_err(|error| findings.push(unexamined(error, &requirements)))
        .ok()
}

fn no_holder(subject: &SubjectPattern, sections: &Sections<'_>) -> Finding {
    match &sections.dead_letter.create_stream {
        Some(name) => Finding::ok(format_args!(
            "a worker will create stream \"{name}\" for the letters on {subject}"
        )),
        None => Finding::error(
            format_args!(
                "No stream holds dead_letter.subject {subject}. Until one does, rejected messages \
                 stay unacknowledged"
            ),
            "Create a stream with that subject, or name one in dead_letter.create_stream",
        ),
    }
}

async fn examine(
    api: &Api,
    name: &str,
    requirements: &Requirements,
    findings: &mut Vec<Finding>,
) -> Result<StreamInfo, ApiError> {
    let stream = api.stream_info(name).await?;
    if let Some(hazard) = requirements.unmet_by(api, &stream).await? {
        findings.push(Finding {
            message: format!("{}. Rejected messages stay unacknowledged", hazard.message).into(),
            ..hazard
        });
    } else if let Some(limit) = reached_limit(api, &stream, &requirements.subject).await? {
        let full = format!("The dead-letter stream \"{name}\" is full, at its {limit}");
        findings.push(if discards_new(&stream, limit) {
            Finding::error(
                format_args!("{full}. Until it has room, rejected messages stay unacknowledged"),
                "Raise its limits, or redrive its letters",
            )
        } else {
            Finding::warning(
                format_args!("{full}, so each new letter deletes an old one"),
                "Raise its limits, or set its discard policy to new",
            )
        });
    }
    if stream.config.allow_rollup_hdrs {
        findings.push(Finding::warning(
            format_args!(
                "The dead-letter stream \"{name}\" has allow_rollup_hdrs, so whoever may publish \
                 to it can purge it. No letter does"
            ),
            "Switch that off",
        ));
    }
    Ok(stream)
}

const PER_SUBJECT: &str = "max_msgs_per_subject";

async fn reached_limit(
    api: &Api,
    stream: &StreamInfo,
    subject: &SubjectPattern,
) -> Result<Option<&'static str>, ApiError> {
    let (config, stored) = (&stream.config, stored_subject(stream, subject));
    let (messages, bytes) = (stream.state.messages, stream.state.bytes);
    // The bytes stop short of their limit, where there is no room for one more usual letter.
    let needed = bytes / messages.max(1) + OVERHEAD_BYTES as i64;
    if (1..=messages).contains(&config.max_msgs) {
        return Ok(Some("max_msgs"));
    } else if (1..=bytes + needed).contains(&config.max_bytes) {
        return Ok(Some("max_bytes"));
    } else if config.max_msgs_per_subject <= 0 || !stored.is_literal() {
        return Ok(None);
    }
    let held = api.count_messages(&config.name, &stored).await?;
    Ok((held >= config.max_msgs_per_subject.unsigned_abs()).then_some(PER_SUBJECT))
}

fn discards_new(stream: &StreamInfo, limit: &str) -> bool {
    match limit {
        PER_SUBJECT => stream.config.discard_new_per_subject,
        _ => stream.config.discard == "new",
    }
}

fn unexamined(error: &ApiError, requirements: &Requirements) -> Finding {
    match error {
        ApiError::Denied(_) if !requirements.allows_eviction => Finding::error(
            format_args!(
                "The dead-letter stream cannot be checked, so rejected messages stay \
                 unacknowledged: {error}"
            ),
            format_args!("Grant that permission, {OR_ALLOW}"),
        ),
        _ => Finding::unanswered("check the dead-letter stream", error).rated(Severity::Skipped),
    }
}
