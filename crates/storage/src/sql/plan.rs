//! Decides, for the rows of one table, which to insert, update or leave.
//!
//! This is for a table whose own rows say all that is needed. [`super::stamps`] plans the others.

use std::collections::{HashMap, HashSet};

use nats_sink_model::record::{MessageIdentity, Record};
use smallvec::SmallVec;

use super::load::{Edit, Loader};
use crate::table::fields::Value;
use crate::table::{Change, Key, KeyRule, OnConflict, Row, Table};

/// A change that a record asks for.
pub(super) struct PendingRow<'a> {
    pub record: &'a Record,
    /// The record's position in its batch.
    pub position: usize,
    pub change: Change,
    pub values: Row,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    New,
    /// Its key was there, and it took the row over.
    Replaces,
    Deletes,
    /// A delete that met no row, and is remembered for the older puts that may follow.
    Remembered,
    /// The table is already as it asks, or it gives way to the message that is there.
    Known,
    /// Its message must wait. Another holds its place in the stream or, where messages share keys,
    /// it has come ahead of the row that it changes. Where the database only appends, an older
    /// row would hide it, and it is rejected.
    Clash,
}

/// The deletes are carried out first, so a key may be among them and among the inserts.
#[derive(Default)]
pub(super) struct Plan {
    pub deletes: Vec<Row>,
    pub inserts: Vec<Row>,
    pub updates: Vec<Row>,
    pub edits: Vec<Edit>,
    /// The positions of the rows that are stored already, and are written again.
    pub rewrites: Vec<usize>,
    /// One for each row.
    pub verdicts: Vec<Verdict>,
    /// Rows that the side table must not have yet.
    pub new_stamps: Vec<Row>,
    /// Rows of the side table that were read, and have changed.
    pub changed_stamps: Vec<Row>,
}

#[derive(Clone, Copy)]
enum Place {
    Stored,
    Insert(usize),
    Update(usize),
    /// No row has the key.
    Free,
}

/// What has become of a key so far.
struct KeyState<'a> {
    place: Place,
    /// The messages that changed it last. Several only where the table allows a key twice.
    messages: SmallVec<[MessageIdentity<'a>; 1]>,
    /// The position of the record that inserts it, if one does.
    inserted_by: Option<usize>,
}

impl KeyState<'_> {
    fn at(place: Place) -> Self {
        Self {
            place,
            messages: SmallVec::new(),
            inserted_by: None,
        }
    }

    fn is_of(&self, message: MessageIdentity<'_>) -> bool {
        self.messages
            .iter()
            .any(|held| message.is_same_message(*held))
    }

    fn is_newer_than(&self, message: MessageIdentity<'_>) -> bool {
        self.messages.iter().any(|held| message.gives_way_to(*held))
    }
}

/// The keys of a table that are known to exist. They compare as bytes.
pub(super) struct Keys<'a> {
    table: &'a Table,
    states: HashMap<Key<'a>, KeyState<'a>>,
}

impl<'a> Keys<'a> {
    /// Each of `stored` is a key, and then its stamp if it has one, as in [`Table::identity`].
    pub fn new(table: &'a Table, stored: &'a [Vec<Value>]) -> Self {
        let mut states = HashMap::new();
        for row in stored {
            let (key, stamp) = row.split_at(table.key.len().min(row.len()));
            let state = states.entry(Key::from_iter(key));
            let state = state.or_insert(KeyState::at(Place::Stored));
            if let [stream, sequence, time_ns] = stamp {
                state.messages.push(MessageIdentity {
                    stream: stream.as_str(),
                    sequence: sequence.as_i64(),
                    time_ns: time_ns.as_i64(),
                    life_ns: None,
                });
            }
        }
        Self { table, states }
    }

    /// Whether the row with this key came from this very message.
    pub fn hold(&self, row: &'a PendingRow<'_>) -> bool {
        let state = self.states.get(&self.table.key_of(&row.values));
        state.is_some_and(|state| state.is_of(row.record.origin.identity()))
    }

