//! A table as the database describes it.

use std::borrow::Cow;

use super::{Capacity, DbError};
use crate::table::fields::{FieldType, Value};
use crate::table::{Column, Identifier, Role, Row, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub columns: Vec<StoredColumn>,
    /// The columns of the primary key and of each unique constraint.
    pub unique_keys: Vec<Vec<String>>,
    /// Why a crash can take committed rows, in words that follow "the table t", as "is UNLOGGED".
    pub non_durable: Option<String>,
    /// Why it would refuse every row, and the fix, in words that follow "the table t".
    pub refusal: Option<String>,
    /// It shows no keys, and need not show a row that it has taken.
    pub is_view: bool,
    /// What the driver needs to notice cheaply that the definition has changed.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredColumn {
    pub name: String,
    /// In the database's words.
    pub type_name: String,
    /// The values that it stores exactly, or for a list those of its items.
    pub capacity: Capacity,
    /// The type of field that fills it best. With `None`, only text can spell all its values.
    pub holds: Option<FieldType>,
    /// It, or a unique key on it, takes different text for equal: it ignores case, accents or
    /// trailing spaces, or looks only at a prefix.
    pub compares_loosely: bool,
    /// It is `NOT NULL`, and no trigger or counter can replace a null that we send.
    pub refuses_null: bool,
    /// Its type has no value that `""` spells, which its capacity does not show.
    pub refuses_empty_text: bool,
    /// A row that leaves it out gets a default, a counter's number or a generated value.
    pub has_default: bool,
    /// Its default is no constant, but the time, a random value or the like.
    pub default_varies: bool,
    /// The database computes it, and takes no value for it.
    pub is_generated: bool,
    /// Its default is the next number of a counter, so an update must not ask for it again.
    pub is_counter: bool,
    /// It holds a list of values of the type `holds`.
    pub is_list: bool,
    /// It is a list or a map that cannot be null, and is empty instead.
    pub is_empty_for_null: bool,
    /// It is text, and yet takes bytes as they are, not as base64.
    pub keeps_raw_bytes: bool,
}

impl StoredColumn {
    pub fn new(name: String, type_name: String, capacity: Capacity) -> Self {
        Self {
            name,
            type_name,
            holds: capacity.field_type(),
            capacity,
            compares_loosely: false,
            refuses_null: false,
            refuses_empty_text: false,
            has_default: false,
            default_varies: false,
            is_generated: false,
            is_counter: false,
            is_list: false,
            is_empty_for_null: false,
            keeps_raw_bytes: false,
        }
    }

    /// From a row that starts with its name and its type.
    pub fn from_row(row: &[Value], capacity: impl FnOnce(&str) -> Capacity) -> Self {
        let type_name = row[1].to_text().unwrap_or_default();
        let capacity = capacity(&type_name);
        Self::new(row[0].to_text().unwrap_or_default(), type_name, capacity)
    }

    /// Whether a default, as the catalog spells it, calls a function or names the time.
    pub fn is_varying(default: &str) -> bool {
        let outside_quotes = String::from_iter(default.split('\'').step_by(2)).to_lowercase();
        // The brackets of a cast or of a type's size are no call.
        let expression = outside_quotes.split("::").next().unwrap_or_default();
        let expression = expression
            .trim_start_matches("cast(")
            .trim_start_matches('(');
        let expression = expression.split(" as ").next().unwrap_or_default();
        let marks = ["(", "current_", "localtime", "sysdate", "systimestamp"];
        marks.iter().any(|mark| expression.contains(mark))
    }

    /// The type of the field that fills it best, and whether that is a list.
    pub fn best_field(&self) -> (FieldType, bool) {
        (self.holds.unwrap_or(FieldType::Text), self.is_list)
    }

    /// False if it would refuse most values of `column`, so that the table is at fault.
    pub fn suits(&self, column: &Column) -> bool {
        use Capacity::{Any, Json, Other, Set, Text};
        match (self.is_list, column.is_list) {
            _ if column.role == Role::LoadTime => true,
            (true, false) if !column.is_field() => false,
            (true, false) => matches!(column.kind, FieldType::Text | FieldType::Json),
            (false, true) => matches!(self.capacity, Any | Text { .. } | Json | Set(_) | Other),
            _ if column.is_field() => self.capacity.takes_some(column.kind),
            _ => self.capacity.takes_usual(column.kind),
        }
    }

