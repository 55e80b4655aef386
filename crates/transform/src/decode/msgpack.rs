//! MessagePack as JSON.

use rmp::Marker;

use super::fault::Decoded;
use super::input::Input;
use super::output::{NANOS_PER_SECOND, Output};

const TIMESTAMP: i8 = -1;

pub(super) fn value(input: &mut Input<'_>, out: &mut Output) -> Decoded {
    let marker = Marker::from_u8(input.byte()?);
    let length = length(marker, input)?;
    match marker {
        Marker::Null => out.null(),
        Marker::True => out.boolean(true),
        Marker::False => out.boolean(false),
        Marker::FixPos(number) => out.integer(number),
        Marker::FixNeg(number) => out.integer(number),
        Marker::U8 => out.integer(input.byte()?),
        Marker::U16 => out.integer(u16::from_be_bytes(input.array()?)),
        Marker::U32 => out.integer(u32::from_be_bytes(input.array()?)),
        Marker::U64 => out.integer(u64::from_be_bytes(input.array()?)),
        Marker::I8 => out.integer(i8::from_be_bytes(input.array()?)),
        Marker::I16 => out.integer(i16::from_be_bytes(input.array()?)),
        Marker::I32 => out.integer(i32::from_be_bytes(input.array()?)),
        Marker::I64 => out.integer(i64::from_be_bytes(input.array()?)),
        // Encoders may write a double in this form if that keeps its value.
        Marker::F32 => out.float(f64::from(f32::from_be_bytes(input.array()?))),
        Marker::F64 => out.float(f64::from_be_bytes(input.array()?)),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            out.utf8(input.take(length)?)
        }
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => out.bytes(input.take(length)?),
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => array(length, input, out),
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => map(length, input, out),
        Marker::FixExt1
        | Marker::FixExt2
        | Marker::FixExt4
        | Marker::FixExt8
        | Marker::FixExt16
        | Marker::Ext8
        | Marker::Ext16
        | Marker::Ext32 => extension(input.byte()?.cast_signed(), input.take(length)?, out),
        Marker::Reserved => Err("it is not MessagePack".into()),
    }
}

/// The count of bytes or items that belong to the marker, if it has one.
fn length(marker: Marker, input: &mut Input<'_>) -> Decoded<u32> {
    Ok(match marker {
        Marker::FixStr(length) | Marker::FixArray(length) | Marker::FixMap(length) => length.into(),
        Marker::Str8 | Marker::Bin8 | Marker::Ext8 => input.byte()?.into(),
        Marker::Str16 | Marker::Bin16 | Marker::Ext16 | Marker::Array16 | Marker::Map16 => {
            u16::from_be_bytes(input.array()?).into()
        }
        Marker::Str32 | Marker::Bin32 | Marker::Ext32 | Marker::Array32 | Marker::Map32 => {
            u32::from_be_bytes(input.array()?)
        }
        Marker::FixExt1 => 1,
        Marker::FixExt2 => 2,
        Marker::FixExt4 => 4,
        Marker::FixExt8 => 8,
        Marker::FixExt16 => 16,
        _ => 0,
    })
}

fn array(count: u32, input: &mut Input<'_>, out: &mut Output) -> Decoded {
    out.open('[')?;
    for _ in 0..count {
        out.item()?;
        value(input, out)?;
    }
    out.close(']')
}

fn map(count: u32, input: &mut Input<'_>, out: &mut Output) -> Decoded {
    out.open('{')?;
    for _ in 0..count {
        let start = out.begin_key()?;
        value(input, out)?;
        out.end_key(start)?;
        value(input, out)?;
    }
    out.close('}')
}

fn extension(kind: i8, data: &[u8], out: &mut Output) -> Decoded {
    if kind == TIMESTAMP {
        return out.instant(timestamp_nanos(Input(data))?);
    }
    out.open('{')?;
    out.key("ext_type")?;
    out.integer(kind)?;
    out.key("data")?;
    out.bytes(data)?;
    out.close('}')
}

fn timestamp_nanos(mut data: Input<'_>) -> Decoded<i128> {
    const SECONDS_BITS: u32 = 34;
    const INVALID: &str = "a timestamp is invalid";
    let (nanos, seconds): (i128, i128) = match data.0.len() {
        4 => (0, u32::from_be_bytes(data.array()?).into()),
        8 => {
            let both = i128::from(u64::from_be_bytes(data.array()?));
            (both >> SECONDS_BITS, both % (1 << SECONDS_BITS))
        }
        12 => (
            u32::from_be_bytes(data.array()?).into(),
            i64::from_be_bytes(data.array()?).into(),
        ),
        _ => return Err(INVALID.into()),
    };
    if nanos >= NANOS_PER_SECOND {
        return Err(INVALID.into());
    }
    Ok(seconds * NANOS_PER_SECOND + nanos)
}
