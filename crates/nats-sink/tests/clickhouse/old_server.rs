//! The protocol, on Debian's real but old server. It lacks `input()`, on which the sink's insert rests.

use serde_json::json;

use super::ingest::{APPEND, ingest_at, uri};
use super::server::ClickHouse;
use crate::sql::store::records;
use crate::support::{Rig, assert_hides, assert_says, wait_until};

#[tokio::test]
async fn a_real_servers_refusals_are_understood_and_blame_no_record() {
    let Some(server) = ClickHouse::old().await else {
        return;
    };
    let refused = server.complaint(json!({"password": "a secret"})).await;
    assert_says(&refused, &["password"]);
    assert_hides(&refused, "a secret");
    let missing = server.complaint(json!({"auto_create": false})).await;
    assert_says(&missing, &["auto_create"]);
    assert_eq!(server.write(json!({}), &records(1..=2)).await, "??");
}

/// `ingest` sends its rows through the sink's client, in a plain insert.
#[tokio::test]
async fn a_real_server_takes_the_compressed_blocks_of_an_insert() {
    const COUNT: u64 = 8000;
    let Some(server) = ClickHouse::old().await else {
        return;
    };
    let table = "CREATE TABLE orders (msg_id String, data String, _ingestr_order Int64) \
                 ENGINE = MergeTree ORDER BY _ingestr_order";
    server.sql(table).await;
    // Their rows take more than one block.
    let rig = Rig::with_orders(COUNT).await;
    let flags = format!(
        "--dest-table orders --no-load-timestamp --stream --flush-records {COUNT} {APPEND}"
    );
    let mut run = ingest_at(&rig, &(uri(&server) + "&allow_non_durable=1"), &flags).spawn();
    let totals =
        "SELECT count(), sum(_ingestr_order = visitParamExtractInt(data, 'id')) FROM orders";
    wait_until("the rows", async || {
        assert!(run.is_running());
        server.sql(totals).await == [format!("{COUNT}|{COUNT}")]
    })
    .await;
    assert_eq!(run.terminate().await, Some(0));
}
