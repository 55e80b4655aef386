//! The values that expressions work on. Whatever takes time or memory in proportion to a value's
//! size is charged for it.

mod access;
mod arithmetic;
mod json;
mod number;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use indexmap::IndexMap;
use jaq_core::Error;
use nats_sink_model::json::MAX_DEPTH;

pub(super) use self::json::{read, read_payload};
pub(super) use self::number::Number;
use super::Failure;
use super::meter::{charge, charge_text, stop};

/// A member takes this many times the memory of an item of an array.
const STEPS_FOR_A_MEMBER: usize = 3;

pub(super) type Computed = Result<Value, Error<Value>>;
pub(super) type Members = IndexMap<Rc<String>, Value>;

#[derive(Clone, Default)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Rc<String>),
    Array(Rc<Nested<Vec<Value>>>),
    Object(Rc<Nested<Members>>),
    /// A payload that is not JSON. It may be passed along, but a look at it ends the expression.
    Unreadable,
}

/// The content of an array or an object. Its depth is bounded, and so is all that walks or drops it.
#[derive(Clone)]
pub(super) struct Nested<T> {
    content: T,
    /// It does not shrink when a value is taken out.
    depth: usize,
}

impl<T> Deref for Nested<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.content
    }
}

impl<T: Clone> Nested<T> {
    fn new(content: T, deepest_inside: Option<usize>) -> Rc<Self> {
        let mut nested = Self { content, depth: 0 };
        nested.note_inside(deepest_inside.unwrap_or(0));
        Rc::new(nested)
    }

    fn note_inside(&mut self, depth: usize) {
        if depth >= MAX_DEPTH {
            stop(Failure::Nesting);
        }
        self.depth = self.depth.max(depth + 1);
    }
}

impl Nested<Vec<Value>> {
    /// Copies the items first if they have another owner.
    fn items_mut(shared: &mut Rc<Self>) -> &mut Self {
        charge(usize::from(Rc::strong_count(shared) > 1) * shared.len());
        Rc::make_mut(shared)
    }
}

impl Nested<Members> {
    /// Copies the members first if they have another owner.
    fn members_mut(shared: &mut Rc<Self>) -> &mut Self {
        charge(usize::from(Rc::strong_count(shared) > 1) * shared.len() * STEPS_FOR_A_MEMBER);
        Rc::make_mut(shared)
    }

    /// The value of that name, which is added as `null` if it is missing.
    fn slot(&mut self, name: &Rc<String>) -> &mut Value {
        charge(STEPS_FOR_A_MEMBER);
        charge_text(name.len());
        self.content.entry(Rc::clone(name)).or_default()
    }
}

impl Value {
    pub fn text(text: &str) -> Self {
        text.to_owned().into()
    }

    pub fn array(items: Vec<Self>) -> Self {
        charge(1 + items.len());
        let deepest = items.iter().map(Self::depth).max();
        Self::Array(Nested::new(items, deepest))
    }

    pub fn object(members: Members) -> Self {
        charge((1 + members.len()) * STEPS_FOR_A_MEMBER);
        let deepest = members.values().map(Self::depth).max();
        Self::Object(Nested::new(members, deepest))
    }

