//! Ready-made rows in prepared statements, one transaction each.

use std::error::Error;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row, Value};

/// The default batch.
const BATCH: usize = 100;

/// Empties `bench.events` and fills it with the same rows. Only the filling is timed.
#[tokio::main(flavor = "current_thread")]
pub async fn rewrite(port: u16, login: &str, width: usize) -> Result<Duration, Box<dyn Error>> {
    let url = format!("mysql://{login}@127.0.0.1:{port}/bench?prefer_socket=false");
    let mut connections = try_join_all((0..width).map(|_| Conn::from_url(&url))).await?;
    let first = connections.first_mut().ok_or("no connection")?;
    let rows: Vec<Row> = first.exec("SELECT * FROM events", ()).await?;
    first.query_drop("TRUNCATE events").await?;
    let mut shares = vec![Vec::new(); width];
    for (number, batch) in rows.chunks(BATCH).enumerate() {
        let row = format!("({})", vec!["?"; batch[0].len()].join(","));
        let insert = format!(
            "INSERT INTO events VALUES {}",
            vec![row; batch.len()].join(",")
        );
        let values: Vec<Value> = batch.iter().cloned().flat_map(Row::unwrap).collect();
        shares[number % width].push((insert, values));
    }
    let insert = async |(connection, share): (&mut Conn, Vec<(String, Vec<Value>)>)| {
        for (insert, values) in share {
            connection.exec_drop(insert, values).await?;
        }
        Ok::<_, mysql_async::Error>(())
    };
    let started = Instant::now();
    try_join_all(connections.iter_mut().zip(shares).map(insert)).await?;
    Ok(started.elapsed())
}
