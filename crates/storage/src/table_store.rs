//! A destination of `ingest` that is no SQL database with transactions, such as a file.
//!
//! A store only reads and writes rows. `ingest` judges from those that it reads which messages a
//! table has, whether their stream was re-created, and whether a replace would lose any.

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{Outcome, WriteError};

use crate::table::Projection;
use crate::table::fields::Value;

/// How a URL alone names a store.
#[derive(Clone, Copy, Debug)]
pub struct StoreUrls {
    /// In lower case, and the usual one first.
    pub schemes: &'static [&'static str],
    /// Takes the whole URL, and touches nothing. An error says what is allowed, and quotes no secret.
    pub open: fn(&str) -> Result<Arc<dyn TableStore>, Reason>,
}

pub trait TableStore: Debug + Send + Sync {
    fn facts(&self) -> StoreFacts;

    /// Touches nothing.
    fn table(&self, load: TableLoad) -> Result<Box<dyn StoreTable>, Reason>;
}

pub struct StoreFacts {
    /// Where it is, without the login. Durable consumers hold a hash of this text, so its spelling
    /// must not change.
    pub place: String,
    /// The place means something else on another machine.
    pub is_local: bool,
    /// It is one table, so the name that a load gives is not used.
    pub is_one_table: bool,
    /// It takes [`LoadMode::Merge`].
    pub merges: bool,
}

pub struct TableLoad {
    /// It has one table, and gives one put for each record. The table's key is empty for a
    /// streaming append, and matters only to a merge.
    pub projection: Arc<dyn Projection>,
    pub mode: LoadMode,
    /// It goes on until it is stopped, and so [`StoreTable::finish`] never comes.
    pub is_streaming: bool,
    /// Whether a table may be given a column that it lacks.
    pub evolves_schema: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    /// Rows are kept aside, and take the table's place at [`StoreTable::finish`].
    Replace,
    /// Each row is added.
    Append,
    /// A row takes the place of the one that has its key.
    Merge,
}

/// Which of a table's rows to read.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Positions in the projection's table. JSON comes as its text, a time as
    /// [`Value::Timestamp`], and a column that the stored table lacks as [`Value::Null`].
    pub columns: Vec<usize>,
    /// The store may leave out rows whose integer at this position is below this.
    pub at_least: Option<(usize, i64)>,
}

pub type EachStoredRow<'a> = dyn FnMut(Vec<Value>) -> ControlFlow<()> + Send + 'a;

/// The table of one load. Its calls do not overlap, but any may be dropped before it ends.
#[async_trait]
pub trait StoreTable: Send + Sync {
    /// Comes before any message is read. Fails if the store cannot be reached, or has a table that
    /// this load cannot continue.
    async fn inspect(&self) -> Result<(), Reason>;

    /// Reads the table in any order, and never what a replace has kept aside. A missing one has
    /// no rows.
    async fn scan(&self, scan: Scan, each: &mut EachStoredRow<'_>) -> Result<(), Reason>;

    /// As `Sink::write`, and it makes what is missing. When it returns, the rows are durable and,
    /// except in a replace, readers find them.
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError>;

    /// Ends a finite load that is complete and has written rows. A replace takes effect at once.
    async fn finish(&self) -> Result<(), Reason>;

    /// Ends every load, and removes what it kept aside.
    async fn close(&self);
}
