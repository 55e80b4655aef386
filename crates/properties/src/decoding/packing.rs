//! Bytes in each kind of compression.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::DeflateEncoder;
use nats_sink_model::gzip;

use crate::draw::Draw;

/// Also gives the name of the compression.
pub(super) fn compressed(draw: &mut Draw<'_>, plain: &[u8]) -> (&'static str, Vec<u8>) {
    let block = minlz::encode_snappy(plain);
    match draw.below(7) {
        0 => ("gzip", gzip::compress(plain, 1)),
        1 => ("zstd", zstd::encode_all(plain, 1).unwrap()),
        2 => ("s2", minlz::encode(plain)),
        3 => ("snappy", block),
        4 => {
            let length = (block.len() as u32).to_be_bytes();
            let start = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
            ("snappy", [&start[..], &length, &block].concat())
        }
        5 => ("s2", stream(b"S2sTwO", 0, &block, plain)),
        _ => ("snappy", stream(b"sNaPpY", 1, plain, plain)),
    }
}

/// A stream of one chunk of this `kind`, and one of padding.
fn stream(name: &[u8], kind: u32, content: &[u8], plain: &[u8]) -> Vec<u8> {
    let header = ((content.len() as u32 + 4) << 8 | kind).to_le_bytes();
    let checksum = minlz::crc::crc(plain).to_le_bytes();
    let (start, padding) = (&b"\xff\x06\0\0"[..], b"\xfe\x01\0\0\0");
    [start, name, &header, &checksum, content, padding].concat()
}

/// A block of an Avro container, with the name of its codec.
pub(super) fn avro_block(draw: &mut Draw<'_>, plain: &[u8]) -> (&'static str, Vec<u8>) {
    match draw.below(4) {
        0 => ("null", plain.into()),
        1 => ("zstandard", zstd::encode_all(plain, 1).unwrap()),
        2 => {
            let mut checksum = flate2::Crc::new();
            checksum.update(plain);
            let checksum = checksum.sum().to_be_bytes().into();
            ("snappy", [minlz::encode_snappy(plain), checksum].concat())
        }
        _ => {
            let mut packed = Vec::new();
            let mut encoder = DeflateEncoder::new(plain, Compression::fast());
            encoder.read_to_end(&mut packed).unwrap();
            ("deflate", packed)
        }
    }
}
