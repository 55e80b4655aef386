use std::sync::atomic::Ordering::SeqCst;

use nats_sink_model::record::Sha256;
use nats_sink_storage::table::fields::Value;

use super::memory::with_messages;
use super::{IDS, Lab};
use crate::sql::servers::{self, Server};
use crate::support::proxy::Proxy;
use crate::support::{assert_hides, assert_says, database_at, wait_until};

/// `table` is how a query names `dest.TABLE`.
async fn every_strategy_works(lab: &Lab, uri: &str, table: fn(&str) -> String) {
    let database = database_at(uri);
    wait_until("the database", async || database.connect().await.is_ok()).await;
    let column = async |name: &str, of: &str| {
        let query = format!("SELECT {name} FROM {}", table(of));
        let rows = database.connect().await.unwrap().rows(&query, &[]).await;
        let mut values: Vec<_> = rows
            .unwrap()
            .iter()
            .flat_map(|row| row[0].to_text())
            .collect();
        values.sort();
        values
    };
    let ingest = |flags: &str| lab.ingest("", flags).args(["--dest-uri", uri]);
    lab.js.publish("events.a", r#"{"id":1}"#).await;
    ingest("").exits_with(0).await;
    lab.js.publish("events.a", &b"a\0"[..]).await;
    let on_staging = async |statement: &str, target: &str, began: &str| {
        let digest = Sha256::of(target.as_bytes());
        let name = table(&format!("nats_sink_staging_{digest:.8}_{began}"));
        let mut connection = database.connect().await.unwrap();
        connection
            .execute(&statement.replace('?', &name))
            .await
            .is_ok()
    };
    // Of a killed run, of one that began later, and of a run into another table.
    let staged = [
        ("dest.events", "1", false),
        ("dest.events", "9", true),
        ("dest.other", "1", true),
    ];
    for (target, began, _) in staged {
        assert!(on_staging("CREATE TABLE ? (n INTEGER)", target, began).await);
    }
    let appended = ingest("--incremental-strategy append").finish().await;
    assert_says(&appended.stdout, &["Loaded 1 messages", "Skipped 1 "]);
    for strategy in ["merge", "append", "replace"] {
        let run = ingest(&format!("--incremental-strategy {strategy}"));
        run.exits_with(0).await;
        assert_eq!(column("nats_msg_id", "events").await, [IDS[1], IDS[0]]);
        assert_eq!(column("data", "events").await, [r#""YQA=""#, r#"{"id":1}"#]);
    }
    for (target, began, stays) in staged {
        assert_eq!(on_staging("DROP TABLE ?", target, began).await, stays);
    }
    ingest("").exits_with(0).await;
    let streaming = "--stream --flush-interval 50ms --dest-table dest.live";
    let mut run = ingest(streaming).spawn();
    lab.wait_until_acknowledged("ingestr_EVENTS", 2).await;
    assert_eq!(run.terminate().await, Some(0));
    assert_eq!(column("_ingestr_order", "live").await, ["1", "2"]);

    // Under another spelling of its name, the table is recognised by its rows.
    let detour = uri
        .replace("127.0.0.1", "localhost")
        .replace("a.db", "x/../a.db");
    std::fs::create_dir(lab.folder.path().join("x")).unwrap();
    let mut run = ingest(streaming).args(["--dest-uri", &detour]).spawn();
    run.wait_for_log("loading stream").await;
    assert_eq!(run.terminate().await, Some(0));

    lab.recreate_stream().await;
    lab.js.publish("events.a", "{}").await;
    let refused = ingest("").exits_with(2).await;
    assert!(refused.stderr.contains("would delete them"), "{refused:?}");
    for flags in ["--incremental-strategy merge", streaming] {
        let run = ingest(flags).finish().await;
        assert!(run.stderr.contains("was re-created"), "{run:?}");
    }
}

async fn on(server: Option<&Server>, scheme: &str) {
    let Some(server) = server else {
        return;
    };
    server.wait_until_ready().await;
    let uri = server.uri(scheme);
    let lab = Lab::start().await;
    every_strategy_works(&lab, &uri, |name| format!("dest.{name}")).await;

    let run = lab
        .ingest("", "--dest-uri")
        .arg(uri.replace("word", "wrong"));
    let log = run.exits_with(1).await.log();
    assert_says(&log, &["cannot connect"]);
    assert_hides(&log, "dummy");
}

#[tokio::test]
async fn postgres_is_a_destination() {
    on(servers::postgres(), "postgresql").await;
}

#[tokio::test]
async fn a_postgres_replace_ends_with_a_key_and_one_row_each_although_a_commit_was_repeated() {
    let Some(server) = servers::postgres() else {
        return;
    };
    server.wait_until_ready().await;
    let (lab, uri) = (Lab::with_events(5).await, server.uri("postgres"));
    let (_, address) = uri.split_once('@').unwrap();
    let (address, _) = address.split_once('/').unwrap();
    let proxy = Proxy::to(address).await;
    let detour = uri.replace(address, &format!("127.0.0.1:{}", proxy.port));
    for loses_answer in [false, true] {
        proxy.next_commit.lose.store(loses_answer, SeqCst);
        let flags = format!("--dest-uri {detour}?sslmode=disable --dest-table late_key.events");

        let log = lab.load("", &flags).await;

        assert_eq!(log.contains("repeated rows"), loses_answer, "{log}");
        let query = "SELECT count(*), count(DISTINCT nats_msg_id), \
                     min(pg_collation_for(nats_msg_id)), (SELECT pg_get_constraintdef(oid) FROM \
                     pg_constraint WHERE conrelid = 'late_key.events'::regclass AND contype = 'p') \
                     FROM late_key.events";
        let mut connection = database_at(&uri).connect().await.unwrap();
        let (five, key) = (Value::Integer(5), "PRIMARY KEY (nats_msg_id)");
        assert_eq!(
            connection.rows(query, &[]).await.unwrap(),
            [[five.clone(), five, "\"C\"".into(), key.into()]]
        );
    }
}

#[tokio::test]
async fn mariadb_is_a_destination() {
    on(servers::mariadb(), "mysql").await;
}

#[tokio::test]
async fn mysql_is_a_destination() {
    on(servers::mysql(), "mysql").await;
}

#[tokio::test]
async fn sqlite_is_a_destination() {
    let lab = Lab::start().await;
    let uri = format!("sqlite:///{}", lab.folder.path().join("a.db").display());
    every_strategy_works(&lab, &uri, |name| format!("\"dest.{name}\"")).await;
}

#[tokio::test]
async fn a_commit_of_many_parts_is_merged_and_a_refused_row_in_it_holds_back_no_other() {
    let lab = with_messages(3000, 240).await;
    let uri = format!("sqlite:///{}", lab.folder.path().join("a.db").display());
    let flags = format!("--dest-uri {uri} --dest-table t --incremental-strategy merge");
    let database = database_at(&uri);
    let sql = async |statement: &str| {
        let mut connection = database.connect().await.unwrap();
        connection.rows(statement, &[]).await.unwrap()
    };
    let counts = "SELECT count(*), count(DISTINCT _ingestr_loaded_at) FROM t";
    lab.load("", &flags).await;
    sql("DELETE FROM t WHERE data->>'id' < 1500").await;

    lab.load("", &flags).await;

    assert_eq!(sql(counts).await, [[3000, 1].map(Value::Integer)]);
    sql("DELETE FROM t").await;
    sql(
        "CREATE TRIGGER guard BEFORE INSERT ON t WHEN NEW.data->>'id' = 1234 \
         BEGIN SELECT RAISE(ABORT, 'no'); END",
    )
    .await;
    lab.ingest("", &flags).exits_with(1).await;
    assert_eq!(sql(counts).await, [[2999, 1].map(Value::Integer)]);
}

#[tokio::test]
async fn a_trigger_that_refuses_one_row_or_all_fails_the_run_and_loses_nothing() {
    for (refused, left) in [("= 2", 1), ("> 0", 9)] {
        let lab = Lab::with_retention("workqueue").await;
        let uri = format!("sqlite:///{}", lab.folder.path().join("a.db").display());
        let flags = format!("--dest-uri {uri} --dest-table t --incremental-strategy merge");
        lab.js.publish("events.a", "{}").await;
        lab.load("", &flags).await;
        let trigger = format!(
            "CREATE TRIGGER guard BEFORE INSERT ON t WHEN NEW.data->>'id' {refused} \
             BEGIN SELECT RAISE(ABORT, 'no'); END"
        );
        let mut connection = database_at(&uri).connect().await.unwrap();
        connection.execute(&trigger).await.unwrap();
        lab.js.publish_numbered("events.a", 9).await;

        lab.ingest("", &flags).exits_with(1).await;
        assert_eq!(lab.stream_state().await.messages, left);
    }
}
