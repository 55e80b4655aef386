//! The evidence that a message was stored and has not changed since, and the checks of it.
//!
//! `docs/custody.md` states the ledger's format, and what each check proves.

pub mod decrypt;
pub mod hashes;
pub mod keys;
pub mod ledger;
pub mod sources;
pub mod trace;
pub mod verify;
