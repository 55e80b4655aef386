//! A config file's text and tree, and the way back from a fault to its line and column.

use jiter::{Jiter, Peek};
use zeroize::{Zeroize, Zeroizing};

use super::{Fault, Path, Reader, Setting, Step, empty_object};
use crate::json::{Json, SyntaxError, SyntaxFault};

pub const MAX_CONFIG_BYTES: usize = 1024 * 1024;

/// Counted from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    fn of(text: &[u8], offset: usize) -> Self {
        let before = &text[..offset.min(text.len())];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
        let in_line = String::from_utf8_lossy(&before[line_start..]);
        Self {
            line: memchr::memchr_iter(b'\n', before).count() + 1,
            column: in_line.chars().count() + 1,
        }
    }
}

/// Everything that is wrong with a config, one line each: `FILE:LINE:COLUMN: PATH: what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigErrors(pub Vec<String>);

/// May hold secrets, so it has no `Debug` and is wiped when dropped.
pub struct Document {
    name: String,
    text: Zeroizing<Vec<u8>>,
    root: Json,
    /// Values that came from outside the file, and from where.
    overrides: Vec<(Path, String)>,
}

impl Document {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, ConfigErrors> {
        let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let refuse = |offset, problem: &str| {
            let Position { line, column } = Position::of(text, offset);
            ConfigErrors(vec![format!("{name}:{line}:{column}: {problem}")])
        };
        if bytes.len() > MAX_CONFIG_BYTES {
            return Err(refuse(0, "the file is larger than the limit of 1 MiB"));
        }
        if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") || text.contains(&0) {
            return Err(refuse(0, "the file is UTF-16 or binary; save it as UTF-8"));
        }
        if let Err(error) = std::str::from_utf8(text) {
            return Err(refuse(
                error.valid_up_to(),
                "this is not UTF-8; save the file as UTF-8",
            ));
        }
        let root = Json::parse(text).map_err(|error| {
            let (offset, problem) = explain(text, &error);
            refuse(offset, &problem)
        })?;
        let (name, text) = (name.to_owned(), Zeroizing::new(text.to_vec()));
        Ok(Self {
            name,
            text,
            root,
            overrides: Vec::new(),
        })
    }

    pub fn root(&self) -> &Json {
        &self.root
    }

    /// Replaces the value under these dotted keys. Faults there will name `source`, not the file.
    pub fn set(&mut self, dotted: &str, value: Json, source: &str) {
        let mut place = &mut self.root;
        for key in dotted.split('.') {
            // What is not an object stays as it is, for the reader to refuse.
            let Json::Object(members) = place else { return };
            place = members.entry(key.to_owned()).or_insert_with(empty_object);
        }
        *place = value;
        self.overrides.push((Path::of(dotted), source.to_owned()));
    }

    /// The value and the warnings about it, or every fault.
    pub fn read<T: Setting>(&self) -> Result<(T, Vec<String>), ConfigErrors> {
        self.read_with(T::read)
    }

    pub fn read_with<T>(
        &self,
        read: impl FnOnce(&Json, &mut Reader) -> Option<T>,
    ) -> Result<(T, Vec<String>), ConfigErrors> {
        let mut reader = Reader::default();
        match read(&self.root, &mut reader) {
            Some(value) if reader.faults.is_empty() => Ok((value, self.describe(&reader.warnings))),
            _ => Err(ConfigErrors(self.describe(&reader.faults))),
        }
    }

    /// One line for each fault, in the order of the file.
    fn describe(&self, faults: &[Fault]) -> Vec<String> {
        // Locating a fault reads the file again, so a flood of them must not be quadratic.
        const MOST_LISTED: usize = 100;
        let locate = |fault| (self.position(fault), fault);
        let mut located: Vec<_> = faults.iter().take(MOST_LISTED).map(locate).collect();
        located.sort_by_key(|(position, _)| *position);
        let mut lines: Vec<_> = located
            .iter()
            .map(|(at, fault)| self.line(*at, fault))
            .collect();
        if faults.len() > MOST_LISTED {
            let unlisted = faults.len() - MOST_LISTED;
            lines.push(format!("{}: and {unlisted} more", self.name));
        }
        lines
    }

    fn line(&self, Position { line, column }: Position, fault: &Fault) -> String {
        let Fault { path, message } = fault;
        match self
            .overrides
            .iter()
            .find(|(overridden, _)| overridden == path)
        {
            Some((_, source)) => format!("{source}: {path}: {message}"),
            None if path.0.is_empty() => format!("{}:{line}:{column}: {message}", self.name),
            None => format!("{}:{line}:{column}: {path}: {message}", self.name),
        }
    }

    /// Where the path leads, or as far along it as the file goes.
    fn position(&self, fault: &Fault) -> Position {
        let mut jiter = Jiter::new(&self.text);
        let mut offset = jiter.peek().map_or(0, |_| jiter.current_index());
        for step in &fault.path.0 {
            match enter(&mut jiter, step, &self.text) {
                Some(found) => offset = found,
                None => break,
            }
        }
        Position::of(&self.text, offset)
    }
}

