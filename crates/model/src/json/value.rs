//! The JSON tree.

use std::fmt;

use indexmap::IndexMap;

use super::{Number, Style, WriteJson};

/// Members in the order in which they were written.
pub type Object = IndexMap<String, Json>;

#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::From)]
pub enum Json {
    #[default]
    Null,
    #[from]
    Bool(bool),
    Number(Number),
    #[from(String, &str)]
    String(String),
    Array(Vec<Json>),
    #[from]
    Object(Object),
}

/// An object of these members, in this order. A value is anything that converts into [`Json`].
#[macro_export]
macro_rules! json_object {
    ($($key:literal: $value:expr),+ $(,)?) => {
        $crate::json::Json::object([$(($key, $crate::json::Json::from($value))),+])
    };
}

impl Json {
    pub fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Json)>) -> Self {
        Self::Object(members.into_iter().map(|(k, v)| (k.into(), v)).collect())
    }

    pub fn array<T: Into<Json>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }

    /// The member of that name, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.as_object()?.get(key)
    }

    /// The value under these keys, each within the one before.
    pub fn at(&self, path: &[&str]) -> Option<&Json> {
        path.iter().try_fold(self, |json, key| json.get(key))
    }

    /// Adds or replaces a member. Anything but an object is returned unchanged.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        if let Self::Object(members) = &mut self {
            members.insert(key.to_owned(), value.into());
        }
        self
    }

    /// As Python prints it: ASCII, in the order given, with a space after each comma and colon.
    pub fn spaced(&self) -> String {
        match self {
            Self::Array(items) => format!(
                "[{}]",
                Vec::from_iter(items.iter().map(Self::spaced)).join(", ")
            ),
            Self::Object(members) => {
                let members = members.iter().map(|(key, value)| {
                    format!(
                        "{}: {}",
                        key.to_json(Style::CANONICAL_ASCII),
                        value.spaced()
                    )
                });
                format!("{{{}}}", Vec::from_iter(members).join(", "))
            }
            scalar => scalar.to_json(Style::CANONICAL_ASCII),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_number(&self) -> Option<&Number> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_array(&self) -> Option<&[Json]> {
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&Object> {
        match self {
            Self::Object(members) => Some(members),
            _ => None,
        }
    }

    /// What an error may say about a value without showing it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::String(_) => "text",
            Self::Array(_) => "a list",
            Self::Object(_) => "an object",
        }
    }
}

/// Compact and as written; `{:#}` indents.
impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = Style::AS_WRITTEN.pretty(formatter.alternate());
        formatter.write_str(&self.to_json(style))
    }
}

/// NaN and the infinities become null.
impl From<f64> for Json {
    fn from(value: f64) -> Self {
        Number::from_f64(value).map_or(Self::Null, Self::Number)
    }
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Json {
            fn from(value: $integer) -> Self {
                Self::Number(Number::spelt(itoa::Buffer::new().format(value)))
            }
        }
    )*};
}

from_integers!(i32, i64, i128, u32, u64, usize);
