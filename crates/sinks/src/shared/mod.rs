//! The parts that sinks are built from.

pub(crate) mod body_print;
pub(crate) mod disk;
pub(crate) mod document;
pub mod endpoint;
pub mod fields;
pub(crate) mod fingerprint;
pub(crate) mod foresight;
pub mod keyed;
pub mod members;
pub(crate) mod palantir;
pub mod setting;
pub mod sql;
pub(crate) mod token;
