//! `partition_by`, `rows`, `event_columns` and `"auto"`, on a real folder.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use futures_util::StreamExt;
use nats_sink_model::config::Setting;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_storage::table::fields::{FieldType, Value};
use serde_json::{Value as Tree, json};

use super::folder::{Folder, config_at};
use crate::archive::ArchiveConfig;
use crate::archive::format::chunks;
use crate::archive::partition::{Partitioner, Transform};
use crate::archive::sorter::MOST_FILES;

const BY_KEY: &str = r#""format": "jsonl", "event_columns": [], "partition_by": ["k"],
    "fields": [{"name": "k", "from": "$.k", "type": "text"}]"#;
const ELEMENTS: &str = r#""format": "jsonl", "event_columns": ["stream_sequence", "row_index"],
    "rows": "$[*]", "partition_by": ["K"], "fields": [{"name": "k", "from": "@", "type": "integer"}]"#;
const AUTO: &str = r#""format": "jsonl", "event_columns": [], "fields": "auto""#;

fn records(first: u64, bodies: impl IntoIterator<Item = Tree>) -> Vec<Record> {
    let record = |(body, sequence): (Tree, u64)| Record::sample(sequence, "a", body.to_string());
    bodies.into_iter().zip(first..).map(record).collect()
}

fn reason(outcome: &Outcome) -> &str {
    match outcome {
        Outcome::Rejected(rejection) => rejection.reason.as_str(),
        other => panic!("{other:?}"),
    }
}

impl Folder {
    fn rows_by_folder(&self) -> BTreeMap<String, Vec<Tree>> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for name in self
            .files("", "")
            .iter()
            .filter(|it| it.ends_with(".jsonl"))
        {
            let text = fs::read_to_string(self.root.join(name)).unwrap();
            let lines = text
                .lines()
                .map(|it| serde_json::from_str::<Tree>(it).unwrap());
            let folder = name.rsplit_once('/').unwrap().0;
            rows.entry(folder.into()).or_default().extend(lines);
        }
        rows
    }

    fn newest_entry(&self) -> Tree {
        let key = self.files("_commits/", "").remove(0);
        serde_json::from_slice(&fs::read(self.root.join(key)).unwrap()).unwrap()
    }

    fn columns(&self) -> Vec<String> {
        let spell = |it: &Tree| format!("{} {}", it["name"], it["type"]).replace('"', "");
        let entry = self.newest_entry();
        entry["columns"]
            .as_array()
            .unwrap()
            .iter()
            .map(spell)
            .collect()
    }
}

#[test]
fn a_bucket_has_the_hashes_that_the_iceberg_specification_lists() {
    for (kind, text, hash) in [
        ("integer", "34", 2_017_239_379),
        ("decimal(4,2)", "14.20", -500_754_589),
        ("date", "2017-11-16", -653_330_422),
        ("timestamp", "2017-11-16T14:31:08-08:00", -2_047_944_441),
        ("text", "iceberg", 1_210_000_089),
        (
            "uuid",
            "f79c3e09-677c-4bbd-a479-3f349cb785e7",
            1_488_055_340,
        ),
        ("bytes", "AAECAw==", -188_683_207),
    ] {
        let value = kind.parse::<FieldType>().unwrap().read_text(text).unwrap();
        let expected = Value::Integer(i64::from(hash & i32::MAX));
        assert_eq!(Transform::Bucket(1 << 31).apply(&value), expected, "{kind}");
    }
}

#[test]
fn times_count_from_1970_and_round_towards_the_past() {
    use Transform::{Day, Hour, Month, Year};
    let before = FieldType::Timestamp.read_text("1969-12-31T23:59:59.999999Z");
    let late = FieldType::Timestamp.read_text("2026-02-01T00:30:00+01:00");
    let (before, late) = (before.unwrap(), late.unwrap());
    for (transform, value, count, text) in [
        (Year, &before, -1, "1969"),
        (Month, &before, -1, "1969-12"),
        (Day, &before, -1, "1969-12-31"),
        (Hour, &before, -1, "1969-12-31-23"),
        (Year, &late, 56, "2026"),
        (Month, &late, 672, "2026-01"),
        (Day, &late, 20_484, "2026-01-31"),
        (Hour, &late, 491_639, "2026-01-31-23"),
    ] {
        assert_eq!(transform.apply(value), Value::Integer(count));
        assert_eq!(transform.spell(&Value::Integer(count)).unwrap(), text);
    }
}

