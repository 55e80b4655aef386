//! A config's settings, gathered from files and overrides, and the way back from a fault to its place.

mod hiding;
mod json;
mod node;
mod references;
#[cfg(test)]
mod tests;
mod yaml;

use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256};
use zeroize::Zeroize;

use self::node::Place;
pub use self::node::Position;
pub(super) use self::node::{Node, Style, Text, Value};
pub(super) use self::references::stand_in_word;
pub use self::references::{Outside, System, Unset, escape_references};
pub(super) use self::yaml::may_be_taken_for_a_type;
pub use self::yaml::{is_yaml_name, to_yaml};
use super::{Fault, Path, Reader, Setting};
use crate::json::Json;

pub const MAX_CONFIG_BYTES: usize = 1024 * 1024;
const MOST_LISTED_FAULTS: usize = 100;

/// Everything that is wrong with a config, one line each: `FILE:LINE:COLUMN: PATH: what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigErrors(pub Vec<String>);

/// May hold secrets, so it prints nothing and is wiped when dropped.
#[derive(Clone, derive_more::Debug)]
#[debug("Document")]
pub struct Document {
    root: Arc<Node>,
    /// About its syntax and its unset references. They may explain a fault, so they follow those too.
    warnings: Vec<String>,
}

impl Document {
    /// YAML if the name ends in `.yaml` or `.yml`, and else JSON.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, ConfigErrors> {
        let source: Arc<str> = name.into();
        let mut warnings = Vec::new();
        let root = decode(bytes).and_then(|text| {
            if is_yaml_name(name.as_ref()) {
                yaml::parse(&source, text, &mut warnings)
            } else {
                json::parse(&source, text)
            }
        });
        let root = root.map(Arc::new).map_err(|(position, problem)| {
            ConfigErrors(vec![format!(
                "{}: {problem}",
                Place::in_file(&source, position)
            )])
        })?;
        Ok(Self { root, warnings })
    }

    pub fn to_json(&self) -> Json {
        self.root.to_json()
    }

    /// True if there is a value under these dotted keys, other than null or an empty list.
    pub fn has(&self, dotted: &str) -> bool {
        let node = self.root.find(&Path::of(dotted).0);
        node.is_some_and(|node| match &node.value {
            Value::Empty | Value::Tilde | Value::Typed(Json::Null) => false,
            Value::List(items) => !items.is_empty(),
            _ => true,
        })
    }

    pub fn text(&self, dotted: &str) -> Option<&str> {
        Some(self.root.find(&Path::of(dotted).0)?.text()?.for_a_setting())
    }

    /// Replaces the value under these dotted keys. Faults there will name `source`, not the file.
    pub fn set(&mut self, dotted: &str, value: Json, source: &str) {
        // What is not an object stays as it is, for the reader to refuse.
        if let Ok(slot) = Arc::make_mut(&mut self.root).slot(&Path::of(dotted).0) {
            *slot = Node::of(&value, Style::Verbatim, &Place::named(source));
        }
    }

    /// Applies a user's `PATH=VALUE`. Null, a list, an object and text in quotes are JSON, and
    /// anything else is read by what the setting expects.
    pub fn assign(&mut self, assignment: &str, source: &str) -> Result<(), ConfigErrors> {
        let refuse = |problem: &str| ConfigErrors(vec![format!("{source}: {problem}")]);
        let parts = assignment.split_once('=');
        let (path, text) = parts
            .and_then(|(path, text)| Some((Path::parse(path)?, text)))
            .ok_or_else(|| refuse("must be PATH=VALUE, as in sink.fields[0].name=id"))?;
        let place = Place::named(source);
        let node = match Json::parse(text.as_bytes()) {
            Ok(Json::Number(_) | Json::Bool(_)) => Node::of(&text.into(), Style::Plain, &place),
            Ok(value) => Node::of(&value, Style::Quoted, &place),
            Err(_) if text.starts_with(['[', '{']) => {
                return Err(refuse(&format!(
                    "{path}: a list or an object must be JSON, as in [\"a\"]; text that starts \
                     with a bracket needs double quotes"
                )));
            }
            Err(_) => Node::of(&text.into(), Style::Plain, &place),
        };
        let slot = Arc::make_mut(&mut self.root).slot(&path.0);
        *slot.map_err(|problem| refuse(&format!("{path}: {problem}")))? = node;
        Ok(())
    }

    pub fn remove(&mut self, dotted: &str) {
        Arc::make_mut(&mut self.root).remove(&Path::of(dotted).0);
    }

    /// Takes a top-level key out, into a document that has only that key.
    pub fn split_off(&mut self, key: &str) -> Option<Self> {
        let member = Arc::make_mut(&mut self.root).remove(&[key.into()])?;
        let root = Arc::new(Node {
            place: member.place.clone(),
            value: Value::Map([(key.to_owned(), member)].into()),
        });
        let warnings = Vec::new();
        Some(Self { root, warnings })
    }

    /// Lays another document over this one. Objects merge, and anything else replaces.
    pub fn overlay(&mut self, upper: Self) {
        Arc::make_mut(&mut self.root).overlay(Arc::unwrap_or_clone(upper.root));
        self.warnings.extend(upper.warnings);
    }

    /// True if a text in it holds this word, as a variable's name or in a reference.
    pub fn mentions(&self, word: &str) -> bool {
        fn holds(node: &Node, word: &str) -> bool {
            let is_mark = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
            let has_word = |text: &Text| text.whole().split(is_mark).any(|it| it == word);
            node.text().is_some_and(has_word) || node.children().iter().any(|it| holds(it, word))
        }
        holds(&self.root, word)
    }

    /// Differs whenever a setting does, secrets included.
    pub fn fingerprint(&self) -> [u8; 32] {
        // In JSON of any shape, 1 without quotes is not "1".
        fn add_styles(node: &Node, digest: &mut Context) {
            digest.update(&[u8::from(
                node.text().is_some_and(|it| it.style == Style::Plain),
            )]);
            node.children()
                .iter()
                .for_each(|child| add_styles(child, digest));
        }
        let (mut digest, mut settings) = (Context::new(&SHA256), self.to_json());
        digest.update(zeroize::Zeroizing::new(settings.to_string()).as_bytes());
        wipe(&mut settings);
        add_styles(&self.root, &mut digest);
        let mut fingerprint = [0; 32];
        fingerprint.copy_from_slice(digest.finish().as_ref());
        fingerprint
    }

    /// The value and the warnings about it, or every fault.
    pub fn read<T: Setting>(&self) -> Result<(T, Vec<String>), ConfigErrors> {
        self.read_with(T::read)
    }

    pub fn read_with<T>(
        &self,
        read: impl FnOnce(&Json, &mut Reader) -> Option<T>,
    ) -> Result<(T, Vec<String>), ConfigErrors> {
        let mut reader = Reader {
            tree: Some(self.root.clone()),
            ..Reader::default()
        };
        let mut root = self.to_json();
        let value = read(&root, &mut reader);
        wipe(&mut root);
        if let Some(value) = value.filter(|_| reader.faults.is_empty()) {
            let warnings = [self.warnings.clone(), self.describe(&reader.warnings)];
            return Ok((value, warnings.concat()));
        }
        let mut lines = [self.describe(&reader.faults), self.warnings.clone()].concat();
        if reader.faults.is_empty() {
            let name = &self.root.place.source;
            lines.push(format!(
                "{name}: it cannot be checked without the values above"
            ));
        }
        Err(ConfigErrors(lines))
    }

    /// The line that tells of a problem with the value under these dotted keys.
    pub fn remark(&self, dotted: &str, message: impl Into<String>) -> String {
        let (path, message) = (Path::of(dotted), message.into());
        self.describe(&[Fault { path, message }]).concat()
    }

    /// One line for each fault, in the order of its file.
    fn describe(&self, faults: &[Fault]) -> Vec<String> {
        let listed = faults.iter().take(MOST_LISTED_FAULTS);
        let mut located =
            Vec::from_iter(listed.map(|fault| (&self.root.nearest(&fault.path.0).place, fault)));
        located.sort_by_key(|(place, _)| *place);
        let line = |(place, Fault { path, message }): (&Place, &Fault)| {
            if path.0.is_empty() {
                format!("{place}: {message}")
            } else {
                format!("{place}: {path}: {message}")
            }
        };
        let mut lines: Vec<_> = located.into_iter().map(line).collect();
        if faults.len() > MOST_LISTED_FAULTS {
            let unlisted = faults.len() - MOST_LISTED_FAULTS;
            lines.push(format!("{}: and {unlisted} more", self.root.place.source));
        }
        lines
    }
}

fn decode(bytes: &[u8]) -> Result<&str, (Position, String)> {
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let refusal = |offset, problem: &str| (Position::of(text, offset), problem.to_owned());
    if bytes.len() > MAX_CONFIG_BYTES {
        return Err(refusal(0, "the file is larger than the limit of 1 MiB"));
    }
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") || text.contains(&0) {
        return Err(refusal(0, "the file is UTF-16 or binary; save it as UTF-8"));
    }
    std::str::from_utf8(text).map_err(|error| {
        refusal(
            error.valid_up_to(),
            "this is not UTF-8; save the file as UTF-8",
        )
    })
}

fn wipe(value: &mut Json) {
    match value {
        Json::String(text) => text.zeroize(),
        Json::Array(items) => items.iter_mut().for_each(wipe),
        Json::Object(members) => members.values_mut().for_each(wipe),
        _ => {}
    }
}
