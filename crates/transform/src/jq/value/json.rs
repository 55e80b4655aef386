//! Values from JSON text, and back.

use std::rc::Rc;

use jiter::{Jiter, Peek};
use nats_sink_model::json::{self, JsonWriter, MAX_DEPTH, Style, WriteJson};
use nats_sink_model::record::Payload;

use super::{Members, Number, Value};
use crate::jq::Failure;
use crate::jq::meter::{charge, charge_text, stop};

/// As [`read`], but it jumps over what it does not build if the payload has an outline.
pub(in crate::jq) fn read_payload(payload: &Payload, only: Option<&[String]>) -> Option<Value> {
    let object = only.and_then(|names| {
        let text = payload.json()?.trim_ascii_start();
        let all = json::Members::of(text, payload.outline()?.member_ends());
        text.starts_with('{').then_some((names, all))
    });
    let Some((names, all)) = object else {
        return read(payload.bytes(), only);
    };
    let mut members = Members::default();
    for (name, text) in all.filter(|(name, _)| names.iter().any(|wanted| wanted == name)) {
        let mut jiter = Jiter::new(text.as_bytes());
        let first = jiter.peek().ok()?;
        members.insert(Rc::new(name.into_owned()), value(&mut jiter, first, 1)?);
    }
    Some(Value::object(members))
}

/// `None` unless it is JSON with no repeated key. Of an object, it may build `only` these members.
pub(in crate::jq) fn read(text: &[u8], only: Option<&[String]>) -> Option<Value> {
    let attempt = |only: Option<&[String]>| {
        let mut jiter = Jiter::new(text);
        let value = match jiter.peek().ok()? {
            Peek::Object => object(&mut jiter, only, 1)?,
            first => value(&mut jiter, first, 0)?,
        };
        jiter.finish().ok().map(|()| value)
    };
    // jiter does not skip as deep a value as we can build.
    attempt(only).or_else(|| only.and_then(|_| attempt(None)))
}

fn value(jiter: &mut Jiter<'_>, peek: Peek, depth: usize) -> Option<Value> {
    charge(1);
    Some(match peek {
        Peek::Array | Peek::Object if depth == MAX_DEPTH => return None,
        Peek::Array => array(jiter, depth + 1)?,
        Peek::Object => object(jiter, None, depth + 1)?,
        Peek::Null => jiter.known_null().ok().map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Bool(jiter.known_bool(peek).ok()?),
        Peek::String => Value::text(jiter.known_str().ok()?),
        _ => {
            let digits = jiter.known_number_bytes(peek).ok()?;
            Value::Number(Number::spelt(str::from_utf8(digits).ok()?))
        }
    })
}

fn array(jiter: &mut Jiter<'_>, depth: usize) -> Option<Value> {
    let mut items = Vec::new();
    let mut next = jiter.known_array().ok()?;
    while let Some(peek) = next {
        items.push(value(jiter, peek, depth)?);
        next = jiter.array_step().ok()?;
    }
    Some(Value::array(items))
}

fn object(jiter: &mut Jiter<'_>, only: Option<&[String]>, depth: usize) -> Option<Value> {
    let mut members = Members::default();
    let mut next = jiter.known_object().ok()?;
    while let Some(name) = next {
        if only.is_none_or(|names| names.iter().any(|wanted| wanted == name)) {
            let name = Rc::new(name.to_owned());
            let peek = jiter.peek().ok()?;
            if members.insert(name, value(jiter, peek, depth)?).is_some() {
                return None;
            }
        } else {
            jiter.next_skip().ok()?;
        }
        next = jiter.next_key().ok()?;
    }
    Some(Value::object(members))
}

impl Value {
    /// Compact, with the members in their order.
    pub fn json(&self) -> String {
        self.to_json(Style::AS_WRITTEN)
    }
}

/// A value may hold another many times over, so its text can be far larger than it is.
impl WriteJson for Value {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        charge(1);
        match self {
            Self::Null => writer.verbatim("null"),
            Self::Bool(truth) => truth.write_json(writer),
            Self::Number(number) => {
                let digits = number.to_string();
                charge_text(digits.len());
                writer.verbatim(&digits);
            }
            Self::Text(text) => {
                charge_text(text.len());
                text.as_str().write_json(writer);
            }
            Self::Array(items) => writer.array(items.iter()),
            Self::Object(members) => writer.object(|object| {
                for (name, value) in members.iter() {
                    charge_text(name.len());
                    object.field(name, value);
                }
            }),
            Self::Unreadable => stop(Failure::NotJson),
        }
    }
}
