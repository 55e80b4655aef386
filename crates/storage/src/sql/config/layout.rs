//! The columns of one table, and what fills them.

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::has_repeats;

use super::SharedFields;
use super::appends::ALWAYS_KEPT;
use crate::changes::{ChangeFormat, Reading};
use crate::sql::{Columns, Field, Missing, join};
use crate::table::fields::{ElementPath, Fields};

/// The settings that decide a table's columns.
#[derive(Clone, Copy, PartialEq)]
pub struct LayoutFields<'a> {
    /// The settings of the event columns that are kept. `None` is all.
    pub event_columns: Option<&'a [String]>,
    pub fields: &'a Fields,
    pub upsert_key: &'a [String],
    pub missing: Missing,
    pub changes: ChangeFormat,
    pub deleted_column: Option<&'a str>,
    pub rows: Option<&'a ElementPath>,
}

#[derive(Clone)]
pub(super) struct Layout {
    pub columns: Columns,
    pub fields: Fields,
    pub reading: Reading,
}

impl SharedFields<'_> {
    pub(super) fn layout(&self, layout: LayoutFields<'_>, reader: &mut Reader) -> Option<Layout> {
        let mut columns = self.columns(layout, reader)?;
        let fields = self.keyed_fields(layout, reader)?;
        for part in fields.awaited() {
            if columns.position(&self.rules.fold(&part.name)).is_some() {
                let problem = format!("must not name {}, which is an event column", part.name);
                reader.fault("upsert_key", problem);
            }
        }
        columns.follow(&fields, &self.rules);
        layout.check_changes(&fields, self.mode, reader);
        layout.check_rows(&fields, self.has_index_in_key(layout), reader);
        if let Some(name) = self.deleted_column(&layout) {
            columns = columns.with_deleted(name, &self.rules, reader)?;
        }
        let reading = Reading {
            changes: layout.changes,
            rows: layout.rows.cloned(),
            only_appends: self.only_appends,
        };
        Some(Layout {
            columns,
            fields,
            reading,
        })
    }

    /// Whether this name in `upsert_key` means the column `row_index`.
    fn is_row_index(&self, layout: LayoutFields<'_>, name: &str) -> bool {
        layout.rows.is_some()
            && layout.fields.position(name).is_none()
            && name.eq_ignore_ascii_case(&self.columns.row_index)
    }

    fn has_index_in_key(&self, layout: LayoutFields<'_>) -> bool {
        layout
            .upsert_key
            .iter()
            .any(|name| self.is_row_index(layout, name))
    }

    fn columns(&self, layout: LayoutFields<'_>, reader: &mut Reader) -> Option<Columns> {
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
        let mut kept = layout.kept_fields(reader)?;
        if self.only_appends {
            kept.extend(ALWAYS_KEPT);
        }
        let has_place = kept.contains(&Field::StreamName) && kept.contains(&Field::StreamSequence);
        let is_keyed_by_message = layout.upsert_key.is_empty() && has_place;
        if layout.rows.is_none() {
            kept.retain(|field| *field != Field::RowIndex);
        } else if is_keyed_by_message || self.has_index_in_key(layout) {
            kept.push(Field::RowIndex);
        }
        entries.retain(|(field, ..)| kept.contains(field));
        Columns::resolve(&entries, layout.fields, &self.rules, reader)
    }

    /// The typed fields, with those of `upsert_key` made required.
    fn keyed_fields(&self, layout: LayoutFields<'_>, reader: &mut Reader) -> Option<Fields> {
        let mut fields = layout.fields.clone();
        if layout.rows.is_none() {
            fields.refuse_elements(reader);
        } else {
            fields.follow_elements();
        }
        if layout.changes != ChangeFormat::Kv {
            fields.refuse_kv_key(reader);
        }
        let names = layout
            .upsert_key
            .iter()
            .filter(|name| !self.is_row_index(layout, name));
        let positions = names.map(|name| fields.position_for_key(name));
        let problem = match positions.collect::<Option<Vec<_>>>() {
            None => "must hold only names from `fields`",
            Some(key) if has_repeats(&key) => "must not name a field twice",
            Some(_) if !layout.upsert_key.is_empty() && !self.mode.needs_key() => {
                "must be left out, because this mode refuses a second message with a key"
            }
            Some(key) => match fields.make_key(&key) {
                Ok(()) => return Some(fields),
                Err(problem) => problem,
            },
        };
        reader.at("upsert_key", |reader| reader.refuse(problem))
    }
}

impl LayoutFields<'_> {
    pub(super) fn deleted_column(&self) -> Option<&str> {
        self.deleted_column.filter(|name| !name.is_empty())
    }

    /// Whether these settings cannot be meant for the event table of nats-sinks.
    pub(super) fn needs_own_table(&self) -> bool {
        let has_no_column =
            self.event_columns.is_some_and(<[_]>::is_empty) && self.fields.gives_no_column();
        self.changes != ChangeFormat::None || has_no_column
    }

    fn kept_fields(&self, reader: &mut Reader) -> Option<Vec<Field>> {
        let Some(names) = self.event_columns else {
            return Some(Field::ALL.to_vec());
        };
        let named = |name: &String| {
            let mut fields = Field::ALL.iter().copied();
            fields.find(|field| field.setting().eq_ignore_ascii_case(name.trim()))
        };
        let problem = match names.iter().map(named).collect::<Option<Vec<_>>>() {
            None => {
                let known = join(Field::ALL, ", ", |field| field.setting().to_owned());
                format!("must hold only names of settings under `columns`: {known}")
            }
            Some(kept) if kept.is_empty() && self.fields.gives_no_column() => {
                "must not be empty without `fields`, because a row would have no column".into()
            }
            Some(kept) => return Some(kept),
        };
        reader.at("event_columns", |reader| reader.refuse(problem))
    }
}
