//! Puts, partial puts, deletes and truncates, by a projection of the test's own, against a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use nats_sink_model::record::{Record, Rejection, Timestamp};
use nats_sink_model::sink::{Sink, WriteError};
use nats_sink_storage::sql::{DEFAULT_TIMEOUT, SqlSink, WriterOptions};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{
    Cell, Change, Column, Deletes, Identifier, KeyRule, OnConflict, Projection, Role, RowWriter,
    Table, TableName,
};

use super::store::{Store, write};

const MARK: usize = 4;
const DEFAULT_OF_B: i64 = -1;

/// A table `(id, a, b, c)`, in which `b` has a default.
#[derive(Clone, Copy, Debug, Default)]
struct Shape {
    keeps_missing: bool,
    marks: bool,
    has_stamp: bool,
    truncates: bool,
}

/// Reads payloads such as `put 7 1 _ 3`, `delete 7` and `truncate`, where `_` is absent. Several
/// changes have a comma between them.
struct Changes([Arc<Table>; 1]);

impl Projection for Changes {
    fn tables(&self) -> &[Arc<Table>] {
        &self.0
    }

    fn project(
        &self,
        record: &Record,
        _: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        let origin = &record.origin;
        for change in record.payload().text().unwrap().split_terminator(',') {
            let mut words = change.split(' ');
            let change = match words.next().unwrap() {
                "put" => Change::Put,
                "delete" => Change::Delete,
                _ => Change::Truncate,
            };
            let cell = |column: &Column| match column.role {
                Role::Stream => Cell::from(&*origin.stream),
                Role::Sequence => origin.stream_sequence.cast_signed().into(),
                Role::StreamTime => origin.timestamp_ns.into(),
                _ => {
                    let number = words.next().and_then(|word| word.parse().ok());
                    number.map_or(Cell::Absent, Cell::Integer)
                }
            };
            out.row(0, change, &mut self.0[0].columns.iter().map(cell));
        }
        Ok(())
    }

    fn is_removal(&self, record: &Record) -> bool {
        !record.payload().bytes().starts_with(b"put")
    }
}

impl Shape {
    fn table(self, store: &Store) -> Table {
        let column = |name, kind, role| Column::new(Identifier::new(name), kind, role);
        let field = |name| column(name, FieldType::Integer, Role::Field);
        let mut columns = Vec::from(["id", "a", "b", "c"].map(field));
        if self.marks {
            columns.push(column("gone", FieldType::Timestamp, Role::Field));
        }
        if self.has_stamp {
            columns.push(column("stream", FieldType::Text, Role::Stream));
            columns.push(column("seq", FieldType::Integer, Role::Sequence));
            columns.push(column("time_ns", FieldType::Integer, Role::StreamTime));
        }
        let name = TableName {
            schema: None,
            name: Identifier::new(store.table()),
        };
        Table {
            key: vec![0],
            key_rule: KeyRule::NewestWins,
            on_conflict: OnConflict::Update((1..columns.len()).collect()),
            deletes: if self.marks {
                Deletes::Mark(MARK)
            } else {
                Deletes::Remove
            },
            truncates: self.truncates,
            keeps_missing: self.keeps_missing,
            ..Table::new(name, columns)
        }
    }

    fn sink(self, store: &Store) -> SqlSink {
        sink_of(store, self.table(store))
    }

    /// Leaves a sink whose tables are ready and empty. `of_c` ends the definition of `c`.
    async fn create(self, store: &Store, of_c: &str) -> SqlSink {
        store.execute("DROP TABLE IF EXISTS @").await;
        store.execute("DROP TABLE IF EXISTS @_nats_stamps").await;
        let create = format!(
            "CREATE TABLE @ (id bigint PRIMARY KEY, a bigint, b bigint DEFAULT {DEFAULT_OF_B}, \
             c bigint {of_c}, stream varchar(20), seq bigint, time_ns bigint)"
        );
        store.execute(&create).await;
        let sink = self.sink(store);
        sink.check().await.unwrap();
        sink
    }

    /// Each row as its values with `|` between them. The mark is the sequence of its message.
    async fn rows(self, store: &Store) -> Vec<String> {
        let mark = if self.marks { ", gone" } else { "" };
        let query = format!("SELECT id, a, b, c{mark} FROM @ ORDER BY id");
        let start = message(0, "").origin.timestamp().epoch_micros();
        let spell = |(at, value): (usize, Value)| match (at, value) {
            (MARK, value) => match FieldType::Timestamp.restore(value) {
                Value::Timestamp(time) => ((time.epoch_micros() - start) / 1000).to_string(),
                _ => "NULL".into(),
            },
            (_, value) => value.to_text().unwrap_or("NULL".into()),
        };
        let row = |row: Vec<Value>| Vec::from_iter(row.into_iter().enumerate().map(spell));
        let rows = store.values(&query).await.into_iter();
        rows.map(|it| row(it).join("|")).collect()
    }

