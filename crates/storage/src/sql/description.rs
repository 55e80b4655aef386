//! A table as the database describes it.

use crate::table::Identifier;
use crate::table::fields::{FieldType, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    pub columns: Vec<StoredColumn>,
    /// The columns of the primary key and of each unique constraint.
    pub unique_keys: Vec<Vec<String>>,
    /// Why a crash can take committed rows, in words that follow "the table t", as "is UNLOGGED".
    pub non_durable: Option<String>,
    /// Why it would refuse every row, and the fix, in words that follow "the table t".
    pub refusal: Option<String>,
    /// What the driver needs to notice cheaply that the definition has changed.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredColumn {
    pub name: String,
    /// In the database's words.
    pub type_name: String,
    /// The type whose values it stores exactly or refuses. `None` if it may round them.
    pub holds: Option<FieldType>,
    /// It, or a unique key on it, takes different text for equal: it ignores case, accents or
    /// trailing spaces, or looks only at a prefix.
    pub compares_loosely: bool,
    /// It is `NOT NULL`, and no trigger or counter can replace a null that we send.
    pub refuses_null: bool,
    /// A row that leaves it out gets a default, a counter's number or a generated value.
    pub has_default: bool,
}

impl StoredColumn {
    /// From a row that starts with its name and its type.
    pub fn from_row(row: &[Value], holds: fn(&str) -> Option<FieldType>) -> Self {
        let type_name = row[1].to_text().unwrap_or_default();
        Self {
            name: row[0].to_text().unwrap_or_default(),
            holds: holds(&type_name),
            type_name,
            compares_loosely: false,
            refuses_null: false,
            has_default: false,
        }
    }

    /// Whether it stores each value of this type exactly, or else refuses it.
    pub fn holds_every(&self, kind: FieldType) -> bool {
        use FieldType::{Boolean, Decimal, Float, Integer, Text};
        match (self.holds, kind) {
            (
                Some(Decimal { precision, scale }),
                Decimal {
                    precision: digits,
                    scale: decimals,
                },
            ) => scale >= decimals && precision.saturating_sub(scale) >= digits - decimals,
            (Some(Text), _) => kind != Float,
            (Some(Decimal { .. }), Integer) | (Some(Integer), Boolean) => true,
            (held, _) => held == Some(kind),
        }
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

    pub fn column(&self, name: &Identifier) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| name.is(&column.name))
    }
}
