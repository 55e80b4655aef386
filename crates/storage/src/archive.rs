//! An archive as `replay` and `restore` see it: the messages of a stream, as they were published.

use std::fmt::{self, Debug, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Record, SubjectPattern, Timestamp};

use crate::read_back::Keys;

/// The config of a sink whose messages can be read in order.
pub trait Archive: Debug + Sync {
    fn url(&self) -> String;

    /// The same for all spellings of one place. That of a place within it starts with it.
    fn place(&self) -> String;

    /// Reads secrets from the environment, and touches nothing. `keys` open encrypted bodies.
    fn source(&self, keys: Keys) -> Result<Arc<dyn ArchiveSource>, Reason>;
}

/// It only reads, and workers may write to the archive meanwhile.
#[async_trait]
pub trait ArchiveSource: Send + Sync {
    /// In the order of their names.
    async fn streams(&self) -> Result<Vec<String>, Reason>;

    /// As JSON, the settings that workers recorded of the life that the stream had at `time_ns`.
    async fn stream_settings(&self, stream: &str, time_ns: i64) -> Result<Option<String>, Reason>;

    /// Reads the log, and at most two files.
    async fn plan(&self, selection: &Selection) -> Result<ArchivePlan, Reason>;

    /// Life after life, in the order of their sequences, each once. It reads ahead in a task.
    fn messages(&self, plan: &ArchivePlan) -> Box<dyn Messages>;
}

#[async_trait]
pub trait Messages: Send {
    /// It may be cancelled. An error is final.
    async fn next(&mut self) -> Result<Option<Record>, Reason>;
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub stream: String,
    pub sequences: RangeInclusive<u64>,
    pub times_ns: RangeInclusive<i64>,
    /// None means all.
    pub subjects: Vec<SubjectPattern>,
    /// Go on without the messages whose file, entry in the log or body is not there.
    pub accepts_incomplete: bool,
}

impl Selection {
    pub fn all(stream: &str) -> Self {
        Self {
            stream: stream.to_owned(),
            sequences: 1..=u64::MAX,
            times_ns: i64::MIN..=i64::MAX,
            subjects: Vec::new(),
            accepts_incomplete: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ArchivePlan {
    pub selection: Selection,
    /// What workers commit after it is left out.
    pub last_commit: u64,
    /// The oldest first. There are several if the stream was created again.
    pub lives: Vec<Life>,
    pub messages: u64,
    /// False if only the files can tell which of `messages` have the subjects.
    pub is_exact: bool,
    /// How many of `messages` the log knows to be encrypted.
    pub encrypted: u64,
    /// How many entries of the log are gone, within the selected times.
    pub expired_commits: u64,
    pub files: u64,
    /// Why the messages cannot be read. Each is a sentence without its full stop.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

/// Messages whose sequences rise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Life {
    pub sequences: RangeInclusive<u64>,
    pub times_ns: RangeInclusive<i64>,
    /// Those that are selected.
    pub messages: u64,
    pub gaps: Gaps,
}

/// The sequences that the archive cannot give, under any subject.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gaps {
    pub count: u64,
    pub sequences: u64,
    pub first: Vec<RangeInclusive<u64>>,
}

impl Gaps {
    const MOST_NAMED: usize = 10;

    pub fn add(&mut self, gap: RangeInclusive<u64>) {
        self.count += 1;
        self.sequences += gap.end() - gap.start() + 1;
        if self.first.len() < Self::MOST_NAMED {
            self.first.push(gap);
        }
    }
}

impl fmt::Display for Gaps {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.count == 0 {
            return out.write_str("none");
        }
        let named = self.first.iter().map(|gap| match (gap.start(), gap.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first} to {last}"),
        });
        let named = named.collect::<Vec<_>>().join(", ");
        write!(out, "{} sequence(s): {named}", self.sequences)?;
        match self.count - self.first.len() as u64 {
            0 => Ok(()),
            more => write!(out, " and {more} more gap(s)"),
        }
    }
}

impl Life {
    /// Cut, not rounded, so that as the bounds of a range they include the whole life.
    fn times(&self) -> [Timestamp; 2] {
        [self.times_ns.start(), self.times_ns.end()]
            .map(|nanos| Timestamp::from_micros(nanos.div_euclid(1000)))
    }

    fn to_json(&self) -> Json {
        let [start, end] = self.times();
        let gaps = self.gaps.first.iter();
        json_object! {
            "start_sequence": *self.sequences.start(),
            "end_sequence": *self.sequences.end(),
            "start_time": start.to_string(),
            "end_time": end.to_string(),
            "messages": self.messages,
            "gaps": self.gaps.count,
            "sequences_in_gaps": self.gaps.sequences,
            "first_gaps": Json::array(gaps.map(|gap| Json::array([*gap.start(), *gap.end()]))),
        }
    }
}

impl fmt::Display for Life {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.sequences.start(), self.sequences.end());
        let [start, end] = self.times();
        write!(out, "{first} to {last}, stored from {start} to {end}")
    }
}

impl ArchivePlan {
    /// Without the refusals, the warnings and a final line break.
    pub fn lines(&self) -> String {
        let mut text = String::new();
        if self.lives.is_empty() {
            text.push_str("Sequences: none\n");
        }
        for life in &self.lives {
            let _ = writeln!(text, "Sequences: {life}\nGaps:      {}", life.gaps);
        }
        let bound = if self.is_exact { "" } else { "at most " };
        let (messages, files) = (self.messages, self.files);
        format!("{text}Messages:  {bound}{messages}\nFiles:     {files}")
    }

    /// Without the refusals and the warnings.
    pub fn to_json(&self) -> Json {
        json_object! {
            "stream": self.selection.stream.as_str(),
            "lives": Json::array(self.lives.iter().map(Life::to_json)),
            "messages": self.messages,
            "messages_is_exact": self.is_exact,
            "files": self.files,
        }
    }
}
