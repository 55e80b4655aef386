//! The strict config reader.
//!
//! A section is declared once, with [`section!`](crate::section). That one declaration gives its
//! type, its reader, its effective form and its schema. Reading goes on after a fault, so that a
//! user sees all of them at once, and a fault never quotes a value, so that it cannot show a secret.

mod collections;
mod declare;
mod document;
mod env_name;
mod fields;
mod home;
mod permissions;
mod reader;
mod scalars;
mod secret;
pub mod setting;
mod spelling;
mod text;

pub use collections::{List, Map, Maybe, OneOrMany};
pub use document::{
    ConfigErrors, Document, MAX_CONFIG_BYTES, Outside, Position, System, Unset, escape_references,
    is_yaml_name, to_yaml,
};
pub use env_name::EnvName;
#[doc(hidden)]
pub use fields::{Fields, SectionSchema, doc_text, field_name, read_choice};
pub use home::expand_home;
pub use permissions::FilePermissions;
pub use reader::{Fault, Path, Reader, Step, nearest};
pub use scalars::{Float, Int, PositiveFloat, UNBOUNDED};
pub use secret::{REDACTED, Secret};
pub(crate) use text::is_space;
pub use text::{HeaderName, NonBlank, trim};

use crate::json::Json;

/// A type that a config value can be read into.
pub trait Setting: Sized {
    /// Returns `None` only after reporting a fault.
    fn read(value: &Json, reader: &mut Reader) -> Option<Self>;

    /// The value as `show-effective-config` prints it.
    fn effective(&self) -> Json;

    /// Its JSON Schema, from which the reference page is generated too.
    fn schema() -> Json;

    /// What a field with no default holds when its key is absent. `None` makes the key required.
    fn absent() -> Option<Self> {
        None
    }

    /// Reads a value that stands alone, such as a section in a test.
    fn from_json(text: &str) -> Result<Self, ConfigErrors> {
        let document = Document::parse("config", text.as_bytes())?;
        document.read().map(|(value, _warnings)| value)
    }
}

/// The default of an optional field.
pub const NULL: Json = Json::Null;
/// The default of a list field.
pub const EMPTY_LIST: Json = Json::Array(Vec::new());

/// The default of a map field, or of a section whose fields all have defaults.
pub fn empty_object() -> Json {
    Json::Object(crate::json::Object::new())
}

/// `{"type": name}`, the start of most schemas.
pub fn schema_of_type(name: &str) -> Json {
    Json::object([("type", name.into())])
}

/// The schema of a value that may take any of these forms.
pub fn any_of<const N: usize>(forms: [Json; N]) -> Json {
    Json::object([("anyOf", Json::array(forms))])
}

#[cfg(test)]
mod tests;
