//! Plans the changes to a table with a key, by the stamps in its side table.
//!
//! Each rule compares one message with the stamps that are there, so that the same messages give
//! the same table in any order. Within one message, a put outranks a delete that comes before it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nats_sink_model::record::Timestamp;

use super::lookup::FoundKey;
use super::side_table::SideTable;
use super::state::{KeyStamps, MessageStamp};
use crate::sql::load::{Edit, Fill, Loader};
use crate::sql::plan::{PendingRow, Plan, Verdict};
use crate::sql::schema::Ready;
use crate::sql::{Connection, DbError, Fault};
use crate::table::fields::Value;
use crate::table::{Change, Deletes, KeyRule, OnConflict, Row, Table};

/// A partial put waits for its row through so many deliveries. With the default retries, that
/// outlasts the ACK wait of an earlier put whose worker was killed.
const DELIVERIES_AHEAD_OF_ROW: u64 = 6;
/// The limit where a message is tried again from memory, which counts no delivery.
const SECONDS_AHEAD_OF_ROW: f64 = 60.0;

/// All that a decision about a key depends on, but the key's own stamps.
#[derive(Clone, Copy)]
pub(in crate::sql) struct Rules<'a> {
    pub ready: &'a Ready,
    pub loader: &'a Loader,
    /// The table's newest truncate.
    pub truncated: Option<&'a MessageStamp>,
}

/// A newer put then replaces the whole row, whatever that was.
fn is_plain(table: &Table) -> bool {
    !table.keeps_missing && table.deletes.mark().is_none()
}

