//! The names of tables and columns.

use std::fmt;
use std::hash::{Hash, Hasher};

/// A name, which goes into a statement only as the database's dialect quotes it.
#[derive(Clone, Debug, Eq, derive_more::Display)]
#[display("{name}")]
pub struct Identifier {
    name: String,
    /// The config's spelling, if it was folded to another. It counts where only it exists.
    written: Option<String>,
}

impl PartialEq for Identifier {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for Identifier {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Identifier {
    pub fn new(name: impl Into<String>) -> Self {
        let (name, written) = (name.into(), None);
        Self { name, written }
    }

    /// `name` is what a database makes of `written` without quotes.
    pub fn folded(name: String, written: &str) -> Self {
        let written = (name != written).then(|| written.to_owned());
        Self { name, written }
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// The names under which to look for it, the better first.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.as_str()].into_iter().chain(self.written.as_deref())
    }

    /// Databases ignore case in the names of columns.
    pub fn is(&self, column: &str) -> bool {
        self.spellings().any(|it| it.eq_ignore_ascii_case(column))
    }

    pub fn same_column(&self, other: &Self) -> bool {
        self.is(&other.name)
    }
}

/// `table` or `schema.table`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub schema: Option<Identifier>,
    pub name: Identifier,
}

impl TableName {
    /// The names under which to look for it, the better first.
    pub fn spellings(&self) -> Vec<Self> {
        let schemas = match &self.schema {
            Some(schema) => Vec::from_iter(schema.spellings().map(Some)),
            None => vec![None],
        };
        let in_schema = |schema: Option<&str>| {
            Vec::from_iter(self.name.spellings().map(|name| Self {
                schema: schema.map(Identifier::new),
                name: Identifier::new(name),
            }))
        };
        schemas.into_iter().flat_map(in_schema).collect()
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(formatter, "{schema}.{}", self.name),
            None => self.name.fmt(formatter),
        }
    }
}
