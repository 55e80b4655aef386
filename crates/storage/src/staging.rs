//! The table that a replace fills, named so that a later run finds those of killed runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_model::record::{Sha256, Timestamp};
use tokio::time::timeout;
use tracing::warn;

use crate::sql::{Database, DbError};
use crate::table::{Identifier, TableName};

const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// What the clean-up needs of a destination.
#[async_trait]
pub trait Catalog: Sync {
    /// At least the names of the target's neighbours that contain `part`, which is a plain word.
    async fn tables_named(&self, part: &str) -> Result<Vec<String>, DbError>;

    /// A table that is missing is no error.
    async fn drop_table(&self, table: &TableName) -> Result<(), DbError>;
}

pub struct StagingTable {
    /// Each run has its own, so that two never swap in each other's rows. Names sort by age.
    pub name: TableName,
    /// The start of the names of all that are for the same target.
    prefix: String,
}

fn beside(table: &TableName, name: String) -> TableName {
    TableName {
        schema: table.schema.clone(),
        name: Identifier::new(name),
    }
}

impl StagingTable {
    pub fn new(target: &TableName) -> Self {
        let digest = Sha256::of(target.to_string().as_bytes());
        let prefix = format!("nats_sink_staging_{digest:.8}_");
        let (now, salt) = (Timestamp::now().epoch_micros(), fastrand::u32(..));
        Self {
            name: beside(target, format!("{prefix}{now}_{salt}")),
            prefix,
        }
    }

    /// The table that a catalog lists as `found`, if a run that began before ours left it.
    fn older(&self, found: &str) -> Option<TableName> {
        // In SQLite the schema is a part of the name.
        let name = &found[found.find(&self.prefix)?..];
        (name < self.name.name.as_str()).then(|| beside(&self.name, name.into()))
    }

    /// Once this one is swapped in, drops those of runs that began earlier. One that still goes on
    /// then fails, where it would have replaced newer rows with older ones.
    pub async fn drop_older(&self, catalog: &impl Catalog) {
        let swept = async {
            for found in catalog.tables_named(&self.prefix).await? {
                if let Some(table) = self.older(&found) {
                    catalog.drop_table(&table).await?;
                }
            }
            Ok::<_, DbError>(())
        };
        let late = |_| Err(DbError::unavailable("the database gave no answer in time"));
        if let Err(error) = timeout(CLEAN_UP_TIMEOUT, swept).await.unwrap_or_else(late) {
            warn!("cannot drop the staging tables of earlier runs: {error}");
        }
    }

    pub async fn discard(&self, catalog: &impl Catalog) {
        let dropped = timeout(CLEAN_UP_TIMEOUT, catalog.drop_table(&self.name)).await;
        if !matches!(dropped, Ok(Ok(()))) {
            warn!("the table {} is left behind, and can be dropped", self.name);
        }
    }
}

#[async_trait]
impl Catalog for Arc<dyn Database> {
    async fn tables_named(&self, part: &str) -> Result<Vec<String>, DbError> {
        let mut connection = self.connect().await?;
        let query = connection.dialect().tables_like(&format!("%{part}%"));
        let rows = connection.rows(&query, &[]).await;
        connection.close().await;
        Ok(rows?.iter().filter_map(|row| row[0].to_text()).collect())
    }

    async fn drop_table(&self, table: &TableName) -> Result<(), DbError> {
        let mut connection = self.connect().await?;
        let name = connection.dialect().table_name(table);
        let dropped = connection
            .execute(&format!("DROP TABLE IF EXISTS {name}"))
            .await;
        connection.close().await;
        dropped
    }
}
