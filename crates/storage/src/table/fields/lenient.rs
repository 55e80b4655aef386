//! Reads JSON that follows the grammar, but that the strict reader refuses: it repeats a key, has
//! half a surrogate pair, is nested very deeply, or follows a byte order mark.

use nats_sink_model::record::Payload;
use serde::de::IgnoredAny;

use super::Step;
use crate::members::{after, leading};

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
    let is_object = value.starts_with('{');
    let inside = value.strip_prefix(['{', '[']).unwrap_or_default();
    let mut rest = inside;
    let mut take = move |mark: u8| {
        let start = after(mark, rest.as_bytes()).map_or(0, |left| rest.len() - left.len());
        let (IgnoredAny, length) = leading(&rest.as_bytes()[start..])?;
        let taken = rest[start..start + length].trim_ascii_start();
        rest = &rest[start + length..];
        Some(taken)
    };
    let all = (0..).map_while(move |index| {
        if is_object {
            let key = serde_json::from_str(take(b',')?).ok();
            Some((key.map(Step::Key), take(b':')?))
        } else {
            Some((Some(Step::Index(index)), take(b',')?))
        }
    });
    all.filter_map(|(step, child)| Some((step?, child)))
}
