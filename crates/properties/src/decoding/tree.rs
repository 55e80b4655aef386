//! One value in each format. The schemas have more types than it uses, for damage to reach.

use nats_sink_model::json::Json;

use crate::SECRET;
use crate::draw::Draw;

pub(super) const AVRO_SCHEMA: &str = r#"{"type": "record", "name": "Tree", "fields": [
    {"name": "extra", "type": ["null", "boolean", "float", "double",
        {"type": "map", "values": "Tree"}, {"type": "array", "items": "null"},
        {"type": "enum", "name": "E", "symbols": ["A", "B"]},
        {"type": "int", "logicalType": "time-millis"},
        {"type": "long", "logicalType": "timestamp-micros"},
        {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"},
        {"type": "record", "name": "B", "fields": [
            {"name": "b", "type": {"type": "bytes", "logicalType": "big-decimal"}}]}]},
    {"name": "number", "type": "long"}, {"name": "text", "type": "string"},
    {"name": "items", "type": {"type": "array", "items": "Tree"}}]}"#;

pub(super) const PROTO_SCHEMA: &str = r#"syntax = "proto3";
    import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
    import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
    message Tree {
        google.protobuf.Value extra = 1; sint64 number = 2; string text = 3; repeated Tree items = 4;
        oneof more { google.protobuf.Any any = 5; google.protobuf.Timestamp at = 6;
            google.protobuf.Duration took = 7; Lists lists = 8; float ratio = 9; bytes data = 10; }
        message Lists { repeated fixed32 a = 1; repeated bool b = 2; map<int32, Tree> c = 3; }
    }"#;

pub(super) struct Tree {
    number: i64,
    text: String,
    items: Vec<Self>,
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn zigzag(number: i64) -> Vec<u8> {
    varint(((number << 1) ^ (number >> 63)).cast_unsigned())
}

fn avro_bytes(bytes: &[u8]) -> Vec<u8> {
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

    pub fn avro_container(&self) -> Vec<u8> {
        let marker = vec![7; 16];
        let parts = [
            b"Obj\x01\x02".to_vec(),
            avro_bytes(b"avro.schema"),
            avro_bytes(AVRO_SCHEMA.as_bytes()),
            zigzag(0),
            marker.clone(),
            zigzag(1),
            avro_bytes(&self.avro()),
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
