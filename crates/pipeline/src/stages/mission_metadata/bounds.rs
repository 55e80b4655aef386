//! The limits on any JSON that a publisher attaches to a message.
//!
//! A fault never quotes a key or a value: both are the publisher's.

use nats_sink_model::config::setting::has_controls;
use nats_sink_model::config::trim;
use nats_sink_model::json::{Json, Number, Style, WriteJson};
use nats_sink_model::text;

use crate::values::is_longer_than;

const MAX_DEPTH: usize = 8;
const MAX_KEYS: usize = 128;
const MAX_ITEMS: usize = 256;
const MAX_KEY_CHARACTERS: usize = 128;
const MAX_TEXT_CHARACTERS: usize = 4096;
/// The largest integer that every JSON reader keeps exactly.
const MAX_INTEGER: u64 = (1 << 53) - 1;
const SECRET_WORDS: [&str; 9] = [
    "api_key",
    "credential",
    "key_material",
    "passwd",
    "password",
    "private_key",
    "pwd",
    "secret",
    "token",
];

text! {
    /// A key that mission metadata may have.
    pub struct KeyName = |text| check_key(trim(text)).map(|()| trim(text).to_owned())
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte);
    let is_sound = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.len() <= MAX_KEY_CHARACTERS
        && name.bytes().all(is_allowed);
    is_sound.then_some(()).ok_or_else(|| {
        format!(
            "must start with a letter, hold only letters, digits and `_.:-`, \
             and be at most {MAX_KEY_CHARACTERS} characters"
        )
    })
}

fn check_key(key: &str) -> Result<(), String> {
    check_name(key)?;
    let lower_case = key.to_ascii_lowercase();
    match SECRET_WORDS.iter().find(|word| lower_case.contains(**word)) {
        Some(word) => Err(format!("must not hold `{word}`, which suggests a secret")),
        None => Ok(()),
    }
}

/// Reads a header's value, which is measured before it is parsed.
pub fn parse_header(text: &str, max_bytes: usize) -> Result<Json, String> {
    check_bytes(text.len(), max_bytes)?;
    Json::parse(text.as_bytes()).map_err(|error| format!("is not JSON: {error}"))
}

pub fn check_canonical_size(document: &Json, max_bytes: usize) -> Result<(), String> {
    check_bytes(document.to_json(Style::CANONICAL).len(), max_bytes)
}

fn check_bytes(bytes: usize, max_bytes: usize) -> Result<(), String> {
    if bytes > max_bytes {
        return Err(format!("takes {bytes} bytes, and max_bytes is {max_bytes}"));
    }
    Ok(())
}

/// Requires an object that is within the limits at every depth.
pub fn check_structure(document: &Json) -> Result<(), String> {
    match document {
        Json::Object(_) => check_value(document, 0),
        other => Err(format!("must be an object, not {}", other.kind())),
    }
}

fn check_value(value: &Json, depth: usize) -> Result<(), String> {
    match value {
        _ if depth > MAX_DEPTH => Err(format!("nests deeper than {MAX_DEPTH} levels")),
        Json::Null | Json::Bool(_) => Ok(()),
        Json::Number(number) => check_number(number),
        Json::String(text) if has_controls(text) => Err("has text with a control character".into()),
        Json::String(text) if is_longer_than(text, MAX_TEXT_CHARACTERS) => {
            Err(format!("has text of over {MAX_TEXT_CHARACTERS} characters"))
        }
        Json::String(_) => Ok(()),
        Json::Array(items) if items.len() > MAX_ITEMS => {
            Err(format!("has a list of over {MAX_ITEMS} items"))
        }
        Json::Array(items) => items
            .iter()
            .try_for_each(|item| check_value(item, depth + 1)),
        Json::Object(members) if members.len() > MAX_KEYS => {
            Err(format!("has an object of over {MAX_KEYS} keys"))
        }
        Json::Object(members) => members.iter().try_for_each(|(key, member)| {
            check_key(key).map_err(|rule| format!("has a bad key: a key {rule}"))?;
            check_value(member, depth + 1)
        }),
    }
}

fn check_number(number: &Number) -> Result<(), String> {
    if !number.is_integer() {
        let is_finite = number.as_f64().is_finite();
        return is_finite
            .then_some(())
            .ok_or_else(|| "has a number too large for a float".into());
    }
    match number.as_i64() {
        Some(integer) if integer.unsigned_abs() <= MAX_INTEGER => Ok(()),
        _ => Err(format!("has an integer beyond {MAX_INTEGER} in size")),
    }
}
