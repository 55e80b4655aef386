//! Decompression that stops at a limit.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder};

use super::fault::{Decoded, Fault};
use super::input::Input;

const SNAPPY_STREAM: &[u8] = b"\xff\x06\x00\x00sNaPpY";
const S2_STREAM: &[u8] = b"\xff\x06\x00\x00S2sTwO";
/// The stream of snappy-java, which Kafka's clients write. Two version numbers follow.
const JAVA_STREAM: &[u8] = b"\x82SNAPPY\x00";
/// What the highest level of zstd asks for. Only as much of it is touched as is decoded.
const LARGEST_WINDOW_LOG: u32 = 27;
const MOST_CODINGS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Gzip,
    Deflate,
    Zstd,
    /// S2 extends Snappy, so one reader serves both.
    Snappy,
}

impl Codec {
    /// What a `Content-Encoding` names, in the order in which it is undone.
    pub fn of_header(value: &str) -> Decoded<Vec<Self>> {
        let mut codecs = Vec::new();
        for name in value.rsplit(',') {
            codecs.push(match name.trim().to_ascii_lowercase().as_str() {
                "" | "identity" => continue,
                "gzip" | "x-gzip" => Self::Gzip,
                "zstd" => Self::Zstd,
                "snappy" | "x-snappy-framed" | "s2" => Self::Snappy,
                _ => return Err("its Content-Encoding is not gzip, zstd, snappy or s2".into()),
            });
        }
        if codecs.len() > MOST_CODINGS {
            return Err(format!("its Content-Encoding has over {MOST_CODINGS} steps").into());
        }
        Ok(codecs)
    }

    pub fn decompress(self, packed: &[u8], most_bytes: usize) -> Decoded<Vec<u8>> {
        match self {
            _ if packed.is_empty() => Err("it is empty, and so not compressed".into()),
            Self::Gzip => read_all(MultiGzDecoder::new(packed), most_bytes, "gzip"),
            Self::Deflate => read_all(DeflateDecoder::new(packed), most_bytes, "deflate"),
            Self::Zstd => {
                let no_memory = |_| Fault::Unavailable("zstd got no memory".into());
                let mut decoder = zstd::Decoder::with_buffer(packed).map_err(no_memory)?;
                let limited = decoder.window_log_max(LARGEST_WINDOW_LOG);
                limited.map_err(no_memory)?;
                read_all(decoder, most_bytes, "zstd with a window of up to 128 MiB")
            }
            Self::Snappy => snappy(packed, most_bytes),
        }
    }
}

fn read_all(decoder: impl Read, most_bytes: usize, name: &str) -> Decoded<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = decoder.take(most_bytes as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|_| format!("it is not whole and valid {name}"))?;
    if bytes.len() > most_bytes {
        return Err(Fault::too_large(most_bytes));
    }
    Ok(bytes)
}

const NOT_SNAPPY: &str = "it is not whole and valid Snappy or S2";

/// No block can start as one of the streams does.
fn snappy(packed: &[u8], most_bytes: usize) -> Decoded<Vec<u8>> {
    let (mut input, mut bytes) = (Input(packed), Vec::new());
    if input.skip(SNAPPY_STREAM) || input.skip(S2_STREAM) {
        while !input.is_empty() {
            append_chunk(&mut input, &mut bytes, most_bytes)?;
        }
    } else if input.skip(JAVA_STREAM) {
        input.array::<8>()?;
        while !input.is_empty() {
            let length = u32::from_be_bytes(input.array()?);
            append_block(input.take(length)?, &mut bytes, most_bytes)?;
        }
    } else {
        append_block(packed, &mut bytes, most_bytes)?;
    }
    Ok(bytes)
}

/// The crate's own reader recurses for each chunk that it skips, checks a block's size only after
/// decoding it, and takes a stream that ends inside a chunk's header for whole.
fn append_chunk(input: &mut Input<'_>, bytes: &mut Vec<u8>, most_bytes: usize) -> Decoded {
    const COMPRESSED: u8 = 0;
    const PLAIN: u8 = 1;
    const FIRST_SKIPPABLE: u8 = 0x80;
    let [kind, low, middle, high] = input.array()?;
    let mut chunk = Input(input.take(u32::from_le_bytes([low, middle, high, 0]))?);
    if kind >= FIRST_SKIPPABLE {
        return Ok(());
    }
    let (checksum, start) = (u32::from_le_bytes(chunk.array()?), bytes.len());
    match kind {
        COMPRESSED => append_block(chunk.0, bytes, most_bytes)?,
        PLAIN if start + chunk.0.len() > most_bytes => return Err(Fault::too_large(most_bytes)),
        PLAIN => bytes.extend_from_slice(chunk.0),
        _ => return Err(NOT_SNAPPY.into()),
    }
    if minlz::crc::crc(&bytes[start..]) != checksum {
        return Err(NOT_SNAPPY.into());
    }
    Ok(())
}

fn append_block(block: &[u8], bytes: &mut Vec<u8>, most_bytes: usize) -> Decoded {
    let (length, _) = minlz::decode_len(block).map_err(|_| NOT_SNAPPY)?;
    let start = bytes.len();
    if length > most_bytes - start {
        return Err(Fault::too_large(most_bytes));
    }
    bytes.resize(start + length, 0);
    minlz::decode_into(&mut bytes[start..], block).map_err(|_| NOT_SNAPPY)?;
    Ok(())
}
