//! What the data dictionary says of a table.

use std::ops::ControlFlow;

use nats_sink_storage::sql::{Description, StoredColumn};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table::fields::{FieldType, Value};

use super::{Bind, DriverError, Session, dialect};

/// From constraints, and from unique indexes that have none.
const KEYS: &str = "SELECT c.constraint_name, k.column_name \
    FROM all_constraints c JOIN all_cons_columns k \
    ON k.owner = c.owner AND k.constraint_name = c.constraint_name \
    WHERE c.constraint_type IN ('P', 'U') AND c.status = 'ENABLED' \
    AND c.owner = NVL(:1, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND c.table_name = :2 \
    UNION ALL SELECT i.owner || '.' || i.index_name, k.column_name \
    FROM all_indexes i JOIN all_ind_columns k \
    ON k.index_owner = i.owner AND k.index_name = i.index_name WHERE i.uniqueness = 'UNIQUE' \
    AND i.table_owner = NVL(:3, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND i.table_name = :4 \
    ORDER BY 1";

/// The columns that a row must give a value, and a null if the table is temporary.
const DEMANDS: &str = "SELECT c.column_name FROM all_tab_columns c \
    WHERE c.owner = NVL(:1, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND c.table_name = :2 \
    AND c.nullable = 'N' AND c.default_length IS NULL AND NOT EXISTS (SELECT 1 FROM all_triggers t \
    WHERE t.table_owner = c.owner AND t.table_name = c.table_name AND t.status = 'ENABLED') \
    UNION ALL SELECT NULL FROM all_tables WHERE temporary = 'Y' \
    AND owner = NVL(:3, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND table_name = :4";

/// For each column, whether it has a default, is computed, and is an identity.
const ORIGINS: &str = "SELECT column_name, SIGN(NVL(default_length, 0)), \
    DECODE(virtual_column, 'YES', 1, 0), DECODE(identity_column, 'YES', 1, 0) FROM all_tab_cols \
    WHERE owner = NVL(:1, SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA')) AND table_name = :2";

/// The name and type of each column.
pub(super) type Columns = [(String, String)];

fn about(
    session: &mut dyn Session,
    query: &str,
    table: &TableName,
) -> Result<Vec<Vec<Value>>, DriverError> {
    let owner = table.schema.as_ref().map(|it| Value::from(it.as_str()));
    let owner = owner
        .as_ref()
        .map_or(Bind::Null(FieldType::Text), Bind::Value);
    let name = Value::from(table.name.as_str());
    let mut rows = Vec::new();
    let times = if query.contains(":3") { 2 } else { 1 };
    session.query(
        query,
        &[owner, Bind::Value(&name)].repeat(times),
        &mut |row| {
            rows.push(row);
            ControlFlow::Continue(())
        },
    )?;
    Ok(rows)
}

/// The columns of the table's unique key that an error names as `(OWNER.NAME)`, if it has that key.
pub(super) fn key_named_in(
    session: &mut dyn Session,
    table: &TableName,
    message: &str,
) -> Result<Vec<String>, DriverError> {
    let first_line = message.lines().next().unwrap_or_default();
    let named = first_line.split(['(', ')']).nth(1).unwrap_or_default();
    let bare = named.split_once('.').map_or(named, |(_, name)| name);
    let mut parts = about(session, KEYS, table)?;
    parts.retain(|part| {
        part[0]
            .as_str()
            .is_some_and(|key| key == named || key == bare)
    });
    Ok(parts.iter().filter_map(|part| part[1].to_text()).collect())
}

pub(super) fn version(columns: &Columns) -> String {
    format!("{columns:?}")
}

pub(super) fn describe(
    session: &mut dyn Session,
    table: &TableName,
    columns: &Columns,
) -> Result<Option<Description>, DriverError> {
    let keys = about(session, KEYS, table)?;
    let demands = about(session, DEMANDS, table)?;
    let origins = about(session, ORIGINS, table)?;
    let column = |(name, declared): &(String, String)| {
        let row = [name.as_str().into(), declared.as_str().into()];
        let origin = origins.iter().find(|origin| origin[0] == row[0]);
        let is_set = |at: usize| origin.is_some_and(|it| it[at] == Value::Integer(1));
        let column = StoredColumn::from_row(&row, dialect::capacity);
        let meant = match declared.as_str() {
            "DATE" => Some(FieldType::Date),
            "NUMBER(1)" => Some(FieldType::Boolean),
            "NUMBER(19)" => Some(FieldType::Integer),
            _ => None,
        };
        StoredColumn {
            holds: meant.or(column.holds),
            refuses_null: demands.iter().any(|demand| demand[0] == row[0]),
            has_default: is_set(1) || is_set(2) || is_set(3),
            // The default's text is a `LONG`, which is not read here.
            default_varies: is_set(1) || is_set(3),
            is_generated: is_set(2),
            is_counter: is_set(3),
            ..column
        }
    };
    let is_temporary = demands.contains(&vec![Value::Null]);
    let found = Description::of(columns.iter().map(column).collect(), &keys);
    Ok(found.map(|found| Description {
        refusal: is_temporary.then(|| "is temporary, so it keeps no row; use another".into()),
        version: version(columns),
        ..found
    }))
}
