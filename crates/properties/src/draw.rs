//! Makes values out of bytes. A small change of the bytes makes a small change of the value.

use std::sync::Arc;

use arbitrary::{Arbitrary, Unstructured};
use nats_sink_model::json::{Json, MAX_DEPTH};
use nats_sink_model::record::{Labels, Record};

use crate::SECRET;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "b", "1", "0", " ", "\t", "\r", "\n", "\r\n", "\0", "\x7f", "é", "～", "😀", "\u{85}", "\u{2028}",
    "\"", "'", "\\", "\\n", "{", "}", "[", "]", ",", ":", ";", ".", "-", "+", "e", "*", ">",
    "/", "?", "#", "@", "%", "&", "=", "MSG ", "PING", "NATS/1.0",
];

#[rustfmt::skip]
const EDGE_NUMBERS: &[&str] = &[
    "0", "1", "-1", "-0", "-0.0", "1.10", "1E3", "1e16", "0.00001", "5e-324", "1e999", "65536", "4294967296",
    "9223372036854775807", "-9223372036854775808", "18446744073709551615", "18446744073709551616",
];

/// When the bytes run out, every choice is the first or the least.
pub struct Draw<'a>(Unstructured<'a>);

impl<'a> Draw<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self(Unstructured::new(input))
    }

    pub fn any<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.0.arbitrary().unwrap_or_default()
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.choose_index(end).unwrap_or_default()
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn up_to<T>(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(most + 1)).map(|_| item(self)).collect()
    }

    /// The bytes that are left, as they are, so that a fuzzer can steer a parser with them.
    pub fn rest(&mut self) -> &'a [u8] {
        self.0.bytes(self.0.len()).unwrap_or_default()
    }

    /// One byte, or one of the words to which some parser gives a meaning.
    fn word(&mut self) -> Vec<u8> {
        if self.one_in(4) {
            vec![self.any()]
        } else {
            self.pick(WORDS).into()
        }
    }

    pub fn noise(&mut self) -> Vec<u8> {
        self.up_to(20, Self::word).concat()
    }

    pub fn text(&mut self) -> String {
        let piece = |draw: &mut Self| {
            if draw.one_in(8) {
                draw.any::<char>().to_string()
            } else {
                draw.pick(WORDS).to_owned()
            }
        };
        let most = self.pick(&[1, 3, 20]);
        self.up_to(most, piece).concat()
    }

    /// JSON in any spelling. An object may repeat a key.
    pub fn json(&mut self, depth: usize) -> String {
        let space = self.pick(&["", "", "", " ", "\n", "\r\t"]);
        let value = match self.below(if depth == 0 { 4 } else { 8 }) {
            0 => self.pick(&["null", "true", "false"]).to_owned(),
            1 | 2 => self.json_number(),
            3 => self.json_string(),
            4 | 5 => format!(
                "[{}{space}]",
                self.up_to(4, |draw| draw.json(depth - 1)).join(",")
            ),
            _ => {
                let member = |draw: &mut Self| {
                    format!("{}{space}:{}", draw.json_string(), draw.json(depth - 1))
                };
                format!("{{{space}{}}}", self.up_to(4, member).join(","))
            }
        };
        format!("{space}{value}{space}")
    }

    fn json_number(&mut self) -> String {
        let integer = self.any::<i64>() >> self.below(64);
        match self.below(5) {
            0 => self.pick(EDGE_NUMBERS).to_owned(),
            1 => integer.to_string(),
            2 => format!("{integer}.{}", self.any::<u64>() >> self.below(64)),
            3 => format!("{integer}e{}", self.any::<i8>() / 4),
            _ => Json::from(self.any::<f64>())
                .to_string()
                .to_uppercase()
                .replace("NULL", "0"),
        }
    }

    fn json_string(&mut self) -> String {
        let text = self.text();
        if !self.one_in(4) {
            return serde_json::Value::from(text).to_string();
        }
        let escapes = text.encode_utf16().map(|unit| format!("\\u{unit:04X}"));
        format!("\"{}\"", String::from_iter(escapes))
    }

    pub fn payload(&mut self) -> Vec<u8> {
        if self.one_in(128) {
            let depth = self.pick(&[200, MAX_DEPTH, MAX_DEPTH + 1]);
            return ["[".repeat(depth), "]".repeat(depth)].concat().into();
        }
        match self.below(4) {
            0 => self.noise(),
            _ => self.json(3).into(),
        }
    }

    /// As the stages might hand it to a sink. It holds [`SECRET`].
    pub fn record(&mut self) -> Record {
        let payload = if self.one_in(4) {
            SECRET.into()
        } else {
            self.payload()
        };
        let mut record = Record::sample(self.any(), &self.text(), payload);
        let header = |draw: &mut Self| match draw.below(4) {
            0 => (draw.text(), draw.text()),
            _ => (
                draw.pick(&["Tag", "tag", "Nats-Msg-Id"]).into(),
                draw.text(),
            ),
        };
        let headers = self.up_to(4, header).into_iter();
        record.headers = headers.chain([("Token".into(), SECRET.into())]).collect();
        record.origin.stream = self.pick(&["EVENTS", "a:1", "É\"\\"]).into();
        record.origin.timestamp_ns = self.any::<i64>() & i64::MAX;
        record.origin.deliveries = self.pick(&[1, 2]);
        record.origin.pending = self.any();
        record.priority = self.one_in(2).then(|| self.text());
        record.labels = Labels::parse(&self.text());
        let metadata = self
            .one_in(4)
            .then(|| format!(r#"{{"a":{}}}"#, self.json(1)));
        record.mission_metadata =
            metadata.and_then(|it| Json::parse(it.as_bytes()).ok().map(Arc::new));
        record
    }

    /// One edit: cuts the text off, changes a number, or replaces a few bytes with a word.
    pub fn damage(&mut self, text: &mut Vec<u8>) {
        let at = self.below(text.len() + 1);
        match self.below(8) {
            0 => text.truncate(at),
            1 | 2 => {
                let is_number =
                    |at: &usize| b": ".contains(&text[at - 1]) && text[*at].is_ascii_digit();
                let starts = Vec::from_iter((1..text.len()).filter(is_number));
                let start = starts.get(self.below(starts.len())).copied().unwrap_or(at);
                let digits = text[start..]
                    .iter()
                    .take_while(|it| it.is_ascii_digit())
                    .count();
                text.splice(start..start + digits, self.pick(EDGE_NUMBERS).bytes());
            }
            kind => {
                let end = text.len().min(at + self.pick(&[0, 1, 1, 4]));
                let word = if kind == 3 { Vec::new() } else { self.word() };
                text.splice(at..end, word);
            }
        }
    }

    /// Up to three edits.
    pub fn damaged(&mut self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        self.up_to(3, |draw| draw.damage(&mut text));
        text
    }
}
