//! Whose fault an error of Oracle is.

use super::DriverError;
use crate::shared::sql::{DbError, Fault, Table};

const DUPLICATE_KEY: usize = 1;
const NULL_INSERTED: usize = 1400;
/// A deferred constraint failed the commit. The next line has the constraint's own code.
const ROLLED_BACK: usize = 2091;

/// What is wrong with a row, in place of the server's words, which may quote it.
fn row_problem(code: usize) -> Option<&'static str> {
    Some(match code {
        NULL_INSERTED | 1407 => "a null or empty text that is not allowed",
        1461 | 1480 | 12899 | 24816 => "a value that is too long",
        1426 | 1438 => "a number that is out of range",
        1722 | 1841 => "a number or date that is not valid",
        1450 => "a key that is too long",
        2290 => "a value that fails a check",
        2291 => "a value that a foreign key does not know",
        40441 | 40473 | 40587 => "JSON that the column does not take",
        _ => return None,
    })
}

fn fault(code: usize) -> Option<Fault> {
    match code {
        54 | 60 | 8177 => Some(Fault::Contention),
        // The account, its rights, and the table's shape.
        1017 | 1031 | 1045 | 1950 | 28000 | 28001 | 41900 => Some(Fault::Misconfigured),
        902 | 904 | 932 | 942 | 957 | 972 | 980 | 1465 | 1918 | 12838 | 14400 => {
            Some(Fault::Misconfigured)
        }
        _ => None,
    }
}

fn cause_of_rollback(message: &str) -> Option<usize> {
    let (_, cause) = message.split_once("\nORA-")?;
    cause.get(..5)?.parse().ok()
}

/// `table` is the one whose rows the statement held.
pub(super) fn classify(error: DriverError, table: Option<&Table>) -> DbError {
    let (code, message) = match error {
        DriverError::Server { code, message } => (code, message),
        DriverError::Unsendable(problem) => return DbError::bad_row(problem, None),
        DriverError::Setup(problem) => return DbError::new(Fault::Misconfigured, problem),
        DriverError::Connection(problem) => return DbError::new(Fault::Unavailable, problem),
    };
    let cause = cause_of_rollback(&message).filter(|_| code == ROLLED_BACK);
    let code = cause.unwrap_or(code);
    let first_line = message.lines().next().unwrap_or_default();
    let column = table.and_then(|table| table.column_named_in(first_line, &['"']));
    match (code, row_problem(code), fault(code)) {
        (DUPLICATE_KEY, ..) => {
            let problem = "ORA-00001: another row has the same value in a unique key";
            DbError::new(Fault::Conflict, problem)
        }
        // A column that we do not write would refuse every record.
        (NULL_INSERTED, ..) if column.is_none() => DbError::new(Fault::Misconfigured, first_line),
        (_, Some(problem), _) => DbError::bad_row(format_args!("ORA-{code:05}: {problem}"), column),
        (_, _, Some(fault)) => DbError::new(fault, first_line),
        _ if table.is_none() => DbError::new(Fault::Unavailable, first_line),
        // A trigger, for one, can put a row into its message.
        _ => DbError::new(
            Fault::Unavailable,
            format_args!("ORA-{code:05} while rows were written; `oerr ora {code}` explains it"),
        ),
    }
}

impl From<DriverError> for DbError {
    fn from(error: DriverError) -> Self {
        classify(error, None)
    }
}
