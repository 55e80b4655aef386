//! The destinations that nats-sink writes to.
