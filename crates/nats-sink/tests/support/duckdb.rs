//! DuckDB's library for our program, and Python's duckdb to read what it writes.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::Value;

use super::{Command, Process, obtain, obtain_or_skip};

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| obtain(&["duckdb"]));
static VERSION_1: LazyLock<PathBuf> = LazyLock::new(|| obtain(&["python-duckdb", "1.5.6"]));
static VERSION_2: LazyLock<PathBuf> = LazyLock::new(|| obtain(&["python-duckdb", "2.0.1"]));

/// Waits for its turn at the file, as an analyst must while a worker writes.
const CONNECT: &str = "
import duckdb, json, sys, time
while True:
    try:
        db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == 'hold')
        break
    except duckdb.IOException as error:
        assert 'Conflicting lock' in str(error), error
        time.sleep(0.05)
db.execute('SET enable_progress_bar = false')
";

/// Only for a test with `duckdb` in its name, or one of `ingest`. `scripts/test` leaves those out
/// where there is no library. Any other asks [`is_at_hand`] first.
pub fn library() -> &'static Path {
    &LIBRARY
}

/// Announces a skip if it is not.
pub fn is_at_hand() -> bool {
    obtain_or_skip(&["duckdb"]).is_some()
}

fn python(package: &Path, script: &str, file: &Path, argument: &str) -> Command {
    Command::new(super::python())
        .env("PYTHONPATH", package)
        .args(["-c", &format!("{CONNECT}{script}")])
        .arg(file)
        .arg(argument)
}

async fn rows(package: &Path, file: &Path, statements: &str) -> Value {
    let script = "print(json.dumps(db.execute(sys.argv[2]).fetchall(), default=str))";
    let finished = python(package, script, file, statements).finish().await;
    serde_json::from_str(&finished.expect_code(0).stdout).unwrap()
}

/// The rows of the last statement, through DuckDB 1, so that each use shows that it opens the file.
pub async fn query(file: &Path, statements: &str) -> Value {
    rows(&VERSION_1, file, statements).await
}

pub async fn query_with_version_2(file: &Path, statements: &str) -> Value {
    rows(&VERSION_2, file, statements).await
}

/// An analyst, who has the file open for reading until this is dropped.
pub async fn hold(file: &Path) -> Process {
    let script = "print('holding', flush=True); time.sleep(600)";
    let mut analyst = python(&VERSION_1, script, file, "hold").spawn();
    analyst.wait_for_log("holding").await;
    analyst
}
