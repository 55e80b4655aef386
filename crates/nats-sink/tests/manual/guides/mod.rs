//! Follows the README and each guide from top to bottom. The files, the commands and the output to
//! expect all come from the page.

mod nats_cli;
mod output;
mod session;
mod sql_clients;
mod steps;

use std::fs;

use self::session::Session;
use crate::sql::servers::postgres;
use crate::support::{database_at, files_under, obtain, project_root, wait_for};

const FOLDER: &str = "docs/guides";
const INDEX: &str = "docs/guides/README.md";

pub fn is_followed(page: &str) -> bool {
    page == "README.md" || (page.starts_with(FOLDER) && page != INDEX)
}

#[tokio::test]
async fn readme() {
    Session::start().await.follow("README.md").await;
}

#[tokio::test]
async fn fill_a_table() {
    let Some(server) = postgres() else { return };
    let uri = server.uri("postgres");
    let database = database_at(&uri);
    let connected = async || database.connect().await.ok();
    let mut connection = wait_for("PostgreSQL to start", connected).await;
    connection.execute("CREATE SCHEMA guide").await.unwrap();
    connection.close().await;
    let mut session = Session::start().await;
    session.use_database(format!("{uri}?options=-csearch_path%3Dguide"));
    session.follow("docs/guides/fill-a-table.md").await;
}

#[tokio::test]
async fn mirror() {
    Session::start().await.follow("docs/guides/mirror.md").await;
}

#[tokio::test]
async fn lake() {
    Session::start().await.follow("docs/guides/lake.md").await;
}

#[tokio::test]
async fn backup() {
    Session::start().await.follow("docs/guides/backup.md").await;
}

#[tokio::test]
async fn mask_and_filter() {
    let session = Session::start().await;
    session.follow("docs/guides/mask-and-filter.md").await;
}

#[tokio::test]
async fn dead_letters() {
    let session = Session::start().await;
    session.follow("docs/guides/dead-letters.md").await;
}

#[tokio::test]
async fn production() {
    let session = Session::start().await;
    session.follow("docs/guides/production.md").await;
}

#[tokio::test]
async fn switch() {
    let session = Session::start().await;
    std::os::unix::fs::symlink(obtain(&["venv"]), session.folder().join("venv")).unwrap();
    session.follow("docs/guides/switch.md").await;
}

#[test]
fn each_guide_has_a_test_and_is_listed() {
    let read = |page| fs::read_to_string(project_root().join(page)).unwrap();
    let (readme, index) = (read("README.md"), read(INDEX));
    let mut guides = files_under(&project_root().join(FOLDER));
    guides.retain(|path| !path.ends_with(INDEX));
    assert!(!guides.is_empty());
    for guide in guides {
        let name = guide.file_name().unwrap().display();
        let call = format!("follow(\"{FOLDER}/{name}\")");
        assert!(include_str!("mod.rs").contains(&call), "no test of {name}");
        assert!(readme.contains(&format!("({FOLDER}/{name})")), "{name}");
        assert!(index.contains(&format!("({name})")), "{name}");
    }
}
