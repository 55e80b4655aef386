//! Whose fault an error of PostgreSQL is.

use std::error::Error as _;

use tokio_postgres::Error;

use crate::shared::sql::{DbError, Fault, Table};

/// `table` is the one whose rows the statement held.
pub(super) fn classify(error: &Error, table: Option<&Table>) -> DbError {
    let Some(server) = error.as_db_error() else {
        return match error.source() {
            Some(cause) => (cause.downcast_ref().cloned())
                .unwrap_or_else(|| DbError::new(Fault::Unavailable, format!("{error}: {cause}"))),
            None => DbError::new(Fault::Unavailable, error),
        };
    };
    let code = server.code().code();
    // The context of COPY reads `COPY t, line 1, column c: "value"`.
    let context = server
        .where_()
        .and_then(|text| text.split_once(", column "));
    let named = server
        .column()
        .or(context.and_then(|(_, rest)| rest.split(':').next()));
    let column = (table.zip(named)).and_then(|(table, name)| table.column_named_in(name, &[]));
    // The server's message about a value may quote it. One about a constraint does not.
    let bad_value =
        |problem| DbError::bad_row(format!("PostgreSQL error {code}: {problem}"), column);
    let fault = match (code, code.get(..2).unwrap_or_default()) {
        ("23505", _) => Fault::Conflict,
        ("40001" | "40P01" | "55P03", _) => Fault::Contention,
        // These would refuse every record: a column that we do not write, a missing partition.
        ("23502", _) if column.is_none() => Fault::Misconfigured,
        ("23514", _) if server.constraint().is_none() => Fault::Misconfigured,
        ("22P03" | "22P04" | "25006", _) | (_, "28" | "3D" | "3F" | "42") => Fault::Misconfigured,
        // A sequence has run out.
        ("2200H", _) => Fault::Misconfigured,
        ("54000", _) if is_limit_of_the_server(server.file()) => Fault::Unavailable,
        ("22001", _) => return bad_value("a value that is too long"),
        ("22003", _) => return bad_value("a number that is out of range"),
        ("22021" | "22P05", _) => {
            return bad_value("a character that cannot be stored, such as NUL");
        }
        (_, "22") => return bad_value("a value that does not fit"),
        ("54000" | "54001", _) | (_, "23") => Fault::BadRow,
        _ => Fault::Unavailable,
    };
    DbError::new(
        fault,
        format_args!("PostgreSQL error {code}: {}", server.message()),
    )
}

/// A row that is too large has the same code as running out of transaction ids or of a table's
/// blocks. The message is translated, so only the source file tells them apart.
fn is_limit_of_the_server(source_file: Option<&str>) -> bool {
    matches!(source_file, Some("varsup.c" | "multixact.c" | "md.c"))
}

impl From<Error> for DbError {
    fn from(error: Error) -> Self {
        classify(&error, None)
    }
}
