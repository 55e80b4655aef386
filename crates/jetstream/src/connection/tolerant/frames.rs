//! Cuts what a server sends into frames. Only the sizes in a frame need to make sense.

use bytes::{Buf, Bytes, BytesMut};
use memchr::memmem;
use nats_sink_model::record::Reason;

use super::Incoming;

/// The id of the reader's one subscription.
pub(super) const SUBSCRIPTION: &str = "1";

/// Both far beyond what a server can be set to allow.
const LONGEST_LINE_BYTES: usize = 16 << 20;
const LARGEST_MESSAGE_BYTES: usize = i32::MAX as usize;
const LINE_END: &[u8] = b"\r\n";

#[doc(hidden)]
#[derive(Debug, PartialEq)]
pub enum Frame {
    Message(Incoming),
    Info(Bytes),
    Error(String),
    Ping,
    Pong,
    Ok,
}

fn malformed() -> Reason {
    "the server sent something that is not the NATS protocol".into()
}

impl Frame {
    /// Takes the first frame off `buffer`. `None` if it has not all arrived.
    pub fn take(buffer: &mut BytesMut) -> Result<Option<Self>, Reason> {
        let Some(line_bytes) = memmem::find(buffer, LINE_END) else {
            return (buffer.len() <= LONGEST_LINE_BYTES)
                .then_some(None)
                .ok_or_else(malformed);
        };
        let line = &buffer[..line_bytes];
        let mut words = line.splitn(2, |byte| *byte == b' ');
        let (verb, rest) = (words.next(), words.next().unwrap_or_default());
        let frame = match verb.unwrap_or_default() {
            b"MSG" => return take_message(buffer, line_bytes, false),
            b"HMSG" => return take_message(buffer, line_bytes, true),
            b"INFO" => Self::Info(Bytes::copy_from_slice(rest)),
            b"-ERR" => Self::Error(String::from_utf8_lossy(rest).trim_matches('\'').into()),
            b"PING" => Self::Ping,
            b"PONG" => Self::Pong,
            b"+OK" => Self::Ok,
            _ => return Err(malformed()),
        };
        buffer.advance(line_bytes + LINE_END.len());
        Ok(Some(frame))
    }
}

/// `[H]MSG subject subscription [reply] [header bytes] bytes`
struct Announcement<'a> {
    subject: &'a [u8],
    reply: Option<&'a [u8]>,
    header_bytes: usize,
    total_bytes: usize,
}

impl<'a> Announcement<'a> {
    /// From the right, because the subject is the one part that a publisher chooses.
    fn parse(mut line: &'a [u8], has_headers: bool) -> Option<Self> {
        let mut last_word = || {
            let end = line.iter().rposition(|byte| *byte != b' ')? + 1;
            let space = memchr::memrchr(b' ', &line[..end])?;
            let word = &line[space + 1..end];
            line = &line[..space];
            Some(word)
        };
        let size = |word: &[u8]| str::from_utf8(word).ok()?.parse::<usize>().ok();
        let total_bytes = size(last_word()?)?;
        let header_bytes = if has_headers { size(last_word()?)? } else { 0 };
        let reply = Some(last_word()?).filter(|word| *word != SUBSCRIPTION.as_bytes());
        if reply.is_some() && last_word()? != SUBSCRIPTION.as_bytes() {
            return None;
        }
        let subject = &line[memchr::memchr(b' ', line)? + 1..];
        (header_bytes <= total_bytes && total_bytes <= LARGEST_MESSAGE_BYTES).then_some(Self {
            subject,
            reply,
            header_bytes,
            total_bytes,
        })
    }
}

fn take_message(
    buffer: &mut BytesMut,
    line_bytes: usize,
    has_headers: bool,
) -> Result<Option<Frame>, Reason> {
    let said = Announcement::parse(&buffer[..line_bytes], has_headers).ok_or_else(malformed)?;
    let start = line_bytes + LINE_END.len();
    let (payload_start, end) = (start + said.header_bytes, start + said.total_bytes);
    match buffer.get(end..end + LINE_END.len()) {
        None => return Ok(None),
        Some(LINE_END) => {}
        Some(_) => return Err(malformed()),
    }
    let mut message = Incoming::from_wire(said.subject, said.reply, &buffer[start..payload_start]);
    message.payload = Bytes::copy_from_slice(&buffer[payload_start..end]);
    buffer.advance(end + LINE_END.len());
    message.size_bytes += message.payload.len();
    Ok(Some(Frame::Message(message)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_cannot_be_are_refused() {
        for wire in [
            "HMSG a 1 5 4\r\n",
            "MSG a 1 18446744073709551615\r\n",
            "MSG a 1 -1\r\n",
            "MSG a 1 1\r\nab\r\n",
            "MSG 1\r\n",
        ] {
            assert!(Frame::take(&mut wire.into()).is_err(), "{wire}");
        }
    }
}
