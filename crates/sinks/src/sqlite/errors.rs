//! Whose fault an error of SQLite is.

use nats_sink_storage::sql::{DbError, Fault};
use nats_sink_storage::table::Table;
use rusqlite::{Error, ErrorCode, ffi};

use super::dialect::stored_name;

pub(super) fn has_trigger(driver: &rusqlite::Connection, table: &Table) -> bool {
    let query =
        "SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ?1 COLLATE NOCASE";
    let statement = driver.prepare_cached(query);
    let found = statement.and_then(|mut it| it.exists([stored_name(&table.name)]));
    found.unwrap_or(true)
}

fn fault_of_no_row(code: ErrorCode) -> Option<Fault> {
    use ErrorCode::{
        CannotOpen, ConstraintViolation, NotADatabase, PermissionDenied, ReadOnly, TooBig,
        TypeMismatch, Unknown,
    };
    match code {
        ConstraintViolation | TooBig | TypeMismatch | Unknown => None,
        CannotOpen | NotADatabase | PermissionDenied | ReadOnly => Some(Fault::Misconfigured),
        _ => Some(Fault::Unavailable),
    }
}

/// For a statement that held a row. A trigger or a function may quote it in a message, so only the
/// messages of constraints are read, and none is passed on.
pub(super) fn classify_write(error: &Error, table: &Table, has_trigger: bool) -> DbError {
    let Some(cause) = error.sqlite_error() else {
        return DbError::suspect("SQLite refused a row");
    };
    let code = cause.extended_code.get();
    let message = error.to_string();
    let named = message
        .split_once("constraint failed: ")
        .map_or("", |(_, named)| named);
    // Such a message ends in `table.column, table.column`, and may be about a trigger's table.
    let prefix = format!("{}.", stored_name(&table.name)).to_lowercase();
    let lowered = named.to_lowercase();
    let columns = || {
        lowered
            .split(", ")
            .filter_map(|it| it.strip_prefix(&prefix))
    };
    let ours = || columns().find_map(|name| table.column_named_in(name, &[]));
    match code {
        ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE => {
            let is_own_index = named.starts_with("index ") && !has_trigger;
            let fault = if ours().is_some() || is_own_index {
                Fault::Conflict
            } else {
                Fault::Suspect
            };
            DbError::new(
                fault,
                format_args!("SQLite: another row has the same {named}"),
            )
        }
        ffi::SQLITE_CONSTRAINT_NOTNULL => {
            let problem = format_args!("SQLite: a null that {named} does not allow");
            DbError::new(DbError::refused("", table, ours()).fault, problem).about(ours())
        }
        ffi::SQLITE_CONSTRAINT_CHECK => {
            let words = named.split(|it: char| !it.is_alphanumeric() && it != '_');
            let mut words = words.filter(|_| !has_trigger);
            let column = words.find_map(|word| table.column_named_in(word, &[]));
            DbError::refused("SQLite: a row that fails a check", table, column)
        }
        ffi::SQLITE_CONSTRAINT_TRIGGER => DbError::suspect("SQLite: a trigger refused a row"),
        ffi::SQLITE_TOOBIG if !has_trigger => {
            DbError::bad_row("SQLite: a row that is too large", None)
        }
        _ => {
            let fault = fault_of_no_row(cause.code).unwrap_or(Fault::Suspect);
            DbError::new(fault, format_args!("SQLite: {cause}"))
        }
    }
}

/// For a statement that held no row. A deferred constraint fails the commit.
pub(super) fn of_query(error: Error) -> DbError {
    let fault = match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => {
            return DbError::suspect("SQLite: a constraint or a trigger refused a row");
        }
        code => code.and_then(fault_of_no_row).unwrap_or(Fault::Unavailable),
    };
    DbError::new(fault, format_args!("SQLite: {error}"))
}
