//! DuckDB and pyarrow read what a worker wrote.

use serde_json::json;

use super::in_folder;
use crate::support::{Command, Rig, field, obtain, project_root, python};

/// Runs a script of `tests/archive`, which can import DuckDB and pyarrow.
pub(super) async fn run_python(script: &str, arguments: &[&str]) {
    let libraries = [obtain(&["python-duckdb", "1.5.6"]), obtain(&["pyarrow"])];
    let python = Command::new(python())
        .env("PYTHONPATH", std::env::join_paths(libraries).unwrap())
        .arg(project_root().join("tests/archive").join(script))
        .args(arguments);
    python.exits_with(0).await;
}

#[tokio::test]
async fn duckdb_and_pyarrow_read_every_format() {
    let rig = Rig::start().await;
    let order = r#"{"id": 9007199254740993, "total": 12345678901234567890.25, "ratio": 0.5,
        "paid": true, "at": "2026-01-02T03:04:05.000006Z", "due": "2026-02-01", "tags": ["é"],
        "ref": "67e55044-10b1-426f-9247-bb680e5fe0c8", "blob": "AP8=", "sizes": [1, null],
        "refs": ["67e55044-10b1-426f-9247-bb680e5fe0c8"]}"#;
    let headers = [("Nats-Msg-Id", "m-1"), ("Tenant", "acme")];
    rig.js
        .publish_with_headers("orders.a", &headers, order)
        .await;
    // Both are wrapped, and have none of the fields.
    rig.js.publish("orders.b", "\n\n4155551234").await;
    rig.js.publish("orders.c", r#"{"a":1,"a":2}"#).await;
    let fields = json!([
        field("id", "integer"), field("total", "decimal(30,2)"), field("ratio", "float"),
        field("paid", "boolean"), field("at", "timestamp"), field("due", "date"),
        field("tags", "json"), {"name": "tenant", "from": "header:Tenant", "type": "text"},
        field("ref", "uuid"), field("blob", "bytes"), field("refs", "list(uuid)"),
        {"name": "Größen cm", "from": "$.sizes", "type": "list(integer)"},
    ]);
    let base = in_folder(&rig, json!({"partition": "hour", "fields": fields}));
    for (name, format) in [
        ("none", "jsonl"),
        ("gzip", "jsonl"),
        ("zstd", "jsonl"),
        ("zstd", "parquet"),
    ] {
        let settings = json!({
            "nats": {"consumer": format!("{format}-{name}")},
            "custody": {"enabled": true},
            "sink": {
                "url": format!("file://{}/{format}-{name}", base.output().display()),
                "format": format,
                "compression": name,
            },
        });
        base.changed(settings).drain().await.expect_code(0);
    }
    run_python("readers.py", &[base.output().to_str().unwrap()]).await;
}
