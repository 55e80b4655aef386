//! Between JSON and the SDK's values. Its own conversion would round long numbers.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use oracle_nosql_rust_sdk::types::{FieldValue, MapValue};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// The SDK can write a deeper row, but reads only 100 levels, of which the reply takes some.
const DEEPEST_PAYLOAD: usize = 90;
/// The store's numbers are Java's, whose scale has 32 bits.
const LARGEST_SCALE: u64 = 999_999_999;

/// The error says why the store cannot hold it, and quotes nothing.
pub fn from_json(document: &str) -> Result<FieldValue, String> {
    convert(document, 0)
}

fn convert(text: &str, depth: usize) -> Result<FieldValue, String> {
    Ok(match text.as_bytes().first() {
        Some(b'{' | b'[') if depth > DEEPEST_PAYLOAD => {
            return Err(format!("it has more than {DEEPEST_PAYLOAD} levels"));
        }
        Some(b'{') => {
            let mut map = MapValue::new();
            for (key, value) in parse::<BTreeMap<String, &RawValue>>(text)? {
                map.put_field_value(&key, convert(value.get(), depth + 1)?);
            }
            FieldValue::Map(map)
        }
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?.into_iter();
            let items = items.map(|item| convert(item.get(), depth + 1));
            FieldValue::Array(items.collect::<Result<_, _>>()?)
        }
        Some(b'"') => FieldValue::String(parse(text)?),
        Some(b't' | b'f') => FieldValue::Boolean(parse(text)?),
        Some(b'n') => FieldValue::JsonNull,
        _ => number(text).ok_or("it has a number whose exponent is too large")?,
    })
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, &'static str> {
    serde_json::from_str(text).map_err(|_| "it is not JSON")
}

/// The smallest type that keeps the value.
fn number(text: &str) -> Option<FieldValue> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(i32::try_from(whole).map_or(FieldValue::Long(whole), FieldValue::Integer));
    }
    let exact: BigDecimal = text.parse().ok()?;
    if exact.fractional_digit_count().unsigned_abs() > LARGEST_SCALE {
        return None;
    }
    let float: f64 = text.parse().ok()?;
    let shortest = format!("{float:e}").parse::<BigDecimal>();
    let is_double = text.contains(['.', 'e', 'E']) && shortest.is_ok_and(|near| near == exact);
    Some(if is_double {
        FieldValue::Double(float)
    } else {
        FieldValue::Number(exact)
    })
}

pub fn to_json(value: &FieldValue) -> Value {
    match value {
        FieldValue::Map(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), to_json(value)))
            .collect(),
        FieldValue::Array(items) => items.iter().map(to_json).collect(),
        FieldValue::String(text) => text.as_str().into(),
        FieldValue::Boolean(flag) => (*flag).into(),
        FieldValue::Integer(whole) => (*whole).into(),
        FieldValue::Long(whole) => (*whole).into(),
        FieldValue::Double(float) => (*float).into(),
        FieldValue::Number(exact) => exact.to_string().parse().unwrap_or_default(),
        _ => Value::Null,
    }
}
