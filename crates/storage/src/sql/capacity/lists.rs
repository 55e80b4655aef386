//! Lists as text: JSON, and the literal of an array in PostgreSQL.

use std::borrow::Cow;

use nats_sink_model::json::Json;

use crate::sql::join;
use crate::table::fields::Value;

/// The items of a list, of a JSON array, or of an array's literal with one dimension.
pub fn items(value: &Value, are_json: bool) -> Option<Cow<'_, [Value]>> {
    match value {
        Value::List(items) => Some(Cow::Borrowed(items)),
        Value::Text(text) if text.starts_with('{') => read_literal(text).map(Cow::Owned),
        Value::Text(text) | Value::Json(text) => match Json::parse(text.as_bytes()).ok()? {
            Json::Array(items) if are_json => {
                Some(items.iter().map(|it| Value::Json(it.to_string())).collect())
            }
            Json::Array(items) => Some(items.into_iter().map(item).collect()),
            _ => None,
        },
        _ => None,
    }
}

/// A number becomes text, which keeps its digits until its type is known.
pub fn item(tree: Json) -> Value {
    match tree {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Boolean(truth),
        Json::Number(number) => number.as_str().into(),
        Json::String(text) => text.into(),
        nested => Value::Json(nested.to_string()),
    }
}

fn read_literal(text: &str) -> Option<Vec<Value>> {
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?.trim_ascii();
    let mut items = Vec::new();
    while !rest.is_empty() {
        let (item, after) = match rest.strip_prefix('"') {
            Some(quoted) => read_quoted(quoted)?,
            None => {
                let (word, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
                let word = word.trim_ascii();
                if word.is_empty() || word.contains(['{', '}', '"', '\\']) {
                    return None;
                }
                let is_null = word.eq_ignore_ascii_case("null");
                (if is_null { Value::Null } else { word.into() }, after)
            }
        };
        items.push(item);
        rest = match after.trim_ascii() {
            "" => "",
            after => after
                .strip_prefix(',')
                .filter(|it| !it.is_empty())?
                .trim_ascii(),
        };
    }
    Some(items)
}

/// The text up to the closing quote, and what follows that.
fn read_quoted(text: &str) -> Option<(Value, &str)> {
    let (mut item, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '"' => return Some((item.into(), characters.as_str())),
            '\\' => item.push(characters.next()?),
            plain => item.push(plain),
        }
    }
}

pub fn array_literal(items: &[Value]) -> String {
    let quote = |item: &Value| {
        let text = match item {
            Value::Bytes(bytes) => Some(hex_literal(bytes)),
            _ => item.to_text(),
        };
        text.map_or("NULL".into(), |text| {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        })
    };
    format!("{{{}}}", join(items, ",", quote))
}

pub fn hex_literal(bytes: &[u8]) -> String {
    format!("\\x{}", hex::encode(bytes))
}
