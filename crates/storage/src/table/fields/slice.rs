//! A JSON value inside a payload, as it was sent.

use nats_sink_model::json::{self, Members, Outline};
use nats_sink_model::record::{Payload, Record};

use super::{ElementPath, JsonPath, Scanner, Step, Unreadable, lenient};

/// The text of one JSON value, which has been checked and has no white space around it.
#[derive(Clone, Copy)]
pub struct JsonSlice<'a> {
    text: &'a str,
    /// It comes from JSON that the strict reader refuses, such as one with a repeated key.
    pub(super) is_odd: bool,
    /// Only a whole payload has any.
    member_ends: &'a [u32],
}

impl<'a> JsonSlice<'a> {
    pub fn of(payload: &'a Payload) -> Result<Self, Unreadable> {
        let text = match payload.json() {
            Some(text) => text.trim_ascii(),
            None => lenient::value_of(payload).map_err(Unreadable::NotJson)?,
        };
        let outline = payload.outline();
        Ok(Self {
            text,
            is_odd: outline.is_none(),
            member_ends: outline.map(Outline::member_ends).unwrap_or_default(),
        })
    }

    /// All that the `$` of a field names.
    pub fn of_body(record: &'a Record) -> Result<Self, Unreadable> {
        Self::of(record.body().ok_or(Unreadable::Encrypted)?)
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    /// The value at each of the scanner's slots, of which there are `N`, in one pass.
    pub fn find<const N: usize>(self, scanner: &Scanner) -> Result<[Option<Self>; N], Unreadable> {
        let mut found = [None; N];
        scanner.scan_slice(self, &mut found)?;
        Ok(found.map(|text| Some(self.part(text?))))
    }

    /// The members of an object or the items of a list, in order. A key may come more than once.
    pub fn children(self) -> impl Iterator<Item = (Step, JsonSlice<'a>)> {
        lenient::children(self.text).map(move |(step, text)| (step, self.part(text)))
    }

    /// The elements that `path` names, in the order of the text. `None` if the outermost list is
    /// missing. An inner one then merely has no elements, and so has any that is null.
    pub fn elements(self, path: &ElementPath) -> Result<Option<Vec<Self>>, Unreadable> {
        let mut elements = vec![self];
        for (depth, (_, scanner)) in path.lists.iter().enumerate() {
            for parent in std::mem::take(&mut elements) {
                let [list] = parent.find(scanner)?;
                match list {
                    None if depth == 0 => return Ok(None),
                    None | Some(Self { text: "null", .. }) => {}
                    Some(list) if list.text.starts_with('[') => {
                        elements.extend(json::items(list.text).map(|item| list.part(item)));
                    }
                    Some(_) => return Err(Unreadable::NotAList),
                }
            }
        }
        Ok(Some(elements))
    }

    /// For one value. [`find`](Self::find) is for a path that is read from many messages.
    pub fn at(self, path: &JsonPath) -> Result<Option<Self>, Unreadable> {
        let [found] = self.find(&Scanner::of([path]))?;
        Ok(found)
    }

    pub(super) fn members(self) -> Members<'a> {
        Members::of(self.text, self.member_ends)
    }

    pub(super) fn part(self, text: &'a str) -> Self {
        Self {
            text,
            is_odd: self.is_odd,
            member_ends: &[],
        }
    }
}
