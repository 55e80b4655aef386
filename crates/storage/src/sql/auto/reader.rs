//! The SQL reader, with the fields that the tables' columns give. It changes no table.

use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record};
use tokio::sync::OnceCell;

use super::shape::{Settings, Shape};
use crate::read_back::{Holding, Keys, ReadBack, Sharing, Visit};
use crate::sql::{Database, SqlReader};

pub(crate) struct AutoReader<'a> {
    database: Arc<dyn Database>,
    settings: Arc<Settings>,
    keys: &'a Keys,
    /// Knows only the config, and answers until the tables have been read.
    of_config: SqlReader<'a>,
    of_tables: OnceCell<SqlReader<'a>>,
}

impl<'a> AutoReader<'a> {
    pub fn new(database: Arc<dyn Database>, settings: Settings, keys: &'a Keys) -> Self {
        Self {
            of_config: SqlReader::new(
                Arc::clone(&database),
                settings.dialect,
                &settings.tables,
                keys,
            ),
            of_tables: OnceCell::new(),
            database,
            settings: Arc::new(settings),
            keys,
        }
    }

    async fn resolved(&self) -> Result<&SqlReader<'a>, Reason> {
        self.of_tables.get_or_try_init(|| self.resolve()).await
    }

    async fn resolve(&self) -> Result<SqlReader<'a>, Reason> {
        let mut connection = self.database.connect().await.map_err(Reason::new)?;
        let found = self.settings.find(&mut *connection).await;
        connection.close().await;
        let shape = Shape::new(&self.settings, found.map_err(Reason::new)?);
        let (database, dialect) = (Arc::clone(&self.database), self.settings.dialect);
        Ok(SqlReader::new(database, dialect, &shape.tables, self.keys))
    }

    fn at_hand(&self) -> &SqlReader<'a> {
        self.of_tables.get().unwrap_or(&self.of_config)
    }
}

#[async_trait]
impl ReadBack for AutoReader<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        self.resolved().await?.read(visit).await
    }

    fn sharing(&self, subject: &str) -> Sharing {
        self.at_hand().sharing(subject)
    }

    fn row_key(&self, message: &Record) -> Option<i64> {
        self.at_hand().row_key(message)
    }

    async fn inspect(&self, messages: &[&Record]) -> Result<Vec<Option<Holding>>, Reason> {
        self.resolved().await?.inspect(messages).await
    }

    async fn lost_rows(&self) -> Result<Vec<String>, Reason> {
        self.resolved().await?.lost_rows().await
    }
}
