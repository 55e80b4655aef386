//! The library's promised surface, as `docs/embedding.md` describes it.
//!
//! Its types wrap the inner ones and show none of them, so that those stay free to change, and the
//! engine can match on its enums exhaustively while these are open to growth.

#![warn(missing_docs)]

pub mod error;
pub mod ingest;
pub mod metrics;
mod observers;
pub mod runner;
pub mod sink;
pub mod stored;
