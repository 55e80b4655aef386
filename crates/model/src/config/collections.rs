//! Settings that hold other settings.

use derive_more::{Deref, DerefMut};
use indexmap::IndexMap;

use super::{Reader, Setting, any_of, schema_of_type};
use crate::json::Json;

/// Null is allowed.
impl<T: Setting> Setting for Option<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Null => Some(None),
            _ => T::read(value, reader).map(Some),
        }
    }

    fn effective(&self) -> Json {
        self.as_ref().map_or(Json::Null, T::effective)
    }

    fn schema() -> Json {
        any_of([T::schema(), schema_of_type("null")])
    }
}

/// A field for which being left out differs from every value, null included.
#[derive(Clone, Debug, PartialEq)]
pub struct Maybe<T>(pub Option<T>);

impl<T: Setting> Setting for Maybe<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        T::read(value, reader).map(|given| Self(Some(given)))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        T::schema()
    }

    fn absent() -> Option<Self> {
        Some(Self(None))
    }
}

impl<T: Setting> Setting for Vec<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        if reader.is_left_empty(value) {
            return Some(Self::new());
        }
        let Json::Array(items) = value else {
            return reader.wrong_type("a list in square brackets", value);
        };
        // Collected twice, so that the first bad item does not hide the faults of the rest.
        let read = |(index, item)| reader.read_at::<T>(index, item);
        let items: Vec<_> = items.iter().enumerate().map(read).collect();
        items.into_iter().collect()
    }

    fn effective(&self) -> Json {
        Json::array(self.iter().map(T::effective))
    }

    fn schema() -> Json {
        schema_of_type("array").with("items", T::schema())
    }
}

/// A list of `MIN` to `MAX` items.
#[derive(Clone, Debug, PartialEq, Deref, DerefMut)]
#[deref_mut(forward)]
#[deref(forward)]
pub struct List<T, const MIN: usize, const MAX: usize>(Vec<T>);

impl<T: Setting, const MIN: usize, const MAX: usize> Setting for List<T, MIN, MAX> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let count = value.as_array().map(<[_]>::len);
        match count.or(reader.is_left_empty(value).then_some(0)) {
            Some(count) if count < MIN => {
                reader.refuse(format!("must hold at least {MIN} item(s)"))
            }
            Some(count) if count > MAX => reader.refuse(format!("must hold at most {MAX} items")),
            _ => Vec::read(value, reader).map(Self),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        let schema = Vec::<T>::schema().with("minItems", MIN);
        if MAX == usize::MAX {
            schema
        } else {
            schema.with("maxItems", MAX)
        }
    }
}

/// A list, or one item standing for a list of one.
#[derive(Clone, Debug, PartialEq, Deref)]
#[deref(forward)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T: Setting> Setting for OneOrMany<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Array(_) => Vec::read(value, reader).map(Self),
            _ => T::read(value, reader).map(|item| Self(vec![item])),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        any_of([T::schema(), Vec::<T>::schema()])
    }
}

/// An object whose keys the user chooses, in the order written.
pub type Map<T> = IndexMap<String, T>;

impl<T: Setting> Setting for Map<T> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        if reader.is_left_empty(value) {
            return Some(Self::new());
        }
        let Json::Object(members) = value else {
            return reader.wrong_type("an object", value);
        };
        let read =
            |(key, value): (&String, _)| Some((key.clone(), reader.read_at(key.as_str(), value)?));
        let members: Vec<_> = members.iter().map(read).collect();
        members.into_iter().collect()
    }

    fn effective(&self) -> Json {
        Json::object(self.iter().map(|(key, value)| (key, value.effective())))
    }

    fn schema() -> Json {
        schema_of_type("object").with("additionalProperties", T::schema())
    }
}
