//! The `logging` section.

use std::str::FromStr;

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::{choice, section};

section! {
    /// The log, which goes to standard error.
    pub struct LoggingConfig {
        /// The least severe events to log, in upper or lower case. `CRITICAL` leaves only the error
        /// that ends the program.
        level: Level = "INFO",
        /// Reserved. Payloads are never logged.
        payload_logging: bool = false,
    }
    check = |logging: &mut LoggingConfig, reader: &mut Reader| {
        if logging.payload_logging {
            reader.warn("payload_logging", "has no effect: payloads are never logged");
        }
    }
}

choice! {
    pub enum Level {
        Debug = "DEBUG",
        Info = "INFO",
        Warning = "WARNING",
        Error = "ERROR",
        Critical = "CRITICAL",
    }
    normalise = |text: &str| text.trim().to_uppercase()
}

/// For `--log-level`.
impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut reader = Reader::default();
        let level = Self::read(&text.into(), &mut reader);
        level.ok_or_else(|| {
            reader
                .faults
                .into_iter()
                .map(|fault| fault.message)
                .collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_level_is_refused_with_the_nearest() {
        let problem = "warn".parse::<Level>().unwrap_err();
        assert!(problem.ends_with(r#"did you mean "WARNING"?"#), "{problem}");
    }
}
