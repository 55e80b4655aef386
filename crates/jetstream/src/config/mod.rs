//! The sections of the config that say which consumer to read and where dead letters go.

mod consumer;
mod dead_letter;
mod push;
mod rules;

pub use consumer::{ConsumerConfig, ConsumerMode, DeliverPolicy, ReplayPolicy};
pub use dead_letter::DeadLetterConfig;
pub use push::{OverflowAction, PushConfig};
pub use rules::Sections;
