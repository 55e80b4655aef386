//! Rows as one array for each column, in the column's own type.

use nats_sink_storage::sql::{DbError, StoredColumn};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table};
use tokio_postgres::types::{ToSql, Type};

use crate::postgres::wire::Outgoing;

/// What a connection must know of a table to send it rows.
pub(super) struct Shape {
    pub version: String,
    pub has_children: bool,
    pub slots: Vec<Slot>,
}

/// How a column takes its values.
pub(super) struct Slot {
    name: String,
    /// With its domain, if it has one.
    pub declared: String,
    array: Type,
    /// For a type that is sent as text, and that text does not become by itself.
    cast: String,
    max_chars: Option<usize>,
    is_padded: bool,
}

impl Slot {
    /// `base` is the type beneath the column's domains, as `format_type` spells it.
    pub fn new(column: &StoredColumn, base: &str) -> Self {
        let (name, modifier) = base.split_once('(').unwrap_or((base, ""));
        let is_padded = matches!(name, "character" | "bpchar");
        let is_text = is_padded || matches!(name, "text" | "character varying");
        let array = match name {
            "smallint" => Type::INT2_ARRAY,
            "integer" => Type::INT4_ARRAY,
            "bigint" => Type::INT8_ARRAY,
            "numeric" => Type::NUMERIC_ARRAY,
            "double precision" => Type::FLOAT8_ARRAY,
            "boolean" => Type::BOOL_ARRAY,
            "date" => Type::DATE_ARRAY,
            "json" => Type::JSON_ARRAY,
            "jsonb" => Type::JSONB_ARRAY,
            _ if is_padded => Type::BPCHAR_ARRAY,
            _ if base.ends_with(" with time zone") => Type::TIMESTAMPTZ_ARRAY,
            _ if base.ends_with(" without time zone") => Type::TIMESTAMP_ARRAY,
            _ => Type::TEXT_ARRAY,
        };
        let length = modifier.strip_suffix(')').and_then(|it| it.parse().ok());
        Self {
            name: column.name.clone(),
            declared: column.type_name.clone(),
            cast: if array == Type::TEXT_ARRAY && !is_text {
                format!("::{base}")
            } else {
                String::new()
            },
            array,
            max_chars: length.filter(|_| is_text),
            is_padded,
        }
    }

    /// The server would cut trailing spaces in silence, and names no column for the others.
    fn problem_with(&self, value: &Value) -> Option<&'static str> {
        if let Value::Integer(number) = value {
            let fits = match self.array {
                Type::INT2_ARRAY => i16::try_from(*number).is_ok(),
                Type::INT4_ARRAY => i32::try_from(*number).is_ok(),
                _ => true,
            };
            return (!fits).then_some("a number that is out of range");
        }
        let text = value.as_str()?;
        let is_too_long = |most| text.len() > most && text.chars().count() > most;
        if self.max_chars.is_some_and(is_too_long) {
            return Some("a value that is too long");
        }
        (self.is_padded && text.ends_with(' ')).then_some("trailing spaces that would be lost")
    }
}

impl Shape {
    /// For the column of `table` at this position.
    pub fn slot(&self, table: &Table, at: usize) -> Result<&Slot, DbError> {
        let mut slots = self.slots.iter();
        slots
            .find(|slot| table.columns[at].name.is(&slot.name))
            .ok_or_else(|| DbError::changed(table))
    }
}

/// The parameters of a statement.
pub(super) struct Arrays<'a> {
    /// A select list that gives the rows back.
    pub unnested: String,
    columns: Vec<(Vec<Outgoing<'a>>, Type)>,
}

impl<'a> Arrays<'a> {
    pub fn of(
        shape: &Shape,
        table: &Table,
        positions: impl Iterator<Item = usize>,
        rows: &'a [Row],
    ) -> Result<Self, DbError> {
        let (mut list, mut columns) = (Vec::new(), Vec::new());
        for at in positions {
            let slot = shape.slot(table, at)?;
            if let Some(problem) = rows.iter().find_map(|row| slot.problem_with(&row[at])) {
                let column = &table.columns[at].name;
                return Err(DbError::refused(problem, table, Some(column)));
            }
            let values = rows.iter().map(|row| Outgoing(&row[at]));
            columns.push((values.collect(), slot.array.clone()));
            // In the select list the arrays are read in step, without a copy of each.
            list.push(format!("unnest(${}){}", columns.len(), slot.cast));
        }
        let unnested = list.join(", ");
        Ok(Self { unnested, columns })
    }

    pub fn parameters(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let columns = self.columns.iter();
        columns
            .map(|(values, kind)| (values as _, kind.clone()))
            .collect()
    }
}
