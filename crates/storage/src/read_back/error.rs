//! Why one stored record cannot be read.

use std::{fmt, io};

use nats_sink_model::record::Reason;

/// No variant quotes what is stored.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It is cut off or malformed, so that no key or later version will read it.
    #[error("it is damaged: {0}")]
    Damaged(Reason),
    /// It may be whole, but needs another key, a right or another program.
    #[error("{0}")]
    Closed(Reason),
    #[error("it cannot be read: {0}")]
    Io(#[from] io::Error),
}

impl ReadError {
    pub fn damaged(problem: impl fmt::Display) -> Self {
        Self::Damaged(Reason::new(problem))
    }

    /// Starts the reason with a file, a key or a table.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Damaged(problem) => Self::damaged(format_args!("{place}: {problem}")),
            other => Self::Closed(format!("{place}: {}", other.into_reason()).into()),
        }
    }

    pub fn into_reason(self) -> Reason {
        match self {
            Self::Damaged(reason) | Self::Closed(reason) => reason,
            Self::Io(cause) => Reason::new(cause),
        }
    }
}