    /// The rows that these payloads leave when each is applied once, in their order.
    fn model(self, payloads: &[String]) -> Vec<String> {
        let fresh = [None, Some(DEFAULT_OF_B), None, None];
        let mut rows = BTreeMap::<i64, [Option<i64>; 4]>::new();
        for (sequence, payload) in (1..).zip(payloads) {
            let words = Vec::from_iter(payload.split(' '));
            let id = words.get(1).map(|id| id.parse::<i64>().unwrap());
            let is_hit = |key: &i64| id.is_none_or(|id| id == *key);
            if words[0] == "put" {
                let row = rows.entry(id.unwrap()).or_insert(fresh);
                for (at, word) in words[2..].iter().enumerate() {
                    let unmentioned = if self.keeps_missing { *row } else { fresh };
                    row[at] = word.parse().ok().or(unmentioned[at]);
                }
                row[3] = None;
            } else if self.marks {
                for (_, row) in rows.iter_mut().filter(|(key, _)| is_hit(key)) {
                    row[3] = Some(sequence);
                }
            } else {
                rows.retain(|key, _| !is_hit(key));
            }
        }
        let spell = |(id, row): (i64, [Option<i64>; 4])| {
            let values = row[..3 + usize::from(self.marks)].iter();
            let values = values.map(|it| it.map_or("NULL".into(), |number| number.to_string()));
            format!("{id}|{}", Vec::from_iter(values).join("|"))
        };
        rows.into_iter().map(spell).collect()
    }
}

fn sink_of(store: &Store, table: Table) -> SqlSink {
    let options = WriterOptions {
        auto_create: true,
        timeout: Some(DEFAULT_TIMEOUT),
        ..WriterOptions::default()
    };
    let projection = Arc::new(Changes([Arc::new(table)]));
    SqlSink::new(store.database(), projection, options)
}

fn message(sequence: u64, payload: &str) -> Arc<Record> {
    Arc::new(Record::sample(sequence, "changes", payload.to_owned()))
}

fn random_payload(random: &mut fastrand::Rng, shape: Shape, sequence: u64) -> String {
    let id = random.u8(..12);
    match random.u8(..30) {
        0 if shape.truncates => "truncate".into(),
        0..8 => format!("delete {id}"),
        _ => {
            let cell = |_| Some(sequence.to_string()).filter(|_| random.u8(..3) > 0);
            let cells = [(); 3].map(cell).map(|it| it.unwrap_or("_".into()));
            format!("put {id} {}", cells.join(" "))
        }
    }
}

/// Tries again after a lost race, as the engine does.
pub async fn write_until_settled(sink: &dyn Sink, batch: &[Arc<Record>]) {
    let mut outcomes = write(sink, batch).await;
    for _ in 0..20 {
        if outcomes.contains('?') {
            outcomes = write(sink, batch).await;
        }
    }
    assert!(outcomes.chars().all(|it| "sdn".contains(it)), "{outcomes}");
}

/// `NATS_SINK_TEST_SEEDS` sets the number of rounds.
pub async fn changes_in_any_order_by_several_writers_give_the_models_table(store: &Store) {
    let rounds = std::env::var("NATS_SINK_TEST_SEEDS").map_or(4, |it| it.parse().unwrap());
    for seed in 0..rounds {
        let shape = Shape {
            keeps_missing: seed & 1 != 0,
            marks: seed & 2 != 0,
            has_stamp: seed % 3 == 2,
            truncates: seed % 5 != 0,
        };
        shape.create(store, "").await;
        let mut random = fastrand::Rng::with_seed(seed);
        let payloads = Vec::from_iter((1..=80).map(|n| random_payload(&mut random, shape, n)));
        let records = Vec::from_iter((1..).zip(&payloads).map(|(n, it)| message(n, it)));
        let mut deliveries = records.clone();
        deliveries.extend(records.iter().filter(|_| random.bool()).cloned());
        random.shuffle(&mut deliveries);
        let writer = async |turn| {
            let sink = shape.sink(store);
            for batch in deliveries.chunks(10).skip(turn).step_by(3) {
                write_until_settled(&sink, batch).await;
            }
        };
        tokio::join!(writer(0), writer(1), writer(2));
        let model = shape.model(&payloads);
        assert_eq!(shape.rows(store).await, model, "seed {seed}, {shape:?}");

        store.commit("DELETE FROM @").await;
        for batch in deliveries.rchunks(60) {
            write_until_settled(&shape.sink(store), batch).await;
        }
        assert_eq!(shape.rows(store).await, model, "replay of seed {seed}");
    }
}

