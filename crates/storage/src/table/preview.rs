//! The rows that some records would give.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::record::{Record, Rejection, Timestamp};

use super::{OwnedRows, Projection, Table};

/// What a sink makes of one record.
pub enum Stored {
    Rows(OwnedRows),
    /// The JSON that stands for the payload, in a sink that has no tables.
    Payload(String),
    Rejected {
        rejection: Rejection,
        /// The position of the table that it was meant for.
        table: Option<usize>,
    },
}

#[derive(Default)]
pub struct SinkPreview {
    pub tables: Vec<Arc<Table>>,
    /// One for each record.
    pub stored: Vec<Stored>,
    /// The keys that `"auto"` would not store, by the position of their table and the cause.
    pub keys_without_column: BTreeMap<(usize, &'static str), BTreeSet<String>>,
}

/// A sink of rows that is no SQL database.
#[async_trait]
pub trait Foresight: Send + Sync {
    /// It may read the destination, and changes nothing.
    async fn preview(&self, sample: &[Arc<Record>]) -> SinkPreview;
}

impl SinkPreview {
    pub(crate) fn of_rows(
        projection: &dyn Projection,
        records: &[Arc<Record>],
        wraps_nul: bool,
    ) -> Self {
        let (tables, now) = (projection.tables().to_vec(), Timestamp::now());
        let store = |record: &Arc<Record>| match OwnedRows::of(projection, record, now) {
            Ok(mut rows) => {
                if wraps_nul {
                    rows.wrap_nul(&tables, record);
                }
                Stored::Rows(rows)
            }
            Err(rejection) => Stored::Rejected {
                rejection,
                table: Some(projection.table_of(record)),
            },
        };
        let stored = records.iter().map(store).collect();
        Self {
            tables,
            stored,
            ..Self::default()
        }
    }
}
