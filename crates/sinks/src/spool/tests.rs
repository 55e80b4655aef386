use std::fs;
use std::ops::RangeInclusive;
use std::sync::Arc;

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::record::{Labels, Record};
use nats_sink_model::sink::Outcome;
use nats_sink_model::sink::suite::Destination;
use nats_sink_storage::read_back::ReadError;
use nats_sink_storage::spool::SpoolFiles;

use super::{SpoolConfig, SpoolReader};
use crate::test_folder::TestFolder;

const KEY: &str = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";
const NEXT_KEY: &str = "bmV4dG5leHRuZXh0bmV4dG5leHRuZXh0bmV4dG5leHQ=";
const PLAIN: &str = r#""allow_unencrypted": true, "fsync": false"#;

fn encrypted(key: &str) -> String {
    format!(r#""encryption": {{"enabled": true, "key_b64": "{key}"}}"#)
}

type Spool = TestFolder<SpoolConfig>;

/// `settings` are the members of the config, without the braces.
fn spool_with(settings: &str) -> Spool {
    Spool::new(&format!("{{{settings}}}"))
}

impl Spool {
    fn reader(&self) -> SpoolReader {
        SpoolReader::new(&self.config).unwrap()
    }
}

mod suite {
    use super::{KEY, encrypted, spool_with};

    nats_sink_model::sink_suite!(spool_with(
        &(encrypted(KEY) + r#", "payload_mode": "json_only""#)
    ));
}

fn batch(sequences: RangeInclusive<u64>, payload: &str) -> Vec<Arc<Record>> {
    let record = |sequence| Arc::new(Record::sample(sequence, "a", payload.to_owned()));
    sequences.map(record).collect()
}

fn is_full(outcome: &Outcome, setting: &str) -> bool {
    matches!(outcome, Outcome::Retry(reason) if reason.as_str().contains(setting))
}

#[tokio::test]
async fn a_full_spool_takes_what_fits_knows_its_duplicates_and_notices_room() {
    let spool = spool_with(&format!(r#"{PLAIN}, "max_records": 3"#));
    spool.open().write(&batch(1..=2, "1")).await.unwrap();
    let sink = spool.open();
    let outcomes = sink.write(&batch(2..=4, "1")).await.unwrap();
    assert_eq!(outcomes[..2], [Outcome::Duplicate, Outcome::Stored]);
    assert!(is_full(&outcomes[2], "max_records is 3"), "{outcomes:?}");
    assert!(sink.write(&batch(4..=4, "1")).await.is_err());
    fs::remove_file(&spool.entries()[0]).unwrap();
    assert_eq!(
        sink.write(&batch(4..=4, "1")).await,
        Ok(vec![Outcome::Stored])
    );
    assert_eq!(spool.entries().len(), 3);
}

#[tokio::test]
async fn the_files_never_pass_max_bytes() {
    let spool = spool_with(&format!(r#"{PLAIN}, "max_bytes": 1048576"#));
    let records = batch(1..=5, &"x".repeat(100_000));
    let outcomes = spool.open().write(&records).await.unwrap();
    assert!(
        is_full(&outcomes[4], "max_bytes is 1048576"),
        "{outcomes:?}"
    );
    let paths = spool.entries();
    let bytes: u64 = paths
        .iter()
        .map(|path| path.metadata().unwrap().len())
        .sum();
    assert!(paths.len() == 4 && bytes <= 1_048_576);
}

#[tokio::test]
async fn turns_go_by_rank_and_then_by_arrival_or_by_arrival_alone() {
    let mut spool = spool_with(PLAIN);
    let priorities = [Some("low"), None, Some("Flash"), Some("odd"), Some("flash")];
    let record = |(sequence, priority): (u64, Option<&str>)| {
        let mut record = Record::sample(sequence, "a", "1");
        record.priority = priority.map(str::to_owned);
        Arc::new(record)
    };
    let records: Vec<_> = (1..).zip(priorities).map(record).collect();
    spool.open().write(&records).await.unwrap();
    for (ordering, expected) in [("priority", [3, 5, 2, 4, 1]), ("fifo", [1, 2, 3, 4, 5])] {
        spool.reconfigure(&format!(r#"{{{PLAIN}, "drain_ordering": "{ordering}"}}"#));
        let (reader, mut paths) = (spool.reader(), spool.entries());
        paths.sort_by_key(|path| reader.turn(path).unwrap());
        let sequence =
            |path: &std::path::PathBuf| reader.read(path).unwrap().origin.stream_sequence;
        assert_eq!(paths.iter().map(sequence).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_file_under_an_older_key_opens_once_that_key_is_listed() {
    let mut spool = spool_with(&encrypted(KEY));
    let record = Record::sample(1, "hidden.subject", "1");
    spool.write_one(&record).await;
    let path = spool.entries().remove(0);
    assert!(
        !fs::read_to_string(&path)
            .unwrap()
            .contains("hidden.subject")
    );
    spool.reconfigure(&format!("{{{}}}", encrypted(NEXT_KEY)));
    assert!(matches!(
        spool.reader().read(&path),
        Err(ReadError::Closed(_))
    ));
    let previous = format!(r#", "previous_keys": [{{"key_b64": "{KEY}"}}]"#);
    spool.reconfigure(&format!("{{{}{previous}}}", encrypted(NEXT_KEY)));
    assert_eq!(
        spool.reader().read(&path).unwrap().subject,
        "hidden.subject"
    );
    assert_eq!(spool.write_one(&record).await, Outcome::Duplicate);
}

#[tokio::test]
async fn a_file_that_is_cut_off_is_no_duplicate() {
    let (spool, record) = (spool_with(PLAIN), Record::sample(1, "a", "1"));
    spool.write_one(&record).await;
    fs::write(&spool.entries()[0], r#"{"encrypted":fal"#).unwrap();
    assert_eq!(spool.write_one(&record).await, Outcome::Stored);
    assert_eq!(spool.write_one(&record).await, Outcome::Duplicate);
}

fn random_record(random: &mut fastrand::Rng) -> Record {
    let mut text = || {
        let alphabet = ['a', 'Z', '"', '\\', '\n', '\0', 'é', '😀', '}', ':', ','];
        let length = random.usize(1..12);
        let pick = |_| alphabet[random.usize(..alphabet.len())];
        (0..length).map(pick).collect::<String>()
    };
    let words: Vec<_> = (0..8).map(|_| text()).collect();
    let payload = match random.u8(..5) {
        0 => Vec::new(),
        1 => format!("{}{}", "[".repeat(999), "]".repeat(999)).into_bytes(),
        2 => b"{\"n\": 1e999,\n\"m\": 0.10}".to_vec(),
        3 => words[0].clone().into_bytes(),
        _ => (0..random.usize(..300)).map(|_| random.u8(..)).collect(),
    };
    let mut record = Record::sample(random.u64(..), &words[1], payload);
    record.origin.timestamp_ns = random.i64(0..4 << 60);
    record.origin.stream_created_ns = random.bool().then(|| random.i64(0..4 << 60));
    record.origin.deliveries = random.u64(1..=2);
    record.origin.domain = random.bool().then(|| words[2].as_str().into());
    let names = ["X-Tag", "Nats-Msg-Id", "X-Tag", "x-tag"];
    record.headers = names
        .into_iter()
        .zip(&words[2..random.usize(2..7)])
        .collect();
    record.priority = random.bool().then(|| words[6].clone());
    record.classification = random.bool().then(|| words[7].clone());
    record.labels = Labels::parse(&words[..random.usize(..3)].join(";"));
    let tree = Json::parse(br#"{"big":123456789012345678901234567890,"f":0.1}"#).unwrap();
    record.mission_metadata = random.bool().then(|| Arc::new(tree.clone()));
    record.security_labels = random.bool().then(|| Arc::new(tree.clone()));
    record.custody = random.bool().then_some(tree);
    if random.bool() {
        record.seal("a stand-in for ciphertext".into());
    }
    record
}

fn essence(record: &Record) -> impl PartialEq + std::fmt::Debug + use<> {
    let metadata = record.stable_metadata().with_custody();
    (
        (record.origin.clone(), record.headers.clone()),
        (record.payload().bytes().clone(), record.sent_sha256()),
        metadata.to_json(Style::CANONICAL),
    )
}

#[tokio::test]
async fn any_record_comes_back_whole_and_no_damage_passes_for_another_record() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (is_encrypted, pretty) = (random.bool(), random.bool());
        let keys = if is_encrypted {
            encrypted(KEY) + ", "
        } else {
            String::new()
        };
        let spool = spool_with(&format!(r#"{keys}{PLAIN}, "pretty": {pretty}"#));
        let (reader, record) = (spool.reader(), random_record(random));
        spool.write_one(&record).await;
        let text = fs::read(&spool.entries()[0]).unwrap();
        assert_eq!(
            essence(&reader.parse(&text).unwrap()),
            essence(&record),
            "seed {seed}"
        );
        for _ in 0..if text.len() < 100_000 { 20 } else { 1 } {
            let at = random.usize(..text.len() - 1);
            let cut = reader.parse(&text[..at]);
            assert!(
                matches!(cut, Err(ReadError::Damaged(_))),
                "seed {seed}, {at}"
            );
            let mut altered = text.clone();
            altered[at] = random.u8(..);
            // Without encryption nothing vouches for the content, so only a panic is a fault.
            if let (Ok(read), true) = (reader.parse(&altered), is_encrypted) {
                assert_eq!(essence(&read), essence(&record), "seed {seed}, {at}");
            }
        }
    }
}