#[tokio::test]
async fn each_value_has_a_folder_of_its_own_inside_the_archive() {
    let cases = [
        (json!("d7"), "k=d7"),
        (json!("D7"), "k=D7"),
        (json!("../../x"), "k=..%2F..%2Fx"),
        (json!(".."), "k=.%2E"),
        (json!("a=b %2F\0é"), "k=a%3Db%20%252F%00%C3%A9"),
        (json!(""), "k="),
        (json!(null), "k=__HIVE_DEFAULT_PARTITION__"),
        (
            json!("__HIVE_DEFAULT_PARTITION__"),
            "k=%5F_HIVE_DEFAULT_PARTITION__",
        ),
        (json!("null"), "k=%6Eull"),
    ];
    let folder = Folder::with(BY_KEY);
    let values = cases.iter().map(|case| case.0.clone());
    let bodies = values
        .chain([json!("é".repeat(43))])
        .map(|k| json!({"k": k}));
    let outcomes = folder.write(records(1, bodies)).await;
    assert!(reason(&outcomes[cases.len()]).contains("bucket(N, k)"));
    let expected = cases.map(|(k, path)| (path.to_owned(), vec![json!({"k": k})]));
    assert_eq!(folder.rows_by_folder(), BTreeMap::from(expected));
    let where_case_is_ignored = Partitioner::new(&folder.config, true).folder(&["Dd".into()]);
    assert_eq!(where_case_is_ignored.unwrap().path, "k=%44d/");
}

