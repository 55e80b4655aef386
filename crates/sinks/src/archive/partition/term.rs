//! One entry of `partition_by`. The transforms are those of Iceberg's specification.

use std::fmt;
use std::str::FromStr;

use chrono::Datelike;
use nats_sink_model::config::setting::spelt_as_text;
use nats_sink_model::record::Timestamp;
use nats_sink_storage::table::fields::{Date, DeclaredType, FieldType, Value};

const HOUR_MICROS: i64 = 3_600_000_000;
const MOST_BUCKETS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    /// A listed field or an event column, as the files spell it.
    pub column: String,
    pub transform: Transform,
}

impl Term {
    /// What stands before the `=` of its folders.
    pub fn name(&self) -> String {
        match self.transform.word() {
            None => self.column.clone(),
            Some(word) => format!("{}_{word}", self.column),
        }
    }
}

impl Transform {
    fn word(self) -> Option<&'static str> {
        Some(match self {
            Self::Identity => return None,
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Bucket(_) => "bucket",
        })
    }

    pub fn takes_time(self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }

    /// Says which types it takes, unless this is one.
    pub fn check(self, declared: DeclaredType) -> Result<(), &'static str> {
        use FieldType::{Boolean, Date, Float, Integer, Json, Text, Timestamp, Uuid};
        let kind = declared.kind;
        let (is_taken, taken) = match self {
            Self::Identity => (
                matches!(kind, Text | Integer | Boolean | Date | Uuid),
                "a folder for each value takes text, integer, boolean, date or uuid; use day(…) \
                 for a timestamp, or bucket(N, …)",
            ),
            Self::Year | Self::Month | Self::Day => (
                matches!(kind, Timestamp | Date),
                "year, month and day take a timestamp or a date",
            ),
            Self::Hour => (kind == Timestamp, "hour takes a timestamp"),
            Self::Bucket(_) => (
                !matches!(kind, Float | Boolean | Json),
                "bucket takes no float, boolean, json or list",
            ),
        };
        (is_taken && !declared.is_list).then_some(()).ok_or(taken)
    }

    /// The value itself, or a count since 1970, or a bucket's number. Null stays null.
    pub fn apply(self, value: &Value) -> Value {
        let hours = match (self, value) {
            (_, Value::Absent | Value::Null) => return Value::Null,
            (Self::Bucket(count), _) => {
                return i64::from((hash(value) & 0x7fff_ffff) % count).into();
            }
            (Self::Identity, _) => return value.clone(),
            (_, Value::Timestamp(time)) => time.epoch_micros().div_euclid(HOUR_MICROS),
            (_, Value::Date(date)) => i64::from(date.epoch_days) * 24,
            _ => unreachable!("the config has checked the column's type"),
        };
        let since_1970 = || {
            let date = date_of(hours.div_euclid(24)).to_naive();
            i64::from(date.year() - 1970) * 12 + i64::from(date.month0())
        };
        Value::Integer(match self {
            Self::Year => since_1970().div_euclid(12),
            Self::Month => since_1970(),
            Self::Day => hours.div_euclid(24),
            _ => hours,
        })
    }

    /// What [`Self::apply`] gave, as people write it. `None` for null.
    pub fn spell(self, applied: &Value) -> Option<String> {
        Some(match (self, applied.as_i64()) {
            (Self::Year, Some(years)) => format!("{:04}", 1970 + years),
            (Self::Month, Some(months)) => {
                let (year, month) = (1970 + months.div_euclid(12), months.rem_euclid(12) + 1);
                format!("{year:04}-{month:02}")
            }
            (Self::Day, Some(days)) => date_of(days).to_string(),
            (Self::Hour, Some(hours)) => {
                let date = date_of(hours.div_euclid(24));
                format!("{date}-{:02}", hours.rem_euclid(24))
            }
            _ => return applied.to_text(),
        })
    }

    /// The same for the time at which the stream stored a message.
    pub fn of_stream_time(self, time_ns: i64) -> Value {
        self.apply(&Value::Timestamp(Timestamp::from_nanos(time_ns)))
    }
}

fn date_of(epoch_days: i64) -> Date {
    let epoch_days = epoch_days.try_into().unwrap_or_default();
    Date { epoch_days }
}

fn hash(value: &Value) -> u32 {
    let of = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).expect("a slice can be read");
    match value {
        Value::Text(text) => of(text.as_bytes()),
        Value::Bytes(bytes) => of(bytes),
        Value::Uuid(id) => of(id.as_bytes()),
        Value::Integer(number) => of(&number.to_le_bytes()),
        Value::Date(date) => of(&i64::from(date.epoch_days).to_le_bytes()),
        Value::Timestamp(time) => of(&time.epoch_micros().to_le_bytes()),
        Value::Decimal(number) => {
            // The fewest bytes of two's complement that keep the sign.
            let unscaled = number.unscaled;
            let sign_bits = unscaled.leading_zeros().max(unscaled.leading_ones());
            of(&unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..])
        }
        _ => unreachable!("the config has checked the column's type"),
    }
}

impl FromStr for Term {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Transform::{Bucket, Day, Hour, Identity, Month, Year};
        let usage = || {
            format!(
                "must be a field's name, or year(NAME), month(NAME), day(NAME), hour(NAME) or \
                 bucket(N, NAME) with N from 1 to {MOST_BUCKETS}"
            )
        };
        let call = text.trim().strip_suffix(')');
        let (transform, column) = match call.and_then(|call| call.split_once('(')) {
            None => (Identity, text),
            // Spark also has these words in the plural.
            Some((word, inside)) => match word.trim().to_lowercase().as_str() {
                "year" | "years" => (Year, inside),
                "month" | "months" => (Month, inside),
                "day" | "days" => (Day, inside),
                "hour" | "hours" => (Hour, inside),
                "bucket" => {
                    let (count, column) = inside.split_once(',').ok_or_else(usage)?;
                    let count = count.trim().parse().ok();
                    let count = count.filter(|count| (1..=MOST_BUCKETS).contains(count));
                    (Bucket(count.ok_or_else(usage)?), column)
                }
                _ => return Err(usage()),
            },
        };
        let column = column.trim().to_owned();
        // Readers skip a folder that starts with `_` or `.`, and DuckDB does not decode its name.
        let is_plain = |letter: char| letter.is_alphanumeric() || "_- ".contains(letter);
        if !column.starts_with(char::is_alphanumeric) || !column.chars().all(is_plain) {
            return Err(format!(
                "{}. The name becomes a folder's, so it must start with a letter or a digit, and \
                 hold only those, spaces, - and _",
                usage()
            ));
        }
        Ok(Self { column, transform })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match (self.transform, self.transform.word()) {
            (Transform::Bucket(count), _) => write!(formatter, "bucket({count}, {column})"),
            (_, Some(word)) => write!(formatter, "{word}({column})"),
            (_, None) => formatter.write_str(column),
        }
    }
}

spelt_as_text!(Term, str::parse);
