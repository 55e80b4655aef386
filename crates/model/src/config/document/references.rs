//! `${NAME}`, `${NAME:-default}` and `${file:PATH}`, which are replaced once a file is parsed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::node::Origin;
use super::{ConfigErrors, Document, MAX_CONFIG_BYTES, Node, Style, Text, Value};
use crate::config::setting::{First, Shape};
use crate::config::{Fault, Path, Secret, Step};
use crate::json::Json;
use crate::record::Sha256;

const NAME: Shape = Shape::new(First::LetterOrUnderscore, "_", 128);
const DEEPEST_NESTING: usize = 8;
/// For all the values of one config together.
const MOST_BYTES: usize = 8 * MAX_CONFIG_BYTES;
const MALFORMED: &str = "has a `${` that begins none of ${NAME}, ${NAME:-default} and \
                         ${file:PATH}; write `$${` for the characters themselves";
const SECRET_NAME_PARTS: [&str; 7] = ["AUTH", "CRED", "DSN", "KEY", "PASS", "SECRET", "TOKEN"];

/// What becomes of a variable that is not set, or a file that is not there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unset {
    #[default]
    Refuse,
    /// The value gets a stand-in, so the config can be checked but must not be run.
    Warn,
}

/// Where references lead.
pub trait Outside {
    /// `None` if it is not set.
    fn variable(&mut self, name: &str) -> io::Result<Option<Secret>>;

    fn file(&mut self, path: &str) -> io::Result<Secret>;
}

/// The environment and the files of this process.
#[derive(Debug, Default)]
pub struct System {
    /// Every file that was asked for.
    pub files: Vec<PathBuf>,
}

impl Outside for System {
    fn variable(&mut self, name: &str) -> io::Result<Option<Secret>> {
        let value = std::env::var_os(name).map(|value| value.into_string());
        let value = value
            .transpose()
            .map_err(|_| io::Error::other("it is not UTF-8"))?;
        Ok(value.map(Secret::new))
    }

    fn file(&mut self, path: &str) -> io::Result<Secret> {
        let path = crate::config::expand_home(path, "the path").map_err(io::Error::other)?;
        self.files.push(path.clone());
        // A pipe or a device could keep us waiting, and would not give the same twice.
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        } else if metadata.len() > MAX_CONFIG_BYTES as u64 {
            return Err(io::Error::other("it is larger than the limit of 1 MiB"));
        }
        let mut text = String::with_capacity(metadata.len() as usize);
        File::open(&path)?
            .take(MAX_CONFIG_BYTES as u64)
            .read_to_string(&mut text)?;
        Ok(Secret::new(text))
    }
}

/// Spells each `${` as `$${`, so that the settings mean the same when they are read again.
pub fn escape_references(value: &mut Json) {
    match value {
        Json::String(text) if text.contains("${") => *text = text.replace("${", "$${"),
        Json::Array(items) => items.iter_mut().for_each(escape_references),
        Json::Object(members) => members.values_mut().for_each(escape_references),
        _ => {}
    }
}

/// A word that fits most settings. It differs with `source`, so that two values which are not at
/// hand do not seem to be the same.
pub(in crate::config) fn stand_in_word(source: &str) -> String {
    format!("unset{:.8}", Sha256::of(source.as_bytes()))
}

impl Document {
    /// Replaces each reference in a value. What is put in is never looked at again.
    pub fn fill(&mut self, outside: &mut dyn Outside, unset: Unset) -> Result<(), ConfigErrors> {
        let mut filler = Filler {
            outside,
            path: Path::default(),
            origin: Origin::default(),
            bytes: 0,
            faults: Vec::new(),
            missing: Vec::new(),
        };
        filler.fill(Arc::make_mut(&mut self.root));
        let (mut faults, mut missing) = (filler.faults, filler.missing);
        if unset == Unset::Refuse {
            faults.append(&mut missing);
        }
        if !faults.is_empty() {
            return Err(ConfigErrors(self.describe(&faults)));
        }
        let warnings = self.describe(&missing);
        self.warnings.extend(warnings);
        Ok(())
    }
}

enum Piece<'a> {
    Literal(&'a str),
    Variable(&'a str, Option<Vec<Piece<'a>>>),
    File(Vec<Piece<'a>>),
}

/// Takes pieces from `rest`: all of it at depth 0, and else up to the brace that closes them.
fn pieces<'a>(rest: &mut &'a str, depth: usize) -> Option<Vec<Piece<'a>>> {
    let mut found = Vec::new();
    loop {
        let text = *rest;
        let Some(at) = text.find(|mark: char| mark == '$' || (mark == '}' && depth > 0)) else {
            found.push(Piece::Literal(text));
            return (depth == 0).then_some(found);
        };
        let (before, from) = text.split_at(at);
        found.push(Piece::Literal(before));
        if let Some(after) = from.strip_prefix("$${") {
            found.push(Piece::Literal("${"));
            *rest = after;
        } else if let Some(after) = from.strip_prefix("${") {
            *rest = after;
            found.push(reference(rest, depth + 1)?);
        } else if let Some(after) = from.strip_prefix('$') {
            found.push(Piece::Literal("$"));
            *rest = after;
        } else {
            *rest = &from[1..];
            return Some(found);
        }
    }
}

