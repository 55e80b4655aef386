//! Text that must never be printed.

use zeroize::Zeroizing;

use super::{Reader, Setting, schema_of_type};
use crate::json::Json;

pub const REDACTED: &str = "********";

/// Prints as stars, and is wiped from memory when dropped.
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
#[debug("{REDACTED}")]
pub struct Secret(Zeroizing<String>);

impl Secret {
    pub fn new(text: String) -> Self {
        Self(Zeroizing::new(text))
    }

    pub fn expose(&self) -> &str {
        &self.0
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
