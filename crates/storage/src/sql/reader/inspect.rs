//! Looks up the rows that messages give, for a table whose rows cannot be compared with themselves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::agrees;
use crate::read_back::Holding;
use crate::sql::plan::PendingRow;
use crate::sql::schema::Ready;
use crate::sql::stamps::keyless::{self, Blocks};
use crate::sql::stamps::{FoundKey, Head, KeyStamps, MessageStamp, SideTable};
use crate::sql::{Connection, DbError};
use crate::table::fields::Value;
use crate::table::{Change, Deletes, KeyRule, OnConflict, Table};

/// What the side table said at one moment.
struct Stamps {
    head: Head,
    keys: Vec<FoundKey>,
}

pub(super) struct Inspection<'a> {
    pub ready: &'a Ready,
    /// The positions of the columns whose values depend on nothing but the message.
    pub compared: Vec<usize>,
}

impl Inspection<'_> {
    /// One holding for each row.
    pub async fn run(
        &self,
        connection: &mut dyn Connection,
        rows: &[PendingRow<'_>],
    ) -> Result<Vec<Holding>, DbError> {
        let table = &self.ready.table;
        let side = SideTable::for_reading(table);
        let has_side = table.needs_side_table() && side.exists(connection).await?;
        if !table.key.is_empty() {
            return self.with_key(connection, &side, has_side, rows).await;
        }
        let mut blocks = Blocks::default();
        if has_side {
            let head = side.head(connection).await?.unwrap_or_default();
            if !keyless::is_emptied(connection, table, &head).await? {
                blocks = Blocks::read(connection, &side, rows).await?;
            }
        }
        let judge = |row: &PendingRow<'_>| {
            if blocks.hold(&row.record.origin) {
                Holding::Recorded
            } else {
                Holding::Missing
            }
        };
        Ok(rows.iter().map(judge).collect())
    }

    async fn stamps(
        &self,
        connection: &mut dyn Connection,
        side: &SideTable,
        has_side: bool,
        rows: &[PendingRow<'_>],
    ) -> Result<Stamps, DbError> {
        let keyed = rows.iter().map(|row| &row.values).enumerate();
        let mut stamps = Stamps {
            head: Head::default(),
            keys: side.keys_of(keyed.filter(|(at, _)| rows[*at].change != Change::Truncate)),
        };
        if has_side {
            stamps.head = side.head(connection).await?.unwrap_or_default();
            side.read_stamps(connection, &mut stamps.keys).await?;
        }
        Ok(stamps)
    }

    /// It locks nothing. The stamps are read before and after the rows, which shows whether a
    /// running worker has changed a row meanwhile.
    async fn with_key(
        &self,
        connection: &mut dyn Connection,
        side: &SideTable,
        has_side: bool,
        rows: &[PendingRow<'_>],
    ) -> Result<Vec<Holding>, DbError> {
        let table = &self.ready.table;
        let before = self.stamps(connection, side, has_side, rows).await?;
        let stored = self.rows(connection, rows).await?;
        let after = self.stamps(connection, side, has_side, rows).await?;
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for row in &stored {
            by_key.entry(table.key_of(row)).or_default().push(&row[..]);
        }
        let truncated = after.head.truncated.as_ref();
        let of_truncate = |row: &PendingRow<'_>| {
            if MessageStamp::of(row.record).is_newer_than(truncated) {
                Holding::Missing
            } else {
                Holding::Matches
            }
        };
        let mut holdings = Vec::from_iter(rows.iter().map(of_truncate));
        for (earlier, mut key) in before.keys.into_iter().zip(after.keys) {
            let is_steady = earlier.stamps == key.stamps && before.head == after.head;
            let candidates = by_key.get(&table.key_of(&rows[key.rows[0]].values));
            let mut judged = HashSet::new();
            for at in earlier.rows.iter().rev().copied() {
                let (row, message) = (&rows[at], MessageStamp::of(rows[at].record));
                // Only a table without a constraint has several.
                let mut candidates = candidates.into_iter().flatten().copied();
                let mut of_message = candidates.clone();
                let own = of_message.find(|it| message.is(self.own_stamp(it).as_ref()));
                let stored = own.or(candidates.next());
                key.stamps.clone_from(&earlier.stamps);
                if let Some(stored) = stored {
                    key.meet_row(table, self.own_stamp(stored));
                }
                // Of a message's changes to one key, the last counts.
                holdings[at] = if is_steady && judged.insert(row.position) {
                    self.judge(row, &key.stamps, truncated, stored)
                } else {
                    Holding::Superseded
                };
            }
        }
        Ok(holdings)
    }

    /// The stored rows that have these keys, without the values that are not compared.
    async fn rows(
        &self,
        connection: &mut dyn Connection,
        rows: &[PendingRow<'_>],
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let unlocked = Arc::new(Table {
            key_rule: KeyRule::WriteOrder,
            ..Table::clone(&self.ready.table)
        });
        let mut columns = [unlocked.identity(), self.compared.clone()].concat();
        columns.sort_unstable();
        columns.dedup();
        let fits = |row: &&PendingRow<'_>| {
            let (key, rows) = (unlocked.key.clone(), std::slice::from_ref(&row.values));
            let fitted = self.ready.description.fitted(&unlocked, key, rows);
            unlocked.has_key_in(&row.values) && fitted.is_ok()
        };
        let sought = Vec::from_iter(rows.iter().filter(fits).map(|row| row.values.clone()));
        if sought.is_empty() {
            return Ok(Vec::new());
        }
        let widen = |found: Vec<Value>| {
            let mut row = vec![Value::Absent; unlocked.columns.len()];
            for (at, value) in columns.iter().zip(found) {
                row[*at] = value;
            }
            row
        };
        let (mut found, mut parts) = (Vec::new(), vec![&sought[..]]);
        while let Some(part) = parts.pop() {
            match connection.find(&unlocked, &columns, part).await {
                Ok(rows) => found.extend(rows),
                Err(error) if !error.is_refusal() => return Err(error),
                // No row has a key that the database refuses, such as a stranger to an enum.
                Err(_) if part.len() == 1 => {}
                Err(_) => parts.extend(part.chunks(part.len().div_ceil(2))),
            }
        }
        Ok(found.into_iter().map(widen).collect())
    }

    fn own_stamp(&self, stored: &[Value]) -> Option<MessageStamp> {
        let positions = self.ready.table.stamp()?.positions();
        MessageStamp::read(&positions.map(|at| stored[at].clone()))
    }

    fn judge(
        &self,
        row: &PendingRow<'_>,
        stamps: &KeyStamps,
        truncated: Option<&MessageStamp>,
        stored: Option<&[Value]>,
    ) -> Holding {
        let (table, message) = (&self.ready.table, MessageStamp::of(row.record));
        let (put, deleted) = (stamps.put.as_ref(), stamps.deleted.as_ref());
        let is_removed = message.gives_way_to(deleted) || message.gives_way_to(truncated);
        let altered = |name: &str| Holding::Altered(vec![name.to_owned()]);
        let is_row = row.change == Change::Put || self.ready.only_appends;
        match (row.change, stored) {
            (Change::Put, _) if is_removed && table.deletes == Deletes::Remove => {
                Holding::Superseded
            }
            (_, Some(stored)) if is_row => self.judge_put(row, stamps, stored),
            (_, None) if is_row => Holding::Missing,
            _ if is_removed || !message.is_newer_than(put) => Holding::Superseded,
            _ if !message.is(deleted) => Holding::Missing,
            (_, None) => Holding::Matches,
            (_, Some(stored)) => match table.deletes.mark() {
                Some(at) if stored[at] != Value::Null => Holding::Matches,
                Some(at) => altered(table.columns[at].name.as_str()),
                None => altered("having a row, which it deletes"),
            },
        }
    }

    fn judge_put(&self, row: &PendingRow<'_>, stamps: &KeyStamps, stored: &[Value]) -> Holding {
        let (table, message) = (&self.ready.table, MessageStamp::of(row.record));
        let (put, is_kept) = (stamps.put.as_ref(), table.on_conflict == OnConflict::Keep);
        let is_displaced = table.shares_keys() && (is_kept || message.gives_way_to(put));
        if !message.is(put) && !is_displaced {
            return Holding::Missing;
        }
        // A column that no update changes is that of the first message, which has no stamp.
        let has_one_message = !table.shares_keys() || (is_kept && table.deletes == Deletes::Never);
        let mut differing = Vec::new();
        for at in self.compared.iter().copied() {
            let (column, sent) = (&table.columns[at], &row.values[at]);
            let is_ours = (has_one_message || table.updated().contains(&at))
                && table.deletes.mark() != Some(at)
                && message.is(stamps.of_column(column.name.as_str()));
            let real = self.ready.description.column(&column.name);
            let is_partial = table.keeps_missing || row.change == Change::Delete;
            let is_silent = is_partial && *sent == Value::Absent;
            if is_ours
                && !is_silent
                && real.is_some_and(|it| !agrees(it, column, sent, &stored[at]))
            {
                differing.push(column.name.to_string());
            }
        }
        if !differing.is_empty() {
            Holding::Altered(differing)
        } else if message.is(put) {
            Holding::Matches
        } else {
            Holding::Superseded
        }
    }
}
