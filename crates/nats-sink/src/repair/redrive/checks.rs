//! Switching a check off does not make a message pass it.

use nats_sink_jetstream::DeadLetter;
use nats_sink_model::record::{ErrorType, Reason};

use crate::config::PipelineConfig;

const AUTHENTICITY: &str = "message_authenticity";
const POLICY: &str = "pre_sink_policy";
const SIZE: &str = "size_policy";

/// Why the letter must stay, if the check that refused its message would not judge it again.
pub(super) fn why_unchecked(config: &PipelineConfig, letter: &DeadLetter) -> Option<Reason> {
    let authenticity = &config.message_authenticity;
    let rule = authenticity
        .rules
        .iter()
        .find(|rule| rule.subject.matches(&letter.subject));
    let checks = [
        (
            AUTHENTICITY,
            authenticity.enabled && rule.is_some_and(|rule| rule.enabled),
        ),
        (POLICY, config.pre_sink_policy.enabled),
        (SIZE, config.size_policy.enabled),
    ];
    let suspects = refusers(letter);
    let (check, _) = checks
        .into_iter()
        .find(|(check, is_on)| !is_on && suspects.contains(check))?;
    Some(Reason::new(format_args!(
        "it has not passed {check}, which this config does not apply to it. Enable that check, or \
         store the message with replay"
    )))
}

/// A letter of nats-sinks names the check only in its error's text, which it may lack.
fn refusers(letter: &DeadLetter) -> Vec<&str> {
    let has_type = |kind: ErrorType| letter.error_type.as_deref() == Some(kind.as_str());
    let error = letter.error.as_deref().unwrap_or_default();
    match letter.refused_by.as_deref() {
        Some(stage) => vec![stage],
        None if has_type(ErrorType::SizePolicyViolation) => vec![SIZE],
        None if !has_type(ErrorType::PolicyViolation) => Vec::new(),
        None if error.starts_with("message authenticity") => vec![AUTHENTICITY],
        None if error.starts_with("pre-sink policy") => vec![POLICY],
        None => vec![AUTHENTICITY, POLICY],
    }
}
