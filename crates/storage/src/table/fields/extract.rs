//! A sink's `fields`, and their values in a record.

use std::fmt::Display;

use derive_more::Deref;
use nats_sink_model::config::{List, Reader, Setting};
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{ErrorType, Payload, PayloadFormat, PayloadMode, Record, Rejection};

use super::convert::Misfit;
use super::{FieldConfig, FieldSource, FieldType, Scanner, Unreadable, Value};

/// Well within every database's limit on columns.
pub(super) const MAX_FIELDS: usize = 500;

type Configs = List<FieldConfig, 0, MAX_FIELDS>;

/// A list of fields whose names differ, also when case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Deref)]
pub struct Fields {
    #[deref(forward)]
    configs: Vec<FieldConfig>,
    scanner: Scanner,
}

impl Fields {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter()
            .position(|field| field.name.eq_ignore_ascii_case(name))
    }

    /// Makes the field at this position `required`.
    pub fn require(&mut self, position: usize) {
        self.configs[position].required = true;
    }

    /// One value for each field, in order: null, or of the field's type.
    pub fn extract(&self, record: &Record) -> Result<Vec<Value>, Rejection> {
        let mut found = vec![None; self.len()];
        let scanned = self.scanner.scan(record, &mut found);
        scanned.map_err(|why| self.refusal_of(&why))?;
        let read = |(field, json): (&FieldConfig, _)| {
            // Another sink's fields may be why the record still has its plaintext.
            if record.is_sealed() && field.reads_payload() && !field.in_clear {
                return Err(field.refusal(Unreadable::Encrypted));
            }
            let value = field.value_in(record, json);
            value.map_err(|problem| field.refusal(format_args!("the value {problem}")))
        };
        self.iter().zip(found).map(read).collect()
    }

    /// The same for a stored record, field by field: `None` for a value that cannot be had.
    pub fn extract_leniently(&self, record: &Record) -> Vec<Option<Value>> {
        let mut found = vec![None; self.len()];
        let is_read = self.scanner.scan(record, &mut found).is_ok();
        let read = |(field, json): (&FieldConfig, _)| {
            let value = field.value_in(record, json).ok();
            value.filter(|_| is_read || !field.reads_payload())
        };
        self.iter().zip(found).map(read).collect()
    }

    fn refusal_of(&self, why: &Unreadable) -> Rejection {
        let slot = match why {
            Unreadable::Repeated { slot } => Some(*slot),
            _ => self.iter().position(FieldConfig::reads_payload),
        };
        self[slot.unwrap_or_default()].refusal(why)
    }
}

impl FieldConfig {
    /// `json` is what the payload has at the field's path.
    fn value_in(&self, record: &Record, json: Option<&str>) -> Result<Value, Misfit> {
        let kind = self.r#type;
        let from_text = |text: Option<&str>| text.map(|text| kind.read_text(text));
        let value = match &self.from {
            FieldSource::Payload(_) if kind == FieldType::Json && has_odd_payload(record) => {
                json.map(|json| kind.read_json(&strict(json)))
            }
            FieldSource::Payload(_) => json.map(|json| kind.read_json(json)),
            FieldSource::Header(name) => from_text(record.headers.get(name)),
            FieldSource::SubjectToken(at) => from_text(record.subject.split('.').nth(at.get() - 1)),
        };
        match value.transpose()?.unwrap_or(Value::Null) {
            Value::Null if self.required => Err("is required, but is missing or null"),
            value => Ok(value),
        }
    }

    fn refusal(&self, problem: impl Display) -> Rejection {
        let (name, kind, from) = (&self.name, self.r#type, &self.from);
        let reason = format!("field {name} ({kind}, from {from}): {problem}");
        Rejection::new(ErrorType::Validation, reason)
    }
}

fn has_odd_payload(record: &Record) -> bool {
    record
        .body()
        .is_some_and(|body| body.format() != PayloadFormat::Json)
}

/// Readers of a JSON column refuse or misread an odd value, so it is wrapped as such a payload is.
fn strict(json: &str) -> String {
    let value = Payload::from(json.to_owned());
    let stored = PayloadMode::JsonOrEnvelope.apply(&value);
    stored
        .expect("the default mode takes any payload")
        .to_json(Style::CANONICAL)
}

impl Setting for Fields {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let mut fields = Self::default();
        let faults_before = reader.faults.len();
        for (slot, field) in Configs::read(value, reader)?.iter().enumerate() {
            let is_new = fields.position(&field.name).is_none();
            reader.at(slot, |reader| {
                reader.require(is_new, "name", "must differ from every other field's name");
            });
            if let FieldSource::Payload(path) = &field.from {
                fields.scanner.add(path, slot);
            }
            fields.configs.push(field.clone());
        }
        (reader.faults.len() == faults_before).then_some(fields)
    }

    fn effective(&self) -> Json {
        self.configs.effective()
    }

    fn schema() -> Json {
        Configs::schema()
    }
}
