//! Why something did not work, in words that are safe to log.

use std::fmt;
use std::sync::Arc;

/// One bounded line. Whoever makes one keeps payloads and secrets out of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason(Arc<str>);

impl Reason {
    /// Control characters are escaped, so that text from outside cannot forge a log line.
    pub fn new(text: impl fmt::Display) -> Self {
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
        Self(line.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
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

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Reason {}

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
