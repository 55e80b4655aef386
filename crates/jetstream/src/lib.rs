//! NATS JetStream as a source of messages and a home for dead letters.

mod ack_subject;
pub mod advisories;
mod api;
mod browse;
pub mod config;
pub mod connection;
mod consumer;
mod dead_letters;
mod finding;
pub mod inspect;
mod leader;
pub mod restore;
mod restored;
mod source;
mod stream;

pub use browse::Browser;
pub use consumer::ConsumerCoverage;
pub use dead_letters::{DeadLetter, browse_dead_letters, open_dead_letters};
pub use finding::OpenError;
pub use source::{Bookmark, Label, Usage, open_source, reading};

/// Private parsers, for the property tests and the fuzzer. No part of the API.
#[doc(hidden)]
pub mod probes {
    pub use crate::connection::tolerant::{Frame, Incoming};
    pub use crate::dead_letters::letter::letter_as_delivered;
}
