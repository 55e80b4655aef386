//! Reads a table's definition from the system tables.

use nats_sink_storage::sql::{DbError, Description, Fault, StoredColumn, join};
use nats_sink_storage::table::{Identifier, Table, TableName};

use super::client::Client;
use super::dialect::literal;
use super::engine::{Engine, OVER_SHARDS, SYNC_SETTINGS, is_true, list, unquoted};
use super::types;

/// The condition for one table's rows in a system table, whose column `field` has its name.
fn is_of(table: &TableName, field: &str) -> String {
    let database = table.schema.as_ref().map(|it| literal(it.as_str()));
    let database = database.unwrap_or_else(|| "currentDatabase()".into());
    let name = literal(table.name.as_str());
    format!("database = {database} AND {field} = {name}")
}

fn column([name, type_name, default_kind, default]: [String; 4]) -> StoredColumn {
    StoredColumn {
        has_default: !default_kind.is_empty(),
        default_varies: StoredColumn::is_varying(&default),
        is_generated: !matches!(default_kind.as_str(), "" | "DEFAULT"),
        ..types::column(name, type_name)
    }
}

struct Definition {
    engine: String,
    sorting_key: String,
    statement: String,
}

async fn definition(client: &Client, table: &TableName) -> Result<Option<Definition>, DbError> {
    let condition = is_of(table, "name");
    let query = format!(
        "SELECT engine, engine_full, sorting_key, create_table_query FROM system.tables WHERE \
         {condition}"
    );
    let row = client.texts(&query).await?.pop();
    Ok(
        row.map(|[name, engine, sorting_key, statement]| Definition {
            // A view has no engine of its own to spell out.
            engine: if engine.starts_with(&name) {
                engine
            } else {
                name
            },
            sorting_key,
            statement,
        }),
    )
}

/// For a `Distributed` table it is that of its shards, if this server is one of them.
async fn storing(client: &Client, table: &TableName) -> Result<Option<Definition>, DbError> {
    let Some(own) = definition(client, table).await? else {
        return Ok(None);
    };
    let engine = Engine::new(&own.engine);
    if let (true, [_, database, name, ..]) = (engine.is_distributed, &engine.arguments()[..]) {
        let shard = TableName {
            schema: Some(Identifier::new(unquoted(database))),
            name: Identifier::new(unquoted(name)),
        };
        if let Some(shard) = definition(client, &shard).await? {
            let engine = format!("{OVER_SHARDS}{}", shard.engine);
            return Ok(Some(Definition { engine, ..shard }));
        }
    }
    Ok(Some(own))
}

pub(super) async fn describe(
    client: &Client,
    table: &TableName,
) -> Result<Option<Description>, DbError> {
    let condition = is_of(table, "table");
    let query = format!(
        "SELECT name, type, default_kind, default_expression FROM system.columns WHERE {condition}"
    );
    let (definition, columns) = tokio::try_join!(storing(client, table), client.texts(&query))?;
    let Some(definition) = definition.filter(|_| !columns.is_empty()) else {
        return Ok(None);
    };
    let engine = Engine::new(&definition.engine);
    let (mut non_durable, mut refusal) = (None, None);
    match (engine.merging(), engine.name()) {
        (Some("" | "Replacing"), _) if syncs(client, engine).await? => {}
        (Some("" | "Replacing"), _) => {
            let settings = join(SYNC_SETTINGS, ", ", |it| format!("{it} = 1"));
            non_durable = Some(format!(
                "does not sync its inserts (ALTER TABLE ... MODIFY SETTING {settings})"
            ));
        }
        (_, "Distributed") => {
            non_durable = Some("is Distributed over tables that this server cannot show".into());
        }
        (_, name @ ("Buffer" | "Memory" | "Null" | "Log" | "TinyLog" | "StripeLog")) => {
            non_durable = Some(format!(
                "has the engine {name}, which syncs no row to a disk"
            ));
        }
        (_, name) => {
            refusal = Some(format!(
                "has the engine {name}, which does not keep each row as it was sent; write to a \
                 MergeTree, and fill this table from it by a materialized view"
            ));
        }
    }
    let order = list(&definition.sorting_key).into_iter().map(unquoted);
    Ok(Some(Description {
        columns: columns.into_iter().map(column).collect(),
        unique_keys: Vec::from_iter(engine.is_replacing().then(|| order.collect())),
        non_durable,
        refusal,
        is_view: false,
        version: definition.engine,
    }))
}

async fn syncs(client: &Client, engine: Engine<'_>) -> Result<bool, DbError> {
    for setting in SYNC_SETTINGS.into_iter().filter(|_| !engine.is_shared()) {
        let is_on = match engine.is_on(setting) {
            Some(is_on) => is_on,
            None => is_on_by_default(client, engine, setting).await?,
        };
        if !is_on {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn is_on_by_default(
    client: &Client,
    engine: Engine<'_>,
    setting: &str,
) -> Result<bool, DbError> {
    let is_replicated = engine.name().starts_with("Replicated");
    let kind = if is_replicated { "replicated_" } else { "" };
    let query =
        format!("SELECT value FROM system.{kind}merge_tree_settings WHERE name = '{setting}'");
    match client.texts(&query).await {
        Ok(rows) => Ok(rows.iter().any(|[value]| is_true(value))),
        // The account may not read the server's defaults.
        Err(error) if error.fault == Fault::Misconfigured => Ok(false),
        Err(error) => Err(error),
    }
}

/// Each insert looks for its sequences, which takes a read of that whole column without an index.
pub(super) async fn warn_if_unindexed(client: &Client, table: &Table) -> Result<(), DbError> {
    let (Some(stamp), Some(found)) = (table.stamp(), storing(client, &table.name).await?) else {
        return Ok(());
    };
    let name = |at: usize| table.columns[at].name.as_str();
    let mut order = list(&found.sorting_key).into_iter().map(unquoted);
    let first = order.find(|it| it != name(stamp.stream));
    let (sequence, time) = (name(stamp.sequence), name(stamp.time_ns));
    let has_index = |columns: &str| {
        let statement = found.statement.replace('`', "");
        statement.contains(&format!(" {columns} TYPE minmax"))
    };
    let serves = |column| first.as_deref() == Some(column) || has_index(column);
    let is_indexed = has_index(&format!("({sequence}, {time})"))
        || (!table.shares_keys() && (serves(sequence) || serves(time)));
    if !is_indexed && Engine::new(&found.engine).merging().is_some() {
        tracing::warn!(
            "the table {0} lacks an index, so inserts get slower as it grows; run ALTER TABLE {0} \
             ADD INDEX by_place ({sequence}, {time}) TYPE minmax GRANULARITY 1, and then \
             MATERIALIZE INDEX by_place",
            table.name
        );
    }
    Ok(())
}
