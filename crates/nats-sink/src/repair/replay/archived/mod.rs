//! A replay whose messages come from an archive. It needs no server.

mod execute;
mod plan;

pub use plan::Plan;
