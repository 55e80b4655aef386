//! Kinds of text that many sections share.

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
