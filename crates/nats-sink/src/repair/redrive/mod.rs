//! Sends dead letters through the stages and sinks again, as the messages that they were.
//!
//! A consumer cannot tell which single messages are acknowledged, so a letter is settled by
//! deleting it: what the subject holds is what is left to do.

mod checks;
mod execute;
mod plan;
mod restore;

use nats_sink_model::record::Payload;
pub use plan::Plan;

use super::letters::Selection;

/// What a letter of nats-sinks holds on a subject that is encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unmarked {
    /// The worker's encryption envelope.
    Sealed,
    /// The body as it was published.
    Clear,
}

#[derive(Debug)]
pub struct Request {
    pub selection: Selection,
    /// Takes the place of the payload of the one message that is selected.
    pub correction: Option<Payload>,
    pub unmarked: Option<Unmarked>,
    pub any_consumer: bool,
    pub keep_letters: bool,
}
