//! Each kind of tampering, on files, an archive and a database.

use std::fs;

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::Sha256;
use rusqlite::types::Value as Cell;
use serde_json::json;

use super::{SIGNED, STREAM_TOO, drain, verify, with_ledger};
use crate::archive::in_folder;
use crate::support::{Config, Rig, files_under};

/// A destination as a forger sees it: records under the file sink's names, in order.
trait Editable {
    fn load(&self, config: &Config) -> Vec<Json>;
    fn save(&self, config: &Config, records: &[Json]);
}

fn parse(text: &str) -> Json {
    Json::parse(text.as_bytes()).unwrap()
}

struct Files;

impl Editable for Files {
    fn load(&self, config: &Config) -> Vec<Json> {
        let read = |path| parse(&fs::read_to_string(path).unwrap());
        files_under(&config.output())
            .into_iter()
            .map(read)
            .collect()
    }

    fn save(&self, config: &Config, records: &[Json]) {
        let folder = config.output().join("orders.new");
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        for record in records {
            let sequence = record.get("stream_sequence").unwrap().to_string();
            let path = folder.join(format!("ORDERS-{sequence:0>20}.json"));
            fs::write(path, record.to_string()).unwrap();
        }
    }
}

struct Archive;

impl Archive {
    fn parts(config: &Config) -> Vec<std::path::PathBuf> {
        let mut files = files_under(&config.output());
        files.retain(|path| path.extension().is_some_and(|end| end == "jsonl"));
        files
    }
}

impl Editable for Archive {
    fn load(&self, config: &Config) -> Vec<Json> {
        let parts = Self::parts(config).into_iter();
        let text: String = parts
            .map(|path| fs::read_to_string(path).unwrap())
            .collect();
        text.lines().map(parse).collect()
    }

    fn save(&self, config: &Config, records: &[Json]) {
        let mut text: String = records.iter().map(|it| it.to_string() + "\n").collect();
        for part in Self::parts(config) {
            fs::write(part, std::mem::take(&mut text)).unwrap();
        }
    }
}

struct Database;

impl Database {
    fn open(config: &Config) -> (rusqlite::Connection, Vec<String>) {
        let database = rusqlite::Connection::open(config.directory().join("events.db")).unwrap();
        let columns = {
            let query = database.prepare("SELECT * FROM nats_sink_events").unwrap();
            query.column_names().map(|it| it.to_lowercase()).collect()
        };
        (database, columns)
    }

    fn key(column: &str) -> &str {
        column.trim_end_matches("_json").trim_end_matches("_name")
    }
}

impl Editable for Database {
    fn load(&self, config: &Config) -> Vec<Json> {
        let (database, columns) = Self::open(config);
        let query = "SELECT * FROM nats_sink_events ORDER BY stream_sequence";
        let mut query = database.prepare(query).unwrap();
        let record = |row: &rusqlite::Row<'_>| {
            let record = Json::object(columns.iter().enumerate().map(|(at, column)| {
                let value = match row.get(at).unwrap() {
                    Cell::Text(text) if column.ends_with("_json") => parse(&text),
                    Cell::Text(text) => text.into(),
                    Cell::Integer(number) => number.into(),
                    _ => Json::Null,
                };
                (Self::key(column), value)
            }));
            let custody = record.get("metadata").unwrap().get("custody").cloned();
            Ok(record.with("custody", custody))
        };
        query.query_map([], record).unwrap().flatten().collect()
    }

    fn save(&self, config: &Config, records: &[Json]) {
        let (database, columns) = Self::open(config);
        database
            .execute("DELETE FROM nats_sink_events", [])
            .unwrap();
        let marks = vec!["?"; columns.len()].join(",");
        for mut record in records.iter().cloned() {
            let custody = record.get("custody").cloned();
            set(&mut record, "metadata.custody", custody);
            let cells = columns
                .iter()
                .map(|column| match record.get(Self::key(column)).unwrap() {
                    value if column.ends_with("_json") => Cell::Text(value.to_string()),
                    Json::String(text) => Cell::Text(text.clone()),
                    Json::Number(number) => Cell::Integer(number.as_i64().unwrap()),
                    _ => Cell::Null,
                });
            let insert = format!("INSERT INTO nats_sink_events VALUES ({marks})");
            database
                .execute(&insert, rusqlite::params_from_iter(cells))
                .unwrap();
        }
    }
}

