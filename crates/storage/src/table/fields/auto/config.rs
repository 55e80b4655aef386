//! The entry `"auto"` of a sink's `fields`.

use nats_sink_model::config::{EMPTY_LIST, Int, Reader, Setting, any_of, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::{json_object, section};

const WORD: &str = "auto";

section! {
    /// Fills a table's other columns from the payload's top-level keys of the same name. The word
    /// `"auto"` stands for this with its defaults.
    pub struct AutoConfig {
        /// Keys that are not stored, and columns that are left alone.
        except: Vec<String> = EMPTY_LIST,
        /// No column is added to a table that has this many.
        max_columns: Int<1, 500> = 190,
        /// Must be true for a payload that `encryption` encrypts. Its values are then read from the
        /// plaintext, and stored unencrypted.
        in_clear: bool = false,
    }
}

section! {
    /// `"auto"` with settings.
    struct Spelt {
        /// Stands alone in its entry, in place of a field.
        auto: AutoConfig,
    }
}

impl AutoConfig {
    /// Whether an entry of `fields` is meant as `"auto"` or `{"auto": {…}}`.
    pub(in crate::table::fields) fn is_entry(entry: &Json) -> bool {
        let is_word = |text: &str| text.trim().eq_ignore_ascii_case(WORD);
        entry.as_str().is_some_and(is_word) || entry.get(WORD).is_some()
    }

    pub(in crate::table::fields) fn read_entry(entry: &Json, reader: &mut Reader) -> Option<Self> {
        match entry {
            Json::String(_) => Self::read(&empty_object(), reader),
            _ => Spelt::read(entry, reader).map(|spelt| spelt.auto),
        }
    }

    pub(in crate::table::fields) fn effective_entry(&self) -> Json {
        Spelt { auto: self.clone() }.effective()
    }

    pub(in crate::table::fields) fn entry_schema() -> Json {
        let word = json_object! { "enum": Json::array([WORD]) };
        any_of([word, Spelt::schema()])
    }
}
