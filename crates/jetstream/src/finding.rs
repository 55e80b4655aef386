//! The result of one check. A worker logs or refuses it, and `doctor` prints it.

use std::fmt::{self, Display};

use nats_sink_model::record::Reason;

use crate::api::ApiError;

/// Why a run, or a part of it such as its source, could not be opened or carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The config or the command line is at fault, whatever the server holds.
    #[error("{0}")]
    Config(Reason),
    #[error(transparent)]
    Failure(#[from] Reason),
}

nats_sink_model::choice! {
    pub enum Severity {
        Ok = "ok",
        /// The check could not be made.
        Skipped = "skipped",
        Warning = "warning",
        /// A worker would refuse to start, or could not settle its messages.
        Error = "error",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub message: Reason,
    /// `None` only if all is well.
    pub fix: Option<Reason>,
    /// The setting that the fix is about, where a command may take that under another name.
    pub setting: Option<&'static str>,
}

impl Finding {
    pub fn ok(message: impl Display) -> Self {
        Self {
            severity: Severity::Ok,
            message: Reason::new(message),
            fix: None,
            setting: None,
        }
    }

    pub fn skipped(message: impl Display, fix: impl Display) -> Self {
        Self::error(message, fix).rated(Severity::Skipped)
    }

    pub fn warning(message: impl Display, fix: impl Display) -> Self {
        Self::error(message, fix).rated(Severity::Warning)
    }

    pub fn error(message: impl Display, fix: impl Display) -> Self {
        Self {
            severity: Severity::Error,
            message: Reason::new(message),
            fix: Some(Reason::new(fix)),
            setting: None,
        }
    }

    #[must_use]
    pub fn rated(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    #[must_use]
    pub(crate) fn about(mut self, setting: &'static str) -> Self {
        self.setting = Some(setting);
        self
    }

    /// For a request that failed. `action` is such as `look up stream "ORDERS"`.
    pub(crate) fn unanswered(action: impl Display, error: &ApiError) -> Self {
        let fix = match error {
            ApiError::Denied(_) => "Grant that permission",
            ApiError::NoResponders(_) => {
                "Enable JetStream on the server, or check nats.jetstream_domain"
            }
            ApiError::Refused { .. } if !error.may_pass() => "Change our settings or the stream",
            _ => "See the server's log, and try again",
        };
        Self::error(format_args!("cannot {action}: {error}"), fix)
    }

    pub(crate) fn refusal(self) -> OpenError {
        OpenError::Failure(match (self.setting, &self.fix) {
            (Some(setting), Some(fix)) => Reason::with_advice(&self.message, setting, fix.as_str()),
            _ => Reason::new(self),
        })
    }

    /// What a worker does with it: an error ends the start, and anything else is logged.
    pub(crate) fn enforce(self) -> Result<(), OpenError> {
        if self.severity == Severity::Error {
            return Err(self.refusal());
        }
        tracing::warn!("{self}");
        Ok(())
    }
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.message)?;
        self.fix
            .iter()
            .try_for_each(|fix| write!(formatter, ". {fix}"))
    }
}