/// Does nothing where the destination has no such field.
fn set(json: &mut Json, path: &str, value: impl Into<Json>) {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    let Json::Object(members) = json else { return };
    match members.get_mut(key) {
        Some(member) if rest.is_empty() => *member = value.into(),
        Some(member) => set(member, rest, value),
        None => {}
    }
}

/// Recomputes every hash that needs no key.
fn cover_tracks(record: &mut Json) {
    let hash = |json: &Json| Sha256::of(json.to_json(Style::CANONICAL).as_bytes()).to_string();
    let payload = record.get("payload").unwrap().clone();
    let raw = Sha256::of(payload.to_string().as_bytes());
    set(record, "payload_info.sha256", raw.to_string());
    set(record, "custody.payload_hash", hash(&payload));
    let Some(Json::Object(mut metadata)) = record.get("metadata").cloned() else {
        panic!("no metadata");
    };
    metadata.swap_remove("custody");
    if let Json::Object(times) = &mut metadata["timestamps"] {
        times.retain(|name, _| !name.starts_with("stored_at"));
    }
    let ages = &mut metadata["freshness"];
    let age = ages.get("event_age_at_receive_seconds").cloned();
    set(ages, "event_age_at_store_seconds", age);
    set(record, "custody.metadata_hash", hash(&metadata.into()));
    let of_custody =
        "schema schema_version algorithm key_id payload_hash metadata_hash previous_record_hash";
    let custody = record.get("custody").unwrap();
    let of_record = ["subject", "stream", "stream_sequence", "message_id"];
    let link = of_custody.split(' ').map(|key| (key, custody));
    let link = link.chain(of_record.map(|key| (key, &*record)));
    let link = Json::object(link.map(|(key, holder)| (key, holder.get(key).unwrap().clone())));
    set(record, "custody.record_hash", hash(&link));
}

fn forge(record: &mut Json, changes: &[(&str, Json)]) {
    for (path, value) in changes {
        set(record, path, value.clone());
    }
    cover_tracks(record);
}

/// What is found by the hashes alone, with the ledger, and against the stream.
type Findings = [&'static [&'static str]; 3];
type Tampering = (fn(&mut Vec<Json>), Findings);

const ALTERED: &[&str] = &["altered 2"];

fn tamperings() -> [Tampering; 11] {
    [
        (|_| {}, [&[]; 3]),
        (|all| set(&mut all[1], "payload.id", 7), [ALTERED; 3]),
        (
            |all| set(&mut all[1], "classification", "open"),
            [ALTERED; 3],
        ),
        (
            |all| set(&mut all[1], "metadata.jetstream.pending", 99),
            [ALTERED; 3],
        ),
        (
            |all| set(&mut all[1], "custody.record_hash", "00"),
            [ALTERED; 3],
        ),
        (
            |all| forge(&mut all[1], &[("payload.id", 7.into())]),
            [&[], ALTERED, ALTERED],
        ),
        (
            // No float tells this from the price that was sent, so the peer's hashes cannot.
            |all| {
                forge(
                    &mut all[1],
                    &[("payload.price", parse("0.100000000000000000001"))],
                )
            },
            [&[], ALTERED, ALTERED],
        ),
        (
            |all| {
                let both = ["classification", "metadata.message_metadata.classification"];
                forge(&mut all[1], &both.map(|path| (path, "open".into())));
            },
            [&[], ALTERED, &[]],
        ),
        (
            |all| drop(all.remove(1)),
            [&[], &["removed 2"], &["missing 2"]],
        ),
        (
            |all| {
                let mut added = all[3].clone();
                set(&mut added, "idempotency_key", "stream-sequence:ORDERS:9");
                let both = ["stream_sequence", "metadata.jetstream.stream_sequence"];
                forge(&mut added, &both.map(|path| (path, 9.into())));
                all.push(added);
            },
            [&[], &["added 9"], &["foreign 9"]],
        ),
        (
            |all| {
                forge(&mut all[1], &[("payload.id", 3.into())]);
                forge(&mut all[2], &[("payload.id", 2.into())]);
            },
            [
                &[],
                &["swapped 2", "swapped 3"],
                &["altered 2", "altered 3"],
            ],
        ),
    ]
}

