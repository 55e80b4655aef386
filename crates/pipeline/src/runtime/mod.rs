//! Carries out the engine's actions, and decides nothing about a record.

mod budget;
mod drain;
mod driver;
mod health;
mod meters;
mod notice_log;
mod pipeline;
mod writing;

pub use budget::MemoryBudget;
pub use drain::exhausted;
pub use pipeline::{NamedSink, OnProgress, Pipeline, Report, Until};
