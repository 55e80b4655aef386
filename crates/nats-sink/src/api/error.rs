use std::fmt;

use nats_sink_jetstream::OpenError;

/// Why a call failed. Its text is for people: it holds no secret or payload, and may be reworded.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{text}")]
pub struct Error {
    kind: ErrorKind,
    text: String,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The config or an argument must change. A command would exit with 2.
    Config,
    /// The work itself failed. A command would exit with 1.
    Failure,
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn config(problem: impl fmt::Display) -> Self {
        let (kind, text) = (ErrorKind::Config, problem.to_string());
        Self { kind, text }
    }

    pub(super) fn failure(problem: impl fmt::Display) -> Self {
        let (kind, text) = (ErrorKind::Failure, problem.to_string());
        Self { kind, text }
    }

    pub(super) fn of(error: OpenError) -> Self {
        match error {
            OpenError::Config(reason) => Self::config(reason),
            OpenError::Failure(reason) => Self::failure(reason),
        }
    }
}

impl std::error::Error for Error {}
