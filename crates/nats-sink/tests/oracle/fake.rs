//! A stand-in behind the driver's trait. SQLite runs the statements, so keys and transactions are
//! real. It knows only those of Oracle's own rules that are written out here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use nats_sink_model::json::Json;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Sink, async_trait};
use nats_sink_sinks::oracle::{Bind, Driver, DriverError, Session};
use nats_sink_storage::spec::SinkContext;
use nats_sink_storage::sql::EachRow;
use nats_sink_storage::table::fields::Value;
use parking_lot::Mutex;
use rusqlite::params_from_iter;
use rusqlite::types::Value as Cell;
use serde_json::json;
use tempfile::TempDir;

/// A key is named after its columns, because SQLite's error names only those.
const KEYS: &str = "SELECT (SELECT group_concat(upper(name), '+') FROM pragma_index_info(l.name)), \
    i.name FROM pragma_index_list(?2) l, pragma_index_info(l.name) i \
    WHERE l.\"unique\" AND ?1 IS ?3 AND ?2 = ?4 ORDER BY 1";
const DEMANDS: &str = "SELECT name FROM pragma_table_info(?2) \
    WHERE \"notnull\" AND dflt_value IS NULL AND ?1 IS ?3 AND ?2 = ?4";
const ORIGINS: &str = "SELECT name, dflt_value IS NOT NULL, hidden > 1, 0 \
    FROM pragma_table_xinfo(?2) WHERE ?1 IS ?1";

type Trap = Box<dyn FnOnce() -> Result<(), DriverError> + Send>;

#[derive(Clone, Debug)]
pub struct Call {
    pub sql: String,
    pub rows: Vec<Vec<serde_json::Value>>,
}

pub struct State {
    version: usize,
    folder: TempDir,
    pub is_down: AtomicBool,
    pub logins: AtomicUsize,
    calls: Mutex<Vec<Call>>,
    traps: Mutex<VecDeque<(&'static str, Trap)>>,
}

#[derive(Clone)]
pub struct Fake(pub Arc<State>);

pub fn ora(code: usize, words: &str) -> DriverError {
    let message = format!("ORA-{code:05}: {words}");
    DriverError::Server { code, message }
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let rest = text.split_once(start).map_or("", |(_, rest)| rest);
    rest.split_once(end).map_or(rest, |(inside, _)| inside)
}

impl Fake {
    pub fn new(version: usize) -> Self {
        Self(Arc::new(State {
            version,
            folder: TempDir::new().unwrap(),
            is_down: false.into(),
            logins: 0.into(),
            calls: Mutex::default(),
            traps: Mutex::default(),
        }))
    }

    pub fn sink_with(&self, settings: serde_json::Value, context: &SinkContext) -> Box<dyn Sink> {
        let config = super::section(settings);
        config.sink_on(Arc::new(self.clone()), &config.tables, context)
    }

    pub fn sink(&self, settings: serde_json::Value) -> Box<dyn Sink> {
        self.sink_with(settings, &SinkContext::default())
    }

    /// A session of the test's own, which sees only what is committed.
    pub fn sqlite(&self) -> rusqlite::Connection {
        let sqlite = rusqlite::Connection::open(self.0.folder.path().join("db")).unwrap();
        sqlite.execute_batch("PRAGMA synchronous = OFF").unwrap();
        sqlite
    }

    /// `query` selects one value.
    pub fn select(&self, query: &str) -> Vec<String> {
        let sqlite = self.sqlite();
        let mut statement = sqlite.prepare(query).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        let text = |cell| value(cell).to_text().unwrap_or("NULL".into());
        rows.map(|cell| text(cell.unwrap())).collect()
    }

    pub fn count(&self, table: &str) -> String {
        self.select(&format!("SELECT count(*) FROM {table}"))
            .remove(0)
    }

    /// Runs `trap` before the next call that starts with `words`, once earlier traps have sprung.
    pub fn before(
        &self,
        words: &'static str,
        trap: impl FnOnce() -> Result<(), DriverError> + Send + 'static,
    ) {
        self.0.traps.lock().push_back((words, Box::new(trap)));
    }

