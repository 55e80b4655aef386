//! Looks for evidence that a refusal is the fault of a row.
//!
//! An error names a column or a key, but seldom its table. A trigger may have met it in another, and
//! not every account can see the triggers. So the rows themselves are examined where they can be.

use mysql_async::{Error, ServerError};
use nats_sink_storage::sql::{DbError, Dialect, Fault, StoredColumn, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Table};

use super::catalog::{Rules, UniqueKey, counter_has_run_out};
use super::dialect::{MysqlDialect, parameter};
use super::errors::{COLUMN_IS_NULL, TOO_LONG, described, known_fault, of_write, value_problem};
use super::session::Session;

const DUPLICATE: [u16; 2] = [1062, 1586];
/// MariaDB has the first. MySQL has the second, or gives out the last number again.
const COUNTER_FAILED: [u16; 2] = [167, 1467];
const NAME_MARKS: [char; 3] = ['\'', '`', '.'];

/// A statement that the server refused.
pub(super) struct Refused<'a> {
    pub dialect: &'a MysqlDialect,
    pub table: &'a Table,
    pub rows: &'a [Row],
    /// It was to change rows that are there, so their own keys are no conflict.
    pub is_update: bool,
}

impl Refused<'_> {
    pub async fn blame(&self, session: &mut Session, error: Error) -> DbError {
        let found = match &error {
            Error::Server(server) if known_fault(server).is_none() => {
                self.evidence(session, server).await
            }
            _ => Ok(None),
        };
        match found {
            Ok(found) => found.unwrap_or_else(|| of_write(error)),
            Err(failure) => of_write(failure),
        }
    }

    async fn evidence(
        &self,
        session: &mut Session,
        error: &ServerError,
    ) -> Result<Option<DbError>, Error> {
        let (is_duplicate, problem) = (DUPLICATE.contains(&error.code), value_problem(error));
        if !is_duplicate && problem.is_none() && !COUNTER_FAILED.contains(&error.code) {
            return Ok(None);
        }
        let rules = Rules::read(session, self.dialect, &self.table.name).await?;
        if let Some(counter) = &rules.counter
            && self.has_run_out(counter, &rules, error)
        {
            let name = &self.table.name;
            let problem = format!("the table {name} {}", counter_has_run_out(counter));
            return Ok(Some(described(Fault::Misconfigured, error, &problem)));
        }
        if let Some(key) = self.key_named_in(error, &rules).filter(|_| is_duplicate)
            && self.is_taken(session, key, &rules).await?
        {
            let problem = format!(
                "another row has the same value in the unique key {}",
                key.name
            );
            return Ok(Some(described(Fault::Conflict, error, &problem)));
        }
        Ok(problem.and_then(|problem| self.bad_value(error, problem, &rules)))
    }

    fn has_run_out(&self, counter: &StoredColumn, rules: &Rules, error: &ServerError) -> bool {
        let is_its_key = |key: &UniqueKey| key.columns == [counter.name.as_str()];
        let is_quoted = |last| error.message.contains(&format!("'{last}'"));
        let repeats_its_last = self.key_named_in(error, rules).is_some_and(is_its_key)
            && counter.largest_integer().is_some_and(is_quoted);
        let has_failed = COUNTER_FAILED.contains(&error.code) || repeats_its_last;
        has_failed && !self.table.fills(&counter.name)
    }

    /// The message ends with the key's name in quotes, which MySQL puts after that of its table.
    fn key_named_in<'r>(&self, error: &ServerError, rules: &'r Rules) -> Option<&'r UniqueKey> {
        let named = error.message.rsplit('\'').nth(1)?;
        let name = match named.split_once('.') {
            Some((table, key)) if self.table.name.name.is(table) => key,
            _ => named,
        };
        rules.keys.iter().find(|key| key.name == name)
    }

    /// Whether a row of this table is in the way of a value that we sent for `key`.
    async fn is_taken(
        &self,
        session: &mut Session,
        key: &UniqueKey,
        rules: &Rules,
    ) -> Result<bool, Error> {
        let position = |name: &String| self.table.position(name);
        let Some(positions) = key.columns.iter().map(position).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        // Several rows are halved whatever the answer, and a prefix cannot be looked up quickly.
        let ([row], []) = (self.rows, &key.prefixed[..]) else {
            return Ok(!rules.has_triggers);
        };
        let own_key = if self.is_update {
            &self.table.key[..]
        } else {
            &[]
        };
        let equal = |positions: &[usize]| {
            let equals = |at: &usize| format!("{} = ?", self.dialect.name(self.table, *at));
            join(positions, " AND ", equals)
        };
        let is_another = match own_key {
            [] => String::new(),
            _ => format!(" AND ({}) IS NOT TRUE", equal(own_key)),
        };
        let query = format!(
            "SELECT 1 FROM {} WHERE {}{is_another} LIMIT 1 LOCK IN SHARE MODE",
            self.dialect.table_name(&self.table.name),
            equal(&positions)
        );
        let compared = positions.iter().chain(own_key);
        let values = Vec::from_iter(compared.map(|at| parameter(&row[*at])));
        Ok(!session.select(&query, values).await?.is_empty())
    }

    fn bad_value(&self, error: &ServerError, problem: &str, rules: &Rules) -> Option<DbError> {
        // What follows that word is of the parent table.
        let message = error.message.split(" REFERENCES ").next()?;
        let name = self.table.column_named_in(message, &NAME_MARKS)?;
        let at = self.table.position(name.as_str())?;
        let stored = rules.columns.iter().find(|it| name.is(&it.name))?;
        let mut values = self.rows.iter().map(|row| &row[at]);
        let is_proved = match (error.code, width_in_characters(stored)) {
            (COLUMN_IS_NULL, _) => stored.refuses_null && values.any(|it| *it == Value::Null),
            (TOO_LONG, Some(width)) => values
                .filter_map(Value::to_text)
                .any(|it| it.chars().count() > width),
            _ => !rules.has_triggers,
        };
        let problem = format_args!("MySQL error {}: {problem}", error.code);
        is_proved.then(|| DbError::refused(problem, self.table, Some(name)))
    }
}

fn width_in_characters(column: &StoredColumn) -> Option<usize> {
    let width = column
        .type_name
        .trim_start_matches("var")
        .strip_prefix("char(")?;
    width.split(')').next()?.parse().ok()
}
