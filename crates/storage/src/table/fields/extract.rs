//! The values of a sink's `fields` in a record.

use std::fmt::Display;

use nats_sink_model::record::{ErrorType, PayloadFormat, Record, Rejection};

use super::auto::{Auto, Members};
use super::convert::{Conversion, Misfit};
use super::{FieldConfig, FieldSource, Fields, JsonPath, JsonSlice, Stray, Unreadable, Value};

/// What becomes of the JSON at a field's path, before it is converted.
#[derive(Clone, Debug, PartialEq)]
pub enum Revision {
    Keep,
    /// The field reads this valid JSON in its place.
    Replace(String),
    /// It only stands for a value that the message does not carry. The field is
    /// [`Value::Absent`], even if it has a `default` or is `required`. A key is refused.
    Skip,
}

impl Fields {
    /// One value for each field, in order: absent, null, or of the field's type.
    pub fn extract(&self, record: &Record) -> Result<Vec<Value>, Rejection> {
        self.scan(record).values()
    }

    /// The same for a stored record, field by field: `None` for a value that cannot be had.
    pub fn extract_leniently(&self, record: &Record) -> Vec<Option<Value>> {
        self.scan(record).lenient_values()
    }

    /// For a delete, whose body is not read. Every field outside the key is absent.
    pub fn extract_key(&self, record: &Record) -> Result<Vec<Value>, Rejection> {
        let extraction = Extraction {
            has_body: false,
            ..Extraction::new(self, record)
        };
        extraction.key_with(keep)
    }

    /// Finds what the `$` paths name in the record's body, in one pass.
    pub fn scan<'a>(&'a self, record: &'a Record) -> Extraction<'a> {
        let mut extraction = Extraction::new(self, record);
        if self.auto_of(false).is_some() {
            match JsonSlice::of_body(record) {
                Ok(root) => extraction.payload = extraction.scan(root, false),
                Err(why) => extraction.payload.fault = Some(why),
            }
        } else if !self.of_payload.is_empty() {
            let body = record.body();
            extraction.payload = Scanned {
                fault: self.of_payload.scan(record, &mut extraction.found).err(),
                is_odd: body.is_some_and(|body| body.format() != PayloadFormat::Json),
            };
        }
        extraction
    }

    /// The same, where `$` is `root` and not the body.
    pub fn scan_in<'a>(&'a self, record: &'a Record, root: JsonSlice<'a>) -> Extraction<'a> {
        let mut extraction = Extraction::new(self, record);
        extraction.payload = extraction.scan(root, false);
        extraction
    }

    /// `"auto"`, if it reads the elements or, with `false`, the payload.
    fn auto_of(&self, elements: bool) -> Option<&Auto> {
        self.auto
            .as_ref()
            .filter(|auto| auto.of_elements == elements)
    }
}

/// A record that has been scanned, from which any number of rows can be read.
pub struct Extraction<'a> {
    fields: &'a Fields,
    record: &'a Record,
    /// For each source of each field, the JSON at its path.
    found: Vec<Option<&'a str>>,
    payload: Scanned,
    element: Scanned,
    members: Members<'a>,
    has_body: bool,
    skipped_keys: &'a [String],
}

#[derive(Default)]
struct Scanned {
    fault: Option<Unreadable>,
    is_odd: bool,
}

/// Why a field has no value.
enum Fault<'a> {
    Misfit(Misfit),
    Unreadable(&'a Unreadable),
}

impl From<Misfit> for Fault<'_> {
    fn from(problem: Misfit) -> Self {
        Self::Misfit(problem)
    }
}

fn keep(_: &FieldConfig, _: &JsonPath, _: &str) -> Result<Revision, Misfit> {
    Ok(Revision::Keep)
}

/// Is shown a field, the path that it reads, and the JSON there, which may be `null`.
pub trait Revise: FnMut(&FieldConfig, &JsonPath, &str) -> Result<Revision, Misfit> {}

impl<T: FnMut(&FieldConfig, &JsonPath, &str) -> Result<Revision, Misfit>> Revise for T {}

impl<'a> Extraction<'a> {
    fn new(fields: &'a Fields, record: &'a Record) -> Self {
        Self {
            fields,
            record,
            found: vec![None; fields.slot_count],
            payload: Scanned::default(),
            element: Scanned::default(),
            members: Members::default(),
            has_body: true,
            skipped_keys: &[],
        }
    }

