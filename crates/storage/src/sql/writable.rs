//! A table that is ready for rows, with its side table if it needs one.

use std::sync::Arc;

use super::load::Loader;
use super::schema::{self, Ready};
use super::stamps::SideTable;
use super::{Connection, DbError};
use crate::table::{Deletes, Table};

#[derive(Clone)]
pub(super) struct Writable {
    pub ready: Ready,
    pub loader: Loader,
    pub side: Option<SideTable>,
}

impl Writable {
    /// Checks the table, and leaves the side table to [`Self::with_side_table`].
    pub async fn check(
        connection: &mut dyn Connection,
        table: &Arc<Table>,
        auto_create: bool,
        allow_non_durable: bool,
    ) -> Result<Self, DbError> {
        let ready = schema::prepare(connection, table, auto_create, allow_non_durable).await?;
        if table.deletes != Deletes::Never {
            ready.check_deletes()?;
        }
        Ok(Self {
            loader: Loader::new(&ready),
            ready,
            side: None,
        })
    }

    /// Creates the side table if it is needed and missing.
    pub async fn with_side_table(
        mut self,
        connection: &mut dyn Connection,
        allow_non_durable: bool,
    ) -> Result<Self, DbError> {
        let table = &self.ready.table;
        if table.needs_side_table() {
            self.side = Some(SideTable::prepare(connection, table, allow_non_durable).await?);
        }
        Ok(self)
    }

    /// Whether the database still describes both tables as it did.
    pub async fn is_current(&self, connection: &mut dyn Connection) -> Result<bool, DbError> {
        let own = (&self.ready.table, &self.ready.description);
        let side = self.side.as_ref().map(|it| (&it.table, &it.description));
        for (table, known) in [Some(own), side].into_iter().flatten() {
            if connection.describe(&table.name).await?.as_ref() != Some(&**known) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs statements that need the rights of a write and touch no row, and rolls them back.
    pub async fn try_rights(&self, connection: &mut dyn Connection) -> Result<(), DbError> {
        let dialect = connection.dialect();
        let delete = |table: &Table| {
            let name = dialect.table_name(&table.name);
            format!("DELETE FROM {name} WHERE 1 = 0")
        };
        let table = &self.ready.table;
        let mut probes = connection.probes(table);
        if table.deletes == Deletes::Remove {
            probes.push(delete(table));
        }
        if let Some(side) = &self.side {
            probes.extend(connection.probes(&side.table));
            probes.push(delete(&side.table));
        }
        connection.begin().await?;
        for probe in probes {
            connection.execute(&probe).await?;
        }
        connection.rollback().await
    }
}
