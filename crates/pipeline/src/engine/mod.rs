//! Decides what happens to each record, and does none of it.

mod ledger;
mod route;

pub use ledger::{Proof, Settled, Ticket};
pub use route::{Leg, Route, Verdict};
