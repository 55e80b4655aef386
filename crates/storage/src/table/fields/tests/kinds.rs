use nats_sink_model::config::Setting;

use super::{read, read_with, refused_setting};
use crate::table::fields::{DeclaredType, FieldName, FieldType, Fields, Value};

const ID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";
const ROUND: &str = r#", "round": true"#;

#[test]
fn booleans_uuids_bytes_and_lists_take_their_usual_spellings() {
    for (kind, json, stored) in [
        ("boolean", "1", "true"),
        ("boolean", r#""0""#, "false"),
        ("boolean", r#""True""#, "true"),
        ("boolean", r#""f""#, "false"),
        ("uuid", r#""{67E55044-10B1-426F-9247-BB680E5FE0C8}""#, ID),
        ("uuid", r#""67e5504410b1426f9247bb680e5fe0c8""#, ID),
        ("bytes", r#""\/+8=""#, "/+8="),
        ("bytes", r#""_-8""#, "/+8="),
        (
            "list(integer)",
            r#"[ 1, "2", null, "", 3e0 ]"#,
            "[1,2,null,null,3]",
        ),
        ("list(text)", r#"["a,]", "", 1.10]"#, r#"["a,]","","1.10"]"#),
        ("list(json)", r#"[{"a":[1]},2]"#, r#"[{"a":[1]},2]"#),
        ("LIST( decimal(4,2) )", "[1.5]", r#"["1.50"]"#),
        ("list(date)", "[ ]", "[]"),
    ] {
        assert_eq!(read(kind, json), Ok(Some(stored.into())), "{kind} {json}");
    }
    for (kind, json) in [
        ("boolean", "2"),
        ("uuid", r#""67e55044""#),
        ("uuid", "12345678901234567890123456789012"),
        ("bytes", r#""a b""#),
        ("bytes", "true"),
        ("list(integer)", "1"),
        ("list(integer)", "[1.5]"),
        ("list(integer)", "[[1]]"),
        ("list(text)", r#"{"a":"b"}"#),
    ] {
        read(kind, json).expect_err(json);
    }
    let times = read_with("list(date)", r#", "unit": "s""#, "[86400]", false);
    assert_eq!(times, Ok(Some(r#"["1970-01-02"]"#.into())));
}

#[test]
fn an_empty_string_is_null_unless_the_type_can_hold_it() {
    for kind in [
        "integer",
        "float",
        "decimal(4,2)",
        "boolean",
        "timestamp",
        "date",
        "uuid",
        "list(text)",
    ] {
        assert_eq!(read(kind, r#""""#), Ok(None), "{kind}");
        read_with(kind, r#", "required": true"#, r#""""#, false).expect_err(kind);
    }
    for (kind, stored) in [("text", ""), ("bytes", ""), ("json", r#""""#)] {
        assert_eq!(read(kind, r#""""#), Ok(Some(stored.into())));
    }
}

#[test]
fn a_number_is_rounded_only_if_the_field_says_so() {
    for (kind, json, stored) in [
        ("decimal(18,2)", "0.30000000000000004", "0.30"),
        ("decimal(18,2)", "0.005", "0.01"),
        ("decimal(18,2)", "-2.675", "-2.68"),
        ("decimal(18,2)", "-0.0009", "0.00"),
        ("decimal(18,2)", "9e-999999", "0.00"),
        ("decimal(4,2)", r#""9.995""#, "10.00"),
        ("integer", "2.5", "3"),
        ("integer", "-0.49", "0"),
        ("float", "9007199254740993", "9007199254740992"),
    ] {
        assert_eq!(
            read_with(kind, ROUND, json, false),
            Ok(Some(stored.into())),
            "{json}"
        );
        read(kind, json).expect_err(json);
    }
    for (kind, json) in [
        ("decimal(4,2)", "99.995"),
        ("integer", "9223372036854775807.5"),
        ("float", "1e999"),
    ] {
        read_with(kind, ROUND, json, false).expect_err(json);
    }
}

#[test]
fn a_setting_that_its_type_would_ignore_is_refused() {
    for (kind, settings, blamed) in [
        ("list(list(text))", "", "type"),
        ("integer", r#", "unit": "s""#, "unit"),
        ("text", r#", "zone": "UTC""#, "zone"),
        ("date", r#", "unit": "s", "format": "%F""#, "format"),
        ("timestamp", ROUND, "round"),
        ("integer", r#", "default": "none""#, "default"),
    ] {
        assert_eq!(refused_setting(kind, settings), blamed);
    }
}

#[test]
fn a_key_holds_only_values_that_stay_apart() {
    let fields = r#"[
        {"name": "id", "from": "$.id", "type": "uuid"},
        {"name": "ids", "from": "$.ids", "type": "list(uuid)"},
        {"name": "n", "from": "$.n", "type": "integer", "round": true},
        {"name": "at", "from": "stream_time", "type": "timestamp"},
        {"name": "day", "from": "stream_time", "type": "date"},
        {"name": "place", "from": "stream_sequence", "type": "integer"}]"#;
    let is_key = |key: &[usize]| Fields::from_json(fields).unwrap().make_key(key).is_ok();
    assert!(is_key(&[0]) && is_key(&[0, 4]) && is_key(&[3, 5]));
    assert!(!is_key(&[1]) && !is_key(&[2]) && !is_key(&[0, 3]));
}

#[test]
fn a_name_is_any_short_line_of_text() {
    for name in [
        "Orders",
        "customerId",
        "größe",
        "unit price",
        &"a".repeat(63),
    ] {
        assert_eq!(FieldName::new(name).unwrap().as_str(), name);
    }
    for name in ["", " a", "a\0b", "a\nb", "a\u{85}b", &"ö".repeat(32)] {
        FieldName::new(name).expect_err(name);
    }
    let twice = r#"[{"name": "größe", "from": "$.a", "type": "text"},
        {"name": "GRÖßE", "from": "$.b", "type": "text"}]"#;
    assert!(Fields::from_json(twice).is_err());
}

#[test]
fn a_stored_value_is_restored_only_if_nothing_is_cut() {
    let ids = DeclaredType::list_of(FieldType::Uuid);
    let expected = Value::List(vec![Value::Uuid(ID.parse().unwrap()), Value::Null]);
    assert_eq!(ids.restore(format!(r#"["{ID}", null]"#).into()), expected);
    assert_eq!(
        ids.restore(Value::List(vec![ID.into(), Value::Null])),
        expected
    );
    assert_eq!(
        FieldType::Bytes.restore("AAE=".into()),
        Value::Bytes(vec![0, 1])
    );
    for text in ["2026-01-01T00:00:00.0000001Z", ""] {
        assert_eq!(FieldType::Timestamp.restore(text.into()), text.into());
    }
}
