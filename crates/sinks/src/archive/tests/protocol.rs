//! Writers that stall, fail and die between any two operations of the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, WriteError, async_trait};
use nats_sink_storage::token::token;

use super::memory::{Fate, MemoryStore};
use crate::archive::commit::{Encoder, Plan, PlannedFile, Waiting, commit};
use crate::archive::format::FileKind;
use crate::archive::index::{Identity, Listing, LogEntry};
use crate::archive::layout::Layout;
use crate::archive::log::{Log, STAGED_LIFETIME_COMMITS, staging_key};
use crate::archive::partition::{Folder, Transform};
use crate::archive::schema::Schema;
use crate::archive::streaming::StagedFiles;

/// Messages are numbered. From this one on, they belong to a stream that was made anew.
const RECREATED_AT: u64 = 1_000_000;

/// Five to a day, so that batches span partitions.
fn message(id: u64) -> Arc<Record> {
    let mut record = Record::sample(id % RECREATED_AT, "s", id.to_string());
    let fifth_of_a_day = id % RECREATED_AT + id / RECREATED_AT * 7;
    record.origin.timestamp_ns = fifth_of_a_day.cast_signed() * 17_280_000_000_000;
    Arc::new(record)
}

/// Needs no thread, so that a seed decides everything.
#[derive(Clone, Copy, Default)]
struct Ids {
    /// Each message has a second row in another folder, and a commit takes three messages.
    scatters: bool,
}

/// The second row of a message is its id plus this.
const SECOND_ROW: u64 = 1 << 40;

#[async_trait]
impl Encoder for Ids {
    async fn schema_after(&self, _: &LogEntry) -> Result<Schema, WriteError> {
        Ok(Schema {
            kind: FileKind::Parquet,
            layout: Layout {
                rows: self.scatters.then(|| "$[*]".into()),
                ..Layout::default()
            },
            columns: Vec::new(),
            follows_data: false,
        })
    }

    async fn plan(&self, schema: Schema, waiting: Vec<Waiting>) -> Result<Plan, WriteError> {
        let taken = waiting
            .len()
            .min(if self.scatters { 3 } else { usize::MAX });
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for (place, Waiting { record, stored_in }) in waiting[..taken].iter().enumerate() {
            let id: u64 = record.payload().text().unwrap().parse().unwrap();
            let day = Transform::Day.of_stream_time(record.origin.timestamp_ns);
            let first = (format!("day={}/", day.as_i64().unwrap()), id);
            let second = self.scatters.then(|| ("other/".into(), id + SECOND_ROW));
            for (path, row) in [first].into_iter().chain(second) {
                if !stored_in.iter().any(|folder| **folder == path) {
                    files.entry(path).or_default().push((place, row));
                }
            }
        }
        let file = |(path, rows): (String, Vec<(usize, u64)>)| {
            let (places, ids): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
            let (content, values) = (Bytes::from(format!("{ids:?}")), Vec::new());
            PlannedFile {
                folder: Folder { path, values },
                places,
                rows: ids.len() as u64,
                content: Arc::new(move || stream::iter([Ok(content.clone())]).boxed()),
            }
        };
        Ok(Plan {
            schema,
            files: files.into_iter().map(file).collect(),
            outcomes: (0..taken).map(|place| (place, Outcome::Stored)).collect(),
        })
    }
}

async fn stream_to(
    log: &Log,
    encoder: Ids,
    batch: &[Arc<Record>],
) -> Result<Vec<Outcome>, WriteError> {
    let (head, messages) = (
        log.head().await?,
        Vec::from_iter(batch.iter().map(|it| Identity::of(it))),
    );
    if head.may_know_any(&messages) {
        return commit(log, &encoder, batch).await;
    }
    let waiting = Vec::from_iter(batch.iter().map(|record| Waiting {
        record: Arc::clone(record),
        stored_in: Vec::new(),
    }));
    let plan = encoder
        .plan(encoder.schema_after(&head).await?, waiting)
        .await?;
    let mut staged = StagedFiles {
        files: Vec::new(),
        after: head.number,
        schema: plan.schema,
    };
    for file in plan.files {
        let token = token();
        let (path, key) = (
            file.folder.file(0, &token, FileKind::Parquet),
            staging_key(head.number, &token),
        );
        log.stage(&key, file.content).await?;
        let messages = file.places.iter().map(|place| messages[*place]);
        staged.files.extend(Listing::new(path, key, messages));
    }
    Ok(vec![staged.commit(log, &encoder).await?; batch.len()])
}