    /// How many digits a number in it can have before and after the point, if it is exact.
    pub fn digits(&self) -> Option<(i64, i64)> {
        match self.capacity {
            _ if self.is_list => None,
            Capacity::Integer { max, .. } => Some((i64::from(max.ilog10()) + 1, 0)),
            Capacity::Decimal { whole, scale, .. } => Some((whole, scale)),
            _ => None,
        }
    }

    /// The largest integer that it takes, if that is less than 64 bits hold.
    pub fn largest_integer(&self) -> Option<i64> {
        let largest = match self.capacity {
            Capacity::Integer { max, .. } => max.try_into().ok()?,
            Capacity::Decimal { whole, .. } => 10_i64.checked_pow(whole.try_into().ok()?)? - 1,
            _ => return None,
        };
        (largest < i64::MAX).then_some(largest)
    }
}

impl Description {
    /// `keys` are rows of a unique key's name and one of its columns, sorted by the former. A
    /// table without columns does not exist.
    pub fn of(columns: Vec<StoredColumn>, keys: &[Vec<Value>]) -> Option<Self> {
        let column = |row: &Vec<Value>| row[1].to_text().unwrap_or_default();
        let keys = keys.chunk_by(|left, right| left[0] == right[0]);
        (!columns.is_empty()).then(|| Self {
            columns,
            unique_keys: keys.map(|key| key.iter().map(column).collect()).collect(),
            ..Self::default()
        })
    }

    /// The catalog does not show which defaults the tables under a view have.
    #[must_use]
    pub fn of_a_view(mut self) -> Self {
        for column in &mut self.columns {
            (column.has_default, column.default_varies) = (true, true);
        }
        self.is_view = true;
        self
    }

    /// The column with the folded name, else with the name as written, else in any other case.
    pub fn column(&self, name: &Identifier) -> Option<&StoredColumn> {
        let spelt = |spelling: &str| self.columns.iter().find(|it| it.name == spelling);
        let exact = name.spellings().find_map(spelt);
        exact.or_else(|| self.columns.iter().find(|column| name.is(&column.name)))
    }

    /// The name that the database has for a column, or the config's if it has no such column.
    pub fn real_name(&self, name: &Identifier) -> Identifier {
        let stored = self.column(name);
        stored.map_or_else(|| name.clone(), |it| Identifier::new(&it.name))
    }

    /// The stored column for the one of `table` at this position.
    pub fn column_at(&self, table: &Table, at: usize) -> Result<&StoredColumn, DbError> {
        let stored = self.column(&table.columns[at].name);
        stored.ok_or_else(|| DbError::changed(table))
    }

    /// `rows`, with the values at these positions in the types of their columns. Fails for a value
    /// that its column would change. Most batches need no change, and are not copied.
    pub fn fitted<'a>(
        &self,
        table: &Table,
        positions: impl IntoIterator<Item = usize>,
        rows: &'a [Row],
    ) -> Result<Cow<'a, [Row]>, DbError> {
        let column = |at: usize| Ok((at, self.column_at(table, at)?, &table.columns[at]));
        let columns: Result<Vec<_>, DbError> = positions.into_iter().map(column).collect();
        let (columns, mut fitted) = (columns?, Cow::Borrowed(rows));
        // Row by row, because a large batch does not stay in the processor's cache.
        for (index, row) in rows.iter().enumerate() {
            for &(at, stored, column) in &columns {
                match stored.fit(&row[at]) {
                    Ok(Cow::Borrowed(_)) => {}
                    Ok(Cow::Owned(value)) => Row::make_mut(&mut fitted.to_mut()[index])[at] = value,
                    Err(_) if column.role == Role::LoadTime => {}
                    Err(problem) => {
                        return Err(DbError::refused(problem, table, Some(&column.name)));
                    }
                }
            }
        }
        Ok(fitted)
    }

    /// Rows that were read, which have these `columns` of `table`, in the types of those.
    pub fn respelt(
        &self,
        table: &Table,
        columns: &[usize],
        mut found: Vec<Vec<Value>>,
    ) -> Result<Vec<Vec<Value>>, DbError> {
        for (index, at) in columns.iter().enumerate() {
            let stored = self.column_at(table, *at)?;
            for row in &mut found {
                let value = std::mem::replace(&mut row[index], Value::Null);
                row[index] = stored.respell(&table.columns[*at], value);
            }
        }
        Ok(found)
    }
}
