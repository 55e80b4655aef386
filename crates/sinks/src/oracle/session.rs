//! The little that the sink needs of a driver, so that tests can stand in for a server.

use nats_sink_storage::sql::EachRow;
use nats_sink_storage::table::fields::{FieldType, Value};

pub trait Driver: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Session>, DriverError>;
}

/// Every call blocks. Dropping it rolls back what is not committed.
pub trait Session: Send {
    fn major_version(&self) -> usize;

    /// Runs the statement once for each row, in one round trip. Gives how many rows it changed.
    fn execute(&mut self, statement: &str, rows: &[Vec<Bind<'_>>]) -> Result<u64, DriverError>;

    fn query(
        &mut self,
        statement: &str,
        binds: &[Bind<'_>],
        each: &mut EachRow<'_>,
    ) -> Result<(), DriverError>;

    /// The name and type, such as `NUMBER(19)`, of each column of a query.
    fn columns(&mut self, statement: &str) -> Result<Vec<(String, String)>, DriverError>;

    fn commit(&mut self) -> Result<(), DriverError>;

    fn rollback(&mut self) -> Result<(), DriverError>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bind<'a> {
    /// A null needs the type of the other rows' values.
    Null(FieldType),
    Value(&'a Value),
    /// JSON text, to be sent in Oracle's binary form.
    BinaryJson(&'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub enum DriverError {
    /// An `ORA-` error. Its message may quote a row.
    Server {
        code: usize,
        message: String,
    },
    /// A value that cannot be sent.
    Unsendable(&'static str),
    /// A fault of the wallet, the connect string or the like.
    Setup(String),
    Connection(String),
}

impl DriverError {
    pub(super) fn has_code(&self, codes: &[usize]) -> bool {
        matches!(self, Self::Server { code, .. } if codes.contains(code))
    }
}
