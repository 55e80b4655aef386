//! Whose fault an error of MySQL or MariaDB is.

use mysql_async::{DriverError, Error, ServerError};

use crate::shared::sql::{DbError, Fault, Row, Table};

const COLUMN_IS_NULL: u16 = 1048;
pub(super) const DATA_TRUNCATED: u16 = 1265;

/// What is wrong with a row, in place of the server's words, which quote it.
fn row_problem(error: &ServerError) -> Option<&'static str> {
    Some(match error.code {
        COLUMN_IS_NULL => "a null that is not allowed",
        1406 => "a value that is too long",
        1264 | 1690 => "a number that is out of range",
        DATA_TRUNCATED => "a value that would be cut or rounded",
        1267 | 1300 | 1366 | 3854 | 3988 => "a value of the wrong type or character set",
        1216 | 1452 => "a value that a foreign key does not know",
        3819 | 4025 => "a value that fails a check, such as JSON that is nested too deeply",
        3140 | 3157 => "JSON that is nested too deeply, or has a number that is too large",
        _ if error.state.starts_with("22") => "a value that does not fit",
        _ => return None,
    })
}

/// `table` is the one whose rows the statement held.
fn classify(error: Error, table: Option<&Table>) -> DbError {
    let error = match error {
        Error::Server(error) => error,
        Error::Driver(DriverError::PacketTooLarge) => return too_large(),
        other => return DbError::new(Fault::Unavailable, other),
    };
    let ServerError { code, message, .. } = &error;
    let column = table.and_then(|table| table.column_named_in(message, &['\'', '`', '.']));
    let fault = match (code, row_problem(&error)) {
        (1062 | 1586, _) => {
            let problem = "MySQL error 1062: another row has the same value in a unique key";
            return DbError::new(Fault::Conflict, problem);
        }
        // A column that we do not write would refuse every record.
        (&COLUMN_IS_NULL, _) if column.is_none() => Fault::Misconfigured,
        (_, Some(problem)) => {
            return DbError::bad_row(format_args!("MySQL error {code}: {problem}"), column);
        }
        (1020 | 1205 | 1213, _) => Fault::Contention,
        (1290 | 1364, _) => Fault::Misconfigured,
        _ if error.state.starts_with("28") || error.state.starts_with("42") => Fault::Misconfigured,
        _ => Fault::Unavailable,
    };
    DbError::new(fault, format_args!("MySQL error {code}: {message}"))
}

/// The same for a statement that wrote `rows`.
pub(super) fn classify_write(error: Error, table: &Table, rows: &[Row]) -> DbError {
    match &error {
        Error::Server(server) if counter_has_run_out(server, rows) => {
            let (code, name) = (server.code, &table.name);
            let problem = format!(
                "MySQL error {code}: the AUTO_INCREMENT column of {name} has run out of numbers; \
                 widen it"
            );
            DbError::new(Fault::Misconfigured, problem)
        }
        _ => classify(error, Some(table)),
    }
}

/// MariaDB says so. MySQL gives out the last number again, and reports a duplicate.
fn counter_has_run_out(error: &ServerError, rows: &[Row]) -> bool {
    let is_repeated = |last: &str| {
        let mut values = rows.iter().flat_map(|row| row.iter());
        error.message.contains(&format!("'{last}'"))
            && !values.any(|value| value.to_text().as_deref() == Some(last))
    };
    match error.code {
        167 => true,
        1062 => ["2147483647", "4294967295"].into_iter().any(is_repeated),
        _ => false,
    }
}

pub(super) fn too_large() -> DbError {
    DbError::bad_row(
        "the row is larger than the server's max_allowed_packet",
        None,
    )
}

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        classify(error, None)
    }
}
