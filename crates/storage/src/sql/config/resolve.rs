//! From a SQL sink's settings to its [`Tables`].

use std::collections::HashMap;

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::has_repeats;
use nats_sink_model::record::{PayloadMode, SubjectPattern};

use super::layout::Layout;
use super::{DEFAULT_TABLE, LayoutFields};
use crate::sql::{
    ColumnNames, Columns, EventTable, Field, IdempotencyConfig, KeySource, KeyStrategy, NameRules,
    Tables, WriteMode,
};
use crate::table::Identifier;

/// The settings that hold for every table of a sink.
pub struct SharedFields<'a> {
    pub rules: NameRules,
    pub only_appends: bool,
    pub mode: WriteMode,
    /// What this sink calls the list of columns to update.
    pub update_setting: &'static str,
    pub columns: &'a ColumnNames,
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
    pub layout: LayoutFields<'a>,
}

impl SharedFields<'_> {
    pub fn resolve<'a>(
        &self,
        default: TableFields<'a>,
        routes: impl ExactSizeIterator<Item = (&'a SubjectPattern, TableFields<'a>)>,
        reader: &mut Reader,
    ) -> Option<Tables> {
        let faults_before = reader.faults.len();
        // Settings that are only there for the routes to inherit describe no table.
        let is_template = default.table == DEFAULT_TABLE && default.layout.needs_own_table();
        let has_default = routes.len() == 0 || !is_template;
        let (mut usual, mut tables, mut positions) = (None, Vec::new(), HashMap::new());
        if has_default {
            let layout = usual.insert(self.layout(default.layout, reader)?);
            tables.push(self.table(default, layout.clone(), reader)?);
            positions.insert(tables[0].name.clone(), (0, default));
        }
        if reader.faults.len() > faults_before {
            // Each route would repeat the faults that it inherits.
            return None;
        }
        let mut add = |fields: TableFields<'a>, reader: &mut Reader| {
            let layout = match &usual {
                Some(usual) if fields.layout == default.layout => usual.clone(),
                _ => self.layout(fields.layout, reader)?,
            };
            let table = self.table(fields, layout, reader)?;
            let entry = positions.entry(table.name.clone());
            let (position, first) = *entry.or_insert((tables.len(), fields));
            match tables.get(position) {
                None => tables.push(table),
                Some(known) => reader.require(
                    *known == table
                        && first.idempotency.payload_field == fields.idempotency.payload_field,
                    "table",
                    "is used elsewhere in this sink with another key, other fields or other columns to update",
                ),
            }
            Some(position)
        };
        let read = |(index, (subject, fields)): (usize, (&SubjectPattern, _))| {
            let position = reader.at("table_routes", |r| r.at(index, |r| add(fields, r)));
            Some((subject.clone(), position?))
        };
        let routes: Vec<_> = routes.enumerate().map(read).collect();
        (reader.faults.len() == faults_before).then(|| Tables {
            mode: self.mode,
            payload_mode: self.payload_mode,
            all_fields: tables.iter().flat_map(|it| it.fields.to_vec()).collect(),
            tables,
            has_default,
            rules: self.rules,
            routes: routes.into_iter().flatten().collect(),
        })
    }

    fn table(
        &self,
        fields: TableFields,
        layout: Layout,
        reader: &mut Reader,
    ) -> Option<EventTable> {
        if self.only_appends {
            self.refuse_updates(fields, reader);
        }
        let columns = &layout.columns;
        let name = self.rules.table("table", fields.table, reader);
        let mut key_columns = self.key_columns(fields, columns, reader)?;
        if layout.reading.rows.is_some() && fields.layout.upsert_key.is_empty() {
            add_row_index(&mut key_columns, columns, reader);
        }
        let update_columns = match fields.update_columns {
            Some(names) => Some(self.update_columns(names, &key_columns, &layout, reader)?),
            None => None,
        };
        let inserted_at = fields.layout.event_columns.is_none();
        let inserted_at = inserted_at.then(|| self.rules.fold("RECEIVED_AT"));
        Some(EventTable {
            name: name?,
            inserted_at: inserted_at.filter(|name| columns.position(name).is_none()),
            columns: layout.columns,
            fields: layout.fields,
            reading: layout.reading,
            missing: fields.layout.missing,
            key_source: match fields.layout.upsert_key {
                [] => fields.idempotency.source()?,
                _ => KeySource::Fields,
            },
            key_columns,
            update_columns,
        })
    }

    fn key_columns(
        &self,
        fields: TableFields,
        columns: &Columns,
        reader: &mut Reader,
    ) -> Option<Vec<Identifier>> {
        const FIELD: &str = "idempotency.columns";
        let (idempotency, layout) = (fields.idempotency, fields.layout);
        if !layout.upsert_key.is_empty() {
            let problem = "must be left out, because upsert_key is the key";
            reader.require(idempotency.is_default(), "idempotency", problem);
            let names = layout.upsert_key.iter();
            return Some(names.map(|name| self.rules.fold(name)).collect());
        }
        let has_place = columns.has(Field::StreamName) && columns.has(Field::StreamSequence);
        if idempotency.is_default() && !has_place {
            return Some(Vec::new());
        }
        let key = self.rules.columns(FIELD, &idempotency.columns, reader)?;
        if idempotency.strategy != KeyStrategy::StreamSequence && !columns.has(Field::MessageId) {
            let problem = "keeps its key in the column message_id, so event_columns must name \
                           that. For a key in a column of your own, use upsert_key";
            reader.fault("idempotency.strategy", problem);
            return None;
        }
        if layout.event_columns.is_some() && key.iter().any(|it| columns.position(it).is_none()) {
            reader.fault(
                FIELD,
                "must name only `fields`, and columns that event_columns keeps",
            );
            return None;
        }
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
        layout: &Layout,
        reader: &mut Reader,
    ) -> Option<Vec<Identifier>> {
        let field = self.update_setting;
        let updated = self.rules.columns(field, names, reader)?;
        let is_key = |name| key.iter().any(|column| column.same_column(name));
        // Only the table knows the columns of "auto".
        let (columns, mut known) = (&layout.columns, updated.clone());
        known.retain(|name| layout.fields.auto().is_none() || columns.position(name).is_some());
        if self.mode != WriteMode::Upsert {
            reader.fault(field, "must be left out, because this mode updates no row");
        } else if let Some(problem) = problem_with_list(&known, columns) {
            reader.fault(field, problem);
        } else if updated.iter().any(is_key) {
            reader.fault(field, "must not name a column of idempotency.columns");
        }
        Some(updated)
    }
}

/// A key that stands for a message stands for one of its rows only with that row's index.
fn add_row_index(key: &mut Vec<Identifier>, columns: &Columns, reader: &mut Reader) {
    match columns.name_of(Field::RowIndex) {
        _ if key.is_empty() => {}
        Some(index) if key.iter().any(|name| name.same_column(index)) => {}
        Some(index) => key.push(index.clone()),
        None => reader.fault(
            "event_columns",
            "must name row_index, which is part of the key",
        ),
    }
}

fn problem_with_list(names: &[Identifier], columns: &Columns) -> Option<&'static str> {
    let fields: Option<Vec<_>> = names.iter().map(|name| columns.position(name)).collect();
    match fields {
        None => Some("must name only columns that the sink writes, as `columns` spells them"),
        Some(fields) => has_repeats(fields).then_some("must not name a column twice"),
    }
}
