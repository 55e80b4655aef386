//! The publisher and the reader that `scripts/demo` puts around `nats-sink`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_nats::jetstream::{self, stream};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Parser;
use nats_sink_model::json::Json;
use rusqlite::types::Value;

const DEAD_LETTER_STREAM: &str = "DEAD";
const STREAMS: [(&str, &str); 2] = [("ORDERS", "orders.>"), (DEAD_LETTER_STREAM, "dead.>")];

/// Subjects and payloads. The third is cut off.
const ORDERS: [(&str, &str); 6] = [
    (
        "orders.created",
        r#"{"id":1001,"item":"kettle","total":39.90}"#,
    ),
    (
        "orders.created",
        r#"{"id":1002,"item":"teapot","total":24.50}"#,
    ),
    ("orders.created", r#"{"id":1003,"item":"tea str"#),
    ("orders.paid", r#"{"id":1001,"method":"card"}"#),
    (
        "orders.created",
        r#"{"id":1004,"item":"sencha 煎茶","total":12.00}"#,
    ),
    ("orders.paid", r#"{"id":1002,"method":"invoice"}"#),
];

#[derive(Parser)]
enum Step {
    /// Create the streams and publish the sample orders
    Publish { url: String },
    /// Show the payload of every record in a file sink's directory
    Stored { directory: PathBuf },
    /// Show every entry of the dead-letter stream
    DeadLetters { url: String },
    /// Run a query on a SQLite file and show its rows
    Query { file: PathBuf, query: String },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Step::parse() {
        Step::Publish { url } => publish(&connect(&url).await?).await,
        Step::Stored { directory } => show_stored(&directory),
        Step::DeadLetters { url } => show_dead_letters(&connect(&url).await?).await,
        Step::Query { file, query } => show_rows(&file, &query),
    }
}

async fn connect(url: &str) -> Result<jetstream::Context> {
    Ok(jetstream::new(async_nats::connect(url).await?))
}

async fn publish(js: &jetstream::Context) -> Result<()> {
    for (name, subjects) in STREAMS {
        js.create_stream(stream::Config {
            name: name.into(),
            subjects: vec![subjects.into()],
            ..Default::default()
        })
        .await?;
    }
    for (subject, payload) in ORDERS {
        let sequence = js.publish(subject, payload.into()).await?.await?.sequence;
        println!("#{sequence} {subject:<14}  {payload}");
    }
    Ok(())
}

fn show_stored(directory: &Path) -> Result<()> {
    let mut paths = fs::read_dir(directory)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            show_stored(&path)?;
        } else if path.extension().is_some_and(|ending| ending == "json") {
            let record = Json::parse(&fs::read(&path)?)?;
            let name = path.display().to_string();
            println!("{name:<55}  {}", field(&record, "payload")?);
        }
    }
    Ok(())
}

async fn show_dead_letters(js: &jetstream::Context) -> Result<()> {
    let stream = js.get_stream(DEAD_LETTER_STREAM).await?;
    for position in 1..=stream.cached_info().state.last_sequence {
        let letter = Json::parse(&stream.get_raw_message(position).await?.payload)?;
        let payload = BASE64_STANDARD.decode(text(&letter, "payload_base64")?)?;
        println!(
            "#{} {}  {}\n   {}: {}",
            field(&letter, "stream_sequence")?,
            text(&letter, "subject")?,
            String::from_utf8_lossy(&payload),
            text(&letter, "error_type")?,
            text(&letter, "error")?,
        );
    }
    Ok(())
}

fn show_rows(file: &Path, query: &str) -> Result<()> {
    let show = |cells: Vec<String>| {
        let line: String = cells.iter().map(|cell| format!("{cell:<10}")).collect();
        println!("{}", line.trim_end());
    };
    let database = rusqlite::Connection::open(file)?;
    let mut statement = database.prepare(query)?;
    let width = statement.column_count();
    show(statement.column_names().map(str::to_owned).collect());
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let cell = |at| {
            Ok(match row.get(at)? {
                Value::Integer(number) => number.to_string(),
                Value::Real(number) => number.to_string(),
                Value::Text(text) => text,
                Value::Null | Value::Blob(_) => "-".into(),
            })
        };
        show((0..width).map(cell).collect::<Result<_>>()?);
    }
    Ok(())
}

fn field<'a>(document: &'a Json, key: &str) -> Result<&'a Json> {
    document
        .get(key)
        .with_context(|| format!("{key} is missing"))
}

fn text<'a>(document: &'a Json, key: &str) -> Result<&'a str> {
    field(document, key)?
        .as_str()
        .with_context(|| format!("{key} is not text"))
}
