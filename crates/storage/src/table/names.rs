//! The names of tables and columns.

use std::fmt;

/// A name, which goes into a statement only as the database's dialect quotes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub struct Identifier(String);

impl Identifier {
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Databases ignore case in the names of columns.
    pub fn is(&self, column: &str) -> bool {
        self.0.eq_ignore_ascii_case(column)
    }

    pub fn same_column(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

/// `table` or `schema.table`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub schema: Option<Identifier>,
    pub name: Identifier,
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(formatter, "{schema}.{}", self.name),
            None => self.name.fmt(formatter),
        }
    }
}
