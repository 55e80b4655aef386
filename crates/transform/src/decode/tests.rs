//! Odd and hostile bodies. The end-to-end tests have those of the formats' own libraries.

use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::gzip;
use parking_lot::Mutex;
use serde_json::json;

use super::*;

/// Gives one answer to every request, and counts them.
#[derive(Clone, Debug)]
struct FixedRegistry(u16, String, Arc<Mutex<usize>>);

impl Registry for FixedRegistry {
    fn get(&self, _: &[&str]) -> Result<Answer, Reason> {
        *self.2.lock() += 1;
        let (status, body) = (self.0, self.1.clone().into());
        Ok(Answer { status, body })
    }
}

impl RegistrySettings for FixedRegistry {
    fn open(&self) -> Result<Box<dyn Registry>, Reason> {
        Ok(Box::new(self.clone()))
    }
}

fn decoder(rule: &str, registry: Option<&dyn RegistrySettings>) -> Decoder {
    let rules = [DecodeRule::from_json(rule).unwrap()];
    Decoder::new(&rules, registry).unwrap().unwrap()
}

/// The payload, or the reason of the rejection.
fn outcome(decoder: &Decoder, body: &[u8]) -> String {
    let mut record = Record::sample(1, "a", body.to_vec());
    match decoder.apply(&mut record) {
        Ok(_) => record.payload().text().unwrap().to_owned(),
        Err(Undecoded::Rejected(rejection)) => format!("rejected: {}", rejection.reason),
        Err(Undecoded::Unavailable(cause)) => format!("waits: {cause}"),
    }
}

/// Each body is in hex. An expectation that starts with `!` is a part of a rejection.
#[track_caller]
fn assert_decodes(decoder: &Decoder, prefix: &str, cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let bytes = hex::decode(format!("{prefix}{body}").replace(' ', "")).unwrap();
        let found = outcome(decoder, &bytes);
        match expected.strip_prefix('!') {
            None => assert_eq!(found, *expected, "{body}"),
            Some(words) => {
                let is_so = found.starts_with("rejected") && found.contains(words);
                assert!(is_so, "{body}: {found}");
            }
        }
    }
}

#[track_caller]
fn assert_decodes_by_schema(format: &str, schema: &str, cases: &[(&str, &str)]) {
    let document = json!({"schema": schema, "schemaType": format.to_uppercase()});
    let registry = FixedRegistry(200, document.to_string(), Arc::default());
    let rule = json!({"format": format, "framing": "confluent", "max_decoded_bytes": 4096});
    let decoder = decoder(&rule.to_string(), Some(&registry));
    let indexes = if format == "protobuf" { "00" } else { "" };
    assert_decodes(&decoder, &format!("00 00000001 {indexes}"), cases);
    assert_eq!(*registry.2.lock(), 1);
}

