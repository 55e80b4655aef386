//! Splits a JSON object into its members, without building a tree of them.
//!
//! A record holds a copy of the payload, which may be large, and nested too deeply for a tree.

use nats_sink_model::json::{Json, Object, SyntaxError};
use serde::de::{DeserializeOwned, IgnoredAny};

pub struct Members<'a>(Vec<(String, &'a [u8])>);

impl<'a> Members<'a> {
    /// `None` unless the text is exactly one object.
    pub fn of(text: &'a [u8]) -> Option<Self> {
        let mut rest = after(b'{', text)?;
        let mut members = Vec::new();
        loop {
            if let Some(end) = after(b'}', rest) {
                return end.trim_ascii().is_empty().then_some(Self(members));
            } else if !members.is_empty() {
                rest = after(b',', rest)?;
            }
            let (key, length) = leading::<String>(rest)?;
            rest = after(b':', &rest[length..])?;
            let (IgnoredAny, length) = leading(rest)?;
            members.push((key, &rest[..length]));
            rest = &rest[length..];
        }
    }

    /// In the order written, repeats included. A value may start with white space.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a [u8])> {
        self.0.iter().map(|(name, text)| (name.as_str(), *text))
    }

    pub fn text(&self, key: &str) -> Option<&'a [u8]> {
        let member = self.0.iter().find(|(name, _)| name == key);
        member.map(|(_, text)| *text)
    }

    /// Every member as a tree, but for the one that holds the payload.
    pub fn trees_except(&self, key: &str) -> Result<Object, SyntaxError> {
        let others = self.iter().filter(|(name, _)| *name != key);
        let trees = others.map(|(name, text)| Ok((name.to_owned(), Json::parse(text)?)));
        trees.collect()
    }

    /// An absent member reads as null.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(self.text(key).unwrap_or(b"null")).ok()
    }
}

fn after(mark: u8, text: &[u8]) -> Option<&[u8]> {
    text.trim_ascii_start().strip_prefix(&[mark])
}

/// The value that the text starts with, and its length.
fn leading<T: DeserializeOwned>(text: &[u8]) -> Option<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    Some((values.next()?.ok()?, values.byte_offset()))
}
