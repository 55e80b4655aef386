//! Reads a value whose message has no schema, by the field's type. What could be two values is
//! refused.

use nats_sink_model::json;
use nats_sink_model::record::Payload;

use super::plain;
use crate::table::fields::{FieldConfig, FieldType, JsonSlice, Misfit, Revision};

const MAY_BE_ENCODED: Misfit = "may be a decimal in base64, whose scale only the schema gives. \
    Let Debezium send schemas; or set its decimal.handling.mode to string, and read whole numbers \
    as text";

pub(super) fn revise(field: &FieldConfig, json: &str) -> Result<Revision, Misfit> {
    if !(field.r#type.is_list && json.starts_with('[')) {
        return Ok(respell(field, json)?.map_or(Revision::Keep, Revision::Replace));
    }
    let (list, mut items) = (Payload::from(json.to_owned()), Vec::new());
    for (_, item) in JsonSlice::of(&list).or(Err("is not a list"))?.children() {
        items.push(respell(field, item.text())?.unwrap_or_else(|| item.text().to_owned()));
    }
    Ok(Revision::Replace(format!("[{}]", items.join(","))))
}

/// `None` if it is to be read as it is.
fn respell(field: &FieldConfig, json: &str) -> Result<Option<String>, Misfit> {
    match field.r#type.kind {
        FieldType::Integer | FieldType::Float | FieldType::Decimal { .. } if is_base64(json) => {
            Err(MAY_BE_ENCODED)
        }
        // A date is in days in every mode, and a timestamp's count is too large to pass for one.
        FieldType::Date if field.unit.is_none() && field.format.is_none() => {
            json.parse().ok().map(plain::date).transpose()
        }
        FieldType::Json => {
            let inner = plain::string(json).ok();
            Ok(inner.filter(|it| json::validate(it.as_bytes()).is_ok()))
        }
        _ => Ok(None),
    }
}

/// A whole number may count days or parts of a second, and base64 may spell a decimal. A list or an
/// object may hold either.
pub(super) fn may_be_encoded(json: &str) -> bool {
    json.starts_with(['[', '{']) || json.parse::<i64>().is_ok() || is_base64(json)
}

/// `"1234"` is, and so is the base64 of a negative number.
fn is_base64(json: &str) -> bool {
    let text = json.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    text.is_some_and(|it| !it.is_empty() && it.len().is_multiple_of(4) && it.bytes().all(is_digit))
}