    pub fn fail(&self, words: &'static str, error: DriverError) {
        self.before(words, || Err(error));
    }

    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.0.calls.lock())
    }

    fn call(&self, sql: &str, rows: &[Vec<Bind<'_>>]) -> Result<(), DriverError> {
        let shown = |bind: &Bind<'_>| match (bind, cell(bind)) {
            (Bind::BinaryJson(text), _) => json!({"binary": text}),
            (_, Cell::Integer(number)) => number.into(),
            (_, other) => value(other).to_text().into(),
        };
        let rows = rows.iter().map(|row| row.iter().map(shown).collect());
        let (sql, rows) = (sql.to_owned(), rows.collect());
        let trap = self
            .0
            .traps
            .lock()
            .pop_front_if(|(words, _)| sql.starts_with(*words));
        self.0.calls.lock().push(Call { sql, rows });
        if self.0.is_down.load(Ordering::SeqCst) {
            return Err(ora(3113, "end-of-file on communication channel"));
        }
        trap.map_or(Ok(()), |(_, trap)| trap())
    }
}

fn cell(bind: &Bind<'_>) -> Cell {
    match bind {
        Bind::Null(_) => Cell::Null,
        Bind::BinaryJson(text) => Cell::Text((*text).into()),
        Bind::Value(Value::Integer(number)) => Cell::Integer(*number),
        Bind::Value(Value::Boolean(truth)) => Cell::Integer((*truth).into()),
        Bind::Value(Value::Bytes(bytes)) => Cell::Blob(bytes.clone()),
        // In Oracle, empty text is null.
        Bind::Value(value) => value.to_text().filter(|text| !text.is_empty()).into(),
    }
}

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => Value::Float(number),
        Cell::Text(text) => text.into(),
        Cell::Blob(bytes) => Value::Bytes(bytes),
        Cell::Null => Value::Null,
    }
}

fn in_oracles_words(error: rusqlite::Error) -> DriverError {
    let words = error.to_string();
    let column = words.rsplit('.').next().unwrap();
    match words.split(':').next().unwrap() {
        "UNIQUE constraint failed" => {
            let columns = words.split(", ").filter_map(|it| it.rsplit('.').next());
            let key = Vec::from_iter(columns).join("+").to_uppercase();
            ora(
                1,
                &format!("unique constraint (APP.{key}) violated\nORA-03301: secret"),
            )
        }
        "NOT NULL constraint failed" => {
            ora(1400, &format!("cannot insert NULL into (\"{column}\")"))
        }
        "CHECK constraint failed" => ora(2290, "check constraint violated"),
        "no such table" => ora(942, "table or view does not exist"),
        _ => panic!("the stand-in cannot run this: {words}"),
    }
}

fn in_sqlites_words(sql: &str) -> String {
    if sql.contains("all_constraints") {
        return KEYS.into();
    }
    if sql.contains("all_tab_columns") {
        return DEMANDS.into();
    }
    if sql.contains("all_tab_cols") {
        return ORIGINS.into();
    }
    if sql.ends_with(" VALUES (DEFAULT)") {
        return format!("INSERT INTO {} DEFAULT VALUES", between(sql, "INTO ", " ("));
    }
    if sql.starts_with("MERGE") {
        // Every row that the writer merges is there.
        return format!(
            "UPDATE {} AS target SET {} FROM {} AS source WHERE {}",
            between(sql, "INTO ", " target"),
            between(sql, "UPDATE SET ", " WHEN NOT").replace("target.", ""),
            between(sql, "USING ", " source"),
            between(sql, "source ON ", " WHEN")
        );
    }
    let sql = match sql.split_once(" ADD (") {
        Some((table, column)) => format!("{table} ADD {}", &column[..column.len() - 1]),
        None => sql.into(),
    };
    sql.replace(" CHAR)", ")")
        .replace(" FOR UPDATE", "")
        .replace("json_value", "json_extract")
        .replace("fetch first", "limit")
        .replace(" rows only", "")
}

