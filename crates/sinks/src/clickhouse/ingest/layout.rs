//! ingestr's table in ClickHouse, and whether a load can go on in one that exists.

use nats_sink_storage::sql::{Capacity, Description, Dialect, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Table, TableName};
use nats_sink_storage::table_store::{LoadMode, TableLoad};

use super::uri::Uri;
use crate::clickhouse::dialect::{ClickhouseDialect, literal, plain_type};
use crate::clickhouse::engine::{Engine, SYNC_SETTINGS};

/// The id in a streaming run's table, which an append has without keying by it.
const STREAMING_ID: &str = "msg_id";

pub(super) fn table_of(load: &TableLoad) -> &Table {
    &load.projection.tables()[0]
}

fn definition(column: &Column, table: &Table) -> String {
    let (name, plain) = (
        ClickhouseDialect.quote(&column.name),
        plain_type(column.kind),
    );
    if table.is_in_key(column) {
        format!("{name} {plain}")
    } else {
        format!("{name} Nullable({plain})")
    }
}

fn constant(value: &str) -> String {
    let is_number = value.parse().is_ok_and(f64::is_finite);
    if is_number {
        value.into()
    } else {
        literal(value)
    }
}

/// A table with a key replaces rows whatever engine is asked for, or a redelivery would stay.
pub(super) fn create_table(uri: &Uri, table: &Table, name: &TableName) -> String {
    let (merging, order) = match &table.key[..] {
        [] => ("", "tuple()".to_owned()),
        key => ("Replacing", ClickhouseDialect.names(table, key)),
    };
    let mut settings = uri.engine_settings.clone();
    for setting in SYNC_SETTINGS
        .into_iter()
        .filter(|_| !uri.allows_non_durable)
    {
        settings.insert(setting.into(), "1".into());
    }
    let settings = join(&settings, ", ", |(name, value)| {
        format!("{name} = {}", constant(value))
    });
    format!(
        "CREATE TABLE IF NOT EXISTS {} ({}) ENGINE = {}{merging}MergeTree ORDER BY ({order}){}{settings}",
        ClickhouseDialect.table_name(name),
        join(&table.columns, ", ", |column| definition(column, table)),
        uri.engine_family,
        if settings.is_empty() {
            ""
        } else {
            " SETTINGS "
        }
    )
}

/// Why a replace must not put its table in the place of this one.
pub(super) fn replace_obstacle(uri: &Uri, found: &Description) -> Option<String> {
    let engine = Engine::of(found);
    if engine.is_distributed || engine.merging().is_none() {
        return Some("is no MergeTree, and a replace would make it one. Use append".into());
    }
    let loses_replicas = engine.name().starts_with("Replicated") && uri.engine_family.is_empty();
    loses_replicas.then(|| {
        "is replicated, and a replace would end that. Use merge, or add \
         ?engine=replicated_merge_tree to --dest-uri"
            .into()
    })
}

/// The statements that make a table fit for a merge or an append, or why none can.
pub(super) fn changes(
    uri: &Uri,
    load: &TableLoad,
    name: &TableName,
    found: &Description,
) -> Result<Vec<String>, String> {
    let (table, engine) = (table_of(load), Engine::of(found));
    if let Some(problem) = found.refusal.clone().or_else(|| key_obstacle(load, found)) {
        return Err(problem);
    }
    let mut changes = Vec::new();
    match &found.non_durable {
        Some(_) if uri.allows_non_durable => {}
        Some(_) if load.evolves_schema && engine.merging().is_some() && !engine.is_distributed => {
            let settings = join(SYNC_SETTINGS, ", ", |setting| format!("{setting} = 1"));
            changes.push(format!("MODIFY SETTING {settings}"));
        }
        Some(problem) => {
            return Err(format!(
                "{problem}, so a crash could lose acknowledged messages. To accept that, add \
                 ?allow_non_durable=1 to --dest-uri"
            ));
        }
        None => {}
    }
    for column in &table.columns {
        let problem = match found.column(&column.name) {
            None if !column.may_be_added() => {
                "Runs with and without --stream lay out their \
                                               tables differently; name another --dest-table"
            }
            None if !load.evolves_schema => "--schema-contract forbids adding it",
            None => {
                changes.push(format!(
                    "ADD COLUMN IF NOT EXISTS {}",
                    definition(column, table)
                ));
                continue;
            }
            Some(stored) => {
                // The type JSON would drop nulls and respell numbers.
                let is_exact = column.kind != FieldType::Json || stored.capacity == Capacity::TEXT;
                if is_exact && stored.suits(column) && ClickhouseDialect.can_fill(stored) {
                    continue;
                }
                return Err(format!(
                    "has its column {} as {}, not {}. Name another --dest-table",
                    column.name,
                    stored.type_name,
                    plain_type(column.kind)
                ));
            }
        };
        return Err(format!("has no column {}. {problem}", column.name));
    }
    let name = ClickhouseDialect.table_name(name);
    let alter = |change| format!("ALTER TABLE {name} {change}");
    Ok(changes.into_iter().map(alter).collect())
}

fn key_obstacle(load: &TableLoad, found: &Description) -> Option<String> {
    let (table, engine) = (table_of(load), Engine::of(found));
    let order = found.unique_keys.first().map_or(&[][..], Vec::as_slice);
    let is_in_order = |column: &Column| order.iter().any(|it| column.name.is(it));
    let has_key = order.len() == table.key.len() && table.key_columns().all(is_in_order);
    let suits = match load.mode {
        LoadMode::Append if !engine.is_replacing() => true,
        _ if table.key.is_empty() => order.iter().any(|it| it == STREAMING_ID),
        _ => engine.is_replacing() && !engine.is_distributed && has_key,
    };
    let key = join(table.key_columns(), ", ", |column| column.name.to_string());
    let key = if key.is_empty() { STREAMING_ID } else { &key };
    (!suits).then(|| {
        format!(
            "would not keep one row for each key, as a ReplacingMergeTree that is ordered by \
             ({key}) does. Name another --dest-table"
        )
    })
}
