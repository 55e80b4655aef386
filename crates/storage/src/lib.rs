//! The parts that sinks are built from, and how a sink describes itself.
//!
//! This crate knows no sink and no driver.

pub mod archive;
pub mod body_digests;
pub mod changes;
pub mod disk;
pub mod document;
pub mod encode_ahead;
pub mod facts;
pub mod fingerprint;
pub mod keyed;
pub mod members;
pub mod preview;
pub mod read_back;
pub mod spec;
pub mod spool;
pub mod sql;
pub mod sql_driver;
pub mod staging;
pub mod suite;
pub mod table;
pub mod table_store;
pub mod token;
