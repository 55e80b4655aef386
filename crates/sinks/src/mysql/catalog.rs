//! What the server says of a table.

use mysql_async::Error;
use nats_sink_storage::sql::{Description, Dialect, StoredColumn};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Identifier, TableName};

use super::dialect::MysqlDialect;
use super::session::{Rows, Session};
use super::types::capacity;

const NO_SUCH_DATABASE: u16 = 1049;
const NO_SUCH_TABLE: u16 = 1146;
const RIGHT_DENIED: u16 = 1142;

/// A view has none.
const ENGINE: &str = "SELECT t.ENGINE, e.TRANSACTIONS FROM information_schema.TABLES t \
    LEFT JOIN information_schema.ENGINES e ON e.ENGINE = t.ENGINE \
    WHERE t.TABLE_SCHEMA = COALESCE(?, DATABASE()) AND t.TABLE_NAME = ?";
/// It is empty for an account without the right `SHOW VIEW`.
const VIEW: &str = "SELECT VIEW_DEFINITION FROM information_schema.VIEWS \
    WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ?";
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
            let (column, extra) = (StoredColumn::from_row(row, capacity), text(&row[6]));
            let is_counter = extra.contains("auto_increment");
            // MySQL marks an expression, and MariaDB shows it like a constant.
            let is_expression = extra.contains("DEFAULT_GENERATED")
                || row[5].as_str().is_some_and(|it| it.ends_with(')'));
            let is_flag = column.type_name == "tinyint(1)";
            StoredColumn {
                holds: is_flag.then_some(FieldType::Boolean).or(column.holds),
                is_counter,
                is_generated: extra.contains(" GENERATED"),
                default_varies: is_counter || is_expression,
                compares_loosely: row[2].as_str().is_some_and(is_loose)
                    || keys.iter().any(|key| key.prefixed.contains(&column.name)),
                refuses_null: text(&row[3]) == "NO" && !is_counter && !is_filled_by_trigger,
                // An ENUM falls back on its first member.
                has_default: row[5] != Value::Null
                    || is_counter
                    || extra.contains("GENERATED")
                    || (column.type_name.starts_with("enum") && text(&row[3]) == "NO"),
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
    ([columns, "\n", engine, rest].concat(), next.parse().ok())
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

/// The names of the form `a`.`b` in a view's definition, among which are those of its tables.
fn names_in(definition: &str) -> Vec<TableName> {
    // The odd parts are names. A NUL stands in for a quote inside one.
    let definition = definition.replace("``", "\0");
    let parts = Vec::from_iter(definition.split('`'));
    let name = |part: &str| Identifier::new(part.replace('\0', "`"));
    let windows = parts.windows(3).skip(1).step_by(2);
    let qualified = windows.filter(|it| it[1] == ".").map(|it| TableName {
        schema: Some(name(it[0])),
        name: name(it[2]),
    });
    qualified.collect()
}

/// The engines of a table, or of the tables under a view.
#[derive(Default)]
struct Engines {
    is_view: bool,
    /// Those that have no transactions.
    non_durable: Vec<String>,
    /// A view does not show what is under it.
    is_hidden: bool,
}

impl Engines {
    async fn read(session: &mut Session, table: &TableName) -> Result<Self, Error> {
        let (mut engines, mut has_table) = (Self::default(), false);
        let (mut names, mut next) = (vec![table.clone()], 0);
        while let Some(name) = names.get(next).cloned() {
            next += 1;
            let found = about(session, ENGINE, &name).await?;
            let Some(row) = found.first() else { continue };
            if row[0] != Value::Null {
                has_table = true;
                engines
                    .non_durable
                    .extend((text(&row[1]) != "YES").then(|| text(&row[0])));
                continue;
            }
            let shown = about(session, VIEW, &name).await?;
            let under = names_in(&shown.first().map(|row| text(&row[0])).unwrap_or_default());
            engines.is_view = true;
            engines.is_hidden |= under.is_empty();
            for name in under {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        engines.is_hidden |= engines.is_view && !has_table;
        Ok(engines)
    }

    fn risk(&self) -> Option<String> {
        let hidden = "is a view whose tables this account cannot see without the rights SHOW VIEW \
                      and SELECT, and which may hide an engine without transactions";
        let named = self.non_durable.first();
        let named = named.map(|name| format!("uses the engine {name}, which has no transactions"));
        named.or_else(|| self.is_hidden.then(|| hidden.into()))
    }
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
    let mut rules = Rules::read(session, dialect, table).await?;
    for column in &mut rules.columns {
        // MariaDB's `JSON` is text with this check.
        let name = dialect.quote(&Identifier::new(&column.name));
        if version.contains(&format!("json_valid({name})")) {
            column.holds = Some(FieldType::Json);
        }
    }
    let engines = Engines::read(session, table).await?;
    let is_spent = |counter: &&StoredColumn| {
        let numbers = counter.largest_integer().zip(next_number);
        numbers.is_some_and(|(last, next)| next >= last)
    };
    let refusal = if engines.non_durable.iter().any(|it| it == "BLACKHOLE") {
        Some("uses the engine BLACKHOLE, which keeps no row; use InnoDB".into())
    } else {
        let counter = rules.counter.as_ref();
        counter.filter(is_spent).map(counter_has_run_out)
    };
    let found = Description {
        columns: rules.columns,
        unique_keys: rules.keys.into_iter().map(|key| key.columns).collect(),
        non_durable: engines.risk(),
        refusal,
        is_view: false,
        version,
    };
    Ok(if engines.is_view {
        found.of_a_view()
    } else {
        found
    })
}
