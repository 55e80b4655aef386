//! Any message that a server can pass on is read back whole, and any bytes at all give the same
//! frames wherever they are cut.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use nats_sink_jetstream::probes::{Frame, Incoming};
use nats_sink_model::record::{Headers, Reason};

use crate::Verdict;
use crate::draw::Draw;

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let sent = [(); 2].map(|()| Sent::drawn(draw));
    let wire = sent.each_ref().map(Sent::wire).join(&b"PING\r\n"[..]);
    match &frames(&wire, || 1 + draw.below(40))[..] {
        [
            Ok(Frame::Message(first)),
            Ok(Frame::Ping),
            Ok(Frame::Message(second)),
        ] => {
            sent[0].assert_is_in(first);
            sent[1].assert_is_in(second);
        }
        frames => panic!("{frames:?} from {}", wire.escape_ascii()),
    }
    let [_, of_damaged] = [input, &draw.damaged(&wire)].map(|wire| {
        let at_once = frames(wire, || usize::MAX);
        assert_eq!(
            frames(wire, || 1 + draw.below(40)),
            at_once,
            "{}",
            wire.escape_ascii()
        );
        at_once
    });
    match of_damaged.last() {
        Some(Err(_)) => "refused",
        _ => "read",
    }
}

/// Up to the first error.
fn frames(mut wire: &[u8], mut piece_bytes: impl FnMut() -> usize) -> Vec<Result<Frame, Reason>> {
    let (mut buffer, mut frames) = (BytesMut::new(), Vec::new());
    while !frames.last().is_some_and(Result::is_err) {
        match Frame::take(&mut buffer).transpose() {
            Some(frame) => frames.push(frame),
            None if wire.is_empty() => break,
            None => {
                buffer.extend_from_slice(wire.split_off(..piece_bytes().min(wire.len())).unwrap())
            }
        }
    }
    frames
}

struct Sent {
    subject: Vec<u8>,
    reply: Option<&'static str>,
    block: Vec<u8>,
    /// What the block holds, if it is well formed.
    headers: Option<Headers>,
    payload: Vec<u8>,
}

impl Sent {
    fn drawn(draw: &mut Draw<'_>) -> Self {
        let mut subject = [b"s", &draw.noise()[..]].concat();
        subject.retain(|byte| *byte != b'\n');
        let line = |draw: &mut Draw<'_>| {
            (
                draw.pick(&["A", "a", "B-b"]),
                draw.text().replace(['\r', '\n'], ""),
            )
        };
        let lines = draw.up_to(3, line);
        let text = String::from_iter(
            lines
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let sound = format!("NATS/1.0\r\n{text}\r\n").into_bytes();
        let (block, headers) = match draw.below(4) {
            0 => (Vec::new(), Some(Headers::default())),
            1 => (sound, Some(lines.into_iter().collect())),
            2 => (draw.damaged(&sound), None),
            _ => (draw.noise(), None),
        };
        Self {
            subject,
            reply: draw.one_in(2).then_some("$JS.ACK.S.c.1.2.3.4.5"),
            block,
            headers,
            payload: draw.noise(),
        }
    }

    fn wire(&self) -> Vec<u8> {
        let (reply, head) = (self.reply.unwrap_or_default(), self.block.len());
        let total = head + self.payload.len();
        let (verb, sizes) = match head {
            0 => ("MSG ", format!(" 1 {reply} {total}\r\n")),
            _ => ("HMSG ", format!(" 1 {reply} {head} {total}\r\n")),
        };
        [
            verb.as_bytes(),
            &self.subject,
            sizes.as_bytes(),
            &self.block,
            &self.payload,
            b"\r\n",
        ]
        .concat()
    }

    fn assert_is_in(&self, read: &Incoming) {
        const RAW_SUBJECT: &str = "X-Nats-Sinks-Raw-Subject";
        let raw = |name| Some(BASE64_STANDARD.decode(read.headers.get(name)?).unwrap());
        assert_eq!(
            raw(RAW_SUBJECT).unwrap_or(read.subject.clone().into()),
            self.subject
        );
        assert_eq!(read.reply.as_deref(), self.reply);
        assert_eq!(read.payload, self.payload);
        match raw("X-Nats-Sinks-Raw-Headers") {
            Some(block) => assert_eq!(block, self.block),
            None => assert!(str::from_utf8(&self.block).is_ok()),
        }
        if let Some(headers) = &self.headers {
            let lines = read
                .headers
                .lines()
                .filter(|(name, _)| *name != RAW_SUBJECT);
            assert_eq!(Vec::from_iter(lines), Vec::from_iter(headers.lines()));
        }
    }
}
