//! A config that meets an archive which another config began.

use std::fs;
use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_storage::spec::{SinkConfig, SinkContext};

use super::folder::{Folder, config_at};

const BY_DAY: &str = r#""partition": "day""#;

struct Archive {
    folder: Folder,
    sequence: u64,
}

impl Archive {
    fn new() -> Self {
        Self {
            folder: Folder::with(BY_DAY),
            sequence: 0,
        }
    }

    /// The extension of the new file, or the refusal, which `doctor` must have predicted.
    async fn write(&mut self, settings: &str, body: &'static str) -> String {
        let config = config_at(&self.folder.root, &format!("{BY_DAY} {settings}"));
        let sink = config.open(&SinkContext::default()).unwrap();
        self.sequence += 1;
        let batch = [Arc::new(Record::sample(self.sequence, "a", body))];
        match (sink.check_read_only().await, sink.write(&batch).await) {
            (Ok(_), Ok(outcomes)) => assert_eq!(outcomes, [Outcome::Stored]),
            (Err(_), Err(WriteError::Misconfigured(reason))) => return reason.to_string(),
            other => panic!("{other:?}"),
        }
        let newest = self.folder.files("", "").pop().unwrap();
        newest.split_once('.').unwrap().1.to_owned()
    }

    /// Leaves the log as 0.1.0 wrote it.
    fn forget_types(&self) {
        for key in self.folder.files("_commits/", "") {
            let path = self.folder.root.join(key);
            let mut entry: serde_json::Value =
                serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            entry.as_object_mut().unwrap().remove("columns");
            fs::write(path, entry.to_string()).unwrap();
        }
    }

    fn expire_log(&self) {
        fs::remove_dir_all(self.folder.root.join("_commits")).unwrap();
    }
}

fn typed(name: &str, kind: &str) -> String {
    format!(r#", "fields": [{{"name": "{name}", "from": "$.q", "type": "{kind}"}}]"#)
}

#[tokio::test]
async fn a_new_archive_is_parquet_and_one_that_exists_keeps_its_format() {
    const JSONL: &str = r#", "format": "jsonl""#;
    const PARQUET: &str = r#", "format": "parquet""#;
    const GZIP: &str = r#", "compression": "gzip""#;
    const ZSTD: &str = r#", "compression": "zstd""#;
    for (first, extension, contrary) in [
        ("", "parquet", JSONL),
        (PARQUET, "parquet", GZIP),
        (JSONL, "jsonl", PARQUET),
        (r#", "compression": "none""#, "jsonl", PARQUET),
        (GZIP, "jsonl.gz", PARQUET),
        (ZSTD, "jsonl.zst", PARQUET),
    ] {
        let mut archive = Archive::new();
        assert_eq!(archive.write(first, "{}").await, extension);
        assert_eq!(archive.write("", "{}").await, extension);
        archive.expire_log();
        assert_eq!(archive.write("", "{}").await, extension);
        assert!(archive.write(contrary, "{}").await.ends_with("new url"));
    }
}

#[tokio::test]
async fn a_list_a_uuid_and_bytes_keep_their_types_too() {
    const ID: &str = r#"{"q":"67e55044-10b1-426f-9247-bb680e5fe0c8"}"#;
    for format in ["jsonl", "parquet"] {
        for (old, new, body) in [
            ("list(integer)", "integer", r#"{"q":[1]}"#),
            ("list(integer)", "list(float)", r#"{"q":[1]}"#),
            ("integer", "list(integer)", r#"{"q":1}"#),
            ("uuid", "date", ID),
            ("bytes", "uuid", r#"{"q":"AP8="}"#),
        ] {
            let mut archive = Archive::new();
            let first = format!(r#", "format": "{format}" {}"#, typed("q", old));
            archive.write(&first, body).await;
            let refusal = archive.write(&typed("q", new), "{}").await;
            assert!(
                refusal.contains(&format!("holds it as {old},")),
                "{refusal}"
            );
            archive.forget_types();
            let refusal = archive.write(&typed("q", new), "{}").await;
            assert!(refusal.ends_with("new url"), "{old} {new}");
            assert_eq!(archive.write(&typed("q", old), body).await, format);
        }
    }
}

#[tokio::test]
async fn a_field_keeps_its_type_also_in_an_archive_whose_log_records_none() {
    let ages: [fn(&Archive); 3] = [|_| {}, Archive::forget_types, Archive::expire_log];
    for (format, age) in ["jsonl", "parquet"]
        .iter()
        .flat_map(|it| ages.map(|age| (it, age)))
    {
        for (old, new) in [
            ("integer", "decimal(10,2)"),
            ("integer", "float"),
            ("float", "integer"),
            ("decimal(10,2)", "decimal(10,3)"),
            ("text", "integer"),
        ] {
            let mut archive = Archive::new();
            let first = format!(r#", "format": "{format}" {}"#, typed("qty", old));
            archive.write(&first, r#"{"q":1}"#).await;
            // Neither a null nor a time without the field makes the archive forget.
            archive.write(&typed("qty", old), "{}").await;
            archive.write("", "{}").await;
            age(&archive);
            let refusal = archive.write(&typed("QTY", new), r#"{"q":2}"#).await;
            assert!(
                refusal.contains("QTY") && refusal.ends_with("new url"),
                "{old} {new}"
            );
            for settings in [typed("qty", old), typed("qty_2", new)] {
                assert_eq!(archive.write(&settings, r#"{"q":2}"#).await, *format);
            }
        }
    }
}
