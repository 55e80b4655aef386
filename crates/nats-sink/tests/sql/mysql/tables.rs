//! MySQL and MariaDB tables that someone else designed, or changes while the sink runs.

use nats_sink_storage::sql::reserved_names;
use serde_json::{Value, json};

use crate::sql::blame::create_with;
use crate::sql::store::{Store, records, write};
use crate::support::{Config, assert_says, database_at, field};

async fn test_sink(store: &Store, settings: Value) -> (bool, String) {
    let config = store.config(Config::offline(), settings);
    let finished = config.command("test-sink").finish().await;
    (finished.code == Some(0), finished.log())
}

pub async fn a_second_unique_key_overwrites_no_other_row(store: &Store) {
    let fields = ["uid", "email", "name"].map(|name| field(name, "text"));
    let mut settings = json!({"fields": fields, "upsert_key": ["uid"]});
    let sink = store.sink(settings.clone());
    let users = ["a a A", "b b B", "a b A2", "b b B2", "a b A3"].map(|user| {
        let parts: Vec<_> = user.split(' ').collect();
        json!({"uid": parts[0], "email": parts[1], "name": parts[2]})
    });
    let records = records(users);
    assert_eq!(write(&*sink, &records[..2]).await, "ss");
    let change = "ALTER TABLE @ DROP PRIMARY KEY, ADD id bigint AUTO_INCREMENT PRIMARY KEY, \
                  MODIFY email varchar(9) NOT NULL, ADD UNIQUE (email), ADD UNIQUE (uid)";
    store.execute(change).await;
    assert_eq!(write(&*sink, &records[2..4]).await, "xs");
    assert_eq!(store.select("uid, email, name").await, ["a|a|A", "b|b|B2"]);
    // The address is not changed now, so it is in nobody's way.
    settings["upsert_update_columns"] = json!(["name"]);
    assert_eq!(store.write(settings, &records[4..]).await, "s");
    assert_eq!(store.select("uid, email, name").await, ["b|b|B2", "a|a|A3"]);
}

