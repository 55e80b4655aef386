//! Inserts that store no row twice.
//!
//! Each insert drops, on the server, those of its rows that the table has. All inserts into a table
//! have one query id, and a server runs only one query with an id at a time. So no insert comes
//! between another's look and its write, whoever sent it and however late it begins.

use std::collections::BTreeMap;
use std::sync::Arc;

use nats_sink_storage::sql::{DbError, Description, Dialect, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Stamp, Table};

use super::dialect::ClickhouseDialect;
use super::lookup::{Places, stamp_of, structure, type_at};
use super::row_binary;
use super::types::Type;

/// How a column gets its default in a row that lacks its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Defaulting {
    Never,
    /// It takes no null, so the server reads one as that wish. The rows stay in one insert.
    ByNull,
    /// Such rows go in an insert without the column.
    ByOmission,
}

struct Sent {
    own: Type,
    defaulting: Defaulting,
}

/// The rows that one table is to get.
pub(super) struct Batch {
    pub table: Arc<Table>,
    pub found: Arc<Description>,
    stamp: Stamp,
    deletion_flag: Option<usize>,
    /// One for each column.
    columns: Vec<Sent>,
    /// By the positions of the columns that they leave out.
    groups: BTreeMap<Vec<usize>, Group>,
}

#[derive(Default)]
struct Group {
    rows: Vec<u8>,
    places: Places,
}

/// The rows of a batch that go in one insert.
pub(super) struct Part {
    /// What follows the table's name.
    pub clauses: String,
    pub rows: Vec<u8>,
    pub places: Places,
}

impl Batch {
    pub fn new(table: &Arc<Table>, found: Arc<Description>) -> Result<Self, DbError> {
        let identity = table.identity();
        let sent = |at: usize| {
            let (own, stored) = (type_at(table, &found, at)?, found.column_at(table, at)?);
            let defaulting = match own {
                _ if !stored.has_default || identity.contains(&at) => Defaulting::Never,
                Type::Scalar(..) => Defaulting::ByNull,
                _ => Defaulting::ByOmission,
            };
            Ok(Sent { own, defaulting })
        };
        Ok(Self {
            columns: (0..table.columns.len())
                .map(sent)
                .collect::<Result<_, DbError>>()?,
            stamp: stamp_of(table)?,
            deletion_flag: table.deletion_flag(),
            table: Arc::clone(table),
            found,
            groups: BTreeMap::new(),
        })
    }

    /// After an error the batch must not be sent.
    pub fn add(&mut self, row: &Row) -> Result<(), DbError> {
        let is_delete = self
            .deletion_flag
            .is_some_and(|at| row[at] == Value::Boolean(true));
        let is_absent = |at: usize| matches!(row[at], Value::Absent);
        let is_omitted =
            |at: &usize| self.columns[*at].defaulting == Defaulting::ByOmission && is_absent(*at);
        let omitted = Vec::from_iter((0..row.len()).filter(is_omitted));
        let group = self.groups.entry(omitted).or_default();
        group.places.add(self.stamp, row);
        let out = &mut group.rows;
        for (at, Sent { own, defaulting }) in self.columns.iter().enumerate() {
            match (defaulting, is_absent(at)) {
                (Defaulting::ByOmission, true) => {}
                (Defaulting::ByNull, true) => out.push(1),
                (Defaulting::Never, true) if is_delete => row_binary::write_zero(own, out),
                _ => {
                    if *defaulting == Defaulting::ByNull {
                        out.push(0);
                    }
                    row_binary::write(own, &row[at], out).map_err(|problem| {
                        DbError::refused(problem, &self.table, Some(&self.table.columns[at].name))
                    })?;
                }
            }
        }
        Ok(())
    }

    pub fn take_inserts(&mut self) -> Result<Vec<Part>, DbError> {
        let groups = std::mem::take(&mut self.groups).into_iter();
        let insert = |(omitted, Group { rows, places }): (Vec<usize>, Group)| {
            Ok(Part {
                clauses: self.clauses(&omitted, &places)?,
                rows,
                places,
            })
        };
        groups.map(insert).collect()
    }

    fn clauses(&self, omitted: &[usize], places: &Places) -> Result<String, DbError> {
        let (dialect, table) = (ClickhouseDialect, &*self.table);
        let sent = Vec::from_iter((0..self.columns.len()).filter(|at| !omitted.contains(at)));
        let types = Vec::from_iter(sent.iter().map(|at| match &self.columns[*at] {
            it if it.defaulting == Defaulting::ByNull => Type::Nullable(it.own.clone().into()),
            it => it.own.clone(),
        }));
        let (identity, mut ours, mut stored) = (table.identity(), Vec::new(), Vec::new());
        for (index, at) in sent
            .iter()
            .enumerate()
            .filter(|(_, at)| identity.contains(*at))
        {
            ours.push(format!("c{index}"));
            stored.push(dialect.select(self.found.column_at(table, *at)?));
        }
        Ok(format!(
            "({}) SELECT {} FROM input({}) WHERE ({}) NOT IN (SELECT {} FROM {} WHERE {})",
            dialect.names(table, &sent),
            join(0..sent.len(), ", ", |index| format!("c{index}")),
            structure(&types),
            ours.join(", "),
            stored.join(", "),
            dialect.table_name(&table.name),
            places.condition(table, self.stamp)
        ))
    }
}
