//! Takes what came from a variable or a file out of a config that is to be shown.

use super::{Document, Node, Text, Value};
use crate::config::{Path, REDACTED};
use crate::json::Json;

/// Settings that name a thing, and that the log shows too.
#[rustfmt::skip]
const NAMING_KEYS: &[&str] = &[
    "bucket", "compression", "consumer", "context", "database", "directory", "filter_subjects",
    "format", "host", "level", "listen", "mode", "name", "path", "prefix", "region_name",
    "snapshot_file", "stream", "subject", "table", "type",
];

impl Document {
    /// Puts stars for each text from outside that may be a secret. `shown` is a form of the whole
    /// document.
    pub fn hide_outside_values(&self, shown: &mut Json) {
        hide("", &self.root, shown);
    }

    /// The same, for a form of the value under these dotted keys.
    pub fn hide_outside_values_of(&self, dotted: &str, shown: &mut Json) {
        if let Some(node) = self.root.find(&Path::of(dotted).0) {
            hide("", node, shown);
        }
    }
}

/// `key` is that of the nearest object member that holds the value.
fn hide(key: &str, node: &Node, shown: &mut Json) {
    let is_hidden = |node: &Node| node.text().is_some_and(|text| may_be_secret(key, text));
    match (&node.value, shown) {
        (Value::Map(members), Json::Object(shown)) => {
            for (key, member) in members {
                if let Some(shown) = shown.get_mut(key) {
                    hide(key, member, shown);
                }
            }
        }
        // A setting may have split the items or dropped repeats, so positions do not tell.
        (Value::List(items), Json::Array(shown)) if items.iter().any(is_hidden) => {
            let texts = shown.iter_mut().filter(|item| item.as_number().is_none());
            texts.for_each(|item| *item = REDACTED.into());
        }
        (Value::List(items), Json::Array(shown)) => {
            for (item, shown) in items.iter().zip(shown) {
                hide(key, item, shown);
            }
        }
        // One item stands for a list of one.
        (Value::Map(_), Json::Array(shown)) => {
            shown.iter_mut().for_each(|item| hide(key, node, item));
        }
        (Value::Text(text), Json::Number(_) | Json::Bool(_)) if !text.origin.is_unset => {}
        (_, shown) if is_hidden(node) => *shown = REDACTED.into(),
        _ => {}
    }
}

fn may_be_secret(key: &str, text: &Text) -> bool {
    let origin = text.origin;
    // The address of a NATS server is refused if it holds a login.
    let is_server = |scheme: &&str| text.whole().starts_with(*scheme);
    let is_name = NAMING_KEYS.contains(&key)
        || (matches!(key, "url" | "urls") && ["nats://", "tls://"].iter().any(is_server));
    origin.has_file || origin.names_a_secret || origin.is_unset || (origin.has_variable && !is_name)
}
