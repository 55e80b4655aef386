//! The settings that end in `_env`.

use super::setting::read_text;
use super::{REDACTED, Reader, Secret, Setting};
use crate::json::Json;

/// The name of an environment variable that holds a secret. Reading a config never reads it.
/// Written as `${file:PATH}`, it holds the secret itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EnvName(Source);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    Variable(String),
    /// A name that `${NAME}` gave, which by a common slip is the secret itself.
    HiddenVariable(Secret),
    File(Secret),
}

impl EnvName {
    pub fn new(text: &str) -> Result<Self, String> {
        Ok(Self(Source::Variable(text.to_owned())))
    }

    /// Reads a name that must pass `rule`.
    pub fn read_by(
        value: &Json,
        reader: &mut Reader,
        rule: impl FnOnce(&str) -> Result<String, String>,
    ) -> Option<Self> {
        if reader.is_from_file() {
            return Secret::read(value, reader).map(Source::File).map(Self);
        }
        let name = read_text(value, reader, rule)?;
        Some(Self(if reader.is_from_outside() {
            Source::HiddenVariable(Secret::new(name))
        } else {
            Source::Variable(name)
        }))
    }

    /// The name, or stars where it may not be shown.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Source::Variable(name) => name,
            _ => REDACTED,
        }
    }

    /// The variable's value. `field` is the config path that names the variable, for the error.
    pub fn secret(&self, field: &str) -> Result<Secret, String> {
        let name = match &self.0 {
            Source::Variable(name) => name.as_str(),
            Source::HiddenVariable(name) => name.expose(),
            Source::File(secret) => return Ok(secret.clone()),
        };
        let problem = match std::env::var(name) {
            Ok(value) if !value.is_empty() => return Ok(Secret::new(value)),
            Ok(_) => "is empty",
            Err(std::env::VarError::NotPresent) => "is not set",
            Err(std::env::VarError::NotUnicode(_)) => "is not UTF-8",
        };
        // People paste the secret itself where its name belongs, so show only what looks like a name.
        let is_conventional = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        Err(match self.0 {
            Source::HiddenVariable(_) => format!(
                "the environment variable that {field} names {problem}; if ${{NAME}} there is \
                 the secret, write only NAME"
            ),
            _ if name.bytes().all(is_conventional) => {
                format!("the environment variable {name}, which {field} names, {problem}")
            }
            _ => format!("the environment variable that {field} names {problem}"),
        })
    }
}

impl Setting for EnvName {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        Self::read_by(value, reader, |text| Ok(text.to_owned()))
    }

    fn effective(&self) -> Json {
        self.as_str().into()
    }

    fn schema() -> Json {
        String::schema()
    }
}