/// One write under way. Dropping it is a kill.
struct Writer {
    ids: Vec<u64>,
    work: BoxFuture<'static, Result<Vec<Outcome>, WriteError>>,
    result: Option<Result<Vec<Outcome>, WriteError>>,
}

#[derive(Default)]
struct Archive {
    store: MemoryStore,
    encoder: Ids,
    acknowledged: BTreeSet<u64>,
    /// What to report with a failure.
    case: String,
}

impl Archive {
    fn start(&self, ids: impl IntoIterator<Item = u64>) -> Writer {
        let ids = Vec::from_iter(ids);
        let batch = Vec::from_iter(ids.iter().copied().map(message));
        let (store, encoder) = (Arc::new(self.store.clone()), self.encoder);
        Writer {
            ids,
            work: Box::pin(async move { commit(&Log { store }, &encoder, &batch).await }),
            result: None,
        }
    }

    /// As a write in parts: the files are staged first, and cannot be made again.
    fn start_streamed(&self, ids: impl IntoIterator<Item = u64>) -> Writer {
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let mut batch = Vec::from_iter(ids.iter().copied().map(message));
        batch.sort_by_key(|it| (it.origin.timestamp_ns, it.origin.stream_sequence));
        batch.truncate(3);
        let id = |it: &Arc<Record>| it.payload().text().unwrap().parse::<u64>().unwrap();
        let ids = Vec::from_iter(batch.iter().map(id));
        let (store, encoder) = (Arc::new(self.store.clone()), self.encoder);
        Writer {
            ids,
            work: Box::pin(async move { stream_to(&Log { store }, encoder, &batch).await }),
            result: None,
        }
    }

    fn rows_of(&self, ids: &[u64]) -> Vec<u64> {
        let second = ids.iter().filter(|_| self.encoder.scatters);
        let second = second.map(|id| id + SECOND_ROW);
        ids.iter().copied().chain(second).collect()
    }

    /// Lets one operation happen, and says whether the write goes on.
    fn step(&mut self, writer: &mut Writer, fate: Fate) -> bool {
        self.store.world().permit = Some(fate);
        while writer.result.is_none() && self.store.world().permit.is_some() {
            let mut context = Context::from_waker(Waker::noop());
            if let Poll::Ready(result) = writer.work.as_mut().poll(&mut context) {
                if result.is_ok() {
                    self.acknowledged.extend(self.rows_of(&writer.ids));
                }
                writer.result = Some(result);
            }
        }
        writer.result.is_none()
    }

    /// Up to `steps` operations, with a look at the files after each.
    fn advance(&mut self, writer: &mut Writer, steps: usize) -> bool {
        (0..steps).all(|_| {
            let goes_on = self.step(writer, Fate::Works);
            self.assert_sound();
            goes_on
        })
    }

    fn write(&mut self, ids: impl IntoIterator<Item = u64>) -> Vec<Outcome> {
        let mut writer = self.start(ids);
        while self.step(&mut writer, Fate::Works) {}
        writer.result.unwrap().unwrap()
    }

    /// What a glob finds, sorted. Half a file does not parse.
    fn visible(&self) -> Vec<u64> {
        let world = self.store.world();
        let files = world
            .objects
            .iter()
            .filter(|(key, _)| key.ends_with(".parquet"));
        let parse = |content| serde_json::from_slice::<Vec<u64>>(content).expect(&self.case);
        let mut ids = Vec::from_iter(files.flat_map(|(_, content)| parse(content)));
        ids.sort_unstable();
        ids
    }

    fn assert_sound(&self) {
        let (visible, case) = (self.visible(), &self.case);
        let are_distinct = visible.is_sorted_by(|a, b| a < b);
        assert!(are_distinct, "{case}: a duplicate in {visible:?}");
        let is_missing = |id: &&u64| visible.binary_search(id).is_err();
        let lost = self.acknowledged.iter().find(is_missing);
        assert_eq!(lost, None, "{case}: acknowledged, but not visible");
    }

    fn remove(&self, is_removed: impl Fn(&str) -> bool) {
        self.store.world().objects.retain(|key, _| !is_removed(key));
    }

