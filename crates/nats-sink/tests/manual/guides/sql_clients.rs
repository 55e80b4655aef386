//! Stands in for `sqlite3`, `psql` and `duckdb`, which a machine need not have. Each runs the page's
//! statement on the real database, and gives the header and the rows with `|` between their cells.

use std::path::Path;

use rusqlite::types::Value as Cell;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use crate::support::{database_at, duckdb};

pub fn sqlite3(file: &Path, query: &str) -> String {
    let database = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
    let mut statement = database.prepare(query).unwrap();
    let mut lines = vec![Vec::from_iter(statement.column_names()).join("|")];
    let width = statement.column_count();
    let mut rows = statement.query([]).unwrap();
    while let Some(row) = rows.next().unwrap() {
        let cells = (0..width).map(|column| match row.get_unwrap(column) {
            Cell::Null => String::new(),
            Cell::Integer(number) => number.to_string(),
            Cell::Real(number) => format!("{number:?}"),
            Cell::Text(text) => text,
            Cell::Blob(bytes) => String::from_utf8(bytes).unwrap(),
        });
        lines.push(Vec::from_iter(cells).join("|"));
    }
    lines.join("\n")
}

pub async fn psql(uri: &str, statement: &str) -> String {
    let mut connection = database_at(uri).connect().await.unwrap();
    let mut lines = Vec::new();
    if statement.starts_with("SELECT") {
        // The server spells the values, as it does for psql.
        let query = format!(
            "SELECT cells.* FROM ({statement}) found, LATERAL (SELECT string_agg(key, '|') AS names, \
             string_agg(coalesce(value, ''), '|') AS line FROM json_each_text(row_to_json(found))) cells"
        );
        let rows = connection.rows(&query, &[]).await.unwrap();
        lines.extend(rows.first().map(|row| row[0].to_text().unwrap()));
        lines.extend(rows.iter().map(|row| row[1].to_text().unwrap()));
        lines.push(format!("({} rows)", rows.len()));
    } else {
        connection.execute(statement).await.unwrap();
    }
    connection.close().await;
    lines.join("\n")
}

pub async fn duckdb(folder: &Path, query: &str) -> String {
    let header = format!("SELECT string_agg(column_name, '|') FROM (DESCRIBE {query})");
    let spell = |cell: &Value| cell.as_str().map_or(cell.to_string(), str::to_owned);
    let mut lines = Vec::new();
    for query in [&header, query] {
        let script = format!("SET file_search_path = '{}'; {query}", folder.display());
        let rows = duckdb::query(Path::new(":memory:"), &script).await;
        for row in rows.as_array().unwrap() {
            lines.push(Vec::from_iter(row.as_array().unwrap().iter().map(spell)).join("|"));
        }
    }
    lines.join("\n")
}
