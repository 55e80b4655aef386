//! A file and a message as the log lists them, and why the archive may be unable to give one.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use nats_sink_model::record::Reason;
use nats_sink_storage::archive::Selection;

use super::contents::{Contents, Form, Share};
use super::patiently;
use crate::archive::index::{Listing, LogEntry};
use crate::archive::log::Log;
use crate::archive::partition::without_values;

/// Why a message cannot be had as it was published. Of two copies, the one with the lesser counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    FileIsGone,
    Changed,
    OnlyColumns,
    OnlyHeaders,
}

impl Lack {
    /// Whether `--accept-incomplete` goes on without such a message.
    pub fn can_be_accepted(self) -> bool {
        matches!(self, Self::FileIsGone | Self::OnlyHeaders)
    }

    /// It follows a count of messages.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::FileIsGone => "are in files that were moved, compacted or deleted",
            Self::Changed => {
                "are not held as published: they were mapped or masked by transform, or decoded \
                 without keep_original"
            }
            Self::OnlyColumns => {
                "are not held as published: rows or event_columns left out their bodies or headers"
            }
            Self::OnlyHeaders => "have no body, because a headers-only consumer archived them",
        }
    }
}

pub(super) struct ListedFile {
    pub path: String,
    staged: String,
    crc32: Option<u32>,
    /// How many files its commit has.
    pub siblings: usize,
    /// Those within the selected sequences and times.
    pub rows: Vec<Row>,
    /// The entries of 0.1.0 have none.
    contents: Option<Contents>,
    /// For each group of `contents`.
    shares: Vec<Share>,
    lack: Option<Lack>,
    /// A plan has counted it.
    pub is_counted: AtomicBool,
}

pub(super) struct Row {
    pub time_ns: i64,
    pub sequence: u64,
    number: u32,
    group: u8,
}

pub(super) struct Listed {
    pub time_ns: i64,
    pub sequence: u64,
    pub file: Arc<ListedFile>,
    /// Counted from 0 in its file.
    pub row: usize,
    pub form: Option<Form>,
    /// Of the messages like it in its file.
    pub share: Share,
    pub lack: Option<Lack>,
    pub begins_life: bool,
}

impl ListedFile {
    /// `None` if none of its messages is within the selected sequences and times.
    pub fn select(
        entry: &LogEntry,
        listing: &Listing,
        selection: &Selection,
    ) -> Result<Option<Self>, Reason> {
        let (contents, mut rows) = (listing.contents.as_ref(), Vec::new());
        let mut lack = (!entry.layout.holds_whole_messages()).then_some(Lack::OnlyColumns);
        let damaged = || {
            let path = without_values(&listing.path);
            format!("the log's entry for {path} is damaged")
        };
        for (message, number) in listing.messages().zip(0_u32..) {
            if message.stream == selection.stream
                && selection.sequences.contains(&message.sequence)
                && selection.times_ns.contains(&message.time_ns)
            {
                let group = contents.map_or(Some(0), |it| it.place(number as usize));
                rows.push(Row {
                    time_ns: message.time_ns,
                    sequence: message.sequence,
                    number,
                    group: group.ok_or_else(damaged)? as u8,
                });
                lack = lack.or(message.headers_only.then_some(Lack::OnlyHeaders));
            }
        }
        let filters = &selection.subjects;
        Ok((!rows.is_empty()).then(|| Self {
            path: listing.path.clone(),
            staged: listing.staged.clone(),
            crc32: listing.crc32,
            siblings: entry.files.len(),
            rows,
            shares: match contents {
                Some(contents) => contents.groups.iter().map(|it| it.share(filters)).collect(),
                None => vec![Share::of(&[">"], filters)],
            },
            contents: contents.cloned(),
            lack,
            is_counted: AtomicBool::new(false),
        }))
    }

    /// Notes whether it is gone, unless that cannot matter.
    pub async fn look_for(&mut self, log: &Log) -> Result<(), Reason> {
        if self.lack.is_some() || self.shares.iter().all(|it| *it == Share::None) {
            return Ok(());
        }
        for key in self.keys() {
            if patiently(|| log.store.exists(key)).await? {
                return Ok(());
            }
        }
        self.lack = Some(Lack::FileIsGone);
        Ok(())
    }

    pub async fn read(&self, log: &Log) -> Result<Bytes, Reason> {
        for key in self.keys() {
            if let Some(content) = patiently(|| log.store.read(key)).await? {
                return Ok(content);
            }
        }
        Err(format!(
            "{} was moved or deleted while the archive was read",
            self.shown_path()
        )
        .into())
    }

    pub fn shown_path(&self) -> String {
        without_values(&self.path)
    }

    /// A changed digit in a body would decode well. The log of 0.1.0 cannot tell.
    pub fn check(&self, content: &[u8]) -> io::Result<()> {
        let mut crc = flate2::Crc::new();
        crc.update(content);
        match self.crc32 {
            Some(listed) if listed != crc.sum() => Err(io::Error::other(
                "it lacks the checksum that the log recorded",
            )),
            _ => Ok(()),
        }
    }

    /// A committed file may still be staged, and a worker may publish it between two looks.
    fn keys(&self) -> [&str; 3] {
        [&self.path, &self.staged, &self.path]
    }

    pub fn form_of(&self, row: usize) -> Option<Form> {
        let contents = self.contents.as_ref()?;
        Some(contents.groups[contents.place(row)?].form)
    }

    /// `place` is one in `rows`.
    pub fn message(self: &Arc<Self>, place: usize) -> Listed {
        let row = &self.rows[place];
        let form = self.form_of(row.number as usize);
        let changed = (form == Some(Form::Changed)).then_some(Lack::Changed);
        Listed {
            time_ns: row.time_ns,
            sequence: row.sequence,
            file: Arc::clone(self),
            row: row.number as usize,
            form,
            share: self.shares[usize::from(row.group)],
            lack: self.lack.or(changed),
            begins_life: false,
        }
    }
}