    pub fn of_members<const N: usize>(members: [(&str, Self); N]) -> Self {
        let owned = members.map(|(name, value)| (Rc::new(name.to_owned()), value));
        Self::object(owned.into_iter().collect())
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(items) => items.depth,
            Self::Object(members) => members.depth,
            _ => 0,
        }
    }

    /// Its type's place in jq's order, and that type's name.
    fn kind(&self) -> (u8, &'static str) {
        match self {
            Self::Null => (0, "null"),
            Self::Bool(_) => (1, "boolean"),
            Self::Number(_) => (2, "number"),
            Self::Text(_) => (3, "string"),
            Self::Array(_) => (4, "array"),
            Self::Object(_) => (5, "object"),
            Self::Unreadable => stop(Failure::NotJson),
        }
    }

    pub fn type_name(&self) -> &'static str {
        self.kind().1
    }

    /// A copy for an error. `try` must not hide that the payload is not JSON.
    fn blamed(&self) -> Self {
        self.kind();
        self.clone()
    }

    /// Reads as "cannot use a number as `role`".
    pub fn unfit(&self, role: &'static str) -> Error<Self> {
        Error::typ(self.blamed(), role)
    }

    pub fn not_indexed_by(&self, index: &Self) -> Error<Self> {
        Error::index(self.blamed(), index.blamed())
    }

    pub fn as_number(&self) -> Result<&Number, Error<Self>> {
        match self {
            Self::Number(number) => Ok(number),
            _ => Err(self.unfit("number")),
        }
    }

    /// Charges for one pass over the text.
    pub fn as_text(&self) -> Result<&str, Error<Self>> {
        match self {
            Self::Text(text) => {
                charge_text(text.len());
                Ok(text.as_str())
            }
            _ => Err(self.unfit("string")),
        }
    }

    /// Charges for one pass over the items.
    pub fn as_items(&self) -> Result<&[Self], Error<Self>> {
        match self {
            Self::Array(items) => {
                charge(1 + items.len());
                Ok(items.as_slice())
            }
            _ => Err(self.unfit("array")),
        }
    }
}

/// Only errors print a value, and they show nothing but its type.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let article = match self {
            Self::Null => "",
            Self::Array(_) | Self::Object(_) => "an ",
            _ => "a ",
        };
        write!(formatter, "{article}{}", self.type_name())
    }
}

fn sorted(members: &Members) -> (Vec<&str>, Vec<&Value>) {
    let mut pairs: Vec<_> = members.iter().map(|(k, v)| (k.as_str(), v)).collect();
    pairs.iter().for_each(|(name, _)| charge_text(name.len()));
    pairs.sort_unstable_by_key(|(name, _)| *name);
    pairs.into_iter().unzip()
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        charge(1);
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::Text(left), Self::Text(right)) => {
                charge_text(left.len().min(right.len()));
                left.cmp(right)
            }
            (Self::Array(left), Self::Array(right)) => left.content.cmp(&right.content),
            (Self::Object(left), Self::Object(right)) => sorted(left).cmp(&sorted(right)),
            _ => self.kind().0.cmp(&other.kind().0),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other) == Ordering::Equal
    }
}

impl Eq for Value {}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::Number(Number::Integer(integer as i64))
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(i64::try_from(count).map_or(Number::Float(count as f64), Number::Integer))
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Self::Number(Number::Float(float))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        charge_text(text.len());
        Self::Text(Rc::new(text))
    }
}

/// A slice as a step of a path.
impl From<jaq_core::val::Range<Self>> for Value {
    fn from(range: jaq_core::val::Range<Self>) -> Self {
        let [start, end] = [range.start, range.end].map(Option::unwrap_or_default);
        Self::of_members([("start", start), ("end", end)])
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let mut collected = Vec::new();
        for item in items {
            charge(1);
            collected.push(item);
        }
        Self::array(collected)
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        match self.as_items() {
            Ok(items) => Ok(items.iter().cloned().collect()),
            Err(_) => Err(self.clone()),
        }
    }

    fn is_int(&self) -> bool {
        self.as_number().is_ok_and(Number::is_spelt_as_integer)
    }

    fn as_isize(&self) -> Option<isize> {
        self.as_number().ok()?.to_integer()?.try_into().ok()
    }

    fn as_f64(&self) -> Option<f64> {
        self.as_number().ok().map(Number::to_f64)
    }

    fn is_utf8_str(&self) -> bool {
        self.type_name() == "string"
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.as_text().ok().map(str::as_bytes)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        String::from_utf8_lossy(part).into_owned().into()
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        String::from_utf8_lossy(bytes.as_ref()).into_owned().into()
    }
}
