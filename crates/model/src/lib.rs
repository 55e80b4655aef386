//! The vocabulary that the parts of nats-sink share: records, configs, sinks and metrics.
