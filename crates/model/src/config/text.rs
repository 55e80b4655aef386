//! Kinds of text that many sections share.

use super::Secret;

/// White space as nats-sinks sees it, which includes the four ASCII separators.
pub(crate) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Trims as nats-sinks does.
pub fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

crate::text! {
    /// Trimmed, and not empty.
    pub struct NonBlank = |text| match trim(text) {
        "" => Err("must not be blank".into()),
        text => Ok(text.to_owned()),
    }
}

crate::text! {
    /// The name of a message header: trimmed, not empty, and on one line.
    pub struct HeaderName = |text| match trim(text) {
        name if name.is_empty() || name.contains(['\r', '\n']) => {
            Err("must be a header name: not blank, and with no line break".into())
        }
        name => Ok(name.to_owned()),
    }
}

crate::text! {
    /// The name of an environment variable that holds a secret. Reading a config never reads it.
    pub struct EnvName = |text| Ok(text.to_owned())
}

impl EnvName {
    /// The variable's value. `field` is the config path that names the variable, for the error.
    pub fn secret(&self, field: &str) -> Result<Secret, String> {
        let problem = match std::env::var(self.as_str()) {
            Ok(value) if !value.is_empty() => return Ok(Secret::new(value)),
            Ok(_) => "is empty",
            Err(std::env::VarError::NotPresent) => "is not set",
            Err(std::env::VarError::NotUnicode(_)) => "is not UTF-8",
        };
        // People paste the secret itself where its name belongs, so show only what looks like a name.
        let is_conventional = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        Err(if self.bytes().all(is_conventional) {
            format!("the environment variable {self}, which {field} names, {problem}")
        } else {
            format!("the environment variable that {field} names {problem}")
        })
    }
}
