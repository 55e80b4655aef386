//! One entry of a sink's `fields`.

use nats_sink_model::config::setting::spelt_as_text;
use nats_sink_model::config::{NULL, Reader};
use nats_sink_model::json::Json;
use nats_sink_model::{section, text};

use super::convert::{Conversion, Misfit};
use super::time::TimeRules;
use super::{DeclaredType, FieldSource, FieldSources, FieldType, TimeFormat, Unit, Value, Zone};
use crate::table::{Column, Identifier, Role};

section! {
    /// A column that is filled from each message.
    pub struct FieldConfig {
        /// The column's name: up to 63 bytes, with no control character.
        name: FieldName,
        /// Where the value is: a path in the payload such as `$.total.amount` or `$.items[0]`,
        /// `body`, `header:NAME`, `subject`, `subject:N` for a token counted from 1, `subject:N..`
        /// for the tail, `stream_time` or `stream_sequence`; with `rows`, a path in the element such
        /// as `@.sku`; with the changes of a KV bucket, `key`. Of a list, the first that the message
        /// has counts.
        from: FieldSources,
        /// `text`, `integer`, `float`, `decimal(p,s)`, `boolean`, `timestamp`, `date`, `uuid`,
        /// `bytes`, `json`, or `list(T)` of one of these.
        r#type: DeclaredType,
        /// Whether a message is refused when the value is missing or null.
        required: bool = false,
        /// The value for a message that lacks one, written as a message would have it.
        default: Option<Json> = NULL,
        /// What a `timestamp` or `date` counts since 1970, if it comes as a number.
        unit: Option<Unit> = NULL,
        /// How a `timestamp` or `date` is written, if not as ISO 8601, in the directives of
        /// `strptime`: `%d.%m.%Y %H:%M`.
        format: Option<TimeFormat> = NULL,
        /// The time zone of a `timestamp` that names none, such as `Europe/Paris` or `+01:00`; by
        /// default UTC. A `date` with a zone also takes a time, and holds its day in that zone.
        zone: Option<Zone> = NULL,
        /// Rounds a number that has more decimals than the type, in place of refusing it.
        round: bool = false,
        /// Must be true for a value from a payload that `encryption` encrypts. It is then read
        /// from the plaintext, and stored unencrypted.
        in_clear: bool = false,
    }
    check = FieldConfig::check
}

impl FieldConfig {
    /// With every other setting at its default.
    pub fn new(name: FieldName, from: FieldSource, r#type: impl Into<DeclaredType>) -> Self {
        Self {
            name,
            from: from.into(),
            r#type: r#type.into(),
            required: false,
            default: None,
            unit: None,
            format: None,
            zone: None,
            round: false,
            in_clear: false,
        }
    }

    pub fn reads_payload(&self) -> bool {
        self.from.iter().any(FieldSource::reads_payload)
    }

    /// `name` is the field's name as the store spells it.
    pub fn column(&self, name: Identifier) -> Column {
        Column {
            is_list: self.r#type.is_list,
            not_null: self.required,
            ..Column::new(name, self.r#type.kind, Role::Field)
        }
    }

    pub(super) fn conversion(&self, is_key: bool) -> Conversion<'_> {
        Conversion {
            rounds: self.round,
            times: TimeRules {
                unit: self.unit,
                format: self.format.as_ref(),
                zone: self.zone.as_ref(),
                must_be_exact: is_key,
            },
            ..Conversion::to(self.r#type)
        }
    }

    /// What a message that lacks the value gives.
    pub(super) fn default_value(&self) -> Result<Value, Misfit> {
        let read = |json: &Json| self.conversion(false).read_json(&json.to_string());
        self.default.as_ref().map_or(Ok(Value::Absent), read)
    }

    fn check(&mut self, reader: &mut Reader) {
        use FieldType::{Date, Decimal, Float, Integer, Text, Timestamp};
        let DeclaredType { kind, is_list } = self.r#type;
        for (setting, is_given) in [
            ("unit", self.unit.is_some()),
            ("format", self.format.is_some()),
            ("zone", self.zone.is_some()),
        ] {
            let problem = "must be left out unless the type is timestamp or date";
            reader.require(
                !is_given || matches!(kind, Timestamp | Date),
                setting,
                problem,
            );
        }
        reader.require(
            self.unit.is_none() || self.format.is_none(),
            "format",
            "must be left out when there is a unit",
        );
        reader.require(
            !self.round || matches!(kind, Integer | Float | Decimal { .. }),
            "round",
            "must be left out unless the type is integer, float or decimal",
        );
        reader.require(
            !self.from.contains(&FieldSource::StreamTime)
                || (!is_list && matches!(kind, Timestamp | Date | Text)),
            "type",
            "must be timestamp, date or text for stream_time",
        );
        reader.require(
            !self.from.contains(&FieldSource::StreamSequence)
                || (!is_list && matches!(kind, Integer | Decimal { .. } | Text)),
            "type",
            "must be integer, decimal or text for stream_sequence",
        );
        if let Err(problem) = self.default_value() {
            reader.fault("default", format!("must fit the field, but {problem}"));
        }
    }
}

text! {
    /// A name that every database takes in quotes.
    pub struct FieldName = check_name
}

impl FieldName {
    /// PostgreSQL cuts a longer name in silence.
    pub const MAX_BYTES: usize = 63;

    /// Whether they differ only in case. Some databases take such names for one.
    pub fn is(&self, other: &str) -> bool {
        let ours = self.chars().flat_map(char::to_lowercase);
        ours.eq(other.chars().flat_map(char::to_lowercase))
    }
}

fn check_name(text: &str) -> Result<String, String> {
    if !(1..=FieldName::MAX_BYTES).contains(&text.len()) {
        Err(format!("must be 1 to {} bytes long", FieldName::MAX_BYTES))
    } else if text.contains(char::is_control) {
        Err("must not hold a line break, a tab or another control character".into())
    } else if text.trim() != text {
        Err("must not start or end with white space".into())
    } else {
        Ok(text.to_owned())
    }
}

spelt_as_text!(DeclaredType, str::parse);
