//! Projections that give a message no row, several rows or a delete.

use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::{PayloadFormat, Record, Rejection, Timestamp};
use nats_sink_model::sink::suite::{self, Destination};
use nats_sink_model::sink::{Outcome, Sink, WriteError, async_trait};
use nats_sink_storage::sql::{Database, SqlSink, WriterOptions};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{
    Cell, Change, Column, Deletes, Identifier, KeyRule, OnConflict, Projection, Role, RowWriter,
    Table, TableName,
};

use super::store::{Store, write};

/// A row for each message, by its place in the stream.
const EVENTS: usize = 0;
/// Several rows for each message.
const LINES: usize = 1;
/// A row for each `id`, which the newest message puts or deletes.
const ITEMS: usize = 2;

/// A row's table and change, and its `id` and `body`. A put without a body is a bad row.
type Wanted = (usize, Change, Value, Option<String>);

/// Three tables whose names start with that of a store's.
#[derive(Clone)]
struct Tables {
    database: Arc<dyn Database>,
    tables: Vec<Arc<Table>>,
    rows_of: fn(&Record) -> Vec<Wanted>,
}

impl Tables {
    fn of(store: &Store) -> Self {
        let (database, name) = (store.database(), store.table());
        let column = |name, kind, role| Column::new(Identifier::new(name), kind, role);
        // The stamp stands elsewhere than in the event table.
        let columns = vec![
            column("id", FieldType::Text, Role::Field),
            Column {
                not_null: true,
                ..column("body", FieldType::Text, Role::Field)
            },
            column("time_ns", FieldType::Integer, Role::StreamTime),
            column("seq", FieldType::Integer, Role::Sequence),
            column("stream", FieldType::Text, Role::Stream),
        ];
        let table = |(suffix, key, key_rule): (&str, &[usize], _)| {
            let name = TableName {
                schema: None,
                name: Identifier::new(format!("{name}_{suffix}")),
            };
            let others = (0..columns.len()).filter(|at| !key.contains(at));
            Arc::new(Table {
                key: key.to_vec(),
                key_rule,
                on_conflict: OnConflict::Update(others.collect()),
                deletes: match key_rule {
                    KeyRule::NewestWins => Deletes::Remove,
                    _ => Deletes::Never,
                },
                ..Table::new(name, columns.clone())
            })
        };
        let tables = [
            ("events", &[4, 3][..], KeyRule::Position),
            ("lines", &[4, 3, 0], KeyRule::Position),
            ("items", &[0], KeyRule::NewestWins),
        ];
        Self {
            database,
            tables: tables.map(table).into(),
            rows_of: as_the_payload_says,
        }
    }

    fn with(&self, rows_of: fn(&Record) -> Vec<Wanted>) -> Self {
        Self {
            rows_of,
            ..self.clone()
        }
    }

    fn sink(&self) -> SqlSink {
        let options = WriterOptions {
            auto_create: true,
            timeout: Some(nats_sink_storage::sql::DEFAULT_TIMEOUT),
            ..WriterOptions::default()
        };
        SqlSink::new(self.database.clone(), Arc::new(self.clone()), options)
    }

    /// Runs a statement in which `@` stands for the table's name.
    async fn execute(&self, table: usize, statement: &str) {
        let statement = statement.replace('@', self.tables[table].name.name.as_str());
        let mut connection = self.database.connect().await.unwrap();
        connection.execute(&statement).await.unwrap();
        connection.close().await;
    }

    /// Each row as its values with `|` between them.
    async fn select(&self, table: usize, columns: &str) -> Vec<String> {
        let name = &self.tables[table].name;
        let query = format!("SELECT {columns} FROM {name} ORDER BY seq, id");
        let mut connection = self.database.connect().await.unwrap();
        let rows = connection.rows(&query, &[]).await;
        connection.close().await;
        let spell = |row: Vec<Value>| Vec::from_iter(row.iter().flat_map(Value::to_text)).join("|");
        rows.unwrap().into_iter().map(spell).collect()
    }

    async fn drop_all(&self) {
        for table in [EVENTS, LINES, ITEMS] {
            self.execute(table, "DROP TABLE IF EXISTS @").await;
        }
        self.execute(ITEMS, "DROP TABLE IF EXISTS @_nats_stamps")
            .await;
    }
}

