//! What an error of PostgreSQL says by its code.

use std::error::Error as _;

use nats_sink_storage::sql::{DbError, Fault};
use tokio_postgres::Error;
use tokio_postgres::error::DbError as ServerError;

/// In place of the server's message, which may quote a row.
pub(super) fn in_own_words(error: &ServerError) -> String {
    let code = error.code().code();
    let problem = match (code, code.get(..2).unwrap_or_default()) {
        ("22001", _) => "a value that is too long",
        ("22003", _) => "a number that is out of range",
        ("2200H", _) => "a sequence has run out of numbers",
        ("22021" | "22P05", _) => "a character that cannot be stored, such as NUL",
        (_, "22") => "a value that does not fit",
        ("23502", _) => "a null that is not allowed",
        ("23503", _) => "a value that a foreign key does not know",
        ("23505" | "23P01", _) => "another row has the same value in a unique key",
        ("23514", _) => "a row that fails a check, or that has no partition",
        ("25006", _) => "the database is read-only",
        ("40001" | "40P01" | "55P03", _) => "a deadlock, or a lock that is not available",
        ("44000", _) => "a row that the view's check option refuses",
        _ if is_of_a_policy(error) => {
            "row-level security does not let this account both write and read a row"
        }
        ("42501", _) => "permission denied",
        ("53100", _) => "the disk is full",
        (_, "53") => "the server is out of memory or another resource",
        (_, "54") => "a row, a key or a count is beyond a limit of the server",
        (_, "08" | "57") => "the statement was cancelled, or the session was ended",
        (_, "P0") => "a trigger or another function raised an error",
        _ => "the server's log has its message",
    };
    format!("PostgreSQL error {code}: {problem}")
}

/// A missing right has the same code, and the message is translated.
fn is_of_a_policy(error: &ServerError) -> bool {
    error.code().code() == "42501" && error.routine() == Some("ExecWithCheckOptions")
}

pub(super) fn is_about_a_value(error: &Error) -> bool {
    let code = error.code().map_or("", |code| code.code());
    // The types of extensions, such as `ltree`, call bad text a syntax error.
    code.starts_with("22") || code.starts_with("23") || ["42601", "54001"].contains(&code)
}

/// `None` if the code does not rule out that a row is the cause.
fn fault_of_no_row(error: &ServerError) -> Option<Fault> {
    let code = error.code().code();
    let is_in_a_function = error.where_().is_some();
    Some(match (code, code.get(..2).unwrap_or_default()) {
        _ if is_of_a_policy(error) => return None,
        ("40001" | "40P01" | "55P03", _) => Fault::Contention,
        ("2200H" | "25006", _) => Fault::Misconfigured,
        ("54000", _) if is_limit_of_the_server(error.file()) => Fault::Unavailable,
        (_, "08" | "25" | "53" | "57" | "58" | "XX") => Fault::Unavailable,
        (_, "28" | "3D" | "3F" | "42") if !is_in_a_function => Fault::Misconfigured,
        _ => return None,
    })
}

/// A row that is too large has the same code as running out of transaction ids or of a table's
/// blocks. The message is translated, so only the source file tells them apart.
fn is_limit_of_the_server(source_file: Option<&str>) -> bool {
    matches!(source_file, Some("varsup.c" | "multixact.c" | "md.c"))
}

/// A trigger can run into a timeout, a limit or an internal error for one row and no other.
fn may_be_one_rows_trigger(error: &ServerError) -> bool {
    matches!(error.code().code(), "53400" | "55P03" | "57014" | "XX000")
        && error.where_().is_some_and(|it| it.contains("PL/pgSQL"))
}

fn of_the_driver(error: &Error) -> DbError {
    match error.source() {
        Some(cause) => cause
            .downcast_ref()
            .cloned()
            .unwrap_or_else(|| DbError::unavailable(format!("{error}: {cause}"))),
        None => DbError::unavailable(error),
    }
}

/// For a statement that held rows. It takes more evidence than a code to blame one of them.
pub(super) fn classify_write(error: &Error) -> DbError {
    let Some(server) = error.as_db_error() else {
        return of_the_driver(error);
    };
    let fault = fault_of_no_row(server).filter(|_| !may_be_one_rows_trigger(server));
    DbError::new(fault.unwrap_or(Fault::Suspect), in_own_words(server))
}

/// For a statement that held no rows.
pub(super) fn of_query(error: Error) -> DbError {
    let Some(server) = error.as_db_error() else {
        return of_the_driver(&error);
    };
    let code = server.code().code();
    let is_about_data = code.starts_with("22") || code.starts_with("23");
    let fault = fault_of_no_row(server);
    // Even here a statement's trigger, or a cast of a stored value, can quote a row.
    if is_about_data || server.where_().is_some() {
        return DbError::new(fault.unwrap_or(Fault::Misconfigured), in_own_words(server));
    }
    let problem = format!("PostgreSQL error {code}: {}", server.message());
    DbError::new(fault.unwrap_or(Fault::Unavailable), problem)
}
