use nats_sink_model::config::Setting;
use nats_sink_model::record::Record;

use super::*;

/// Each entry is a source and a type. The first is the key.
fn fields(entries: &[(&str, &str)]) -> Fields {
    let entry = |(index, (from, kind))| {
        format!(r#"{{"name": "f{index}", "from": "{from}", "type": "{kind}"}}"#)
    };
    let entries = Vec::from_iter(entries.iter().copied().enumerate().map(entry));
    let mut fields = Fields::from_json(&format!("[{}]", entries.join(","))).unwrap();
    fields.make_key(&[0]).unwrap();
    fields
}

/// Such as `Delete 1|-, Put 2|a`, where `-` is absent; or else `!` and the reason.
fn spell(reading: &Reading, fields: &Fields, record: &Record) -> String {
    let value = |value: &Value| match value {
        Value::Absent => "-".into(),
        value => value.to_text().unwrap_or("NULL".into()),
    };
    let row = |row: &RowChange| {
        let values = Vec::from_iter(row.values.iter().map(value));
        format!("{:?} {}", row.change, values.join("|"))
    };
    match reading.read(fields, record) {
        Ok(rows) => Vec::from_iter(rows.iter().map(row)).join(", "),
        Err(rejection) => format!("!{}", rejection.reason),
    }
}

/// After `!`, some words of the reason.
#[track_caller]
fn assert_gives(found: &str, expected: &str) {
    match expected.strip_prefix('!') {
        Some(words) => assert!(found.starts_with('!') && found.contains(words), "{found}"),
        None => assert_eq!(found, expected),
    }
}

fn reading(changes: ChangeFormat) -> Reading {
    let rows = None;
    Reading {
        changes,
        rows,
        only_appends: false,
    }
}

fn debezium(fields: &Fields, body: &str) -> String {
    let record = Record::sample(1, "shop.public.orders", body.to_owned());
    spell(&reading(ChangeFormat::Debezium), fields, &record)
}

/// What an update gives a field that reads the column `v`, whose schema has these members.
fn column(schema: Option<&str>, json: &str, from: &str, kind: &str) -> String {
    let mut body = format!(r#"{{"op":"u","before":null,"after":{{"id":1,"v":{json}}}}}"#);
    if let Some(schema) = schema {
        let row =
            format!(r#"{{"field":"after","type":"struct","fields":[{{"field":"v",{schema}}}]}}"#);
        body = format!(r#"{{"schema":{{"type":"struct","fields":[{row}]}},"payload":{body}}}"#);
    }
    let found = debezium(&fields(&[("$.id", "integer"), (from, kind)]), &body);
    found.replace("Put 1|", "")
}

/// Each line is the JSON, the field's type, and what it gives.
#[track_caller]
fn assert_reads(schema: Option<&str>, lines: &str) {
    for line in lines.trim().lines() {
        let [json, kind, expected] = Vec::from_iter(line.trim().splitn(3, ' '))[..] else {
            panic!("{line}");
        };
        assert_gives(&column(schema, json, "$.v", kind), expected);
    }
}

#[test]
fn markers_and_empty_bodies_mean_what_their_format_says() {
    use ChangeFormat::{Kv, Tombstones};
    let fields = fields(&[("subject:3..", "text"), ("$.n", "integer")]);
    let expiry = ("Nats-Marker-Reason", "MaxAge");
    for (format, header, body, expected) in [
        (Tombstones, ("A", "b"), "", "Delete a.b|-"),
        (Tombstones, ("A", "b"), "null", "Put a.b|-"),
        (Tombstones, expiry, "", ""),
        (Tombstones, ("Nats-Msg-Size", "7"), "", "!without its body"),
        (Tombstones, ("Nats-Msg-Size", "0"), "", "Delete a.b|-"),
        (Kv, ("A", "b"), r#"{"n":1}"#, "Put a.b|1"),
        (Kv, ("A", "b"), "", "Put a.b|-"),
        (Kv, ("KV-Operation", "DEL"), "", "Delete a.b|-"),
        (Kv, ("KV-Operation", "PURGE"), "", "Delete a.b|-"),
        (Kv, expiry, "", "Delete a.b|-"),
    ] {
        let mut record = Record::sample(1, "$KV.shop.a.b", body);
        record.headers = [header].into_iter().collect();
        assert_gives(&spell(&reading(format), &fields, &record), expected);
        if !expected.starts_with('!') {
            let is_delete = expected.starts_with("Delete");
            assert_eq!(reading(format).is_removal(&record), is_delete);
        }
    }
    let mut sealed = Record::sample(1, "$KV.shop.a.b", "");
    sealed.seal(r#"{"ciphertext":"..."}"#.into());
    assert_eq!(
        spell(&reading(Tombstones), &fields, &sealed),
        "Delete a.b|-"
    );
}

#[test]
fn each_of_debeziums_messages_does_what_it_says_or_is_rejected() {
    let fields = fields(&[("$.id", "integer"), ("$.v", "text")]);
    let cases = r#"
        {"op":"c","before":null,"after":{"id":1,"v":"a"}} => Put 1|a
        {"op":"r","after":{"id":1,"v":null}} => Put 1|NULL
        {"op":"u","before":{"id":1,"v":"a"},"after":{"id":1,"v":"b"}} => Put 1|b
        {"op":"u","before":{"id":1,"v":"a"},"after":{"id":2,"v":"a"}} => Delete 1|-, Put 2|a
        {"op":"u","before":{"id":null},"after":{"id":2,"v":"a"}} => Put 2|a
        {"op":"d","before":{"id":1},"after":null} => Delete 1|-
        {"op":"d","before":{"id":1,"v":{}},"after":null} => Delete 1|-
        {"op":"d","before":null} => !replica identity
        {"op":"d","before":{"v":"a"}} => !is required
        {"op":"t"} => Truncate -|-
        {"op":"m","message":{"prefix":"p","content":"YQ=="}} =>
        {"ts_ms":1} =>
        null =>
        {"status":"END","id":"1:2","event_count":1,"data_collections":[],"ts_ms":1} =>
        {"source":{},"ts_ms":1,"databaseName":"shop","ddl":"DROP TABLE a","tableChanges":[]} =>
        {"id":1,"status":"END","ts_ms":1} => !no op
        {"op":"x","after":{"id":1}} => !none of
        {"op":"c","after":"{\"id\":1}"} => !no object
        {"op":"c","after":{"id":1,"v":"__debezium_unavailable_value"}} => !REPLICA IDENTITY FULL
        {"op":"c","after":{"id":1,"unread":"__debezium_unavailable_value"}} => Put 1|-
    "#;
    for case in cases.trim().lines() {
        let (event, expected) = case.trim().split_once(" =>").unwrap();
        let wrapped = format!(r#"{{"schema":{{"type":"struct"}},"payload":{event}}}"#);
        for body in [event, &wrapped] {
            assert_gives(&debezium(&fields, body), expected.trim());
        }
    }
    assert_eq!(debezium(&fields, ""), "");
    assert_gives(&debezium(&fields, "text"), "!not JSON");
    let by_tenant = self::fields(&[("subject:1", "text")]);
    assert_gives(&debezium(&by_tenant, r#"{"op":"t"}"#), "!rows of several");
}

#[test]
fn times_are_read_as_their_schema_says() {
    const INSTANT: &str = "2026-01-01T00:00:00.250000+00:00";
    for (name, json, kind, expected) in [
        ("time.Date", "20454", "date", "2026-01-01"),
        ("time.Date", "-1", "text", "1969-12-31"),
        ("time.Date", "-2147472692", "text", "infinity"),
        ("time.Date", "3000000", "text", "!outside the years"),
        ("time.Date", "null", "date", "NULL"),
        ("time.Time", "3723004", "text", "01:02:03.004"),
        ("time.MicroTime", "-3020399000000", "text", "-838:59:59"),
        ("time.NanoTime", "1", "text", "00:00:00.000000001"),
        ("time.MicroDuration", "90000500000", "text", "25:00:00.5"),
        (
            "time.Interval",
            r#""P1Y2M3DT4H5M6.7S""#,
            "text",
            "P1Y2M3DT4H5M6.7S",
        ),
        ("time.Timestamp", "1767225600250", "timestamp", INSTANT),
        ("time.Timestamp", "-1", "text", "1969-12-31T23:59:59.999"),
        (
            "time.Timestamp",
            "1767225600250",
            "integer",
            "!not a number",
        ),
        (
            "time.MicroTimestamp",
            "1767225600250000",
            "timestamp",
            INSTANT,
        ),
        (
            "time.MicroTimestamp",
            "253402300799999999",
            "text",
            "9999-12-31T23:59:59.999999",
        ),
        (
            "time.MicroTimestamp",
            "9223372036825200000",
            "timestamp",
            "!is infinite",
        ),
        (
            "time.MicroTimestamp",
            "-9223372036832400000",
            "text",
            "-infinity",
        ),
        (
            "time.NanoTimestamp",
            "1767225600250000999",
            "timestamp",
            INSTANT,
        ),
        (
            "time.NanoTimestamp",
            "9223372036854775807",
            "text",
            "infinity",
        ),
        (
            "time.ZonedTimestamp",
            r#""2026-01-01T01:00:00.25+01:00""#,
            "timestamp",
            INSTANT,
        ),
        ("time.IsoDate", r#""2026-01-01Z""#, "date", "2026-01-01"),
        ("time.IsoTime", r#""01:02:03Z""#, "text", "01:02:03"),
    ] {
        let schema = format!(r#""name":"io.debezium.{name}""#);
        assert_gives(&column(Some(&schema), json, "$.v", kind), expected);
    }
}

#[test]
fn the_times_of_kafka_connect_are_read_too() {
    for (name, line) in [
        ("Date", "20454 date 2026-01-01"),
        ("Time", "1000 text 00:00:01"),
        ("Timestamp", "1000 text 1970-01-01T00:00:01"),
    ] {
        assert_reads(
            Some(&format!(r#""name":"org.apache.kafka.connect.data.{name}""#)),
            line,
        );
    }
}

#[test]
fn decimals_documents_and_lists_are_read_as_their_schema_says() {
    let decimal = |scale: i32| {
        format!(
            r#""name":"org.apache.kafka.connect.data.Decimal","parameters":{{"scale":"{scale}"}}"#
        )
    };
    let in_cents = r#"
        "BOI=" decimal(9,2) 12.50
        "/w==" text -0.01
        "AIA=" float 1.28
        "1234" decimal(9,2) -26588.24
        12.5 decimal(9,2) 12.50
        "?" text !not base64"#;
    assert_reads(Some(&decimal(2)), in_cents);
    assert_reads(
        Some(&decimal(-2)),
        "\"DA==\" integer 1200\n\"AA==\" integer 0",
    );
    let items = format!(r#""type":"array","items":{{{}}}"#, decimal(1));
    assert_reads(Some(&items), r#"["DA==",null] json [1.2,null]"#);
    for (schema, lines) in [
        (
            r#""name":"io.debezium.data.VariableScaleDecimal""#,
            r#"{"scale":3,"value":"BOI="} text 1.250"#,
        ),
        (
            r#""name":"io.debezium.data.Bits","parameters":{"length":"10"}"#,
            r#""BQE=" text 0100000101"#,
        ),
        (
            r#""type":"bytes""#,
            "\"1234\" bytes 1234\n\"1234\" integer !no number",
        ),
        (
            r#""type":"string""#,
            "\"1234\" integer 1234\n\"00ff\" bytes !may be hex",
        ),
        (
            r#""type":"string","name":"io.debezium.data.Uuid""#,
            r#""00000000-0000-0000-0000-00000000000A" uuid 00000000-0000-0000-0000-00000000000a"#,
        ),
    ] {
        assert_reads(Some(schema), lines);
    }
    let json = Some(r#""type":"string","name":"io.debezium.data.Json""#);
    for (from, kind, expected) in [
        ("$.v", "json", r#"{"a": 1.10}"#),
        ("$.v", "text", r#"{"a": 1.10}"#),
        ("$.v.a", "text", "1.10"),
        ("$", "json", r#"{"id":1,"v":{"a": 1.10}}"#),
    ] {
        assert_eq!(column(json, r#""{\"a\": 1.10}""#, from, kind), expected);
    }
}

#[test]
fn without_a_schema_no_encoded_value_is_guessed() {
    let lines = r#"
        "BOI=" decimal(9,2) !base64
        "1234" decimal(9,2) !base64
        "12e3" float !base64
        ["1.5","1234"] list(decimal(9,2)) !base64
        "12.5" decimal(9,2) 12.50
        1234 decimal(9,2) 1234.00
        1767225600250 timestamp !unit
        20454 date 2026-01-01
        1767225600000 date !outside the years
        "{\"a\":1}" json {"a":1}
        "plain" json "plain""#;
    assert_reads(None, lines);
}

#[test]
fn no_form_of_the_placeholder_is_a_value() {
    const BASE64: &str = r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#;
    let text = r#""__debezium_unavailable_value""#;
    let bytes = format!("{:?}", b"__debezium_unavailable_value");
    let hstore = format!("{{{text}:{text}}}");
    let uuids = r#"["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]"#;
    let lists = [
        format!("[{text}]"),
        format!("[ {BASE64} ]"),
        format!("{hstore:?}"),
    ];
    let forms = [text, BASE64, &bytes, &hstore, uuids];
    for form in forms.into_iter().chain(lists.iter().map(String::as_str)) {
        for schema in [None, Some(r#""name":"io.debezium.data.Json""#)] {
            assert_eq!(column(schema, form, "$.v", "json"), "-", "{form}");
            assert_eq!(column(schema, form, "$.v[0]", "text"), "-", "{form}");
            assert_eq!(column(schema, form, "$", "json"), r#"{"id":1}"#, "{form}");
        }
    }
    let config =
        r#"[{"name": "a", "from": "$.v.a", "type": "text", "required": true, "default": "x"}]"#;
    let event = format!(r#"{{"op":"u","after":{{"v":{text}}}}}"#);
    assert_eq!(
        debezium(&Fields::from_json(config).unwrap(), &event),
        "Put -"
    );
}

#[test]
fn each_element_gives_a_row_and_one_that_is_bad_rejects_all() {
    let reading = Reading {
        only_appends: false,
        changes: ChangeFormat::None,
        rows: Some("$.items[*]".parse().unwrap()),
    };
    let fields = fields(&[("@", "integer"), ("$.note", "text")]);
    let list = |count: usize, note_bytes: usize| {
        let (note, items) = ("n".repeat(note_bytes), vec!["1"; count].join(","));
        format!(r#"{{"note":"{note}","items":[{items}]}}"#)
    };
    for (body, expected) in [
        (r#"{"note":"a","items":[1,2]}"#, "Put 1|a, Put 2|a"),
        (r#"{"items":[]}"#, ""),
        (r#"{"items":null}"#, ""),
        (r#"{"item":[1]}"#, "!no such list"),
        (r#"{"items":{}}"#, "!not a list"),
        (r#"{"items":[1,"x"]}"#, "!row 1 of $.items[*]: field f0"),
        (&list(MAX_ROWS + 1, 0), "!more than 100000 elements"),
        (&list(70, 1 << 20), "!more than 64 MiB"),
    ] {
        let record = Record::sample(1, "a", body.to_owned());
        assert_gives(&spell(&reading, &fields, &record), expected);
    }
}
