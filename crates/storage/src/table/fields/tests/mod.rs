mod auto;
mod inference;
mod kinds;
mod sources;
mod times;

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;

use super::*;

fn fields(entries: &[(&str, &str)]) -> Fields {
    let entry = |(index, (from, kind))| {
        format!(r#"{{"name": "f{index}", "from": "{from}", "type": "{kind}"}}"#)
    };
    let entries: Vec<_> = entries.iter().copied().enumerate().map(entry).collect();
    Fields::from_json(&format!("[{}]", entries.join(","))).unwrap()
}

/// `settings` are more members, each after a comma.
fn one_field(kind: &str, settings: &str) -> String {
    format!(r#"{{"name": "f0", "from": "$.v", "type": "{kind}"{settings}}}"#)
}

fn read_with(
    kind: &str,
    settings: &str,
    json: &str,
    is_key: bool,
) -> Result<Option<String>, String> {
    let mut fields = Fields::from_json(&format!("[{}]", one_field(kind, settings))).unwrap();
    if is_key {
        fields.make_key(&[0]).unwrap();
    }
    let record = Record::sample(1, "a", format!(r#"{{"v": {json} }}"#));
    fields
        .extract(&record)
        .map(|values| values[0].to_text())
        .map_err(|refusal| refusal.reason.to_string())
}

fn read(kind: &str, json: &str) -> Result<Option<String>, String> {
    read_with(kind, "", json, false)
}

fn refused_setting(kind: &str, settings: &str) -> String {
    let field = Json::parse(one_field(kind, settings).as_bytes()).unwrap();
    let mut reader = Reader::default();
    assert_eq!(FieldConfig::read(&field, &mut reader), None, "{settings}");
    reader.faults[0].path.to_string()
}

#[test]
fn values_come_from_the_payload_the_headers_and_the_subject() {
    let deep = "[".repeat(900) + &"]".repeat(900);
    let body = format!(r#"{{"deep":{deep},"t": {{"\u0061": 1}},"l":[5, 6],"a.b":"x"}}"#);
    let mut record = Record::sample(1, "orders.eu.7", body);
    record.headers = [("x-tenant", "acme")].into_iter().collect();
    let fields = fields(&[
        ("$.t.a", "integer"),
        ("$.t", "json"),
        ("$.l[1]", "text"),
        ("$['a.b']", "text"),
        ("$.t.a.none", "text"),
        ("header:X-Tenant", "text"),
        ("subject:3", "integer"),
        ("subject:4", "text"),
    ]);
    let json = Value::Json(r#"{"\u0061": 1}"#.into());
    let (six, x, acme) = ("6".into(), "x".into(), "acme".into());
    assert_eq!(
        fields.extract(&record).unwrap(),
        [
            1.into(),
            json,
            six,
            x,
            Value::Absent,
            acme,
            7.into(),
            Value::Absent
        ]
    );
}

#[test]
fn a_value_that_fits_keeps_every_digit() {
    let thirty_digits = "12345678901234567890.1234567891";
    for (kind, json, stored) in [
        ("integer", "9007199254740993", "9007199254740993"),
        (
            "integer",
            "-9.223372036854775808e18",
            "-9223372036854775808",
        ),
        ("integer", r#""12.0""#, "12"),
        ("float", "0.1", "0.1"),
        ("float", "0.10000000000000001", "0.1"),
        ("float", "0", "0"),
        ("decimal(4,2)", "-0.500", "-0.50"),
        ("decimal(4,2)", "9999e-2", "99.99"),
        ("decimal(2,2)", "0", "0.00"),
        ("decimal(30,10)", thirty_digits, thirty_digits),
        ("text", "1.10", "1.10"),
        ("text", r#""a\"\u00e9""#, "a\"é"),
        ("boolean", "true", "true"),
        ("date", r#""1969-12-31""#, "1969-12-31"),
        (
            "timestamp",
            r#""2026-01-02T03:04:05.123456000+01:00""#,
            "2026-01-02T02:04:05.123456+00:00",
        ),
        ("timestamp", r#""2026-01-02""#, "2026-01-02T00:00:00+00:00"),
        (
            "timestamp",
            r#""20260102 0304""#,
            "2026-01-02T03:04:00+00:00",
        ),
    ] {
        assert_eq!(read(kind, json), Ok(Some(stored.into())), "{kind} {json}");
    }
    assert_eq!(read("json", "null"), Ok(None));
}

#[test]
fn a_value_that_would_be_rounded_or_cut_is_refused_by_the_name_of_its_field() {
    for (kind, json) in [
        ("integer", "1.5"),
        ("integer", "18446744073709551616"),
        ("integer", "1e999999999999"),
        ("integer", "true"),
        ("float", "9007199254740993"),
        ("float", "1e999"),
        ("float", "1e-999"),
        ("float", r#""NaN""#),
        ("decimal(4,2)", "1.005"),
        ("decimal(4,2)", "100"),
        ("decimal(38,0)", "1e38"),
        ("text", "[1]"),
        ("date", r#""2026-01-02T03:04:05Z""#),
        ("date", r#""2026-02-30""#),
        ("timestamp", "20260102"),
        ("timestamp", r#""2026-01-02+02:00""#),
        ("timestamp", r#""2026-01-02T03.5""#),
        ("timestamp", r#""2026-01-02T03:04,5Z""#),
        ("timestamp", r#""2026-01-02.03:04:05.1234567""#),
        ("timestamp", r#""9999-12-31T23:00:00-05:00""#),
    ] {
        let reason = read(kind, json).expect_err(json);
        assert!(reason.starts_with("field f0 ("), "{reason}");
    }
}

#[test]
fn a_required_field_says_why_it_is_missing() {
    let mut fields = fields(&[("$.v", "text")]);
    fields.make_key(&[0]).unwrap();
    let refusal = fields.extract(&Record::sample(1, "a", r#"{"v":null}"#));
    assert!(
        refusal
            .unwrap_err()
            .reason
            .as_str()
            .ends_with("missing or null")
    );
}

#[test]
fn an_oddity_elsewhere_leaves_a_field_its_value() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let fields = fields(&[("$.t.v", "integer"), ("$.l[1]", "text")]);
    for oddity in [
        r#""pod":"a","pod":"b""#,
        r#""note":"nice \ud83d""#,
        r#""\udc00" : [ ] "#,
        r#""l":[1,"\u0078"]"#,
        r#""t":{"v":7,"v":7,"w":{}}"#,
        &format!(r#""deep":{deep}"#),
    ] {
        for mark in ["", "\u{feff}"] {
            let body = format!("{mark} {{ {oddity}, \"t\" : {{\"v\": 7}}, \"l\":[0 , \"x\"]}}\n");
            let values = fields.extract(&Record::sample(1, "a", body));
            assert_eq!(values.unwrap(), [7.into(), "x".into()], "{oddity:.40}");
        }
    }
}

#[test]
fn a_value_that_is_ambiguous_or_unreadable_is_refused_with_that_cause() {
    let fields = fields(&[("subject:1", "text"), ("$.w", "text"), ("$.t.v", "text")]);
    let cases: [(&[u8], _, _); 8] = [
        (br#"{"t":{"v":"secret","v":8}}"#, "f2", "repeated"),
        (br#"{"t":{"v":7},"t":{}}"#, "f2", "repeated"),
        (br#"{"w":"secret\ud83d"}"#, "f1", "surrogate"),
        (br#"{"w":1,"x":NaN}"#, "f1", "not JSON"),
        (br#"{"w":1} secret"#, "f1", "not JSON"),
        (b"secret", "f1", "not JSON"),
        (b"{\"x\":\"\xff\"}", "f1", "not UTF-8"),
        (b"", "f1", "empty"),
    ];
    for (body, field, cause) in cases {
        let refusal = fields.extract(&Record::sample(1, "a", body));
        let reason = refusal.unwrap_err().reason.to_string();
        assert!(reason.starts_with(&format!("field {field} ")), "{reason}");
        assert!(
            reason.contains(cause) && !reason.contains("secret"),
            "{reason}"
        );
    }
}

#[test]
fn an_odd_value_of_a_json_field_is_wrapped_as_text() {
    for odd in [r#"{"a":1,"a":2}"#, r#"["\ud83d"]"#] {
        let stored = Json::parse(read("json", odd).unwrap().unwrap().as_bytes()).unwrap();
        assert_eq!(stored.get("payload"), Some(&odd.into()));
    }
}

#[test]
fn fields_are_inferred_from_odd_payloads_too() {
    let body = "\u{feff}{\"v\":7,\"pod\":\"a\",\"pod\":\"a\",\"note\":\"\\ud83d\"}";
    let mut inference = Inference::default();
    assert!(inference.observe(&body.into()) && !inference.observe(&"NaN".into()));
    let fields = Fields::from_json(&Json::array(inference.fields([]).0).to_string()).unwrap();
    let values = fields.extract(&Record::sample(1, "a", body)).unwrap();
    assert_eq!(values[..2], [7.into(), "a".into()]);
}

#[test]
fn a_path_prints_as_it_is_read() {
    for text in ["$", "$.a.b-c[0]", r#"$["a]. \"b"].é"#, r#"$[""]"#] {
        assert_eq!(JsonPath::parse(text).unwrap().to_string(), text);
    }
    for text in [
        "id",
        "$.",
        "$..a",
        "$.*",
        "$[*]",
        "$[-1]",
        "$[0",
        "subject:0",
    ] {
        assert!(text.parse::<FieldSource>().is_err(), "{text}");
    }
}
