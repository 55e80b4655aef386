//! The tables that a replace fills, named so that a later run finds those of killed runs.

use nats_sink_model::record::{Sha256, Timestamp};
use nats_sink_storage::sql::{Connection, DbError};
use nats_sink_storage::table::{Identifier, TableName};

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
pub(super) fn new_table(target: &TableName) -> TableName {
    let (now, salt) = (Timestamp::now().epoch_micros(), fastrand::u32(..));
    beside(target, format!("{}{now}_{salt}", prefix(target)))
}

/// Drops what runs that began before `ours` left for the same target. One that still goes on then
/// fails, where it would have replaced newer rows with older ones.
pub(super) async fn drop_older(
    connection: &mut dyn Connection,
    target: &TableName,
    ours: &TableName,
) -> Result<(), DbError> {
    let (prefix, dialect) = (prefix(target), connection.dialect());
    let query = dialect.tables_like(&format!("%{prefix}%"));
    let rows = connection.rows(&query, &[]).await?;
    for found in rows.iter().filter_map(|row| row[0].as_str()) {
        // In SQLite the schema is a part of the name.
        let name = found.find(&prefix).map(|start| &found[start..]);
        if let Some(name) = name.filter(|name| *name < ours.name.as_str()) {
            let table = dialect.table_name(&beside(target, name.into()));
            connection
                .execute(&format!("DROP TABLE IF EXISTS {table}"))
                .await?;
        }
    }
    Ok(())
}
