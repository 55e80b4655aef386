//! Values in PostgreSQL's binary format, which must match the column's type exactly.

use std::error::Error;

use bytes::{BufMut, BytesMut};
use nats_sink_model::record::Timestamp;
use nats_sink_storage::sql::{DbError, array_literal};
use nats_sink_storage::table::fields::{Date, Decimal, Uuid, Value};
use tokio_postgres::types::{FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

/// PostgreSQL counts from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

const JSONB_VERSION: u8 = 1;
const NEGATIVE: i16 = 0x4000;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub(super) struct Outgoing<'a>(pub &'a Value);

pub(super) struct Incoming(pub Value);

fn base(kind: &Type) -> &Type {
    match kind.kind() {
        Kind::Domain(inner) => base(inner),
        _ => kind,
    }
}

fn is_text(kind: &Type) -> bool {
    <&str as ToSql>::accepts(kind) || matches!(kind.kind(), Kind::Enum(_))
}

/// The type in which a query's parameter is sent.
pub(super) fn type_of(value: &Value) -> Type {
    match value {
        Value::Absent | Value::Null | Value::Text(_) | Value::List(_) => Type::TEXT,
        Value::Uuid(_) => Type::UUID,
        Value::Bytes(_) => Type::BYTEA,
        Value::Integer(_) => Type::INT8,
        Value::Float(_) => Type::FLOAT8,
        Value::Decimal(_) => Type::NUMERIC,
        Value::Boolean(_) => Type::BOOL,
        Value::Timestamp(_) => Type::TIMESTAMPTZ,
        Value::Date(_) => Type::DATE,
        Value::Json(_) => Type::JSON,
    }
}

fn narrow<T: TryFrom<i64>>(number: i64, kind: &Type) -> Result<T, DbError> {
    let problem = |_| format!("a number is out of range for a column of {kind}");
    let narrowed = number.try_into().map_err(problem);
    narrowed.map_err(|problem| DbError::bad_row(problem, None))
}

