//! A value on its way into a column.

use std::borrow::Cow;

use nats_sink_model::json::{JsonWriter, Style, WriteJson};
use nats_sink_model::record::Timestamp;

use super::fields::{Date, Decimal, Uuid, Value};

/// It borrows from the record where it can. Text that was made for it is moved, so that no writer
/// copies it twice.
#[derive(Clone, derive_more::From)]
pub enum Cell<'a> {
    /// As [`Value::Absent`]. A file has a null for it.
    Absent,
    Null,
    #[from(&'a str)]
    Text(Cow<'a, str>),
    #[from]
    Integer(i64),
    Float(f64),
    Decimal(Decimal),
    Boolean(bool),
    Timestamp(Timestamp),
    Date(Date),
    Uuid(Uuid),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    TextList(&'a [String]),
    /// The writer spells it in [`Style::CANONICAL`].
    Json(&'a dyn WriteJson),
    /// Valid JSON that is spelt already.
    JsonText(Cow<'a, str>),
}

impl Cell<'_> {
    /// For JSON whose stored format has a style of its own.
    pub fn json_in(style: Style, value: impl WriteJson, usual_bytes: usize) -> Self {
        let mut text = String::with_capacity(usual_bytes);
        value.write_json(&mut JsonWriter::new(&mut text, style));
        Self::JsonText(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Cell<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<Value> for Cell<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::Absent => Self::Absent,
            Value::Null => Self::Null,
            Value::Text(text) => Self::Text(text.into()),
            Value::Integer(number) => Self::Integer(number),
            Value::Float(number) => Self::Float(number),
            Value::Decimal(number) => Self::Decimal(number),
            Value::Boolean(truth) => Self::Boolean(truth),
            Value::Timestamp(time) => Self::Timestamp(time),
            Value::Date(date) => Self::Date(date),
            Value::Uuid(id) => Self::Uuid(id),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::List(items) => Self::List(items),
            Value::Json(text) => Self::JsonText(text.into()),
        }
    }
}

impl From<Cell<'_>> for Value {
    fn from(cell: Cell<'_>) -> Self {
        match cell {
            Cell::Absent => Self::Absent,
            Cell::Null => Self::Null,
            Cell::Text(text) => Self::Text(text.into_owned()),
            Cell::Integer(number) => Self::Integer(number),
            Cell::Float(number) => Self::Float(number),
            Cell::Decimal(number) => Self::Decimal(number),
            Cell::Boolean(truth) => Self::Boolean(truth),
            Cell::Timestamp(time) => Self::Timestamp(time),
            Cell::Date(date) => Self::Date(date),
            Cell::Uuid(id) => Self::Uuid(id),
            Cell::Bytes(bytes) => Self::Bytes(bytes),
            Cell::List(items) => Self::List(items),
            Cell::TextList(items) => Self::Json(items.to_json(Style::CANONICAL)),
            Cell::Json(value) => Self::Json(value.to_json(Style::CANONICAL)),
            Cell::JsonText(text) => Self::Json(text.into_owned()),
        }
    }
}