    fn staged_files(&self) -> usize {
        let world = self.store.world();
        let keys = world.objects.keys();
        keys.filter(|key| key.starts_with("_staging/")).count()
    }

    /// The operations and the bytes read.
    fn cost_of(&mut self, ids: RangeInclusive<u64>, expected: Outcome) -> (usize, usize) {
        self.store.world().operations = 0;
        self.store.world().bytes_read = 0;
        assert!(self.write(ids).iter().all(|outcome| *outcome == expected));
        let world = self.store.world();
        (world.operations, world.bytes_read)
    }
}

#[test]
fn two_writers_stalled_or_killed_at_every_pair_of_steps_store_each_message_once() {
    let mut cases = 0;
    for (first_dies, second_dies) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut first_steps = 0;
        let mut second_steps = 0;
        loop {
            let mut archive = Archive {
                case: format!("{first_steps} {first_dies}, {second_steps} {second_dies}"),
                ..Archive::default()
            };
            archive.write(1..=2);
            let (mut first, mut second) = (archive.start(2..=7), archive.start([4, 6, 8, 11]));
            let first_goes_on = archive.advance(&mut first, first_steps);
            let second_goes_on = archive.advance(&mut second, second_steps);
            for (mut writer, dies) in [(first, first_dies), (second, second_dies)] {
                if !dies {
                    archive.advance(&mut writer, usize::MAX);
                    assert!(writer.result.unwrap().is_ok(), "{}", archive.case);
                }
            }
            archive.write((1..=11).filter(|id| id % 2 == 1));
            archive.write(1..=11);
            assert_eq!(
                archive.visible(),
                Vec::from_iter(1..=11),
                "{}",
                archive.case
            );
            cases += 1;
            (first_steps, second_steps) = match (first_goes_on, second_goes_on) {
                (_, true) => (first_steps, second_steps + 1),
                (true, false) => (first_steps + 1, 0),
                (false, false) => break,
            };
        }
    }
    assert!(cases > 1000, "only {cases} cases");
}

#[test]
fn no_seed_of_kills_stalls_and_lost_answers_loses_or_repeats_a_message() {
    let seeds = std::env::var("SIM_SEEDS").map_or(150, |count| count.parse().unwrap());
    for seed in 0..seeds {
        run_seed(seed, false);
        run_seed(seed, true);
    }
}

fn run_seed(seed: u64, scatters: bool) {
    use Fate::{AnswerIsLost, ArrivesLate, Fails, IsSentTwice, Works};
    let mut random = fastrand::Rng::with_seed(seed);
    let mut archive = Archive {
        case: format!("seed {seed}, {scatters}"),
        encoder: Ids { scatters },
        ..Archive::default()
    };
    let ids = Vec::from_iter((1..=40).chain(RECREATED_AT + 1..=RECREATED_AT + 20));
    let mut writers = Vec::from_iter((0..random.usize(2..=3)).map(|_| None));
    let calm = random.u32(10..100);
    for _ in 0..60 {
        let turn = random.usize(..writers.len());
        for _ in 0..random.usize(1..20) {
            let writer = writers[turn].get_or_insert_with(|| {
                let near = random.usize(..ids.len());
                let pick = |_| ids[(near + random.usize(..8)) % ids.len()];
                if turn == 0 && seed.is_multiple_of(2) {
                    return archive.start_streamed((0..4).map(pick));
                }
                archive.start((0..4).map(pick))
            });
            let faults = [Fails, AnswerIsLost, ArrivesLate, IsSentTwice];
            let fate = faults.get(random.u32(..calm) as usize).unwrap_or(&Works);
            if !archive.step(writer, *fate) || random.u32(..calm) == 0 {
                writers[turn] = None;
            }
            let mut world = archive.store.world();
            if random.u32(..10) == 0 && !world.late.is_empty() {
                let which = random.usize(..world.late.len());
                world.late.swap_remove(which)(&mut world.objects);
            }
            drop(world);
            archive.assert_sound();
        }
    }
    archive.write(ids.clone());
    for mut writer in writers.into_iter().flatten() {
        archive.advance(&mut writer, usize::MAX);
    }
    let late = std::mem::take(&mut archive.store.world().late);
    late.iter()
        .for_each(|effect| effect(&mut archive.store.world().objects));
    assert_eq!(archive.visible(), archive.rows_of(&ids), "seed {seed}");
}

