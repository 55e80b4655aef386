//! Finds the fields that have no value in any message of a sample, as after a slip in a path.

use std::collections::BTreeMap;

use nats_sink_jetstream::inspect::Finding;
use nats_sink_model::config::nearest;
use nats_sink_storage::changes::ChangeFormat;
use nats_sink_storage::preview::Stored;
use nats_sink_storage::table::fields::{
    FieldConfig, FieldSource, JsonPath, JsonSlice, Step, Value,
};
use nats_sink_storage::table::{Change, Table};

use super::{Preview, Target};

const DEEPEST_KEY: usize = 16;

impl Preview<'_> {
    pub(super) fn silent_fields(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for sink in self.sinks.iter().filter(|it| !it.records.is_empty()) {
            let fields = sink.destination.fields();
            if fields.is_empty() {
                continue;
            }
            let keys = Keys::of(sink);
            for field in fields.iter().filter(|it| finds_nothing(sink, it, &keys)) {
                let message = format!(
                    "the field {} of sink {} finds nothing at {} in any of {} messages",
                    field.name,
                    sink.destination.name,
                    field.from,
                    sink.records.len()
                );
                let hint = field.from.iter().find_map(|source| keys.hint(source));
                let fix = hint.unwrap_or_else(|| "Check its `from`, unless it is rare".into());
                findings.push(Finding::warning(message, fix));
            }
        }
        findings.dedup();
        findings
    }
}

/// The rows decide, since they show the paths as the sink reads them. Where a default or a
/// rejection hides what was found, the paths must name a key that no payload has.
fn finds_nothing(sink: &Target<'_>, field: &FieldConfig, keys: &Keys) -> bool {
    let position_in = |table: &Table| {
        let mut columns = table.columns.iter();
        columns.position(|column| column.is_field() && column.name.is(&field.name))
    };
    let tables = &sink.preview.tables;
    let (mut values, mut was_rejected) = (Vec::new(), false);
    for stored in &sink.preview.stored {
        match stored {
            Stored::Rows(rows) => {
                for row in rows.0.iter().filter(|row| row.change == Change::Put) {
                    values.extend(position_in(&tables[row.table]).map(|at| &row.values[at]));
                }
            }
            Stored::Rejected {
                table: Some(table), ..
            } => was_rejected |= position_in(&tables[*table]).is_some(),
            Stored::Rejected { table: None, .. } | Stored::Payload(_) => {}
        }
    }
    let is_absent = !values.is_empty() && values.iter().all(|it| **it == Value::Absent);
    let is_hidden = was_rejected || (field.default.is_some() && !values.is_empty());
    if is_hidden && field.from.iter().all(|source| path_of(source).is_some()) {
        return field.from.iter().all(|it| keys.unknown_in(it).is_some());
    }
    is_absent
}

fn path_of(source: &FieldSource) -> Option<&JsonPath> {
    match source {
        FieldSource::Payload(path) | FieldSource::Element(path) => Some(path),
        _ => None,
    }
}

fn keys_in(path: &JsonPath) -> impl Iterator<Item = &str> {
    path.0.iter().filter_map(|step| match step {
        Step::Key(key) => Some(key.as_str()),
        Step::Index(_) => None,
    })
}

/// Each key of the payloads, at any depth, with the shortest path to it.
struct Keys {
    paths: BTreeMap<String, JsonPath>,
    /// The keys of an encrypted payload must not be shown.
    are_secret: bool,
    /// `$` is the row inside an event.
    are_of_debezium: bool,
}

impl Keys {
    fn of(sink: &Target<'_>) -> Self {
        let records = &sink.records;
        let tables = sink.destination.config.sql().map(|it| it.tables().all());
        let mut formats = tables.into_iter().flatten().map(|it| it.reading.changes);
        let mut keys = Self {
            paths: BTreeMap::new(),
            are_secret: records.iter().any(|record| record.is_sealed()),
            are_of_debezium: formats.any(|it| it == ChangeFormat::Debezium),
        };
        for body in records.iter().filter_map(|it| JsonSlice::of_body(it).ok()) {
            keys.add(body, &mut Vec::new());
        }
        keys
    }

    fn add(&mut self, value: JsonSlice<'_>, steps: &mut Vec<Step>) {
        if steps.len() == DEEPEST_KEY {
            return;
        }
        for (step, child) in value.children() {
            steps.push(step);
            if let Some(Step::Key(key)) = steps.last()
                && self
                    .paths
                    .get(key)
                    .is_none_or(|it| it.0.len() > steps.len())
            {
                self.paths.insert(key.clone(), JsonPath(steps.clone()));
            }
            self.add(child, steps);
            steps.pop();
        }
    }

    fn unknown_in<'a>(&self, source: &'a FieldSource) -> Option<&'a str> {
        keys_in(path_of(source)?).find(|key| !self.paths.contains_key(*key))
    }

    fn hint(&self, source: &FieldSource) -> Option<String> {
        let path = path_of(source).filter(|_| !self.are_secret)?;
        let sought = self.unknown_in(source).or_else(|| keys_in(path).last())?;
        let known: Vec<_> = self.paths.keys().map(String::as_str).collect();
        let found = self.source_for(&self.paths[nearest(sought, &known)?], source);
        (found != *source).then(|| format!("Check its `from`; the nearest key is {found}"))
    }

    /// What to write in place of `written` for the value at this place in the payload.
    fn source_for(&self, place: &JsonPath, written: &FieldSource) -> FieldSource {
        let steps = &place.0;
        let after = |at: usize| JsonPath(steps[at + 1..].to_vec());
        let is_element = |step: &Step| matches!(step, Step::Index(_));
        let is_row =
            |step: &Step| matches!(step, Step::Key(key) if key == "after" || key == "before");
        if matches!(written, FieldSource::Element(_))
            && let Some(at) = steps.iter().rposition(is_element)
        {
            return FieldSource::Element(after(at));
        }
        let row = steps
            .iter()
            .position(is_row)
            .filter(|_| self.are_of_debezium);
        FieldSource::Payload(row.map_or_else(|| place.clone(), after))
    }
}
