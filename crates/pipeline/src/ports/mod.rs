//! What a pipeline is plugged into: a source, the stages and a home for dead letters.
//!
//! The engine defines the values that cross these ports, because only the module that defines
//! [`Settled`] can make one.

mod dead_letters;
mod prepare;
mod source;

pub use dead_letters::DeadLetters;
pub use prepare::{Expanded, Fanout, Prepare};
pub use source::{Backlog, Source, SourceError};

pub use crate::engine::{
    Commits, Delivery, FetchRequest, Fetched, Leg, Prepared, Proof, Route, Settled, SourceLimits,
    Ticket, Verdict,
};
