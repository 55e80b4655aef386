//! Reads an answer as it arrives.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::ControlFlow;

use clickhouse_types::read_leb128;
use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::Timestamp;
use nats_sink_storage::sql::{Capacity, DbError, EachRow, join};
use nats_sink_storage::table::Cell;
use nats_sink_storage::table::fields::{Date, Decimal, Uuid, Value};

use super::{MICROS_PER_SECOND, swap_halves};
use crate::clickhouse::types::{Type, Wire};

/// Each column must be selected in the type in which it travels.
#[derive(Default)]
pub struct RowReader {
    /// The start of a row, or of the header.
    rest: Vec<u8>,
    /// `None` until the header is whole.
    columns: Option<Vec<Type>>,
}

fn unreadable() -> DbError {
    DbError::unavailable("the answer broke off, or is not one of ClickHouse")
}

impl RowReader {
    /// For an answer in plain `RowBinary`, which has so many columns of text and no header.
    pub fn of_texts(count: usize) -> Self {
        Self {
            rest: Vec::new(),
            columns: Some(vec![Type::Scalar(Wire::String, Capacity::TEXT); count]),
        }
    }

    pub fn format(&self) -> &'static str {
        match self.columns {
            Some(_) => "RowBinary",
            None => "RowBinaryWithNamesAndTypes",
        }
    }

    pub fn feed(
        &mut self,
        chunk: &[u8],
        each: &mut EachRow<'_>,
    ) -> Result<ControlFlow<()>, DbError> {
        self.rest.extend_from_slice(chunk);
        let mut input = Input(&self.rest);
        if self.columns.is_none() {
            let Some(types) = input.header() else {
                return Ok(ControlFlow::Continue(()));
            };
            let types = types.iter().map(|it| Type::parse(it.as_str()?));
            let types = types
                .collect::<Option<Vec<_>>>()
                .filter(|it| !it.is_empty());
            self.columns = Some(types.ok_or_else(unreadable)?);
        }
        let (columns, mut left) = (self.columns.as_deref().unwrap_or_default(), input.0.len());
        while let Some(row) = columns.iter().map(|it| input.value(it)).collect() {
            left = input.0.len();
            if each(row).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        self.rest.drain(..self.rest.len() - left);
        Ok(ControlFlow::Continue(()))
    }

    pub fn finish(self) -> Result<(), DbError> {
        let is_whole = self.columns.is_some() && self.rest.is_empty();
        is_whole.then_some(()).ok_or_else(unreadable)
    }
}

/// Each method gives `None` if the bytes end too soon.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn count(&mut self) -> Option<usize> {
        read_leb128(&mut self.0).ok()?.try_into().ok()
    }

    /// The names of the columns' types.
    fn header(&mut self) -> Option<Vec<Value>> {
        let count = self.count()?;
        let texts = (0..count.checked_mul(2)?).map(|_| self.scalar(Wire::String));
        Some(texts.collect::<Option<Vec<_>>>()?.split_off(count))
    }

    fn integer(&mut self, bytes: usize, is_signed: bool) -> Option<i128> {
        let digits = self.take(bytes)?;
        let is_negative = is_signed && digits.last()? & 0x80 != 0;
        let mut wide = [if is_negative { 0xff } else { 0 }; 16];
        wide[..bytes].copy_from_slice(digits);
        Some(i128::from_le_bytes(wide))
    }

    fn value(&mut self, column: &Type) -> Option<Value> {
        match column {
            Type::Scalar(wire, _) => self.scalar(*wire),
            Type::Nullable(inner) => match self.array()? {
                [0] => self.value(inner),
                _ => Some(Value::Null),
            },
            Type::Array(item) => {
                let items = (0..self.count()?).map(|_| self.value(item));
                items.collect::<Option<_>>().map(Value::List)
            }
            Type::Map(parts) => {
                let count = self.count()?;
                let member = |_| Some((self.value(&parts[0])?.to_text(), self.value(&parts[1])?));
                let members = (0..count).map(member).collect::<Option<Vec<_>>>()?;
                let json = |value: Value| Cell::from(value).to_json(Style::CANONICAL);
                let spell = |(key, value)| format!("{}:{}", json(Value::from(key)), json(value));
                Some(Value::Json(format!("{{{}}}", join(members, ",", spell))))
            }
        }
    }

    fn scalar(&mut self, wire: Wire) -> Option<Value> {
        let date = |epoch_days| Value::Date(Date { epoch_days });
        let time = |micros| Value::Timestamp(Timestamp::from_micros(micros));
        Some(match wire {
            Wire::Bool => Value::Boolean(self.array::<1>()? != [0]),
            Wire::Integer { bytes, is_signed } => {
                let unscaled = self.integer(bytes, is_signed)?;
                let wide = Value::Decimal(Decimal { unscaled, scale: 0 });
                i64::try_from(unscaled).map_or(wide, Value::Integer)
            }
            Wire::Decimal { precision, scale } => {
                let unscaled = self.integer(Wire::decimal_bytes(precision), true)?;
                Value::Decimal(Decimal { unscaled, scale })
            }
            Wire::Float32 => float(f32::from_le_bytes(self.array()?).into()),
            Wire::Float64 => float(f64::from_le_bytes(self.array()?)),
            Wire::String | Wire::LongInteger { .. } => {
                let length = self.count()?;
                let text = String::from_utf8(self.take(length)?.to_vec());
                text.map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
            }
            Wire::FixedString(bytes) => Value::Bytes(self.take(bytes)?.to_vec()),
            Wire::Uuid => Value::Uuid(Uuid::from_bytes(swap_halves(self.array()?))),
            Wire::Date => date(u16::from_le_bytes(self.array()?).into()),
            Wire::Date32 => date(i32::from_le_bytes(self.array()?)),
            Wire::DateTime => {
                time(i64::from(u32::from_le_bytes(self.array()?)) * MICROS_PER_SECOND)
            }
            Wire::DateTime64 { decimals } => {
                let scaled = self.integer(8, true)? * i128::from(MICROS_PER_SECOND);
                time(scaled.div_euclid(10_i128.pow(decimals.into())) as i64)
            }
            Wire::Ipv4 => Ipv4Addr::from_bits(u32::from_le_bytes(self.array()?))
                .to_string()
                .into(),
            Wire::Ipv6 => Ipv6Addr::from(self.array::<16>()?).to_string().into(),
        })
    }
}

/// A [`Value::Float`] is always finite.
fn float(number: f64) -> Value {
    if number.is_finite() {
        Value::Float(number)
    } else {
        number.to_string().into()
    }
}
