//! Archives that the real sink has written to a folder, read as a source.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use nats_sink_model::config::Setting;
use nats_sink_model::encryption::{EncryptionConfig, Keyring};
use nats_sink_model::record::{Headers, Original, Payload, Record, SubjectPattern};
use nats_sink_storage::archive::{Archive, ArchivePlan, Selection};
use nats_sink_storage::disk::{Modes, Tree};
use nats_sink_storage::read_back::Keys;

use crate::archive::ArchiveConfig;
use crate::test_folder::TestFolder;

const KEY: &str = "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0=";
const MILLI_NS: i64 = 1_000_000;

struct Archived(TestFolder<ArchiveConfig>);

impl Archived {
    fn new(format: &str) -> Self {
        Self(TestFolder::configured_by(|root| {
            let text = format!(r#"{{"url": "file://{}", {format}}}"#, root.display());
            ArchiveConfig::from_json(&text).unwrap()
        }))
    }

    /// With a commit of each range.
    async fn of(commits: impl IntoIterator<Item = RangeInclusive<u64>>) -> Self {
        let archive = Self::new(r#""format": "jsonl""#);
        for sequences in commits {
            archive.0.write(sequences.map(message)).await;
        }
        archive
    }

    async fn plan(&self, selection: &Selection) -> ArchivePlan {
        let source = self.0.config.source(Keys::default()).unwrap();
        source.plan(selection).await.unwrap()
    }

    async fn read_with(&self, selection: &Selection, keys: Keys) -> Vec<Record> {
        let source = self.0.config.source(keys).unwrap();
        let plan = source.plan(selection).await.unwrap();
        assert_eq!(plan.refusals, [""; 0]);
        let (mut messages, mut read) = (source.messages(&plan), Vec::new());
        while let Some(record) = messages.next().await.unwrap() {
            read.push(record);
        }
        assert!(plan.messages == read.len() as u64 || !plan.is_exact);
        read
    }

    async fn sequences(&self, selection: &Selection) -> Vec<u64> {
        let read = self.read_with(selection, Keys::default()).await;
        read.iter().map(|it| it.origin.stream_sequence).collect()
    }

    async fn refusal(&self, selection: &Selection) -> String {
        self.plan(selection).await.refusals.join("\n")
    }

    /// The one file that begins with this sequence.
    fn file(&self, sequence: u64) -> PathBuf {
        let names = Tree::new(self.0.root.clone(), Modes::PRIVATE).list("", "a", usize::MAX);
        let is_it = |name: &String| name.contains(&format!("part-{sequence:020}"));
        self.0
            .root
            .join(names.unwrap().into_iter().find(is_it).unwrap())
    }

    fn entry(&self, number: u64) -> PathBuf {
        self.0
            .root
            .join(format!("_commits/999/999/999/{}", 999 - number))
    }
}

fn all() -> Selection {
    Selection::all("EVENTS")
}

fn accepting() -> Selection {
    Selection {
        accepts_incomplete: true,
        ..all()
    }
}

fn on(subject: &str) -> Selection {
    Selection {
        subjects: vec![SubjectPattern::new(subject).unwrap()],
        ..all()
    }
}

fn message(sequence: u64) -> Record {
    let mut record = Record::sample(sequence, "a.b", format!(r#"{{"n": {sequence}}}"#));
    record.origin.timestamp_ns += 123;
    record
}

fn shifted(sequence: u64, millis: i64) -> Record {
    let mut record = message(sequence);
    record.origin.timestamp_ns += millis * MILLI_NS;
    record
}

fn published(record: &Record) -> impl PartialEq + std::fmt::Debug + use<> {
    let lines = record.headers.lines();
    let lines: Vec<_> = lines
        .map(|(name, value)| format!("{name}: {value}"))
        .collect();
    let origin = &record.origin;
    let place = (
        origin.stream.clone(),
        origin.stream_sequence,
        origin.timestamp_ns,
    );
    (
        place,
        record.subject.clone(),
        lines,
        record.payload().bytes().clone(),
    )
}

#[track_caller]
fn assert_same(read: &[Record], sent: &[Record]) {
    assert_eq!(
        Vec::from_iter(read.iter().map(published)),
        Vec::from_iter(sent.iter().map(published))
    );
}

#[tokio::test]
async fn commits_that_interleave_give_each_message_as_published_and_in_order() {
    let bodies: [&[u8]; 8] = [
        b"{\"a\":1.10,\"b\":1e400}",
        b" {\r\n\t\"a\" : [ 1 ]\n}\n",
        b"",
        b"\xff\0",
        b"\n\n4155551234",
        b"plain \"text\"",
        b"null",
        br#"{"_nats_sinks_encryption":{"schema":"nats_sinks.encrypted_payload.v1"}}"#,
    ];
    let sent = Vec::from_iter((1..=400).map(|sequence| {
        let headers = [("Tag", "b"), ("tag", "é"), ("Tag", "a"), ("Empty", "")];
        let headers = Headers::from_iter(headers.into_iter().take(sequence as usize % 5));
        let body = Payload::from(bodies[sequence as usize % bodies.len()]);
        Record::new(
            format!("a.{sequence}"),
            headers,
            body,
            message(sequence).origin,
        )
    }));
    for format in [r#""format": "parquet""#, r#""compression": "gzip""#] {
        let (archive, mut shuffled) = (Archived::new(format), sent.clone());
        fastrand::Rng::with_seed(7).shuffle(&mut shuffled);
        // More files overlap than may keep a decoder.
        for commit in shuffled.chunks(19) {
            archive.0.write(commit).await;
        }
        assert_same(&archive.read_with(&all(), Keys::default()).await, &sent);
        assert_eq!(archive.plan(&all()).await.files, 22);
        assert_eq!(archive.sequences(&on("a.77")).await, [77]);
    }
}

#[tokio::test]
async fn a_sequence_that_falls_is_a_new_life_unless_the_clock_had_stepped_back() {
    let archive = Archived::of([1..=3]).await;
    let stepped = [(4, 50), (5, 50), (6, 0), (7, 50), (9, 50)];
    archive
        .0
        .write(stepped.map(|(sequence, by)| shifted(sequence, by)))
        .await;
    archive
        .0
        .write([1, 2, 9].map(|sequence| shifted(sequence, 100)))
        .await;
    assert_eq!(
        archive.sequences(&all()).await,
        [1, 2, 3, 4, 5, 6, 7, 9, 1, 2, 9]
    );
    let lives = archive.plan(&all()).await.lives;
    let gaps = Vec::from_iter(lives.iter().map(|life| life.gaps.to_string()));
    assert_eq!(gaps, ["1 sequence(s): 8", "6 sequence(s): 3 to 8"]);
    let second = Selection {
        times_ns: lives[1].times_ns.clone(),
        ..all()
    };
    assert_eq!(archive.sequences(&second).await, [1, 2, 9]);
}

#[tokio::test]
async fn a_range_of_time_reads_no_other_entry_than_it_needs() {
    let archive = Archived::of((0..20).map(|at| at * 2 + 1..=at * 2 + 2)).await;
    for number in [9, 10, 11, 12, 17, 18] {
        fs::write(archive.entry(number), "damaged").unwrap();
    }
    let time = |sequence| message(sequence).origin.timestamp_ns;
    let range = Selection {
        times_ns: time(4)..=time(7),
        ..all()
    };
    let merge = |selection: Selection| {
        let store = archive.0.config.store().unwrap();
        super::Merge::new(super::Log { store }.into(), selection.into(), 20)
    };
    let (mut part, mut listed) = (merge(range), Vec::new());
    while let Some(next) = part.next().await.unwrap() {
        listed.push(next.sequence);
    }
    assert_eq!(listed, [4, 5, 6, 7]);
    let mut whole = merge(all());
    while whole
        .next()
        .await
        .is_ok_and(|next| next.is_some() || panic!("no entry is damaged"))
    {}
}

#[tokio::test]
async fn a_file_that_is_gone_is_refused_by_name_unless_another_has_its_messages() {
    let archive = Archived::of([1..=2, 3..=4, 5..=6]).await;
    fs::remove_file(archive.file(3)).unwrap();
    let refusal = archive.refusal(&all()).await;
    assert!(
        refusal.starts_with("2 message(s) are in files that were moved"),
        "{refusal}"
    );
    assert!(refusal.contains("part-00000000000000000003"), "{refusal}");
    assert_eq!(archive.sequences(&accepting()).await, [1, 2, 5, 6]);
    assert_eq!(
        archive.plan(&accepting()).await.lives[0].gaps.first,
        [3..=4]
    );
    archive.0.write((1..=6).map(message)).await;
    assert_eq!(archive.sequences(&all()).await, [1, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn what_is_lost_or_swapped_after_the_plan_ends_the_reading_with_an_error() {
    type Damage = fn(&Archived);
    let damages: [(Damage, &str); 4] = [
        (
            |it| fs::remove_file(it.file(3)).unwrap(),
            "moved, compacted or deleted",
        ),
        (|it| fs::remove_file(it.entry(2)).unwrap(), "expired while"),
        (
            |it| fs::write(it.file(3), "").unwrap(),
            "part-00000000000000000003",
        ),
        (
            |it| drop(fs::copy(it.file(1), it.file(3))),
            "lacks the checksum",
        ),
    ];
    for (damage, words) in damages {
        let archive = Archived::of([1..=2, 3..=4, 5..=6]).await;
        let plan = archive.plan(&all()).await;
        damage(&archive);
        let mut messages = archive
            .0
            .config
            .source(Keys::default())
            .unwrap()
            .messages(&plan);
        let error = loop {
            match messages.next().await {
                Ok(next) => assert!(next.unwrap().origin.stream_sequence < 3),
                Err(error) => break error,
            }
        };
        assert!(error.as_str().contains(words), "{error}");
    }
}

#[tokio::test]
async fn files_that_another_engine_wrote_beside_the_archives_are_passed_over() {
    let archive = Archived::of([1..=2, 3..=4]).await;
    for name in [
        "00000-0-7f3c1a52-9b0e-4d11-8c2a-5e6f70a1b2c3.parquet",
        "part-00000-7f3c1a52-9b0e-4d11-8c2a-5e6f70a1b2c3.c000.parquet",
        "part-0-5e6f70a1b2c3.parquet",
    ] {
        fs::write(archive.file(1).with_file_name(name), "compacted").unwrap();
    }
    assert_eq!(archive.sequences(&all()).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_commit_whose_file_is_still_staged_is_read() {
    let archive = Archived::of([1..=2]).await;
    let entry: serde_json::Value =
        serde_json::from_slice(&fs::read(archive.entry(1)).unwrap()).unwrap();
    let staged = entry["files"][0]["staged"].as_str().unwrap();
    fs::rename(archive.file(1), archive.0.root.join(staged)).unwrap();
    assert_eq!(archive.sequences(&all()).await, [1, 2]);
}

#[tokio::test]
async fn entries_that_have_expired_are_refused_where_the_range_may_need_them() {
    let archive = Archived::of((1..=13).map(|at| at..=at)).await;
    for number in [1, 2, 3, 8] {
        fs::remove_file(archive.entry(number)).unwrap();
    }
    assert!(archive.refusal(&all()).await.contains("of 4 commit(s)"));
    assert_eq!(
        archive.sequences(&accepting()).await,
        [4, 5, 6, 7, 9, 10, 11, 12, 13]
    );
    let from = |first| Selection {
        sequences: first..=u64::MAX,
        ..all()
    };
    assert_eq!(archive.sequences(&from(10)).await, [10, 11, 12, 13]);
    assert!(archive.refusal(&from(7)).await.contains("commit(s)"));

    fs::remove_dir_all(archive.0.root.join("_commits")).unwrap();
    assert!(
        archive
            .refusal(&all())
            .await
            .contains("was lost or has expired")
    );
    archive.0.write([message(14)]).await;
    assert!(
        archive
            .refusal(&all())
            .await
            .contains("was lost or has expired")
    );
    assert_eq!(archive.sequences(&from(14)).await, [14]);
}

#[tokio::test]
async fn a_body_is_found_wherever_the_stages_left_it_or_is_refused() {
    let section = format!(r#"{{"enabled": true, "key_id": "k1", "key_b64": "{KEY}"}}"#);
    let section = EncryptionConfig::from_json(&section).unwrap();
    let keyring = Keyring::new(&section, "").unwrap();
    let subjects = [
        "a.plain",
        "a.decoded",
        "a.sealed",
        "a.both",
        "b.mapped",
        "c.masked",
    ];
    let sent = (1..)
        .zip(subjects)
        .map(|(at, subject)| Record::sample(at, subject, &b"\xff"[..]));
    let sent = Vec::from_iter(sent);
    let mut stored = sent.clone();
    for (at, original) in [
        (1, Original::Stored),
        (3, Original::Stored),
        (4, Original::Dropped),
        (5, Original::Secret),
    ] {
        stored[at].replace_payload("{}".into(), original);
    }
    for record in &mut stored[2..4] {
        keyring.fallback().unwrap().seal_record(record).unwrap();
    }
    let archive = Archived::new(r#""format": "parquet""#);
    archive.0.write(stored).await;

    let mut keys = Keys::default();
    keys.add_configured(&section).unwrap();
    assert_same(&archive.read_with(&on("a.*"), keys).await, &sent[..4]);
    assert_eq!(archive.sequences(&on("a.decoded")).await, [2]);
    assert!(
        archive
            .refusal(&on("a.*"))
            .await
            .contains("it is encrypted, and it does not decrypt: add the key k1")
    );
    assert!(
        archive
            .refusal(&accepting())
            .await
            .starts_with("2 message(s) are not held as published")
    );
}

#[tokio::test]
async fn a_whole_message_counts_before_its_copy_without_a_body() {
    let bare = |sequence| {
        let headers = Headers::from_iter([("Nats-Msg-Size", "8")]);
        Record::new(
            "a.b".into(),
            headers,
            Payload::default(),
            message(sequence).origin,
        )
    };
    let archive = Archived::new(r#""format": "jsonl""#);
    archive.0.write([1, 2].map(bare)).await;
    archive.0.write([message(1)]).await;
    assert!(
        archive
            .refusal(&all())
            .await
            .starts_with("1 message(s) have no body")
    );
    assert_same(
        &archive.read_with(&accepting(), Keys::default()).await,
        &[message(1)],
    );
}
