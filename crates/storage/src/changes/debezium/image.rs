//! A row as an event has it in `before` or `after`, which is what `$` names.

use nats_sink_model::placeholder::is_placeholder;
use nats_sink_model::record::{Payload, Record, Rejection};

use super::schema::Encoding;
use super::{plain, without_schema};
use crate::changes::{Strays, invalid};
use crate::table::fields::{
    Extraction, FieldConfig, FieldSource, FieldType, Fields, JsonPath, JsonSlice, Misfit, Revision,
    Step, Stray, Unplaced, Value, forms_of,
};

pub(super) struct Image<'a> {
    /// The row with each value spelt plainly, and without the unavailable ones.
    plain: Payload,
    columns: Vec<SourceColumn<'a>>,
    /// The names of the columns that have the placeholder.
    unavailable: Vec<String>,
}

/// The fields to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Row,
    Key,
}

struct SourceColumn<'a> {
    name: String,
    sent: &'a str,
    /// `None` without a schema.
    encoding: Option<&'a Encoding>,
    /// Why it cannot be spelt plainly. That matters only if a field reads it.
    fault: Option<Misfit>,
}

impl<'a> Image<'a> {
    pub fn of(row: JsonSlice<'a>, schema: Option<&'a Encoding>) -> Self {
        let (mut columns, mut unavailable) = (Vec::new(), Vec::new());
        let mut text = String::with_capacity(2 * row.text().len());
        text.push('{');
        for (name, value) in plain::members(row) {
            let sent = value.text();
            if is_placeholder(sent.as_bytes()) {
                unavailable.push(name);
                continue;
            }
            let encoding = schema.and_then(|it| it.member(&name));
            let spelt = encoding.map(|it| plain::spell(it, value)).transpose();
            let json = spelt
                .as_ref()
                .ok()
                .and_then(Option::as_deref)
                .unwrap_or(sent);
            let comma = if columns.is_empty() { "" } else { "," };
            text.extend([comma, plain::quoted(&name).as_str(), ":", json]);
            columns.push(SourceColumn {
                name,
                sent,
                encoding,
                fault: spelt.err(),
            });
        }
        text.push('}');
        Self {
            plain: text.into(),
            columns,
            unavailable,
        }
    }

    pub fn read(
        &self,
        part: Part,
        fields: &Fields,
        record: &Record,
        strays: Strays<'_>,
    ) -> Result<Vec<Value>, Rejection> {
        let revise =
            |field: &FieldConfig, path: &JsonPath, json: &str| self.revise(field, path, json);
        let extraction = self.scan(fields, record)?;
        let values = match part {
            Part::Row => extraction.values_with(revise)?,
            Part::Key => extraction.key_with(revise)?,
        };
        let mut of_part = self.typed(extraction);
        of_part.retain(|stray| part == Part::Row || stray.cause == Unplaced::Awaited);
        strays(&of_part);
        Ok(values)
    }

    /// The strays, with the types that the schema gives them.
    fn typed<'b>(&self, extraction: Extraction<'b>) -> Vec<Stray<'b>> {
        let mut strays = extraction.into_strays();
        for stray in &mut strays {
            // A part of the key has the name that the config gives it.
            let is_alike = |it: &&SourceColumn<'_>| {
                let mut forms = forms_of(&it.name).into_iter().zip(forms_of(&stray.key));
                stray.cause == Unplaced::Awaited && forms.any(|(one, other)| one == other)
            };
            let column = self.columns.iter().find(|it| it.name == stray.key);
            let column = column.or_else(|| self.columns.iter().find(is_alike));
            let encoding = column.and_then(|it| it.encoding);
            stray.declared = encoding.and_then(Encoding::field_type).map(Into::into);
            stray.may_be_encoded = encoding.is_none() && without_schema::may_be_encoded(stray.json);
        }
        strays
    }

    /// For a row that is new under its key, which no earlier message can have given a value.
    pub fn check_is_whole(&self, fields: &Fields) -> Result<(), Rejection> {
        let is_unavailable = |source: &FieldSource| match source {
            FieldSource::Payload(path) => path.starts_with_any(&self.unavailable),
            _ => false,
        };
        let listed = fields
            .listed()
            .iter()
            .find(|it| it.from.iter().any(is_unavailable));
        let of_auto = || self.unavailable.iter().find(|key| fields.auto_takes(key));
        match listed
            .map(|it| it.name.as_str())
            .or_else(|| of_auto().map(String::as_str))
        {
            None => Ok(()),
            Some(name) => Err(invalid(format!(
                "field {name}: a new row has Debezium's placeholder for the value, as after a change \
                 of its primary key, or in a database that updates no row. Give the source table \
                 REPLICA IDENTITY FULL"
            ))),
        }
    }

    fn scan<'b>(
        &'b self,
        fields: &'b Fields,
        record: &'b Record,
    ) -> Result<Extraction<'b>, Rejection> {
        let root = JsonSlice::of(&self.plain).map_err(|why| invalid(why.to_string()))?;
        let mut extraction = fields.scan_in(record, root);
        extraction.skip(&self.unavailable);
        Ok(extraction)
    }

    fn revise(&self, field: &FieldConfig, path: &JsonPath, json: &str) -> Result<Revision, Misfit> {
        let mut columns = self.columns.iter();
        let column = match path.0.first() {
            Some(Step::Key(name)) => columns.find(|it| it.name == *name),
            // The field reads the whole row.
            _ => columns.find(|it| it.fault.is_some()),
        };
        column.map_or(Ok(Revision::Keep), |it| it.revise(field, path, json))
    }
}

impl SourceColumn<'_> {
    fn revise(&self, field: &FieldConfig, path: &JsonPath, json: &str) -> Result<Revision, Misfit> {
        use FieldType::{Bytes, Date, Decimal, Float, Integer, Json, Timestamp};
        let kind = field.r#type.kind;
        if let Some(problem) = self.fault {
            return Err(problem);
        }
        if matches!(kind, Timestamp | Date) && matches!(json, r#""infinity""# | r#""-infinity""#) {
            return Err("is infinite, which only a text field holds");
        }
        let Some(encoding) = self.encoding else {
            return without_schema::revise(field, json);
        };
        let is_list = matches!(encoding, Encoding::List(_));
        let is_whole = path.0.len() == 1 && field.r#type.is_list == is_list;
        match (encoding.item(), kind) {
            _ if json == "null" => Ok(Revision::Keep),
            (Encoding::Json, Json) => Ok(Revision::Keep),
            (Encoding::Json, _) | (Encoding::Bits { .. }, Bytes) if is_whole => {
                Ok(Revision::Replace(self.sent.to_owned()))
            }
            (Encoding::Bytes | Encoding::Bits { .. }, Integer | Float | Decimal { .. }) => {
                Err("is bytes or bits by the message's schema, and no number")
            }
            (Encoding::Text, Bytes) => Err(
                "is text by the message's schema, which may be hex or base64; leave Debezium's \
                 binary.handling.mode at bytes",
            ),
            _ => Ok(Revision::Keep),
        }
    }
}
