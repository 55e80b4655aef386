//! CBOR as JSON.

use std::borrow::Cow;

use ciborium_ll::{Decoder, Error, Header, simple};
use num_bigint::{BigInt, Sign};

use super::fault::Decoded;
use super::input::{CUT_OFF, Input};
use super::output::{DATE, NANOS_PER_SECOND, Output, number_bytes, time_at};

const NOT_CBOR: &str = "it is not CBOR";
const WRONG_CONTENT: &str = "a tag has content of the wrong type";
const REFERS_BACK: &str =
    "it refers to an earlier value; turn off the publisher's string references and value sharing";
const BREAK: &[u8] = &[0xff];

const EPOCH_TIME: u64 = 1;
const POSITIVE_BIGNUM: u64 = 2;
const NEGATIVE_BIGNUM: u64 = 3;
const DECIMAL_FRACTION: u64 = 4;
const STRING_REFERENCE: u64 = 25;
const SHARED_REFERENCE: u64 = 29;
const UUID: u64 = 37;
const EPOCH_DAYS: u64 = 100;
/// The content of these says all: a time, a URI, base64 or a date as text, bytes with a hint for
/// their display, a value or a scope that allows references, a set, and the mark of CBOR itself.
const PLAIN_TAGS: [u64; 12] = [0, 21, 22, 23, 28, 32, 33, 34, 256, 258, 1004, 55799];

fn header(input: &mut Input<'_>) -> Decoded<Header> {
    Ok(match Decoder::from(&mut input.0).pull() {
        Ok(header) => header,
        Err(Error::Io(_)) => return Err(CUT_OFF.into()),
        Err(Error::Syntax(_)) => return Err(NOT_CBOR.into()),
    })
}

pub(super) fn value(input: &mut Input<'_>, out: &mut Output) -> Decoded {
    match header(input)? {
        Header::Positive(number) => out.integer(number),
        Header::Negative(number) => out.integer(negative(number)),
        Header::Float(number) => out.float(number),
        Header::Simple(simple::FALSE) => out.boolean(false),
        Header::Simple(simple::TRUE) => out.boolean(true),
        Header::Simple(simple::NULL | simple::UNDEFINED) => out.null(),
        Header::Simple(number) => out.raw(&format!(r#"{{"simple":{number}}}"#)),
        Header::Bytes(length) => out.bytes(&content(length, Header::Bytes, input)?),
        Header::Text(length) => out.utf8(&content(length, Header::Text, input)?),
        Header::Array(mut count) => {
            out.open('[')?;
            while has_next(&mut count, input) {
                out.item()?;
                value(input, out)?;
            }
            out.close(']')
        }
        Header::Map(mut count) => {
            out.open('{')?;
            while has_next(&mut count, input) {
                let start = out.begin_key()?;
                value(input, out)?;
                out.end_key(start)?;
                value(input, out)?;
            }
            out.close('}')
        }
        Header::Tag(tag) => tagged(tag, input, out),
        Header::Break => Err(NOT_CBOR.into()),
    }
}

fn negative(number: u64) -> i128 {
    -1 - i128::from(number)
}

/// Without a count, the items go on until a break.
fn has_next(count: &mut Option<usize>, input: &mut Input<'_>) -> bool {
    match count {
        None => !input.skip(BREAK),
        Some(0) => false,
        Some(left) => {
            *left -= 1;
            true
        }
    }
}

/// Without a length, the content comes in pieces that are each of the same `kind`.
fn content<'a>(
    length: Option<usize>,
    kind: fn(Option<usize>) -> Header,
    input: &mut Input<'a>,
) -> Decoded<Cow<'a, [u8]>> {
    if let Some(length) = length {
        return input.take(length).map(Cow::Borrowed);
    }
    let mut whole = Vec::new();
    while !input.skip(BREAK) {
        let piece = header(input)?;
        match piece {
            Header::Bytes(Some(length)) | Header::Text(Some(length))
                if piece == kind(Some(length)) =>
            {
                whole.extend_from_slice(input.take(length)?);
            }
            _ => return Err(NOT_CBOR.into()),
        }
    }
    Ok(whole.into())
}

fn byte_string<'a>(input: &mut Input<'a>) -> Decoded<Cow<'a, [u8]>> {
    match header(input)? {
        Header::Bytes(length) => content(length, Header::Bytes, input),
        _ => Err(WRONG_CONTENT.into()),
    }
}

fn tagged(tag: u64, input: &mut Input<'_>, out: &mut Output) -> Decoded {
    match tag {
        EPOCH_TIME => out.instant(epoch_nanos(header(input)?)?),
        EPOCH_DAYS => {
            let nanos = integer(header(input)?)? * 86_400 * NANOS_PER_SECOND;
            let day = time_at(nanos).ok_or("a date is outside the years 1 to 9999")?;
            out.time(day, DATE)
        }
        POSITIVE_BIGNUM | NEGATIVE_BIGNUM => out.decimal(&bignum(tag, input)?, 0),
        DECIMAL_FRACTION => decimal_fraction(input, out),
        UUID => out.uuid(&byte_string(input)?),
        // A number in place of a key or a value would hide it from fields and masks.
        STRING_REFERENCE | SHARED_REFERENCE => Err(REFERS_BACK.into()),
        _ if PLAIN_TAGS.contains(&tag) => {
            out.descend()?;
            value(input, out)?;
            out.ascend();
            Ok(())
        }
        _ => {
            out.open('{')?;
            out.key("tag")?;
            out.integer(tag)?;
            out.key("value")?;
            value(input, out)?;
            out.close('}')
        }
    }
}

fn integer(header: Header) -> Decoded<i128> {
    match header {
        Header::Positive(number) => Ok(number.into()),
        Header::Negative(number) => Ok(negative(number)),
        _ => Err(WRONG_CONTENT.into()),
    }
}

/// A float counts as its shortest digits, so that 0.123 does not become 0.122999907.
fn epoch_nanos(seconds: Header) -> Decoded<i128> {
    let Header::Float(seconds) = seconds else {
        return Ok(integer(seconds)? * NANOS_PER_SECOND);
    };
    let digits = seconds.to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let nanos = format!("{whole}{fraction:0<9.9}").parse();
    Ok(nanos.unwrap_or(i128::MAX))
}

fn bignum(tag: u64, input: &mut Input<'_>) -> Decoded<BigInt> {
    let number = BigInt::from_bytes_be(Sign::Plus, number_bytes(&byte_string(input)?)?);
    Ok(if tag == NEGATIVE_BIGNUM {
        !number
    } else {
        number
    })
}

fn decimal_fraction(input: &mut Input<'_>, out: &mut Output) -> Decoded {
    let Header::Array(count @ (Some(2) | None)) = header(input)? else {
        return Err(WRONG_CONTENT.into());
    };
    let exponent = i64::try_from(integer(header(input)?)?);
    let exponent = exponent.map_err(|_| "an exponent is out of range")?;
    let unscaled = match header(input)? {
        Header::Tag(tag @ (POSITIVE_BIGNUM | NEGATIVE_BIGNUM)) => bignum(tag, input)?,
        other => integer(other)?.into(),
    };
    if count.is_none() && !input.skip(BREAK) {
        return Err(WRONG_CONTENT.into());
    }
    out.decimal(&unscaled, exponent)
}