#[tokio::test]
async fn whole_messages_are_read_back_from_folders_on_both_sides_of_the_hidden_ones() {
    for name in ["Area", "9th", "zone", "größe"] {
        let fields = json!([{"name": name, "from": "$.n", "type": "integer"}]);
        let terms = json!([name, "month(timestamp)"]);
        let folder = Folder::with(&format!(r#""partition_by": {terms}, "fields": {fields}"#));
        let bodies = (0..300).map(|n| json!({"n": n % 3}));
        folder.write(records(1, bodies)).await;
        assert_eq!(folder.read_back().await.len(), 300);
        let entry = folder.newest_entry();
        let files = entry["files"].as_array().unwrap();
        assert_eq!((&entry["version"], files.len()), (&json!(2), 3));
        let path = files[1]["path"].as_str().unwrap();
        assert!(path.starts_with(&format!("{name}=1/timestamp_month=2026-01/part-")));
        let bytes = fs::metadata(folder.root.join(path)).unwrap().len();
        let described = ["partition", "rows", "bytes"].map(|key| &files[1][key]);
        assert_eq!(json!(described), json!([[1, 672], 100, bytes]));
    }
}

#[tokio::test]
async fn a_batch_with_too_many_partitions_takes_several_commits_and_one_file_for_each() {
    let (folder, count) = (Folder::with(BY_KEY), MOST_FILES + 5);
    let batch = records(1, (0..2 * count).map(|n| json!({"k": n % count})));
    assert_eq!(folder.write(&batch).await, vec![Outcome::Stored; 2 * count]);
    assert_eq!(folder.files("_commits/", "").len(), 2);
    assert_eq!(folder.files("", "a").len(), count);
    assert!(folder.rows_by_folder().values().all(|rows| rows.len() == 2));
    assert_eq!(
        folder.write(&batch).await,
        vec![Outcome::Duplicate; 2 * count]
    );
}

#[tokio::test]
async fn the_rows_of_a_message_are_stored_together_and_once() {
    use Outcome::{Duplicate, NoRow, Stored};
    let folder = Folder::with(ELEMENTS);
    let scattered = json!(Vec::from_iter(0..=MOST_FILES));
    let bodies = [json!([1, 2, 1]), json!([]), json!([3, "x"]), scattered];
    let batch = records(1, bodies);
    let outcomes = folder.write(&batch).await;
    assert_eq!(outcomes[..2], [Stored, NoRow]);
    assert!(reason(&outcomes[2]).starts_with("row 1 of"));
    assert!(reason(&outcomes[3]).contains("more than 1000 partitions"));
    let row = |index, k| json!({"stream_sequence": 1, "row_index": index, "k": k});
    let expected = BTreeMap::from([
        ("k=1".to_owned(), vec![row(0, 1), row(2, 1)]),
        ("k=2".to_owned(), vec![row(1, 2)]),
    ]);
    assert_eq!(folder.rows_by_folder(), expected);
    for gone in ["k=2", "k=1"] {
        assert_eq!(folder.write(&batch[..2]).await, [Duplicate, NoRow]);
        fs::remove_dir_all(folder.root.join(gone)).unwrap();
        assert_eq!(folder.write(&batch[..1]).await, [Stored]);
        assert_eq!(folder.rows_by_folder(), expected);
    }
}

#[tokio::test]
async fn auto_adds_columns_and_never_changes_one() {
    let folder = Folder::with(AUTO);
    let first = [
        json!({}),
        json!({"id": 1, "price": 10, "subject": "s", "later": null}),
        json!({"id": 2, "price": 10.5, "e": 1, "E": 2}),
        json!({"id": "x", "of_a_dead_letter": 1}),
        json!({"id": 3, "date": "2026-01-31"}),
    ];
    let outcomes = folder.write(records(1, first)).await;
    assert_eq!(outcomes[..3], [const { Outcome::Stored }; 3]);
    assert!(reason(&outcomes[3]).starts_with("field id"));
    assert!(reason(&outcomes[4]).contains("the key date"));
    assert_eq!(
        folder.columns(),
        ["id integer", "price float", "subject text"]
    );
    let second = [
        json!({"ID": 4, "price": 0.123_456_789, "later": [1]}),
        json!({"id": 4.5}),
        json!({"id": "007"}),
    ];
    let outcomes = folder.write(records(10, second)).await;
    assert!(reason(&outcomes[1]).contains("never widens"));
    assert!(reason(&outcomes[2]).contains("zero"));
    assert_eq!(folder.columns()[3..], ["later json"]);
    let rows = folder.rows_by_folder().into_values().next().unwrap();
    let last = json!({"id": 4, "price": 0.123_456_789, "subject": null, "later": [1]});
    assert_eq!((rows.len(), &rows[3]), (4, &last));
}

#[tokio::test]
async fn a_whole_number_with_a_point_leaves_room_for_fractions() {
    let folder = Folder::with(AUTO);
    let first = [json!({"n": 20}), json!({"n": 21.0})];
    folder.write(records(1, first)).await;
    let outcomes = folder.write(records(3, [json!({"n": 21.5})])).await;
    assert_eq!(outcomes, [Outcome::Stored]);
    assert_eq!(folder.columns(), ["n float"]);
}

#[tokio::test]
async fn a_term_that_only_auto_would_fill_is_refused_with_fields_that_work() {
    let terms = r#""format": "jsonl", "partition_by": ["day(taken_at)", "unit no"]"#;
    let config = format!(r#"{{"url": "file:///a", {terms}, "fields": "auto"}}"#);
    let refusal = format!("{:?}", ArchiveConfig::from_json(&config).unwrap_err());
    let fields = r#""fields": [{"name": "taken_at", "from": "$.taken_at", "type": "timestamp"}, {"name": "unit no", "from": "$[\"unit no\"]", "type": "text"}, "auto"]"#;
    let shown = refusal.replace('\\', "");
    assert!(shown.contains(&fields.replace('\\', "")), "{refusal}");
    let folder = Folder::with(&format!("{terms}, {fields}"));
    let body = json!({"taken_at": "2026-01-31T09:00:00Z", "unit no": "d7"});
    folder.write(records(1, [body])).await;
    let folders = Vec::from_iter(folder.rows_by_folder().into_keys());
    assert_eq!(folders, ["taken_at_day=2026-01-31/unit no=d7"]);
}

#[tokio::test]
async fn an_error_about_a_folder_does_not_show_its_value() {
    let folder = Folder::with(BY_KEY);
    folder.write(records(1, [json!({"k": "a"})])).await;
    fs::write(folder.root.join("k=ann%40example.org"), "in the way").unwrap();
    let batch = records(2, [json!({"k": "ann@example.org"})]);
    let batch = Vec::from_iter(batch.into_iter().map(Arc::new));
    let error = folder.open().write(&batch).await.unwrap_err().to_string();
    let hidden = format!("{}/k=*", folder.root.display());
    assert!(error.contains(&hidden), "{error}");
    assert!(!error.contains("example"), "{error}");
}

#[tokio::test]
async fn two_workers_that_meet_a_new_key_at_once_give_it_one_type() {
    let folder = Folder::with(AUTO);
    for round in 0..20 {
        let key = format!("k{round}");
        let (of_number, of_text) = tokio::join!(
            folder.write(records(2 * round + 1, [json!({&key: 1})])),
            folder.write(records(2 * round + 2, [json!({&key: "x"})])),
        );
        let rows = folder.rows_by_folder().into_values().flatten();
        let mut stored = Vec::from_iter(rows.filter_map(|row| row.get(&key).cloned()));
        stored.sort_by_key(Tree::to_string);
        assert_eq!(of_number, [Outcome::Stored]);
        if folder.columns().contains(&format!("{key} text")) {
            assert_eq!(stored, ["1", "x"]);
        } else {
            assert!(reason(&of_text[0]).contains("integer"));
            assert_eq!(stored, [1]);
        }
    }
}

#[tokio::test]
async fn an_archive_keeps_its_layout() {
    let field = r#""fields": [{"name": "k", "from": "$.k", "type": "text"}]"#;
    let settings = |more: &str| format!("{field} {more}");
    let by_eight = r#", "partition_by": ["bucket(8, k)"]"#;
    for (first, second, shows_in_folders) in [
        (by_eight, r#", "partition_by": ["bucket(9, k)"]"#, false),
        (by_eight, "", true),
        ("", by_eight, true),
        ("", r#", "event_columns": []"#, false),
        ("", r#", "rows": "$.a[*]""#, false),
    ] {
        let mut folder = Folder::with(&settings(first));
        folder.write(records(1, [json!({})])).await;
        let version = if first.is_empty() { 1 } else { 2 };
        assert_eq!(folder.newest_entry()["version"], version);
        folder.config = config_at(&folder.root, &settings(second));
        let batch = [Arc::new(Record::sample(2, "a", "{}"))];
        let Err(WriteError::Misconfigured(why)) = folder.open().write(&batch).await else {
            panic!("{second} was accepted");
        };
        assert!(why.as_str().ends_with("choose a new url"), "{why}");
        fs::remove_dir_all(folder.root.join("_commits")).unwrap();
        let checked = folder.open().check_read_only().await;
        assert_eq!(checked.is_err(), shows_in_folders, "{second}");
    }
}

#[tokio::test]
async fn a_file_is_encoded_no_faster_than_it_is_stored_and_a_failure_is_not_its_end() {
    let endless = |out: &mut (dyn std::io::Write + Send)| loop {
        out.write_all(&[0; 4096])?;
    };
    assert_eq!(chunks(endless).take(20).count().await, 20);
    let mut broken = chunks(|out| out.write_all(b"half").map(|()| panic!("on purpose")));
    while broken.next().await.unwrap().is_ok() {}
}
