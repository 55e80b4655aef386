//! UUIDs, bytes, lists and names of any kind in an archive.

use std::fs;

use serde_json::{Value, json};

use super::{in_folder, read};
use crate::support::{Config, Rig, assert_says, field, files_under, project_root};

const ID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";
const ORDER: &str = r#"{"ref": "67E55044-10B1-426F-9247-BB680E5FE0C8", "blob": "AP8", "total": 1,
    "prices": [1.5, null], "times": [1767225600250], "ratios": [0.1], "größe": "XL"}"#;

fn fields() -> Vec<Value> {
    vec![
        field("ref", "uuid"),
        field("blob", "bytes"),
        field("größe", "text"),
        field("ratios", "list(float)"),
        json!({"name": "unit \"prices\"", "from": "$.prices", "type": "list(decimal(30,2))"}),
        json!({"name": "times", "from": "$.times", "type": "list(timestamp)", "unit": "ms"}),
        json!({"name": "raw", "from": "body", "type": "bytes"}),
        json!({"name": "seen", "from": "stream_time", "type": "timestamp"}),
        json!({"name": "place", "from": "stream_sequence", "type": "integer"}),
    ]
}

/// Of the one row that has them.
async fn assert_has_the_order(config: &Config, row_count: usize) {
    let rows = read(&config.json["sink"]).await;
    assert_eq!(rows.len(), row_count);
    let rows = rows.iter().map(|row| row.columns.to_string());
    let mut rows = rows.map(|row| serde_json::from_str::<Value>(&row).unwrap());
    let row = rows.find(|row| row["ref"] == ID).unwrap();
    let values = ["blob", "größe", "ratios", "unit \"prices\"", "times"].map(|name| &row[name]);
    assert_eq!(
        json!(values),
        json!([
            "AP8=",
            "XL",
            [0.1],
            ["1.50", null],
            ["2026-01-01T00:00:00.250000+00:00"]
        ])
    );
    assert_eq!(
        (&row["seen"], &row["place"]),
        (&row["timestamp"], &row["stream_sequence"])
    );
}

#[tokio::test]
async fn every_type_is_read_back_and_verified() {
    let rig = Rig::with_payloads([ORDER, "{}", r#"{"prices":[],"ref":null,"blob":""}"#]).await;
    for format in ["jsonl", "parquet"] {
        let config = in_folder(&rig, json!({"format": format, "fields": fields()}));
        let config = config.as_consumer(format);
        config.drain().await.expect_code(0);
        assert_has_the_order(&config, 3).await;
        config
            .command("verify")
            .arg("--against-stream")
            .exits_with(0)
            .await;
        // What is stored is then not what the messages give.
        let mut others = fields();
        (others[0]["from"], others[5]["unit"]) = ("$.none".into(), "us".into());
        let changed = config.changed(json!({"sink": {"fields": others}}));
        let report = changed.command("verify").exits_with(1).await.log();
        assert_says(&report, &["field ref", "field times"]);
    }
}

#[tokio::test]
async fn an_archive_of_the_first_release_takes_fields_of_the_newer_types() {
    let rig = Rig::with_payloads([ORDER]).await;
    for format in ["jsonl", "parquet"] {
        let mut fields = fields();
        fields.push(field("total", "decimal(12,2)"));
        let config = in_folder(&rig, json!({"fields": fields})).as_consumer(format);
        let old = project_root().join(format!("tests/formats/0.1.0/archive-{format}"));
        for file in files_under(&old) {
            let copy = config.output().join(file.strip_prefix(&old).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        let before = read(&config.json["sink"]).await.len();
        assert!(before > 0);
        config.drain().await.expect_code(0);
        assert_has_the_order(&config, before + 1).await;
    }
}
