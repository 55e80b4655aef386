//! Between our values and the driver's.

use std::ops::RangeInclusive;

use chrono::{NaiveDateTime, NaiveTime};
use nats_sink_model::json::Json;
use nats_sink_model::record::Timestamp;
use nats_sink_storage::table::fields::{Digits, FieldType, Value};
use oracledb::{JsonValue, OracleNumber, OracleTimestamp, ToDbValue};

use crate::oracle::{Bind, DriverError};

/// The limit of release 21. The driver panics on a key that is far longer.
const JSON_KEY_BYTES: usize = 255;
/// A `NUMBER` has twenty pairs of digits, and no pair spans the decimal point.
const NUMBER_DIGITS: usize = 40;
/// Where its decimal point may stand, counted from the first digit.
const NUMBER_POINTS: RangeInclusive<i64> = -126..=126;

type Parameter<'a> = Box<dyn ToDbValue + 'a>;

pub(super) fn parameters<'a>(binds: &[Bind<'a>]) -> Result<Vec<Parameter<'a>>, DriverError> {
    let parameter = |bind: &Bind<'a>| match *bind {
        Bind::Null(kind) => Some(null(kind)),
        Bind::Value(value) => parameter(value),
        Bind::BinaryJson(text) => {
            let tree = binary_json(Json::parse(text.as_bytes()).ok()?)?;
            Some(Box::new(tree) as Parameter<'a>)
        }
    };
    let problem = "JSON with a key beyond 255 bytes or a number of too many digits, which a \
                   JSON column does not keep";
    let parameters: Option<_> = binds.iter().map(parameter).collect();
    parameters.ok_or(DriverError::Unsendable(problem))
}

fn null<'a>(kind: FieldType) -> Parameter<'a> {
    match kind {
        FieldType::Text | FieldType::Json | FieldType::Uuid => Box::new(None::<String>),
        FieldType::Bytes => Box::new(None::<Vec<u8>>),
        FieldType::Integer | FieldType::Decimal { .. } | FieldType::Boolean => {
            Box::new(None::<i64>)
        }
        FieldType::Float => Box::new(None::<f64>),
        FieldType::Timestamp | FieldType::Date => Box::new(None::<OracleTimestamp>),
    }
}

fn parameter(value: &Value) -> Option<Parameter<'_>> {
    Some(match value {
        Value::Null => null(FieldType::Text),
        Value::Text(text) | Value::Json(text) => Box::new(text.as_str()),
        Value::Integer(number) => Box::new(*number),
        Value::Float(number) => Box::new(*number),
        Value::Decimal(number) => Box::new(number.to_string().parse::<OracleNumber>().ok()?),
        Value::Boolean(truth) => Box::new(i64::from(*truth)),
        Value::Timestamp(time) => Box::new(OracleTimestamp::from(time.to_datetime().naive_utc())),
        Value::Date(date) => {
            let midnight = date.to_naive().and_time(NaiveTime::MIN);
            Box::new(OracleTimestamp::from(midnight))
        }
        Value::Bytes(bytes) => Box::new(bytes.as_slice()),
        other => Box::new(other.to_text()),
    })
}

