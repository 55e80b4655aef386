//! Runs a driver that blocks on a thread where it holds up nothing else.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use super::{DbError, EachRow};
use crate::table::fields::Value;

/// How far a query may run ahead of its reader.
const ROWS_AHEAD: usize = 64;

/// A blocking driver's connection. A panic in the driver becomes an error.
pub struct Blocking<T>(Arc<Mutex<T>>);

fn crashed<E>(_: E) -> DbError {
    DbError::unavailable("the database driver crashed")
}

impl<T: Send + 'static> Blocking<T> {
    pub fn new(driver: T) -> Self {
        Self(Arc::new(Mutex::new(driver)))
    }

    pub async fn open(
        open: impl FnOnce() -> Result<T, DbError> + Send + 'static,
    ) -> Result<Self, DbError> {
        let opened = tokio::task::spawn_blocking(open).await.map_err(crashed)??;
        Ok(Self::new(opened))
    }

    pub async fn run<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R, DbError> + Send + 'static,
    ) -> Result<R, DbError> {
        let shared = Arc::clone(&self.0);
        let work = move || work(&mut *shared.lock().map_err(crashed)?);
        tokio::task::spawn_blocking(work).await.map_err(crashed)?
    }

    /// Hands `each` the rows that `query` yields.
    pub async fn stream(
        &self,
        query: impl FnOnce(&mut T, &mut EachRow<'_>) -> Result<(), DbError> + Send + 'static,
        each: &mut EachRow<'_>,
    ) -> Result<(), DbError> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel::<Vec<Value>>(ROWS_AHEAD);
        let produce = self.run(move |driver| {
            query(driver, &mut |row| match sender.blocking_send(row) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            })
        });
        let consume = async move {
            while let Some(row) = receiver.recv().await {
                if each(row).is_break() {
                    break;
                }
            }
        };
        tokio::join!(produce, consume).0
    }

    /// Drops the driver's connection, which may block too.
    pub async fn close(self) {
        drop(tokio::task::spawn_blocking(move || drop(self)).await);
    }
}
