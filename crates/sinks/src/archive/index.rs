//! The content of a log entry: which messages a commit holds, and where to look for older ones.

use nats_sink_model::record::Record;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::schema::{ArchiveColumn, Schema};
use super::source::Contents;

/// All that 0.1.0 reads. It would add files of its own layout, and forget the columns.
const FIRST_VERSION: u32 = 1;
/// From the first commit with a layout other than the default, or with `"auto"`.
const VERSION: u32 = 2;

/// Enough to keep apart the places at which several consumers or a backfill are reading.
const MOST_SPANS: usize = 8;

/// One message, the same on every delivery. A re-created stream repeats sequences, but not times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity<'a> {
    pub time_ns: i64,
    pub sequence: u64,
    pub stream: &'a str,
    /// A copy without its body must not make the whole message pass for a duplicate.
    pub headers_only: bool,
}

impl<'a> Identity<'a> {
    pub fn of(record: &'a Record) -> Self {
        Self {
            time_ns: record.origin.timestamp_ns,
            sequence: record.origin.stream_sequence,
            stream: &record.origin.stream,
            headers_only: record.sent_size_bytes() == 0 && record.payload_presence().is_omitted(),
        }
    }
}

/// The size and checksum of a file.
#[derive(Default)]
pub(super) struct Digest {
    bytes: u64,
    crc: flate2::Crc,
}

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        let mut digest = Self::default();
        digest.add(content);
        digest
    }

    pub fn add(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        self.crc.update(chunk);
    }
}

/// One file of a commit. A message whose rows lie in several partitions is in a file for each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Listing {
    pub path: String,
    pub staged: String,
    stream: String,
    headers_only: bool,
    /// For each message, by how much its time and its sequence exceed those of the one before.
    steps: Vec<(i64, i64)>,
    /// The entries of 0.1.0 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    /// The entries of 0.1.0 lack these three.
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
    pub crc32: Option<u32>,
    /// A value for each term of `partition_by`, as Iceberg holds it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition: Vec<serde_json::Value>,
}

impl Listing {
    /// `None` if there are no messages. They must differ only in time and sequence.
    pub fn new<'a>(
        path: String,
        staged: String,
        messages: impl Iterator<Item = Identity<'a>>,
    ) -> Option<Self> {
        let mut messages = messages.peekable();
        let first = *messages.peek()?;
        let steps = messages.scan((0, 0), |before: &mut (i64, i64), message| {
            let now = (message.time_ns, message.sequence.cast_signed());
            let (time, sequence) = std::mem::replace(before, now);
            Some((now.0.wrapping_sub(time), now.1.wrapping_sub(sequence)))
        });
        Some(Self {
            path,
            staged,
            stream: first.stream.to_owned(),
            headers_only: first.headers_only,
            steps: steps.collect(),
            contents: None,
            rows: None,
            bytes: None,
            crc32: None,
            partition: Vec::new(),
        })
    }

    pub fn describe(&mut self, rows: u64, digest: &Digest) {
        self.rows = Some(rows);
        (self.bytes, self.crc32) = (Some(digest.bytes), Some(digest.crc.sum()));
    }

    pub fn has(&self, digest: &Digest) -> bool {
        (self.bytes, self.crc32) == (Some(digest.bytes), Some(digest.crc.sum()))
    }

    /// Empty, or ends in a slash.
    pub fn folder(&self) -> &str {
        self.path.trim_end_matches(|letter| letter != '/')
    }

    pub fn messages(&self) -> impl Iterator<Item = Identity<'_>> {
        self.steps.iter().scan((0, 0), |at: &mut (i64, i64), step| {
            *at = (at.0.wrapping_add(step.0), at.1.wrapping_add(step.1));
            Some(Identity {
                time_ns: at.0,
                sequence: at.1.cast_unsigned(),
                stream: &self.stream,
                headers_only: self.headers_only,
            })
        })
    }
}

/// Ordered spans of time, ends included, outside which some commits hold no message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cover(Vec<(i64, i64)>);

