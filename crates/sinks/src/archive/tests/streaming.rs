//! Writes in parts, on a real folder.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, Parts, WriteError, async_trait};

use super::folder::{FORMATS, Folder};

/// Stands in for the engine.
#[derive(Default)]
struct Feed<'a> {
    parts: VecDeque<Vec<Record>>,
    latest: Vec<Arc<Record>>,
    released: Vec<u64>,
    charged_bytes: usize,
    /// Another writer commits these just before the last part ends.
    rival: Option<(&'a Folder, Vec<Record>)>,
}

#[async_trait]
impl Parts for Feed<'_> {
    async fn next(&mut self) -> Option<Vec<Arc<Record>>> {
        if let Some((folder, records)) = self.rival.take_if(|_| self.parts.is_empty()) {
            folder.write(records).await;
        }
        self.latest = Vec::from_iter(self.parts.pop_front()?.into_iter().map(Arc::new));
        Some(self.latest.clone())
    }

    fn charge(&mut self, bytes: usize) {
        self.charged_bytes = bytes;
    }

    fn release(&mut self, is_encoded: Vec<bool>) {
        for (record, _) in self.latest.iter().zip(is_encoded).filter(|it| it.1) {
            assert_eq!(Arc::strong_count(record), 1, "the sink still holds it");
            self.released.push(record.origin.stream_sequence);
        }
    }
}

fn feed<'a>(parts: impl IntoIterator<Item = Vec<Record>>) -> Feed<'a> {
    Feed {
        parts: parts.into_iter().collect(),
        ..Feed::default()
    }
}

fn order(sequence: u64) -> Record {
    Record::sample(sequence, "s", format!(r#"{{"n": {sequence}}}"#))
}

fn orders(sequences: Range<u64>) -> Vec<Record> {
    sequences.map(order).collect()
}

async fn stored(folder: &Folder) -> Vec<u64> {
    let (records, errors) = folder.read().await;
    assert_eq!((errors, folder.files("_staging/", "")), (vec![], vec![]));
    let sequence = |columns: &Json| columns.get("stream_sequence").unwrap().to_string().parse();
    let mut all = Vec::from_iter(records.iter().map(|it| sequence(&it.columns).unwrap()));
    all.sort_unstable();
    all
}

#[tokio::test]
async fn the_parts_of_a_write_make_one_file_whose_messages_the_log_knows() {
    for format in FORMATS {
        let folder = Folder::with(format);
        let mut parts = feed([orders(1..2000), orders(2000..2001), orders(2001..3000)]);
        let outcomes = folder.open().write_in_parts(&mut parts).await.unwrap();
        assert_eq!(outcomes, vec![Outcome::Stored; 2999]);
        assert_eq!(parts.released, Vec::from_iter(1..3000));
        assert!(parts.charged_bytes > 20_000);
        assert_eq!(folder.data_files().len(), 1);
        assert_eq!(stored(&folder).await, parts.released);
        let again = folder.write(orders(1..3000)).await;
        assert_eq!(again, vec![Outcome::Duplicate; 2999]);
    }
}

#[tokio::test]
async fn whatever_is_not_the_plain_case_is_kept_and_gets_its_own_outcome() {
    let folder = Folder::with(r#""payload_mode": "json_only""#);
    folder.write(orders(1..2)).await;
    let mut redelivered = order(7);
    redelivered.origin.deliveries = 2;
    let mut parts = feed([
        vec![order(1), order(5), order(3), order(3)],
        vec![order(4), Record::sample(6, "s", "{"), redelivered, order(8)],
    ]);
    let outcomes = folder.open().write_in_parts(&mut parts).await.unwrap();
    let letter = |outcome: &Outcome| format!("{outcome:?}").remove(0);
    assert_eq!(String::from_iter(outcomes.iter().map(letter)), "DSSDSRSS");
    assert_eq!(parts.released, [5, 3, 8]);
    assert_eq!(stored(&folder).await, [1, 3, 4, 5, 7, 8]);
}

#[tokio::test]
async fn only_a_few_files_are_open_and_each_partition_still_gets_one() {
    let folder = Folder::with(r#""partition_by": ["subject"]"#);
    let spread = |sequences: Range<u64>, subjects: u64| {
        let record = |it| Record::sample(it, &format!("s{}", it % subjects), "{}");
        Vec::from_iter(sequences.map(record))
    };
    let mut parts = feed([spread(0..6, 2), spread(6..18, 6)]);
    folder.open().write_in_parts(&mut parts).await.unwrap();
    assert_eq!((parts.released.len(), folder.data_files().len()), (14, 6));
    assert_eq!(stored(&folder).await, Vec::from_iter(0..18));
}

#[tokio::test]
async fn a_part_with_a_new_key_is_kept_and_a_column_from_another_writer_costs_nothing() {
    let folder = Folder::with(r#""fields": "auto""#);
    folder.write(orders(1..2)).await;
    let with_key = |sequence, key| vec![Record::sample(sequence, "s", format!("{{\"{key}\": 1}}"))];
    let mut parts = feed([orders(2..4), with_key(4, "ours"), orders(5..6)]);
    parts.rival = Some((&folder, with_key(6, "theirs")));
    let outcomes = folder.open().write_in_parts(&mut parts).await.unwrap();
    assert_eq!(outcomes, vec![Outcome::Stored; 4]);
    assert_eq!(parts.released, [2, 3, 5]);
    let (records, _) = folder.read().await;
    let has = |key| records.iter().any(|it| it.columns.get(key).is_some());
    assert!(has("ours") && has("theirs"));
}

#[tokio::test]
async fn a_file_that_shares_messages_with_a_rival_is_dropped_and_the_next_write_keeps_its_own() {
    let folder = Folder::with(FORMATS[0]);
    let sink = folder.open();
    let mut parts = feed([orders(1..5)]);
    parts.rival = Some((&folder, orders(3..4)));
    let failed = sink.write_in_parts(&mut parts).await;
    assert!(matches!(failed, Err(WriteError::SuspectWithin(_))));
    assert_eq!(stored(&folder).await, [3]);
    let mut parts = feed([orders(1..9)]);
    parts.rival = Some((&folder, orders(7..8)));
    sink.write_in_parts(&mut parts).await.unwrap();
    assert!(parts.released.is_empty());
    assert_eq!(stored(&folder).await, Vec::from_iter(1..9));
    let mut released = Vec::new();
    for sequence in 9..18 {
        let mut parts = feed([vec![order(sequence)]]);
        sink.write_in_parts(&mut parts).await.unwrap();
        released.extend(parts.released);
    }
    assert_eq!(released, [16, 17]);
}

#[test]
fn open_files_take_no_thread_of_the_blocking_pool() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).enable_all().build();
    runtime.unwrap().block_on(async {
        let folder = Folder::with(FORMATS[0]);
        let (sink, mut parts) = (folder.open(), feed([orders(1..3), orders(3..5)]));
        let write = tokio::time::timeout(Duration::from_secs(60), sink.write_in_parts(&mut parts));
        write.await.expect("it waits for a thread").unwrap();
        assert_eq!(parts.released, [1, 2, 3, 4]);
    });
}
