//! The tests that every sink must pass. Types cannot show that a sink tells the truth; these do.
//!
//! Implement [`Destination`] in the sink's tests, and call [`sink_suite!`](crate::sink_suite).

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Ending, Outcome, Sink, WriteError, async_trait};
use crate::json::Json;
use crate::record::Record;

/// A real, empty destination, keyed by stream and sequence.
#[async_trait]
pub trait Destination: Send + Sync {
    /// False where a message that is written twice is stored twice.
    const RECOGNISES_DUPLICATES: bool = true;

    /// A new sink on this destination, as after a restart.
    fn open(&self) -> Box<dyn Sink>;

    /// The stream sequence and payload of every stored copy, in any order, read without the sink.
    async fn read_back(&self) -> Vec<(u64, Json)>;

    /// A record that the sink must refuse.
    fn bad_record(&self, sequence: u64) -> Record {
        Record::sample(sequence, SUBJECT, "not JSON")
    }

    /// Makes every write fail, without losing what is stored.
    async fn break_down(&self);

    async fn mend(&self);
}

/// Declares one `#[tokio::test]` for each case. The expression, which may `.await`, is evaluated
/// in each and gives a fresh [`Destination`](crate::sink::suite::Destination).
#[macro_export]
macro_rules! sink_suite {
    ($fresh:expr) => {
        $crate::sink_suite!(
            $fresh;
            what_is_reported_stored_can_be_read_back_at_once,
            a_batch_written_again_after_a_restart_is_recognised,
            a_record_that_comes_twice_in_a_batch_is_recognised,
            one_bad_record_is_refused_alone,
            an_outage_blames_no_record_and_heals,
            a_recreated_stream_is_no_duplicate_and_overwrites_nothing
        );
    };
    ($fresh:expr; $($case:ident),*) => {$(
        #[tokio::test]
        async fn $case() {
            $crate::sink::suite::$case(&$fresh).await;
        }
    )*};
}

/// The subject of every record that the suite writes.
pub const SUBJECT: &str = "suite.events";

fn record(sequence: u64, text: &str) -> Record {
    // The number is 2^53 + 1, which a detour through a float would change.
    let body = format!(r#"{{"big":9007199254740993,"n":{sequence},"text":"{text} 'é' \" \\"}}"#);
    Record::sample(sequence, SUBJECT, body)
}

fn batch(sequences: RangeInclusive<u64>) -> Vec<Arc<Record>> {
    sequences.map(|n| Arc::new(record(n, "first"))).collect()
}

fn redelivered(records: &[Arc<Record>]) -> Vec<Arc<Record>> {
    let again = |record: &Arc<Record>| {
        let mut record = Record::clone(record);
        record.origin.deliveries += 1;
        record.origin.consumer_sequence += 1000;
        Arc::new(record)
    };
    records.iter().map(again).collect()
}

/// Writes as the engine does: a batch with a bad record somewhere in it is halved.
pub async fn write(sink: &dyn Sink, records: &[Arc<Record>]) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    let mut parts = vec![records];
    while let Some(part) = parts.pop() {
        match sink.write(part).await {
            Ok(answers) => {
                assert_eq!(answers.len(), part.len(), "one outcome for each record");
                outcomes.extend(answers);
            }
            Err(WriteError::BadRecordWithin(rejection)) if part.len() == 1 => {
                outcomes.push(Outcome::Rejected(rejection));
            }
            Err(WriteError::SuspectWithin(rejection)) if part.len() == 1 => {
                outcomes.push(Outcome::Suspect(rejection));
            }
            Err(WriteError::BadRecordWithin(_) | WriteError::SuspectWithin(_)) => {
                let (left, right) = part.split_at(part.len() / 2);
                parts.extend([right, left]);
            }
            Err(WriteError::Unavailable(reason) | WriteError::Misconfigured(reason)) => {
                outcomes.extend(part.iter().map(|_| Outcome::Retry(reason.clone())));
            }
        }
    }
    outcomes
}

async fn assert_all(expected: Outcome, sink: &dyn Sink, records: &[Arc<Record>]) {
    assert_eq!(write(sink, records).await, vec![expected; records.len()]);
}

async fn assert_holds<D: Destination>(destination: &D, records: &[Arc<Record>]) {
    let order =
        |(sequence, payload): &(u64, Json)| (*sequence, payload.get("text").map(Json::to_string));
    let parse =
        |record: &Record| Json::parse(record.payload().bytes()).expect("the suite sends JSON");
    let mut expected: Vec<_> = records
        .iter()
        .map(|record| (record.origin.stream_sequence, parse(record)))
        .collect();
    let mut found = destination.read_back().await;
    expected.sort_by_key(order);
    found.sort_by_key(order);
    if !D::RECOGNISES_DUPLICATES {
        found.dedup();
    }
    assert_eq!(found, expected);
}

