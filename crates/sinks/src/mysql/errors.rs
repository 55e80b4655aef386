//! What an error code of MySQL or MariaDB says, in place of the server's words, which may quote a row.

use mysql_async::{DriverError, Error, ServerError};
use nats_sink_storage::sql::{DbError, Fault};

pub(super) const COLUMN_IS_NULL: u16 = 1048;
pub(super) const ROW_TOO_WIDE: u16 = 1118;
pub(super) const DATA_TRUNCATED: u16 = 1265;
pub(super) const TOO_LONG: u16 = 1406;

const TOO_LARGE: &str = "the row is larger than the server's max_allowed_packet";

/// For an error about one value.
pub(super) fn value_problem(error: &ServerError) -> Option<&'static str> {
    Some(match error.code {
        COLUMN_IS_NULL => "a null that is not allowed",
        TOO_LONG => "a value that is too long",
        1264 | 1690 => "a number that is out of range",
        DATA_TRUNCATED => "a value that would be cut or rounded",
        1267 | 1300 | 1366 | 3854 | 3988 => "a value of the wrong type or character set",
        1216 | 1452 => "a value that a foreign key does not know",
        3819 | 4025 => "a value that fails a check, such as JSON that is nested too deeply",
        3140 => "JSON that the column does not take",
        _ if error.state.starts_with("22") => "a value that does not fit",
        _ => return None,
    })
}

/// For an error that shows by its code alone whose fault it is.
pub(super) fn known_fault(error: &ServerError) -> Option<(Fault, &'static str)> {
    use Fault::{BadRow, Contention, Misconfigured, Unavailable};
    Some(match error.code {
        // Only `SIGNAL` gives this state, with any code that its author likes.
        _ if error.state == "45000" => return None,
        ROW_TOO_WIDE => (BadRow, "the row is too wide for a page of the table"),
        1153 => (BadRow, TOO_LARGE),
        3157 => (BadRow, "JSON that is nested too deeply"),
        1020 | 1205 | 1213 | 3101 => (Contention, "a deadlock, or a lock that was held too long"),
        1684 => (Contention, "another session is changing the table"),
        1044 | 1045 | 1142 | 1143 => (Misconfigured, "the account is denied a right that it needs"),
        1288 | 1393 | 1394 | 1471 => (
            Misconfigured,
            "the table is a view that takes no such change",
        ),
        1036 | 1290 | 1792 | 1836 => (Misconfigured, "the server or the table is read-only"),
        3 | 1021 | 1114 => (Unavailable, "the table or the disk is full"),
        1037 | 1038 | 1040 | 1041 | 1203 | 1226 | 1461 => {
            (Unavailable, "the server is at a limit of its resources")
        }
        1026 | 1030 | 1180 | 1181 | 1297 | 1534 | 1598 | 3100 => {
            (Unavailable, "the storage engine or the binary log failed")
        }
        1243 | 1615 => (Unavailable, "the session has lost a prepared statement"),
        1317 | 1927 | 1969 | 3024 | 3169 | 4031 => (Unavailable, "the statement was interrupted"),
        // Proxies use the codes of clients, and their own above those of the server.
        2000..3000 | 9001..9020 => (Unavailable, "a proxy has lost the server"),
        _ if error.state.starts_with("08") => (Unavailable, "the connection is failing"),
        _ => return None,
    })
}

pub(super) fn described(fault: Fault, error: &ServerError, problem: &str) -> DbError {
    DbError::new(fault, format_args!("MySQL error {}: {problem}", error.code))
}

pub(super) fn too_large() -> DbError {
    DbError::bad_row(TOO_LARGE, None)
}

/// For a statement that held rows or a commit, where nothing more is known.
pub(super) fn of_write(error: Error) -> DbError {
    let Error::Server(error) = error else {
        return of_query(error);
    };
    let suspicion = match error.code {
        1062 | 1586 => {
            "a duplicate in a unique key that the sink does not fill, or in another table"
        }
        1217 | 1451 => "another row refers to a row that was to go",
        1364 => "a column that has no default got no value",
        1369 => "a row that the view's check option refuses",
        1526 | 1591 => "the table has no partition for a row",
        1643 | 1644 => "a trigger refused a row",
        _ => value_problem(&error).unwrap_or("rows were refused; `perror` explains the code"),
    };
    let (fault, problem) = known_fault(&error).unwrap_or((Fault::Suspect, suspicion));
    described(fault, &error, problem)
}

/// For a statement that wrote no row, and so ran no trigger. It may have held keys to look for.
pub(super) fn of_query(error: Error) -> DbError {
    let error = match error {
        Error::Server(error) => error,
        Error::Driver(DriverError::PacketTooLarge) => return too_large(),
        other => return DbError::unavailable(other),
    };
    if let Some(problem) = value_problem(&error) {
        return described(Fault::Suspect, &error, problem);
    }
    let fault = match (known_fault(&error), error.state.get(..2)) {
        (_, Some("23")) => return of_write(error.into()),
        (Some((fault, _)), _) => fault,
        (None, Some("28" | "42")) => Fault::Misconfigured,
        (None, _) => Fault::Unavailable,
    };
    described(fault, &error, &error.message)
}
