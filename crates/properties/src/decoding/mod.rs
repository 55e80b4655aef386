//! Each decoder gives back the value that was encoded. Of any other bytes it makes JSON within its
//! limit, or a rejection that does not quote them.

mod noise;
mod packing;
mod registry;
mod schemas;
mod tree;

use std::fs;
use std::sync::LazyLock;

use apache_avro::headers::{HeaderBuilder, RabinFingerprintHeader};
use nats_sink_model::config::Setting;
use nats_sink_model::json::{Json, validate};
use nats_sink_model::record::Record;
use nats_sink_transform::decode::{DecodeRule, Decoder, Undecoded};
use serde_json::{Value, json};

use self::registry::{AVRO_FRAME, Answers, PROTOBUF_FRAME};
use self::tree::Tree;
use crate::draw::Draw;
use crate::{Verdict, assert_fit_for_a_log};

const MOST_BYTES: usize = 1 << 16;

static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    };
    file("old.proto", schemas::OLD_PROTO);
    let rules = [
        json!({"subject": "msgpack", "format": "msgpack"}),
        json!({"subject": "cbor", "format": "cbor"}),
        json!({"subject": "avro", "format": "avro", "schema": file("tree.avsc", schemas::AVRO)}),
        json!({"subject": "single", "format": "avro", "framing": "single_object",
            "schema": file("plain.avsc", schemas::PLAIN_AVRO)}),
        json!({"subject": "container", "format": "avro", "framing": "container"}),
        json!({"subject": "protobuf", "format": "protobuf", "message": "Tree",
            "schema": file("tree.proto", schemas::PROTO)}),
        json!({"subject": "gzip", "compression": "gzip"}),
        json!({"subject": "zstd", "compression": "zstd"}),
        json!({"subject": "snappy", "compression": "snappy"}),
        json!({"subject": "s2", "compression": "s2"}),
        json!({"subject": "header", "compression": "header"}),
    ];
    decoder(&rules, &Answers::sound())
});

static FINGERPRINT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let schema = apache_avro::Schema::parse_str(schemas::PLAIN_AVRO).unwrap();
    RabinFingerprintHeader::from_schema(&schema).build_header()
});

/// With these rules, and those that need the registry.
fn decoder(rules: &[Value], registry: &Answers) -> Decoder {
    let framed = ["avro", "protobuf"].map(|format| {
        json!({"subject": format!("confluent.{format}"), "format": format, "framing": "confluent"})
    });
    let rules = Vec::from_iter(rules.iter().cloned().chain(framed).map(|mut rule| {
        rule["max_decoded_bytes"] = MOST_BYTES.into();
        DecodeRule::from_json(&rule.to_string()).unwrap()
    }));
    Decoder::new(&rules, Some(registry)).unwrap().unwrap()
}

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
    match draw.below(4) {
        0 => check(draw, "avro", &[], &tree.avro(), tree.json()),
        1 => check(
            draw,
            "confluent.avro",
            AVRO_FRAME,
            &tree.avro(),
            tree.json(),
        ),
        2 => check(draw, "single", &FINGERPRINT, &tree.avro(), tree.json()),
        _ => {
            let body = tree.avro_container(draw);
            check(draw, "container", &[], &body, Json::array([tree.json()]))
        }
    }
}

pub fn check_protobuf(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let tree = Tree::draw(draw, 3);
    let (subject, frame) = draw.pick(&[
        ("protobuf", &[][..]),
        ("confluent.protobuf", PROTOBUF_FRAME),
    ]);
    check(draw, subject, frame, &tree.protobuf(), tree.json())
}

pub fn check_compression(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let expected = Tree::draw(draw, 3).json();
    let mut body = expected.to_string().into_bytes();
    if !draw.one_in(3) {
        let (subject, body) = packing::compressed(draw, &body);
        return check(draw, subject, &[], &body, expected);
    }
    let codings = draw.up_to(4, |draw| {
        let (name, packed) = packing::compressed(draw, &body);
        body = packed;
        name
    });
    let coded = |header: &[u8]| {
        let mut record = Record::sample(1, "header", body.clone());
        let header = String::from_utf8_lossy(header).into_owned();
        record.headers = [("Content-Encoding".to_owned(), header)]
            .into_iter()
            .collect();
        decode(&DECODER, record)
    };
    let header = codings.join(", ").into_bytes();
    assert_eq!(Json::parse(&coded(&header).unwrap()).unwrap(), expected);
    let header = [&header[..], draw.pick(&["", ",gzip"]).as_bytes()].concat();
    verdict(coded(&draw.damaged(&header)))
}

/// Whatever a registry answers, a sound message is read, is refused or waits.
pub fn check_registry(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let (decoder, tree) = (decoder(&[], &Answers::damaged(draw)), Tree::draw(draw, 1));
    let record = if draw.one_in(2) {
        Record::sample(1, "confluent.avro", [AVRO_FRAME, &tree.avro()].concat())
    } else {
        Record::sample(
            1,
            "confluent.protobuf",
            [PROTOBUF_FRAME, &tree.protobuf()].concat(),
        )
    };
    // The second time, the answer is the one that was remembered.
    let [_, again] = [record.clone(), record].map(|record| verdict(decode(&decoder, record)));
    again
}

fn check(draw: &mut Draw<'_>, subject: &str, frame: &[u8], body: &[u8], expected: Json) -> Verdict {
    let decode = |body: Vec<u8>| decode(&DECODER, Record::sample(1, subject, body));
    let whole = [frame, body].concat();
    let decoded = decode(whole.clone()).unwrap();
    assert_eq!(Json::parse(&decoded).unwrap(), expected);
    let other = match (draw.below(3), subject.trim_start_matches("confluent.")) {
        (0, _) => draw.damaged(&whole),
        (1, "avro") => [frame, &noise::avro(draw)].concat(),
        (1, "cbor") => noise::cbor(draw),
        (1, "msgpack") => noise::msgpack(draw),
        (1, "protobuf") => [frame, &noise::protobuf(draw)].concat(),
        _ => [frame, draw.rest()].concat(),
    };
    let verdict = verdict(decode(other));
    assert_ne!(verdict, "waits");
    verdict
}

fn decode(decoder: &Decoder, mut record: Record) -> Result<Vec<u8>, Undecoded> {
    let body = record.payload().bytes().clone();
    let applied = decoder.apply(&mut record);
    assert_eq!(record.as_published().payload().bytes()[..], body[..]);
    applied.map(|_| record.payload().bytes().to_vec())
}

fn verdict(decoded: Result<Vec<u8>, Undecoded>) -> Verdict {
    let (verdict, reason) = match decoded {
        Ok(json) => {
            assert!(json.len() <= MOST_BYTES && validate(&json).is_ok());
            return "read";
        }
        Err(Undecoded::Rejected(rejection)) => ("refused", rejection.reason),
        Err(Undecoded::Unavailable(cause)) => ("waits", cause),
    };
    assert_fit_for_a_log(reason.as_str());
    verdict
}
