//! Reading, setting and deleting the parts of a value.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use jaq_core::box_iter::{BoxIter, box_once};
use jaq_core::path::Opt;
use jaq_core::{Error, ValR, ValT, ValX, val};

use super::{Computed, Members, Nested, Number, Value};
use crate::jq::meter::{charge, charge_text};

type Edited = Result<(), Error<Value>>;

/// A negative index counts from the end. `None` if it lies before the start.
fn position(index: &Number, length: usize) -> Option<usize> {
    let index = index.to_f64().trunc();
    let from_start = if index < 0.0 {
        index + length as f64
    } else {
        index
    };
    (from_start >= 0.0).then_some(from_start as usize)
}

fn bounds(range: val::Range<&Value>, length: usize) -> Result<Range<usize>, Error<Value>> {
    let bound = |given: Option<&Value>, default: usize, round: fn(f64) -> f64| match given {
        None | Some(Value::Null) => Ok(default),
        Some(value) => value.as_number().map(|number| {
            let rounded = Number::Float(round(number.to_f64()));
            position(&rounded, length).unwrap_or(0).min(length)
        }),
    };
    let start = bound(range.start, 0, f64::floor)?;
    Ok(start..bound(range.end, length, f64::ceil)?.max(start))
}

/// A step of a path that is an object stands for a slice.
fn slice_of(step: &Members) -> val::Range<&Value> {
    let bound = |name: &str| step.get(&name.to_owned());
    bound("start")..bound("end")
}

impl Value {
    /// Makes what is missing on the way.
    pub fn set(&mut self, path: &[Self], new: Self) -> Edited {
        charge(1);
        let Some((step, rest)) = path.split_first() else {
            *self = new;
            return Ok(());
        };
        match (&*self, step) {
            (Self::Null, Self::Text(_)) => *self = Self::object(Members::default()),
            (Self::Null, _) => *self = Self::array(Vec::new()),
            _ => {}
        }
        match (self, step) {
            (Self::Object(members), Self::Text(name)) => {
                let members = Nested::members_mut(members);
                let slot = members.slot(name);
                slot.set(rest, new)?;
                let depth = slot.depth();
                members.note_inside(depth);
            }
            (Self::Array(items), Self::Number(index)) => {
                let at = position(index, items.len());
                let at = at.ok_or_else(|| step.unfit("index, because it is before the start"))?;
                let items = Nested::items_mut(items);
                if at >= items.len() {
                    charge(at - items.len());
                    items.content.resize(at + 1, Self::Null);
                }
                items.content[at].set(rest, new)?;
                let depth = items.content[at].depth();
                items.note_inside(depth);
            }
            (Self::Array(items), Self::Object(slice)) => {
                let range = bounds(slice_of(slice), items.len())?;
                let mut part = Self::array(items.content[range.clone()].to_vec());
                part.set(rest, new)?;
                charge(items.len());
                let (replacement, items) = (part.as_items()?.to_vec(), Nested::items_mut(items));
                items.note_inside(part.depth() - 1);
                items.content.splice(range, replacement);
            }
            (other, _) => return Err(other.not_indexed_by(step)),
        }
        Ok(())
    }

    /// All paths name places as they are before any is deleted. The rest keeps its order.
    pub fn delete(&mut self, paths: &[&[Self]]) -> Edited {
        if paths.iter().any(|path| path.is_empty()) {
            *self = Self::Null;
            return Ok(());
        }
        let mut below: BTreeMap<usize, Vec<&[Self]>> = BTreeMap::new();
        for path in paths {
            for at in self.positions(path)? {
                charge(2);
                below.entry(at).or_default().push(&path[1..]);
            }
        }
        let is_deleted = |rests: &Vec<&[Self]>| rests.iter().any(|rest| rest.is_empty());
        let mut kept = (0..).map(|at: usize| !below.get(&at).is_some_and(is_deleted));
        let inner = below.iter().filter(|(_, rests)| !is_deleted(rests));
        match self {
            _ if below.is_empty() => {}
            Self::Array(items) => {
                let items = &mut Nested::items_mut(items).content;
                charge(items.len());
                for (at, rests) in inner {
                    items[*at].delete(rests)?;
                }
                items.retain(|_| kept.next() == Some(true));
            }
            Self::Object(members) => {
                let members = &mut Nested::members_mut(members).content;
                charge(members.len());
                for (at, rests) in inner {
                    members[*at].delete(rests)?;
                }
                members.retain(|_, _| kept.next() == Some(true));
            }
            _ => {}
        }
        Ok(())
    }

