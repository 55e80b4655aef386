//! Whose fault a database's error is.

use std::fmt::Display;

use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_model::sink::WriteError;

use crate::table::fields::Value;
use crate::table::{Column, Identifier, KeyRule, Row, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A unique key of this table, made of columns that we fill, refused a row.
    Conflict,
    /// A deadlock or the like, after which the transaction may be run again.
    Contention,
    /// The table is no longer as it was described, so it is described and checked again.
    Changed,
    /// The error points at some row's own values.
    BadRow,
    /// Rows were refused, and either they or the table may be the cause.
    Suspect,
    Misconfigured,
    Unavailable,
}

/// Databases quote values in their messages about rows, and a trigger may do so under any code. So
/// a driver passes on no text of the server's from a statement that held rows, or from a commit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct DbError {
    pub fault: Fault,
    pub reason: Reason,
    /// The columns whose values were refused, where that is known.
    columns: Vec<String>,
}

impl DbError {
    pub fn new(fault: Fault, reason: impl Display) -> Self {
        let reason = Reason::new(reason);
        Self {
            fault,
            reason,
            columns: Vec::new(),
        }
    }

    pub fn misconfigured(reason: impl Display) -> Self {
        Self::new(Fault::Misconfigured, reason)
    }

    pub fn unavailable(reason: impl Display) -> Self {
        Self::new(Fault::Unavailable, reason)
    }

    pub fn suspect(reason: impl Display) -> Self {
        Self::new(Fault::Suspect, reason)
    }

    /// Starts the reason with what was being attempted.
    #[must_use]
    pub fn context(self, attempt: impl Display) -> Self {
        Self::new(self.fault, format_args!("{attempt}: {self}"))
    }

    #[must_use]
    pub fn about(mut self, columns: impl IntoIterator<Item: Display>) -> Self {
        self.columns = columns.into_iter().map(|it| it.to_string()).collect();
        self
    }

    /// An event column such as the priority is null in every row unless the config or the publisher
    /// gives it a value. So a table that refuses that null may be the one at fault.
    pub(super) fn excusing_nulls(mut self, table: &Table, rows: &[Row]) -> Self {
        let is_left_null = |(at, column): (usize, &Column)| {
            !column.is_field()
                && self.columns.iter().any(|name| column.name.is(name))
                && rows.iter().any(|row| row[at] == Value::Null)
        };
        if self.fault == Fault::BadRow
            && table.key_rule != KeyRule::WriteOrder
            && table.columns.iter().enumerate().any(is_left_null)
        {
            self.fault = Fault::Suspect;
        }
        self
    }

    /// `problem` says what is wrong with a row, without quoting it.
    pub fn bad_row(problem: impl Display, column: Option<&Identifier>) -> Self {
        match column {
            Some(name) => Self::new(Fault::BadRow, format!("{problem}, in the column {name}")),
            None => Self::new(Fault::BadRow, problem),
        }
    }

    /// A value was refused. That is the row's fault only if `column` is one that its message fills.
    pub fn refused(problem: impl Display, table: &Table, column: Option<&Identifier>) -> Self {
        let fault = if column.is_some_and(|name| table.is_from_message(name.as_str())) {
            Fault::BadRow
        } else {
            Fault::Suspect
        };
        Self::new(fault, Self::bad_row(problem, column)).about(column)
    }

    pub fn changed(table: &Table) -> Self {
        let problem = format_args!("the definition of the table {} has changed", table.name);
        Self::new(Fault::Changed, problem)
    }

    /// For an error of a statement that had no record in it.
    #[must_use]
    pub fn blaming_no_record(self) -> Self {
        if self.is_refusal() {
            Self::misconfigured(self.reason)
        } else {
            self
        }
    }

    /// Rows were refused, and others might not be.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.fault, Fault::Conflict | Fault::BadRow | Fault::Suspect)
    }

    pub(super) fn rejection(self) -> Rejection {
        Rejection::new(ErrorType::PermanentSink, self.reason)
    }
}

impl From<DbError> for WriteError {
    fn from(error: DbError) -> Self {
        match error.fault {
            Fault::Conflict | Fault::BadRow => Self::BadRecordWithin(error.rejection()),
            Fault::Suspect => Self::SuspectWithin(error.rejection()),
            Fault::Misconfigured => Self::Misconfigured(error.reason),
            Fault::Contention | Fault::Changed | Fault::Unavailable => {
                Self::Unavailable(error.reason)
            }
        }
    }
}
