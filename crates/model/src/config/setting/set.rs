//! Values that must not repeat.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use derive_more::Deref;

use crate::config::{EMPTY_LIST, List, Reader, Setting};
use crate::json::Json;

/// A list of up to `MAX` different items, in the order written. Null stands for none.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct Set<T, const MAX: usize = { usize::MAX }>(List<T, 0, MAX>);

impl<T: Setting + Eq + Hash, const MAX: usize> Setting for Set<T, MAX> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let none = EMPTY_LIST;
        let items = List::read(if value.is_null() { &none } else { value }, reader)?;
        if has_repeats(items.iter()) {
            reader.refuse("must not hold the same item twice")
        } else {
            Some(Self(items))
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Option::<List<T, 0, MAX>>::schema()
    }
}

pub fn has_repeats<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    !items.into_iter().all(|item| seen.insert(item))
}

/// Reports each field whose value an earlier field has too.
pub fn require_distinct<'a, T: Eq + Hash>(
    fields: impl IntoIterator<Item = (&'a str, T)>,
    reader: &mut Reader,
) {
    let mut owners = HashMap::new();
    for (field, value) in fields {
        let owner = *owners.entry(value).or_insert(field);
        if owner != field {
            reader.fault(field, format!("must differ from {owner}"));
        }
    }
}
