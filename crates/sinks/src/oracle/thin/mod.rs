//! Oracle's own driver, which needs no client library.

mod values;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use nats_sink_model::config::{EnvName, Secret};
use nats_sink_model::record::Reason;
use nats_sink_storage::sql::EachRow;
use oracledb::{BindParameters, ErrorKind, ToDbValue};

use super::{Bind, Driver, DriverError, OracleSection, Session};

/// So that the search for a batch's keys takes one round trip.
const PREFETCHED_ROWS: u32 = 129;

pub(super) struct Thin {
    config: oracledb::Config,
    /// After this much silence the driver cancels a call, which frees its thread and its locks.
    silence: Duration,
}

fn secret(
    given: &Option<Secret>,
    variable: &Option<EnvName>,
    field: &str,
) -> Result<Option<Secret>, Reason> {
    match (given, variable) {
        (None, Some(variable)) => Ok(Some(variable.secret(field)?)),
        _ => Ok(given.clone()),
    }
}

impl Thin {
    pub fn new(section: &OracleSection) -> Result<Self, Reason> {
        section.refuse_ignored()?;
        let mut config = section
            .address()
            .map_err(|problem| format!("sink.dsn: {problem}"))?
            .set_user(&section.user)
            .set_transport_connect_timeout(Some(section.connect_timeout()));
        let (given, variable) = (&section.password, &section.password_env);
        if let Some(password) = secret(given, variable, "sink.password_env")? {
            config = config.set_password(password.expose());
        }
        if let Some(folder) = &section.wallet_location {
            config = config.set_wallet_location(folder);
        }
        let (given, variable) = (&section.wallet_password, &section.wallet_password_env);
        if let Some(password) = secret(given, variable, "sink.wallet_password_env")? {
            config = config.set_wallet_password(password.expose());
        }
        let silence = section.timeout_seconds.seconds();
        Ok(Self { config, silence })
    }
}

impl Driver for Thin {
    fn connect(&self) -> Result<Box<dyn Session>, DriverError> {
        let config = self.config.clone();
        let connection = catch_unwind(move || oracledb::connect(config)).map_err(|_| {
            let problem = "the driver crashed, as it does when the server demands native network \
                           encryption; use TLS (tcps) instead";
            DriverError::Connection(problem.into())
        })??;
        connection.set_call_timeout(Some(self.silence))?;
        Ok(Box::new(ThinSession {
            major_version: connection.version()?.0,
            connection,
        }))
    }
}

struct ThinSession {
    connection: oracledb::Connection,
    major_version: usize,
}

/// Uses a statement or cursor, and drops it. After a panic in the driver its `drop` panics too,
/// which during unwinding would abort the process.
fn shielded<T, R>(
    mut owner: T,
    work: impl FnOnce(&mut T) -> Result<R, oracledb::Error>,
) -> Result<R, DriverError> {
    let result = catch_unwind(AssertUnwindSafe(|| work(&mut owner)));
    let dropped = catch_unwind(AssertUnwindSafe(move || drop(owner)));
    Ok(dropped.and(result).map_err(|_| crashed())??)
}

/// For a call that consumes its statement, and so drops it while a panic unwinds. That `drop`
/// panics only if the driver's lock is poisoned, and a thread that is unwinding already poisons
/// no lock. So the call is made in the clean-up of a silent panic of our own.
fn unpoisoned<R>(call: impl FnOnce() -> Result<R, oracledb::Error>) -> Result<R, DriverError> {
    struct OnDrop<F: FnOnce()>(Option<F>);
    impl<F: FnOnce()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            if let Some(work) = self.0.take() {
                work();
            }
        }
    }
    let mut result = None;
    let clean_up = OnDrop(Some(|| result = catch_unwind(AssertUnwindSafe(call)).ok()));
    drop(catch_unwind(AssertUnwindSafe(move || {
        let _clean_up = clean_up;
        resume_unwind(Box::new(()))
    })));
    Ok(result.ok_or_else(crashed)??)
}

fn crashed() -> DriverError {
    DriverError::Connection("the database driver crashed".into())
}

