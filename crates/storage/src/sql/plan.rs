//! Decides, for the rows of one table, which to insert, which to update and which to leave.

use std::collections::HashMap;

use nats_sink_model::record::MessageIdentity;

use super::{KeyRule, OnConflict, Row, Table};
use crate::table::fields::Value;

/// A record's row.
pub(super) struct Entry {
    /// The record's position in its batch.
    pub position: usize,
    pub row: Row,
    /// A headers-only consumer left the body out.
    pub lacks_body: bool,
    pub stream_created_ns: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    New,
    /// Its key was there, and it took the row over.
    Replaces,
    /// It is there already, or gives way to the message that is.
    Known,
    /// Its place in the stream is held by another message.
    Clash,
}

#[derive(Default)]
pub(super) struct Plan {
    pub inserts: Vec<Row>,
    pub updates: Vec<Row>,
    /// The positions of the entries that are stored already, and are among the updates.
    pub rewrites: Vec<usize>,
    /// One for each entry.
    pub verdicts: Vec<Verdict>,
}

fn mark_of([stream, sequence, time_ns]: [&Value; 3], life_ns: Option<i64>) -> MessageIdentity<'_> {
    MessageIdentity {
        stream: stream.as_str(),
        sequence: sequence.as_i64(),
        time_ns: time_ns.as_i64(),
        life_ns,
    }
}

#[derive(Clone, Copy)]
enum Place {
    Stored,
    Insert(usize),
    Update(usize),
}

/// The row that has a key.
struct Holder<'a> {
    place: Place,
    /// Several only where the table allows a key twice.
    marks: Vec<MessageIdentity<'a>>,
}

/// `stored` holds [`Table::identity`] of the rows known to exist. Keys compare as bytes.
pub(super) fn plan(table: &Table, entries: &[Entry], stored: &[Vec<Value>], unique: bool) -> Plan {
    let mut holders = HashMap::<Vec<&Value>, Holder>::with_capacity(entries.len());
    for row in stored {
        let (key, stamp) = row.split_at(table.key.len().min(row.len()));
        let (place, marks) = (Place::Stored, Vec::new());
        let holder = holders.entry(key.iter().collect());
        let holder = holder.or_insert(Holder { place, marks });
        let stamp = stamp.first_chunk();
        (holder.marks).extend(stamp.map(|stamp| mark_of(stamp.each_ref(), None)));
    }
    let mut plan = Plan::default();
    for entry in entries {
        let row = &entry.row;
        let key: Vec<_> = table.key.iter().map(|at| &row[*at]).collect();
        let stamp = table.stamp.map(|it| [it.stream, it.sequence, it.time_ns]);
        let mark = stamp.map(|stamp| mark_of(stamp.map(|at| &row[at]), entry.stream_created_ns));
        let verdict = if let Some(holder) = holders.get_mut(&key) {
            plan.meet(table, entry, mark, holder, unique)
        } else {
            if !key.is_empty() && !key.contains(&&Value::Null) {
                let (place, marks) = (Place::Insert(plan.inserts.len()), Vec::from_iter(mark));
                holders.insert(key, Holder { place, marks });
            }
            plan.inserts.push(row.clone());
            Verdict::New
        };
        plan.verdicts.push(verdict);
    }
    plan
}

impl Plan {
    /// For an entry whose key is held.
    fn meet<'a>(
        &mut self,
        table: &Table,
        entry: &Entry,
        mark: Option<MessageIdentity<'a>>,
        holder: &mut Holder<'a>,
        unique: bool,
    ) -> Verdict {
        let mut pairs = holder.marks.iter().filter_map(|held| mark.zip(Some(*held)));
        let is_repeat = pairs.clone().any(|(ours, held)| ours.is_same_message(held));
        let is_outdated = table.newest_wins() && pairs.any(|(ours, held)| ours.gives_way_to(held));
        match &table.on_conflict {
            OnConflict::Update(_) if is_repeat => {
                // Written again, so that a replay fills in the fields that were added since.
                if unique && !entry.lacks_body {
                    if matches!(holder.place, Place::Stored) {
                        self.rewrites.push(self.verdicts.len());
                    }
                    self.update(table, &entry.row, holder);
                }
                Verdict::Known
            }
            _ if is_repeat => Verdict::Known,
            _ if table.rule() == Some(KeyRule::Position) && unique => Verdict::Clash,
            OnConflict::Keep if table.rule() != Some(KeyRule::Position) => Verdict::Known,
            OnConflict::Update(_) if is_outdated => Verdict::Known,
            OnConflict::Update(_) if unique || mark.is_none() => {
                self.update(table, &entry.row, holder);
                holder.marks = Vec::from_iter(mark);
                Verdict::Replaces
            }
            // The table's constraints decide.
            _ => {
                self.inserts.push(entry.row.clone());
                holder.marks.extend(mark);
                Verdict::New
            }
        }
    }

    fn update(&mut self, table: &Table, row: &Row, holder: &mut Holder<'_>) {
        match holder.place {
            Place::Stored => {
                holder.place = Place::Update(self.updates.len());
                self.updates.push(row.clone());
            }
            Place::Update(index) => self.updates[index] = row.clone(),
            Place::Insert(index) => {
                let mut merged = self.inserts[index].to_vec();
                for at in table.updated() {
                    merged[*at] = row[*at].clone();
                }
                self.inserts[index] = merged.into();
            }
        }
    }
}
