use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;

use crate::table::fields::{FieldConfig, Fields, Inference, narrowest_type};

/// The names, types and units, once each payload has been seen to fit them.
fn infer(sample: &[&str]) -> String {
    let mut inference = Inference::default();
    for payload in sample {
        assert!(inference.observe(&payload.to_string().into()));
    }
    let (entries, _) = inference.fields(["SUBJECT".to_owned()]);
    let fields = Fields::from_json(&Json::array(entries).to_string()).unwrap();
    for payload in sample {
        fields
            .extract(&Record::sample(1, "a", payload.to_string()))
            .unwrap();
    }
    let spell = |field: &FieldConfig| {
        let unit = field.unit.map(|unit| format!(" {unit}"));
        format!(
            "{} {}{}",
            field.name,
            field.r#type,
            unit.unwrap_or_default()
        )
    };
    fields.iter().map(spell).collect::<Vec<_>>().join(", ")
}

#[test]
fn inferred_fields_fit_every_payload_of_the_sample() {
    let sample = [
        r#"{"orderId":"20260131","total":{"amount":1.50},"n":1,"big":1,"x":0.5,"on":"2026-01-31",
            "at":"2026-01-31T00:00:00Z","subject":true,"mixed":1,"none":null,"a b":[],"a_b":{}}"#,
        r#"{"total":{"amount":20.00},"big":18446744073709551616,"x":2,"mixed":"a","a_b":1,"n":"",
            "fine":"2026-01-31T00:00:00.123456789Z"}"#,
    ];
    assert_eq!(
        infer(&sample),
        "order_id text, total_amount decimal(18,2), n integer, big decimal(38,0), x float, \
         on date, at timestamp, subject_2 boolean, mixed text, a_b json, a_b_2 json, fine timestamp"
    );
}

#[test]
fn a_number_is_proposed_as_a_time_only_if_its_name_and_all_its_sizes_agree() {
    let sample = [
        r#"{"createdAt":1767225600250,"ts":1767225600.25,"time_ns":1767225600250000000,
            "phone":2025550123,"response_time_ns":1500000000,"paid_at":0,"sent_at":1767225600}"#,
        r#"{"paid_at":1767225600,"sent_at":1767225600250}"#,
    ];
    assert_eq!(
        infer(&sample),
        "created_at timestamp ms, ts timestamp s, time_ns timestamp ns, phone integer, \
         response_time_ns integer, paid_at integer, sent_at integer"
    );
}

#[test]
fn a_list_is_typed_only_if_every_value_is_a_list_of_plain_values() {
    let sample = [
        r#"{"a":[],"b":[1],"c":[1],"d":[{}],"Größe":["x"]}"#,
        r#"{"a":[1,null],"b":[0.5],"c":1,"d":[1]}"#,
    ];
    assert_eq!(
        infer(&sample),
        "a list(integer), b list(float), c json, d json, größe list(text)"
    );
    let long = format!(r#"{{"{0}a":1,"{0}b":1}}"#, "語".repeat(30));
    assert_eq!(
        infer(&[&long]),
        format!("{0} integer, {0}_2 integer", "語".repeat(19))
    );
}

#[test]
fn one_value_has_a_narrowest_type() {
    for (json, kind) in [
        (r#""67e55044-10b1-426f-9247-bb680e5fe0c8""#, "uuid"),
        (r#""67e5504410b1426f9247bb680e5fe0c8""#, "text"),
        (r#""""#, "text"),
        ("9.90", "decimal(18,2)"),
        ("[true]", "list(boolean)"),
        ("{}", "json"),
    ] {
        assert_eq!(narrowest_type(json).unwrap().to_string(), kind);
    }
    assert_eq!(narrowest_type("null"), None);
}
