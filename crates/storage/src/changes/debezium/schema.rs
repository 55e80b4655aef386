//! What the schema beside an event says of each column's encoding.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Rejection;

use crate::changes::invalid;
use crate::table::fields::{FieldType, JsonSlice};

const MILLIS: i64 = 1_000;
const MICROS: i64 = 1_000_000;
const NANOS: i64 = 1_000_000_000;
/// Every message repeats its table's schema, so each thread keeps this many that it has read.
const KEPT_SCHEMAS: usize = 32;
const LARGEST_KEPT_BYTES: usize = 256 << 10;

pub(super) enum Encoding {
    /// It is what it looks like.
    Plain,
    /// The same, and the schema names this type.
    Typed(FieldType),
    /// A string with no further meaning.
    Text,
    /// In base64.
    Bytes,
    /// In base64, with the lowest byte first.
    Bits {
        length: Option<usize>,
    },
    /// A string that spells JSON.
    Json,
    /// The base64 of the unscaled number, in two's complement with the highest byte first.
    Decimal {
        scale: Option<i32>,
    },
    /// An object with the `scale`, and such a `value`.
    VariableDecimal,
    /// Since 1970.
    Days,
    /// A time of day or a duration, as a count.
    Clock {
        per_second: i64,
    },
    /// A date and time without a zone, counted since 1970 as if it were in UTC.
    DateTime {
        per_second: i64,
    },
    /// ISO 8601 with a `Z`, although the column has no zone.
    Zoneless,
    List(Box<Encoding>),
    Struct(Vec<(String, Encoding)>),
}

impl Encoding {
    fn of(schema: &Json) -> Self {
        let text = |key| schema.get(key).and_then(Json::as_str).unwrap_or_default();
        let parameter = |key| schema.at(&["parameters", key]).and_then(Json::as_str);
        let name = text("name");
        let own = name.strip_prefix("io.debezium.");
        let name = own.or(name.strip_prefix("org.apache.kafka.connect."));
        let clock = |per_second| Self::Clock { per_second };
        let date_time = |per_second| Self::DateTime { per_second };
        match (name.unwrap_or_default(), text("type")) {
            ("data.Decimal", _) => Self::Decimal {
                scale: parameter("scale").and_then(|it| it.parse().ok()),
            },
            ("data.Bits", _) => Self::Bits {
                length: parameter("length").and_then(|it| it.parse().ok()),
            },
            ("data.VariableScaleDecimal", _) => Self::VariableDecimal,
            ("data.Json", _) => Self::Json,
            ("time.Date" | "data.Date", _) => Self::Days,
            ("time.Time" | "data.Time", _) => clock(MILLIS),
            ("time.MicroTime" | "time.MicroDuration", _) => clock(MICROS),
            ("time.NanoTime" | "time.NanoDuration", _) => clock(NANOS),
            ("time.Timestamp" | "data.Timestamp", _) => date_time(MILLIS),
            ("time.MicroTimestamp", _) => date_time(MICROS),
            ("time.NanoTimestamp", _) => date_time(NANOS),
            ("time.IsoDate" | "time.IsoTime" | "time.IsoTimestamp", _) => Self::Zoneless,
            ("time.ZonedTimestamp", _) => Self::Typed(FieldType::Timestamp),
            ("data.Uuid", _) => Self::Typed(FieldType::Uuid),
            (_, "int8" | "int16" | "int32" | "int64") => Self::Typed(FieldType::Integer),
            (_, "float" | "double" | "float32" | "float64") => Self::Typed(FieldType::Float),
            (_, "array") => Self::List(Box::new(schema.get("items").map_or(Self::Plain, Self::of))),
            (_, "struct") => {
                let member =
                    |it: &Json| Some((it.get("field")?.as_str()?.to_owned(), Self::of(it)));
                let members = schema.get("fields").and_then(Json::as_array);
                Self::Struct(members.into_iter().flatten().filter_map(member).collect())
            }
            (_, "bytes") => Self::Bytes,
            (_, "string") => Self::Text,
            _ => Self::Plain,
        }
    }

    /// The type for a new column. `None` leaves it to the value.
    pub fn field_type(&self) -> Option<FieldType> {
        let decimal = |precision: u8, scale: i32| {
            let scale = u8::try_from(scale.max(0))
                .ok()
                .filter(|it| *it <= precision)?;
            Some(FieldType::Decimal { precision, scale })
        };
        match self {
            Self::Plain => None,
            Self::Typed(kind) => Some(*kind),
            Self::Text | Self::Bits { .. } | Self::Clock { .. } | Self::Zoneless => {
                Some(FieldType::Text)
            }
            Self::Bytes => Some(FieldType::Bytes),
            Self::Json | Self::List(_) | Self::Struct(_) => Some(FieldType::Json),
            Self::Decimal { scale } => decimal(FieldType::MAX_PRECISION, (*scale)?),
            // This leaves room to widen it in either direction.
            Self::VariableDecimal => decimal(28, 9),
            Self::Days => Some(FieldType::Date),
            Self::DateTime { .. } => Some(FieldType::Timestamp),
        }
    }

    /// `None` unless it is a struct that has it.
    pub fn member(&self, name: &str) -> Option<&Self> {
        let Self::Struct(members) = self else {
            return None;
        };
        members.iter().find(|it| it.0 == name).map(|it| &it.1)
    }

    /// That of a list's items, or else its own.
    pub fn item(&self) -> &Self {
        match self {
            Self::List(item) => item.item(),
            single => single,
        }
    }
}

/// From an envelope's schema, that of `before` and `after`, which is one.
pub(super) fn of_rows(schema: JsonSlice<'_>) -> Result<Rc<Encoding>, Rejection> {
    thread_local! {
        static KEPT: RefCell<VecDeque<(String, Rc<Encoding>)>> = RefCell::default();
    }
    let text = schema.text();
    KEPT.with_borrow_mut(|kept| {
        if let Some((_, known)) = kept.iter().find(|it| it.0 == text) {
            return Ok(Rc::clone(known));
        }
        let read = Rc::new(read(text)?);
        if text.len() <= LARGEST_KEPT_BYTES {
            kept.truncate(KEPT_SCHEMAS - 1);
            kept.push_front((text.to_owned(), Rc::clone(&read)));
        }
        Ok(read)
    })
}

fn read(text: &str) -> Result<Encoding, Rejection> {
    let Ok(schema) = Json::parse(text.as_bytes()) else {
        return Err(invalid("its schema repeats a key, or is nested too deeply"));
    };
    let parts = schema.get("fields").and_then(Json::as_array);
    let is_row = |it: &&Json| {
        matches!(
            it.get("field").and_then(Json::as_str),
            Some("after" | "before")
        )
    };
    let row = parts.into_iter().flatten().find(is_row);
    Ok(row.map_or(Encoding::Plain, Encoding::of))
}