async fn each_tampering_is_found(rig: Rig, config: Config, destination: impl Editable) {
    for id in 1..=4 {
        let payload = format!(r#"{{"id":{id},"price":0.1}}"#);
        let headers = [("Nats-Sinks-Classification", "secret")];
        rig.publish(&headers, payload).await;
    }
    let config = with_ledger(config);
    drain(&config).await;
    let untouched = verify(&config, &super::EVERYTHING).await;
    untouched
        .finds(&[])
        .counts("verified", 4)
        .counts("signed", 4)
        .counts("matched", 4);
    let originals = destination.load(&config);
    let tamper_with = |tamper: fn(&mut Vec<Json>)| {
        let mut records = originals.clone();
        tamper(&mut records);
        destination.save(&config, &records);
    };
    for (tamper, [by_hashes, _, by_stream]) in tamperings() {
        tamper_with(tamper);
        verify(&config, &[]).await.finds(by_hashes);
        verify(&config, &STREAM_TOO).await.finds(by_stream);
    }
    drop(rig);
    for (tamper, [_, by_ledger, _]) in tamperings() {
        tamper_with(tamper);
        verify(&config, &SIGNED).await.finds(by_ledger);
    }
    tamper_with(|all| set(&mut all[1], "custody", Json::Null));
    let stripped = verify(&config, &[]).await;
    stripped.counts("verified", 3).counts("without_custody", 1);
    assert_eq!(stripped.code, Some(2));
    verify(&config, &SIGNED).await.finds(ALTERED);
}

#[tokio::test]
async fn each_tampering_with_files_is_found_and_named() {
    let rig = Rig::start().await;
    let config = rig.config();
    each_tampering_is_found(rig, config, Files).await;
}

#[tokio::test]
async fn each_tampering_with_an_archive_is_found_and_named() {
    let rig = Rig::start().await;
    let config = in_folder(&rig, json!({"compression": "none"}));
    each_tampering_is_found(rig, config, Archive).await;
}

#[tokio::test]
async fn each_tampering_with_a_database_is_found_and_named() {
    let rig = Rig::start().await;
    let sink =
        json!({"type": "sqlite", "directory": null, "path": "events.db", "auto_create": true});
    let config = rig.config().merge(json!({ "sink": sink }));
    each_tampering_is_found(rig, config, Database).await;
}

#[tokio::test]
async fn files_that_are_renamed_copied_cut_or_respaced_are_found() {
    let rig = Rig::with_orders(6).await;
    let config = with_ledger(rig.config());
    drain(&config).await;
    let files = files_under(&config.output());
    let texts: Vec<_> = files
        .iter()
        .map(|it| fs::read_to_string(it).unwrap())
        .collect();
    let second_payload = texts[5].replace(
        r#","priority":null,"schema""#,
        r#","payload":0,"priority":null,"schema""#,
    );
    fs::write(&files[0], &texts[1]).unwrap();
    fs::write(&files[1], &texts[0]).unwrap();
    fs::write(config.output().join("copy.json"), &texts[2]).unwrap();
    fs::write(&files[3], &texts[3][..100]).unwrap();
    fs::write(&files[4], texts[4].replace(r#"{"id":5}"#, r#"{"id": 5}"#)).unwrap();
    fs::write(&files[5], second_payload).unwrap();
    let all = [
        "added 3",
        "altered 5",
        "damaged",
        "removed 4",
        "removed 6",
        "swapped 1",
        "swapped 2",
    ];
    verify(&config, &SIGNED).await.finds(&all);
    let printed = config.run("verify", 1).await;
    let line = format!(
        "altered: ORDERS:5, sink file, {}: the payload's bytes",
        files[4].display()
    );
    assert!(printed.stdout.contains(&line), "{}", printed.log());
}

#[tokio::test]
async fn a_link_to_a_record_that_is_gone_is_broken() {
    let rig = Rig::start().await;
    let custody = json!({"enabled": true, "include_previous_hash": true, "algorithm": "sha512"});
    let config = rig.config().merge(json!({ "custody": custody }));
    rig.js.publish("orders.new", "first").await;
    drain(&config).await;
    let first = config.stored().remove(0);
    let hash = first["custody"]["record_hash"].as_str().unwrap();
    let headers = [("Nats-Sinks-Previous-Custody-Hash", hash)];
    rig.publish(&headers, "second").await;
    drain(&config).await;
    verify(&config, &[]).await.finds(&[]).counts("links", 1);
    fs::remove_file(&files_under(&config.output())[0]).unwrap();
    verify(&config, &[]).await.finds(&["broken_link 2"]);
}
