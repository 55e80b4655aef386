//! The commit-then-acknowledge engine of nats-sink, and the stages before it.
