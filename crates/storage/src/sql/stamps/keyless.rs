//! Plans the rows of a table without a key, by the blocks of sequences in its side table.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use nats_sink_model::record::Origin;

use super::blocks::{BLOCK_SEQUENCES, Block};
use super::row_key;
use super::side_table::{SideTable, finds_any};
use super::state::{Head, read_detail, row_with, spell_detail};
use crate::sql::plan::{PendingRow, Plan, Verdict};
use crate::sql::{Connection, DbError};
use crate::table::fields::{FieldType, Value};
use crate::table::{Table, TableName};

/// No key's prefix is this, because those are hexadecimal.
const PREFIX: &str = "block";

/// A stream, and the first sequence of a block.
type Place = (Arc<str>, u64);

fn place_of(origin: &Origin) -> Place {
    let start = origin.stream_sequence - origin.stream_sequence % BLOCK_SEQUENCES;
    (Arc::clone(&origin.stream), start)
}

fn row_key_of((stream, start): &Place) -> String {
    let parts = [Value::from(&**stream), start.cast_signed().into()];
    row_key::spell(PREFIX, parts.iter())
}

/// The blocks in which some messages lie, as far as the side table has them.
#[derive(Default)]
pub(in crate::sql) struct Blocks(BTreeMap<Place, Block>);

impl Blocks {
    pub async fn read(
        connection: &mut dyn Connection,
        side: &SideTable,
        rows: &[PendingRow<'_>],
    ) -> Result<Self, DbError> {
        let mut places = Vec::from_iter(rows.iter().map(|row| place_of(&row.record.origin)));
        places.dedup();
        let mut sought = BTreeMap::from_iter(places.into_iter().map(|it| (row_key_of(&it), it)));
        let row_keys = Vec::from_iter(sought.keys().map(String::as_str));
        let found = side.find(connection, row_keys.into_iter()).await?;
        let mut blocks = Self::default();
        for row in found {
            if let Some(place) = row[0].as_str().and_then(|key| sought.remove(key)) {
                let block = read_detail(&row).ok_or_else(|| side.damaged())?;
                blocks.0.insert(place, block);
            }
        }
        Ok(blocks)
    }

    pub fn hold(&self, origin: &Origin) -> bool {
        let block = self.0.get(&place_of(origin));
        block.is_some_and(|block| block.holds(origin))
    }

    /// `clashing` are the positions of the records of which no row may be written.
    pub fn plan(&self, rows: &[PendingRow<'_>], clashing: &HashSet<usize>) -> Plan {
        let (mut plan, mut seen) = (Plan::default(), HashSet::with_capacity(rows.len()));
        let mut added = BTreeMap::<Place, (Vec<&Origin>, u64)>::new();
        for rows in rows.chunk_by(|left, right| left.position == right.position) {
            let origin = &rows[0].record.origin;
            let identity = (&*origin.stream, origin.stream_sequence, origin.timestamp());
            let verdict = if clashing.contains(&rows[0].position) {
                Verdict::Clash
            } else if self.hold(origin) || !seen.insert(identity) {
                Verdict::Known
            } else {
                let (origins, count) = added.entry(place_of(origin)).or_default();
                origins.push(origin);
                *count += rows.len() as u64;
                let values = rows.iter().map(|row| Arc::clone(&row.values));
                plan.inserts.extend(values);
                Verdict::New
            };
            plan.verdicts.extend(rows.iter().map(|_| verdict));
        }
        for (place, (origins, count)) in added {
            let (list, mut block) = match self.0.get(&place) {
                Some(block) => (&mut plan.changed_stamps, block.clone()),
                None => (&mut plan.new_stamps, Block::default()),
            };
            block.add(&origins);
            block.rows += count;
            list.push(row_with(&row_key_of(&place), spell_detail(&block)));
        }
        plan
    }
}

async fn has_rows(connection: &mut dyn Connection, table: &Table) -> Result<bool, DbError> {
    let name = connection.dialect().table_name(&table.name);
    finds_any(connection, &name).await
}

/// Whether the rows that the blocks stand for are all gone.
pub(in crate::sql) async fn is_emptied(
    connection: &mut dyn Connection,
    table: &Table,
    head: &Head,
) -> Result<bool, DbError> {
    Ok(head.shows_rows && !has_rows(connection, table).await?)
}

/// Forgets all sequences if the table was emptied, so that a replay fills it again. `head` must be
/// locked, so that no other worker has rows on their way.
pub(in crate::sql) async fn forget_if_emptied(
    connection: &mut dyn Connection,
    table: &Table,
    side: &SideTable,
    head: &mut Head,
) -> Result<(), DbError> {
    if is_emptied(connection, table, head).await? {
        let blocks = side.rows_under(connection, PREFIX);
        connection.execute(&format!("DELETE FROM {blocks}")).await?;
        head.shows_rows = false;
        side.write_head(connection, head).await?;
    }
    Ok(())
}

/// Called once rows are written.
pub(in crate::sql) async fn note_rows(
    connection: &mut dyn Connection,
    table: &Table,
    side: &SideTable,
    head: &mut Head,
) -> Result<(), DbError> {
    if !head.shows_rows && has_rows(connection, table).await? {
        head.shows_rows = true;
        side.write_head(connection, head).await?;
    }
    Ok(())
}

/// How many fewer rows the table has than were stored in it. The table is counted last, so that a
/// running worker cannot make it look short.
pub(in crate::sql) async fn count_lost(
    connection: &mut dyn Connection,
    table: &TableName,
    side: &SideTable,
) -> Result<u64, DbError> {
    if !side.head(connection).await?.is_some_and(|it| it.shows_rows) {
        return Ok(0);
    }
    let (query, mut stored) = (side.select_under(connection, PREFIX), Some(0_u64));
    let mut add = |row: Vec<Value>| {
        let block = read_detail::<Block>(&row);
        stored = stored.zip(block).map(|(sum, block)| sum + block.rows);
        ControlFlow::Continue(())
    };
    connection.query(&query, &[], &mut add).await?;
    let stored = stored.ok_or_else(|| side.damaged())?;
    let name = connection.dialect().table_name(table);
    let query = format!("SELECT count(*) FROM {name}");
    let count = connection
        .rows(&query, &[])
        .await?
        .into_iter()
        .flatten()
        .next();
    let count = count.and_then(|count| FieldType::Integer.restore(count).as_i64());
    Ok(stored.saturating_sub(count.unwrap_or_default().cast_unsigned()))
}