#[test]
fn messagepack_that_json_cannot_hold_or_that_is_broken() {
    let deep = format!("{}c0", "91".repeat(101));
    let cases = [
        (
            "83 01 c0 c3 c0 9101 c0",
            r#"{"1":null,"true":null,"[1]":null}"#,
        ),
        ("82 01 c0 a131 c0", "!two keys"),
        ("ca 7fc00000", r#""NaN""#),
        ("d4 05 ff", r#"{"ext_type":5,"data":"/w=="}"#),
        ("c70c ff 00000000 7fffffffffffffff", "!outside the years"),
        ("dd ffffffff", "!ends in the middle"),
        ("01 02", "!1 byte(s) follow"),
        ("a1 ff", "!not UTF-8"),
        ("", "!ends in the middle"),
        (deep.as_str(), "!deeper than 100"),
    ];
    assert_decodes(&decoder(r#"{"format": "msgpack"}"#, None), "", &cases);
}

#[test]
fn cbor_of_indefinite_length_with_tags_or_broken() {
    let tags = format!("{}01", "d9d9f7".repeat(101));
    let long = format!("c2 590401 {}", "ff".repeat(1025));
    let cases = [
        ("bf 6161 9f 01 f7 ff ff", r#"{"a":[1,null]}"#),
        ("7f 6161 6162 ff", r#""ab""#),
        ("7f 4161 ff", "!not CBOR"),
        ("3b ffffffffffffffff", "-18446744073709551616"),
        ("c3 41 00", "-1"),
        ("c4 82 22 24", "-0.005"),
        ("c4 82 1b0000000100000000 01", "1e4294967296"),
        ("c1 f9 b800", r#""1969-12-31T23:59:59.500Z""#),
        ("c1 f9 7e00", "!outside the years"),
        ("d864 01", r#""1970-01-02""#),
        ("d863 01", r#"{"tag":99,"value":1}"#),
        ("9b ffffffffffffffff", "!ends in the middle"),
        ("ff", "!not CBOR"),
        (tags.as_str(), "!deeper than 100"),
        (long.as_str(), "!longer than 1024"),
    ];
    assert_decodes(&decoder(r#"{"format": "cbor"}"#, None), "", &cases);
}

#[test]
fn cbor_that_allows_references_keeps_its_shape_and_one_that_uses_them_is_refused() {
    let cases = [
        ("d81c a1 6161 d81c 81 01", r#"{"a":[1]}"#),
        ("d90100 a1 6161 63616263", r#"{"a":"abc"}"#),
        ("d81c 82 d81c 81 01 d81d 01", "!an earlier value"),
        ("d90100 82 63616263 d819 00", "!an earlier value"),
    ];
    assert_decodes(&decoder(r#"{"format": "cbor"}"#, None), "", &cases);
}

#[test]
fn avro_that_promises_more_than_it_holds_is_refused() {
    let nulls = [
        ("03 00 00", "[null,null]"),
        ("feffffffffffffff7f 00", "!max_decoded_bytes (4096)"),
        ("00 00", "!follow"),
    ];
    assert_decodes_by_schema("avro", r#"{"type": "array", "items": "null"}"#, &nulls);
    let endless = r#"{"type": "record", "name": "A", "fields": [{"name": "a", "type": "A"}]}"#;
    assert_decodes_by_schema("avro", endless, &[("", "!deeper than 100")]);
    let wrong_default = r#"{"type": "record", "name": "A", "fields": [{"name": "at", "default": "",
        "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}]}]}"#;
    let times = [
        ("02 01", r#"{"at":"1969-12-31T23:59:59.999Z"}"#),
        ("02 feffffffffffffffff01", r#"{"at":9223372036854775807}"#),
        ("04", "!does not fit"),
    ];
    assert_decodes_by_schema("avro", wrong_default, &times);
}

#[test]
fn protobuf_follows_the_rules_for_repeated_and_merged_fields() {
    let schema = r#"syntax = "proto3"; message M { int32 a = 1; repeated int32 b = 2;
        oneof c { N n = 3; bool t = 4; } map<int32, bool> m = 5; }
        message N { int32 x = 1; int32 y = 2; }"#;
    let cases = [
        ("", r#"{"a":0,"b":[],"m":{}}"#),
        (
            "0801 1001 12020203 0802 7801",
            r#"{"a":2,"b":[1,2,3],"m":{}}"#,
        ),
        (
            "1a020801 1a021002",
            r#"{"a":0,"b":[],"n":{"x":1,"y":2},"m":{}}"#,
        ),
        (
            "1a020801 2001 1a021002",
            r#"{"a":0,"b":[],"n":{"x":0,"y":2},"m":{}}"#,
        ),
        ("2a00 2a021001", r#"{"a":0,"b":[],"m":{"0":true}}"#),
        ("0a0161", "!M.a has another type"),
        ("0801 00", "!not Protobuf"),
        ("1205", "!ends in the middle"),
    ];
    assert_decodes_by_schema("protobuf", schema, &cases);
}

#[test]
fn proto2_has_groups_defaults_required_fields_and_extensions() {
    let schema = r#"syntax = "proto2"; message M { required int32 a = 1;
        optional string s = 2 [default = "x"]; optional group G = 3 { optional int32 b = 1; }
        repeated M more = 4; extensions 9; } extend M { optional bool e = 9; }"#;
    let (groups, defaults) = ("1b".repeat(200), format!("0801{}", "22020801".repeat(200)));
    let cases = [
        (
            "0801 1b08021c 4801",
            r#"{"a":1,"s":"x","g":{"b":2},"more":[],"[e]":true}"#,
        ),
        ("", "!required field M.a"),
        (groups.as_str(), "!deeper than 100"),
        (defaults.as_str(), "!max_decoded_bytes"),
    ];
    assert_decodes_by_schema("protobuf", schema, &cases);
}

#[test]
fn only_the_registrys_own_word_makes_an_id_unknown() {
    for (status, body, expected) in [
        (404, r#"{"error_code": 40403}"#, "rejected: "),
        (200, r#"{"schema": "{"}"#, "rejected: "),
        (404, r#"{"error_code": 404}"#, "waits: "),
        (200, "<html>", "waits: "),
        (401, "", "waits: "),
        (503, "", "waits: "),
    ] {
        let registry = FixedRegistry(status, body.into(), Arc::default());
        let rule = r#"{"format": "avro", "framing": "confluent"}"#;
        let found = outcome(&decoder(rule, Some(&registry)), &[0; 5]);
        assert!(found.starts_with(expected), "{status} {body}: {found}");
    }
}

#[test]
fn decompression_stops_at_the_limit_and_takes_nothing_that_is_cut_or_followed() {
    type Compress = fn(&[u8]) -> Vec<u8>;
    let codecs: [(&str, Compress); 4] = [
        ("gzip", |bytes| gzip::compress(bytes, 6)),
        ("zstd", |bytes| zstd::encode_all(bytes, 3).unwrap()),
        ("snappy", minlz::encode_snappy),
        ("s2", minlz::encode_better),
    ];
    for (name, compress) in codecs {
        let rule = json!({"compression": name, "format": "bytes", "max_decoded_bytes": 1024});
        let decoder = decoder(&rule.to_string(), None);
        let (fits, too_large) = (compress(&[b'a'; 1024]), compress(&[b'a'; 1025]));
        assert_eq!(outcome(&decoder, &fits), "a".repeat(1024));
        assert!(outcome(&decoder, &too_large).contains("max_decoded_bytes"));
        for broken in [&fits[..fits.len() - 1], &[&fits[..], b"x"].concat()] {
            assert!(outcome(&decoder, broken).contains("not whole"), "{name}");
        }
    }
    let frame_with_a_window_of_2_gib = [("28b52ffd 00 a8 090000 31", "!window")];
    let zstd = decoder(r#"{"compression": "zstd"}"#, None);
    assert_decodes(&zstd, "", &frame_with_a_window_of_2_gib);
}

#[test]
fn an_empty_body_is_left_alone_only_if_it_was_not_delivered() {
    let rules = [DecodeRule::from_json(r#"{"format": "cbor"}"#).unwrap()];
    let applied = |headers: &[(&str, &str)]| {
        let mut record = Record::sample(1, "a", "");
        record.headers = headers.iter().copied().collect();
        let decoder = Decoder::new(&rules, None).unwrap().unwrap();
        decoder.apply(&mut record).ok()
    };
    assert_eq!(applied(&[]), None);
    assert_eq!(applied(&[("Nats-Msg-Size", "5")]), Some(false));
}