    /// `rows` are puts. `clashing` are the positions of the records of which no row may be written.
    pub fn plan(
        mut self,
        rows: &'a [PendingRow<'_>],
        loader: &Loader,
        key_is_unique: bool,
        clashing: &HashSet<usize>,
    ) -> Plan {
        let table = self.table;
        if self.states.is_empty() && clashing.is_empty() && keys_rise(table, rows) {
            return Plan {
                inserts: rows.iter().map(|row| row.values.clone()).collect(),
                verdicts: vec![Verdict::New; rows.len()],
                ..Plan::default()
            };
        }
        let mut planner = Planner {
            table,
            loader,
            key_is_unique,
            plan: Plan::default(),
        };
        self.states.reserve(rows.len());
        for row in rows {
            let message =
                (table.key_rule != KeyRule::WriteOrder).then(|| row.record.origin.identity());
            let verdict = if clashing.contains(&row.position) {
                Verdict::Clash
            } else if table.has_key_in(&row.values) {
                let state = self.states.entry(table.key_of(&row.values));
                let state = state.or_insert(KeyState::at(Place::Free));
                planner.put(row, message, state)
            } else {
                planner.put(row, message, &mut KeyState::at(Place::Free))
            };
            planner.plan.verdicts.push(verdict);
        }
        planner.plan
    }
}

/// Whether a number in the key grows from row to row, as the sequence does in most batches. No key
/// comes twice then.
fn keys_rise(table: &Table, rows: &[PendingRow<'_>]) -> bool {
    table.key.iter().any(|at| {
        let numbers = rows.iter().map(|row| row.values[*at].as_i64());
        numbers.is_sorted_by(|earlier, later| earlier.is_some() && earlier < later)
    })
}

struct Planner<'a> {
    table: &'a Table,
    loader: &'a Loader,
    key_is_unique: bool,
    plan: Plan,
}

impl Planner<'_> {
    fn put<'a>(
        &mut self,
        row: &PendingRow<'_>,
        message: Option<MessageIdentity<'a>>,
        state: &mut KeyState<'a>,
    ) -> Verdict {
        let (table, key_is_unique) = (self.table, self.key_is_unique);
        let is_repeat = message.is_some_and(|it| state.is_of(it));
        let is_outdated = table.newest_wins() && message.is_some_and(|it| state.is_newer_than(it));
        let is_position = table.key_rule == KeyRule::Position;
        match &table.on_conflict {
            _ if matches!(state.place, Place::Free) => {
                state.place = Place::Insert(self.plan.inserts.len());
                state.inserted_by = Some(row.position);
            }
            // Two rows of one message must not pass for a redelivery, or one would be lost.
            _ if !table.shares_keys() && state.inserted_by == Some(row.position) => {}
            OnConflict::Update(_) if is_repeat => {
                // Written again, so that a replay fills in the fields that were added since.
                let is_whole = !row.record.payload_presence().is_omitted();
                let is_stored = matches!(state.place, Place::Stored);
                // A row that is only planned still gives way to a later element of its message.
                if key_is_unique && is_whole && !(self.loader.only_appends && is_stored) {
                    if is_stored {
                        self.plan.rewrites.push(self.plan.verdicts.len());
                    }
                    self.update(&row.values, state);
                }
                return Verdict::Known;
            }
            _ if is_repeat => return Verdict::Known,
            _ if is_position && key_is_unique => return Verdict::Clash,
            OnConflict::Keep if !is_position => return Verdict::Known,
            OnConflict::Update(_) if is_outdated => return Verdict::Known,
            OnConflict::Update(_) if self.would_be_hidden(message, state) => return Verdict::Clash,
            OnConflict::Update(_) if key_is_unique || message.is_none() => {
                self.update(&row.values, state);
                state.messages = SmallVec::from_iter(message);
                return Verdict::Replaces;
            }
            // The table's constraints decide.
            _ => {}
        }
        self.plan.inserts.push(row.values.clone());
        state.messages.extend(message);
        Verdict::New
    }

    /// A database that only appends shows the row with the latest time, whatever its sequence.
    fn would_be_hidden(&self, message: Option<MessageIdentity<'_>>, state: &KeyState<'_>) -> bool {
        let time_ns = message.and_then(|it| it.time_ns);
        self.loader.only_appends
            && !matches!(state.place, Place::Insert(_))
            && state.messages.iter().any(|held| held.time_ns > time_ns)
    }

    fn update(&mut self, row: &Row, state: &mut KeyState<'_>) {
        let earlier = match state.place {
            Place::Stored | Place::Free => {
                state.place = Place::Update(self.plan.updates.len());
                return self.plan.updates.push(row.clone());
            }
            Place::Update(index) => &mut self.plan.updates[index],
            Place::Insert(index) => &mut self.plan.inserts[index],
        };
        *earlier = self.loader.overlay(earlier, row);
    }
}