fn second_outcome<D: Destination>() -> Outcome {
    if D::RECOGNISES_DUPLICATES {
        Outcome::Duplicate
    } else {
        Outcome::Stored
    }
}

pub async fn what_is_reported_stored_can_be_read_back_at_once<D: Destination>(destination: &D) {
    let (sink, records) = (destination.open(), batch(1..=301));
    assert_all(Outcome::Stored, &*sink, &records[..1]).await;
    assert_holds(destination, &records[..1]).await;
    assert_all(Outcome::Stored, &*sink, &records[1..]).await;
    assert_holds(destination, &records).await;
    assert_eq!(sink.check().await, Ok(()));
    assert_eq!(sink.close(Ending::Complete).await, Ok(()));
    assert_holds(destination, &records).await;
}

pub async fn a_batch_written_again_after_a_restart_is_recognised<D: Destination>(destination: &D) {
    let records = batch(1..=20);
    assert_all(Outcome::Stored, &*destination.open(), &records[..10]).await;
    // Batches regroup on redelivery.
    let outcomes = write(&*destination.open(), &redelivered(&records[5..])).await;
    assert_eq!(outcomes[..5], vec![second_outcome::<D>(); 5]);
    assert_eq!(outcomes[5..], vec![Outcome::Stored; 10]);
    assert_holds(destination, &records).await;
}

pub async fn a_record_that_comes_twice_in_a_batch_is_recognised<D: Destination>(destination: &D) {
    let records = batch(1..=3);
    let doubled = [records.clone(), redelivered(&records[..1])].concat();
    let mut expected = vec![Outcome::Stored; 3];
    expected.push(second_outcome::<D>());
    assert_eq!(write(&*destination.open(), &doubled).await, expected);
    assert_holds(destination, &records).await;
}

pub async fn one_bad_record_is_refused_alone<D: Destination>(destination: &D) {
    let good = [batch(1..=6), batch(8..=20)].concat();
    let mut records = good.clone();
    records.insert(6, Arc::new(destination.bad_record(7)));
    let mut outcomes = write(&*destination.open(), &records).await;
    let refusal = outcomes.remove(6);
    assert!(matches!(refusal, Outcome::Rejected(_)), "{refusal:?}");
    assert_eq!(outcomes, vec![Outcome::Stored; good.len()]);
    assert_holds(destination, &good).await;
}

pub async fn an_outage_blames_no_record_and_heals<D: Destination>(destination: &D) {
    let (sink, records) = (destination.open(), batch(1..=10));
    assert_all(Outcome::Stored, &*sink, &records[..5]).await;
    destination.break_down().await;
    for outcome in write(&*sink, &records[5..]).await {
        assert!(
            matches!(outcome, Outcome::Retry(_) | Outcome::Untried),
            "{outcome:?}"
        );
    }
    destination.mend().await;
    // The first write may only find out that its connection is gone.
    let again = redelivered(&records[5..]);
    if write(&*sink, &again).await != vec![Outcome::Stored; again.len()] {
        assert_all(Outcome::Stored, &*sink, &again).await;
    }
    assert_holds(destination, &records).await;
}

/// A sink may keep both messages, or stop until a person has looked.
pub async fn a_recreated_stream_is_no_duplicate_and_overwrites_nothing<D: Destination>(
    destination: &D,
) {
    const A_DAY_NS: i64 = 86_400_000_000_000;
    let (sink, mut kept) = (destination.open(), batch(1..=5));
    assert_all(Outcome::Stored, &*sink, &kept).await;
    let newcomer = |sequence| {
        let mut record = record(sequence, "second");
        record.origin.timestamp_ns += A_DAY_NS;
        Arc::new(record)
    };
    let newcomers: Vec<_> = (1..=5).map(newcomer).collect();
    for (record, outcome) in newcomers.iter().zip(write(&*sink, &newcomers).await) {
        match outcome {
            Outcome::Stored => kept.push(Arc::clone(record)),
            Outcome::Retry(_) | Outcome::Untried => {}
            wrong => panic!("a new message under an old key was answered {wrong:?}"),
        }
    }
    assert_all(second_outcome::<D>(), &*sink, &redelivered(&kept)).await;
    assert_holds(destination, &kept).await;
}
