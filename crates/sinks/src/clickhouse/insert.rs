//! Inserts that store no row twice.
//!
//! Each insert drops, on the server, those of its rows that the table has. All inserts into a table
//! have one query id, and a server runs only one query with an id at a time. So no insert comes
//! between another's look and its write, whoever sent it and however late it begins.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use nats_sink_storage::sql::{DbError, Description, Dialect, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Stamp, Table};

use super::client::{BLOCK_BYTES, Blocks};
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
    /// Each row is encoded here to see that it can be, and again as it is sent. So the batch is
    /// never in memory twice.
    trial: Vec<u8>,
}

#[derive(Default)]
struct Group {
    rows: Vec<Row>,
    places: Places,
}

/// The rows of a batch that go in one insert.
pub(super) struct Part<'a> {
    /// What follows the table's name.
    pub clauses: String,
    batch: &'a Batch,
    group: &'a Group,
}

impl Part<'_> {
    pub fn places(&self) -> &Places {
        &self.group.places
    }
}

impl Blocks for Part<'_> {
    fn blocks(&self) -> Box<dyn Iterator<Item = Bytes> + Send + '_> {
        let mut rows = self.group.rows.iter();
        Box::new(std::iter::from_fn(move || {
            let mut block = Vec::new();
            while block.len() < BLOCK_BYTES
                && let Some(row) = rows.next()
            {
                let encoded = self.batch.encode(row, &mut block);
                encoded.expect("it was encoded when it was added");
            }
            (!block.is_empty()).then(|| block.into())
        }))
    }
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
            trial: Vec::new(),
        })
    }

    pub fn add(&mut self, row: &Row) -> Result<(), DbError> {
        let mut trial = std::mem::take(&mut self.trial);
        trial.clear();
        self.encode(row, &mut trial)?;
        self.trial = trial;
        let is_omitted = |at: &usize| {
            self.columns[*at].defaulting == Defaulting::ByOmission
                && matches!(row[*at], Value::Absent)
        };
        let omitted = Vec::from_iter((0..row.len()).filter(is_omitted));
        let group = self.groups.entry(omitted).or_default();
        group.places.add(self.stamp, row);
        group.rows.push(Arc::clone(row));
        Ok(())
    }

    fn encode(&self, row: &[Value], out: &mut Vec<u8>) -> Result<(), DbError> {
        let is_delete = self
            .deletion_flag
            .is_some_and(|at| row[at] == Value::Boolean(true));
        for (at, Sent { own, defaulting }) in self.columns.iter().enumerate() {
            match (defaulting, matches!(row[at], Value::Absent)) {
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

    pub fn inserts(&self) -> Result<Vec<Part<'_>>, DbError> {
        let mut parts = Vec::new();
        for (omitted, group) in &self.groups {
            parts.push(Part {
                clauses: self.clauses(omitted, &group.places)?,
                batch: self,
                group,
            });
        }
        Ok(parts)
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
