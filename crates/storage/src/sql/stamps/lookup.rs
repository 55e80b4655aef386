//! Finds what the side table and the table itself have for some keys.

use std::ops::ControlFlow;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::side_table::SideTable;
use super::state::{KeyStamps, MessageStamp};
use crate::sql::{Connection, DbError, find_typed};
use crate::table::fields::Value;
use crate::table::{Row, Table};

pub(in crate::sql) struct FoundKey {
    pub(super) row_key: String,
    /// The positions of the rows that have this key, in their order.
    pub rows: SmallVec<[usize; 2]>,
    pub stamps: KeyStamps,
    /// The side table has a row for it.
    pub(super) is_stamped: bool,
    pub has_row: bool,
}

fn find_mut<'a>(keys: &'a mut [FoundKey], row_key: &str) -> Option<&'a mut FoundKey> {
    let found = keys.binary_search_by(|key| key.row_key.as_str().cmp(row_key));
    keys.get_mut(found.ok()?)
}

impl FoundKey {
    /// Takes note of its row, with the stamp that the row itself has, if any.
    pub fn meet_row(&mut self, table: &Table, own: Option<MessageStamp>) {
        self.has_row = true;
        // It was written before there was a side table, or by a sink that needs none.
        let is_exact = self.stamps.put.is_none() || !table.updated().is_empty();
        if let Some(own) = own.filter(|own| is_exact && !own.is(self.stamps.put.as_ref())) {
            (self.stamps.put, self.stamps.columns) = (Some(own), None);
        }
    }
}

impl SideTable {
    /// The keys of rows, each given with its position, as if neither table had them. They are
    /// sorted, so that workers lock them in one order.
    pub fn keys_of<'a>(&self, rows: impl Iterator<Item = (usize, &'a Row)>) -> Vec<FoundKey> {
        let mut spelt = Vec::from_iter(rows.map(|(at, row)| (self.row_keys.of_row(row), at)));
        spelt.sort_unstable();
        let mut keys = Vec::<FoundKey>::with_capacity(spelt.len());
        for (row_key, at) in spelt {
            match keys.last_mut() {
                Some(last) if last.row_key == row_key => last.rows.push(at),
                _ => keys.push(FoundKey {
                    row_key,
                    rows: smallvec![at],
                    stamps: KeyStamps::default(),
                    is_stamped: false,
                    has_row: false,
                }),
            }
        }
        keys
    }

    pub async fn read_stamps(
        &self,
        connection: &mut dyn Connection,
        keys: &mut [FoundKey],
    ) -> Result<(), DbError> {
        let sought = Vec::from_iter(keys.iter().map(|key| key.row_key.as_str()));
        let found = self.find(connection, sought.into_iter()).await?;
        for row in found {
            if let Some(key) = row[0].as_str().and_then(|it| find_mut(keys, it)) {
                key.stamps = KeyStamps::read(&row).ok_or_else(|| self.damaged())?;
                key.is_stamped = true;
            }
        }
        Ok(())
    }

    /// Looks in `table` for `sought`, which has a row for each key that is not known to have one. A
    /// put whose row is gone is forgotten, so that a replay stores it again.
    pub(super) async fn read_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Arc<Table>,
        sought: &[Row],
        keys: &mut [FoundKey],
    ) -> Result<(), DbError> {
        if sought.is_empty() {
            return Ok(());
        }
        let mut row = vec![Value::Absent; table.columns.len()];
        for mut found in find_typed(connection, table, &table.identity(), sought).await? {
            let own = MessageStamp::read(&found.split_off(table.key.len()));
            for (at, value) in table.key.iter().zip(found) {
                row[*at] = value;
            }
            if let Some(key) = find_mut(keys, &self.row_keys.of_row(&row)) {
                key.meet_row(table, own);
            }
        }
        for key in keys.iter_mut().filter(|key| !key.has_row) {
            key.stamps.forget_puts();
        }
        Ok(())
    }

    /// Shows `visit` the stamps of each key that has had a put.
    pub async fn each_key(
        &self,
        connection: &mut dyn Connection,
        visit: &mut (dyn FnMut(Result<KeyStamps, DbError>) + Send),
    ) -> Result<(), DbError> {
        let query = self.select_under(connection, &self.row_keys.prefix);
        let mut each = |row: Vec<Value>| {
            match KeyStamps::read(&row) {
                Some(stamps) if stamps.put.is_none() => {}
                read => visit(read.ok_or_else(|| self.damaged())),
            }
            ControlFlow::Continue(())
        };
        connection.query(&query, &[], &mut each).await
    }
}
