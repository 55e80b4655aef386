//! JSON text that is held to limits as it grows, with one spelling of each kind of value.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike, Utc};
use nats_sink_model::json::{JsonWriter, Style, WriteJson};
use nats_sink_model::record::{Payload, PayloadFormat};
use num_bigint::{BigInt, Sign};

use super::fault::{Decoded, Fault};
use super::input::utf8;

pub(super) const MAX_DEPTH: usize = 100;
pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The time to print an integer grows with the square of its length.
const LONGEST_NUMBER_BYTES: usize = 1024;
/// A decimal with more places is written with an exponent.
const MOST_PLACES: u64 = 100;

pub(super) const INSTANT: &str = "%Y-%m-%dT%H:%M:%S%.fZ";
pub(super) const LOCAL_TIME: &str = "%Y-%m-%dT%H:%M:%S%.f";
pub(super) const DATE: &str = "%Y-%m-%d";
pub(super) const TIME_OF_DAY: &str = "%H:%M:%S%.f";

pub(super) struct Output {
    text: String,
    most_bytes: usize,
    depth: usize,
}

impl Output {
    pub fn new(input_bytes: usize, most_bytes: usize) -> Self {
        Self {
            text: String::with_capacity(most_bytes.min(64 + 3 * input_bytes)),
            most_bytes,
            depth: 0,
        }
    }

    pub fn finish(mut self) -> Decoded<Payload> {
        self.expect(0)?;
        // The engine counts a payload's length, and not its capacity.
        self.text.shrink_to_fit();
        let payload = Payload::from(self.text);
        if payload.format() != PayloadFormat::Json {
            return Err("a map has two keys that are the same as text".into());
        }
        Ok(payload)
    }

    /// Fails at once if this many more bytes will not fit.
    pub fn expect(&self, bytes: usize) -> Decoded {
        if self.text.len().saturating_add(bytes) > self.most_bytes {
            return Err(Fault::too_large(self.most_bytes));
        }
        Ok(())
    }

    pub fn descend(&mut self) -> Decoded {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    pub fn open(&mut self, bracket: char) -> Decoded {
        self.text.push(bracket);
        self.descend()
    }

    pub fn close(&mut self, bracket: char) -> Decoded {
        self.text.push(bracket);
        self.ascend();
        self.expect(0)
    }

    /// Starts an item of an array or a member of an object.
    pub fn item(&mut self) -> Decoded {
        if !self.text.ends_with(['[', '{']) {
            self.text.push(',');
        }
        self.expect(0)
    }

    pub fn key(&mut self, key: &str) -> Decoded {
        self.item()?;
        self.string(key)?;
        self.raw(":")
    }

    /// Starts a key of any type. Write its value, and give the result to [`Self::end_key`].
    pub fn begin_key(&mut self) -> Decoded<usize> {
        self.item().map(|()| self.text.len())
    }

    /// A key that is no text becomes the text of its JSON.
    pub fn end_key(&mut self, start: usize) -> Decoded {
        if !self.text[start..].starts_with('"') {
            let json = self.text.split_off(start);
            self.string(&json)?;
        }
        self.raw(":")
    }

    pub fn raw(&mut self, json: &str) -> Decoded {
        self.expect(json.len())?;
        self.text.push_str(json);
        Ok(())
    }

    pub fn null(&mut self) -> Decoded {
        self.raw("null")
    }

    pub fn boolean(&mut self, truth: bool) -> Decoded {
        self.raw(if truth { "true" } else { "false" })
    }

    pub fn integer(&mut self, number: impl itoa::Integer) -> Decoded {
        self.raw(itoa::Buffer::new().format(number))
    }

    /// The shortest digits that give the same float again. JSON has only words for the rest.
    pub fn float<F: ryu::Float + Into<f64>>(&mut self, number: F) -> Decoded {
        match number.into() {
            wide if wide.is_finite() => self.raw(ryu::Buffer::new().format_finite(number)),
            f64::INFINITY => self.string("Infinity"),
            f64::NEG_INFINITY => self.string("-Infinity"),
            _ => self.string("NaN"),
        }
    }

    /// The number `unscaled` times ten to the power of `exponent`.
    pub fn decimal(&mut self, unscaled: &BigInt, exponent: i64) -> Decoded {
        let sign = if unscaled.sign() == Sign::Minus {
            "-"
        } else {
            ""
        };
        let digits = unscaled.magnitude().to_string();
        if exponent == 0 {
            self.raw(&format!("{sign}{digits}"))
        } else if exponent > 0 || exponent.unsigned_abs() > MOST_PLACES {
            self.raw(&format!("{sign}{digits}e{exponent}"))
        } else {
            let places = exponent.unsigned_abs() as usize;
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            self.raw(&format!("{sign}{whole}.{fraction}"))
        }
    }

    pub fn string(&mut self, text: &str) -> Decoded {
        const LONGEST_ESCAPE: usize = 6;
        if self.expect(LONGEST_ESCAPE * text.len()).is_err() {
            let is_long = |byte: &u8| matches!(byte, 0..=7 | 11 | 14..=31);
            let long_escapes = text.bytes().filter(is_long).count();
            self.expect(text.len() + (LONGEST_ESCAPE - 1) * long_escapes)?;
        }
        text.write_json(&mut JsonWriter::new(&mut self.text, Style::AS_WRITTEN));
        Ok(())
    }

    pub fn utf8(&mut self, bytes: &[u8]) -> Decoded {
        self.string(utf8(bytes)?)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Decoded {
        self.expect(bytes.len() / 3 * 4)?;
        self.text.push('"');
        BASE64_STANDARD.encode_string(bytes, &mut self.text);
        self.raw("\"")
    }

    /// Bytes of another length than a UUID's stay bytes.
    pub fn uuid(&mut self, bytes: &[u8]) -> Decoded {
        if bytes.len() != 16 {
            return self.bytes(bytes);
        }
        let digits = hex::encode(bytes);
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]);
        self.string(&groups.join("-"))
    }

    pub fn time(&mut self, time: DateTime<Utc>, format: &str) -> Decoded {
        self.string(&time.naive_utc().format(format).to_string())
    }

    pub fn instant(&mut self, epoch_nanos: i128) -> Decoded {
        let time = time_at(epoch_nanos).ok_or("a time is outside the years 1 to 9999")?;
        self.time(time, INSTANT)
    }
}

pub(super) fn too_deep() -> Fault {
    format!("it is nested deeper than {MAX_DEPTH} levels").into()
}

/// `None` outside the years 1 to 9999.
pub(super) fn time_at(epoch_nanos: i128) -> Option<DateTime<Utc>> {
    let seconds = epoch_nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    let nanos = epoch_nanos.rem_euclid(NANOS_PER_SECOND) as u32;
    DateTime::from_timestamp(seconds, nanos).filter(|time| (1..=9999).contains(&time.year()))
}

/// The bytes of an integer, unless they are too many to print.
pub(super) fn number_bytes(bytes: &[u8]) -> Decoded<&[u8]> {
    if bytes.len() > LONGEST_NUMBER_BYTES {
        return Err(format!("a number is longer than {LONGEST_NUMBER_BYTES} bytes").into());
    }
    Ok(bytes)
}
