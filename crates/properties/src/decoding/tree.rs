//! One value in each format.

use nats_sink_model::json::Json;

use super::{packing, schemas};
use crate::SECRET;
use crate::draw::Draw;

pub(super) struct Tree {
    number: i64,
    text: String,
    items: Vec<Self>,
}

pub(super) fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

pub(super) fn zigzag(number: i64) -> Vec<u8> {
    varint(((number << 1) ^ (number >> 63)).cast_unsigned())
}

pub(super) fn avro_bytes(bytes: &[u8]) -> Vec<u8> {
    [&zigzag(bytes.len() as i64)[..], bytes].concat()
}

impl Tree {
    pub fn draw(draw: &mut Draw<'_>, depth: usize) -> Self {
        Self {
            number: draw.any::<i64>() >> draw.below(64),
            text: draw.text() + SECRET,
            items: draw.up_to(depth, |draw| Self::draw(draw, depth - 1)),
        }
    }

    pub fn json(&self) -> Json {
        Json::object([
            ("extra", Json::Null),
            ("number", self.number.into()),
            ("text", self.text.as_str().into()),
            ("items", Json::array(self.items.iter().map(Self::json))),
        ])
    }

    pub fn msgpack(&self) -> Vec<u8> {
        let mut bytes = b"\x84\xa5extra\xc0\xa6number\xd3".to_vec();
        bytes.extend(self.number.to_be_bytes());
        bytes.extend(b"\xa4text\xda");
        bytes.extend((self.text.len() as u16).to_be_bytes());
        bytes.extend(self.text.bytes());
        bytes.extend(b"\xa5items");
        bytes.push(0x90 | self.items.len() as u8);
        bytes.extend(self.items.iter().flat_map(Self::msgpack));
        bytes
    }

    pub fn cbor(&self, is_indefinite: bool) -> Vec<u8> {
        let head =
            |major: u8, value: u64| [&[(major << 5) | 27][..], &value.to_be_bytes()].concat();
        let mut bytes = b"\xa4\x65extra\xf6\x66number".to_vec();
        bytes.extend(match self.number {
            ..0 => head(1, (!self.number).cast_unsigned()),
            _ => head(0, self.number.cast_unsigned()),
        });
        bytes.extend(b"\x64text");
        bytes.extend(head(3, self.text.len() as u64));
        bytes.extend(self.text.bytes());
        bytes.extend(b"\x65items");
        bytes.push(if is_indefinite {
            0x9f
        } else {
            0x80 | self.items.len() as u8
        });
        bytes.extend(self.items.iter().flat_map(|it| it.cbor(is_indefinite)));
        bytes.extend(is_indefinite.then_some(0xff_u8));
        bytes
    }

    pub fn avro(&self) -> Vec<u8> {
        let blocks = self.items.iter().map(|it| [zigzag(1), it.avro()].concat());
        let start = [
            zigzag(0),
            zigzag(self.number),
            avro_bytes(self.text.as_bytes()),
        ];
        start
            .into_iter()
            .chain(blocks)
            .flatten()
            .chain([0])
            .collect()
    }

    pub fn avro_container(&self, draw: &mut Draw<'_>) -> Vec<u8> {
        let (codec, block) = packing::avro_block(draw, &self.avro());
        let marker = vec![7; 16];
        let parts = [
            b"Obj\x01\x04".to_vec(),
            avro_bytes(b"avro.schema"),
            avro_bytes(schemas::AVRO.as_bytes()),
            avro_bytes(b"avro.codec"),
            avro_bytes(codec.as_bytes()),
            zigzag(0),
            marker.clone(),
            zigzag(1),
            avro_bytes(&block),
            marker,
        ];
        parts.concat()
    }

    pub fn protobuf(&self) -> Vec<u8> {
        let field =
            |tag: u8, bytes: &[u8]| [&[tag][..], &varint(bytes.len() as u64), bytes].concat();
        let items = self.items.iter().map(|it| field(0x22, &it.protobuf()));
        let rest = [
            field(0x1a, self.text.as_bytes()),
            [vec![0x10], zigzag(self.number)].concat(),
            field(0x0a, &[0x08, 0]),
        ];
        items.chain(rest).flatten().collect()
    }
}