/// `None` if neither a `NUMBER` nor a double keeps it. The driver panics on a `NUMBER` that
/// needs one more pair of digits, and reads no exponent.
fn exact_number(text: &str) -> Option<JsonValue> {
    let number = Digits::parse(text)?;
    let (digits, point) = number.significant();
    let padding = point.rem_euclid(2) as usize;
    if digits.len() + padding > NUMBER_DIGITS || !NUMBER_POINTS.contains(&point) {
        let double = text.parse().ok().filter(|it| number.survive_in(*it));
        return double.map(JsonValue::BinaryDouble);
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let zeros = "0".repeat(point.unsigned_abs() as usize);
    let plain = match usize::try_from(point) {
        Ok(whole) => {
            let padded = [digits, &zeros].concat();
            format!("{sign}0{}.{}0", &padded[..whole], &padded[whole..])
        }
        Err(_) => format!("{sign}0.{zeros}{digits}"),
    };
    plain.parse().ok().map(JsonValue::Number)
}

fn binary_json(tree: Json) -> Option<JsonValue> {
    Some(match tree {
        Json::Null => JsonValue::Null,
        Json::Bool(truth) => JsonValue::Boolean(truth),
        Json::String(text) => JsonValue::String(text),
        Json::Number(number) => exact_number(number.as_str())?,
        Json::Array(items) => {
            JsonValue::JsonArray(items.into_iter().map(binary_json).collect::<Option<_>>()?)
        }
        Json::Object(members) => {
            let member = |(key, value): (String, _)| {
                (key.len() <= JSON_KEY_BYTES).then_some((key, binary_json(value)?))
            };
            JsonValue::JsonObject(members.into_iter().map(member).collect::<Option<_>>()?)
        }
    })
}

/// With sorted keys, because a `JSON` column keeps no order.
fn tree(stored: JsonValue) -> Json {
    match stored {
        JsonValue::Null => Json::Null,
        JsonValue::Boolean(truth) => truth.into(),
        JsonValue::String(text) => text.into(),
        JsonValue::Number(number) => Json::parse(number.to_string().as_bytes()).unwrap_or_default(),
        JsonValue::BinaryDouble(number) => number.into(),
        JsonValue::BinaryFloat(number) => f64::from(number).into(),
        JsonValue::Timestamp(time) => time.to_string().into(),
        JsonValue::JsonArray(items) => Json::array(items.into_iter().map(tree)),
        JsonValue::JsonObject(members) => {
            let mut members = Vec::from_iter(members);
            members.sort_by(|left, right| left.0.cmp(&right.0));
            Json::object(members.into_iter().map(|(key, value)| (key, tree(value))))
        }
        // JSON text cannot have given it.
        other => format!("{other:?}").into(),
    }
}

pub(super) fn read(row: &oracledb::Row) -> Result<Vec<Value>, oracledb::Error> {
    let cell = |(at, column): (usize, &oracledb::Metadata)| {
        let declared = column.data_type();
        let value = match declared.split('(').next().unwrap_or_default() {
            "JSON" => row
                .get::<Option<_>>(at)?
                .map(|it| Value::Json(tree(it).to_string())),
            "BINARY_DOUBLE" => row.get::<Option<_>>(at)?.map(Value::Float),
            "BINARY_FLOAT" => row
                .get::<Option<f32>>(at)?
                .map(|it| Value::Float(it.into())),
            "RAW" | "BLOB" => row.get::<Option<_>>(at)?.map(Value::Bytes),
            "BOOLEAN" => row.get::<Option<_>>(at)?.map(Value::Boolean),
            "NUMBER" => row
                .get::<Option<String>>(at)?
                .map(|digits| digits.parse().map_or(Value::Text(digits), Value::Integer)),
            kind @ ("DATE" | "TIMESTAMP") => {
                let time = row.get::<Option<OracleTimestamp>>(at)?;
                let time = time.map(NaiveDateTime::try_from).transpose()?;
                time.map(|time| match kind {
                    "DATE" if time.time() == NaiveTime::MIN => {
                        FieldType::Date.restore(time.date().to_string().into())
                    }
                    _ => {
                        Value::Timestamp(Timestamp::from_micros(time.and_utc().timestamp_micros()))
                    }
                })
            }
            _ => row.get::<Option<_>>(at)?.map(Value::Text),
        };
        Ok(value.unwrap_or(Value::Null))
    };
    row.columns().iter().enumerate().map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use nats_sink_storage::table::fields::{Date, Decimal};

    #[test]
    fn binary_json_keeps_every_value() {
        let text = r#"{"a":[null,true,"é",9007199254740993,-0.05,0,100],"b":{"c":1e+300}}"#;
        let binary = binary_json(Json::parse(text.as_bytes()).unwrap());
        assert_eq!(tree(binary.unwrap()).to_string(), text);
    }

    #[test]
    fn a_long_number_is_kept_exactly_or_refused() {
        let kept = |text: &str| exact_number(text).map(|number| tree(number).to_string());
        let forty = "1234567891".repeat(4);
        let with_point = |at| format!("{}.{}", &forty[..at], &forty[at..]);
        for text in [
            &forty,
            &with_point(2),
            &format!("-{}", &with_point(1)[..40]),
        ] {
            assert_eq!(kept(text).as_ref(), Some(text));
        }
        for text in [
            with_point(1),
            format!("{forty}0"),
            format!("0.0{forty}"),
            format!("{forty}7"),
        ] {
            assert_eq!(kept(&text), None, "{text}");
        }
        assert_eq!(
            kept("12345678901234567891e-22").unwrap(),
            "0.0012345678901234567891"
        );
        assert_eq!(kept("1e-999"), None);
    }

    #[test]
    fn json_that_has_no_binary_form_is_the_fault_of_its_row() {
        for text in [format!(r#"{{"{}":1}}"#, "k".repeat(256)), "[1e999]".into()] {
            let refusal = parameters(&[Bind::BinaryJson(&text)]).err();
            assert!(matches!(refusal, Some(DriverError::Unsendable(_))));
        }
    }

    #[test]
    fn a_null_has_the_type_of_the_values_in_its_column() {
        let (precision, scale) = (38, 2);
        let decimal = |unscaled| Value::Decimal(Decimal { unscaled, scale });
        for (kind, value) in [
            (FieldType::Text, "a".into()),
            (FieldType::Json, Value::Json("1".into())),
            (FieldType::Integer, i64::MIN.into()),
            (FieldType::Float, Value::Float(0.1)),
            (FieldType::Boolean, Value::Boolean(true)),
            (FieldType::Decimal { precision, scale }, decimal(0)),
            (
                FieldType::Decimal { precision, scale },
                decimal(1 - 10_i128.pow(38)),
            ),
            (
                FieldType::Timestamp,
                Value::Timestamp(Timestamp::from_micros(1)),
            ),
            (FieldType::Date, Value::Date(Date { epoch_days: 1 })),
        ] {
            assert_eq!(null(kind).db_type(), parameter(&value).unwrap().db_type());
        }
    }
}
