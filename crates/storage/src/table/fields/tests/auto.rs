use nats_sink_model::config::Setting;
use nats_sink_model::record::Record;

use crate::table::fields::{AutoColumn, FieldName, Fields, Outlook, Unplaced, first_type};

fn with_columns(config: &str, columns: &[(&str, &str)]) -> Fields {
    let column = |(name, declared): &(&str, &str)| AutoColumn {
        name: FieldName::new(name).unwrap(),
        declared: declared.parse().unwrap(),
        takes_empty_text: true,
    };
    let columns = Vec::from_iter(columns.iter().map(column));
    let fields = Fields::from_json(&format!("[{config}]")).unwrap();
    fields.with_columns(&columns, &["SUBJECT"], true).unwrap()
}

/// The values with `|` between them, or else why the payload is rejected.
fn row(fields: &Fields, payload: &str) -> String {
    match fields.extract(&Record::sample(1, "s", payload.to_owned())) {
        Ok(values) => {
            let texts = values.iter().map(|it| it.to_text().unwrap_or("-".into()));
            Vec::from_iter(texts).join("|")
        }
        Err(rejection) => rejection.reason.to_string(),
    }
}

#[test]
fn a_key_finds_its_column_however_it_is_spelt() {
    let fields = with_columns(r#""auto""#, &[("customer_id", "integer"), ("id", "text")]);
    for key in [
        "customer_id",
        "customerId",
        "CustomerID",
        "CUSTOMER_ID",
        "customer-id",
        r"customer\u005fid",
    ] {
        assert_eq!(
            row(&fields, &format!(r#"{{ "{key}" : 7, "_id": 1 }}"#)),
            "7|-",
            "{key}"
        );
    }
    assert_eq!(row(&fields, r#"{"customerId":7,"customer_id":7}"#), "7|-");
    assert_eq!(
        row(&fields, r#"{"x":1,"x":2,"id":{"a": 1}}"#),
        r#"-|{"a": 1}"#
    );
    for (payload, words) in [
        (r#"{"customerId":7,"customer_id":8}"#, "two keys"),
        (r#"{"id":"a","id":"b"}"#, "two keys"),
        (r#"{"customerId":"007"}"#, "starts with a zero"),
        ("[1]", "not a JSON object"),
        ("{", "not JSON"),
    ] {
        assert!(row(&fields, payload).contains(words), "{payload}");
    }
}

#[test]
fn the_listed_fields_win_and_the_other_keys_are_strays() {
    let config = r#"{"auto": {"except": ["notes"]}}, {"name": "ref", "from": "$.id", "type": "text"},
        {"name": "city", "from": "$.to.city", "type": "text"}"#;
    let columns = ["id", "notes", "a_b", "aB"].map(|name| (name, "text"));
    let fields = with_columns(config, &columns);
    let payload = r#"{"id":1,"to":{"city":"Ys"},"notes":2,"aB":3,"a-b":4,"subject":5,"none":null}"#;
    assert_eq!(row(&fields, payload), "1|Ys|-|3");
    let record = Record::sample(1, "s", payload);
    let extraction = fields.scan(&record);
    let strays = extraction.strays().iter().map(|it| (&*it.key, it.cause));
    let expected = [
        ("to", Unplaced::Unknown),
        ("a-b", Unplaced::Ambiguous),
        ("subject", Unplaced::Taken),
    ];
    assert_eq!(Vec::from_iter(strays), expected);
}

#[test]
fn a_number_that_outgrows_its_field_keeps_its_digits() {
    let fields = with_columns(r#""auto""#, &[("n", "integer")]);
    for number in ["10.5", "18446744073709551616", "0.1234567890123456789012"] {
        assert_eq!(row(&fields, &format!(r#"{{"n":{number}}}"#)), number);
    }
}

#[test]
fn a_first_type_leaves_room_for_later_values() {
    use Outlook::{Fixed, Key, Widens};
    let time = r#""2026-02-03T04:05:06Z""#;
    for (key, json, outlook, kind) in [
        ("n", "10", Widens, "integer"),
        ("n", "1767225600250000000", Widens, "integer"),
        ("n", "1767225600250000000", Fixed, "decimal(38,0)"),
        ("n", "18446744073709551616", Widens, "decimal(38,0)"),
        ("n", "10.0", Widens, "decimal(18,4)"),
        ("n", "10.5", Key, "decimal(38,9)"),
        ("n", "48.858370", Widens, "float"),
        ("n", "1e-30", Widens, "float"),
        ("n", "0.1234567890123456789012", Widens, "decimal(38,22)"),
        ("n", "1e999", Widens, "text"),
        ("zip", r#""12345""#, Widens, "text"),
        ("date", r#""2026-02-03""#, Widens, "text"),
        (
            "id",
            r#""123e4567-e89b-12d3-a456-426614174000""#,
            Key,
            "text",
        ),
        ("note", time, Widens, "text"),
        ("createdAt", time, Widens, "timestamp"),
        ("createdAt", time, Key, "text"),
        ("createdAt", r#""2026-02-03 04:05:06""#, Widens, "text"),
        ("tags", "[]", Widens, "json"),
        ("paid", "false", Widens, "boolean"),
    ] {
        assert_eq!(
            first_type(key, json, outlook).to_string(),
            kind,
            "{key}: {json}"
        );
    }
}
