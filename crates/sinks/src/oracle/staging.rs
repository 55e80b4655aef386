//! The table through which rows go when `staging` is on.

use std::sync::Arc;

use nats_sink_storage::sql::{Dialect, join};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Role, Row, Table, TableName};

use super::dialect::TEXT_KEY_CHARS;
use super::{OracleDialect, StagingCleanup, StagingConfig};

#[derive(Clone)]
pub(super) struct Staging {
    /// The batch's id, and then each column that a target has.
    pub table: Arc<Table>,
    targets: Vec<TableName>,
    cleanup: StagingCleanup,
}

impl Staging {
    /// `None` when staging is off.
    pub fn new(config: &StagingConfig, targets: &[Arc<Table>]) -> Option<Self> {
        let (names, first) = (config.target()?, targets.first()?);
        let mut columns = Vec::<Column>::new();
        for target in targets {
            for column in &target.columns {
                let known = columns
                    .iter()
                    .position(|it| it.name.same_column(&column.name));
                let at = known.unwrap_or(columns.len());
                columns.extend(known.is_none().then(|| column.clone()));
                // A row may leave a field to its default, and another target may not have it.
                columns[at].not_null &= !column.is_field();
                if target.is_in_key(column) {
                    // A CLOB cannot be joined on.
                    columns[at].max_chars.get_or_insert(TEXT_KEY_CHARS);
                }
            }
        }
        let batch_id = Column {
            not_null: true,
            max_chars: Some(64),
            ..Column::new(names.batch_id_column, FieldType::Text, Role::Bookkeeping)
        };
        columns.insert(0, batch_id);
        let table = Table {
            inserted_at: first.inserted_at.clone(),
            ..Table::new(names.name, columns)
        };
        Some(Self {
            table: Arc::new(table),
            targets: targets.iter().flat_map(|it| it.name.spellings()).collect(),
            cleanup: config.cleanup,
        })
    }

    /// The staging table with the batch's id and the columns of `target`, in their order. `None` for
    /// a table of the sink's own, and for rows that have nothing to stage.
    pub fn table_for(&self, target: &Table) -> Option<Table> {
        if !self.targets.contains(&target.name) || target.columns.is_empty() {
            return None;
        }
        let staged = |column: &Column| {
            let at = self.table.position(column.name.as_str())?;
            Some(self.table.columns[at].clone())
        };
        let columns = self.table.columns[..1].iter().chain(&target.columns);
        let columns = columns.map(staged).collect::<Option<_>>()?;
        Some(Table::new(self.table.name.clone(), columns))
    }

    /// The staged columns, under the names that they have in `target`.
    fn selected(&self, dialect: &OracleDialect, target: &Table) -> String {
        join(&target.columns, ", ", |column| {
            let name = dialect.quote(&column.name);
            let at = self.table.position(column.name.as_str());
            match at.map(|at| dialect.name(&self.table, at)) {
                Some(staged) if staged != name => format!("{staged} {name}"),
                _ => name,
            }
        })
    }

    /// A new batch id, and the rows under it.
    pub fn label(rows: &[Row]) -> (Value, Vec<Row>) {
        let id = Value::from(format!("{:032x}", fastrand::u128(..)));
        let label = |row: &Row| [&id].into_iter().chain(row.iter()).cloned().collect();
        let rows = rows.iter().map(label).collect();
        (id, rows)
    }

    /// The end of a statement that takes the batch's id.
    fn batch(&self, dialect: &OracleDialect) -> String {
        let name = dialect.table_name(&self.table.name);
        format!("FROM {name} WHERE {} = :1", dialect.name(&self.table, 0))
    }

    /// Unlike a merge it fails on a key that exists, which the writer must know of.
    pub fn insert(&self, dialect: &OracleDialect, target: &Table) -> String {
        let (name, columns) = (dialect.table_name(&target.name), dialect.all_names(target));
        let (selected, batch) = (self.selected(dialect, target), self.batch(dialect));
        format!("INSERT INTO {name} ({columns}) SELECT {selected} {batch}")
    }

    pub fn merge(&self, dialect: &OracleDialect, target: &Table) -> String {
        let (name, columns) = (dialect.table_name(&target.name), dialect.all_names(target));
        let pair = |at: &usize| format!("target.{0} = source.{0}", dialect.name(target, *at));
        let source = |column: &Column| format!("source.{}", dialect.quote(&column.name));
        format!(
            "MERGE INTO {name} target USING (SELECT {} {}) source ON ({}) \
             WHEN MATCHED THEN UPDATE SET {} WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({})",
            self.selected(dialect, target),
            self.batch(dialect),
            join(&target.key, " AND ", pair),
            dialect.set_list(target, target.updated().iter().map(pair).collect()),
            join(&target.columns, ", ", source)
        )
    }

    fn deletes(&self) -> bool {
        self.cleanup == StagingCleanup::DeleteOnSuccess
    }

    pub fn delete(&self, dialect: &OracleDialect) -> Option<String> {
        self.deletes()
            .then(|| format!("DELETE {}", self.batch(dialect)))
    }

    pub fn probes(&self, dialect: &OracleDialect) -> Vec<String> {
        let name = dialect.table_name(&self.table.name);
        let mut probes = dialect.probes(&self.table);
        if self.deletes() {
            probes.push(format!("DELETE FROM {name} WHERE 1 = 0"));
        }
        probes
    }
}
