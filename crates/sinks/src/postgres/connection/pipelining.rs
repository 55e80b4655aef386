//! Sends statements without waiting for the answers to those before them.
//!
//! That is safe within a transaction, because the server refuses all that follows an error.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{join, maybe_done};
use nats_sink_storage::sql::{DbError, refused_stamps};
use nats_sink_storage::table::{Row, Table};
use tokio_postgres::{Error, SimpleQueryMessage};

use super::PostgresConnection;
use super::changes::insert_statement;
use super::shape::{Arrays, Shape};
use crate::postgres::errors::{classify_write, of_query};

pub(super) struct Statement<'a> {
    pub text: String,
    pub arrays: Arrays<'a>,
}

impl PostgresConnection {
    /// Gives the future of how many rows they changed in all, or of the first error.
    pub(super) async fn send<'a>(
        &'a self,
        statements: &'a [Statement<'a>],
    ) -> impl Future<Output = Result<usize, Error>> + 'a {
        let mut sent = Vec::new();
        for Statement { text, arrays } in statements {
            let mut answer = Box::pin(maybe_done(async move {
                let (text, parameters) = (self.tagged(text), arrays.parameters());
                self.client.execute_typed(&text, &parameters).await
            }));
            // The first poll queues it. The server then works on it while the next is encoded.
            answer.as_mut().now_or_never();
            tokio::task::yield_now().await;
            sent.push(answer);
        }
        async move {
            let mut count = 0;
            for mut answer in sent {
                answer.as_mut().await;
                count += answer.as_mut().take_output().expect("it has ended")? as usize;
            }
            Ok(count)
        }
    }
}

/// Rows for a side table.
pub(super) struct Stamps {
    pub shape: Arc<Shape>,
    pub table: Arc<Table>,
    pub rows: Vec<Row>,
    /// What follows the insert.
    pub ending: String,
}

/// Statements that go out with the next one, which saves their round trips.
#[derive(Default)]
pub(super) struct Prelude {
    pub statements: Vec<String>,
    /// For each of them that selects a `version`, its table and what it must be.
    pub versions: Vec<(Arc<Table>, Arc<Shape>)>,
    /// They follow the statements.
    pub stamps: Vec<Stamps>,
}

impl Prelude {
    /// Whether its answer may forbid a commit.
    pub fn must_be_answered(&self) -> bool {
        !self.versions.is_empty() || !self.stamps.is_empty()
    }

    /// The outer error is the prelude's, and makes the call's result meaningless.
    pub async fn before<T>(
        self,
        connection: &PostgresConnection,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<Result<T, Error>, DbError> {
        let mut inserts = Vec::new();
        for it in &self.stamps {
            inserts.push(insert_statement(
                &it.shape, &it.table, &it.rows, &it.ending,
            )?);
        }
        let stamps_and_call = async {
            let mut answers = Vec::new();
            for insert in inserts.chunks(1) {
                answers.push(connection.send(insert).await);
            }
            let stamped = async {
                for (answer, stamps) in answers.into_iter().zip(&self.stamps) {
                    let refused = |error| refused_stamps(&stamps.table, classify_write(&error));
                    answer.await.map_err(refused)?;
                }
                Ok::<_, DbError>(())
            };
            join(stamped, call).await
        };
        // A join polls its futures in order, and so sends them in order.
        let (checked, (stamped, result)) = join(self.check(connection), stamps_and_call).await;
        checked.and(stamped).map(|()| result)
    }

    async fn check(&self, connection: &PostgresConnection) -> Result<(), DbError> {
        if self.statements.is_empty() {
            return Ok(());
        }
        let text = connection.tagged(&self.statements.join("; "));
        let answers = connection.client.simple_query(&text).await;
        let answers = answers.map_err(|error| of_query(error).blaming_no_record())?;
        let mut found = answers.iter().filter_map(|answer| match answer {
            SimpleQueryMessage::Row(row) => row.try_get("version").ok(),
            _ => None,
        });
        for (table, shape) in &self.versions {
            if found.next().flatten() != Some(&shape.description.version) {
                return Err(DbError::changed(table));
            }
        }
        Ok(())
    }
}
