//! What only SQLite needs, and what needs just any database.

use serde_json::json;

use super::store::{Store, field, records, write};
use crate::support::Rig;

pub async fn a_file_that_is_deleted_takes_no_more_records(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let (sink, records) = (store.sink(json!({"auto_create": false})), records(1..=2));
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    std::fs::remove_file(store.path()).unwrap();
    assert_eq!(write(&*sink, &records[1..]).await, "?");
}

pub async fn a_value_that_does_not_fit_is_dead_lettered_by_the_name_of_its_field(store: &Store) {
    let rig = Rig::start().await;
    for amount in ["100.25", "1.005", "9.5"] {
        let (headers, payload) = ([("X-Tenant", "acme")], format!(r#"{{"amount":{amount}}}"#));
        rig.js
            .publish_with_headers("orders.eu", &headers, payload)
            .await;
    }
    let tenant = json!({"name": "tenant", "from": "header:X-Tenant", "type": "text"});
    let settings = json!({"fields": [field("amount", "decimal(18,2)"), tenant]});
    store
        .worker_config(&rig, settings)
        .drain()
        .await
        .expect_code(0);
    let stored = store.select("tenant, amount, amount > 20").await;
    assert_eq!(stored, ["acme|100.25|1", "acme|9.5|0"]);
    let [letter] = &rig.dead_letters().await[..] else {
        panic!("one message is at fault");
    };
    let letter = String::from_utf8_lossy(&letter.payload);
    assert!(
        letter.contains("field amount (decimal(18,2), from $.amount)"),
        "{letter}"
    );
}
