//! What a projection has assumed of the tables whose columns it follows.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::sql::{Connection, DbError, Description, StoredColumn, locate};
use crate::table::Table;

/// A row for other columns than the table has would leave values out. So once the columns differ,
/// the writer takes no more rows, and must give way to one with a new projection.
#[derive(Default)]
pub(in crate::sql) struct Basis {
    /// By the position of the table. `None` where nothing is assumed.
    tables: Vec<Option<Assumed>>,
    is_outdated: AtomicBool,
}

#[derive(Clone)]
pub(in crate::sql) struct Assumed {
    /// `None` if there is no such table.
    pub columns: Option<Vec<StoredColumn>>,
    /// The first message will create it.
    pub is_awaited: bool,
    /// Why it can take no row as it is.
    pub obstacle: Option<DbError>,
}

impl Basis {
    pub fn new(tables: Vec<Option<Assumed>>) -> Self {
        Self {
            tables,
            is_outdated: AtomicBool::new(false),
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }

    pub fn outdate(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    fn of(&self, index: usize) -> Option<&Assumed> {
        self.tables.get(index)?.as_ref()
    }

    pub(super) fn is_awaited(&self, index: usize) -> bool {
        self.of(index).is_some_and(|it| it.is_awaited)
    }

    /// Fails if the table is there, and can take no row.
    pub(super) fn refuse_obstacle(&self, index: usize) -> Result<(), DbError> {
        let assumed = self.of(index).filter(|it| !it.is_awaited);
        assumed
            .and_then(|it| it.obstacle.clone())
            .map_or(Ok(()), Err)
    }

    /// Comes before a check that may create what is missing, and so bring a dropped column back.
    pub(super) async fn confirm(
        &self,
        connection: &mut dyn Connection,
        index: usize,
        table: &Table,
    ) -> Result<(), DbError> {
        let Some(assumed) = self.of(index) else {
            return Ok(());
        };
        let found = locate(connection, &table.name).await;
        let found = found.map_err(DbError::blaming_no_record)?;
        self.compare(index, table, found.as_ref().map(|(_, it)| it))?;
        assumed.obstacle.clone().map_or(Ok(()), Err)
    }

    pub(super) fn compare(
        &self,
        index: usize,
        table: &Table,
        found: Option<&Description>,
    ) -> Result<(), DbError> {
        let columns = found.map(|it| &it.columns);
        if self
            .of(index)
            .is_none_or(|it| it.columns.as_ref() == columns)
        {
            return Ok(());
        }
        self.outdate();
        Err(DbError::changed(table))
    }
}
