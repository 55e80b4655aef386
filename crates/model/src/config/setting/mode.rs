//! Fields that belong to one value of another field.

use std::fmt::Display;

use crate::config::Reader;

/// A field that chooses between ways of working, and what it is set to.
pub struct Mode<M> {
    field: &'static str,
    chosen: M,
}

impl<M: Copy + Display + PartialEq> Mode<M> {
    pub fn new(field: &'static str, chosen: M) -> Self {
        Self { field, chosen }
    }

    /// `field` may be given in `mode`, and in no other.
    pub fn allows<T>(&self, mode: M, field: &str, value: &Option<T>, reader: &mut Reader) {
        if value.is_some() && self.chosen != mode {
            reader.fault(field, format!("needs {} \"{mode}\"", self.field));
        }
    }

    /// `field` must be given in `mode`, and in no other.
    pub fn requires<T>(&self, mode: M, field: &str, value: &Option<T>, reader: &mut Reader) {
        self.allows(mode, field, value, reader);
        if value.is_none() && self.chosen == mode {
            reader.fault(field, format!("is required with {} \"{mode}\"", self.field));
        }
    }
}
