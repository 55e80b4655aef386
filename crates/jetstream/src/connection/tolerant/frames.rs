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

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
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
    let whole = buffer.split_to(end + LINE_END.len()).freeze();
    message.payload = whole.slice(payload_start..end);
    message.size_bytes += message.payload.len();
    Ok(Some(Frame::Message(message)))
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD as BASE64;
    use fastrand::Rng;

    use super::super::incoming::{RAW_HEADERS, RAW_SUBJECT};
    use super::*;

    const SEEDS: u64 = 2000;

    /// Random bytes, among which the protocol's own words are common.
    fn noise(rng: &mut Rng) -> Vec<u8> {
        const WORDS: [&str; 14] = [
            "\r\n",
            "\r",
            "\n",
            " ",
            ":",
            "1",
            "MSG ",
            "HMSG ",
            "PING",
            "NATS/1.0",
            "é",
            "a",
            "7",
            "18446744073709551615",
        ];
        let mut bytes = Vec::new();
        for _ in 0..rng.usize(..24) {
            match rng.bool() {
                true => bytes.extend(WORDS[rng.usize(..WORDS.len())].bytes()),
                false => bytes.push(rng.u8(..)),
            }
        }
        bytes
    }

    struct Sent {
        subject: Vec<u8>,
        reply: Option<&'static str>,
        headers: Vec<u8>,
        payload: Vec<u8>,
    }

    impl Sent {
        fn random(rng: &mut Rng) -> Self {
            let mut subject = [b"s", &noise(rng)[..]].concat();
            subject.retain(|byte| *byte != b'\n');
            let version: &[u8] = if rng.bool() { b"NATS/1.0\r\n" } else { b"" };
            Self {
                subject,
                reply: rng.bool().then_some("$JS.ACK.S.c.1.2.3.4.5"),
                headers: [version, &noise(rng)].concat(),
                payload: noise(rng),
            }
        }

        fn wire(&self) -> Vec<u8> {
            let (reply, head) = (self.reply.unwrap_or_default(), self.headers.len());
            let total = head + self.payload.len();
            let (verb, sizes) = match head {
                0 => ("MSG ", format!(" 1 {reply} {total}\r\n")),
                _ => ("HMSG ", format!(" 1 {reply} {head} {total}\r\n")),
            };
            let line = [verb.as_bytes(), &self.subject, sizes.as_bytes()].concat();
            [&line[..], &self.headers, &self.payload, LINE_END].concat()
        }

        fn assert_is_in(&self, read: &Incoming, seed: u64) {
            let raw = |name| Some(BASE64.decode(read.headers.get(name)?).unwrap());
            let subject = raw(RAW_SUBJECT).unwrap_or(read.subject.clone().into());
            assert_eq!(subject, self.subject, "seed {seed}");
            assert_eq!(read.reply.as_deref(), self.reply, "seed {seed}");
            assert_eq!(read.payload, self.payload, "seed {seed}");
            match raw(RAW_HEADERS) {
                Some(headers) => assert_eq!(headers, self.headers, "seed {seed}"),
                None => assert!(str::from_utf8(&self.headers).is_ok(), "seed {seed}"),
            }
        }
    }

    fn read_in_pieces(mut wire: &[u8], rng: &mut Rng) -> Result<Vec<Frame>, Reason> {
        let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
        while !wire.is_empty() {
            let piece;
            (piece, wire) = wire.split_at(rng.usize(1..=wire.len().min(40)));
            buffer.extend_from_slice(piece);
            while let Some(frame) = Frame::take(&mut buffer)? {
                frames.push(frame);
            }
        }
        Ok(frames)
    }

    #[test]
    fn any_message_is_read_back_whole_however_the_bytes_are_cut() {
        for seed in 0..SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let sent = [(); 3].map(|()| Sent::random(rng));
            let wire = sent.each_ref().map(Sent::wire).join(&b"PING\r\n"[..]);
            let frames = read_in_pieces(&wire, rng).unwrap();
            assert_eq!(frames.len(), 5, "seed {seed}");
            for (sent, frame) in sent.iter().zip(frames.iter().step_by(2)) {
                let Frame::Message(read) = frame else {
                    panic!("seed {seed}: {frame:?}");
                };
                sent.assert_is_in(read, seed);
            }
        }
    }

    #[test]
    fn a_damaged_stream_gives_the_same_result_however_it_is_cut() {
        for seed in 0..SEEDS {
            let rng = &mut Rng::with_seed(seed);
            let mut wire = Sent::random(rng).wire();
            let at = rng.usize(..wire.len());
            wire.splice(at..=at, noise(rng));
            let first = read_in_pieces(&wire, rng);
            assert_eq!(first, read_in_pieces(&wire, rng), "seed {seed}");
        }
    }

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
