//! Who can read an embedded database's files.

use std::fs;

use nats_sink_sinks::duckdb::DuckdbFile;
use nats_sink_storage::sql::Database;
use serde_json::json;

use super::store::{Store, records, write};
use crate::support::mode_of;

pub async fn files_are_private_unless_the_config_widens_them(store: &Store) {
    let path = store.path();
    let folder = path.parent().unwrap();
    for (settings, of_files, of_folder) in [
        (json!({}), 0o600, 0o700),
        (json!({"file_permissions": "0660"}), 0o660, 0o770),
    ] {
        let sink = store.sink(settings);
        assert_eq!(write(&*sink, &records([1])).await, "s");
        assert_eq!((mode_of(&path), mode_of(folder)), (of_files, of_folder));
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            assert_eq!(mode_of(&entry.path()), of_files, "{entry:?}");
        }
        fs::remove_dir_all(folder).unwrap();
    }
}

pub async fn the_log_and_the_spill_folder_are_private_and_do_not_stay(store: &Store) {
    let beside = |ending: &str| store.path().with_extension(format!("duckdb.{ending}"));
    let mut connection = DuckdbFile::new(&store.path())
        .unwrap()
        .connect()
        .await
        .unwrap();
    for statement in [
        "CREATE TABLE a (n int)",
        "CHECKPOINT",
        "INSERT INTO a VALUES (1)",
    ] {
        connection.execute(statement).await.unwrap();
    }
    assert!(fs::metadata(beside("wal")).unwrap().len() > 0);
    assert_eq!(
        (mode_of(&beside("wal")), mode_of(&beside("tmp"))),
        (0o600, 0o700)
    );
    connection.close().await;
    assert!(!beside("wal").exists() && !beside("tmp").exists());
}