    /// Makes `element` what `@` names, in place of the last one. Before the first, the `@` paths
    /// find nothing.
    pub fn enter(&mut self, element: JsonSlice<'a>) {
        self.fields.of_element.clear(&mut self.found);
        self.element = self.scan(element, true);
    }

    fn scan(&mut self, root: JsonSlice<'a>, is_element: bool) -> Scanned {
        let (fields, found) = (self.fields, &mut self.found);
        let scanner = if is_element {
            &fields.of_element
        } else {
            &fields.of_payload
        };
        let scanned = match fields.auto_of(is_element) {
            Some(auto) => self.members.scan(fields, auto, scanner, root, found),
            None => scanner.scan_slice(root, found),
        };
        Scanned {
            fault: scanned.err(),
            is_odd: root.is_odd,
        }
    }

    /// The keys of the row for which `"auto"` has no column.
    pub fn strays(&self) -> &[Stray<'a>] {
        &self.members.strays
    }

    /// The same, for a reader that knows their types.
    pub fn into_strays(self) -> Vec<Stray<'a>> {
        self.members.strays
    }

    /// Treats all that lies under these keys of `$` as [`Revision::Skip`] does, be it there or not.
    pub fn skip(&mut self, keys: &'a [String]) {
        self.skipped_keys = keys;
    }

    /// As [`Fields::extract`].
    pub fn values(&self) -> Result<Vec<Value>, Rejection> {
        self.values_with(keep)
    }

    /// The same, with `revise` asked first about all JSON that a path finds.
    pub fn values_with(&self, revise: impl Revise) -> Result<Vec<Value>, Rejection> {
        self.read(false, revise)
    }

    /// The same, with every field outside the key absent.
    pub fn key_with(&self, revise: impl Revise) -> Result<Vec<Value>, Rejection> {
        self.read(true, revise)
    }

    /// As [`Fields::extract_leniently`].
    pub fn lenient_values(&self) -> Vec<Option<Value>> {
        let read = |position| self.value(position, &mut keep).ok();
        (0..self.fields.len()).map(read).collect()
    }

    fn read(&self, is_key_only: bool, mut revise: impl Revise) -> Result<Vec<Value>, Rejection> {
        if self.has_body && !is_key_only {
            self.check_auto()?;
        }
        let mut values = Vec::with_capacity(self.fields.len());
        for (position, field) in self.fields.iter().enumerate() {
            if is_key_only && !self.fields.plans[position].is_key {
                values.push(Value::Absent);
                continue;
            }
            // Another sink's fields may be why the record still has its plaintext.
            if self.has_body && self.record.is_sealed() && field.reads_payload() && !field.in_clear
            {
                return Err(field.refusal(Unreadable::Encrypted));
            }
            let value = self.value(position, &mut revise);
            values.push(value.map_err(|fault| self.refusal(field, fault))?);
        }
        Ok(values)
    }

    /// `"auto"` reads the payload even where it has no field yet.
    fn check_auto(&self) -> Result<(), Rejection> {
        let Some(auto) = &self.fields.auto else {
            return Ok(());
        };
        let scanned = if auto.of_elements {
            &self.element
        } else {
            &self.payload
        };
        let why = match &scanned.fault {
            _ if self.record.is_sealed() && !auto.config.in_clear => &Unreadable::Encrypted,
            None | Some(Unreadable::Repeated { .. } | Unreadable::TwoKeys { .. }) => return Ok(()),
            Some(why) => why,
        };
        let reason = format!("fields \"auto\": {why}");
        Err(Rejection::new(ErrorType::Validation, reason))
    }

    fn value(&self, position: usize, revise: &mut impl Revise) -> Result<Value, Fault<'_>> {
        let (field, plan) = (&self.fields[position], &self.fields.plans[position]);
        let (value, is_required) = match self.first_present(position, revise)? {
            // It was skipped.
            Some(Value::Absent) => (Value::Absent, plan.is_key),
            Some(value) => (value, field.required),
            // The default would name a row that the missing body might not have meant.
            None if !self.has_body && field.reads_payload() => (Value::Absent, field.required),
            None => (plan.default.clone(), field.required),
        };
        if is_required && matches!(value, Value::Absent | Value::Null) {
            return Err(Fault::Misfit("is required, but is missing or null"));
        }
        Ok(value)
    }

    fn first_present(
        &self,
        position: usize,
        revise: &mut impl Revise,
    ) -> Result<Option<Value>, Fault<'_>> {
        let (field, plan) = (&self.fields[position], &self.fields.plans[position]);
        let mut conversion = field.conversion(plan.is_key);
        for (source, slot) in field.from.iter().zip(plan.first_slot..) {
            let (path, scanned) = match source {
                FieldSource::Payload(path) if path.starts_with_any(self.skipped_keys) => {
                    return Ok(Some(Value::Absent));
                }
                FieldSource::Payload(path) => (path, &self.payload),
                FieldSource::Element(path) => (path, &self.element),
                _ => match self.outside_json(source, conversion)? {
                    None => continue,
                    present => return Ok(present),
                },
            };
            if let Some(why) = &scanned.fault {
                return Err(Fault::Unreadable(why));
            }
            if let Some(json) = self.found[slot] {
                conversion.is_odd = scanned.is_odd;
                let auto = self.fields.auto.as_ref();
                let column = auto.and_then(|auto| Some((auto, position.checked_sub(auto.first)?)));
                let spelt = column.and_then(|(_, at)| self.members.path(at));
                let read = |json: &str| match column {
                    Some((auto, at)) => auto.read(at, conversion, json, plan.is_key),
                    None => conversion.read_json(json),
                };
                return Ok(Some(match revise(field, spelt.unwrap_or(path), json)? {
                    Revision::Keep => read(json)?,
                    Revision::Replace(json) => read(json.trim_ascii())?,
                    Revision::Skip => Value::Absent,
                }));
            }
        }
        Ok(None)
    }

    /// `None` if the message has nothing there.
    fn outside_json(
        &self,
        source: &FieldSource,
        conversion: Conversion<'_>,
    ) -> Result<Option<Value>, Fault<'static>> {
        static ENCRYPTED: Unreadable = Unreadable::Encrypted;
        let (record, subject) = (self.record, self.record.subject.as_str());
        let text = match source {
            FieldSource::Header(name) => record.headers.get(name),
            FieldSource::Subject => Some(subject),
            FieldSource::SubjectToken(at) => subject.split('.').nth(at.get() - 1),
            FieldSource::SubjectTail(at) => subject.splitn(at.get(), '.').nth(at.get() - 1),
            FieldSource::KvKey => kv_key(subject),
            FieldSource::StreamTime => {
                return Ok(Some(conversion.read_instant(record.origin.timestamp())?));
            }
            FieldSource::StreamSequence => {
                return Ok(Some(conversion.read_count(record.origin.stream_sequence)?));
            }
            FieldSource::Body if self.has_body && !record.payload_presence().is_omitted() => {
                let body = record.body().ok_or(Fault::Unreadable(&ENCRYPTED))?;
                return Ok(Some(conversion.read_body(body)?));
            }
            FieldSource::Body | FieldSource::Payload(_) | FieldSource::Element(_) => None,
        };
        Ok(text.map(|text| conversion.read_text(text)).transpose()?)
    }

    fn refusal(&self, field: &FieldConfig, fault: Fault<'_>) -> Rejection {
        match fault {
            Fault::Misfit(problem) => field.refusal(format_args!("the value {problem}")),
            Fault::Unreadable(
                why @ (Unreadable::Repeated { slot } | Unreadable::TwoKeys { slot }),
            ) => {
                let plans = &self.fields.plans;
                let owner = plans.partition_point(|plan| plan.first_slot <= *slot) - 1;
                self.fields[owner].refusal(why)
            }
            Fault::Unreadable(why) => field.refusal(why),
        }
    }
}

/// What follows `$KV.<bucket>.`.
fn kv_key(subject: &str) -> Option<&str> {
    let (_bucket, key) = subject.strip_prefix("$KV.")?.split_once('.')?;
    Some(key)
}

impl FieldConfig {
    fn refusal(&self, problem: impl Display) -> Rejection {
        let (name, kind, from) = (&self.name, self.r#type, &self.from);
        let reason = format!("field {name} ({kind}, from {from}): {problem}");
        Rejection::new(ErrorType::Validation, reason)
    }
}
