//! A truncate, which is a delete of every key. The side table's head stands for all its tombstones.

use nats_sink_model::record::Record;

use super::keyed::{Key, Rules};
use super::side_table::{SideTable, finds_any};
use super::state::{Head, MessageStamp};
use crate::sql::load::Loader;
use crate::sql::plan::{Plan, Verdict};
use crate::sql::schema::Ready;
use crate::sql::{Connection, DbError};
use crate::table::fields::Value;
use crate::table::{Deletes, Row, Table};

/// Where each row must be judged by itself, so many keys are read at once. A page is large, because
/// its query passes over the rows of those before it.
const PAGE_KEYS: usize = 500_000;
/// So many rows are judged at once.
const STEP_ROWS: usize = 5000;
/// Times that differ by less may be those of one message.
const ROUNDING_NS: i64 = 2000;

/// `head` must be locked, so that no other worker adds a row meanwhile.
pub(in crate::sql) async fn truncate(
    connection: &mut dyn Connection,
    ready: &Ready,
    loader: &Loader,
    side: &SideTable,
    head: &mut Head,
    record: &Record,
) -> Result<Verdict, DbError> {
    let message = MessageStamp::of(record);
    if message.gives_way_to(head.truncated.as_ref()) {
        return Ok(Verdict::Known);
    }
    let truncate = Truncate {
        rules: Rules {
            ready,
            loader,
            truncated: None,
        },
        side,
        is_repeat: message.is(head.truncated.as_ref()),
        message: &message,
    };
    let has_changed = truncate.run(connection).await?;
    let verdict = match (has_changed, truncate.is_repeat) {
        (true, _) => Verdict::Deletes,
        (false, true) => Verdict::Known,
        (false, false) => Verdict::Remembered,
    };
    head.truncated = Some(message);
    side.write_head(connection, head).await?;
    Ok(verdict)
}

struct Truncate<'a> {
    rules: Rules<'a>,
    side: &'a SideTable,
    message: &'a MessageStamp,
    is_repeat: bool,
}

impl Truncate<'_> {
    /// True if it changed a row.
    async fn run(&self, connection: &mut dyn Connection) -> Result<bool, DbError> {
        let (dialect, table) = (connection.dialect(), &self.rules.ready.table);
        let name = dialect.table_name(&table.name);
        if !finds_any(connection, &name).await? {
            return Ok(false);
        }
        if table.deletes != Deletes::Remove || self.may_be_late(connection).await? {
            return self.judge_each_row(connection).await;
        }
        // `TRUNCATE` would need another right, and commits the transaction in some databases.
        connection.execute(&format!("DELETE FROM {name}")).await?;
        if finds_any(connection, &name).await? {
            let problem = format_args!("a trigger or a policy of {} kept a row", table.name);
            return Err(DbError::suspect(problem));
        }
        let keys = self.side.rows_under(connection, &self.side.row_keys.prefix);
        let sequence = dialect.name(&self.side.table, 2);
        let forget = format!("DELETE FROM {keys} AND {sequence} IS NOT NULL");
        connection.execute(&forget).await?;
        Ok(true)
    }

    /// False only if every put is older by its sequence and by its time.
    async fn may_be_late(&self, connection: &mut dyn Connection) -> Result<bool, DbError> {
        let (dialect, table) = (connection.dialect(), &self.rules.ready.table);
        let sequence = self.message.sequence;
        let time_ns = self.message.time_ns.unwrap_or_default() - ROUNDING_NS;
        let newer = |table: &Table, sequence_at, time_at| {
            format!(
                "{} WHERE {} >= {sequence} OR {} >= {time_ns}",
                dialect.table_name(&table.name),
                dialect.name(table, sequence_at),
                dialect.name(table, time_at)
            )
        };
        if finds_any(connection, &newer(&self.side.table, 2, 3)).await? {
            return Ok(true);
        }
        match table.stamp() {
            Some(own) => finds_any(connection, &newer(table, own.sequence, own.time_ns)).await,
            None => Ok(false),
        }
    }

    async fn judge_each_row(&self, connection: &mut dyn Connection) -> Result<bool, DbError> {
        let (mut kept, mut has_changed) = (0, false);
        loop {
            let page = self.page(connection, kept).await?;
            kept += page.len();
            for keys in page.chunks(STEP_ROWS) {
                let (plan, is_change) = self.plan(connection, keys).await?;
                let (side, loader) = (self.side, self.rules.loader);
                side.write(connection, &plan.new_stamps, &plan.changed_stamps)
                    .await?;
                loader.delete(connection, &plan.deletes).await?;
                loader.edit(connection, &plan.edits).await?;
                kept -= plan.deletes.len();
                has_changed |= is_change;
            }
            if page.len() < PAGE_KEYS {
                return Ok(has_changed);
            }
        }
    }

    /// What becomes of the rows that have these keys, and whether that changes any.
    async fn plan(
        &self,
        connection: &mut dyn Connection,
        keys: &[Vec<Value>],
    ) -> Result<(Plan, bool), DbError> {
        let (table, side) = (&self.rules.ready.table, self.side);
        let widen = |key: &Vec<Value>| {
            let mut row = vec![Value::Absent; table.columns.len()];
            for (at, value) in table.key.iter().zip(key) {
                row[*at] = value.clone();
            }
            Row::from(row)
        };
        let rows = Vec::from_iter(keys.iter().map(widen).filter(|row| table.has_key_in(row)));
        let mut keys = side.keys_of(rows.iter().enumerate());
        side.read_stamps(connection, &mut keys).await?;
        side.read_rows(connection, table, &rows, &mut keys).await?;
        let (mut plan, mut has_changed) = (Plan::default(), false);
        for found in &keys {
            let mut key = Key::new(self.rules, found);
            has_changed |= key.remove_older(self.message, &rows[found.rows[0]], self.is_repeat);
            key.finish(&mut plan);
        }
        Ok((plan, has_changed))
    }

    /// The values of the keys that follow the `skipped` ones.
    async fn page(
        &self,
        connection: &mut dyn Connection,
        skipped: usize,
    ) -> Result<Vec<Vec<Value>>, DbError> {
        let (dialect, table) = (connection.dialect(), &self.rules.ready.table);
        let description = &self.rules.ready.description;
        let select = |at: &usize| Ok(dialect.select(description.column_at(table, *at)?));
        let selected: Result<Vec<_>, DbError> = table.key.iter().map(select).collect();
        let query = format!(
            "SELECT {} FROM {} ORDER BY {} {}",
            selected?.join(", "),
            dialect.table_name(&table.name),
            dialect.names(table, &table.key),
            dialect.page(skipped, PAGE_KEYS)
        );
        let keys = connection.rows(&query, &[]).await?;
        description.respelt(table, &table.key, keys)
    }
}