impl Projection for Tables {
    fn tables(&self) -> &[Arc<Table>] {
        &self.tables
    }

    fn project(
        &self,
        record: &Record,
        _: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        let origin = &record.origin;
        for (table, change, id, body) in (self.rows_of)(record) {
            let cells: [Cell<'_>; 5] = [
                self.tables[table].columns[0].kind.restore(id).into(),
                body.as_deref().into(),
                origin.timestamp_ns.into(),
                origin.stream_sequence.cast_signed().into(),
                Cell::from(&*origin.stream),
            ];
            out.row(table, change, &mut cells.into_iter());
        }
        Ok(())
    }
}

/// For a payload such as `+a,-b`: `+` puts an item, `-` deletes one, `!` puts a bad one, `e` adds
/// an event and `l` a line.
fn as_the_payload_says(record: &Record) -> Vec<Wanted> {
    let row = |word: &str| {
        let (sign, id) = word.split_at(1);
        let body = Some("body".to_owned());
        match sign {
            "+" => (ITEMS, Change::Put, id.into(), body),
            "-" => (ITEMS, Change::Delete, id.into(), None),
            "!" => (ITEMS, Change::Put, id.into(), None),
            "e" => (EVENTS, Change::Put, id.into(), body),
            _ => (LINES, Change::Put, id.into(), body),
        }
    };
    let words = record.payload().text().unwrap().split_terminator(',');
    words.map(row).collect()
}

fn message(sequence: u64, payload: &str) -> Arc<Record> {
    Arc::new(Record::sample(sequence, "items", payload.to_owned()))
}

/// The payload, unless it is that of the suite's bad record.
fn json_of(record: &Record) -> Option<String> {
    let payload = record.payload();
    let text = payload.text().map(str::to_owned);
    text.filter(|_| payload.format() == PayloadFormat::Json)
}

fn event(body: Option<String>) -> Wanted {
    (EVENTS, Change::Put, "event".into(), body)
}

/// The last of the three rows is the bad one.
fn an_event_and_two_lines(record: &Record) -> Vec<Wanted> {
    vec![
        event(record.payload().text().map(str::to_owned)),
        (LINES, Change::Put, "a".into(), Some("first".into())),
        (LINES, Change::Put, "b".into(), json_of(record)),
    ]
}

fn an_event_and_a_delete(record: &Record) -> Vec<Wanted> {
    let id = record.origin.stream_sequence.to_string().into();
    vec![(ITEMS, Change::Delete, id, None), event(json_of(record))]
}

fn an_event_or_no_row(record: &Record) -> Vec<Wanted> {
    let is_kept = !record.payload().bytes().is_empty();
    Vec::from_iter(is_kept.then(|| event(json_of(record))))
}

/// Puts a message without rows before each record.
struct WithHeartbeats(SqlSink);

#[async_trait]
impl Sink for WithHeartbeats {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let pair = |it: &Arc<Record>| [message(1000 + it.origin.stream_sequence, ""), it.clone()];
        let outcomes = self
            .0
            .write(&Vec::from_iter(batch.iter().flat_map(pair)))
            .await?;
        assert_eq!(outcomes.len(), 2 * batch.len());
        assert!(outcomes.iter().step_by(2).all(|it| *it == Outcome::NoRow));
        Ok(outcomes.into_iter().skip(1).step_by(2).collect())
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.0.check().await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    NoRow,
    ThreeRows,
    Delete,
}

/// More than the suite has messages.
const WAITING_ITEMS: u64 = 310;

struct Projected<'a>(&'a Tables, Kind);

