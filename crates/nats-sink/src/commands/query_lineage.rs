//! `nats-sink query-lineage`.

use std::fmt::Write;
use std::path::PathBuf;

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::json_object;
use nats_sink_storage::sql::lineage::{BIND_NAME, Lineage, Request};

use super::console::{Failure, load_config_with, say};
use super::foreground::block_on;
use crate::config::{Destination, Destinations, LoadOptions, Overrides};
use crate::logging;

/// Each word of a line of text, and the key of the record that it shows.
const SHOWN: [(&str, &str); 9] = [
    ("stream", "stream_name"),
    ("sequence", "stream_sequence"),
    ("subject", "subject"),
    ("message_id", "message_id"),
    ("priority", "priority"),
    ("classification", "classification"),
    ("labels", "labels"),
    ("received_at_epoch_ns", "received_at_epoch_ns"),
    ("mission_metadata_keys", "mission_metadata_keys"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// message_id, subject, or a key of the mission metadata such as correlation_id or track_id.
    #[arg(long)]
    field: String,
    /// The exact value to look for.
    #[arg(long, allow_hyphen_values = true)]
    value: String,
    /// One of the tables of the sink's table_routes, in place of its default table.
    #[arg(long)]
    table: Option<String>,
    /// The most records to print, from 1 to 1000.
    #[arg(long, default_value_t = 50, allow_negative_numbers = true)]
    limit: i64,
    /// text or json.
    #[arg(long, default_value = "text")]
    format: String,
    /// Read the payloads too. Only the json format prints them.
    #[arg(long)]
    include_payload: bool,
    /// Print the query, and connect to nothing.
    #[arg(long)]
    dry_run: bool,
    /// Query this named sink instead of the active one.
    #[arg(long, value_name = "NAME")]
    sink_name: Option<String>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_with(&arguments.config, &LoadOptions::from(&arguments.overrides))?;
    logging::start(config.process.logging.level);
    let as_json = match arguments.format.trim().to_lowercase().as_str() {
        "text" => false,
        "json" => true,
        _ => return Err(Failure::config("--format must be text or json")),
    };
    let request = Request {
        field: &arguments.field,
        value: &arguments.value,
        table: arguments.table.as_deref(),
        limit: arguments.limit,
        includes_payload: arguments.include_payload,
    };
    let destinations = &config.pipeline.destinations;
    let sink = select(destinations, arguments.sink_name.as_deref())?;
    let target = sink.config.sql().ok_or_else(|| {
        Failure::config(format_args!(
            "lineage queries need a SQL sink, which {sink} is not"
        ))
    })?;
    let query = Lineage::new(target, &request).map_err(Failure::config)?;
    if arguments.dry_run {
        return say(plan(&query, as_json));
    }
    let database = target.database().map_err(Failure::config)?;
    let failed = |error| Failure::work(format_args!("Lineage query failed: {error}"));
    let records = block_on(async { query.run(&*database).await.map_err(failed) })?;
    say(result(&query, records, as_json))
}

fn select<'a>(
    destinations: &'a Destinations,
    name: Option<&str>,
) -> Result<Destination<'a>, Failure> {
    let sink = match name {
        Some(name) => destinations.find(name),
        None => destinations.single(),
    };
    sink.ok_or_else(|| {
        let names = destinations.names().join(", ");
        Failure::config(format_args!(
            "--sink-name must be one of the named sinks: [{names}]"
        ))
    })
}

fn json_heading(query: &Lineage<'_>) -> Json {
    json_object! {
        "field": query.field,
        "table": query.table.to_string(),
        "limit": query.limit,
    }
}

fn text_heading(query: &Lineage<'_>) -> String {
    let (field, table, limit) = (query.field, query.table, query.limit);
    format!("field={field}\ntable={table}\nlimit={limit}")
}

fn plan(query: &Lineage<'_>, as_json: bool) -> String {
    if as_json {
        let plan = json_heading(query)
            .with("payload_included", query.includes_payload)
            .with("binds", Json::array([BIND_NAME]))
            .with("sql", query.statement());
        return plan.to_json(Style::AS_WRITTEN_ASCII.pretty(true));
    }
    format!(
        "{} lineage query dry run\n{}\npayload_included={}\nbinds={BIND_NAME}\n{}",
        query.product(),
        text_heading(query),
        if query.includes_payload {
            "True"
        } else {
            "False"
        },
        query.statement()
    )
}

fn result(query: &Lineage<'_>, records: Vec<Json>, as_json: bool) -> String {
    let count = records.len();
    if as_json {
        let result = json_heading(query)
            .with("record_count", count)
            .with("payload_included", query.includes_payload)
            .with("records", Json::Array(records));
        return result.to_json(Style::AS_WRITTEN_ASCII.pretty(true));
    }
    let mut text = format!(
        "Lineage query result\n{}\nrecords={count}",
        text_heading(query)
    );
    let payload = if query.includes_payload {
        "included"
    } else {
        "omitted"
    };
    for (number, record) in (1..).zip(&records) {
        let word = |(word, key)| format!("{word}={}", shown(record.get(key)));
        let words = SHOWN.map(word).join(" ");
        let _ = write!(text, "\n{number}. {words} payload={payload}");
    }
    text
}

/// A publisher's control characters must not reach a terminal, or start a line.
fn shown(value: Option<&Json>) -> String {
    let text = match value {
        Some(Json::String(text)) => text.clone(),
        Some(Json::Number(number)) => number.to_string(),
        Some(Json::Array(keys)) => Vec::from_iter(keys.iter().filter_map(Json::as_str)).join(","),
        _ => String::new(),
    };
    let safe = |character: char| {
        if character.is_control() {
            character.escape_default().to_string()
        } else {
            character.to_string()
        }
    };
    if text.is_empty() {
        "-".into()
    } else {
        text.chars().map(safe).collect()
    }
}
