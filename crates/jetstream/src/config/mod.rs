//! The sections of the config that say which consumer to read and where dead letters go.

mod consumer;
mod dead_letter;
mod push;
mod rules;

pub use consumer::{ConsumerConfig, ConsumerMode, DeliverPolicy, ReplayPolicy};
pub use dead_letter::DeadLetterConfig;
pub use push::{OverflowAction, PushConfig};
pub use rules::Sections;

/// True for 1 to 128 letters, digits and `._:/-`, of which the first passes `may_start`.
fn is_label(text: &str, may_start: fn(&u8) -> bool) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._:/-".contains(&byte);
    text.len() <= 128
        && text.as_bytes().first().is_some_and(may_start)
        && text.bytes().all(is_allowed)
}
