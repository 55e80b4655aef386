//! Against a real database, for those who have one. `docs/sinks/oracle.md` says how to run it.

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::sql::SqlTarget;
use nats_sink_storage::sql::lineage::{Lineage, Request};
use serde_json::{Value, json};

use super::{changed, section};
use crate::sql::store::{records, write};
use crate::support::field;

const VARIABLE: &str = "NATS_SINK_TEST_ORACLE";

fn payloads() -> Vec<Value> {
    let sized = |size: usize| {
        json!({
            "big": 9_007_199_254_740_993_u64, "due": "1969-12-31", "id": format!("é {size}"),
            "paid": true, "price": "-0.05", "seen": "2026-01-02T03:04:05.000006Z",
            "text": "x".repeat(size),
        })
    };
    let mut payloads = [1, 4001, 32_768, 1 << 20].map(sized).to_vec();
    payloads.push(json!({"id": "bare"}));
    payloads
}

async fn exercise(settings: Value) {
    let (section, payloads) = (section(settings), payloads());
    let open = || section.open(&SinkContext::default()).unwrap();
    let (one, other) = (open(), open());
    one.check().await.unwrap();
    let subject = |record: &mut Record| record.subject = "live_test".to_owned();
    let records = changed(&records(&payloads), subject);
    let (left, right) = tokio::join!(write(&*one, &records), write(&*other, &records));
    let mut outcomes = [left, right];
    outcomes.sort();
    assert_eq!(
        outcomes,
        ["ddddd", "sssss"],
        "one of two racing writers stores"
    );

    let request = Request {
        field: "subject",
        value: "live_test",
        table: None,
        limit: 50,
        includes_payload: true,
    };
    let lineage = Lineage::new(&section, &request).unwrap();
    let found = lineage.run(&*section.database().unwrap()).await.unwrap();
    let payload = |record: &Json| record.get("payload_json").unwrap().to_string();
    let stored = found.iter().map(|it| payload(it).parse::<Value>().unwrap());
    assert!(stored.eq(payloads), "the payloads come back whole");
}

#[tokio::test]
#[ignore = "needs an Oracle database, named in NATS_SINK_TEST_ORACLE"]
async fn a_real_oracle_database_stores_races_and_reads_back() {
    let connection = std::env::var(VARIABLE).expect(VARIABLE);
    let mut settings: Value = connection.parse().expect("a JSON object of settings");
    if settings.get("password").is_none() {
        settings["password"] = Value::Null;
    }
    settings["fields"] = json!([
        field("id", "text"),
        field("big", "integer"),
        field("due", "date"),
        field("paid", "boolean"),
        field("price", "decimal(5,2)"),
        field("seen", "timestamp"),
    ]);
    let prefix = format!("NATS_SINK_TEST_{:08X}", fastrand::u32(..));
    println!("drop the tables {prefix}_% afterwards");
    settings["table"] = format!("{prefix}_A").into();
    exercise(settings.clone()).await;
    settings["table"] = format!("{prefix}_B").into();
    settings["staging"] = json!({"enabled": true, "table": format!("{prefix}_S")});
    settings["upsert_key"] = json!(["id"]);
    exercise(settings).await;
}
