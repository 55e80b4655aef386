//! A few connections, each lent to one write at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Connection, Database, DbError};

pub(super) struct Pool {
    database: Arc<dyn Database>,
    turns: Semaphore,
    idle: Mutex<Vec<Box<dyn Connection>>>,
}

pub(super) struct Lease<'a> {
    pub connection: Box<dyn Connection>,
    /// It has lain idle, so the server may have closed it since.
    pub was_idle: bool,
    pool: &'a Pool,
    _turn: Option<SemaphorePermit<'a>>,
}

impl Pool {
    pub fn new(database: Arc<dyn Database>) -> Self {
        Self {
            turns: Semaphore::new(database.max_connections()),
            database,
            idle: Mutex::default(),
        }
    }

    pub fn database(&self) -> &dyn Database {
        &*self.database
    }

    pub async fn lease(&self) -> Result<Lease<'_>, DbError> {
        let turn = self.turns.acquire().await.ok();
        let idle = self.idle.lock().pop();
        Ok(Lease {
            was_idle: idle.is_some(),
            connection: match idle {
                Some(connection) => connection,
                None => self.grow().await.map_err(DbError::blaming_no_record)?,
            },
            pool: self,
            _turn: turn,
        })
    }

    /// With those that are being opened for a lease.
    fn size(&self) -> usize {
        let lent = self.database.max_connections() - self.turns.available_permits();
        lent + self.idle.lock().len()
    }

    /// Opens a connection for the caller, who has a turn, and the spare ones that are due.
    async fn grow(&self) -> Result<Box<dyn Connection>, DbError> {
        let size = self.size();
        let wanted = self.database.pool_size_after(size.saturating_sub(1));
        let wanted = wanted.min(self.database.max_connections());
        let connection = self.database.connect().await?;
        for _ in size..wanted {
            // The write needs no spare, so it does not fail for want of one.
            let Ok(spare) = self.database.connect().await else {
                break;
            };
            if self.size() >= wanted {
                spare.close().await;
                break;
            }
            self.idle.lock().push(spare);
        }
        Ok(connection)
    }

    pub async fn close_idle(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        for connection in idle {
            connection.close().await;
        }
    }
}

impl Lease<'_> {
    /// `is_sound` says that the connection works and is in no transaction.
    pub async fn end(self, is_sound: bool) {
        if is_sound && self.pool.database.keeps_connections() {
            self.pool.idle.lock().push(self.connection);
        } else {
            self.connection.close().await;
        }
    }
}
