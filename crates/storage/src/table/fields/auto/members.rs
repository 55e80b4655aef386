//! The members of one object, each given to its field.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::Auto;
use super::names::{Target, forms_of, path_to};
use crate::table::fields::convert::{Conversion, Misfit};
use crate::table::fields::{
    DeclaredType, Digits, FieldName, FieldType, Fields, JsonPath, JsonSlice, Scanner, Unreadable,
    Value,
};

/// A key that has a value, and no column to hold it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stray<'a> {
    pub key: Cow<'a, str>,
    pub json: &'a str,
    pub cause: Unplaced,
    /// The type that the message itself states for it.
    pub declared: Option<DeclaredType>,
    /// Its producer encodes some types so that they look like this value, and has stated no type.
    pub may_be_encoded: bool,
}

impl<'a> Stray<'a> {
    /// Causes for which a key gets no column, in words that follow "because".
    pub const CONTESTED: &'static str = "another key of its message would have the same";
    pub const NO_ROOM: &'static str = "the table has reached max_columns";

    /// Why no store could give it a column.
    pub fn refusal(&self) -> Option<&'static str> {
        match self.cause {
            Unplaced::Taken => Some("something else fills the column of that name"),
            Unplaced::Ambiguous => Some("several columns have such a name"),
            Unplaced::Unknown if FieldName::new(&self.key).is_err() => {
                Some("a name is 1 to 63 bytes, with no control character or space at either end")
            }
            Unplaced::Unknown | Unplaced::Awaited => None,
        }
    }

    /// The [forms](forms_of) that keys with different values share.
    pub fn contested_forms(row: impl Iterator<Item = &'a Self>) -> HashSet<String> {
        let (mut values, mut contested) = (HashMap::new(), HashSet::new());
        for stray in row {
            for form in forms_of(&stray.key) {
                if *values.entry(form.clone()).or_insert(stray.json) != stray.json {
                    contested.insert(form);
                }
            }
        }
        contested
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unplaced {
    /// No column has such a name.
    Unknown,
    /// It is a part of the key, which is read as text until it has a column. `key` is that part's name.
    Awaited,
    /// Something else fills the column of that name.
    Taken,
    /// Several columns have such a name.
    Ambiguous,
}

#[derive(Default)]
pub(in crate::table::fields) struct Members<'a> {
    /// For each column, the path to its key. It stays empty while keys are spelt as their columns.
    paths: Vec<Option<Cow<'a, JsonPath>>>,
    pub strays: Vec<Stray<'a>>,
}

impl<'a> Members<'a> {
    /// Fills the slots of `scanner` and of the columns, in one pass.
    pub fn scan(
        &mut self,
        fields: &'a Fields,
        auto: &'a Auto,
        scanner: &Scanner,
        object: JsonSlice<'a>,
        found: &mut [Option<&'a str>],
    ) -> Result<(), Unreadable> {
        let plans = &fields.plans[auto.first..];
        let first_slot = plans.first().map_or(found.len(), |plan| plan.first_slot);
        let (of_listed, of_columns) = found.split_at_mut(first_slot);
        of_columns.fill(None);
        self.paths.clear();
        self.strays.clear();
        let (mut buffer, mut repeated) = (String::new(), None);
        scanner.scan_members(object, of_listed, |key, json| {
            let (at, path) = match auto.index.find(&key, &mut buffer) {
                Some((Target::Column(at), path)) => (at, path),
                Some((Target::Excepted, _)) => return,
                Some((Target::Taken, _)) => return self.note(key, json, Unplaced::Taken),
                Some((Target::Ambiguous, _)) => return self.note(key, json, Unplaced::Ambiguous),
                None => return self.note(key, json, Unplaced::Unknown),
            };
            let (name, slot) = (fields[auto.first + at].name.as_str(), plans[at].first_slot);
            let earlier = of_columns[slot - first_slot].replace(json);
            if earlier.is_some_and(|earlier| earlier != json) {
                repeated = Some(slot);
            }
            if key != name {
                self.paths.resize(plans.len(), None);
                self.paths[at] =
                    Some(path.map_or_else(|| Cow::Owned(path_to(&key)), Cow::Borrowed));
            }
            if auto.columns[at].is_none() {
                self.note(name.into(), json, Unplaced::Awaited);
            }
        })?;
        repeated.map_or(Ok(()), |slot| Err(Unreadable::TwoKeys { slot }))
    }

    fn note(&mut self, key: Cow<'a, str>, json: &'a str, cause: Unplaced) {
        if json != "null" {
            self.strays.push(Stray {
                key,
                json,
                cause,
                declared: None,
                may_be_encoded: false,
            });
        }
    }

    /// `None` if the key of the column at this position is spelt as its name.
    pub fn path(&self, at: usize) -> Option<&JsonPath> {
        self.paths.get(at)?.as_deref()
    }
}

impl Auto {
    /// Reads the JSON for the column at this position. Nobody has chosen its field's type, so that
    /// gives way where the column can hold the value all the same.
    pub(in crate::table::fields) fn read(
        &self,
        at: usize,
        conversion: Conversion<'_>,
        json: &str,
        is_key: bool,
    ) -> Result<Value, Misfit> {
        use FieldType::{Decimal, Float, Integer, Text};
        let (Some(column), false) = (&self.columns[at], conversion.to.is_list) else {
            return conversion.read_json(json);
        };
        match (conversion.to.kind, json.as_bytes()) {
            // Some databases have no other type for JSON.
            (Text, [b'{' | b'[', ..]) if !is_key => Ok(json.into()),
            (Text, b"\"\"") if !column.takes_empty_text => Ok(Value::Null),
            (
                Integer | Decimal { .. } | Float,
                [b'"', b'+', ..] | [b'"', b'0', b'0'..=b'9', ..],
            ) if self.is_elastic => {
                Err("is text that starts with a zero or a plus sign, which a number would lose")
            }
            (Integer | Decimal { .. }, [b'-' | b'0'..=b'9', ..]) if self.is_elastic && !is_key => {
                Ok(conversion
                    .read_json(json)
                    .unwrap_or_else(|_| exact_number(json)))
            }
            _ => conversion.read_json(json),
        }
    }
}

fn exact_number(json: &str) -> Value {
    let is_exact = |float: &f64| {
        float.is_finite() && Digits::parse(&format!("{float:e}")) == Digits::parse(json)
    };
    let float = json.parse().ok().filter(is_exact);
    float.map_or_else(|| json.into(), Value::Float)
}