/// `rest` starts after the `${`.
fn reference<'a>(rest: &mut &'a str, depth: usize) -> Option<Piece<'a>> {
    let text = *rest;
    let (name, after) = text.split_at(text.find([':', '}'])?);
    if depth > DEEPEST_NESTING || !NAME.fits(name) {
        return None;
    }
    if let Some(after) = after.strip_prefix('}') {
        *rest = after;
        Some(Piece::Variable(name, None))
    } else if name == "file" {
        *rest = &after[1..];
        pieces(rest, depth).map(Piece::File)
    } else {
        *rest = after.strip_prefix(":-")?;
        Some(Piece::Variable(name, Some(pieces(rest, depth)?)))
    }
}

struct Filler<'a> {
    outside: &'a mut dyn Outside,
    /// These two are of the value in hand.
    path: Path,
    origin: Origin,
    bytes: usize,
    faults: Vec<Fault>,
    missing: Vec<Fault>,
}

impl Filler<'_> {
    fn fill(&mut self, node: &mut Node) {
        match &mut node.value {
            Value::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.fill_at(index.into(), item);
                }
            }
            Value::Map(members) => {
                for (key, member) in members {
                    self.fill_at(key.as_str().into(), member);
                }
            }
            Value::Text(text) if !matches!(text.style, Style::Filled | Style::Verbatim) => {
                if let Some(filled) = self.filled(text.for_a_setting()) {
                    *text = filled;
                }
            }
            _ => {}
        }
    }

    fn fill_at(&mut self, step: Step, node: &mut Node) {
        self.path.0.push(step);
        self.fill(node);
        self.path.0.pop();
    }

    /// `None` if the text stays as it is.
    fn filled(&mut self, mut written: &str) -> Option<Text> {
        if !written.contains("${") {
            return None;
        }
        let Some(pieces) = pieces(&mut written, 0) else {
            self.refuse(MALFORMED.into());
            return None;
        };
        let mut text = Text::new(self.join(&pieces), Style::Filled);
        text.origin = std::mem::take(&mut self.origin);
        Some(text)
    }

    fn join(&mut self, pieces: &[Piece<'_>]) -> String {
        let mut joined = String::new();
        for piece in pieces {
            // Past the limit, which has been reported, nothing more is read.
            if self.bytes > MOST_BYTES {
                break;
            }
            let part = Zeroizing::new(match piece {
                Piece::Literal(text) => (*text).to_owned(),
                Piece::Variable(name, default) => self.variable(name, default.as_deref()),
                Piece::File(path) => self.file(path),
            });
            joined.push_str(&part);
        }
        joined
    }

    fn variable(&mut self, name: &str, default: Option<&[Piece<'_>]>) -> String {
        match (self.outside.variable(name), default) {
            (Ok(Some(value)), _) if !value.expose().is_empty() => {
                let upper = name.to_ascii_uppercase();
                self.origin.has_variable = true;
                self.origin.names_a_secret |= SECRET_NAME_PARTS.iter().any(|it| upper.contains(it));
                self.counted(value.expose())
            }
            (Ok(_), Some(default)) => self.join(default),
            // An empty one would turn `${DATA}/out` into `/out`.
            (Ok(Some(_)), None) => self.miss(format!(
                "the environment variable {name} is empty; write ${{{name}:-}} if it may be"
            )),
            (Ok(None), None) => self.miss(format!("the environment variable {name} is not set")),
            (Err(error), _) => self.refuse(format!(
                "cannot read the environment variable {name}: {error}"
            )),
        }
    }

    fn file(&mut self, path: &[Piece<'_>]) -> String {
        let problems_before = self.missing.len() + self.faults.len();
        let path = self.join(path);
        if self.missing.len() + self.faults.len() > problems_before {
            return path;
        }
        self.origin.has_file = true;
        let file = if self.origin.names_a_secret {
            "the file that it names".to_owned()
        } else {
            format!("the file {}", path.escape_debug())
        };
        match self.outside.file(&path) {
            Ok(content) => {
                let text = content.expose().trim_start_matches('\u{feff}');
                let line = text.strip_suffix("\r\n").or(text.strip_suffix('\n'));
                match line.unwrap_or(text) {
                    "" => self.miss(format!("{file} is empty")),
                    text => self.counted(text),
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.miss(format!("{file} does not exist"))
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.miss(format!("cannot read {file}: {error}"))
            }
            Err(error) => self.refuse(format!("cannot read {file}: {error}")),
        }
    }

    fn counted(&mut self, text: &str) -> String {
        self.bytes += text.len();
        if self.bytes > MOST_BYTES {
            return self.refuse("the values from outside pass the limit of 8 MiB".into());
        }
        text.to_owned()
    }

    /// Returns the stand-in. The message names what is missing.
    fn miss(&mut self, message: String) -> String {
        let (path, stand_in) = (self.path.clone(), stand_in_word(&message));
        self.missing.push(Fault { path, message });
        self.origin.is_unset = true;
        stand_in
    }

    fn refuse(&mut self, message: String) -> String {
        let path = self.path.clone();
        self.faults.push(Fault { path, message });
        String::new()
    }
}
