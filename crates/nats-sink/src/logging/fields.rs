//! Takes from an event and its spans what a line says beside the message.

use std::fmt::{Debug, Write};

use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

const NAMES: [&str; 3] = ["pipeline", "stream", "consumer"];

/// The fields of a span that say whose work it is.
#[derive(Clone, Default)]
pub(super) struct Owner(pub Vec<(&'static str, String)>);

impl Visit for Owner {
    fn record_str(&mut self, field: &Field, value: &str) {
        if NAMES.contains(&field.name()) {
            self.0.push((field.name(), value.to_owned()));
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

/// Keeps each span's [`Owner`] with it.
pub(super) struct KeepOwners;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for KeepOwners {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut owner = Owner::default();
        attributes.record(&mut owner);
        if let Some(span) = context.span(id).filter(|_| !owner.0.is_empty()) {
            span.extensions_mut().insert(owner);
        }
    }
}

#[derive(Default)]
pub(super) struct Said {
    /// The message, and then any other field as `name=value`.
    pub text: String,
    /// In the stream, of the one message that it is about.
    pub sequence: Option<u64>,
}

impl Visit for Said {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "sequence" => self.sequence = Some(value),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let gap = if self.text.is_empty() { "" } else { " " };
        // Writing to a string cannot fail.
        let _ = match field.name() {
            "message" => write!(self.text, "{gap}{value:?}"),
            name => write!(self.text, "{gap}{name}={value:?}"),
        };
    }
}
