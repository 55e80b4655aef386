//! The real sink on a real folder, in every format.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::config::Setting;
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{Labels, Record};
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_storage::disk::{Modes, Tree};

use crate::archive::{ArchiveConfig, ArchivedRecord, read_rows};
use crate::test_folder::TestFolder;

pub(super) const FORMATS: [&str; 4] = [
    r#""format": "jsonl""#,
    r#""compression": "gzip""#,
    r#""compression": "zstd""#,
    r#""format": "parquet""#,
];
const HOUR_NS: i64 = 3_600_000_000_000;

pub(super) type Folder = TestFolder<ArchiveConfig>;

pub(super) fn config_at(root: &Path, settings: &str) -> ArchiveConfig {
    let url = format!("file://{}", root.display());
    ArchiveConfig::from_json(&format!(r#"{{"url": "{url}", {settings}}}"#)).unwrap()
}

impl Folder {
    pub(super) fn with(settings: &str) -> Self {
        Self::configured_by(|root| config_at(root, settings))
    }

    pub(super) fn files(&self, folder: &str, after: &str) -> Vec<String> {
        let tree = Tree::new(self.root.clone(), Modes::PRIVATE);
        tree.list(folder, after, usize::MAX).unwrap()
    }

    pub(super) fn data_files(&self) -> Vec<String> {
        self.files("", "a")
    }

    pub(super) async fn read(&self) -> (Vec<ArchivedRecord>, Vec<String>) {
        let (mut records, mut errors) = (Vec::new(), Vec::new());
        let read = read_rows(&self.config, |row| match row {
            Ok(record) => records.push(record),
            Err(error) => errors.push(error.into_reason().to_string()),
        });
        read.await.unwrap();
        (records, errors)
    }
}

/// The bytes that the sink was given, less some white space where `payload_exact` is false.
fn payload_bytes(record: &ArchivedRecord) -> Vec<u8> {
    let format = record.columns.get("payload_format");
    let format = format.and_then(Json::as_str).unwrap();
    if format == "json" {
        return record.payload.clone().into();
    }
    let wrapper = Json::parse(record.payload.as_bytes()).unwrap();
    let content = wrapper.get("payload").unwrap().as_str().unwrap();
    match format {
        "text" => content.into(),
        _ => BASE64_STANDARD.decode(content).unwrap(),
    }
}

mod jsonl {
    nats_sink_model::sink_suite!(super::Folder::with(
        r#""format": "jsonl", "payload_mode": "json_only""#
    ));
}

mod parquet {
    nats_sink_model::sink_suite!(super::Folder::with(
        r#""format": "parquet", "fields": [{"name": "n", "from": "$.n", "type": "integer", "required": true}]"#
    ));
}

#[tokio::test]
async fn every_format_gives_back_every_payload_and_notes_the_spacing_that_a_line_drops() {
    let deep = "[".repeat(1000) + &"]".repeat(1000);
    let bodies: [&[u8]; 9] = [
        br#"{"z": 0.10,"big":18446744073709551616,"nul":"\u0000","payload":1e400}"#,
        b"7",
        deep.as_bytes(),
        b"",
        b"plain\n\0text",
        b"\xff\0\n",
        br#"{"a":1,"a":2}"#,
        br#"{"_nats_sinks":{"payload_encoding":"base64"},"payload":"AA=="}"#,
        b" {\"a\":\n1}",
    ];
    for format in FORMATS {
        let folder = Folder::with(format);
        let record = |(body, n): (&[u8], _)| Record::sample(n, r#"a,"payload":1"#, body.to_vec());
        folder.write(bodies.into_iter().zip(1..).map(record)).await;
        let (records, _) = folder.read().await;
        assert_eq!(records.len(), bodies.len());
        for (record, body) in records.iter().zip(bodies) {
            let is_exact = !body.starts_with(b" ") || format.contains("parquet");
            let expected = if is_exact { body } else { br#"{"a":1}"# };
            assert_eq!(payload_bytes(record), expected, "{format}");
            assert_eq!(record.columns.get("payload_exact"), Some(&is_exact.into()));
            let note = record.columns.get("storage").unwrap().get("white_space");
            assert_eq!(note, (!is_exact).then(|| " 5\n".into()).as_ref());
        }
    }
}

#[tokio::test]
async fn every_format_has_the_same_columns_and_metadata_comes_with_custody() {
    let mut record = Record::sample(7, "a.b", "{}");
    record.headers = [("Nats-Msg-Id", "m"), ("T", "1"), ("T", "2")]
        .into_iter()
        .collect();
    record.priority = Some("high".into());
    record.classification = Some("open".into());
    record.labels = Labels::parse("x;y");
    record.mission_metadata = Some(Arc::new(Json::object([("m", 1.into())])));
    record.security_labels = Some(Arc::new(Json::object([("s", 2.into())])));
    record.custody = Some(Json::object([("record_hash", "00".into())]));
    let expected = r#"{"stream": "EVENTS", "stream_sequence": 7, "subject": "a.b",
        "timestamp": "2026-01-01T00:00:00.007000+00:00", "message_id": "m",
        "payload_format": "json", "payload_exact": true, "headers": {"Nats-Msg-Id": "m", "T": "2"},
        "repeated_headers": {"T": ["1", "2"]}, "priority": "high", "classification": "open",
        "labels": ["x", "y"], "mission_metadata": {"m": 1}, "security_labels": {"s": 2},
        "custody": {"record_hash": "00"}, "storage": {"duplicate_policy": "skip_existing",
        "key_strategy": "stream_sequence", "mode": "append"}}"#;
    for format in FORMATS {
        let folder = Folder::with(format);
        folder
            .write([record.clone(), Record::sample(8, "a", "1")])
            .await;
        let (rows, _) = folder.read().await;
        let times = rows[0].columns.get("metadata").unwrap().get("timestamps");
        let stored_at = times.unwrap().get("stored_at").unwrap().as_str().unwrap();
        let metadata =
            record.metadata(nats_sink_model::record::Timestamp::parse(stored_at).unwrap());
        let metadata = Json::parse(metadata.to_json(Style::CANONICAL).as_bytes()).unwrap();
        let expected = Json::parse(expected.as_bytes()).unwrap();
        assert_eq!(rows[0].columns, expected.with("metadata", metadata));
        assert_eq!(rows[1].columns.get("metadata"), Some(&Json::Null));
    }
    let folder = Folder::with(r#""include_metadata": true"#);
    folder.write([Record::sample(8, "a", "1")]).await;
    let (rows, _) = folder.read().await;
    assert!(!rows[0].columns.get("metadata").unwrap().is_null());
}

#[tokio::test]
async fn messages_that_alternate_between_two_days_make_two_files() {
    let folder = Folder::with(r#""format": "parquet""#);
    let record = |sequence: u64| {
        let mut record = Record::sample(sequence, "a", "{}");
        record.origin.timestamp_ns += 24 * HOUR_NS * (sequence % 2).cast_signed();
        record
    };
    folder.write((1..=10_000).map(record)).await;
    let files = folder.data_files();
    assert_eq!(files.len(), 2);
    assert!(files[0].starts_with("date=2026-01-01/part-00000000000000000002-"));
    assert!(files[1].starts_with("date=2026-01-02/part-00000000000000000001-"));
    assert_eq!(folder.read_back().await.len(), 10_000);
}

#[tokio::test]
async fn a_row_lies_in_the_partition_of_its_timestamp_column() {
    let record = |(offset_ns, sequence): (i64, u64)| {
        let mut record = Record::sample(0, "a", "{}");
        record.origin.stream_sequence = sequence;
        record.origin.timestamp_ns += offset_ns;
        record
    };
    // The second is rounded up to midnight.
    let offsets = [-501, -500]
        .into_iter()
        .chain((1..=20).map(|h| h * HOUR_NS));
    for (partition, files) in [("none", 1), ("day", 2), ("hour", 22)] {
        let folder = Folder::with(&format!(r#""partition": "{partition}""#));
        folder.write(offsets.clone().zip(1..).map(record)).await;
        assert_eq!(folder.data_files().len(), files);
        for row in folder.read().await.0 {
            let time = row.columns.get("timestamp").unwrap().as_str().unwrap();
            let expected = match partition {
                "none" => "part-".to_owned(),
                "day" => format!("date={}/part-", &time[..10]),
                _ => format!("date={}/hour={}/part-", &time[..10], &time[11..13]),
            };
            assert!(row.file.starts_with(&expected), "{}", row.file);
        }
    }
}

#[tokio::test]
async fn another_stream_or_a_copy_without_its_body_is_no_duplicate() {
    let whole = Record::sample(1, "a", "{}");
    let (mut other, mut bare) = (whole.clone(), Record::sample(1, "a", ""));
    other.origin.stream = "OTHER".into();
    bare.headers = [("Nats-Msg-Size", "2")].into_iter().collect();
    let folder = Folder::with(FORMATS[0]);
    folder.write([bare.clone(), other]).await;
    let outcomes = folder.write([whole, bare]).await;
    assert_eq!(outcomes, [Outcome::Stored, Outcome::Duplicate]);
}

#[tokio::test]
async fn a_batch_of_bad_records_makes_no_file() {
    let folder = Folder::with(r#""payload_mode": "json_only""#);
    let outcomes = folder
        .write([1, 1].map(|n| Record::sample(n, "a", "no")))
        .await;
    assert!(matches!(
        outcomes[..],
        [Outcome::Rejected(_), Outcome::Rejected(_)]
    ));
    assert_eq!(folder.files("", ""), [""; 0]);
}

#[tokio::test]
async fn a_damaged_or_newer_log_stops_the_sink_and_a_stray_file_does_not() {
    let folder = Folder::with(FORMATS[0]);
    folder.write([Record::sample(1, "a", "{}")]).await;
    fs::write(folder.root.join("_commits/.DS_Store"), "").unwrap();
    assert_eq!(folder.open().check().await, Ok(()));
    for (content, advice) in [("{", "is damaged"), (r#"{"version":3}"#, "upgrade")] {
        fs::write(folder.root.join("_commits/999/999/999/998"), content).unwrap();
        let Err(WriteError::Misconfigured(reason)) = folder.open().check().await else {
            panic!("{content} was accepted");
        };
        assert!(reason.as_str().contains(advice), "{reason}");
    }
}

#[tokio::test]
async fn the_reader_names_a_damaged_file_and_goes_on() {
    for format in FORMATS {
        let folder = Folder::with(format);
        for sequence in [1, 2] {
            folder.write([Record::sample(sequence, "a", "{}")]).await;
        }
        let name = folder.data_files().remove(0);
        let content = fs::read(folder.root.join(&name)).unwrap();
        fs::write(folder.root.join(&name), &content[..content.len() / 2]).unwrap();
        let (records, errors) = folder.read().await;
        assert_eq!((records.len(), errors.len()), (1, 1), "{format}");
        assert!(errors[0].starts_with(&name), "{errors:?}");
    }
}
