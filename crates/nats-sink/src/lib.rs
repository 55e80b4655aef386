//! Drains NATS JetStream into durable storage, and acknowledges only what is committed.
