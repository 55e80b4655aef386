//! How a database spells the names in a config.

use nats_sink_model::config::Reader;

use crate::table::{Identifier, TableName};

/// The case in which a database keeps a name that is not quoted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Case {
    AsWritten,
    Upper,
    Lower,
    /// As written, but a name without a small letter, as our defaults are, goes to lower case.
    LowerIfCapitals,
}

/// How long a name may be.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum Length {
    #[display("{_0} bytes")]
    Bytes(usize),
    #[display("{_0} characters")]
    Chars(usize),
}

/// How one database spells names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NameRules {
    pub longest: Length,
    /// False where a name cannot hold a double quote, even an escaped one.
    pub takes_quotes: bool,
    pub case: Case,
    /// Columns that can't work are a warning and no fault, because nats-sinks accepts them.
    pub lenient: bool,
}

impl NameRules {
    pub fn table(&self, field: &str, text: &str, reader: &mut Reader) -> Option<TableName> {
        let name = self.qualified(text);
        if name.is_none() {
            let shape = self.shape();
            reader.fault(
                field,
                format!("must be table or schema.table, each being {shape}"),
            );
        }
        name
    }

    pub fn column(&self, field: &str, text: &str, reader: &mut Reader) -> Option<Identifier> {
        let problem = || format!("must be a column name: {}", self.shape());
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

    fn shape(&self) -> String {
        let quotes = if self.takes_quotes {
            ""
        } else {
            "double quotes, "
        };
        format!(
            "1 to {} without dots, {quotes}control characters or spaces at either end",
            self.longest
        )
    }

    fn identifier(&self, text: &str) -> Option<Identifier> {
        let name = self.fold(text);
        let is_short = match self.longest {
            Length::Bytes(most) => name.spellings().all(|it| it.len() <= most),
            Length::Chars(most) => text.chars().count() <= most,
        };
        let is_barred =
            |it: char| it.is_control() || it == '.' || (it == '"' && !self.takes_quotes);
        let is_plain = !text.is_empty() && text.trim() == text && !text.contains(is_barred);
        (is_short && is_plain).then_some(name)
    }

    /// Whether a column can be made for a field of this name, and is found by it afterwards.
    pub(super) fn can_create(&self, name: &str) -> bool {
        let is_found = self.fold(name).as_str().to_lowercase() == name.to_lowercase();
        is_found && (self.takes_quotes || !name.contains('"'))
    }

    /// The name that `auto_create` gives. It remembers how it was written.
    pub fn fold(&self, text: &str) -> Identifier {
        // Oracle leaves a letter alone whose capital is two, such as `ß`.
        let capital = |letter: char| match letter.to_uppercase() {
            mut capitals if capitals.len() == 1 => capitals.next().unwrap_or(letter),
            _ => letter,
        };
        let folded = match self.case {
            Case::AsWritten => text.to_owned(),
            Case::LowerIfCapitals if text.contains(char::is_lowercase) => text.to_owned(),
            Case::Upper => text.chars().map(capital).collect(),
            Case::Lower | Case::LowerIfCapitals => text.to_ascii_lowercase(),
        };
        Identifier::folded(folded, text)
    }
}
