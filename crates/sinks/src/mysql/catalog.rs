//! What the server says of a table.

use mysql_async::Error;
use nats_sink_storage::sql::{Description, Dialect, StoredColumn};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table::fields::Value;

use super::dialect::{self, MysqlDialect};
use super::session::{Rows, Session};

const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;
const RIGHT_DENIED: u16 = 1142;

/// A view has none.
const ENGINE: &str = "SELECT t.ENGINE, e.TRANSACTIONS FROM information_schema.TABLES t \
    LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE \
    WHERE t.TABLE_SCHEMA = COALESCE(?, DATABASE()) AND t.TABLE_NAME = ?";
/// An account sees them only if it has the right `TRIGGER`.
const TRIGGERS: &str = "SELECT ACTION_TIMING, EVENT_MANIPULATION FROM information_schema.TRIGGERS \
    WHERE EVENT_OBJECT_SCHEMA = COALESCE(?, DATABASE()) AND EVENT_OBJECT_TABLE = ? \
    AND EVENT_MANIPULATION <> 'DELETE'";

pub(super) struct UniqueKey {
    pub name: String,
    pub columns: Vec<String>,
    /// Those of the columns of which it takes only the start.
    pub prefixed: Vec<String>,
}

/// What bears on whether a table takes a row.
pub(super) struct Rules {
    pub columns: Vec<StoredColumn>,
    pub keys: Vec<UniqueKey>,
    /// The `AUTO_INCREMENT` column.
    pub counter: Option<StoredColumn>,
    pub has_triggers: bool,
}

fn text(value: &Value) -> String {
    value.to_text().unwrap_or_default()
}

pub(super) fn is_missing(error: &Error) -> bool {
    matches!(error, Error::Server(error) if [NO_SUCH_DATABASE, NO_SUCH_TABLE].contains(&error.code))
}

async fn about(session: &mut Session, query: &str, table: &TableName) -> Result<Rows, Error> {
    let schema = table.schema.as_ref().map(|schema| schema.as_str());
    session.select(query, (schema, table.name.as_str())).await
}

/// Only the binary collations that count trailing spaces compare as bytes.
fn is_loose(collation: &str) -> bool {
    !["_nopad_bin", "_0900_bin", "binary"]
        .iter()
        .any(|exact| collation.ends_with(exact))
}

impl Rules {
    pub async fn read(
        session: &mut Session,
        dialect: &MysqlDialect,
        table: &TableName,
    ) -> Result<Self, Error> {
        let name = dialect.table_name(table);
        let columns = session
            .run(&format!("SHOW FULL COLUMNS FROM {name}"))
            .await?;
        let parts = session
            .run(&format!("SHOW INDEX FROM {name} WHERE Non_unique = 0"))
            .await?;
        let triggers = about(session, TRIGGERS, table).await?;
        let key = |parts: &[Vec<Value>]| UniqueKey {
            name: text(&parts[0][2]),
            columns: parts.iter().map(|part| text(&part[4])).collect(),
            prefixed: parts
                .iter()
                .filter(|part| part[7] != Value::Null)
                .map(|part| text(&part[4]))
                .collect(),
        };
        let keys: Vec<_> = parts
            .chunk_by(|left, right| left[2] == right[2])
            .map(key)
            .collect();
        let is_filled_by_trigger = triggers.contains(&vec!["BEFORE".into(), "INSERT".into()]);
        let column = |row: &Vec<Value>| {
            let (column, extra) = (StoredColumn::from_row(row, dialect::holds), text(&row[6]));
            let is_counter = extra.contains("auto_increment");
            StoredColumn {
                compares_loosely: row[2].as_str().is_some_and(is_loose)
                    || keys.iter().any(|key| key.prefixed.contains(&column.name)),
                refuses_null: text(&row[3]) == "NO" && !is_counter && !is_filled_by_trigger,
                // An ENUM falls back on its first member.
                has_default: row[5] != Value::Null
                    || is_counter
                    || extra.contains("GENERATED")
                    || column.type_name.starts_with("enum"),
                ..column
            }
        };
        let counter = columns
            .iter()
            .find(|row| text(&row[6]).contains("auto_increment"));
        Ok(Self {
            counter: counter.map(column),
            columns: columns.iter().map(column).collect(),
            has_triggers: !triggers.is_empty(),
            keys,
        })
    }
}

pub(super) fn counter_has_run_out(counter: &StoredColumn) -> String {
    format!(
        "has run out of numbers in its AUTO_INCREMENT column {}; widen it",
        counter.name
    )
}

/// The table's `CREATE` statement without the counter's next number, which every write changes.
fn split_definition(shown: &Rows) -> (String, Option<i64>) {
    let statement = shown.first().map(|row| text(&row[1])).unwrap_or_default();
    // That of a view says nothing of its columns.
    let Some((columns, options)) = statement.rsplit_once("\n) ENGINE=") else {
        return (String::new(), None);
    };
    let (engine, rest) = options
        .split_once(" AUTO_INCREMENT=")
        .unwrap_or((options, ""));
    let digits = rest
        .find(|it: char| !it.is_ascii_digit())
        .unwrap_or(rest.len());
    let (next, rest) = rest.split_at(digits);
    ([columns, engine, rest].concat(), next.parse().ok())
}

/// Keeps `ALTER TABLE` out until the transaction ends, and says whether the table is as `known`.
pub(super) async fn hold(
    session: &mut Session,
    dialect: &MysqlDialect,
    table: &TableName,
    known: &Description,
) -> Result<bool, Error> {
    let name = dialect.table_name(table);
    let lock = format!("SELECT 1 FROM {name} LIMIT 0");
    if known.version.is_empty() {
        session.run(&lock).await?;
        return Ok(describe(session, dialect, table).await? == *known);
    }
    let shown = session
        .run(&format!("{lock}; SHOW CREATE TABLE {name}"))
        .await?;
    Ok(split_definition(&shown).0 == known.version)
}

pub(super) async fn describe(
    session: &mut Session,
    dialect: &MysqlDialect,
    table: &TableName,
) -> Result<Description, Error> {
    // It is read first, so that a change during the other queries shows at the next write.
    let show = format!("SHOW CREATE TABLE {}", dialect.table_name(table));
    let (version, next_number) = match session.run(&show).await {
        Err(Error::Server(error)) if error.code == RIGHT_DENIED => (String::new(), None),
        shown => split_definition(&shown?),
    };
    let rules = Rules::read(session, dialect, table).await?;
    let engine = about(session, ENGINE, table).await?;
    let engine = engine
        .iter()
        .find(|row| text(&row[1]) != "YES")
        .map(|row| text(&row[0]));
    let is_spent = |counter: &&StoredColumn| {
        dialect
            .largest_integer(counter)
            .zip(next_number)
            .is_some_and(|(last, next)| next >= last)
    };
    let refusal = match engine.as_deref() {
        Some("BLACKHOLE") => {
            Some("uses the engine BLACKHOLE, which keeps no row; use InnoDB".into())
        }
        _ => rules
            .counter
            .as_ref()
            .filter(is_spent)
            .map(counter_has_run_out),
    };
    Ok(Description {
        columns: rules.columns,
        unique_keys: rules.keys.into_iter().map(|key| key.columns).collect(),
        non_durable: engine.map(|name| match name.as_str() {
            "" => "is a view, which may hide an engine without transactions".into(),
            _ => format!("uses the engine {name}, which has no transactions"),
        }),
        refusal,
        version,
    })
}