#[test]
fn orphans_are_removed_and_a_writer_that_slept_through_that_still_commits() {
    for steps in 1.. {
        let mut archive = Archive::default();
        let (mut dead, mut sleeper) = (archive.start([1]), archive.start(2..=3));
        archive.advance(&mut dead, 4);
        assert_eq!(archive.staged_files(), 1);
        if !archive.advance(&mut sleeper, steps) {
            return assert!(steps > 8);
        }
        for id in 0..=STAGED_LIFETIME_COMMITS + 1 {
            archive.write([10 + id]);
        }
        assert_eq!(archive.staged_files(), 0);
        archive.advance(&mut sleeper, usize::MAX);
        assert!(sleeper.result.unwrap().is_ok());
        assert_eq!(archive.visible()[..3], [2, 3, 10]);
        assert_eq!(archive.staged_files(), 0);
    }
}

#[test]
fn a_commit_costs_no_more_in_an_old_archive_and_an_old_message_is_found_in_few_steps() {
    let mut archive = Archive::default();
    let mut write = |commit: u64| archive.cost_of(commit * 5..=commit * 5 + 2, Outcome::Stored);
    let costs = Vec::from_iter((0..1500).map(&mut write));
    assert!(costs[1..].iter().all(|cost| cost.0 == costs[1].0));
    assert!(costs.iter().all(|cost| cost.1 < 4096));
    for commit in [0, 1, 511, 512, 1022, 1499] {
        let (repeat, _) = archive.cost_of(commit * 5..=commit * 5 + 2, Outcome::Duplicate);
        let (gap, _) = archive.cost_of(commit * 5 + 3..=commit * 5 + 3, Outcome::Stored);
        assert!(repeat < 30 && gap < 30, "{commit}: {repeat}, {gap}");
    }
}

#[test]
fn a_backfill_beside_a_live_consumer_searches_no_history() {
    let mut archive = Archive::default();
    let mut write = |id: u64| archive.cost_of(id..=id, Outcome::Stored).0;
    let costs = Vec::from_iter((0..200).flat_map(|id| [write(id), write(50_000 + id)]));
    assert!(costs[1..].iter().all(|cost| *cost == costs[1]), "{costs:?}");
}

#[test]
fn deleting_staged_files_at_any_moment_loses_nothing() {
    for steps in 1.. {
        let mut archive = Archive::default();
        let mut writer = archive.start(3..=6);
        if !archive.advance(&mut writer, steps) {
            return assert!(steps > 8);
        }
        archive.remove(|key| key.starts_with("_staging/"));
        archive.advance(&mut writer, usize::MAX);
        archive.write(3..=6);
        assert_eq!(archive.visible(), [3, 4, 5, 6]);
    }
}

#[test]
fn a_message_that_loses_one_of_its_files_at_any_moment_gets_only_that_one_again() {
    for steps in 1.. {
        let mut archive = Archive {
            encoder: Ids { scatters: true },
            ..Archive::default()
        };
        let mut writer = archive.start(3..=6);
        if !archive.advance(&mut writer, steps) {
            return assert!(steps > 16);
        }
        archive.remove(|key| key.starts_with("_staging/") || key.starts_with("other/"));
        archive.write(3..=6);
        assert_eq!(archive.visible(), archive.rows_of(&[3, 4, 5, 6]));
        assert_eq!(archive.write(3..=6), [const { Outcome::Duplicate }; 4]);
    }
}

#[test]
fn only_the_messages_of_a_deleted_entry_or_file_are_stored_again() {
    // The names of entries count down from `999/999/999/998`.
    let cases: [(&[&str], &[u64]); 3] = [
        (&["999/998", "999/997", "999/996"], &[1, 2, 3]),
        (&["999/983"], &[16]),
        (&["part-00000000000000000019"], &[19]),
    ];
    for (deleted, forgotten) in cases {
        let mut archive = Archive::default();
        (1..=20).for_each(|id| drop(archive.write([id])));
        archive.remove(|key| deleted.iter().any(|part| key.contains(part)));
        let outcomes = archive.write(1..=20).into_iter().zip(1..);
        let stored = outcomes.filter(|(outcome, _)| *outcome == Outcome::Stored);
        assert_eq!(Vec::from_iter(stored.map(|(_, id)| id)), forgotten);
    }
}
