//! Finds the values at many paths in one pass over a payload, without building a tree.

use std::borrow::Cow;

use nats_sink_model::json::{self, Json};
use nats_sink_model::record::Record;

use super::{JsonPath, JsonSlice, Step, lenient};

/// Why a payload gives no values. It prints as a clause that quotes nothing.
#[derive(Debug, derive_more::Display)]
pub enum Unreadable {
    #[display("the payload is encrypted")]
    Encrypted,
    #[display("the payload is not JSON: {_0}")]
    NotJson(String),
    /// The value for this slot is ambiguous.
    #[display("a key of its path is repeated with different values")]
    Repeated { slot: usize },
    #[display("the value before a [*] is not a list")]
    NotAList,
    #[display("a row's value is not a JSON object")]
    NotAnObject,
    /// Both stand for the field of this slot.
    #[display("two keys stand for this column, with different values")]
    TwoKeys { slot: usize },
}

/// The paths as a tree: this node stands for one value, and its children for values inside it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scanner {
    slots: Vec<usize>,
    children: Vec<(Step, Scanner)>,
}

impl Scanner {
    /// With a slot for each path, in their order.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a JsonPath>) -> Self {
        let mut scanner = Self::default();
        for (slot, path) in paths.into_iter().enumerate() {
            scanner.add(path, slot);
        }
        scanner
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.children.is_empty()
    }

    /// Asks for the value at `path` to be put in `slot`.
    pub fn add(&mut self, path: &JsonPath, slot: usize) {
        let mut node = self;
        for step in &path.0 {
            let known = node.children.iter().position(|(other, _)| other == step);
            let position = known.unwrap_or_else(|| {
                node.children.push((step.clone(), Self::default()));
                node.children.len() - 1
            });
            node = &mut node.children[position].1;
        }
        node.slots.push(slot);
    }

    /// Fills in the JSON text of each value that the record's payload has.
    pub fn scan<'a>(
        &self,
        record: &'a Record,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        if self.is_empty() {
            return Ok(());
        }
        self.scan_slice(JsonSlice::of_body(record)?, found)
    }

    /// The same for the values inside `root`.
    pub(super) fn scan_slice<'a>(
        &self,
        root: JsonSlice<'a>,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        if root.is_odd {
            return self.walk_leniently(root.text(), found);
        }
        self.walk(root, found);
        Ok(())
    }

    /// The same, and in that pass shows `other` each member whose whole value no path names.
    pub(super) fn scan_members<'a>(
        &self,
        object: JsonSlice<'a>,
        found: &mut [Option<&'a str>],
        mut other: impl FnMut(Cow<'a, str>, &'a str),
    ) -> Result<(), Unreadable> {
        let text = object.text();
        if text == "null" {
            return self.walk_leniently(text, found);
        } else if !text.starts_with('{') {
            return Err(Unreadable::NotAnObject);
        }
        for (key, value) in object.members() {
            let child = self.member(&key);
            if let Some(child) = child.filter(|_| !object.is_odd) {
                child.walk(object.part(value), found);
            }
            if child.is_none_or(|child| child.slots.is_empty()) {
                other(key, value);
            }
        }
        if object.is_odd {
            return self.walk_leniently(text, found);
        }
        self.fill(text, found);
        Ok(())
    }

    /// Empties its own slots.
    pub(super) fn clear(&self, found: &mut [Option<&str>]) {
        for slot in &self.slots {
            found[*slot] = None;
        }
        for (_, child) in &self.children {
            child.clear(found);
        }
    }

    /// A repeated key is harmless as long as each occurrence gives the same wanted values.
    fn walk_leniently<'a>(
        &self,
        value: &'a str,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        self.fill(value, found);
        if self.children.is_empty() {
            return Ok(());
        }
        let mut is_seen = vec![false; self.children.len()];
        for (step, inner) in lenient::children(value) {
            let Some(position) = self.children.iter().position(|(ours, _)| *ours == step) else {
                continue;
            };
            let child = &self.children[position].1;
            if std::mem::replace(&mut is_seen[position], true) {
                let mut again = vec![None; found.len()];
                child.walk_leniently(inner, &mut again)?;
                child.compare(found, &again)?;
            } else {
                child.walk_leniently(inner, found)?;
            }
        }
        Ok(())
    }

    fn compare(&self, first: &[Option<&str>], again: &[Option<&str>]) -> Result<(), Unreadable> {
        let differs = |slot: &&usize| {
            let [one, other] = [first, again].map(|found| found[**slot].unwrap_or("null"));
            let tree = |text: &str| Json::parse(text.as_bytes()).ok();
            one != other && tree(one).is_none_or(|one| Some(one) != tree(other))
        };
        if let Some(slot) = self.slots.iter().find(differs) {
            return Err(Unreadable::Repeated { slot: *slot });
        }
        self.children
            .iter()
            .try_for_each(|(_, child)| child.compare(first, again))
    }

    fn child(&self, is_wanted: impl Fn(&Step) -> bool) -> Option<&Self> {
        let child = self.children.iter().find(|(step, _)| is_wanted(step));
        child.map(|(_, child)| child)
    }

    fn member(&self, key: &str) -> Option<&Self> {
        self.child(|step| matches!(step, Step::Key(ours) if ours == key))
    }

    fn fill<'a>(&self, value: &'a str, found: &mut [Option<&'a str>]) {
        for slot in &self.slots {
            found[*slot] = Some(value);
        }
    }

    #[inline]
    fn walk<'a>(&self, value: JsonSlice<'a>, found: &mut [Option<&'a str>]) {
        self.fill(value.text(), found);
        if !self.children.is_empty() {
            self.walk_inside(value, found);
        }
    }

    /// Strict JSON repeats no key, so the walk ends as soon as each child has had its value.
    fn walk_inside<'a>(&self, value: JsonSlice<'a>, found: &mut [Option<&'a str>]) {
        let mut left = self.children.len();
        for (key, inner) in value.members() {
            // Keys mostly come in the order of the fields.
            let child = match &self.children[self.children.len() - left] {
                (Step::Key(expected), child) if *expected == key => Some(child),
                _ => self.member(&key),
            };
            if let Some(child) = child {
                child.walk(value.part(inner), found);
                left -= 1;
            }
            if left == 0 {
                return;
            }
        }
        for (index, inner) in json::items(value.text()).enumerate() {
            if let Some(child) = self.child(|step| *step == Step::Index(index)) {
                child.walk(value.part(inner), found);
                left -= 1;
            }
            if left == 0 {
                return;
            }
        }
    }
}
