//! Whose fault an error of Oracle is.

use nats_sink_storage::sql::{DbError, Fault};
use nats_sink_storage::table::Table;

use super::DriverError;

pub(super) const DUPLICATE_KEY: usize = 1;
/// A deferred constraint failed the commit. The next line has the constraint's own code.
const ROLLED_BACK: usize = 2091;

/// What is wrong with a value, in place of the server's words, which may quote it.
fn value_problem(code: usize) -> Option<&'static str> {
    Some(match code {
        DUPLICATE_KEY => "a duplicate in a unique key that the sink does not fill",
        1400 | 1407 => "a null or empty text that is not allowed",
        12899 => "a value that is too long",
        1426 | 1438 => "a number that is out of range",
        1722 | 1841 => "a number or date that is not valid",
        2290 => "a value that fails a check",
        2291 => "a value that a foreign key does not know",
        2292 => "another row refers to a row that was to go",
        14300 | 14400 => "the table has no partition for a row",
        20000..21000 => "a trigger refused a row",
        40441 | 40473 | 40587 => "JSON that the column does not take",
        _ => return None,
    })
}

/// For an error that shows by its code alone whose fault it is.
fn known_fault(code: usize) -> Option<(Fault, &'static str)> {
    use Fault::{BadRow, Contention, Misconfigured, Unavailable};
    const FAILING: (Fault, &str) = (Unavailable, "the session or the server is failing");
    Some(match code {
        1461 | 1480 | 24816 => (BadRow, "a value that is too long to be sent to its column"),
        54 | 60 | 8177 => (Contention, "a deadlock, or a lock that is held"),
        1017 | 1031 | 1045 | 1950 | 28000 | 28001 | 41900 => (
            Misconfigured,
            "the account is refused, or lacks a right or a quota",
        ),
        902 | 904 | 932 | 942 | 957 | 972 | 980 | 1465 | 1918 | 4098 | 12838 => (
            Misconfigured,
            "the table is missing or does not suit the statement",
        ),
        8004 => (Misconfigured, "a sequence has run out of numbers"),
        257 | 1536 | 1652..=1654 | 1683 | 1688 | 1691 | 1692 | 4030 | 4031 | 30036 => {
            (Unavailable, "the database is out of space or memory")
        }
        372 | 12081 | 16000 => (Unavailable, "the table or the database is read-only"),
        18 | 20 | 28 | 600 | 603 | 1012 | 1013 | 1033 | 1034 | 1089 | 1090 | 1092 => FAILING,
        2396 | 3113 | 3114 | 3135 | 7445 | 12150..=12699 | 25400..=25409 => FAILING,
        _ => return None,
    })
}

/// The lines after the first say where in a trigger it arose, which may be in another table.
pub(super) fn is_of_a_trigger(message: &str) -> bool {
    message.contains("\nORA-04088") || message.contains("\nORA-06512")
}

fn cause_of_rollback(message: &str) -> Option<usize> {
    let (_, cause) = message.split_once("\nORA-")?;
    cause.get(..5)?.parse().ok()
}

pub(super) fn conflict() -> DbError {
    let problem = "ORA-00001: another row has the same value in a unique key";
    DbError::new(Fault::Conflict, problem)
}

/// For a statement that held rows of `table`, or for a commit. A trigger can put a row into its
/// message under any code, so none of the server's words are passed on.
pub(super) fn of_write(error: DriverError, table: Option<&Table>) -> DbError {
    let DriverError::Server { code, message } = error else {
        return error.into();
    };
    let cause = cause_of_rollback(&message).filter(|_| code == ROLLED_BACK);
    let (code, is_of_a_trigger) = (cause.unwrap_or(code), is_of_a_trigger(&message));
    let say = |problem| format!("ORA-{code:05}: {problem}");
    match (known_fault(code), value_problem(code), table) {
        (Some((Fault::BadRow | Fault::Misconfigured, problem)), ..) if is_of_a_trigger => {
            DbError::suspect(say(problem))
        }
        (Some((fault, problem)), ..) => DbError::new(fault, say(problem)),
        (_, Some(problem), Some(table)) if !is_of_a_trigger && code != DUPLICATE_KEY => {
            let first_line = message.lines().next().unwrap_or_default();
            let column = table.column_named_in(first_line, &['"']);
            DbError::refused(say(problem), table, column)
        }
        (_, problem, _) => {
            let problem = problem.unwrap_or("rows were refused; `oerr ora` explains the code");
            DbError::suspect(say(problem))
        }
    }
}

/// For a statement that wrote no row. It may have held keys to look for.
impl From<DriverError> for DbError {
    fn from(error: DriverError) -> Self {
        match error {
            DriverError::Server { code, .. } if value_problem(code).is_some() => {
                of_write(error, None)
            }
            DriverError::Server { code, message } => {
                let fault = known_fault(code).map_or(Fault::Unavailable, |(fault, _)| fault);
                Self::new(fault, message.lines().next().unwrap_or_default())
            }
            DriverError::Unsendable(problem) => Self::bad_row(problem, None),
            DriverError::Setup(problem) => Self::misconfigured(problem),
            DriverError::Connection(problem) => Self::unavailable(problem),
        }
    }
}
