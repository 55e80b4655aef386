//! Names, views, partitions, policies and counters of tables that someone else designed.

use std::sync::Arc;

use nats_sink_storage::sql::{Description, widen_column};
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Column, Identifier, Role, Row, Table, TableName};
use serde_json::json;

use super::blame::{KEY, create_with};
use super::column_types::create_keyed;
use super::faults::assert_test_sink_says;
use super::store::{Store, records, write};
use crate::support::field;

fn name_of(store: &Store) -> TableName {
    TableName {
        schema: None,
        name: Identifier::new(store.table()),
    }
}

pub async fn describe(store: &Store) -> Description {
    let mut connection = store.database().connect().await.unwrap();
    let found = connection.describe(&name_of(store)).await.unwrap();
    connection.close().await;
    found.unwrap()
}

pub async fn a_name_may_be_any_text(store: &Store) {
    let names = [
        "customerId",
        "größe",
        "unit price",
        r#"a"`'\ ? :b $1 % /* --"#,
    ];
    let fields = names.map(|name| json!({"name": name, "from": "$.v", "type": "text"}));
    let table = format!(r#"{} Größe "`' ? :b $1 --"#, store.table());
    let settings = json!({"table": table, "fields": fields, "upsert_key": [names[3]]});
    let (sink, records) = (store.sink(settings), records([r#"{"v":"a"}"#; 2]));
    sink.check().await.unwrap();
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    assert_eq!(write(&*sink, &records).await, "ds");
}

pub async fn the_lower_case_name_wins_where_it_exists(store: &Store) {
    create_with(
        store,
        &format!(r#""customerId" int, "Both" int, "both" int, {KEY}"#),
    )
    .await;
    store.execute(r#"ALTER TABLE @ RENAME TO "@_Orders""#).await;
    let settings = json!({
        "table": format!("{}_Orders", store.table()),
        "fields": [field("customerId", "integer"), field("Both", "integer")],
    });
    let records = records([r#"{"customerId":1,"Both":2}"#; 2]);
    assert_eq!(store.sink(settings.clone()).check().await, Ok(()));
    assert_eq!(store.write(settings.clone(), &records[..1]).await, "s");
    store
        .execute(r#"CREATE TABLE @_orders (LIKE "@_Orders" INCLUDING ALL)"#)
        .await;
    assert_eq!(store.write(settings, &records[1..]).await, "s");
    let both = r#"CREATE VIEW @ AS SELECT 'lower' AS name, * FROM @_orders
        UNION ALL SELECT 'written', * FROM "@_Orders""#;
    store.execute(both).await;
    let stored = store.select(r#"name, "customerId", "Both", "both""#).await;
    assert_eq!(stored, ["written|1|NULL|2", "lower|1|NULL|2"]);
}

pub async fn the_catalog_says_what_fills_each_column(store: &Store) {
    let kept = if store.is_postgres() {
        "STORED"
    } else {
        "VIRTUAL"
    };
    let columns = format!(
        "n int DEFAULT 1, price decimal(12,2), seen timestamp DEFAULT current_timestamp, \
         twice int GENERATED ALWAYS AS (n * 2) {kept}"
    );
    create_with(store, &columns).await;
    let found = describe(store).await;
    let facts = ["n", "price", "seen", "twice"].map(|name| {
        let it = found.column(&Identifier::new(name)).unwrap();
        (
            it.best_field().0.to_string(),
            it.has_default,
            it.is_generated,
        )
    });
    let expected = [
        ("integer", true, false),
        ("decimal(12,2)", false, false),
        ("timestamp", true, false),
        ("integer", true, true),
    ];
    assert_eq!(facts, expected.map(|(kind, a, b)| (kind.to_owned(), a, b)));
    let varies = |name| found.column(&Identifier::new(name)).unwrap().default_varies;
    assert!(varies("seen") && !varies("n"));
    let sink = store.sink(json!({"fields": [field("twice", "integer")], "mode": "insert"}));
    let refusal = sink.check().await.unwrap_err().to_string();
    assert!(refusal.contains("computes its column twice"), "{refusal}");
}

pub async fn workers_that_widen_a_column_at_once_narrow_nothing(store: &Store) {
    create_with(store, "n int NOT NULL DEFAULT 7").await;
    let (table, name) = (Table::new(name_of(store), Vec::new()), Identifier::new("n"));
    let widen = async |digits: (u8, u8)| {
        let mut connection = store.database().connect().await.unwrap();
        widen_column(&mut *connection, &table, &name, digits).await
    };
    let widened = tokio::join!(
        widen((1, 4)),
        widen((15, 1)),
        widen((1, 2)),
        widen((1, 101))
    );
    assert_eq!(widened, (Ok(true), Ok(true), Ok(true), Ok(false)));
    let found = describe(store).await;
    let stored = found.column(&name).unwrap();
    let (precision, scale) = (19, 4);
    assert_eq!(stored.holds, Some(FieldType::Decimal { precision, scale }));
    assert!(stored.refuses_null && stored.has_default);
}

pub async fn a_view_that_takes_inserts_is_written_to(store: &Store) {
    create_keyed(store, "n int").await;
    store
        .execute("CREATE VIEW @_view AS SELECT * FROM @ WHERE n <> 2")
        .await;
    let mut settings =
        json!({"table": format!("{}_view", store.table()), "fields": [field("n", "integer")]});
    if store.is_sqlite() {
        assert_test_sink_says(store, settings.clone(), "INSTEAD OF").await;
        let names = describe(store).await.columns.into_iter();
        let values = Vec::from_iter(names.map(|it| format!("new.{}", it.name))).join(", ");
        let trigger = format!(
            "CREATE TRIGGER put INSTEAD OF INSERT ON @_view BEGIN INSERT INTO @ VALUES ({values}); END"
        );
        store.execute(&trigger).await;
    }
    let records = records([1, 2, 3].map(|n| json!({"n": n})));
    assert_eq!(store.sink(settings.clone()).check().await, Ok(()));
    assert_eq!(store.write(settings.clone(), &records).await, "s!s");
    assert_eq!(store.write(settings.clone(), &records[..1]).await, "d");
    assert_eq!(store.sequences().await, [1, 3]);
    if !store.is_sqlite() {
        let change = if store.is_mysql() {
            "ENGINE = MyISAM"
        } else {
            "SET UNLOGGED"
        };
        store.execute(&format!("ALTER TABLE @ {change}")).await;
        assert_test_sink_says(store, settings.clone(), "allow_non_durable").await;
        settings["allow_non_durable"] = true.into();
    }
    settings["upsert_key"] = json!(["n"]);
    assert_test_sink_says(store, settings, "takes no upsert").await;
}

pub async fn partitions_by_time_store_each_message_once(store: &Store) {
    let time = "jetstream_timestamp_epoch_ns";
    let key = format!("PRIMARY KEY (stream_name, stream_sequence, {time})");
    create_with(store, "n int").await;
    let change = if store.is_postgres() {
        format!(
            "ALTER TABLE @ RENAME TO @_old; \
             CREATE TABLE @ (LIKE @_old, {key}) PARTITION BY RANGE ({time}); \
             CREATE TABLE @_all PARTITION OF @ DEFAULT"
        )
    } else {
        format!(
            "ALTER TABLE @ MODIFY stream_name varchar(99), ADD {key} \
             PARTITION BY HASH ({time}) PARTITIONS 2"
        )
    };
    store.execute(&change).await;
    let records = records(1..=3);
    assert_eq!(store.write(json!({}), &records[..2]).await, "ss");
    assert_eq!(store.write(json!({}), &records).await, "dds");
    assert_eq!(store.sequences().await, [1, 2, 3]);
}

pub async fn a_policy_costs_only_the_rows_that_it_refuses_or_hides(store: &Store) {
    create_with(store, "id int PRIMARY KEY, n int").await;
    let secure = "CREATE USER @_user PASSWORD 'dummy'; GRANT ALL ON @ TO @_user; \
        INSERT INTO @ (id, n, stream_sequence) VALUES (9, 3, 0); \
        ALTER TABLE @ ENABLE ROW LEVEL SECURITY; \
        CREATE POLICY ours ON @ USING (n <> 3) WITH CHECK (n <> 2)";
    store.execute(secure).await;
    let sink = store.sink(json!({
        "user": format!("{}_user", store.table()), "password": "dummy",
        "fields": [field("id", "integer"), field("n", "integer")], "upsert_key": ["id"],
    }));
    let rows = [(1, 1), (2, 2), (3, 3), (9, 1), (1, 5)];
    let records = records(rows.map(|(id, n)| json!({"id": id, "n": n})));
    let mut outcomes = String::new();
    for record in records.chunks(1) {
        outcomes += &write(&*sink, record).await;
    }
    assert_eq!(outcomes, "s!!xs");
    assert_eq!(store.select("id, n").await, ["9|3", "1|5"]);
}

pub async fn an_identity_column_takes_the_number_of_a_message(store: &Store) {
    create_with(
        store,
        "k int PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY",
    )
    .await;
    let fields = [field("k", "integer"), field("id", "integer")];
    let sink = store.sink(json!({"fields": fields, "upsert_key": ["k"]}));
    assert_eq!(sink.check().await, Ok(()));
    let mut outcomes = String::new();
    for record in records([70, 70, 71].map(|id| json!({"k": 1, "id": id}))) {
        outcomes += &write(&*sink, &[record]).await;
    }
    assert_eq!(outcomes, "ssx");
    assert_eq!(store.select("id, stream_sequence").await, ["70|2"]);
}

pub async fn a_driver_takes_any_subset_of_the_columns(store: &Store) {
    let columns = "a int DEFAULT 5, price decimal(5,2) UNIQUE, stream_sequence int DEFAULT 0";
    store.execute(&format!("CREATE TABLE @ ({columns})")).await;
    let column = Column::new(Identifier::new("price"), FieldType::Text, Role::Field);
    let none = Arc::new(Table::new(name_of(store), Vec::new()));
    let one = Arc::new(Table {
        key: vec![0],
        ..Table::new(name_of(store), vec![column])
    });
    let row = |price: &str| Row::from([Value::from(price)]);
    let mut connection = store.database().connect().await.unwrap();
    connection.begin().await.unwrap();
    let empty = Row::from(Vec::new());
    connection
        .insert(&none, &[empty.clone(), empty])
        .await
        .unwrap();
    connection.insert(&one, &[row("1.5")]).await.unwrap();
    let found = connection.find(&one, &[0], &[row("1.50")]).await;
    assert_eq!(found.unwrap(), [[Value::from("1.5")]]);
    assert_eq!(connection.delete(&one, &[row("15e-1")]).await, Ok(1));
    connection.commit().await.unwrap();
    connection.close().await;
    assert_eq!(store.select("a, price").await, ["5|NULL"; 2]);
}
