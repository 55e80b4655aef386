//! Each decoder gives back the value that was encoded. Of any other bytes it makes JSON within its
//! limit, or a rejection that does not quote them.

mod tree;

use std::sync::LazyLock;

use nats_sink_model::config::Setting;
use nats_sink_model::gzip;
use nats_sink_model::json::{Json, validate};
use nats_sink_model::record::{Reason, Record};
use nats_sink_transform::decode::{
    Answer, DecodeRule, Decoder, Registry, RegistrySettings, Undecoded,
};
use serde_json::json;

use self::tree::{AVRO_SCHEMA, PROTO_SCHEMA, Tree};
use crate::draw::Draw;
use crate::{Verdict, assert_fit_for_a_log};

const MOST_BYTES: usize = 1 << 16;
const AVRO_FRAME: &[u8] = &[0, 0, 0, 0, 1];
const PROTOBUF_FRAME: &[u8] = &[0, 0, 0, 0, 2, 0];

#[derive(Debug)]
struct TwoSchemas;

impl Registry for TwoSchemas {
    fn get(&self, segments: &[&str]) -> Result<Answer, Reason> {
        let (status, body) = match segments {
            [.., "1"] => (200, json!({"schema": AVRO_SCHEMA})),
            [.., "2"] => (
                200,
                json!({"schema": PROTO_SCHEMA, "schemaType": "PROTOBUF"}),
            ),
            _ => (404, json!({"error_code": 40403})),
        };
        let body = body.to_string().into();
        Ok(Answer { status, body })
    }
}

impl RegistrySettings for TwoSchemas {
    fn open(&self) -> Result<Box<dyn Registry>, Reason> {
        Ok(Box::new(Self))
    }
}

static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
    let rules = [
        json!({"subject": "msgpack", "format": "msgpack"}),
        json!({"subject": "cbor", "format": "cbor"}),
        json!({"subject": "avro", "format": "avro", "framing": "confluent"}),
        json!({"subject": "container", "format": "avro", "framing": "container"}),
        json!({"subject": "protobuf", "format": "protobuf", "framing": "confluent"}),
        json!({"subject": "gzip", "compression": "gzip"}),
        json!({"subject": "zstd", "compression": "zstd"}),
        json!({"subject": "s2", "compression": "s2"}),
    ];
    let rules = rules.map(|mut rule| {
        rule["max_decoded_bytes"] = MOST_BYTES.into();
        DecodeRule::from_json(&rule.to_string()).unwrap()
    });
    let decoder = Decoder::new(&rules, Some(&TwoSchemas));
    decoder.unwrap().unwrap()
});

pub fn check_msgpack(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let tree = Tree::draw(draw, 3);
    check(draw, "msgpack", &[], &tree.msgpack(), tree.json())
}

pub fn check_cbor(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let tree = Tree::draw(draw, 3);
    let body = tree.cbor(draw.any());
    check(draw, "cbor", &[], &body, tree.json())
}

pub fn check_avro(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let tree = Tree::draw(draw, 3);
    if draw.one_in(4) {
        let expected = Json::array([tree.json()]);
        return check(draw, "container", &[], &tree.avro_container(), expected);
    }
    check(draw, "avro", AVRO_FRAME, &tree.avro(), tree.json())
}

pub fn check_protobuf(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let tree = Tree::draw(draw, 3);
    check(
        draw,
        "protobuf",
        PROTOBUF_FRAME,
        &tree.protobuf(),
        tree.json(),
    )
}

pub fn check_compression(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let expected = Tree::draw(draw, 3).json();
    let text = expected.to_string().into_bytes();
    let block = minlz::encode_snappy(&text);
    let (subject, body) = match draw.below(5) {
        0 => ("gzip", gzip::compress(&text, 1)),
        1 => ("zstd", zstd::encode_all(&text[..], 1).unwrap()),
        2 => ("s2", minlz::encode(&text)),
        3 => {
            let length = (block.len() as u32).to_be_bytes();
            (
                "s2",
                [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &length, &block].concat(),
            )
        }
        _ => {
            let header = ((block.len() as u32 + 4) << 8).to_le_bytes();
            let checksum = minlz::crc::crc(&text).to_le_bytes();
            (
                "s2",
                [&b"\xff\x06\0\0S2sTwO"[..], &header, &checksum, &block].concat(),
            )
        }
    };
    check(draw, subject, &[], &body, expected)
}

fn check(draw: &mut Draw<'_>, subject: &str, frame: &[u8], body: &[u8], expected: Json) -> Verdict {
    let whole = [frame, body].concat();
    let decoded = decode(subject, whole.clone()).unwrap();
    assert_eq!(Json::parse(&decoded).unwrap(), expected);
    let other = if draw.one_in(2) {
        draw.damaged(&whole)
    } else {
        [frame, &draw.up_to(200, |draw| draw.any::<u8>())].concat()
    };
    match decode(subject, other) {
        Ok(json) => {
            assert!(json.len() <= MOST_BYTES && validate(&json).is_ok());
            "read"
        }
        Err(reason) => {
            assert_fit_for_a_log(reason.as_str());
            "refused"
        }
    }
}

fn decode(subject: &str, body: Vec<u8>) -> Result<Vec<u8>, Reason> {
    let mut record = Record::sample(1, subject, body.clone());
    let applied = DECODER.apply(&mut record);
    assert_eq!(record.as_published().payload().bytes()[..], body[..]);
    match applied {
        Ok(_) => Ok(record.payload().bytes().to_vec()),
        Err(Undecoded::Rejected(rejection)) => Err(rejection.reason),
        Err(Undecoded::Unavailable(cause)) => panic!("{cause}"),
    }
}
