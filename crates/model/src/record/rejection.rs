//! Why something did not work, in words that are safe to log.

use std::fmt;
use std::sync::Arc;

/// One bounded line. Whoever makes one keeps payloads and secrets out of it.
#[derive(Clone, PartialEq, Eq, derive_more::Debug, thiserror::Error)]
#[debug("{:?}", _0.text)]
#[error("{}", .0.text)]
pub struct Reason(Arc<Line>);

#[derive(PartialEq, Eq)]
struct Line {
    text: String,
    /// The setting that the text's advice is about, and where that advice begins.
    advice: Option<(&'static str, usize)>,
}

impl Reason {
    /// Control characters are escaped, so that text from outside cannot forge a log line.
    pub fn new(text: impl fmt::Display) -> Self {
        let text = one_line(text);
        Self(Arc::new(Line { text, advice: None }))
    }

    /// A cause, and a sentence that tells how to mend it through the config's `setting`.
    pub fn with_advice(cause: impl fmt::Display, setting: &'static str, advice: &str) -> Self {
        let cause = one_line(cause);
        Self(Arc::new(Line {
            text: format!("{cause}. {}", one_line(advice)),
            advice: Some((setting, cause.len())),
        }))
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The cause alone, and the setting, for a caller whose users give that under another name.
    pub fn cause_and_setting(&self) -> Option<(&str, &'static str)> {
        let (setting, end) = self.0.advice?;
        Some((&self.0.text[..end], setting))
    }
}

fn one_line(text: impl fmt::Display) -> String {
    const LONGEST_BYTES: usize = 2048;
    let mut line = String::new();
    for character in text.to_string().chars() {
        if line.len() >= LONGEST_BYTES {
            line.push_str("...");
            break;
        } else if character.is_control() {
            line.extend(character.escape_debug());
        } else {
            line.push(character);
        }
    }
    line
}

impl From<&str> for Reason {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

crate::choice! {
    /// The `error_type` of a dead letter, under the names that nats-sinks gives them.
    pub enum ErrorType {
        Serialization = "SerializationError",
        Validation = "ValidationError",
        PolicyViolation = "PolicyViolationError",
        SizePolicyViolation = "SizePolicyViolationError",
        PermanentSink = "PermanentSinkError",
    }
}

/// A fault of the message itself, which no retry can mend.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error_type}: {reason}")]
pub struct Rejection {
    pub error_type: ErrorType,
    pub reason: Reason,
    /// What refused it: `sink`, or the config section of a stage.
    pub stage: &'static str,
}

impl Rejection {
    pub fn new(error_type: ErrorType, reason: impl Into<Reason>) -> Self {
        Self {
            error_type,
            reason: reason.into(),
            stage: "sink",
        }
    }

    #[must_use]
    pub fn at_stage(self, stage: &'static str) -> Self {
        Self { stage, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_is_one_bounded_line() {
        assert_eq!(
            Reason::new("a\nERROR b\u{1b}[2J é").as_str(),
            "a\\nERROR b\\u{1b}[2J é"
        );
        assert_eq!(Reason::new("x".repeat(9000)).as_str().len(), 2051);
    }
}