impl Cover {
    /// Closes all but the widest gaps.
    fn of(mut spans: Vec<(i64, i64)>) -> Self {
        spans.sort();
        let (Some(&(first, _)), Some(last)) = (spans.first(), spans.iter().map(|s| s.1).max())
        else {
            return Self(spans);
        };
        let (mut gaps, mut reached) = (Vec::new(), first);
        for (start, end) in spans {
            if start > reached {
                gaps.push((reached, start));
            }
            reached = reached.max(end);
        }
        if gaps.len() >= MOST_SPANS {
            gaps.select_nth_unstable_by_key(MOST_SPANS - 1, |gap| !gap.0.abs_diff(gap.1));
            gaps.truncate(MOST_SPANS - 1);
            gaps.sort_unstable();
        }
        let starts = [first].into_iter().chain(gaps.iter().map(|gap| gap.1));
        let ends = gaps.iter().map(|gap| gap.0).chain([last]);
        Self(starts.zip(ends).collect())
    }

    pub fn spans(&self) -> &[(i64, i64)] {
        &self.0
    }

    /// `messages` must be sorted.
    pub fn may_hold_any(&self, messages: &[Identity<'_>]) -> bool {
        self.0.iter().any(|&(start, end)| {
            let next = messages.partition_point(|message| message.time_ns < start);
            messages.get(next).is_some_and(|found| found.time_ns <= end)
        })
    }
}

/// The commits from `first` to `last`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Block {
    pub first: u64,
    pub last: u64,
    pub cover: Cover,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LogEntry {
    version: u32,
    pub number: u64,
    pub cover: Cover,
    /// All earlier commits, in one block for each binary digit of their count. The last entry of a
    /// block has the smaller blocks within it, so that the entries form a search tree.
    pub earlier: Vec<Block>,
    pub files: Vec<Listing>,
    /// Every column that a file has had, the oldest first. The entries of 0.1.0 lack it.
    #[serde(default)]
    pub columns: Vec<ArchiveColumn>,
    #[serde(default, skip_serializing_if = "Layout::is_default")]
    pub layout: Layout,
}

impl LogEntry {
    /// What stands before the first commit. It is never stored.
    pub fn origin() -> Self {
        Self {
            version: FIRST_VERSION,
            number: 0,
            cover: Cover(Vec::new()),
            earlier: Vec::new(),
            files: Vec::new(),
            columns: Vec::new(),
            layout: Layout::default(),
        }
    }

    /// Whether 0.1.0 could have written it, or one of the entries before it.
    pub fn is_of_first_version(&self) -> bool {
        self.version == FIRST_VERSION
    }

    /// False only if no commit so far holds any of the sorted `messages`.
    pub fn may_know_any(&self, messages: &[Identity<'_>]) -> bool {
        let mut covers = self.earlier.iter().map(|it| &it.cover).chain([&self.cover]);
        covers.any(|cover| cover.may_hold_any(messages))
    }

    pub fn next(&self, files: Vec<Listing>, schema: &Schema) -> Self {
        let mut earlier = self.earlier.clone();
        if self.number > 0 {
            let (mut first, last, mut cover) = (self.number, self.number, self.cover.clone());
            while let Some(same_size) =
                earlier.pop_if(|block| block.last - block.first == last - first)
            {
                (first, cover) = (
                    same_size.first,
                    Cover::of([same_size.cover.0, cover.0].concat()),
                );
            }
            earlier.push(Block { first, last, cover });
        }
        let messages = files.iter().flat_map(Listing::messages);
        let is_plain = schema.layout.is_default() && !schema.follows_data;
        Self {
            version: if is_plain { self.version } else { VERSION },
            number: self.number + 1,
            cover: Cover::of(messages.map(|one| (one.time_ns, one.time_ns)).collect()),
            earlier,
            files,
            columns: schema.columns.clone(),
            layout: schema.layout.clone(),
        }
    }

    /// Refuses what would send a search in circles, or a file out of the archive.
    pub fn parse(content: &[u8], number: u64) -> Result<Self, &'static str> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let is_inside = |key: &str| key.split('/').all(|step| !matches!(step, "" | ".."));
        let is_sound = |entry: &Self| {
            (FIRST_VERSION..=VERSION).contains(&entry.version)
                && entry.number == number
                && entry
                    .earlier
                    .iter()
                    .all(|b| b.first <= b.last && b.last < number)
                && entry
                    .files
                    .iter()
                    .all(|f| is_inside(&f.path) && is_inside(&f.staged))
        };
        let entry = serde_json::from_slice(content).ok().filter(is_sound);
        entry.ok_or_else(|| match serde_json::from_slice(content) {
            Ok(Versioned { version }) if version > VERSION => {
                "was written by a newer nats-sink; upgrade this one"
            }
            _ => "is damaged; restore it, or delete it and accept duplicates of its messages",
        })
    }
}
