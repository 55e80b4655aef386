//! A message as it arrives on either connection.

use std::borrow::Cow;

use async_nats::{Message, Subject};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use nats_sink_model::record::{Headers, Origin, Record};

/// Added where text cannot hold what was sent. They hold the bytes, in base64.
pub(super) const RAW_SUBJECT: &str = "X-Nats-Sinks-Raw-Subject";
pub(super) const RAW_HEADERS: &str = "X-Nats-Sinks-Raw-Headers";

#[doc(hidden)]
#[derive(Debug, PartialEq)]
pub struct Incoming {
    pub subject: String,
    pub reply: Option<String>,
    pub headers: Headers,
    /// A code and its description.
    pub status: Option<(u16, String)>,
    /// A copy. A slice would keep a whole read buffer alive, which the byte budget cannot count.
    pub payload: Bytes,
    /// As the server counts it against a pull's `max_bytes`.
    pub size_bytes: usize,
}

impl From<Message> for Incoming {
    fn from(message: Message) -> Self {
        let named = message.headers.iter().flat_map(|headers| headers.iter());
        let lines = named.flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        let description = message.description.unwrap_or_default();
        Self {
            subject: message.subject.into_string(),
            reply: message.reply.map(Subject::into_string),
            headers: Headers::from_iter(lines),
            status: message.status.map(|code| (code.as_u16(), description)),
            payload: Bytes::copy_from_slice(&message.payload),
            size_bytes: message.length,
        }
    }
}

impl Incoming {
    pub(crate) fn into_record(self, origin: Origin) -> Record {
        Record::new(self.subject, self.headers, self.payload.into(), origin)
    }

    /// With no payload yet. What the client can read comes out as the client gives it.
    pub(crate) fn from_wire(subject: &[u8], reply: Option<&[u8]>, block: &[u8]) -> Self {
        let (subject_text, block_text) = (escaped(subject), escaped(block));
        let mut read = HeaderBlock::parse(&block_text);
        if read.is_malformed || block_text.len() != block.len() {
            read.lines.push((RAW_HEADERS, BASE64.encode(block)));
        }
        if subject_text.len() != subject.len() {
            read.lines.push((RAW_SUBJECT, BASE64.encode(subject)));
        }
        Self {
            subject: subject_text.into_owned(),
            reply: reply.map(|reply| escaped(reply).into_owned()),
            headers: Headers::from_iter(read.lines),
            status: read.status,
            payload: Bytes::new(),
            size_bytes: subject.len() + reply.map_or(0, <[u8]>::len) + block.len(),
        }
    }
}

/// A byte that is not UTF-8 becomes `%XX`. U+FFFD would make different ids and subjects equal.
fn escaped(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text.into()
}

#[derive(Default)]
struct HeaderBlock<'a> {
    status: Option<(u16, String)>,
    lines: Vec<(&'a str, String)>,
    is_malformed: bool,
}

impl<'a> HeaderBlock<'a> {
    fn parse(text: &'a str) -> Self {
        let mut block = Self::default();
        let mut lines = text.lines().peekable();
        match lines.next_if(|line| line.starts_with("NATS/1.0")) {
            Some(first) => block.read_status(first["NATS/1.0".len()..].trim()),
            None => block.is_malformed = !text.is_empty(),
        }
        while let Some(line) = lines.next() {
            let Some((name, value)) = line.split_once(':') else {
                block.is_malformed |= !line.is_empty();
                continue;
            };
            block.is_malformed |= !name.bytes().all(|byte| byte.is_ascii_graphic());
            let mut value = value.replace('\r', " ");
            while let Some(more) = lines.next_if(|next| next.starts_with(char::is_whitespace)) {
                value.push_str(&more.replace('\r', " "));
            }
            block.lines.push((name, value));
        }
        block
    }

    fn read_status(&mut self, text: &str) {
        let (code, description) = text.split_once(' ').unwrap_or((text, ""));
        let code = code.parse().ok().filter(|code| (100..1000).contains(code));
        self.status = code.map(|code| (code, description.trim().to_owned()));
        self.is_malformed = self.status.is_none() && !text.is_empty();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(block: &[u8]) -> Vec<String> {
        let headers = Incoming::from_wire(b"a", None, block).headers;
        let line = |(name, value)| match name {
            RAW_HEADERS => "raw".to_owned(),
            _ => format!("{name}={value}"),
        };
        headers.lines().map(line).collect()
    }

    #[test]
    fn a_fault_in_one_line_costs_no_other() {
        assert_eq!(headers(b"NATS/1.0\r\nA: 1\r\n 2\r\n\r\n"), ["A=1 2"]);
        for (block, lines) in [
            (
                &b"NATS/1.0\r\nA: \xfc\r\nB: 2"[..],
                &["A=%FC", "B=2", "raw"][..],
            ),
            (b"NATS/1.0\r\nA a: 1\r\nB: 2", &["A a=1", "B=2", "raw"]),
            (b"NATS/1.0\r\nA\r\nB: 2", &["B=2", "raw"]),
            (b"NATS/1.0 what\r\nB: 2", &["B=2", "raw"]),
            (b"B: 2", &["B=2", "raw"]),
        ] {
            assert_eq!(headers(block), lines);
        }
    }

    #[test]
    fn a_status_is_read_with_its_description() {
        let read = Incoming::from_wire(b"a", None, b"NATS/1.0 409 Consumer Deleted\r\n\r\n");
        assert_eq!(read.status, Some((409, "Consumer Deleted".into())));
    }
}
