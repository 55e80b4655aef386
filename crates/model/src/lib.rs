//! The vocabulary that the parts of nats-sink share. Nothing here does I/O.

pub mod backoff;
pub mod config;
pub mod encryption;
pub mod gzip;
pub mod json;
pub mod metrics;
pub mod placeholder;
pub mod rate;
pub mod record;
pub mod sink;
pub mod spelling;