    /// The items or members that the first step of `path` names, as far as they exist.
    fn positions(&self, path: &[Self]) -> Result<Range<usize>, Error<Self>> {
        charge(1);
        let one = |at: Option<usize>| at.map_or(0..0, |at| at..at + 1);
        match (self, &path[0]) {
            (Self::Null, _) => Ok(0..0),
            (Self::Object(members), Self::Text(name)) => {
                charge_text(name.len());
                Ok(one(members.get_index_of(name)))
            }
            (Self::Array(items), Self::Number(index)) => {
                let at = position(index, items.len());
                Ok(one(at.filter(|at| *at < items.len())))
            }
            (Self::Array(items), Self::Object(slice)) if path.len() == 1 => {
                bounds(slice_of(slice), items.len())
            }
            (_, step) => Err(self.not_indexed_by(step)),
        }
    }

    /// Every assignment is rewritten before it is compiled, so jaq never updates a value itself.
    fn not_updated<'a>(&self) -> ValX<'a, Self> {
        Err(Error::path_expr(self.blamed()).into())
    }
}

impl ValT for Value {
    fn from_num(text: &str) -> Computed {
        let number = Number::parse(text).map(Self::Number);
        number.ok_or_else(|| Self::text(text).unfit("number"))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(pairs: I) -> Computed {
        let member = |(key, value): (Self, Self)| match key {
            Self::Text(name) => {
                charge_text(name.len());
                Ok((name, value))
            }
            _ => Err(key.unfit("key of an object")),
        };
        let members: Result<Members, _> = pairs.into_iter().map(member).collect();
        members.map(Self::object)
    }

    fn key_values(self) -> BoxIter<'static, ValR<(Self, Self), Self>> {
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |at| {
                charge(1);
                Ok((Self::from(at), items.content[at].clone()))
            })),
            Self::Object(members) => Box::new((0..members.len()).filter_map(move |at| {
                charge(1);
                let (name, value) = members.get_index(at)?;
                Some(Ok((Self::Text(Rc::clone(name)), value.clone())))
            })),
            _ => box_once(Err(self.unfit("array or object"))),
        }
    }

    fn values(self) -> Box<dyn Iterator<Item = Computed>> {
        Box::new(self.key_values().map(|pair| pair.map(|(_, value)| value)))
    }

    fn index(self, index: &Self) -> Computed {
        charge(1);
        match (&self, index) {
            (Self::Null, Self::Text(_) | Self::Number(_) | Self::Object(_)) => Ok(Self::Null),
            (Self::Object(members), Self::Text(name)) => {
                charge_text(name.len());
                Ok(members.get(name).cloned().unwrap_or_default())
            }
            (Self::Array(items), Self::Number(index)) => {
                let item = position(index, items.len()).and_then(|at| items.get(at));
                Ok(item.cloned().unwrap_or_default())
            }
            (Self::Array(_), Self::Array(run)) if run.is_empty() => Ok(Self::array(Vec::new())),
            (Self::Array(items), Self::Array(run)) => {
                let windows = items.windows(run.len()).enumerate();
                let found = windows.filter(|(_, window)| *window == run.as_slice());
                Ok(found.map(|(at, _)| Self::from(at)).collect())
            }
            (Self::Array(_) | Self::Text(_), Self::Object(slice)) => self.range(slice_of(slice)),
            _ => Err(self.not_indexed_by(index)),
        }
    }

    fn range(self, range: val::Range<&Self>) -> Computed {
        match &self {
            Self::Null => Ok(Self::Null),
            Self::Array(items) => {
                let range = bounds(range, items.len())?;
                Ok(Self::array(items.content[range].to_vec()))
            }
            Self::Text(_) => {
                let characters = self.as_text()?.chars();
                let range = bounds(range, characters.clone().count())?;
                let part: String = characters.take(range.end).skip(range.start).collect();
                Ok(part.into())
            }
            _ => Err(self.unfit("array or string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        self.not_updated()
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: &Self,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        self.not_updated()
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        _: val::Range<&Self>,
        _: Opt,
        _: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        self.not_updated()
    }

    fn as_bool(&self) -> bool {
        match self {
            Self::Bool(truth) => *truth,
            _ => self.type_name() != "null",
        }
    }

    fn into_string(self) -> Self {
        match self {
            Self::Text(_) => self,
            _ => self.json().into(),
        }
    }
}
