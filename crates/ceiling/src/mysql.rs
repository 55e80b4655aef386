//! Ready-made rows in prepared statements, one transaction each.

use std::error::Error;
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value};

/// The largest batch that nats-sink writes by default.
const BATCH: usize = 2000;

/// Empties `bench.events` and fills it with the same rows. Only the filling is timed.
#[tokio::main(flavor = "current_thread")]
pub async fn rewrite(port: u16, login: &str) -> Result<Duration, Box<dyn Error>> {
    let url = format!("mysql://{login}@127.0.0.1:{port}/bench?prefer_socket=false");
    let mut connection = Conn::from_url(&url).await?;
    let rows: Vec<Row> = connection.exec("SELECT * FROM events", ()).await?;
    connection.query_drop("TRUNCATE events").await?;
    let inserts: Vec<_> = rows.chunks(BATCH).map(insert_of).collect();
    let started = Instant::now();
    for (insert, values) in inserts {
        connection.exec_drop(insert, values).await?;
    }
    Ok(started.elapsed())
}

fn insert_of(batch: &[Row]) -> (String, Vec<Value>) {
    let row = format!("({})", vec!["?"; batch[0].len()].join(","));
    let rows = vec![row; batch.len()].join(",");
    let values = batch.iter().cloned().flat_map(Row::unwrap).collect();
    (format!("INSERT INTO events VALUES {rows}"), values)
}
