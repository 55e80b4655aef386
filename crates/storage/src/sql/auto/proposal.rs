//! The settings that fill a table which exists, for `init`.

use std::collections::BTreeSet;

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Record};

use super::shape::auto_column;
use crate::sql::{Description, EventTable, Field, SqlTarget, locate};
use crate::table::Identifier;
use crate::table::fields::{
    AutoColumn, FieldType, JsonPath, JsonSlice, Step, forms_of, likely_time_unit, shortened,
};

const MOST_NAMED_KEYS: usize = 20;

pub struct Proposal {
    /// Each with its name in the sink's section.
    pub settings: Vec<(&'static str, Json)>,
    /// What the user should look at, in whole sentences.
    pub remarks: Vec<String>,
}

/// A column, and what a sample shows of it.
struct Candidate<'a> {
    column: AutoColumn,
    /// Its key as the messages spell it, and a value.
    seen: Option<(&'a str, &'a str)>,
    is_in_all: bool,
}

/// The members of a payload that is an object, without the nulls.
type Members<'a> = Vec<(String, &'a str)>;

impl Proposal {
    /// For the sink's default table. `sample` shows how messages spell their keys, and may be empty.
    pub async fn for_table(target: &dyn SqlTarget, sample: &[Record]) -> Result<Self, Reason> {
        let table = &target.tables().all()[0];
        let mut connection = target.database()?.connect().await.map_err(Reason::new)?;
        let found = locate(&mut *connection, &table.name).await;
        connection.close().await;
        let Some((_, found)) = found.map_err(Reason::new)? else {
            let name = &table.name;
            return Err(
                format!("the table {name} does not exist, or this account cannot see it").into(),
            );
        };
        let objects = Vec::from_iter(sample.iter().filter_map(members));
        Ok(Self::of(table, &found, &objects))
    }

    /// Whether `"auto"` would take each of these messages, and there is one.
    pub fn suits_auto(sample: &[Record]) -> bool {
        !sample.is_empty() && sample.iter().all(|record| members(record).is_some())
    }

    fn of(table: &EventTable, found: &Description, objects: &[Members<'_>]) -> Self {
        let events = event_columns(table, found);
        let is_whole = events.len() == Field::ALL.len();
        let inserted_at = table.inserted_at.as_ref().filter(|_| is_whole);
        let ours = Vec::from_iter(events.iter().map(|(_, name)| *name).chain(inserted_at));
        let others = found
            .columns
            .iter()
            .filter(|it| !ours.iter().any(|name| name.is(&it.name)));
        let candidates = others.filter_map(|stored| {
            let candidate = Candidate::new(auto_column(stored)?, objects);
            // The database numbers or dates the rows, unless the messages are seen to do so.
            let is_left_to_it = (stored.is_counter || stored.default_varies) && !found.is_view;
            (!is_left_to_it || candidate.seen.is_some()).then_some(candidate)
        });
        let candidates = Vec::from_iter(candidates);
        let mut settings = vec![(
            "fields",
            Json::array(candidates.iter().map(Candidate::entry)),
        )];
        let mut remarks = Vec::new();
        let has_sequence = events.iter().any(|(it, _)| *it == Field::StreamSequence);
        if table.reading.only_appends && !has_sequence {
            let remark = "The table needs columns for each row's stream, sequence and time, which \
                          `nats-sink test-sink` names.";
            remarks.push(remark.to_owned());
        }
        if !is_whole {
            settings.push((
                "event_columns",
                Json::array(events.iter().map(|(field, _)| field.setting())),
            ));
        }
        let is_of_events =
            |key: &Vec<String>| key.iter().all(|it| ours.iter().any(|name| name.is(it)));
        if !found.unique_keys.iter().any(is_of_events) {
            match upsert_key(found, &candidates) {
                Some(key) => settings.push(("upsert_key", Json::array(key.iter().map(String::as_str)))),
                None => remarks.push(
                    "No unique key of the table is known to come from the messages, so each message \
                     adds a row. Set upsert_key to update rows."
                        .to_owned(),
                ),
            }
        }
        let unseen = candidates
            .iter()
            .filter(|it| it.seen.is_none() && !objects.is_empty());
        let unseen = Vec::from_iter(unseen.map(|it| it.column.name.as_str())).join(", ");
        if !unseen.is_empty() {
            remarks.push(format!(
                "The latest messages have no key for these fields, so correct their `from` or \
                 remove them: {unseen}."
            ));
        }
        let unplaced = unplaced_keys(&candidates, objects);
        if !unplaced.is_empty() && !events.iter().any(|(field, _)| *field == Field::Payload) {
            remarks.push(format!(
                "No field reads these keys of the latest messages, so they will not be stored: {}.",
                unplaced.join(", ")
            ));
        }
        Self { settings, remarks }
    }
}

/// The first few, in quotes.
fn unplaced_keys(candidates: &[Candidate<'_>], objects: &[Members<'_>]) -> Vec<String> {
    let seen = candidates.iter().filter_map(|it| it.seen);
    let read = BTreeSet::from_iter(seen.map(|(key, _)| key));
    let all = BTreeSet::from_iter(objects.iter().flatten().map(|(key, _)| key.as_str()));
    let unplaced = all.difference(&read).take(MOST_NAMED_KEYS);
    Vec::from_iter(unplaced.map(|key| format!("{:?}", shortened(key))))
}

fn members(record: &Record) -> Option<Members<'_>> {
    let root = JsonSlice::of_body(record)
        .ok()
        .filter(|it| it.text().starts_with('{'))?;
    let members = root.children().filter_map(|(step, value)| match step {
        Step::Key(key) if value.text() != "null" => Some((key, value.text())),
        _ => None,
    });
    Some(members.collect())
}