impl Drop for Document {
    fn drop(&mut self) {
        wipe(&mut self.root);
    }
}

fn wipe(value: &mut Json) {
    match value {
        Json::String(text) => text.zeroize(),
        Json::Array(items) => items.iter_mut().for_each(wipe),
        Json::Object(members) => members.values_mut().for_each(wipe),
        _ => {}
    }
}

/// Moves to the value under `step`, and returns the offset of its key or of the item.
fn enter(jiter: &mut Jiter<'_>, step: &Step, text: &[u8]) -> Option<usize> {
    match (jiter.peek().ok()?, step) {
        (Peek::Object, Step::Key(wanted)) => {
            let mut found = jiter.known_object().ok()?? == wanted;
            while !found {
                jiter.next_skip().ok()?;
                found = jiter.next_key().ok()?? == wanted;
            }
            Some(key_before(text, jiter.current_index()).start)
        }
        (Peek::Array, Step::Index(wanted)) => {
            let mut item = jiter.known_array().ok()??;
            for _ in 0..*wanted {
                jiter.known_skip(item).ok()?;
                item = jiter.array_step().ok()??;
            }
            Some(jiter.current_index())
        }
        _ => None,
    }
}

/// The quoted key that ends just before `offset`.
fn key_before(text: &[u8], offset: usize) -> std::ops::Range<usize> {
    let is_quote = |at: &usize| *at == 0 || text[at - 1] != b'\\';
    let mut quotes = memchr::memrchr_iter(b'"', &text[..offset]);
    let end = quotes.next().map_or(offset, |at| at + 1);
    quotes.find(is_quote).unwrap_or(0)..end
}

/// Names the slips that people really make, in place of a parser's view of them.
fn explain(text: &[u8], error: &SyntaxError) -> (usize, String) {
    let rest = String::from_utf8_lossy(&text[error.offset.min(text.len())..]);
    let problem = match &error.fault {
        SyntaxFault::RepeatedKey => {
            let key = key_before(text, error.offset);
            let name = String::from_utf8_lossy(&text[key.clone()]);
            return (
                key.start,
                format!("the key {name} appears twice in one object; keep one"),
            );
        }
        SyntaxFault::TrailingComma => "remove the comma before this bracket",
        SyntaxFault::TooDeep => return (error.offset, error.fault.to_string()),
        _ if text.trim_ascii().is_empty() => "the file is empty; it must hold a JSON object",
        _ if rest.starts_with(['/', '#']) => "JSON has no comments; remove this one",
        _ if rest.starts_with('`') => "remove the Markdown fence around the JSON",
        _ if rest.starts_with(['\'', '“', '”', '‘', '’']) => {
            "use straight double quotes (\")"
        }
        _ if rest.starts_with("NaN") || rest.trim_start_matches('-').starts_with("Infinity") => {
            "NaN and Infinity are not JSON; use a finite number"
        }
        _ if ["True", "False", "None"]
            .iter()
            .any(|word| rest.starts_with(word)) =>
        {
            "JSON spells these true, false and null"
        }
        _ if rest.starts_with(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            "this is a no-break or other special space; replace it with a plain one"
        }
        _ if text[..error.offset.min(text.len())].ends_with(b"\\") => {
            "a backslash in text must be doubled (\\\\)"
        }
        other => return (error.offset, format!("this is not valid JSON: {other}")),
    };
    (error.offset, problem.to_owned())
}
