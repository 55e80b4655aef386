//! The tables that a replace fills, named so that a later run finds those of killed runs.

use nats_sink_model::record::{Sha256, Timestamp};

use crate::sql::{Connection, DbError};
use crate::table::{Identifier, TableName};

fn prefix(target: &TableName) -> String {
    let digest = Sha256::of(target.to_string().as_bytes());
    format!("nats_sink_staging_{digest:.8}_")
}

fn beside(target: &TableName, name: String) -> TableName {
    TableName {
        schema: target.schema.clone(),
        name: Identifier::new(name),
    }
}

/// A name for each run, so that two runs never swap in each other's rows. Names sort by age.
pub fn new_table(target: &TableName) -> TableName {
    let (now, salt) = (Timestamp::now().epoch_micros(), fastrand::u32(..));
    beside(target, format!("{}{now}_{salt}", prefix(target)))
}

/// The table that a catalog lists as `found`, if a run that began before `ours` left it.
pub fn older(found: &str, target: &TableName, ours: &TableName) -> Option<TableName> {
    // In SQLite the schema is a part of the name.
    let name = &found[found.find(&prefix(target))?..];
    (name < ours.name.as_str()).then(|| beside(target, name.into()))
}

/// Drops what runs that began before `ours` left for the same target. One that still goes on then
/// fails, where it would have replaced newer rows with older ones.
pub async fn drop_older(
    connection: &mut dyn Connection,
    target: &TableName,
    ours: &TableName,
) -> Result<(), DbError> {
    let (prefix, dialect) = (prefix(target), connection.dialect());
    let query = dialect.tables_like(&format!("%{prefix}%"));
    let rows = connection.rows(&query, &[]).await?;
    for found in rows.iter().filter_map(|row| row[0].as_str()) {
        if let Some(table) = older(found, target, ours) {
            let table = dialect.table_name(&table);
            connection
                .execute(&format!("DROP TABLE IF EXISTS {table}"))
                .await?;
        }
    }
    Ok(())
}
