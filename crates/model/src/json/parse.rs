//! Strict reading: no repeated key, no NaN, no lone surrogate, nothing after the value.

use std::ops::Range;
use std::sync::LazyLock;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};
use memchr::memmem::Finder;

use super::{Json, Number, Object};

/// Deeper nesting is refused, which bounds the stack of everything that walks a tree.
pub const MAX_DEPTH: usize = 1000;

/// Says where and why, and never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct SyntaxError {
    pub fault: SyntaxFault,
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxFault {
    #[error("{0}")]
    Malformed(String),
    #[error("a comma with nothing after it")]
    TrailingComma,
    /// The offset is just past the colon of the second occurrence.
    #[error("a key that its object already has")]
    RepeatedKey,
    #[error("nesting deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

impl From<JiterError> for SyntaxError {
    fn from(error: JiterError) -> Self {
        let fault = match error.error_type {
            JiterErrorType::JsonError(JsonErrorType::TrailingComma) => SyntaxFault::TrailingComma,
            other => SyntaxFault::Malformed(other.to_string()),
        };
        let offset = error.index;
        Self { fault, offset }
    }
}

fn refuse<T>(fault: SyntaxFault, offset: usize) -> Result<T, SyntaxError> {
    Err(SyntaxError { fault, offset })
}

impl Json {
    pub fn parse(text: &[u8]) -> Result<Self, SyntaxError> {
        let mut jiter = Jiter::new(text);
        let first = jiter.peek()?;
        let value = tree(&mut jiter, first, 0)?;
        jiter.finish()?;
        Ok(value)
    }
}

fn tree(jiter: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<Json, SyntaxError> {
    match peek {
        Peek::Array | Peek::Object if depth == MAX_DEPTH => {
            refuse(SyntaxFault::TooDeep, jiter.current_index())
        }
        Peek::Array => array(jiter, depth + 1),
        Peek::Object => object(jiter, depth + 1),
        _ => scalar(jiter, peek),
    }
}

fn array(jiter: &mut Jiter<'_>, depth: usize) -> Result<Json, SyntaxError> {
    let mut items = Vec::new();
    let mut next = jiter.known_array()?;
    while let Some(peek) = next {
        items.push(tree(jiter, peek, depth)?);
        next = jiter.array_step()?;
    }
    Ok(Json::Array(items))
}

fn object(jiter: &mut Jiter<'_>, depth: usize) -> Result<Json, SyntaxError> {
    let mut members = Object::new();
    let mut next = jiter.known_object()?.map(str::to_owned);
    while let Some(key) = next {
        if members.contains_key(&key) {
            return refuse(SyntaxFault::RepeatedKey, jiter.current_index());
        }
        let peek = jiter.peek()?;
        members.insert(key, tree(jiter, peek, depth)?);
        next = jiter.next_key()?.map(str::to_owned);
    }
    Ok(Json::Object(members))
}

fn scalar(jiter: &mut Jiter<'_>, peek: Peek) -> Result<Json, SyntaxError> {
    Ok(match peek {
        Peek::Null => jiter.known_null().map(|()| Json::Null)?,
        Peek::True | Peek::False => Json::Bool(jiter.known_bool(peek)?),
        Peek::String => jiter.known_str()?.into(),
        _ => Json::Number(Number::spelt(&String::from_utf8_lossy(
            jiter.known_number_bytes(peek)?,
        ))),
    })
}

/// Accepts exactly what [`Json::parse`] does, without building a tree. Where the cause of a refusal
/// is of no use, [`Outline::of`](super::Outline::of) is faster.
pub fn validate(text: &[u8]) -> Result<(), SyntaxError> {
    let mut jiter = Jiter::new(text);
    let first = jiter.peek()?;
    OpenKeys::new().skip(&mut jiter, first, 0)?;
    Ok(jiter.finish()?)
}

/// True if a key or a string of this valid JSON holds U+0000.
pub fn has_escaped_nul(text: &str) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r"\u0000"));
    ESCAPE.find_iter(text.as_bytes()).any(|at| {
        let backslashes = text[..at].bytes().rev().take_while(|byte| *byte == b'\\');
        backslashes.count().is_multiple_of(2)
    })
}

/// The keys of every object that is still open, innermost last.
struct OpenKeys {
    text: Vec<u8>,
    /// Each key's place in `text`, and its offset in the document.
    keys: Vec<(Range<usize>, usize)>,
}

