//! Sorts the rows of some records into the files of one commit.

use std::collections::HashMap;
use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::Outcome;
use nats_sink_storage::changes::RowChanges;
use nats_sink_storage::table::fields::Value;

use super::index::Identity;
use super::partition::{Folder, Partitioner};

/// The records that would need more wait for the next commit.
pub(super) const MOST_FILES: usize = 1000;

/// One row of a file.
pub(super) struct Row {
    /// Its record's place among those given.
    pub place: usize,
    /// Its place among its record's rows.
    pub index: usize,
    pub values: Vec<Value>,
}

pub(super) struct Sorter<'a> {
    partitioner: Partitioner<'a>,
    pub files: Vec<(Folder, Vec<Row>)>,
    /// The position of the file for each key of the partitioner's, followed by a place in `streams`.
    positions: HashMap<Vec<Value>, usize>,
    /// A listing has one stream, and only whole messages or only copies without a body.
    streams: Vec<(&'a str, bool)>,
    /// These two spare allocations for each record: a row's key, and the file of each of its rows.
    key: Vec<Value>,
    targets: Vec<usize>,
}

impl<'a> Sorter<'a> {
    pub fn new(partitioner: Partitioner<'a>) -> Self {
        Self {
            partitioner,
            files: Vec::new(),
            positions: HashMap::new(),
            streams: Vec::new(),
            key: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Takes all rows but those for the folders `stored_in`, or none. Returns what the commit will
    /// mean for the record, or `None` if it has no room for it. There is room for the first.
    pub fn add(
        &mut self,
        place: usize,
        record: &'a Record,
        rows: RowChanges,
        stored_in: &[Arc<str>],
    ) -> Option<Outcome> {
        if rows.is_empty() {
            return Some(Outcome::NoRow);
        }
        let stream = self.stream_of(record);
        let (key, targets) = (&mut self.key, &mut self.targets);
        targets.clear();
        let (mut new_folders, mut new_positions) = (Vec::new(), HashMap::new());
        for row in &rows {
            key.clear();
            self.partitioner.key(record, &row.values, key);
            key.push(stream.clone());
            let known = self.positions.get(&*key);
            let known = known.or_else(|| new_positions.get(&*key));
            targets.push(match known.copied() {
                Some(position) => position,
                None if new_folders.len() == MOST_FILES => return Some(too_scattered()),
                None => {
                    match self.partitioner.folder(key) {
                        Ok(folder) => new_folders.push((folder, Vec::new())),
                        Err(rejection) => return Some(Outcome::Rejected(rejection)),
                    }
                    let position = self.files.len() + new_positions.len();
                    new_positions.insert(key.clone(), position);
                    position
                }
            });
        }
        if self.files.len() + new_folders.len() > MOST_FILES {
            return None;
        }
        self.files.extend(new_folders);
        self.positions.extend(new_positions);
        let mut outcome = Outcome::Duplicate;
        for (index, (row, target)) in rows.into_iter().zip(targets).enumerate() {
            let (folder, rows) = &mut self.files[*target];
            if !stored_in.iter().any(|path| **path == folder.path) {
                let values = row.values;
                rows.push(Row {
                    place,
                    index,
                    values,
                });
                outcome = Outcome::Stored;
            }
        }
        Some(outcome)
    }

    fn stream_of(&mut self, record: &'a Record) -> Value {
        let message = Identity::of(record);
        let stream = (message.stream, message.headers_only);
        let known = self.streams.iter().position(|known| *known == stream);
        let position = known.unwrap_or_else(|| {
            self.streams.push(stream);
            self.streams.len() - 1
        });
        Value::Integer(position as i64)
    }
}

fn too_scattered() -> Outcome {
    let reason = format!(
        "its rows lie in more than {MOST_FILES} partitions, which is the most that one commit has. \
         Give partition_by fewer values, as with bucket(N, NAME)"
    );
    Outcome::Rejected(Rejection::new(ErrorType::Validation, reason))
}