#[async_trait]
impl Destination for Projected<'_> {
    fn open(&self) -> Box<dyn Sink> {
        match self.1 {
            Kind::NoRow => Box::new(WithHeartbeats(self.0.with(an_event_or_no_row).sink())),
            Kind::ThreeRows => Box::new(self.0.with(an_event_and_two_lines).sink()),
            Kind::Delete => Box::new(self.0.with(an_event_and_a_delete).sink()),
        }
    }

    /// The other tables must show all the changes of these messages, and none of any other.
    async fn read_back(&self) -> Vec<(u64, Json)> {
        let read = |row: &String| {
            let (sequence, body) = row.split_once('|').unwrap();
            (
                sequence.parse().unwrap(),
                Json::parse(body.as_bytes()).unwrap(),
            )
        };
        let events = self.0.select(EVENTS, "seq, body").await;
        let events: Vec<(u64, Json)> = events.iter().map(read).collect();
        let stored = Vec::from_iter(events.iter().map(|(sequence, _)| *sequence));
        if self.1 == Kind::ThreeRows {
            let lines = stored
                .iter()
                .flat_map(|n| [format!("{n}|a"), format!("{n}|b")]);
            assert_eq!(self.0.select(LINES, "seq, id").await, Vec::from_iter(lines));
        }
        if self.1 == Kind::Delete {
            let left = (1..=WAITING_ITEMS).filter(|n| !stored.contains(n));
            let mut left = Vec::from_iter(left.map(|n| n.to_string()));
            left.sort();
            assert_eq!(self.0.select(ITEMS, "id").await, left);
        }
        events
    }

    async fn break_down(&self) {
        self.0
            .execute(EVENTS, "ALTER TABLE @ RENAME COLUMN seq TO gone")
            .await;
    }

    async fn mend(&self) {
        self.0
            .execute(EVENTS, "ALTER TABLE @ RENAME COLUMN gone TO seq")
            .await;
    }
}

async fn run_suite(tables: &Tables, kind: Kind) {
    let fresh = async || {
        tables.drop_all().await;
        if kind == Kind::Delete {
            let items = String::from_iter((1..=WAITING_ITEMS).map(|n| format!("+{n},")));
            assert_eq!(write(&tables.sink(), &[message(0, &items)]).await, "s");
        }
        Projected(tables, kind)
    };
    suite::what_is_reported_stored_can_be_read_back_at_once(&fresh().await).await;
    suite::a_batch_written_again_after_a_restart_is_recognised(&fresh().await).await;
    suite::a_record_that_comes_twice_in_a_batch_is_recognised(&fresh().await).await;
    suite::one_bad_record_is_refused_alone(&fresh().await).await;
    suite::an_outage_blames_no_record_and_heals(&fresh().await).await;
    suite::a_recreated_stream_is_no_duplicate_and_overwrites_nothing(&fresh().await).await;
}

pub async fn messages_without_rows_pass_the_suite(store: &Store) {
    let tables = &Tables::of(store);
    run_suite(tables, Kind::NoRow).await;
    assert_eq!(write(&tables.sink(), &[message(1, "")]).await, "n");
}

pub async fn three_rows_in_two_tables_pass_the_suite(store: &Store) {
    let tables = &Tables::of(store);
    run_suite(tables, Kind::ThreeRows).await;
}

pub async fn deletes_pass_the_suite(store: &Store) {
    let tables = &Tables::of(store);
    run_suite(tables, Kind::Delete).await;
}

pub async fn the_newer_of_a_put_and_a_delete_wins(store: &Store) {
    let tables = &Tables::of(store);
    let sink = tables.sink();
    for (batch, outcomes, items) in [
        (&[(5, "+a,+A,+a ,+b")][..], "s", "A|5 a|5 a |5 b|5"),
        (&[(4, "-a")], "d", "A|5 a|5 a |5 b|5"),
        (&[(6, "-a")], "s", "A|5 a |5 b|5"),
        (&[(6, "-a"), (7, "-A,-a ")], "ds", "b|5"),
        (&[(9, "-b"), (8, "+b")], "sd", ""),
        (&[(11, "-c"), (10, "+c")], "nd", ""),
        (&[(10, "+c"), (5, "+a"), (11, "-c")], "ddd", ""),
        (
            &[(12, "+d"), (13, "-d"), (12, "+d"), (14, "+e")],
            "ssds",
            "e|14",
        ),
        (&[(15, "-e"), (17, "+e"), (16, "-e")], "ssd", "e|17"),
        (&[(18, "+e"), (19, "-e"), (20, "+f")], "sss", "f|20"),
        (&[(21, "-f,+f"), (22, "+g,-g")], "sn", "f|21"),
        (&[(21, "-f,+f"), (22, "+g,-g")], "dd", "f|21"),
        (&[(23, "-f,!h"), (24, "+i")], "xs", "f|21 i|24"),
    ] {
        let batch = Vec::from_iter(batch.iter().map(|(n, payload)| message(*n, payload)));
        assert_eq!(write(&sink, &batch).await, outcomes, "{items}");
        let mut found = tables.select(ITEMS, "id, seq").await;
        found.sort_by_key(|row| row.replace('|', "\0"));
        assert_eq!(found.join(" "), items);
    }
}