impl Driver for Fake {
    fn connect(&self) -> Result<Box<dyn Session>, DriverError> {
        self.0.logins.fetch_add(1, Ordering::SeqCst);
        self.call("LOGIN", &[])?;
        Ok(Box::new(FakeSession(self.clone(), self.sqlite())))
    }
}

struct FakeSession(Fake, rusqlite::Connection);

impl FakeSession {
    fn end(&self, word: &str) -> Result<(), DriverError> {
        self.0.call(word, &[])?;
        if !self.1.is_autocommit() {
            self.1.execute_batch(word).unwrap();
        }
        Ok(())
    }
}

impl Session for FakeSession {
    fn major_version(&self) -> usize {
        self.0.0.version
    }

    fn execute(&mut self, sql: &str, rows: &[Vec<Bind<'_>>]) -> Result<u64, DriverError> {
        self.0.call(sql, rows)?;
        if sql.starts_with("ALTER SESSION") {
            return Ok(0);
        }
        if sql.starts_with("CREATE") || sql.starts_with("ALTER") {
            assert!(self.1.is_autocommit(), "DDL would commit the transaction");
        } else if self.1.is_autocommit() {
            self.1.execute_batch("BEGIN").unwrap();
        }
        let mut statement = self
            .1
            .prepare(&in_sqlites_words(sql))
            .map_err(in_oracles_words)?;
        let run = |row: &Vec<Bind<'_>>| statement.execute(params_from_iter(row.iter().map(cell)));
        let changed: Result<usize, _> = rows.iter().map(run).sum();
        Ok(changed.map_err(in_oracles_words)? as u64)
    }

    fn query(
        &mut self,
        sql: &str,
        binds: &[Bind<'_>],
        each: &mut EachRow<'_>,
    ) -> Result<(), DriverError> {
        self.0.call(sql, &[binds.to_vec()])?;
        let mut statement = self
            .1
            .prepare(&in_sqlites_words(sql))
            .map_err(in_oracles_words)?;
        let width = statement.column_count();
        let mut rows = statement
            .query(params_from_iter(binds.iter().map(cell)))
            .unwrap();
        while let Some(row) = rows.next().unwrap() {
            if each((0..width).map(|at| value(row.get_unwrap(at))).collect()).is_break() {
                break;
            }
        }
        Ok(())
    }

    fn columns(&mut self, sql: &str) -> Result<Vec<(String, String)>, DriverError> {
        self.0.call(sql, &[])?;
        self.1.prepare(sql).map_err(in_oracles_words)?;
        let query = "SELECT name, type FROM pragma_table_xinfo(?1)";
        let mut statement = self.1.prepare(query).unwrap();
        let columns = statement.query_map([between(sql, "\"", "\"")], |row| row.try_into());
        Ok(columns.unwrap().map(Result::unwrap).collect())
    }

    fn commit(&mut self) -> Result<(), DriverError> {
        self.end("COMMIT")?;
        self.0.call("ANSWER", &[])
    }

    fn rollback(&mut self) -> Result<(), DriverError> {
        self.end("ROLLBACK")
    }
}

/// A stand-in, and the settings of the sink on it.
pub struct Place(pub Fake, pub serde_json::Value);

#[async_trait]
impl Destination for Place {
    fn open(&self) -> Box<dyn Sink> {
        let mut settings = self.1.clone();
        settings["payload_mode"] = "json_only".into();
        self.0.sink(settings)
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let read = |row: String| {
            let (sequence, payload) = row.split_once('|').unwrap();
            (
                sequence.parse().unwrap(),
                Json::parse(payload.as_bytes()).unwrap(),
            )
        };
        let rows = self
            .0
            .select("SELECT stream_sequence || '|' || payload_json FROM events");
        rows.into_iter().map(read).collect()
    }

    async fn break_down(&self) {
        self.0.0.is_down.store(true, Ordering::SeqCst);
    }

    async fn mend(&self) {
        self.0.0.is_down.store(false, Ordering::SeqCst);
    }
}