pub async fn an_older_message_with_the_same_id_overwrites_nothing(store: &Store) {
    let by_id = json!({"strategy": "payload_field", "payload_field": "id"});
    let sink = store.sink(json!({"idempotency": by_id}));
    let records = records([r#"{"id":1}"#; 2]);
    assert_eq!(write(&*sink, &records[1..]).await, "s");
    assert_eq!(write(&*sink, &records[..1]).await, "d");
    assert_eq!(store.sequences().await, [2]);
}

pub async fn a_column_that_changes_during_a_run_changes_no_value(store: &Store) {
    let fields = [field("price", "decimal(18,2)"), field("at", "timestamp")];
    let sink = store.sink(json!({"fields": fields}));
    let body = r#"{"price":1234567.89,"at":"2026-01-01T00:00:00.5Z"}"#;
    for (record, (column, narrow, wide, outcome)) in records([body; 4]).chunks(1).zip([
        ("price", "float", "decimal(18,2)", "x"),
        ("at", "datetime", "datetime(6)", "x"),
        ("MESSAGE_ID", "bigint", "text", "?"),
        ("STORED_AT_EPOCH_NS", "double", "bigint", "?"),
    ]) {
        sink.check().await.unwrap();
        let modify = |kind| format!("ALTER TABLE @ MODIFY {column} {kind}");
        store.execute(&modify(narrow)).await;
        assert_eq!(write(&*sink, record).await, outcome, "{column}");
        store.execute(&modify(wide)).await;
        assert_eq!(write(&*sink, record).await, "s", "{column}");
    }
    assert_eq!(store.select("price").await, ["1234567.89"; 4]);
}

pub async fn a_value_that_its_column_would_change_is_refused_alone(store: &Store) {
    let texts = [r#""it's""#, r#""2""#, r#""NEW""#, r#""new ""#];
    for (declared, kind, values, outcomes) in [
        ("enum('new', 'it''s')", "text", texts, "sxxx"),
        ("char(9)", "text", texts, "sssx"),
        ("varchar(3)", "text", texts, "xssx"),
        ("set('new', 'it''s')", "text", texts, "sxxx"),
        ("binary(4)", "text", texts, "sxxs"),
        ("enum('5', '1')", "integer", ["1", "2", "5", "0"], "sxsx"),
        ("year", "integer", ["2026", "26", "0", "2156"], "sxxx"),
    ] {
        let sink = store.sink(json!({"fields": [field("v", kind)]}));
        sink.check().await.unwrap();
        store
            .execute(&format!("ALTER TABLE @ MODIFY v {declared}"))
            .await;
        let records = records(values.map(|value| format!(r#"{{"v":{value}}}"#)));
        assert_eq!(write(&*sink, &records).await, outcomes, "{declared}");
        store.execute("DROP TABLE @").await;
    }
    let sink = store.sink(json!({}));
    sink.check().await.unwrap();
    store
        .execute("ALTER TABLE @ MODIFY PAYLOAD_JSON json")
        .await;
    let long = "[123456789012345678901234567891]";
    let outcomes = write(&*sink, &records(["[0.1]", long])).await;
    let stored = store.select("PAYLOAD_JSON").await;
    // MariaDB's type is text.
    assert!(outcomes == "sx" || stored == ["[0.1]", long], "{stored:?}");
}

/// The server's zone is -03:30.
pub async fn a_timestamp_column_gets_its_instant_and_a_default_the_local_time(store: &Store) {
    let columns = "seen timestamp(6) NOT NULL PRIMARY KEY, plain datetime(6), \
                   made datetime DEFAULT current_timestamp";
    create_with(store, columns).await;
    let fields = [field("seen", "timestamp"), field("plain", "timestamp")];
    let sink = store.sink(json!({"fields": fields, "upsert_key": ["seen"]}));
    let time = "2026-01-01T00:00:00.250000+00:00";
    let records = records(vec![json!({"seen": time, "plain": time}); 2]);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    assert_eq!(write(&*sink, &records).await, "ds");
    let is_local = "TIMESTAMPDIFF(MINUTE, made, UTC_TIMESTAMP()) BETWEEN 209 AND 219";
    let stored = store.select(&format!("seen, plain, {is_local}")).await;
    assert_eq!(stored, [format!("{time}|{time}|1")]);
}

pub async fn an_engine_without_transactions_is_refused_unless_allowed(store: &Store) {
    let (sink, records) = (store.sink(json!({})), records([1]));
    sink.check().await.unwrap();
    let change = "ALTER TABLE @ DROP PRIMARY KEY, MODIFY STREAM_NAME varchar(99), \
                  ADD PRIMARY KEY (STREAM_NAME, STREAM_SEQUENCE), ENGINE = MyISAM";
    store.execute(change).await;
    assert_eq!(write(&*sink, &records).await, "?");
    let said = test_sink(store, json!({})).await.1;
    assert_says(&said, &["MyISAM", "allow_non_durable"]);
    let sink = store.sink(json!({"allow_non_durable": true}));
    assert_eq!(write(&*sink, &records).await, "s");
}

pub async fn a_refusal_that_names_none_of_our_values_is_only_suspect(store: &Store) {
    let open = || store.sink(json!({"fields": [field("n", "integer")]}));
    let audit = "CREATE TABLE @_audit (id int PRIMARY KEY, n int NOT NULL, SUBJECT varchar(1))";
    store.execute(audit).await;
    store.commit("INSERT INTO @_audit VALUES (1, 1, '')").await;
    let records = records([1, 2, 3].map(|n| json!({"n": n, "note": "secret"})));
    let trigger = |action: &str| {
        format!(
            "CREATE TRIGGER @_t BEFORE INSERT ON @ FOR EACH ROW IF NEW.n = 2 THEN {action}; END IF"
        )
    };
    let signal = |state, code| {
        trigger(&format!(
            "SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {code}, MESSAGE_TEXT = 'secret'"
        ))
    };
    for change in [
        signal("45000", 1644),
        signal("45000", 2001),
        signal("42000", 1146),
        signal("22001", 1406),
        trigger("INSERT INTO @_audit VALUES (1, 1, '')"),
        trigger("INSERT INTO @_audit VALUES (2, NULL, '')"),
        trigger("INSERT INTO @_audit VALUES (2, 1, 'secret')"),
        trigger("INSERT INTO @_audit VALUES (2, 1e12, '')"),
        "ALTER TABLE @ PARTITION BY LIST (STREAM_SEQUENCE) (PARTITION p VALUES IN (1, 3))".into(),
    ] {
        let sink = open();
        sink.check().await.unwrap();
        store.execute(&change).await;
        assert_eq!(write(&*sink, &records).await, "s!s", "{change}");
        store.execute("DROP TABLE @").await;
    }
    let sink = open();
    sink.check().await.unwrap();
    store.execute(&signal("42000", 1142)).await;
    let refusal = sink.write(&records).await.unwrap_err().to_string();
    assert!(refusal.contains("1142") && !refusal.contains("secret"));
}

pub async fn a_table_that_would_refuse_every_row_fails_the_check(store: &Store) {
    let (sink, records) = (store.sink(json!({})), records(1..=3));
    sink.check().await.unwrap();
    store.execute("ALTER TABLE @ ADD tenant int NOT NULL").await;
    let said = test_sink(store, json!({})).await.1;
    assert_says(&said, &["tenant", "NOT NULL"]);
    let fill = "CREATE TRIGGER @_t BEFORE INSERT ON @ FOR EACH ROW SET NEW.tenant = 1";
    store.execute(fill).await;
    let (passes, log) = test_sink(store, json!({})).await;
    assert!(passes, "{log}");
    let counter = "ALTER TABLE @ ADD id mediumint AUTO_INCREMENT UNIQUE, AUTO_INCREMENT = 8388606";
    store.execute(counter).await;
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    assert_eq!(write(&*sink, &records[1..]).await, "??");
    let said = test_sink(store, json!({})).await.1;
    assert_says(&said, &["run out of numbers"]);
}

pub async fn a_row_too_wide_for_its_page_is_refused_alone(store: &Store) {
    let names = Vec::from_iter((0..250).map(|n| format!("f{n}")));
    let fields = Vec::from_iter(names.iter().map(|name| field(name, "text")));
    let row = |length| Value::from_iter(names.iter().map(|name| (name, "y".repeat(length))));
    // InnoDB moves only values of more than 40 bytes off the page.
    let records = records([5, 39, 100].map(row));
    let sink = store.sink(json!({"fields": fields}));
    assert_eq!(write(&*sink, &records).await, "sxs");
}

pub async fn a_key_that_compares_loosely_is_warned_of(store: &Store) {
    let settings = json!({"fields": [field("k", "text")], "upsert_key": ["k"]});
    for (change, is_loose) in [
        ("MODIFY k varbinary(99)", false),
        ("MODIFY k varchar(99) COLLATE utf8mb4_bin", true),
        ("DROP PRIMARY KEY, ADD PRIMARY KEY (k(4))", true),
    ] {
        let warns = async || {
            let (_, log) = test_sink(store, settings.clone()).await;
            log.contains("key column")
        };
        assert!(!warns().await);
        store.execute(&format!("ALTER TABLE @ {change}")).await;
        assert_eq!(warns().await, is_loose, "{change}");
        store.execute("DROP TABLE @").await;
    }
}

/// Before each transaction the session is left as another client of a proxy might.
pub async fn no_write_rests_on_the_state_of_its_session(store: &Store) {
    let sink = store.sink(json!({"fields": [field("v", "text")]}));
    sink.check().await.unwrap();
    store.execute("ALTER TABLE @ MODIFY v varchar(2)").await;
    let database = database_at(&store.server().uri("mysql"));
    let mut connection = database.connect().await.unwrap();
    let lax = "SET NAMES latin1, autocommit = 1, sql_mode = ''";
    let insert = |id, value| {
        format!(
            "INSERT INTO {} (STREAM_NAME, STREAM_SEQUENCE, SUBJECT, RECEIVED_AT_EPOCH_NS, \
             STORED_AT_EPOCH_NS, v) VALUES ('', {id}, '', 0, 0, '{value}')",
            store.table()
        )
    };
    for (id, value, is_kept) in [(1, "é", true), (2, "é", false), (3, "too long", true)] {
        connection.execute(lax).await.unwrap();
        connection.begin().await.unwrap();
        let inserted = connection.execute(&insert(id, value)).await;
        assert_eq!(inserted.is_ok(), id != 3);
        if is_kept {
            connection.commit().await.unwrap()
        } else {
            connection.rollback().await.unwrap()
        }
    }
    assert_eq!(store.select("STREAM_SEQUENCE, v").await, ["1|é"]);
}

/// It may not read the table's `CREATE` statement.
pub async fn an_account_with_rights_on_columns_only_can_write(store: &Store) {
    store.sink(json!({})).check().await.unwrap();
    let columns = Vec::from_iter(reserved_names()).join(", ");
    let grant =
        format!("GRANT SELECT ({columns}), INSERT ({columns}), UPDATE ({columns}) ON @ TO @_user");
    store
        .execute("CREATE USER @_user IDENTIFIED BY 'dummy'")
        .await;
    store.execute(&grant).await;
    let user = format!("{}_user", store.table());
    let sink = store.sink(json!({"user": user, "password": "dummy"}));
    let records = records(1..=2);
    assert_eq!(write(&*sink, &records[..1]).await, "s");
    store.execute("ALTER TABLE @ MODIFY MESSAGE_ID int").await;
    assert_eq!(write(&*sink, &records[1..]).await, "?");
}
