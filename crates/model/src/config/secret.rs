//! Text that must never be printed.

use std::fmt;

use zeroize::Zeroizing;

use super::{Reader, Setting, schema_of_type};
use crate::json::Json;

pub const REDACTED: &str = "********";

/// Prints as stars, and is wiped from memory when dropped.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    pub fn new(text: String) -> Self {
        Self(Zeroizing::new(text))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(REDACTED)
    }
}

impl Setting for Secret {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        String::read(value, reader).map(Self::new)
    }

    fn effective(&self) -> Json {
        REDACTED.into()
    }

    fn schema() -> Json {
        schema_of_type("string").with("writeOnly", true)
    }
}