fn borrowed<'a>(row: &'a [Box<dyn ToDbValue + '_>]) -> Vec<&'a dyn ToDbValue> {
    row.iter().map(|value| &**value as &dyn ToDbValue).collect()
}

impl Session for ThinSession {
    fn major_version(&self) -> usize {
        self.major_version
    }

    fn execute(&mut self, statement: &str, rows: &[Vec<Bind<'_>>]) -> Result<u64, DriverError> {
        let rows = rows.iter().map(|row| values::parameters(row));
        let rows = rows.collect::<Result<Vec<_>, _>>()?;
        let rows: Vec<_> = rows.iter().map(|row| borrowed(row)).collect();
        let rows: Vec<_> = rows.iter().map(Vec::as_slice).collect();
        let statement = self.connection.statement(statement)?.build()?;
        shielded(statement, |statement| {
            let result = statement.execute_batch(BindParameters::Slice(&rows))?;
            Ok(result.rows_affected())
        })
    }

    fn query(
        &mut self,
        statement: &str,
        binds: &[Bind<'_>],
        each: &mut EachRow<'_>,
    ) -> Result<(), DriverError> {
        let statement = self.connection.statement(statement)?;
        let statement = statement.prefetch_rows(PREFETCHED_ROWS).build()?;
        let parameters = values::parameters(binds)?;
        let cursor = unpoisoned(|| statement.query(&borrowed(&parameters)))?;
        shielded(cursor, |cursor| {
            for row in cursor {
                if each(values::read(&row?)?).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn columns(&mut self, statement: &str) -> Result<Vec<(String, String)>, DriverError> {
        // Or the driver would call a CLOB a LONG, and remember the columns of an older table.
        let statement = self.connection.statement(statement)?;
        let statement = statement.fetch_lobs().exclude_from_cache().build()?;
        let cursor = unpoisoned(|| statement.query(&[]))?;
        let columns = cursor.columns().iter();
        Ok(columns
            .map(|it| (it.name().to_owned(), it.data_type()))
            .collect())
    }

    fn commit(&mut self) -> Result<(), DriverError> {
        // A plain commit may be answered before it is on disk, if `COMMIT_WAIT` says so.
        self.execute("COMMIT WRITE IMMEDIATE WAIT", &[vec![]])
            .map(drop)
    }

    fn rollback(&mut self) -> Result<(), DriverError> {
        Ok(self.connection.rollback()?)
    }
}

impl From<oracledb::Error> for DriverError {
    fn from(error: oracledb::Error) -> Self {
        match error.kind() {
            ErrorKind::DbError(error) => Self::Server {
                code: error.code(),
                message: error.message().to_owned(),
            },
            ErrorKind::NoCredentials
            | ErrorKind::PemFileOperation
            | ErrorKind::ServerVersionNotSupported
            | ErrorKind::WalletPasswordMissingOrInvalid(..)
            | ErrorKind::WalletPrivateKeyInvalid(_)
            | ErrorKind::WalletUnreadable(_) => Self::Setup(error.to_string()),
            ErrorKind::CallTimeoutExceeded => Self::Connection("no answer in time".into()),
            _ => Self::Connection(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_whose_cleanup_panics_too_is_an_error() {
        struct Poisoned;
        impl Drop for Poisoned {
            fn drop(&mut self) {
                panic!("in drop");
            }
        }
        let result = shielded::<_, ()>(Poisoned, |_| panic!("in a call"));
        assert!(matches!(result, Err(DriverError::Connection(_))));
    }

    #[test]
    fn a_panic_under_the_lock_of_a_consumed_statement_is_an_error() {
        struct Statement(std::sync::Mutex<()>);
        impl Drop for Statement {
            fn drop(&mut self) {
                drop(self.0.lock().unwrap());
            }
        }
        let result = unpoisoned::<()>(|| {
            let statement = Statement(Default::default());
            let _client = statement.0.lock();
            panic!("in a query")
        });
        assert_eq!(result, Err(crashed()));
        assert_eq!(unpoisoned(|| Ok(7)), Ok(7));
        assert!(!std::thread::panicking());
    }
}
