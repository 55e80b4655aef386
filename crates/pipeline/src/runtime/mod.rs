//! Carries out the engine's actions, and decides nothing.

mod source;

pub use source::{
    Backlog, DeadLetters, Delivery, FetchRequest, Fetched, Source, SourceError, SourceLimits,
};
