//! Decides, for the rows of one table, which to insert, update, delete or leave.

use std::collections::{HashMap, HashSet};

use nats_sink_model::record::{MessageIdentity, Record};

use crate::table::fields::Value;
use crate::table::{Change, KeyRule, OnConflict, Row, Table};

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
    /// The table is already as it asks, or it gives way to the message that is there.
    Known,
    /// Its message's place in the stream is held by another message.
    Clash,
}

/// The deletes are carried out first, so a key may be among them and among the inserts.
#[derive(Default)]
pub(super) struct Plan {
    pub deletes: Vec<Row>,
    /// `None` where a later delete has taken the row back.
    pub inserts: Vec<Option<Row>>,
    pub updates: Vec<Option<Row>>,
    /// The positions of the rows that are stored already, and are among the updates.
    pub rewrites: Vec<usize>,
    /// One for each row.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Copy)]
enum Place {
    Stored,
    Insert(usize),
    Update(usize),
    /// No row has the key, or it is deleted.
    Free,
}

/// What has become of a key so far.
struct KeyState<'a> {
    place: Place,
    /// The messages that changed it last. Several only where the table allows a key twice.
    messages: Vec<MessageIdentity<'a>>,
    /// The position of the record that inserts it, if one does.
    inserted_by: Option<usize>,
}

impl KeyState<'_> {
    fn at(place: Place) -> Self {
        Self {
            place,
            messages: Vec::new(),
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
    states: HashMap<Vec<&'a Value>, KeyState<'a>>,
}

impl<'a> Keys<'a> {
    /// Each of `stored` is a key, and then its stamp if it has one, as in [`Table::identity`].
    pub fn new(table: &'a Table, stored: &'a [Vec<Value>]) -> Self {
        let mut states = HashMap::new();
        for row in stored {
            let (key, stamp) = row.split_at(table.key.len().min(row.len()));
            let state = states.entry(Vec::from_iter(key));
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

    /// `clashing` are the positions of the records of which no row may be written.
    pub fn plan(
        mut self,
        rows: &'a [PendingRow<'_>],
        key_is_unique: bool,
        clashing: &HashSet<usize>,
    ) -> Plan {
        let (table, mut plan) = (self.table, Plan::default());
        self.states.reserve(rows.len());
        for row in rows {
            let key = table.key_of(&row.values);
            let message =
                (table.key_rule != KeyRule::WriteOrder).then(|| row.record.origin.identity());
            let verdict = if clashing.contains(&row.position) {
                Verdict::Clash
            } else if key.is_empty() || key.contains(&&Value::Null) {
                plan.change_free_key(row, message, &mut KeyState::at(Place::Free))
            } else {
                let state = self.states.entry(key);
                let state = state.or_insert(KeyState::at(Place::Free));
                let is_outdated =
                    table.newest_wins() && message.is_some_and(|it| state.is_newer_than(it));
                match (row.change, state.place) {
                    (Change::Delete, _) | (_, Place::Free) if is_outdated => Verdict::Known,
                    (_, Place::Free) => plan.change_free_key(row, message, state),
                    (Change::Delete, _) => plan.delete(row, message, state),
                    (Change::Put, _) => plan.put(table, row, message, state, key_is_unique),
                }
            };
            plan.verdicts.push(verdict);
        }
        plan
    }
}

impl Plan {
    /// A delete is remembered even here, so that an older put in this batch gives way to it.
    fn change_free_key<'a>(
        &mut self,
        row: &PendingRow<'_>,
        message: Option<MessageIdentity<'a>>,
        state: &mut KeyState<'a>,
    ) -> Verdict {
        state.messages = Vec::from_iter(message);
        if row.change == Change::Delete {
            return Verdict::Known;
        }
        state.place = Place::Insert(self.inserts.len());
        state.inserted_by = Some(row.position);
        self.inserts.push(Some(row.values.clone()));
        Verdict::New
    }

    fn delete<'a>(
        &mut self,
        row: &PendingRow<'_>,
        message: Option<MessageIdentity<'a>>,
        state: &mut KeyState<'a>,
    ) -> Verdict {
        match state.place {
            Place::Insert(index) => self.inserts[index] = None,
            Place::Update(index) => {
                self.updates[index] = None;
                self.deletes.push(row.values.clone());
            }
            Place::Stored | Place::Free => self.deletes.push(row.values.clone()),
        }
        *state = KeyState::at(Place::Free);
        state.messages.extend(message);
        Verdict::Deletes
    }

    /// For a put whose key is taken.
    fn put<'a>(
        &mut self,
        table: &Table,
        row: &PendingRow<'_>,
        message: Option<MessageIdentity<'a>>,
        state: &mut KeyState<'a>,
        key_is_unique: bool,
    ) -> Verdict {
        let is_repeat = message.is_some_and(|it| state.is_of(it));
        let is_outdated = table.newest_wins() && message.is_some_and(|it| state.is_newer_than(it));
        let is_position = table.key_rule == KeyRule::Position;
        let shares_keys = !is_position && table.on_conflict != OnConflict::Refuse;
        match &table.on_conflict {
            // Two rows of one message must not pass for a redelivery, or one would be lost.
            _ if !shares_keys && state.inserted_by == Some(row.position) => {}
            OnConflict::Update(_) if is_repeat => {
                // Written again, so that a replay fills in the fields that were added since.
                if key_is_unique && !row.record.payload_presence().is_omitted() {
                    if matches!(state.place, Place::Stored) {
                        self.rewrites.push(self.verdicts.len());
                    }
                    self.update(table, &row.values, state);
                }
                return Verdict::Known;
            }
            _ if is_repeat => return Verdict::Known,
            _ if is_position && key_is_unique => return Verdict::Clash,
            OnConflict::Keep if !is_position => return Verdict::Known,
            OnConflict::Update(_) if is_outdated => return Verdict::Known,
            OnConflict::Update(_) if key_is_unique || message.is_none() => {
                self.update(table, &row.values, state);
                state.messages = Vec::from_iter(message);
                return Verdict::Replaces;
            }
            _ => {}
        }
        // The table's constraints decide.
        self.inserts.push(Some(row.values.clone()));
        state.messages.extend(message);
        Verdict::New
    }

    fn update(&mut self, table: &Table, row: &Row, state: &mut KeyState<'_>) {
        match state.place {
            Place::Stored | Place::Free => {
                state.place = Place::Update(self.updates.len());
                self.updates.push(Some(row.clone()));
            }
            Place::Update(index) => self.updates[index] = Some(row.clone()),
            Place::Insert(index) => {
                if let Some(inserted) = &mut self.inserts[index] {
                    let merged = Row::make_mut(inserted);
                    for at in table.updated() {
                        merged[*at] = row[*at].clone();
                    }
                }
            }
        }
    }
}