/// The keys of `rows`. Unless `look` says otherwise or the plan cannot do without, it takes them
/// all for new, and an insert fails if one is not.
pub(in crate::sql) async fn read(
    connection: &mut dyn Connection,
    ready: &Ready,
    side: &SideTable,
    rows: &[PendingRow<'_>],
    look: bool,
) -> Result<Vec<FoundKey>, DbError> {
    let table = &ready.table;
    let keyed = rows.iter().enumerate();
    let keyed = Vec::from_iter(keyed.filter(|(_, row)| row.change != Change::Truncate));
    if keyed.iter().any(|(_, row)| !table.has_key_in(&row.values)) {
        let problem = format_args!("a row for {} has no value for its key", table.name);
        return Err(DbError::bad_row(problem, None));
    }
    let mut keys = side.keys_of(keyed.iter().map(|(at, row)| (*at, &row.values)));
    let has_deletes = rows.iter().any(|row| row.change != Change::Put);
    if !(look || has_deletes || table.keeps_missing || ready.key_is_unguarded) {
        return Ok(keys);
    }
    side.read_stamps(connection, &mut keys).await?;
    let is_loose = |at: &usize| {
        let stored = ready.description.column(&table.columns[*at].name);
        stored.is_none_or(|column| column.compares_loosely)
    };
    // An upsert of a newer message is right whether or not the row is still there.
    let may_trust = is_plain(table)
        && table.key_rule == KeyRule::NewestWins
        && table.stamp().is_none()
        && !table.updated().is_empty()
        && !table.key.iter().any(is_loose)
        && connection.dialect().upsert_inserts();
    let mut sought = Vec::new();
    for key in &mut keys {
        let put = key.stamps.put.as_ref();
        let is_newer_put = |at: &usize| {
            rows[*at].change == Change::Put && MessageStamp::of(rows[*at].record).is_newer_than(put)
        };
        key.has_row = may_trust && put.is_some() && key.rows.iter().all(is_newer_put);
        if !key.has_row {
            sought.push(Arc::clone(&rows[key.rows[0]].values));
        }
    }
    side.read_rows(connection, table, &sought, &mut keys)
        .await?;
    Ok(keys)
}

/// `clashing` are the positions of the records of which no row may be written. A truncate is
/// carried out before, and gets its verdict from the caller.
pub(in crate::sql) fn plan(
    rules: Rules<'_>,
    keys: &[FoundKey],
    rows: &[PendingRow<'_>],
    clashing: &HashSet<usize>,
) -> Result<Plan, DbError> {
    let mut plan = Plan {
        verdicts: vec![Verdict::Known; rows.len()],
        ..Plan::default()
    };
    let positions = 0..rows.len();
    let truncates = Vec::from_iter(positions.filter(|at| rows[*at].change == Change::Truncate));
    let mut inserts = Vec::new();
    for found in keys {
        let mut key = Key::new(rules, found);
        for (index, at) in found.rows.iter().copied().enumerate() {
            let row = &rows[at];
            let is_of_message = |other: &&usize| rows[**other].position == row.position;
            let mut later = found.rows[index + 1..].iter().take_while(is_of_message);
            let is_taken_back = later.any(|it| rows[*it].change == Change::Delete)
                || truncates.iter().any(|it| *it > at && is_of_message(&it));
            plan.verdicts[at] = match row.change {
                _ if clashing.contains(&row.position) => Verdict::Clash,
                Change::Put if is_taken_back => Verdict::Known,
                Change::Put => key.put(at, row)?,
                Change::Delete | Change::Truncate => key.delete(row),
            };
        }
        let added = key.finish(&mut plan);
        if let Some((_, row)) = &added
            && rules.loader.is_too_partial(row)
        {
            put_off(rules.loader, found, rows, &mut plan.verdicts);
        }
        inserts.extend(added);
    }
    // A counter, or a row that refers to another, shows the order of the batch.
    inserts.sort_unstable_by_key(|(at, _)| *at);
    plan.inserts = inserts.into_iter().map(|(_, row)| row).collect();
    Ok(plan)
}

/// The put that adds the row may be in another worker's hands, or due for redelivery. If it does not
/// come, the database refuses these in the end.
fn put_off(loader: &Loader, key: &FoundKey, rows: &[PendingRow<'_>], verdicts: &mut [Verdict]) {
    for at in key.rows.iter().copied() {
        let record = rows[at].record;
        if matches!(verdicts[at], Verdict::New | Verdict::Replaces)
            && loader.is_too_partial(&rows[at].values)
            && record.origin.deliveries <= DELIVERIES_AHEAD_OF_ROW
            && Timestamp::now().seconds_since(record.received_at) < SECONDS_AHEAD_OF_ROW
        {
            verdicts[at] = Verdict::Clash;
        }
    }
}

/// What is to become of a key's row.
enum Fate {
    NoRow,
    Stored,
    /// With the position of the pending row that adds it.
    Added(usize, Row),
    Replaced(Row),
    Edited(Edit),
}

pub(super) struct Key<'a> {
    rules: Rules<'a>,
    table: &'a Table,
    found: &'a FoundKey,
    stamps: KeyStamps,
    fate: Fate,
    /// The stored row is deleted first.
    removed: Option<Row>,
    /// The position in the batch of the record that adds the row.
    added_by: Option<usize>,
    /// The position of the pending row that is stored already, and is written again.
    rewrite: Option<usize>,
}

impl<'a> Key<'a> {
    pub fn new(rules: Rules<'a>, found: &'a FoundKey) -> Self {
        Self {
            rules,
            table: &rules.ready.table,
            found,
            stamps: found.stamps.clone(),
            fate: if found.has_row {
                Fate::Stored
            } else {
                Fate::NoRow
            },
            removed: None,
            added_by: None,
            rewrite: None,
        }
    }

    /// Adds its changes to the plan, but for a row to insert, which it returns with its position.
    pub fn finish(self, plan: &mut Plan) -> Option<(usize, Row)> {
        if self.stamps != self.found.stamps {
            let list = if self.found.is_stamped {
                &mut plan.changed_stamps
            } else {
                &mut plan.new_stamps
            };
            list.push(self.stamps.into_row(&self.found.row_key));
        }
        plan.deletes.extend(self.removed);
        plan.rewrites.extend(self.rewrite);
        match self.fate {
            Fate::NoRow | Fate::Stored => {}
            Fate::Added(at, row) => return Some((at, row)),
            Fate::Replaced(row) => plan.updates.push(row),
            Fate::Edited(edit) => plan.edits.push(edit),
        }
        None
    }

    /// The last of the deletes and truncates that are newer than this message.
    fn removal_after(&self, message: &MessageStamp) -> Option<&MessageStamp> {
        let removals = [self.stamps.deleted.as_ref(), self.rules.truncated].into_iter();
        let newer = removals.filter(|it| message.gives_way_to(*it)).flatten();
        newer.max_by_key(|it| it.time_ns)
    }

    fn delete(&mut self, row: &PendingRow<'_>) -> Verdict {
        let message = MessageStamp::of(row.record);
        if self.removal_after(&message).is_some() {
            return Verdict::Known;
        }
        let is_repeat = message.is(self.stamps.deleted.as_ref());
        let has_changed = self.remove_older(&message, &row.values, is_repeat);
        if !is_repeat {
            self.stamps.deleted = Some(message);
        }
        match self.fate {
            _ if has_changed => Verdict::Deletes,
            Fate::NoRow if !is_repeat => Verdict::Remembered,
            _ => Verdict::Known,
        }
    }

    /// Takes away what is older than a delete or a truncate. True if that changes the row.
    pub fn remove_older(&mut self, removal: &MessageStamp, row: &Row, is_repeat: bool) -> bool {
        if matches!(self.fate, Fate::NoRow) || self.removal_after(removal).is_some() {
            return false;
        }
        let survives = !removal.is_newer_than(self.stamps.put.as_ref());
        match self.table.deletes {
            Deletes::Mark(_) if survives => false,
            Deletes::Mark(at) => {
                self.set(row, at, Value::Timestamp(removal.time()));
                !is_repeat
            }
            _ if survives => !is_repeat && self.forget_older_columns(removal, row),
            _ => {
                if self.found.has_row {
                    self.removed = Some(Arc::clone(row));
                }
                (self.fate, self.added_by, self.rewrite) = (Fate::NoRow, None, None);
                self.stamps.forget_puts();
                true
            }
        }
    }

    /// In the stream's order, the newer puts would have started a new row.
    fn forget_older_columns(&mut self, removal: &MessageStamp, row: &Row) -> bool {
        let (table, mut has_changed) = (self.table, false);
        for at in table.updated().iter().filter(|_| table.keeps_missing) {
            let name = table.columns[*at].name.as_str();
            if removal.is_newer_than(self.stamps.of_column(name)) {
                let columns = self.stamps.columns.as_mut();
                has_changed |= columns.and_then(|it| it.remove(name)).is_some();
                if self.rules.loader.fill(*at) != Fill::Refusal {
                    self.unset(row, *at);
                }
            }
        }
        has_changed
    }

    fn put(&mut self, at: usize, row: &PendingRow<'_>) -> Result<Verdict, DbError> {
        let (table, message) = (self.table, MessageStamp::of(row.record));
        let removed_at = self.removal_after(&message).map(MessageStamp::time);
        if removed_at.is_some() && table.deletes.mark().is_none() {
            return Ok(Verdict::Known);
        }
        let is_repeat = message.is(self.stamps.put.as_ref());
        let is_newest = !message.gives_way_to(self.stamps.put.as_ref());
        let verdict = if matches!(self.fate, Fate::NoRow) {
            self.add(at, row, &message);
            Verdict::New
        } else if let Some(verdict) = self.settle_without_writing(row, is_repeat)? {
            return Ok(verdict);
        } else {
            if is_repeat && matches!(self.fate, Fate::Stored) && !table.updated().is_empty() {
                self.rewrite = Some(at);
            }
            self.update(&row.values, &message, is_newest)
        };
        if is_newest {
            if let Some(mark) = table.deletes.mark() {
                self.set(&row.values, mark, removed_at.map(Value::Timestamp).into());
            }
            if !is_repeat {
                self.stamps.put = Some(message);
            }
        }
        Ok(verdict)
    }

    fn add(&mut self, at: usize, row: &PendingRow<'_>, message: &MessageStamp) {
        let table = self.table;
        self.fate = Fate::Added(at, Arc::clone(&row.values));
        self.added_by = Some(row.position);
        let mentioned = table.updated().iter();
        let mentioned = mentioned.filter(|at| row.values[**at] != Value::Absent);
        let stamp = |at: &usize| (table.columns[*at].name.to_string(), message.clone());
        self.stamps.columns = table.keeps_missing.then(|| mentioned.map(stamp).collect());
    }

    /// The verdict of a put whose key is taken, unless it may change the row.
    fn settle_without_writing(
        &self,
        row: &PendingRow<'_>,
        is_repeat: bool,
    ) -> Result<Option<Verdict>, DbError> {
        let (table, key_is_unique) = (self.table, self.rules.ready.key_is_unique);
        let is_position = table.key_rule == KeyRule::Position;
        let conflict = || {
            let problem = format_args!("another row of {} has the same key", table.name);
            Err(DbError::new(Fault::Conflict, problem))
        };
        Ok(match table.on_conflict {
            // Two rows of one message must not pass for a redelivery, or one would be lost.
            _ if !table.shares_keys() && self.added_by == Some(row.position) => return conflict(),
            _ if is_position && !is_repeat && self.stamps.put.is_some() => Some(Verdict::Clash),
            OnConflict::Refuse if !is_repeat => return conflict(),
            _ if is_repeat && row.record.payload_presence().is_omitted() => Some(Verdict::Known),
            OnConflict::Update(_) if key_is_unique => None,
            // The row stays, but a delete that is older than this put must leave it too.
            OnConflict::Keep if table.deletes != Deletes::Never => None,
            _ => Some(Verdict::Known),
        })
    }

    /// A repeat is written again, so that a replay fills in the fields that were added since.
    fn update(&mut self, row: &Row, message: &MessageStamp, is_newest: bool) -> Verdict {
        let table = self.table;
        let is_news = if table.updated().is_empty() {
            false
        } else if table.keeps_missing {
            self.merge(row, message) || message.is_newer_than(self.stamps.put.as_ref())
        } else if is_newest {
            self.replace(row);
            !message.is(self.stamps.put.as_ref())
        } else {
            false
        };
        if is_news {
            Verdict::Replaces
        } else {
            Verdict::Known
        }
    }

    fn replace(&mut self, row: &Row) {
        let (table, loader) = (self.table, self.rules.loader);
        self.stamps.columns = None;
        match &mut self.fate {
            Fate::Added(_, older) | Fate::Replaced(older) => *older = loader.overlay(older, row),
            Fate::Stored if is_plain(table) => self.fate = Fate::Replaced(Arc::clone(row)),
            _ => {
                for at in table.updated().iter().copied() {
                    match &row[at] {
                        Value::Absent => self.unset(row, at),
                        value => self.set(row, at, value.clone()),
                    }
                }
            }
        }
    }

    /// Writes each column that the row mentions and no newer put has. True if it takes one over.
    fn merge(&mut self, row: &Row, message: &MessageStamp) -> bool {
        let table = self.table;
        let name = |at: &usize| table.columns[*at].name.to_string();
        let mut columns = self.stamps.columns.take().unwrap_or_else(|| {
            let all = table.updated().iter();
            let stamped = all.filter_map(|at| Some((name(at), self.stamps.put.clone()?)));
            BTreeMap::from_iter(stamped)
        });
        let mut has_taken_over = false;
        for at in table.updated() {
            let held = columns.get(table.columns[*at].name.as_str());
            let is_written = row[*at] != Value::Absent && table.deletes.mark() != Some(*at);
            if is_written && !message.gives_way_to(held) {
                if !message.is(held) {
                    has_taken_over = true;
                    columns.insert(name(at), message.clone());
                }
                self.set(row, *at, row[*at].clone());
            }
        }
        self.stamps.columns = Some(columns);
        has_taken_over
    }

    /// `row` gives the key.
    fn set(&mut self, row: &Row, at: usize, value: Value) {
        if matches!(self.fate, Fate::Stored) {
            let mut values = vec![Value::Absent; row.len()];
            for at in &self.table.key {
                values[*at] = row[*at].clone();
            }
            self.fate = Fate::Edited(Edit {
                values: values.into(),
                reset: Vec::new(),
            });
        }
        match &mut self.fate {
            Fate::Added(_, values) | Fate::Replaced(values) | Fate::Edited(Edit { values, .. }) => {
                Row::make_mut(values)[at] = value
            }
            Fate::NoRow | Fate::Stored => {}
        }
    }

    /// Gives a column what a new row would get, unless that differs each time.
    fn unset(&mut self, row: &Row, at: usize) {
        match self.rules.loader.fill(at) {
            Fill::Null | Fill::Refusal => self.set(row, at, Value::Null),
            Fill::Constant => {
                self.set(row, at, Value::Absent);
                if let Fate::Edited(edit) = &mut self.fate {
                    edit.reset.push(at);
                }
            }
            Fill::Varying => {}
        }
    }
}