impl OpenKeys {
    /// Sized so that most payloads never make it grow.
    fn new() -> Self {
        Self {
            text: Vec::with_capacity(512),
            keys: Vec::with_capacity(32),
        }
    }

    fn skip(&mut self, jiter: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<(), SyntaxError> {
        match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => {
                refuse(SyntaxFault::TooDeep, jiter.current_index())
            }
            Peek::Array => self.skip_array(jiter, depth + 1),
            Peek::Object => self.skip_object(jiter, depth + 1),
            _ => Ok(skip_scalar(jiter, peek)?),
        }
    }

    fn skip_array(&mut self, jiter: &mut Jiter<'_>, depth: usize) -> Result<(), SyntaxError> {
        let mut next = jiter.known_array()?;
        while let Some(peek) = next {
            self.skip(jiter, peek, depth)?;
            next = jiter.array_step()?;
        }
        Ok(())
    }

    fn skip_object(&mut self, jiter: &mut Jiter<'_>, depth: usize) -> Result<(), SyntaxError> {
        let (first_key, first_byte) = (self.keys.len(), self.text.len());
        let mut next = jiter.known_object()?;
        while let Some(key) = next {
            let start = self.text.len();
            self.text.extend_from_slice(key.as_bytes());
            self.keys
                .push((start..self.text.len(), jiter.current_index()));
            let peek = jiter.peek()?;
            self.skip(jiter, peek, depth)?;
            next = jiter.next_key()?;
        }
        if let Some(offset) = self.repeat_since(first_key) {
            return refuse(SyntaxFault::RepeatedKey, offset);
        }
        self.keys.truncate(first_key);
        self.text.truncate(first_byte);
        Ok(())
    }

    fn repeat_since(&mut self, first_key: usize) -> Option<usize> {
        let name = |place: &Range<usize>| (place.len(), &self.text[place.clone()]);
        let keys = &mut self.keys[first_key..];
        keys.sort_unstable_by_key(|(place, offset)| (name(place), *offset));
        let pair = keys
            .windows(2)
            .find(|pair| name(&pair[0].0) == name(&pair[1].0))?;
        Some(pair[1].1)
    }
}

fn skip_scalar(jiter: &mut Jiter<'_>, peek: Peek) -> Result<(), JiterError> {
    match peek {
        Peek::Null => jiter.known_null(),
        Peek::True | Peek::False => jiter.known_bool(peek).map(drop),
        Peek::String => jiter.known_str().map(drop),
        _ => jiter.known_number_bytes(peek).map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(text: &[u8]) -> Result<(), SyntaxError> {
        assert_eq!(Json::parse(text).map(drop), validate(text));
        validate(text)
    }

    #[test]
    fn scalars_and_numbers_of_any_size_are_json() {
        for text in [
            "null",
            " 7\n",
            "\"\"",
            "1e999",
            r#"{"a":{"a":1},"b":{"a":2}}"#,
        ] {
            assert_eq!(verdict(text.as_bytes()), Ok(()), "{text}");
        }
    }

    #[test]
    fn what_only_looks_like_json_is_refused() {
        let texts: [&[u8]; 10] = [
            b"",
            b"NaN",
            b"[-Infinity]",
            b"007",
            b"{} {}",
            b"[1,]",
            b"\xef\xbb\xbf{}",
            b"\"\xff\"",
            b"\"a\tb\"",
            br#""\ud83d""#,
        ];
        for text in texts {
            assert!(verdict(text).is_err(), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn a_key_is_repeated_however_it_is_escaped() {
        let error = verdict(br#"[{"a":1,"b":{"c":1},"\u0061":2}]"#).unwrap_err();
        assert_eq!((error.fault, error.offset), (SyntaxFault::RepeatedKey, 29));
    }

    #[test]
    fn an_escaped_backslash_before_u0000_is_no_nul() {
        assert!(has_escaped_nul(r#"["\\u0000","\\\u0000"]"#));
        assert!(!has_escaped_nul(r#"["\\u0000","\u0001"]"#));
    }

    #[test]
    fn nesting_is_bounded() {
        for (open, close) in [("[", "]"), ("{\"a\":", "}")] {
            let nested = |depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
            assert_eq!(verdict(nested(MAX_DEPTH).as_bytes()), Ok(()));
            let error = verdict(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err();
            assert_eq!(error.fault, SyntaxFault::TooDeep);
        }
    }
}
