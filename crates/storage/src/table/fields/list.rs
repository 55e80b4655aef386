//! A sink's `fields`.

use derive_more::Deref;
use nats_sink_model::config::{List, Reader, Setting, any_of};
use nats_sink_model::json::Json;

use super::auto::Auto;
use super::{AutoConfig, FieldConfig, FieldSource, FieldType, Scanner, Value};

/// Well within every database's limit on columns.
pub const MAX_FIELDS: usize = 500;

type Entries = List<Entry, 0, MAX_FIELDS>;

/// A list of fields whose names differ, also when case is ignored.
#[derive(Clone, Debug, Default, PartialEq, Deref)]
pub struct Fields {
    #[deref(forward)]
    configs: Vec<FieldConfig>,
    /// One for each field.
    pub(super) plans: Vec<Plan>,
    /// For the paths that start with `$`.
    pub(super) of_payload: Scanner,
    /// For the paths that start with `@`.
    pub(super) of_element: Scanner,
    pub(super) slot_count: usize,
    pub(super) auto: Option<Auto>,
}

/// What is worked out once about a field.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Plan {
    /// Each of its sources has a slot for what a scan finds, from this one on.
    pub first_slot: usize,
    pub is_key: bool,
    pub default: Value,
}

impl Fields {
    /// Adds a listed field at the end, or says what it must be. The others keep their positions.
    pub fn push(&mut self, field: FieldConfig) -> Result<(), &'static str> {
        if self.listed().len() < self.len() {
            return Err("must come before the fields of \"auto\"");
        }
        let (sources, first_slot) = (field.from.clone(), self.slot_count);
        self.push_unscanned(field)?;
        for (source, slot) in sources.iter().zip(first_slot..) {
            match source {
                FieldSource::Payload(path) => self.of_payload.add(path, slot),
                FieldSource::Element(path) => self.of_element.add(path, slot),
                _ => {}
            }
        }
        if let Some(auto) = &mut self.auto {
            auto.first += 1;
        }
        Ok(())
    }

    /// No scanner fills its slots.
    pub(super) fn push_unscanned(&mut self, field: FieldConfig) -> Result<(), &'static str> {
        if self.len() == MAX_FIELDS {
            return Err("must not be added, because the list of fields is full");
        }
        if self.position(&field.name).is_some() {
            return Err("must differ from every other field's name");
        }
        let default = field.default_value();
        self.plans.push(Plan {
            first_slot: self.slot_count,
            is_key: false,
            default: default.map_err(|_| "must have a default that fits its type")?,
        });
        self.slot_count += field.from.len();
        self.configs.push(field);
        Ok(())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|field| field.name.is(name))
    }

    /// Makes the fields at these positions the key, or says what a key must be.
    ///
    /// Two values that became one would overwrite each other's row. So a key's field is
    /// `required`, and neither cuts nor rounds.
    pub fn make_key(&mut self, positions: &[usize]) -> Result<(), &'static str> {
        let key = || positions.iter().map(|at| &self.configs[*at]);
        let has_sequence = key().any(|field| field.from[..] == [FieldSource::StreamSequence]);
        for field in key() {
            let kind = field.r#type.kind;
            if field.r#type.is_list || matches!(kind, FieldType::Float | FieldType::Json) {
                return Err("must not name a float, json or list field");
            }
            if field.round {
                return Err("must not name a field with round, which would merge different keys");
            }
            let is_instant = kind != FieldType::Date;
            if is_instant && !has_sequence && field.from.contains(&FieldSource::StreamTime) {
                return Err(
                    "must name a field from stream_sequence beside one from stream_time, \
                            because two messages can share a microsecond",
                );
            }
        }
        for at in positions {
            self.configs[*at].required = true;
            self.plans[*at].is_key = true;
        }
        Ok(())
    }

    /// The fields that [`Self::make_key`] has named.
    pub fn key(&self) -> impl Iterator<Item = &FieldConfig> {
        let pairs = self.iter().zip(&self.plans);
        pairs
            .filter(|(_, plan)| plan.is_key)
            .map(|(field, _)| field)
    }

    /// Whether a path starts with `@`.
    pub fn reads_elements(&self) -> bool {
        !self.of_element.is_empty()
    }

    /// For a section whose `fields` these are, and that makes one row of a message.
    pub fn refuse_elements(&self, reader: &mut Reader) {
        let problem =
            "must not start with @, because this table has no `rows` of a list's elements";
        self.refuse(|it| matches!(it, FieldSource::Element(_)), problem, reader);
    }

    /// For a section whose `fields` these are, and that reads no KV bucket.
    pub fn refuse_kv_key(&self, reader: &mut Reader) {
        let problem = "must not be key, because this sink does not read a KV bucket's changes";
        self.refuse(|it| *it == FieldSource::KvKey, problem, reader);
    }

    fn refuse(&self, is_refused: fn(&FieldSource) -> bool, problem: &str, reader: &mut Reader) {
        reader.check_each("fields", self.iter(), |field, reader| {
            reader.require(!field.from.iter().any(is_refused), "from", problem);
        });
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Field(Box<FieldConfig>),
    Auto(AutoConfig),
}

impl Setting for Entry {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        if AutoConfig::is_entry(value) {
            AutoConfig::read_entry(value, reader).map(Self::Auto)
        } else {
            FieldConfig::read(value, reader).map(|field| Self::Field(field.into()))
        }
    }

    fn effective(&self) -> Json {
        match self {
            Self::Field(field) => field.effective(),
            Self::Auto(config) => config.effective_entry(),
        }
    }

    fn schema() -> Json {
        any_of([FieldConfig::schema(), AutoConfig::entry_schema()])
    }
}

impl Setting for Fields {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let entries = match value {
            _ if AutoConfig::is_entry(value) => vec![Entry::read(value, reader)?],
            Json::String(_) => {
                return reader.refuse("must be a list in square brackets, or \"auto\"");
            }
            _ => Entries::read(value, reader)?.to_vec(),
        };
        let mut fields = Self::default();
        let faults_before = reader.faults.len();
        for (position, entry) in entries.into_iter().enumerate() {
            match entry {
                Entry::Auto(_) if fields.auto.is_some() => {
                    reader.refuse_at(position, "must not be a second \"auto\"");
                }
                Entry::Auto(config) => fields.auto = Some(Auto::new(config, fields.len())),
                // Only its name can be at fault by now.
                Entry::Field(field) => {
                    if let Err(problem) = fields.push(*field) {
                        reader.at(position, |reader| reader.fault("name", problem));
                    }
                }
            }
        }
        (reader.faults.len() == faults_before).then_some(fields)
    }

    fn effective(&self) -> Json {
        let listed = self.listed().iter().map(FieldConfig::effective);
        Json::array(listed.chain(self.auto().map(AutoConfig::effective_entry)))
    }

    fn schema() -> Json {
        any_of([Entries::schema(), AutoConfig::entry_schema()])
    }
}
