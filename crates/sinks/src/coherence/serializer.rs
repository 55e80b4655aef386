//! Coherence's JSON format, as its Python client writes it.

use std::fmt::Write;

use bytes::Bytes;
use nats_sink_model::json::{Style, WriteJson};

pub(super) const FORMAT: &str = "json";
const MAGIC: u8 = 0x15;

/// The cluster compares keys by their bytes, so these must be those of nats-sinks.
pub(super) fn key(key: &str) -> Bytes {
    value(&key.to_json(Style::CANONICAL_ASCII))
}

/// Escapes what is not ASCII, and wraps integers of more than 64 bits. `json` must be valid.
pub(super) fn value(mut json: &str) -> Bytes {
    let mut out = String::with_capacity(json.len() + 64);
    out.push(char::from(MAGIC));
    while let Some(start) = json.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
        out.push_str(&json[..start]);
        json = &json[start..];
        json = if json.starts_with('"') {
            copy_string(json, &mut out)
        } else {
            copy_number(json, &mut out)
        };
    }
    out.push_str(json);
    out.into()
}

pub(super) fn json_of(value: &[u8]) -> &[u8] {
    value.strip_prefix(&[MAGIC]).unwrap_or(value)
}

fn copy_string<'a>(json: &'a str, out: &mut String) -> &'a str {
    let mut end = 1;
    while let Some(&byte) = json.as_bytes().get(end) {
        end += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    let (string, rest) = json.split_at_checked(end).unwrap_or((json, ""));
    if string.is_ascii() {
        out.push_str(string);
        return rest;
    }
    for unit in string.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => out.push(char::from(byte)),
            _ => write!(out, "\\u{unit:04x}").unwrap_or_default(),
        }
    }
    rest
}

fn copy_number<'a>(json: &'a str, out: &mut String) -> &'a str {
    let end = json.find(|c: char| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
    let (number, rest) = json.split_at(end.unwrap_or(json.len()));
    if number.contains(['.', 'e', 'E']) || number.parse::<i64>().is_ok() {
        out.push_str(number);
    } else {
        out.extend([r#"{"@class":"math.BigInt","value":""#, number, r#""}"#]);
    }
    rest
}
