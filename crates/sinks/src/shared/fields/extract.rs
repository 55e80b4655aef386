//! A sink's `fields`, and their values in a record.

use std::ops::Deref;

use nats_sink_model::config::{List, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, PayloadFormat, Record, Rejection};

use super::{FieldConfig, FieldSource, Scanner, Value};

/// Well within every database's limit on columns.
pub(super) const MAX_FIELDS: usize = 500;

type Configs = List<FieldConfig, 0, MAX_FIELDS>;

/// A list of fields whose names differ, also when case is ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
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
    ///
    /// A payload that is encrypted or is not JSON has no values.
    pub fn extract(&self, record: &Record) -> Result<Vec<Value>, Rejection> {
        let mut found = vec![None; self.len()];
        if !record.is_sealed() {
            self.scanner.scan(record.payload(), &mut found);
        }
        let read = |(field, json): (&FieldConfig, _)| {
            value_of(field, record, json).map_err(|problem| {
                let FieldConfig {
                    name, from, r#type, ..
                } = field;
                let reason = format!("field {name} ({type}, from {from}): the value {problem}");
                Rejection::new(ErrorType::Validation, reason)
            })
        };
        self.iter().zip(found).map(read).collect()
    }
}

fn value_of(
    field: &FieldConfig,
    record: &Record,
    json: Option<&str>,
) -> Result<Value, &'static str> {
    let kind = field.r#type;
    let from_text = |text: Option<&str>| text.map(|text| kind.read_text(text));
    let value = match &field.from {
        FieldSource::Payload(_) => json.map(|json| kind.read_json(json)),
        FieldSource::Header(name) => from_text(record.headers.get(name)),
        FieldSource::SubjectToken(at) => from_text(record.subject.split('.').nth(at.get() - 1)),
    };
    match value.transpose()?.unwrap_or(Value::Null) {
        Value::Null if field.required => Err(why_missing(field, record)),
        value => Ok(value),
    }
}

fn why_missing(field: &FieldConfig, record: &Record) -> &'static str {
    match field.from {
        FieldSource::Payload(_) if record.is_sealed() => {
            "is required, but the payload is encrypted"
        }
        FieldSource::Payload(_) if record.payload().format() != PayloadFormat::Json => {
            "is required, but the payload is not JSON"
        }
        _ => "is required, but is missing or null",
    }
}

impl Deref for Fields {
    type Target = [FieldConfig];

    fn deref(&self) -> &[FieldConfig] {
        &self.configs
    }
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
