//! The names of tables and columns.

use std::fmt;

use nats_sink_model::config::Reader;

use nats_sink_model::config::setting::Shape;

/// A name, which goes into a statement only as a [`Dialect`](super::Dialect) quotes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

impl fmt::Display for Identifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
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

/// The case in which a database keeps a name that is not quoted.
#[derive(Clone, Copy, Debug)]
pub enum Case {
    AsWritten,
    Upper,
    Lower,
}

/// How one database spells names.
#[derive(Clone, Copy, Debug)]
pub struct NameRules {
    pub shape: Shape,
    pub case: Case,
    /// Columns that can't work are a warning and no fault, because nats-sinks accepts them.
    pub lenient: bool,
}

impl NameRules {
    pub fn table(&self, field: &str, text: &str, reader: &mut Reader) -> Option<TableName> {
        let name = self.qualified(text);
        if name.is_none() {
            let shape = self.shape;
            reader.fault(
                field,
                format!("must be table or schema.table, each being {shape}"),
            );
        }
        name
    }

    pub fn column(&self, field: &str, text: &str, reader: &mut Reader) -> Option<Identifier> {
        let problem = || format!("must be a column name: {}", self.shape);
        match self.qualified(text) {
            Some(TableName { schema: None, name }) => Some(name),
            Some(dotted) if self.lenient => {
                reader.warn(field, problem());
                Some(Identifier(dotted.to_string()))
            }
            _ => {
                reader.fault(field, problem());
                None
            }
        }
    }

    pub fn columns(
        &self,
        field: &str,
        texts: &[String],
        reader: &mut Reader,
    ) -> Option<Vec<Identifier>> {
        let read = |text: &String| self.column(field, text, reader);
        texts.iter().map(read).collect()
    }

    /// Reports columns that can't work.
    pub fn object_to(&self, field: &str, message: impl Into<String>, reader: &mut Reader) {
        match self.lenient {
            true => reader.warn(field, message),
            false => reader.fault(field, message),
        }
    }

    fn qualified(&self, text: &str) -> Option<TableName> {
        let (schema, name) = match text.split_once('.') {
            Some((schema, name)) => (Some(self.identifier(schema)?), name),
            None => (None, text),
        };
        let name = self.identifier(name)?;
        Some(TableName { schema, name })
    }

    fn identifier(&self, text: &str) -> Option<Identifier> {
        self.shape.fits(text).then(|| self.fold(text))
    }

    pub fn fold(&self, text: &str) -> Identifier {
        Identifier(match self.case {
            Case::AsWritten => text.to_owned(),
            Case::Upper => text.to_ascii_uppercase(),
            Case::Lower => text.to_ascii_lowercase(),
        })
    }
}
