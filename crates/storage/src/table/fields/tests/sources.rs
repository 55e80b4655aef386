use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::record::Record;

use super::fields;
use crate::table::fields::{
    ElementPath, FieldConfig, FieldName, FieldSource, FieldType, Fields, JsonPath, JsonSlice,
    Revision, Unreadable, Value,
};

/// With `|` between them, and `-` for one that is absent.
fn spell(values: Vec<Value>) -> String {
    let spell = |value: &Value| match value {
        Value::Absent => "-".into(),
        value => value.to_text().unwrap_or("NULL".into()),
    };
    values.iter().map(spell).collect::<Vec<_>>().join("|")
}

fn elements(body: &'static str, path: &str) -> Result<Option<String>, Unreadable> {
    let record = Record::sample(1, "a", body);
    let found = JsonSlice::of_body(&record)?.elements(&path.parse().unwrap())?;
    Ok(found.map(|all| Vec::from_iter(all.iter().map(|it| it.text())).join("|")))
}

#[test]
fn values_come_from_the_subject_the_stream_and_the_body() {
    let fields = fields(&[
        ("subject", "text"),
        ("subject:3..", "text"),
        ("subject:5..", "text"),
        ("key", "text"),
        ("stream_sequence", "integer"),
        ("stream_time", "timestamp"),
        ("stream_time", "date"),
        ("body", "text"),
        ("body", "float"),
        ("body", "bytes"),
    ]);
    let values = fields.extract(&Record::sample(7, "$KV.shop.a.b", "1.5\n"));
    assert_eq!(
        spell(values.unwrap()),
        "$KV.shop.a.b|a.b|-|a.b|7|2026-01-01T00:00:00.007000+00:00|2026-01-01|1.5\n|1.5|MS41Cg=="
    );
    let binary = Record::sample(7, "shop.a.b", &b"\xff"[..]);
    let reason = fields.extract(&binary).unwrap_err().reason.to_string();
    assert!(
        reason.starts_with("field f7 ") && reason.contains("UTF-8"),
        "{reason}"
    );
    let values = fields.extract_leniently(&binary);
    assert_eq!(values[3], Some(Value::Absent));
    assert_eq!(values[9], Some(Value::Bytes(vec![0xff])));
}

#[test]
fn a_body_that_is_encrypted_or_left_out_is_not_read() {
    let mut record = Record::sample(1, "a", "secret");
    record.keep_unsealed();
    record.seal("{}".into());
    let hidden = fields(&[("body", "text")]);
    let refusal = hidden.extract(&record).unwrap_err();
    assert!(refusal.reason.as_str().ends_with("is encrypted"));
    let clear = r#"[{"name": "b", "from": "body", "type": "text", "in_clear": true}]"#;
    let values = Fields::from_json(clear).unwrap().extract(&record);
    assert_eq!(spell(values.unwrap()), "secret");

    let mut record = Record::sample(1, "a", "");
    assert_eq!(spell(hidden.extract(&record).unwrap()), "");
    record.headers = [("Nats-Msg-Size", "6")].into_iter().collect();
    assert_eq!(spell(hidden.extract(&record).unwrap()), "-");
}

