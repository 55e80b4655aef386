//! Against a real server, for those who have one. `docs/contributing/testing.md` says how to run it.

use nats_sink_storage::spec::SinkContext;
use nats_sink_storage::suite::read_back;
use serde_json::{Value, json};

use super::server::{ClickHouse, again, read_section};
use crate::sql::store::{records, write};
use crate::support::{field, skip};

const VARIABLE: &str = "NATS_SINK_TEST_CLICKHOUSE";
const COUNT: usize = 5000;

/// Two writers race with messages that overlap, in a new table.
async fn exercise(mut settings: Value) {
    let table = format!("nats_sink_test_{:08x}", fastrand::u32(..));
    println!("drop the table {table} afterwards");
    settings["table"] = table.into();
    settings["auto_create"] = true.into();
    settings["fields"] = json!([
        field("id", "integer"),
        field("price", "decimal(5,2)"),
        field("seen", "timestamp"),
    ]);
    let payload = |id| {
        let seen = "1969-12-31T23:59:59.000006Z";
        json!({"id": id, "price": "-0.05", "seen": seen, "text": "é".repeat(200)})
    };
    let (section, all) = (read_section(&settings), records((0..COUNT).map(payload)));
    let open = || section.open(&SinkContext::default()).unwrap();
    let (one, other, later) = (open(), open(), again(&all[1000..]));
    one.check().await.unwrap();
    let (left, right) = tokio::join!(write(&*one, &all[..4000]), write(&*other, &later));
    assert!((left + &right).chars().all(|it| "sd".contains(it)));
    assert_eq!(write(&*one, &again(&all)).await, "d".repeat(COUNT));
    let mut stored = read_back(&*section).await;
    stored.sort_by_key(|(sequence, _)| *sequence);
    let parse = |(_, json): (_, nats_sink_model::json::Json)| json.to_string().parse::<Value>();
    let stored = stored.into_iter().map(|copy| parse(copy).unwrap());
    assert!(stored.eq((0..COUNT).map(payload)), "each comes back once");
}

#[tokio::test]
async fn a_server_that_the_environment_names_stores_races_and_reads_back() {
    match std::env::var(VARIABLE) {
        Ok(settings) => exercise(settings.parse().expect("a JSON object of settings")).await,
        Err(_) => skip(&format!("{VARIABLE} names no ClickHouse server")),
    }
}

#[tokio::test]
async fn the_live_test_passes_on_the_engine() {
    let server = ClickHouse::current().await;
    exercise(server.place()).await;
}
