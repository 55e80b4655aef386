//! Recognises a message that today's config rejects, but that the tables hold already.

use std::collections::BTreeSet;

use nats_sink_model::sink::Outcome;

use super::SqlSink;
use crate::sql::plan::Keys;
use crate::sql::transaction::Transaction;
use crate::sql::{Connection, DbError, find_typed};

impl SqlSink {
    /// Makes duplicates of the records of which it finds every row. If it cannot look, they stay
    /// rejected, which loses nothing.
    pub(super) async fn recognise(
        &self,
        sought: Transaction<'_>,
        outcomes: &mut [Option<Outcome>],
    ) {
        for mut part in sought.into_independent_parts() {
            let Ok(mut lease) = self.pool.lease().await else {
                return;
            };
            let found = self.find_stored(&mut *lease.connection, &mut part).await;
            lease.end(found.is_ok()).await;
            for position in found.unwrap_or_default() {
                outcomes[position] = Some(Outcome::Duplicate);
            }
        }
    }

    /// The positions in the batch of the very messages that the tables hold.
    async fn find_stored(
        &self,
        connection: &mut dyn Connection,
        sought: &mut Transaction<'_>,
    ) -> Result<BTreeSet<usize>, DbError> {
        let mut positions = sought.positions();
        for (index, rows) in &mut sought.tables {
            let ready = self.ready(connection, *index).await?.ready;
            rows.respell_keys(&ready);
            let (table, description) = (&ready.table, &ready.description);
            connection.begin().await?;
            connection.hold_definition(table, description).await?;
            let keyed = rows.keyed_values(table);
            let stored = find_typed(connection, table, &table.identity(), &keyed).await?;
            connection.rollback().await?;
            let keys = Keys::new(table, &stored);
            for missing in rows.rows.iter().filter(|row| !keys.hold(row)) {
                positions.remove(&missing.position);
            }
        }
        Ok(positions)
    }
}
