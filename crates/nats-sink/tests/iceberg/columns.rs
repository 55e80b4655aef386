//! Types, partitions and statistics, as other engines see them.

use serde_json::json;

use super::{Catalog, add};
use crate::support::{Rig, field};

const ID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

#[tokio::test]
async fn every_type_and_partition_is_read_back_and_lets_readers_skip_files() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let fields = json!([
        {"name": "the device", "from": "$.device", "type": "text"},
        field("n", "integer"), field("paid", "boolean"), field("due", "date"), field("ref", "uuid"),
        field("at", "timestamp"), field("small", "decimal(5,2)"), field("total", "decimal(12,2)"),
        field("wide", "decimal(30,2)"), field("ratio", "float"), field("blob", "bytes"),
        field("sizes", "list(integer)"), field("note", "text"),
    ]);
    let terms = [
        "year(at)",
        "month(at)",
        "the device",
        "n",
        "paid",
        "due",
        "ref",
        "bucket(4, total)",
    ];
    let config = catalog.archive(&rig, json!({"fields": fields, "partition_by": terms}));
    let long = "é".repeat(100);
    let first = json!({
        "device": "a/b 7%", "n": 5_000_000_000_u64, "paid": true, "due": "2026-02-01", "ref": ID,
        "at": "2026-01-02T03:04:05.000006Z", "small": -1.5, "total": -300.25, "wide": -7.75,
        "ratio": 0.5, "blob": "AP8=", "sizes": [1, null], "note": long,
    });
    let second = json!({
        "device": "d2", "n": -1, "paid": false, "due": "1969-12-31", "ref": ID.replace('6', "f"),
        "at": "1969-12-31T23:00:00Z", "small": 2.5, "total": 300.25, "wide": 7.75, "ratio": 2.0,
        "blob": "AA==", "sizes": [], "note": "a",
    });
    // Nine commits make the manifests merge.
    for order in [first, second].into_iter().chain(vec![json!({}); 7]) {
        rig.js.publish("orders.a", order.to_string()).await;
        config.drain().await.expect_code(0);
    }
    let conditions = [
        "\"the device\" = 'a/b 7%'",
        "n = 5000000000",
        "paid = true",
        "due < '1970-01-01'",
        "at < '1970-01-01T00:00:00+00:00'",
        "small < -1.00",
        "total = -300.25",
        "wide > 7.00",
        "ratio > 1.0",
        "stream_sequence = 2",
        &format!("note = '{long}'"),
    ];
    let queries = conditions.map(|condition| format!("where={condition}"));
    let columns = "the device,n,paid,due,ref,at,total,sizes";
    let in_duckdb = format!(
        "sql=SELECT \"the device\", n, paid, due, ref, epoch_us(\"at\"), total, sizes FROM orders \
         WHERE ref = '{ID}' AND small < 0"
    );
    let rows = format!("rows={columns}");
    let mut actions = vec!["shape", &rows, &in_duckdb];
    actions.extend(queries.iter().map(String::as_str));
    let found = catalog.engine(&actions).await;
    for query in std::iter::once("where").chain(queries[1..].iter().map(String::as_str)) {
        assert_eq!(found[query], json!({"files": 1, "rows": 1}), "{query}");
    }
    let row = |at| {
        json!([
            "a/b 7%",
            5_000_000_000_u64,
            true,
            "2026-02-01",
            ID,
            at,
            "-300.25",
            [1, null]
        ])
    };
    assert_eq!(
        found["rows"][0],
        row(json!("2026-01-02 03:04:05.000006+00:00"))
    );
    assert_eq!(found["rows"][2], json!(vec![(); 8]));
    assert_eq!(found["sql"], json!([row(json!(1_767_323_045_000_006_u64))]));
    assert_eq!(found["shape"]["partitions"][0], "at_month: month");
    assert_eq!(found["shape"]["manifests"], 2);
}

#[tokio::test]
async fn new_columns_are_added_and_the_tables_own_changes_are_kept() {
    let (rig, catalog) = tokio::join!(Rig::start(), Catalog::start(&[]));
    let config = catalog.archive(&rig, json!({"fields": "auto"}));
    add(&rig, &config, 1).await;
    let order = r#"{"id": 2, "colour": "red", "secret": "x"}"#;
    rig.js.publish("orders.a", order).await;
    config.drain().await.expect_code(0);
    catalog
        .engine(&["rename_column=colour,color", "drop_column=secret"])
        .await;
    let order = r#"{"id": 3, "colour": "blue", "secret": "y", "paid": true}"#;
    rig.js.publish("orders.a", order).await;
    config.drain().await.expect_code(0);
    let select = "sql=SELECT COLUMNS('^(id|colou?r|secret|paid)$') FROM orders ORDER BY id";
    let found = catalog.engine(&["rows=id,color,paid", select]).await;
    let rows = json!([[1, null, null], [2, "red", null], [3, "blue", true]]);
    assert_eq!((&found["rows"], &found["sql"]), (&rows, &rows));
    let order = r#"{"id": 4, "colour": "green", "color": "grey"}"#;
    rig.js.publish("orders.a", order).await;
    config.drain().await.expect_code(0);
    let select = "sql=SELECT color, color_ FROM orders ORDER BY id";
    let found = catalog.engine(&["rows=color,color_", select]).await;
    let rows = json!([
        [null, null],
        ["red", null],
        ["blue", null],
        ["green", "grey"]
    ]);
    assert_eq!((&found["rows"], &found["sql"]), (&rows, &rows));
}