impl ToSql for Outgoing<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failure> {
        match (self.0, base(kind)) {
            (Value::Null, _) => return Ok(IsNull::Yes),
            (Value::Json(text), &Type::JSON) => out.put(text.as_bytes()),
            (Value::Json(text), &Type::JSONB) => {
                out.put_u8(JSONB_VERSION);
                out.put(text.as_bytes());
            }
            (Value::Text(text) | Value::Json(text), kind) if is_text(kind) => {
                out.put(text.as_bytes())
            }
            (Value::List(items), kind) if is_text(kind) => out.put(array_literal(items).as_bytes()),
            (other, kind) if is_text(kind) => {
                out.put(other.to_text().unwrap_or_default().as_bytes())
            }
            (Value::Integer(number), &Type::INT8) => out.put_i64(*number),
            (Value::Integer(number), &Type::INT4) => out.put_i32(narrow(*number, kind)?),
            (Value::Integer(number), &Type::INT2) => out.put_i16(narrow(*number, kind)?),
            (Value::Integer(number), &Type::NUMERIC) => {
                let (unscaled, scale) = ((*number).into(), 0);
                write_numeric(Decimal { unscaled, scale }, out);
            }
            (Value::Decimal(number), &Type::NUMERIC) => write_numeric(*number, out),
            (Value::Float(number), &Type::FLOAT8) => out.put_f64(*number),
            (Value::Boolean(truth), &Type::BOOL) => out.put_u8((*truth).into()),
            (Value::Float(number), &Type::FLOAT4) => out.put_f32(*number as f32),
            (Value::Uuid(id), &Type::UUID) => out.put_slice(id.as_bytes()),
            (Value::Bytes(bytes), &Type::BYTEA) => out.put_slice(bytes),
            (Value::Timestamp(time), &Type::TIMESTAMPTZ | &Type::TIMESTAMP) => {
                out.put_i64(time.epoch_micros() - EPOCH_MICROS);
            }
            (Value::Date(date), &Type::DATE) => out.put_i32(date.epoch_days - EPOCH_DAYS),
            _ => return Err(unsuited(kind)),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn unsuited(kind: &Type) -> Failure {
    let problem = format!("a column of the type {kind} does not suit its values; change its type");
    DbError::misconfigured(problem).into()
}

/// A numeric is digits in base 10,000, after their count, the first one's weight, sign and scale.
fn write_numeric(number: Decimal, out: &mut BytesMut) {
    let decimals = usize::from(number.scale).next_multiple_of(4);
    let padding = "0".repeat(decimals - usize::from(number.scale));
    let digits = format!("{}{padding}", number.unscaled.unsigned_abs());
    let groups = digits.as_bytes().rchunks(4).rev();
    let count = groups.len() as i16;
    out.put_i16(count);
    out.put_i16(count - (decimals / 4) as i16 - 1);
    out.put_i16(if number.unscaled < 0 { NEGATIVE } else { 0 });
    out.put_i16(number.scale.into());
    for group in groups {
        let digits = group.iter().map(|digit| i16::from(digit - b'0'));
        out.put_i16(digits.fold(0, |sum, digit| sum * 10 + digit));
    }
}

/// As text, with as many decimals as its scale says.
fn read_numeric(raw: &[u8]) -> Option<String> {
    let (pairs, _) = raw.as_chunks();
    let words = Vec::from_iter(pairs.iter().copied().map(i16::from_be_bytes));
    let ([_, weight, sign @ (0 | NEGATIVE), scale], groups) = words.split_first_chunk()? else {
        return None;
    };
    let group = |power: i32| {
        let at = usize::try_from(i32::from(*weight) - power).ok();
        format!("{:04}", at.and_then(|at| groups.get(at)).unwrap_or(&0))
    };
    let whole: String = (0..=i32::from(*weight)).rev().map(group).collect();
    let fraction: String = (1..=i32::from(*scale) / 4 + 1)
        .map(|at| group(-at))
        .collect();
    let sign = if *sign == 0 { "" } else { "-" };
    let point = if *scale == 0 { "" } else { "." };
    let fraction = fraction.get(..usize::try_from(*scale).ok()?)?;
    let whole = whole.trim_start_matches('0');
    Some(format!("{sign}{whole:0>1}{point}{fraction}"))
}

impl FromSql<'_> for Incoming {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failure> {
        let text = |bytes| std::str::from_utf8(bytes).map(str::to_owned);
        Ok(Self(match base(kind) {
            &Type::JSON => Value::Json(text(raw)?),
            &Type::JSONB => Value::Json(text(raw.get(1..).unwrap_or_default())?),
            &Type::INT8 => i64::from_sql(kind, raw)?.into(),
            &Type::INT4 => i64::from(i32::from_sql(kind, raw)?).into(),
            &Type::INT2 => i64::from(i16::from_sql(kind, raw)?).into(),
            &Type::NUMERIC => read_numeric(raw).into(),
            &Type::FLOAT8 => Value::Float(f64::from_sql(kind, raw)?),
            &Type::FLOAT4 => Value::Float(f32::from_sql(kind, raw)?.into()),
            &Type::UUID => Value::Uuid(Uuid::from_bytes(raw.try_into()?)),
            &Type::BYTEA => Value::Bytes(raw.to_vec()),
            &Type::BOOL => Value::Boolean(bool::from_sql(kind, raw)?),
            &Type::TIMESTAMPTZ | &Type::TIMESTAMP => {
                let micros = i64::from_sql(kind, raw)?.saturating_add(EPOCH_MICROS);
                Value::Timestamp(Timestamp::from_micros(micros))
            }
            &Type::DATE => Value::Date(Date {
                epoch_days: i32::from_sql(kind, raw)?.saturating_add(EPOCH_DAYS),
            }),
            kind if is_text(kind) => text(raw)?.into(),
            _ => return Err(unsuited(kind)),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failure> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
