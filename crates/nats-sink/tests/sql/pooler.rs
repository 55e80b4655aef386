//! PostgreSQL behind PgBouncer in transaction mode, where all clients share one session.

use serde_json::json;

use super::audits::assert_doctor_finds_collisions;
use super::blame::{KEY, create_with};
use super::store::{Store, records, write};
use crate::support::{database_at, field, obtain_or_skip, wait_until};

pub async fn clients_that_share_a_session_each_fill_their_own_table(store: &Store) {
    let Some(program) = obtain_or_skip(&["pgbouncer"]) else {
        return;
    };
    // Another program has left its settings and its statements in the session.
    let leftovers =
        "SET synchronous_commit = off; SET search_path = nowhere; PREPARE s0 AS SELECT 1";
    let pooler = store.server().behind_pooler(&program, leftovers);
    let url = format!("postgres://sink@127.0.0.1:{}/postgres", pooler.port);
    let direct = database_at(&url);
    wait_until("the pooler", async || direct.connect().await.is_ok()).await;
    store.execute("CREATE TYPE @_state AS ENUM ('new')").await;
    let setting = "setting text DEFAULT current_setting('synchronous_commit')";
    create_with(store, &format!("state @_state, {setting}, {KEY}")).await;
    store
        .execute("CREATE TABLE @_other (LIKE @ INCLUDING ALL)")
        .await;
    let records = records([r#"{"state":"new"}"#; 20]);
    let fill = async |table: String, part: usize| {
        let settings =
            json!({"port": pooler.port, "table": table, "fields": [field("state", "text")]});
        for batch in records.chunks(5).skip(part).step_by(2) {
            let sink = store.sink(settings.clone());
            assert_eq!(write(&*sink, batch).await, "sssss");
            assert_eq!(write(&*sink, batch).await, "ddddd");
        }
    };
    let table = store.table();
    tokio::join!(fill(table.into(), 0), fill(format!("{table}_other"), 1));
    assert_eq!(
        store.sequences().await,
        Vec::from_iter((1..=5).chain(11..=15))
    );
    assert_eq!(store.select("setting").await, ["on"; 10]);
    let audited = json!({"port": pooler.port, "table": format!("{table}_audited")});
    assert_doctor_finds_collisions(store, audited).await;
    let mut connection = direct.connect().await.unwrap();
    let named = connection
        .rows("SELECT name FROM pg_prepared_statements", &[])
        .await;
    assert_eq!(named.unwrap(), [["s0".into()]]);
}

pub async fn a_stronger_synchronous_commit_is_kept(store: &Store) {
    let setting = "setting text DEFAULT current_setting('synchronous_commit')";
    create_with(store, &format!("{setting}, {KEY}")).await;
    let account = "CREATE USER @_user SUPERUSER PASSWORD 'dummy'; \
                   ALTER USER @_user SET synchronous_commit = remote_apply";
    store.execute(account).await;
    let sink = store.sink(json!({"user": format!("{}_user", store.table()), "password": "dummy"}));
    assert_eq!(write(&*sink, &records([1])).await, "s");
    assert_eq!(store.select("setting").await, ["remote_apply"]);
}