/// A batch, its outcomes, and the rows after it.
type Step<'a> = (&'a [(u64, &'a str)], &'a str, &'a str);

async fn assert_steps(store: &Store, shape: Shape, steps: &[Step<'_>]) {
    let sink = shape.sink(store);
    for (batch, outcomes, rows) in steps {
        let records = Vec::from_iter(batch.iter().map(|(n, payload)| message(*n, payload)));
        assert_eq!(write(&sink, &records).await, *outcomes, "{batch:?}");
        assert_eq!(shape.rows(store).await.join(" "), *rows, "{batch:?}");
    }
}

pub async fn a_truncate_removes_only_what_is_older(store: &Store) {
    let shape = Shape {
        truncates: true,
        ..Shape::default()
    };
    let sink = shape.create(store, "").await;
    let [put, truncate] = ["put 1", "truncate"].map(|it| sink.table_of(&message(1, it)));
    assert_ne!(put, truncate);
    store.commit("INSERT INTO @ (id) VALUES (9)").await;
    let steps: &[(&[_], _, _)] = &[
        (
            &[(1, "put 1 1 1 1"), (4, "put 2 4 4 4")],
            "ss",
            "1|1|1|1 2|4|4|4 9|NULL|-1|NULL",
        ),
        (&[(3, "truncate")], "s", "2|4|4|4"),
        (&[(1, "put 1 1 1 1"), (2, "put 3 2 2 2")], "dd", "2|4|4|4"),
        (&[(3, "truncate")], "d", "2|4|4|4"),
        (&[(6, "truncate"), (7, "put 1 7 7 7")], "ss", "1|7|7|7"),
        (&[(4, "put 2 4 4 4"), (5, "truncate")], "dd", "1|7|7|7"),
    ];
    assert_steps(store, shape, steps).await;
}

pub async fn a_partial_put_needs_no_value_for_a_column_that_refuses_null(store: &Store) {
    let shape = Shape {
        keeps_missing: true,
        ..Shape::default()
    };
    shape.create(store, "NOT NULL").await;
    store.commit("INSERT INTO @ (id, c) VALUES (1, 0)").await;
    let steps: &[(&[_], _, _)] = &[
        (&[(4, "put 1 4 _ _")], "s", "1|4|-1|0"),
        (&[(1, "put 1 1 1 1")], "s", "1|4|1|1"),
        (&[(1, "put 1 1 1 1"), (4, "put 1 4 _ _")], "dd", "1|4|1|1"),
        (&[(2, "delete 1")], "s", "1|4|-1|1"),
        (&[(7, "put 2 7 _ _"), (6, "put 1 _ 6 _")], "?s", "1|4|6|1"),
        (&[(5, "put 2 5 5 5")], "s", "1|4|6|1 2|5|5|5"),
        (&[(7, "put 2 7 _ _")], "s", "1|4|6|1 2|7|5|5"),
    ];
    assert_steps(store, shape, steps).await;

    // It does not wait for ever for a row that never comes.
    let mut spent = [message(8, "put 3 8 _ _"), message(9, "put 4 9 _ _")];
    Arc::make_mut(&mut spent[0]).origin.deliveries = 7;
    Arc::make_mut(&mut spent[1]).received_at = Timestamp::from_micros(0);
    assert_eq!(write(&shape.sink(store), &spent).await, "xx");
}

pub async fn the_rows_of_a_message_are_stored_once_in_a_table_without_a_key(store: &Store) {
    let shape = Shape::default();
    let table = Table {
        key: Vec::new(),
        key_rule: KeyRule::Position,
        on_conflict: OnConflict::Refuse,
        deletes: Deletes::Never,
        ..shape.table(store)
    };
    let sink = sink_of(store, table);
    let batch = [message(1, "put 1,put 1,put 2"), message(2, "")];
    assert_eq!(
        write(&sink, &[&batch[..], &batch[..]].concat()).await,
        "sndn"
    );
    assert_eq!(write(&sink, &batch).await, "dn");
    assert_eq!(
        store.query("SELECT id FROM @ ORDER BY id").await,
        ["1", "1", "2"]
    );
    let refused = sink.write(&[message(3, "delete 1")]).await;
    assert!(matches!(refused, Err(WriteError::Misconfigured(_))));
}
