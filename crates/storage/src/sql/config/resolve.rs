//! From a SQL sink's settings to its [`Tables`].

use std::collections::HashMap;

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::has_repeats;
use nats_sink_model::record::{PayloadMode, SubjectPattern};

use crate::sql::{
    ColumnNames, Columns, EventTable, Field, IdempotencyConfig, KeySource, NameRules, Tables,
    WriteMode,
};
use crate::table::Identifier;
use crate::table::fields::{FieldType, Fields};

/// The settings that hold for every table of a sink.
pub struct SharedFields<'a> {
    pub rules: NameRules,
    pub mode: WriteMode,
    /// What this sink calls the list of columns to update.
    pub update_setting: &'static str,
    pub columns: &'a ColumnNames,
    pub fields: &'a Fields,
    pub upsert_key: &'a [String],
    pub payload_mode: PayloadMode,
    pub payload_column: Option<&'a str>,
    pub headers_column: Option<&'a str>,
}

/// The settings of the default table, or of a route with what it inherits.
#[derive(Clone, Copy)]
pub struct TableFields<'a> {
    pub table: &'a str,
    pub idempotency: &'a IdempotencyConfig,
    pub update_columns: Option<&'a [String]>,
}

impl SharedFields<'_> {
    pub fn resolve<'a>(
        &self,
        default: TableFields<'a>,
        routes: impl Iterator<Item = (&'a SubjectPattern, TableFields<'a>)>,
        reader: &mut Reader,
    ) -> Option<Tables> {
        let faults_before = reader.faults.len();
        let columns = self.columns(reader)?;
        let typed = self.keyed_fields(reader)?;
        let mut tables = vec![self.table(default, &columns, reader)?];
        if reader.faults.len() > faults_before {
            // Each route would repeat the faults that it inherits.
            return None;
        }
        let mut positions = HashMap::from([(tables[0].name.clone(), (0, default))]);
        let mut add = |fields: TableFields<'a>, reader: &mut Reader| {
            let table = self.table(fields, &columns, reader)?;
            let entry = positions.entry(table.name.clone());
            let (position, first) = *entry.or_insert((tables.len(), fields));
            match tables.get(position) {
                None => tables.push(table),
                Some(known) => reader.require(
                    *known == table
                        && first.idempotency.payload_field == fields.idempotency.payload_field,
                    "table",
                    "is used elsewhere in this sink with another key or other columns to update",
                ),
            }
            Some(position)
        };
        let read = |(index, (subject, fields)): (usize, (&SubjectPattern, _))| {
            let position = reader.at("table_routes", |r| r.at(index, |r| add(fields, r)));
            Some((subject.clone(), position?))
        };
        let routes: Vec<_> = routes.enumerate().map(read).collect();
        let inserted_at = self.rules.fold("RECEIVED_AT");
        (reader.faults.len() == faults_before).then(|| Tables {
            mode: self.mode,
            payload_mode: self.payload_mode,
            inserted_at: Some(inserted_at).filter(|name| columns.position(name).is_none()),
            fields: typed,
            columns,
            tables,
            routes: routes.into_iter().flatten().collect(),
        })
    }

    fn columns(&self, reader: &mut Reader) -> Option<Columns> {
        let mut entries = self.columns.entries();
        for (field, path, name) in [
            (Field::Payload, "payload_column", self.payload_column),
            (Field::Headers, "headers_column", self.headers_column),
        ] {
            if let Some(name) = name.filter(|name| !name.is_empty())
                && let Some(entry) = entries.iter_mut().find(|entry| entry.0 == field)
            {
                *entry = (field, path, name);
            }
        }
        Columns::resolve(&entries, self.fields, &self.rules, reader)
    }

    /// The typed fields, with those of `upsert_key` made required.
    fn keyed_fields(&self, reader: &mut Reader) -> Option<Fields> {
        let mut fields = self.fields.clone();
        let positions = self.upsert_key.iter().map(|name| fields.position(name));
        let is_inexact =
            |at: &usize| matches!(fields[*at].r#type, FieldType::Float | FieldType::Json);
        let problem = match positions.collect::<Option<Vec<_>>>() {
            None => "must hold only names from `fields`",
            Some(key) if has_repeats(&key) => "must not name a field twice",
            Some(key) if key.iter().any(is_inexact) => "must not name a float or json field",
            Some(key) if !key.is_empty() && !self.mode.needs_key() => {
                "must be left out, because this mode refuses a second message with a key"
            }
            Some(key) => {
                key.into_iter().for_each(|at| fields.require(at));
                return Some(fields);
            }
        };
        reader.at("upsert_key", |reader| reader.refuse(problem))
    }

    fn table(
        &self,
        fields: TableFields,
        columns: &Columns,
        reader: &mut Reader,
    ) -> Option<EventTable> {
        let name = self.rules.table("table", fields.table, reader);
        let key_columns = self.key_columns(fields.idempotency, columns, reader)?;
        let update_columns = match fields.update_columns {
            Some(names) => Some(self.update_columns(names, &key_columns, columns, reader)?),
            None => None,
        };
        Some(EventTable {
            name: name?,
            key_source: match self.upsert_key {
                [] => fields.idempotency.source()?,
                _ => KeySource::Fields,
            },
            key_columns,
            update_columns,
        })
    }

    fn key_columns(
        &self,
        idempotency: &IdempotencyConfig,
        columns: &Columns,
        reader: &mut Reader,
    ) -> Option<Vec<Identifier>> {
        const FIELD: &str = "idempotency.columns";
        if !self.upsert_key.is_empty() {
            let problem = "must be left out, because upsert_key is the key";
            reader.require(idempotency.is_default(), "idempotency", problem);
            let names = self.upsert_key.iter();
            return Some(names.map(|name| self.rules.fold(name)).collect());
        }
        let key = self.rules.columns(FIELD, &idempotency.columns, reader)?;
        let is_enough = !key.is_empty() || !self.mode.needs_key();
        reader.require(is_enough, FIELD, "must name a column in this mode");
        if let Some(problem) = problem_with_list(&key, columns) {
            self.rules.object_to(FIELD, problem, reader);
        }
        Some(key)
    }

    fn update_columns(
        &self,
        names: &[String],
        key: &[Identifier],
        columns: &Columns,
        reader: &mut Reader,
    ) -> Option<Vec<Identifier>> {
        let field = self.update_setting;
        let updated = self.rules.columns(field, names, reader)?;
        let is_key = |name| key.iter().any(|column| column.same_column(name));
        if self.mode != WriteMode::Upsert {
            reader.fault(field, "must be left out, because this mode updates no row");
        } else if let Some(problem) = problem_with_list(&updated, columns) {
            reader.fault(field, problem);
        } else if updated.iter().any(is_key) {
            reader.fault(field, "must not name a column of idempotency.columns");
        }
        Some(updated)
    }
}

fn problem_with_list(names: &[Identifier], columns: &Columns) -> Option<&'static str> {
    let fields: Option<Vec<_>> = names.iter().map(|name| columns.position(name)).collect();
    match fields {
        None => Some("must name only columns that the sink writes, as `columns` spells them"),
        Some(fields) => has_repeats(fields).then_some("must not name a column twice"),
    }
}
