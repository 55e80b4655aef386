//! Bodies that are well formed but mean nothing. Random bytes seldom get past the first few checks.

use super::tree::{avro_bytes, varint, zigzag};
use crate::draw::Draw;

const DEPTH: usize = 4;

/// Of any size and either sign.
fn number(draw: &mut Draw<'_>) -> i64 {
    draw.any::<i64>() >> (63 - draw.below(64))
}

/// The lengths are those of times, of a UUID, and of a number that is too long.
fn bytes(draw: &mut Draw<'_>) -> Vec<u8> {
    let mut bytes = draw.up_to(16, Draw::any);
    bytes.resize(draw.pick(&[bytes.len(), 4, 8, 12, 16, 1025]), 0);
    bytes
}

pub(super) fn msgpack(draw: &mut Draw<'_>) -> Vec<u8> {
    let (kind, data) = (draw.pick(&[0xff, 1]), bytes(draw));
    let length = (data.len() as u16).to_be_bytes();
    [&[0xc8][..], &length, &[kind], &data].concat()
}

pub(super) fn cbor(draw: &mut Draw<'_>) -> Vec<u8> {
    cbor_item(draw, DEPTH)
}

fn cbor_item(draw: &mut Draw<'_>, depth: usize) -> Vec<u8> {
    const TAGS: &[u64] = &[1, 2, 3, 4, 25, 37, 100, 258, 999];
    let head = |major: u8, value: u64| [&[(major << 5) | 27][..], &value.to_be_bytes()].concat();
    let item = |draw: &mut Draw<'_>| cbor_item(draw, depth - 1);
    match draw.below(if depth == 0 { 3 } else { 6 }) {
        0 => head(draw.pick(&[0, 1]), number(draw).unsigned_abs()),
        1 => head(7, (number(draw) as f64 / 1000.0).to_bits()),
        2 => {
            let bytes = bytes(draw);
            [head(2, bytes.len() as u64), bytes].concat()
        }
        3 => [head(6, draw.pick(TAGS)), item(draw)].concat(),
        4 => [head(4, 2), item(draw), item(draw)].concat(),
        _ => [vec![0x9f], draw.up_to(3, item).concat(), vec![0xff]].concat(),
    }
}

/// A branch of the first union, and then values for whatever that holds.
pub(super) fn avro(draw: &mut Draw<'_>) -> Vec<u8> {
    let value = |draw: &mut Draw<'_>| match draw.below(3) {
        0 => zigzag(number(draw)),
        1 => avro_bytes(&bytes(draw)),
        _ => avro_bytes(&[avro_bytes(&bytes(draw)), zigzag(number(draw))].concat()),
    };
    [
        zigzag(draw.below(16) as i64),
        draw.up_to(12, value).concat(),
    ]
    .concat()
}

pub(super) fn protobuf(draw: &mut Draw<'_>) -> Vec<u8> {
    protobuf_fields(draw, DEPTH)
}

fn protobuf_fields(draw: &mut Draw<'_>, depth: usize) -> Vec<u8> {
    const TYPE_URLS: &[&str] = &["x/Tree", "x/google.protobuf.Duration", "x/Unknown"];
    let field = |draw: &mut Draw<'_>| {
        let field_number = 1 + draw.below(13) as u8;
        let tag = |wire_type: u8| vec![field_number << 3 | wire_type];
        let sized = |content: Vec<u8>| [tag(2), varint(content.len() as u64), content].concat();
        match draw.below(if depth == 0 { 5 } else { 8 }) {
            0 => [tag(0), varint(number(draw).cast_unsigned())].concat(),
            1 => [tag(1), draw.any::<[u8; 8]>().into()].concat(),
            2 => [tag(5), draw.any::<[u8; 4]>().into()].concat(),
            3 => sized(bytes(draw)),
            4 => sized(draw.pick(TYPE_URLS).into()),
            5 => [tag(3), protobuf_fields(draw, depth - 1), tag(4)].concat(),
            _ => sized(protobuf_fields(draw, depth - 1)),
        }
    };
    draw.up_to(2, field).concat()
}
