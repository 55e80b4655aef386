//! Logs in to Oracle Database, within a limit of time.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{Blocking, Connection, Database, DbError, Fault};
use tokio::sync::Semaphore;

use super::connection::{Link, OracleConnection};
use super::{Driver, OracleSection, Staging};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A login that gets no answer keeps its thread until the other side hangs up.
const MOST_LOGINS: usize = 32;

pub(super) struct Oracle {
    driver: Arc<dyn Driver>,
    staging: Option<Staging>,
    config: OracleSection,
    retries: usize,
    logins: Arc<Semaphore>,
}

impl OracleSection {
    pub(super) fn connect_timeout(&self) -> Duration {
        self.tcp_connect_timeout
            .map_or(DEFAULT_CONNECT_TIMEOUT, |it| it.seconds())
    }

    /// Leaves room to try two more addresses, and then to log in.
    fn login_limit(&self) -> Duration {
        self.connect_timeout()
            .saturating_mul(3)
            .saturating_add(Duration::from_secs(5))
    }

    /// The driver carries out a descriptor's own retries, which win as they do in nats-sinks.
    fn retries(&self) -> usize {
        let descriptor = self.address().map(|it| it.get_connect_descriptor());
        let has_own = descriptor.is_ok_and(|it| it.contains("(RETRY_COUNT="));
        self.retry_count
            .filter(|_| !has_own)
            .map_or(0, |count| count.usize())
    }
}

impl Oracle {
    pub fn new(config: &OracleSection, driver: Arc<dyn Driver>, staging: Option<Staging>) -> Self {
        Self {
            driver,
            staging,
            config: config.clone(),
            retries: config.retries(),
            logins: Arc::new(Semaphore::new(MOST_LOGINS)),
        }
    }

    async fn log_in(&self) -> Result<OracleConnection, DbError> {
        let turn = Arc::clone(&self.logins).acquire_owned().await;
        let driver = Arc::clone(&self.driver);
        let link = Blocking::open(move || {
            let _turn = turn;
            Ok(Link::new(driver.connect()?))
        });
        let link = link.await?;
        let mut connection = OracleConnection {
            dialect: link.run(|link| Ok(link.dialect)).await?,
            link,
            staging: self.staging.clone(),
            held: Default::default(),
        };
        if self.config.disable_parallel_dml {
            connection
                .execute("ALTER SESSION DISABLE PARALLEL DML")
                .await?;
        }
        Ok(connection)
    }
}

#[async_trait]
impl Database for Oracle {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        let (limit, mut retries) = (self.config.login_limit(), self.retries);
        let delay = self
            .config
            .retry_delay
            .map_or(Duration::from_secs(1), |it| it.seconds());
        loop {
            let error = match tokio::time::timeout(limit, self.log_in()).await {
                Ok(Ok(connection)) => return Ok(Box::new(connection)),
                Ok(Err(error)) => error,
                Err(_) => DbError::unavailable(format_args!(
                    "no answer within {limit:.0?}; see tcp_connect_timeout"
                )),
            };
            // To repeat a wrong password would lock the account.
            if retries == 0 || error.fault != Fault::Unavailable {
                return Err(error.context("cannot connect to Oracle"));
            }
            retries -= 1;
            tokio::time::sleep(delay).await;
        }
    }

    fn max_connections(&self) -> usize {
        self.config.pool_max.usize().min(Semaphore::MAX_PERMITS)
    }

    fn pool_size_after(&self, open: usize) -> usize {
        match open {
            0 => self.config.pool_min.usize(),
            _ => open.saturating_add(self.config.pool_increment.usize()),
        }
    }
}
