//! Lenient ways to write a list.

use std::ops::Deref;

use nats_sink_model::config::{EMPTY_LIST, Reader, Setting};
use nats_sink_model::json::Json;

/// A list for which null stands for no items.
#[derive(Clone, Debug, PartialEq)]
pub struct OrEmpty<L>(L);

impl<L> Deref for OrEmpty<L> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.0
    }
}

impl<L: Setting> Setting for OrEmpty<L> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Null => L::read(&EMPTY_LIST, reader).map(Self),
            _ => L::read(value, reader).map(Self),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Option::<L>::schema()
    }
}
