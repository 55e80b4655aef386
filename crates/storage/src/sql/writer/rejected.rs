//! Recognises a message that today's config rejects, but that the table holds already.

use std::collections::HashMap;
use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::Outcome;

use super::SqlSink;
use crate::sql::plan::{Entry, Verdict, plan};
use crate::sql::share::Share;
use crate::sql::{Connection, DbError, OnConflict, Table};
use crate::table::fields::Value;

impl SqlSink {
    /// One share for each table in which a rejected record is to be sought.
    pub(super) fn rejected_shares(
        &self,
        batch: &[Arc<Record>],
        outcomes: &[Option<Outcome>],
    ) -> Vec<Share> {
        let tables = self.layout.tables();
        let mut shares = Vec::from_iter((0..tables.len()).map(|at| Share::new(at, Vec::new())));
        for (position, (record, outcome)) in batch.iter().zip(outcomes).enumerate() {
            if let Some(Outcome::Rejected(_)) = outcome
                && let Some(row) = self.layout.row_to_find(record)
                && let table = self.layout.table_of(record)
                && tables[table].key.iter().all(|at| row[*at] != Value::Null)
            {
                shares[table].entries.push(Entry {
                    position,
                    row,
                    lacks_body: false,
                    stream_created_ns: record.origin.stream_created_ns,
                });
            }
        }
        shares.retain(|share| !share.entries.is_empty());
        shares
    }

    /// Makes duplicates of those that it finds. If it cannot look, they stay rejected, which loses
    /// nothing.
    pub(super) async fn recognise(&self, shares: &[Share], outcomes: &mut [Option<Outcome>]) {
        for share in shares {
            let Ok(mut lease) = self.pool.lease().await else {
                return;
            };
            let found = self.find_stored(&mut *lease.connection, share).await;
            lease.end(found.is_ok()).await;
            for position in found.unwrap_or_default() {
                outcomes[position] = Some(Outcome::Duplicate);
            }
        }
    }

    /// The positions in the batch of the very messages that the table holds.
    async fn find_stored(
        &self,
        connection: &mut dyn Connection,
        share: &Share,
    ) -> Result<Vec<usize>, DbError> {
        let ready = self.ready(connection, share.index).await?;
        connection.begin().await?;
        (connection.hold_definition(&ready.table, &ready.description)).await?;
        let found = connection.find(&ready.table, &share.rows()).await?;
        connection.rollback().await?;
        let table = Table {
            // In this mode no other message's row makes one a duplicate.
            on_conflict: OnConflict::Refuse,
            ..Table::clone(&ready.table)
        };
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for row in table.restored(found) {
            let key = Vec::from_iter(row.iter().take(table.key.len()).cloned());
            by_key.entry(key).or_default().push(row);
        }
        // Each is planned alone, or a second copy would pass for a duplicate of the unstored first.
        let is_stored = |entry: &&Entry| {
            let key = Vec::from_iter(table.key.iter().map(|at| entry.row[*at].clone()));
            let stored = by_key.get(&key).map_or(&[][..], Vec::as_slice);
            plan(&table, std::slice::from_ref(*entry), stored, true).verdicts == [Verdict::Known]
        };
        let stored = share.entries.iter().filter(is_stored);
        Ok(stored.map(|entry| entry.position).collect())
    }
}
