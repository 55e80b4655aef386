//! The files that are being read, which share a fixed amount of memory.
//!
//! Each is decoded a part at a time. Where very many overlap, the parts are small, and a file is
//! fetched again for its next part.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use nats_sink_model::record::{Origin, Reason, Record};
use nats_sink_storage::archive::Selection;
use nats_sink_storage::read_back::Keys;

use super::listed::{Listed, ListedFile};
use super::row;
use crate::archive::format::{self, FileKind, Rows};
use crate::archive::log::{FILES_AT_ONCE, Log};

const DECODED_BYTES: usize = 64 << 20;
/// In tests it is so small that their files have several parts.
const LARGEST_PART_BYTES: usize = if cfg!(test) { 4 << 10 } else { 2 << 20 };
/// A decoder holds its file as stored, and a page of each column.
const MOST_DECODERS: usize = 16;

pub(super) struct OpenFiles {
    shared: Arc<Shared>,
    stream: Arc<str>,
    /// By the address of the file's listing, which the cursor keeps alive.
    cursors: HashMap<usize, Cursor>,
    parts_decoded: u64,
}

struct Shared {
    log: Arc<Log>,
    selection: Arc<Selection>,
    keys: Arc<Keys>,
}

struct Cursor {
    file: Arc<ListedFile>,
    /// The number of the first row in `part`.
    row: usize,
    /// An error counts only if its row is asked for.
    part: VecDeque<Result<Option<Record>, Reason>>,
    /// The rows after `part`.
    rest: Option<Rows>,
    decoded_at: u64,
}

fn address(file: &Arc<ListedFile>) -> usize {
    Arc::as_ptr(file).addr()
}

impl OpenFiles {
    pub fn new(log: Arc<Log>, selection: Arc<Selection>, keys: Arc<Keys>) -> Self {
        Self {
            stream: selection.stream.as_str().into(),
            shared: Arc::new(Shared {
                log,
                selection,
                keys,
            }),
            cursors: HashMap::new(),
            parts_decoded: 0,
        }
    }

    /// `None` if its subject is not selected. The files of the messages `ahead` may be fetched too.
    pub async fn take(
        &mut self,
        message: &Listed,
        ahead: &VecDeque<Listed>,
    ) -> Result<Option<Record>, Reason> {
        let (key, sequence) = (address(&message.file), message.sequence);
        let at = |cause: Reason| {
            let path = message.file.shown_path();
            Reason::new(format_args!("sequence {sequence} in {path}: {cause}"))
        };
        let cursor = self.cursors.get(&key);
        if !cursor.is_some_and(|it| it.has(message.row)) {
            self.decode(message, ahead).await?;
        }
        let row = self
            .cursors
            .get_mut(&key)
            .and_then(|it| it.take(message.row));
        let row = row.unwrap_or_else(|| Err("the file has fewer rows than the log lists".into()));
        let Some(mut record) = row.map_err(at)? else {
            return Ok(None);
        };
        if record.origin.stream_sequence != sequence {
            return Err(at("the file is not the one that the log lists".into()));
        }
        record.origin = Origin {
            stream: Arc::clone(&self.stream),
            stream_sequence: sequence,
            timestamp_ns: message.time_ns,
            deliveries: 1,
            ..Origin::default()
        };
        Ok(Some(record))
    }

    async fn decode(&mut self, message: &Listed, ahead: &VecDeque<Listed>) -> Result<(), Reason> {
        // Once the merge has let go of a file, none of its rows will be asked for.
        self.cursors.retain(|_, it| Arc::strong_count(&it.file) > 1);
        let mut due = vec![message];
        if !self.cursors.contains_key(&address(&message.file)) {
            for other in ahead {
                let key = address(&other.file);
                if due.len() < FILES_AT_ONCE
                    && due.iter().all(|it| address(&it.file) != key)
                    && !self.cursors.contains_key(&key)
                {
                    due.push(other);
                }
            }
        }
        let open = (self.cursors.len() + due.len()).max(message.file.siblings);
        let part_bytes = (DECODED_BYTES / open).min(LARGEST_PART_BYTES);
        let mut refills = Vec::new();
        for Listed { file, row, .. } in due {
            let cursor = self.cursors.remove(&address(file));
            let cursor = cursor.unwrap_or_else(|| Cursor::new(Arc::clone(file)));
            refills.push(cursor.refilled(*row, part_bytes, Arc::clone(&self.shared)));
        }
        for mut cursor in try_join_all(refills).await? {
            self.parts_decoded += 1;
            cursor.decoded_at = self.parts_decoded;
            self.cursors.insert(address(&cursor.file), cursor);
        }
        let decoding = self.cursors.values_mut().filter(|it| it.rest.is_some());
        let mut decoding: Vec<_> = decoding.collect();
        decoding.sort_unstable_by_key(|it| std::cmp::Reverse(it.decoded_at));
        for idle in decoding.into_iter().skip(MOST_DECODERS) {
            idle.rest = None;
        }
        Ok(())
    }
}

impl Cursor {
    fn new(file: Arc<ListedFile>) -> Self {
        Self {
            file,
            row: 0,
            part: VecDeque::new(),
            rest: None,
            decoded_at: 0,
        }
    }

    fn has(&self, row: usize) -> bool {
        (self.row..self.row + self.part.len()).contains(&row)
    }

    /// Drops the rows before it.
    fn take(&mut self, row: usize) -> Option<Result<Option<Record>, Reason>> {
        if !self.has(row) {
            return None;
        }
        let taken = self.part.drain(..=row - self.row).next_back();
        self.row = row + 1;
        taken
    }

    /// With a part that begins at `row`.
    async fn refilled(
        mut self,
        row: usize,
        part_bytes: usize,
        shared: Arc<Shared>,
    ) -> Result<Self, Reason> {
        let content = match self.rest.is_some() && row >= self.row + self.part.len() {
            true => None,
            false => Some(self.file.read(&shared.log).await?),
        };
        let decoding = tokio::task::spawn_blocking(move || {
            self.fill(content, row, part_bytes, &shared);
            self
        });
        decoding.await.map_err(Reason::new)
    }

    fn fill(&mut self, content: Option<Bytes>, row: usize, part_bytes: usize, shared: &Shared) {
        let mut passed = self.row + self.part.len();
        (self.row, self.part) = (row, VecDeque::new());
        if let Some(content) = content {
            let kind = FileKind::of(&self.file.path).ok_or(std::io::ErrorKind::Unsupported.into());
            let kind = self.file.check(&content).and(kind);
            match kind.and_then(|kind| format::decode(kind, content)) {
                Ok(rows) => (self.rest, passed) = (Some(rows), 0),
                Err(cause) => {
                    self.rest = None;
                    return self.part.push_back(Err(damaged(cause)));
                }
            }
        }
        let Some(mut rest) = self.rest.take() else {
            return;
        };
        let mut bytes = 0;
        for (stored, number) in rest.by_ref().skip(row - passed).zip(row..) {
            let form = self.file.form_of(number);
            let message = stored.map_err(damaged);
            let message =
                message.and_then(|it| row::message(it, form, &shared.selection, &shared.keys));
            let record = message.as_ref().ok().and_then(Option::as_ref);
            bytes += record.map_or(Record::FIXED_WEIGHT_BYTES, Record::weight_bytes);
            self.part.push_back(message);
            if bytes >= part_bytes {
                break;
            }
        }
        self.rest = (bytes >= part_bytes).then_some(rest);
    }
}

fn damaged(cause: std::io::Error) -> Reason {
    format!("the file is damaged: {cause}").into()
}
