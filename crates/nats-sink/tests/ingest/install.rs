use std::fs;
use std::os::unix::fs::PermissionsExt;

use nats_sink_model::record::Sha256;
use serde_json::json;

use super::Lab;
use crate::support::{Command, assert_says, duckdb, nats_sink, obtain};

#[tokio::test]
async fn the_error_names_the_command_that_mends_it() {
    let lab = Lab::start().await;
    lab.js.publish("events.a", "{}").await;
    let home = lab.folder.path();
    let ingest = || {
        lab.ingest("", "")
            .env("DUCKDB_LIBRARY", "")
            .env("HOME", home)
    };
    let missing = ingest().exits_with(1).await;
    assert!(missing.stderr.contains("Run `nats-sink install-duckdb`"));
    let install = || nats_sink(["install-duckdb"]).env("HOME", home);
    let no_npm = install().env("PATH", home).exits_with(1).await;
    assert!(no_npm.stderr.contains("--from FILE"));

    // Stands in for npm, with the bare library: a debug build is slow to unpack it.
    let package = duckdb::library();
    let script = format!(
        "#!/bin/sh\nfor last; do :; done\n/bin/cp '{}' \"$last\"\n",
        package.display()
    );
    fs::write(home.join("npm"), script).unwrap();
    fs::set_permissions(home.join("npm"), fs::Permissions::from_mode(0o755)).unwrap();
    install().env("PATH", home).exits_with(0).await;

    ingest().exits_with(0).await;
    assert_eq!(
        fs::read_dir(home.join(".local/share/nats-sink"))
            .unwrap()
            .count(),
        1
    );
    let wrong = ingest().env("DUCKDB_LIBRARY", "nowhere.so");
    assert_says(&wrong.exits_with(1).await.stderr, &["nowhere.so"]);
}

#[tokio::test]
async fn only_the_pinned_build_is_installed_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let install = |file| {
        nats_sink(["install-duckdb", "--from"])
            .arg(file)
            .arg("--to")
            .arg(folder.path())
    };
    let source = tempfile::tempdir().unwrap();
    let package = source.path().join("package");
    fs::create_dir(&package).unwrap();
    fs::write(
        package.join(duckdb::library().file_name().unwrap()),
        "other",
    )
    .unwrap();
    let tar = Command::new("tar").args(["-czf", "other.tgz", "package"]);
    let tar = tar.env("PATH", "/usr/bin:/bin").current_dir(&source);
    tar.exits_with(0).await;
    let other = install(source.path().join("other.tgz")).finish().await;
    let words = format!("has the checksum {}", Sha256::of(b"other"));
    assert!(other.expect_code(1).stderr.contains(&words));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    install(duckdb::library().into()).exits_with(0).await;
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[tokio::test]
async fn the_library_of_duckdb_1_works_too() {
    let lab = Lab::with_events(2).await;
    for flags in ["", "--incremental-strategy merge"] {
        let run = lab
            .ingest("", flags)
            .env("DUCKDB_LIBRARY", obtain(&["duckdb", "1.5.6-r.1"]));
        run.exits_with(0).await;
    }
    let file = lab.file();
    let rows = duckdb::query_with_version_2(&file, "SELECT count(*) FROM dest.events");
    assert_eq!(rows.await, json!([[2]]));
}