/// A table of orders may have a `subject` or a `priority` of its own, so such a name counts only
/// beside the stream's sequence.
fn event_columns<'a>(table: &'a EventTable, found: &Description) -> Vec<(Field, &'a Identifier)> {
    use Field::{Classification, Labels, MessageId, Priority, StreamName, StreamSequence, Subject};
    let mut present = Vec::from_iter(
        table
            .columns
            .iter()
            .filter(|(_, name)| found.column(name).is_some()),
    );
    if !present.iter().any(|(field, _)| *field == StreamSequence) {
        let everyday = [
            StreamName,
            Subject,
            MessageId,
            Priority,
            Classification,
            Labels,
        ];
        present.retain(|(field, _)| !everyday.contains(field));
    }
    present
}

/// A description does not say which key is the primary one, but that has no nulls.
fn upsert_key<'a>(found: &'a Description, candidates: &[Candidate<'_>]) -> Option<&'a Vec<String>> {
    let is_given = |name: &String| {
        let mut candidates = candidates.iter();
        candidates.any(|it| it.column.name.as_str() == name && it.can_be_key())
    };
    let may_be_null = |name: &String| {
        let mut columns = found.columns.iter();
        columns.any(|it| it.name == *name && !it.refuses_null && !it.is_counter)
    };
    let keys = found
        .unique_keys
        .iter()
        .filter(|key| key.iter().all(is_given));
    keys.min_by_key(|key| key.iter().any(may_be_null))
}

impl<'a> Candidate<'a> {
    fn new(column: AutoColumn, objects: &'a [Members<'a>]) -> Self {
        let (name, forms) = (column.name.as_str(), forms_of(&column.name));
        let find = |members: &'a Members<'a>| {
            let is_alike = |key: &str| {
                forms_of(key)
                    .iter()
                    .zip(&forms)
                    .any(|(one, other)| one == other)
            };
            let exact = members.iter().find(|(key, _)| key == name);
            let (key, json) = exact.or_else(|| members.iter().find(|(key, _)| is_alike(key)))?;
            Some((key.as_str(), *json))
        };
        let found = Vec::from_iter(objects.iter().filter_map(find));
        Self {
            seen: found.last().copied(),
            is_in_all: found.len() == objects.len(),
            column,
        }
    }

    fn can_be_key(&self) -> bool {
        let declared = self.column.declared;
        self.is_in_all
            && !declared.is_list
            && !matches!(declared.kind, FieldType::Float | FieldType::Json)
    }

    fn entry(&self) -> Json {
        let (name, mut declared) = (self.column.name.as_str(), self.column.declared);
        let (key, json) = self.seen.unwrap_or((name, ""));
        if declared == FieldType::Text.into() && json.starts_with(['{', '[']) {
            declared.kind = FieldType::Json;
        }
        let entry = json_object! {
            "name": name,
            "from": JsonPath(vec![Step::Key(key.to_owned())]).to_string(),
            "type": declared.to_string(),
        };
        match likely_time_unit(json).filter(|_| declared.kind == FieldType::Timestamp) {
            Some(unit) => entry.with("unit", unit.as_str()),
            None => entry,
        }
    }
}