#[test]
fn the_first_source_that_is_present_counts_and_then_the_default() {
    let config = r#"[{"name": "a", "from": ["$.new", "subject:2", "$.old"], "type": "integer"},
        {"name": "b", "from": "$.new", "type": "decimal(3,1)", "default": 5}]"#;
    let fields = Fields::from_json(config).unwrap();
    for (subject, body, values) in [
        ("s.2", r#"{"old":3,"new":1}"#, "1|1.0"),
        ("s.2", r#"{"old":3}"#, "2|5.0"),
        ("s", r#"{"old":3}"#, "3|5.0"),
        ("s", r#"{"old":3,"new":null}"#, "NULL|NULL"),
        ("s", "{}", "-|5.0"),
    ] {
        let extracted = fields.extract(&Record::sample(1, subject, body));
        assert_eq!(spell(extracted.unwrap()), values);
    }
    let repeated = fields.extract(&Record::sample(1, "s", r#"{"old":1,"old":2}"#));
    assert!(
        repeated
            .unwrap_err()
            .reason
            .as_str()
            .starts_with("field a ")
    );
    assert_eq!(
        Fields::from_json(&fields.effective().to_string()).unwrap(),
        fields
    );
    for (from, kind) in [("[]", "text"), (r#""stream_time""#, "integer")] {
        let config = format!(r#"[{{"name": "a", "from": {from}, "type": "{kind}"}}]"#);
        assert!(Fields::from_json(&config).is_err(), "{config}");
    }
}

#[test]
fn each_element_gives_a_row_and_keeps_nothing_of_the_last() {
    let fields = fields(&[("$.id", "integer"), ("@.sku", "text"), ("@", "json")]);
    let path: ElementPath = "$.items[*]".parse().unwrap();
    for mark in ["", "\u{feff}"] {
        let body = format!(r#"{mark}{{"items": [ {{"sku":"a"}} , 7, {{}} ], "id": 1}}"#);
        let record = Record::sample(1, "a", body);
        let items = JsonSlice::of_body(&record).unwrap().elements(&path);
        let mut extraction = fields.scan(&record);
        let rows = items.unwrap().unwrap().into_iter().map(|item| {
            extraction.enter(item);
            spell(extraction.values().unwrap())
        });
        assert_eq!(
            Vec::from_iter(rows),
            [r#"1|a|{"sku":"a"}"#, "1|-|7", "1|-|{}"]
        );
    }
}

#[test]
fn elements_are_found_in_lists_within_lists() {
    const BODY: &str = r#"{"o":[{"l":[1,2]},{},{"l":null},{"l":["]"]}],"e":[],"[*]":[[3],[4]]}"#;
    for (path, found) in [
        ("$.o[*].l[*]", Some(r#"1|2|"]""#)),
        ("$.o[0].l[*]", Some("1|2")),
        (r#"$["[*]"][*][*]"#, Some("3|4")),
        ("$.e[*]", Some("")),
        ("$.none[*]", None),
    ] {
        assert_eq!(elements(BODY, path).unwrap().as_deref(), found, "{path}");
        assert_eq!(path.parse::<ElementPath>().unwrap().to_string(), path);
    }
    assert_eq!(elements(" [1, 2]\n", "$[*]").unwrap().unwrap(), "1|2");
    assert!(matches!(elements(BODY, "$[*]"), Err(Unreadable::NotAList)));
    let repeated = elements(r#"{"l":[1],"l":[2]}"#, "$.l[*]");
    assert!(matches!(repeated, Err(Unreadable::Repeated { .. })));
    for path in ["$", "$.a", "$.a[*].b", "@[*]"] {
        assert!(path.parse::<ElementPath>().is_err(), "{path}");
    }
}

#[test]
fn a_sink_can_refuse_the_sources_that_it_does_not_have() {
    let fields = fields(&[("$.a", "text"), ("@.a", "text"), ("key", "text")]);
    let mut reader = Reader::default();
    fields.refuse_elements(&mut reader);
    fields.refuse_kv_key(&mut reader);
    let paths = reader.faults.iter().map(|fault| fault.path.to_string());
    assert_eq!(Vec::from_iter(paths), ["fields[1].from", "fields[2].from"]);
    assert!(fields.reads_elements() && !Fields::default().reads_elements());
}

#[test]
fn a_part_of_the_payload_can_stand_for_it_and_be_revised() {
    let config = r#"[{"name": "id", "from": "$.id", "type": "integer"},
        {"name": "day", "from": "$.day", "type": "date"},
        {"name": "note", "from": "$.note", "type": "text", "required": true, "default": "none"}]"#;
    let mut fields = Fields::from_json(config).unwrap();
    fields.make_key(&[0]).unwrap();
    let record = Record::sample(1, "a", r#"{"id":9,"after":{"id":1,"day":1,"note":"?"}}"#);
    let root = JsonSlice::of_body(&record).unwrap();
    let after = root.at(&JsonPath::parse("$.after").unwrap()).unwrap();
    let extraction = fields.scan_in(&record, after.unwrap());
    let revise = |field: &FieldConfig, _: &JsonPath, json: &str| {
        Ok(match (field.name.as_str(), json) {
            ("day", "1") => Revision::Replace(r#""1970-01-02""#.into()),
            (_, r#""?""#) => Revision::Skip,
            _ => Revision::Keep,
        })
    };
    assert_eq!(
        spell(extraction.values_with(revise).unwrap()),
        "1|1970-01-02|-"
    );
    assert_eq!(spell(extraction.key_with(revise).unwrap()), "1|-|-");
    assert!(extraction.values().is_err());
    assert!(
        extraction
            .values_with(|_, _, _| Ok(Revision::Skip))
            .is_err()
    );
    let refusal = extraction.values_with(|_, _, _| Err("is odd")).unwrap_err();
    assert!(refusal.reason.as_str().ends_with("$.id): the value is odd"));
}

#[test]
fn the_key_of_a_delete_is_read_without_the_body() {
    let config = r#"[{"name": "id", "from": ["$.id", "subject:2"], "type": "integer", "default": 0},
        {"name": "n", "from": "$.n", "type": "integer", "required": true}]"#;
    let mut fields = Fields::from_json(config).unwrap();
    fields.make_key(&[0]).unwrap();
    let key = fields.extract_key(&Record::sample(1, "a.7", ""));
    assert_eq!(spell(key.unwrap()), "7|-");
    assert!(fields.extract_key(&Record::sample(1, "a", "")).is_err());
}

#[test]
fn fields_can_be_added_in_code() {
    let mut built = fields(&[("subject:1", "text")]);
    let source: FieldSource = "$.n".parse().unwrap();
    let field = FieldConfig::new(FieldName::new("f1").unwrap(), source, FieldType::Integer);
    assert!(built.push(field.clone()).is_ok() && built.push(field).is_err());
    assert_eq!(built, fields(&[("subject:1", "text"), ("$.n", "integer")]));
}
