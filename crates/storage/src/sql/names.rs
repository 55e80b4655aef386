//! How a database spells the names in a config.

use nats_sink_model::config::Reader;
use nats_sink_model::config::setting::Shape;

use crate::table::{Identifier, TableName};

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
                Some(Identifier::new(dotted.to_string()))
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
        if self.lenient {
            reader.warn(field, message);
        } else {
            reader.fault(field, message);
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
        Identifier::new(match self.case {
            Case::AsWritten => text.to_owned(),
            Case::Upper => text.to_ascii_uppercase(),
            Case::Lower => text.to_ascii_lowercase(),
        })
    }
}