pub async fn a_delete_finds_exactly_its_key_of_each_type(store: &Store) {
    let tables = &Tables::of(store);
    let long = "123456789012345678901234.567";
    let longer = "123456789012345678901234.568";
    for (kind, kept, deleted) in [
        ("integer", "9007199254740992", "9007199254740993"),
        ("decimal(30,3)", long, longer),
        ("boolean", "false", "true"),
        (
            "timestamp",
            "2026-01-02T03:04:05.000001Z",
            "2026-01-02T03:04:05.000002Z",
        ),
        ("date", "1969-01-02", "1969-01-03"),
    ] {
        let mut tables = tables.clone();
        Arc::make_mut(&mut tables.tables[ITEMS]).columns[0].kind = kind.parse().unwrap();
        let sink = tables.sink();
        let puts = [
            message(1, &format!("+{kept}")),
            message(2, &format!("+{deleted}")),
        ];
        assert_eq!(write(&sink, &puts).await, "ss", "{kind}");
        assert_eq!(
            write(&sink, &[message(3, &format!("-{deleted}"))]).await,
            "s",
            "{kind}"
        );
        assert_eq!(tables.select(ITEMS, "seq").await, ["1"], "{kind}");
        tables.drop_all().await;
    }
}

pub async fn no_row_of_a_message_is_stored_unless_all_are(store: &Store) {
    let tables = &Tables::of(store);
    let sink = tables.sink();
    assert_eq!(write(&sink, &[message(1, "e1,+a")]).await, "s");

    let mut of_a_recreated_stream = message(1, "l1,e1,-a,+b");
    Arc::make_mut(&mut of_a_recreated_stream)
        .origin
        .timestamp_ns += 1_000_000_000;
    let same_key_twice = message(3, "e1,l1,l1");
    let batch = [of_a_recreated_stream, message(2, "l1"), same_key_twice];
    assert_eq!(write(&sink, &batch).await, "?sx");
    assert_eq!(tables.select(LINES, "seq").await, ["2"]);
    assert_eq!(tables.select(ITEMS, "id").await, ["a"]);

    tables
        .execute(LINES, "ALTER TABLE @ RENAME COLUMN seq TO gone")
        .await;
    let batch = [message(4, "e1,l1"), message(5, "+c")];
    assert_eq!(write(&tables.sink(), &batch).await, "?s");
    assert_eq!(tables.select(EVENTS, "seq").await, ["1"]);
}

/// For PostgreSQL and SQLite, where a trigger can skip a row in silence.
pub async fn a_delete_that_a_trigger_skips_is_not_acknowledged(store: &Store) {
    let tables = &Tables::of(store);
    let sink = tables.sink();
    assert_eq!(write(&sink, &[message(1, "+a,+b")]).await, "s");
    let trigger = if store.is_postgres() {
        "CREATE FUNCTION @_keep() RETURNS trigger LANGUAGE plpgsql AS \
         $$ BEGIN RETURN NULL; END $$; CREATE TRIGGER keep BEFORE DELETE ON @ \
         FOR EACH ROW WHEN (old.id = 'a') EXECUTE FUNCTION @_keep()"
    } else {
        "CREATE TRIGGER keep BEFORE DELETE ON @ WHEN old.id = 'a' BEGIN SELECT raise(IGNORE); END"
    };
    tables.execute(ITEMS, trigger).await;
    assert_eq!(
        write(&sink, &[message(2, "-a"), message(3, "-b")]).await,
        "!s"
    );
    assert_eq!(tables.select(ITEMS, "id").await, ["a"]);
}
