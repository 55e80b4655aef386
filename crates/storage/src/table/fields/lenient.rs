//! Reads JSON that follows the grammar, but that the strict reader refuses: it repeats a key, has
//! half a surrogate pair, is nested very deeply, or follows a byte order mark.

use nats_sink_model::json::{self, Members};
use nats_sink_model::record::Payload;
use serde::de::IgnoredAny;

use super::Step;

/// The text of the payload's one value, or else why it is not JSON, in words that quote nothing.
pub(super) fn value_of(payload: &Payload) -> Result<&str, String> {
    let text = payload.text().ok_or("it is not UTF-8")?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match serde_json::from_str(text) {
        Ok(IgnoredAny) => Ok(text.trim_ascii()),
        Err(_) if text.is_empty() => Err("it is empty".into()),
        Err(cause) => Err(cause.to_string()),
    }
}

/// The members or items of a value that [`value_of`] has passed, in order and with repeats.
///
/// A key with half a surrogate pair is left out, because no path can name it.
pub(super) fn children(value: &str) -> impl Iterator<Item = (Step, &str)> {
    let members = Members::of(value, &[]).map(|(key, member)| (Step::Key(key.into()), member));
    let items = json::items(value).enumerate();
    members.chain(items.map(|(index, item)| (Step::Index(index), item)))
}
