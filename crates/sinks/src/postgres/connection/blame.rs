//! Looks for evidence that a refusal is a row's own fault.

use std::ops::{ControlFlow, Range};

use nats_sink_storage::sql::{Connection, DbError, Dialect, Fault};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Column, Row, Table};
use tokio_postgres::Error;
use tokio_postgres::error::DbError as ServerError;

use super::PostgresConnection;
use super::catalog::is_true;
use super::shape::{Arrays, Shape};
use crate::postgres::dialect::PostgresDialect;
use crate::postgres::errors::{classify_write, in_own_words, is_about_a_value};

/// The columns of the constraint or index `$4` of the table `$2.$3`, if that is `$1` or a partition
/// of it; and whether each is generated from others, or filled by a sequence.
const CONSTRAINED: &str = "SELECT own.attname, own.attgenerated <> '', own.attidentity <> '' \
    OR coalesce(pg_get_expr(adbin, adrelid) LIKE 'nextval(%', false) \
    FROM pg_attribute part JOIN pg_attribute own \
    ON own.attrelid = to_regclass($1) AND own.attname = part.attname \
    LEFT JOIN pg_attrdef ON adrelid = own.attrelid AND adnum = own.attnum \
    WHERE part.attrelid = to_regclass(format('%I.%I', $2, $3)) \
    AND (part.attrelid = own.attrelid \
    OR pg_partition_root(part.attrelid) = pg_partition_root(own.attrelid)) \
    AND part.attnum IN (SELECT unnest(conkey) FROM pg_constraint \
    WHERE conrelid = part.attrelid AND conname::text = $4 \
    UNION SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass \
    AND objid = to_regclass(format('%I.%I', $2, $4)) AND refobjid = part.attrelid)";

impl PostgresConnection {
    /// For an error of a statement that held `rows`, or of their commit.
    pub(super) async fn blame(&mut self, error: &Error, table: &Table, rows: &[Row]) -> DbError {
        let unexplained = classify_write(error);
        // A function, such as a trigger's, can put anything into any part of its error.
        let server = error.as_db_error().filter(|it| it.where_().is_none());
        let Some(server) = server.filter(|_| unexplained.fault == Fault::Suspect) else {
            return unexplained;
        };
        if let Some(name) = server.column() {
            let at = table.position(name);
            let at = at.filter(|at| rows.iter().any(|row| row[*at] == Value::Null));
            return match at {
                Some(at) => DbError::refused(unexplained, table, Some(&table.columns[at].name)),
                None => DbError::suspect(format_args!("{unexplained}, in {name}")),
            };
        }
        let found = self.blame_constraint(server, table).await;
        found.map_or_else(DbError::blaming_no_record, |it| it.unwrap_or(unexplained))
    }

    async fn blame_constraint(
        &mut self,
        server: &ServerError,
        table: &Table,
    ) -> Result<Option<DbError>, DbError> {
        let (Some(schema), Some(owner), Some(constraint)) =
            (server.schema(), server.table(), server.constraint())
        else {
            return Ok(None);
        };
        self.rollback().await?;
        let name = PostgresDialect.table_name(&table.name);
        let names = [name.as_str(), schema, owner, constraint].map(Value::from);
        let columns = self.rows(CONSTRAINED, &names).await?;
        let columns: Vec<_> = columns
            .iter()
            .filter_map(|row| Some((row[0].as_str()?, is_true(&row[1]), is_true(&row[2]))))
            .collect();
        let is_unique = server.code().code() == "23505";
        let mut counters = columns
            .iter()
            .filter(|(name, _, counts)| *counts && !table.fills(name));
        if let Some((counter, ..)) = counters.next().filter(|_| is_unique) {
            // A number from a sequence is taken only if the sequence lags, as after a restore.
            let problem = format_args!(
                "the sequence of the column {counter} of {} gives numbers that rows already have; \
                 move it past the highest with setval",
                table.name
            );
            return Ok(Some(DbError::misconfigured(problem)));
        }
        let is_own = |(name, is_generated, _): &(&str, bool, bool)| {
            *is_generated || table.is_from_message(name)
        };
        let is_ours = |column: &(&str, bool, bool)| is_own(column) || table.fills(column.0);
        let is_constrained = |key: &Column| columns.iter().any(|(name, ..)| key.name.is(name));
        let has_key = table.key_columns().all(is_constrained);
        let fault = match is_unique {
            _ if columns.is_empty() => Fault::Suspect,
            true if columns.iter().any(is_own) || (has_key && columns.iter().all(is_ours)) => {
                Fault::Conflict
            }
            false if columns.iter().all(is_own) => Fault::BadRow,
            _ => Fault::Suspect,
        };
        let problem = format_args!("{}, by the constraint {constraint}", in_own_words(server));
        let names = columns.iter().map(|(name, ..)| name);
        Ok(Some(DbError::new(fault, problem).about(names)))
    }

    /// Casts each value alone, because the server does not say which column refused one.
    pub(super) async fn misfit(
        &mut self,
        table: &Table,
        row: &Row,
    ) -> Result<Option<DbError>, DbError> {
        let shape = self.shape(table).await?;
        let positions = 0..table.columns.len();
        let rows = std::slice::from_ref(row);
        let rows = &*shape.description.fitted(table, positions.clone(), rows)?;
        let all = self.cast(&shape, table, positions.clone(), rows).await?;
        for at in positions.filter(|_| all.is_some()) {
            if let Some(error) = self.cast(&shape, table, at..at + 1, rows).await? {
                let column = &table.columns[at].name;
                return Ok(Some(DbError::refused(error, table, Some(column))));
            }
        }
        Ok(None)
    }

    /// The refusal, if the columns' types do not take these values.
    async fn cast(
        &mut self,
        shape: &Shape,
        table: &Table,
        positions: Range<usize>,
        rows: &[Row],
    ) -> Result<Option<DbError>, DbError> {
        let arrays = Arrays::of(shape, table, positions.clone(), rows)?;
        let (mut names, mut casts) = (Vec::new(), Vec::new());
        for at in positions {
            let declared = &shape.slot(table, at)?.declared;
            names.push(format!("c{at}"));
            casts.push(format!("c{at}::{declared} IS NULL"));
        }
        let (names, casts) = (names.join(", "), casts.join(", "));
        let (values, parameters) = (&arrays.unnested, arrays.parameters());
        let statement = format!("SELECT {casts} FROM (SELECT {values}) r({names})");
        let mut ignore = |_| ControlFlow::Continue(());
        let cast = self.select(&statement, parameters, &mut ignore).await?;
        let refusal = cast.err().filter(is_about_a_value);
        Ok(refusal.as_ref().map(classify_write))
    }
}
