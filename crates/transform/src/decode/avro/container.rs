//! An object container file, which brings its own schema. It becomes an array of its values.

use std::borrow::Cow;

use super::Schema;
use super::datum::{block_count, bytes};
use crate::decode::compression::Codec;
use crate::decode::fault::{Decoded, Fault};
use crate::decode::input::{Input, utf8};
use crate::decode::output::Output;

const MAGIC: &[u8] = b"Obj\x01";
const LONGEST_SCHEMA_BYTES: usize = 256 << 10;
const DAMAGED: &str = "a block of its container is damaged";

pub(in crate::decode) fn values(
    input: &mut Input<'_>,
    out: &mut Output,
    most_bytes: usize,
) -> Decoded {
    let (schema, codec) = header(input)?;
    let marker: [u8; 16] = input.array()?;
    let mut room_bytes = most_bytes;
    out.open('[')?;
    while !input.is_empty() {
        let count = usize::try_from(input.zigzag()?).map_err(|_| DAMAGED)?;
        out.expect(count)?;
        let block = unpacked(bytes(None, input)?, codec, most_bytes)?;
        let left = room_bytes.checked_sub(block.len());
        room_bytes = left.ok_or_else(|| Fault::too_large(most_bytes))?;
        let mut block = Input(&block);
        for _ in 0..count {
            out.item()?;
            schema.datum(&mut block, out)?;
        }
        if !block.is_empty() || !input.skip(&marker) {
            return Err(DAMAGED.into());
        }
    }
    out.close(']')
}

fn header(input: &mut Input<'_>) -> Decoded<(Schema, Option<Codec>)> {
    if !input.skip(MAGIC) {
        return Err("it is no Avro container".into());
    }
    let (mut schema, mut codec): (&[u8], &[u8]) = (b"", b"null");
    while let count @ 1.. = block_count(input)? {
        for _ in 0..count {
            match (bytes(None, input)?, bytes(None, input)?) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                _ => {}
            }
        }
    }
    let codec = match codec {
        b"null" => None,
        b"deflate" => Some(Codec::Deflate),
        b"snappy" => Some(Codec::Snappy),
        b"zstandard" => Some(Codec::Zstd),
        _ => return Err("its container's codec is not null, deflate, snappy or zstandard".into()),
    };
    if schema.len() > LONGEST_SCHEMA_BYTES {
        return Err(format!("its schema has over {LONGEST_SCHEMA_BYTES} bytes").into());
    }
    // The cause would quote the schema, which is a part of the body.
    let schema = Schema::parse(utf8(schema)?, &[]).map_err(|_| "its schema is invalid")?;
    Ok((schema, codec))
}

fn unpacked(block: &[u8], codec: Option<Codec>, most_bytes: usize) -> Decoded<Cow<'_, [u8]>> {
    match codec {
        None => Ok(block.into()),
        Some(Codec::Snappy) => {
            let (packed, stated) = block.split_last_chunk().ok_or(DAMAGED)?;
            let plain = Codec::Snappy.decompress(packed, most_bytes)?;
            let mut checksum = flate2::Crc::new();
            checksum.update(&plain);
            if checksum.sum() != u32::from_be_bytes(*stated) {
                return Err(DAMAGED.into());
            }
            Ok(plain.into())
        }
        Some(codec) => codec.decompress(block, most_bytes).map(Cow::Owned),
    }
}
