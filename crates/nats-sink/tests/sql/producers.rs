//! Values as producers write them.

use std::sync::Arc;

use nats_sink_model::record::Record;
use serde_json::json;

use super::store::{Store, records};
use crate::support::field;

pub async fn times_are_read_as_producers_write_them(store: &Store) {
    const WHOLE: &str = "2026-02-03T04:05:06+00:00|NULL|NULL";
    const CUT: &str = "2026-02-03T04:05:06.123456+00:00|NULL|NULL";
    const QUARTER: &str = "2026-01-01T00:00:00.250000+00:00";
    let counted = |name, unit| json!({"name": name, "from": format!("$.{name}"), "type": "timestamp", "unit": unit});
    let fields = json!([
        field("seen", "timestamp"),
        counted("ms", "ms"),
        counted("secs", "s")
    ]);
    let records = records([
        r#"{"seen":"2026-02-03T04:05:06.123456789Z"}"#,
        r#"{"seen":"2026-02-03T04:05:06.1234567Z"}"#,
        r#"{"seen":"2026-02-03 05:05:06 +0100"}"#,
        r#"{"seen":"2026-02-03 04:05:06 +0000 UTC"}"#,
        r#"{"seen":"2026-02-03T05:05:06+01:00[Europe/Paris]"}"#,
        r#"{"seen":"2026-02-03t04:05:06z"}"#,
        r#"{"seen":"","ms":1767225600250,"secs":1767225600.25}"#,
        r#"{"seen":1767225600250}"#,
    ]);
    assert_eq!(
        store.write(json!({"fields": fields}), &records).await,
        "sssssssx"
    );
    let numbers = format!("NULL|{QUARTER}|{QUARTER}");
    assert_eq!(
        store.select("seen, ms, secs").await,
        [CUT, CUT, WHOLE, WHOLE, WHOLE, WHOLE, &numbers]
    );
}

pub async fn a_time_in_a_key_is_never_cut(store: &Store) {
    let settings = json!({"fields": [field("seen", "timestamp")], "upsert_key": ["seen"]});
    let records = records([
        r#"{"seen":"2026-02-03T04:05:06.123456000Z"}"#,
        r#"{"seen":"2026-02-03T04:05:06.123456789Z"}"#,
    ]);
    assert_eq!(store.write(settings, &records).await, "sx");
    assert_eq!(store.sequences().await, [1]);
}

pub async fn flags_amounts_and_empty_strings_are_read_as_producers_write_them(store: &Store) {
    let fields = json!([
        field("paid", "boolean"), field("price", "decimal(18,2)"), field("note", "text"),
        field("due", "date"), field("pieces", "integer"), field("ratio", "float"),
        {"name": "total", "from": "$.total", "type": "decimal(18,2)", "round": true},
    ]);
    let records = records([
        r#"{"paid":1,"total":0.30000000000000004}"#,
        r#"{"paid":0}"#,
        r#"{"paid":"","price":"","note":"","due":"","pieces":"","ratio":"","total":""}"#,
        r#"{"price":0.30000000000000004}"#,
    ]);
    assert_eq!(
        store.write(json!({"fields": fields}), &records).await,
        "sssx"
    );
    let columns = "CASE WHEN paid THEN 1 WHEN NOT paid THEN 0 ELSE 2 END, \
                   CASE WHEN total = 0.30 THEN 1 WHEN total IS NULL THEN 2 ELSE 0 END, \
                   note, price, due, pieces, ratio";
    assert_eq!(
        store.select(columns).await,
        [
            "1|1|NULL|NULL|NULL|NULL|NULL",
            "0|2|NULL|NULL|NULL|NULL|NULL",
            "2|2||NULL|NULL|NULL|NULL"
        ]
    );
}

pub async fn a_text_payload_and_its_place_fill_columns(store: &Store) {
    let fields = json!([
        {"name": "line", "from": "body", "type": "text"},
        {"name": "topic", "from": "subject", "type": "text"},
        {"name": "tail", "from": "subject:3..", "type": "text", "default": "none"},
        {"name": "origin", "from": ["header:Origin", "subject:2"], "type": "text"},
        {"name": "place", "from": "stream_sequence", "type": "integer"},
        {"name": "seen", "from": "stream_time", "type": "timestamp"},
    ]);
    let mut second = Record::sample(2, "logs.web", "down");
    second.headers = [("Origin", "edge")].into_iter().collect();
    let records = [Record::sample(1, "logs.web.eu.1", "up"), second].map(Arc::new);
    assert_eq!(store.write(json!({"fields": fields}), &records).await, "ss");
    assert_eq!(
        store.select("line, topic, tail, origin, place, seen").await,
        [
            "up|logs.web.eu.1|eu.1|web|1|2026-01-01T00:00:00.001000+00:00",
            "down|logs.web|none|edge|2|2026-01-01T00:00:00.002000+00:00"
        ]
    );
}
