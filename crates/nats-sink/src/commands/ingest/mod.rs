//! `nats-sink ingest`.

mod flags;

use std::sync::Arc;
use std::time::Duration;

use nats_sink_jetstream::connection::config::Context;
use nats_sink_model::config::Setting;
use nats_sink_model::metrics::MetricsConfig;
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::Gather;
use nats_sink_observe::Endpoint;
use parking_lot::Mutex;

pub use self::flags::Arguments;
use self::flags::go_duration;
use super::console::{Failure, say};
use super::foreground::{Progress, block_on, stop_signal};
use crate::ingest::{
    ColumnMask, DEFAULT_FLUSH, Destination, Ingest, Loaded, OnProgress, SourceUri, Strategy,
};
use crate::logging::{self, Level};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProgressStyle {
    Interactive,
    Log,
    Json,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut ingest = options(&arguments)?;
    let style = arguments.read("progress", |text| match text {
        "interactive" => Ok(ProgressStyle::Interactive),
        "log" => Ok(ProgressStyle::Log),
        "json" => Ok(ProgressStyle::Json),
        _ => Err("must be interactive, log or json"),
    })?;
    let style = style.unwrap_or(ProgressStyle::Interactive);
    let mut metrics = MetricsConfig::from_json("{}")?;
    metrics.listen = arguments.read("metrics-addr", str::parse)?;
    // Other programs read DEBUG too, and give it other values.
    let is_debugging = arguments.is_on("debug").unwrap_or(false);
    logging::start(if is_debugging {
        Level::Debug
    } else {
        Level::Info
    });
    if arguments
        .text("sql-limit")
        .is_some_and(|limit| limit != "0")
    {
        tracing::warn!("--sql-limit has no effect on a NATS source");
    }
    let loaded = block_on(async {
        let stop = stop_signal()?;
        let _endpoint =
            Endpoint::start(&metrics, ingest.metrics.clone()).map_err(Failure::config)?;
        let has_bar = style == ProgressStyle::Interactive && ingest.streaming.is_none();
        let bar = has_bar.then(|| Progress::start("messages"));
        ingest.on_progress = match bar.as_ref().map(Progress::updater) {
            Some(update) => {
                Arc::new(move |done: u64, total: Option<u64>| update(done, total.unwrap_or(done)))
            }
            None => progress_lines(style),
        };
        Ok(ingest.run(stop).await?)
    })?;
    say(summary(&loaded, style))
}

fn source(arguments: &Arguments) -> Result<SourceUri, Failure> {
    let Some(context) = arguments.read("context", Context::load)? else {
        return arguments.required("source-uri", str::parse);
    };
    let uri: SourceUri = match arguments.read("source-uri", str::parse)? {
        Some(uri) => uri,
        None => "nats://context".parse().map_err(Failure::config)?,
    };
    uri.through(context).map_err(Failure::config)
}

fn options(arguments: &Arguments) -> Result<Ingest, Failure> {
    arguments.refuse_unsupported()?;
    let source = source(arguments)?;
    let mut destination: Destination = arguments.required("dest-uri", str::parse)?;
    let memory_limit = std::env::var("INGESTR_DUCKDB_MEMORY_LIMIT").ok();
    destination.memory_limit = memory_limit.filter(|limit| !limit.is_empty());
    let mut ingest = Ingest::new(source, destination);
    ingest.stream = Some(arguments.required("source-table", str::parse)?);
    ingest.table = arguments.text("dest-table");
    ingest.strategy = arguments.read("incremental-strategy", |text| match text {
        "replace" => Ok(Strategy::Replace),
        "append" => Ok(Strategy::Append),
        "merge" => Ok(Strategy::Merge),
        _ => Err(format!(
            "{text} is not supported; use replace, append or merge"
        )),
    })?;
    if arguments.is_on("full-refresh")? {
        ingest.strategy = Some(Strategy::Replace);
    }
    if let Some(names) = arguments.text("primary-key") {
        ingest.primary_key = names.split(',').map(Into::into).collect();
        let is_id = ["nats_msg_id", "msg_id"].contains(&names.as_str());
        if !is_id
            && arguments
                .text("incremental-key")
                .is_some_and(|key| key != "_ingestr_order")
        {
            let reason =
                "is not supported with this --primary-key, for which the last message wins";
            arguments.refuse("incremental-key", reason)?;
        }
    }
    choose_columns(arguments, &mut ingest)?;
    let time = |text: &str| {
        Timestamp::parse(text).ok_or("must be a time such as 2026-01-31 or 2026-01-31T12:00:00Z")
    };
    ingest.interval_start = arguments.read("interval-start", time)?;
    ingest.interval_end = arguments.read("interval-end", time)?;
    ingest.streaming = flush(arguments)?;
    let page_size = arguments.read("page-size", str::parse::<i64>)?;
    ingest.page_size = page_size
        .and_then(|size| size.try_into().ok())
        .filter(|size| *size > 0);
    ingest.load_timestamp = !arguments.is_on("no-load-timestamp")?;
    ingest.evolves_schema = arguments
        .text("schema-contract")
        .is_none_or(|contract| contract == "evolve");
    Ok(ingest)
}

fn choose_columns(arguments: &Arguments, ingest: &mut Ingest) -> Result<(), Failure> {
    fn entries(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').filter(|entry| !entry.trim().is_empty())
    }
    ingest.overrides = arguments.read("columns", str::parse)?.unwrap_or_default();
    let excluded = arguments.text("sql-exclude-columns").unwrap_or_default();
    ingest.excluded_columns = entries(&excluded).map(Into::into).collect();
    ingest.trims_whitespace = arguments.is_on("trim-whitespace")?;
    let masks = arguments.read("mask", |list| {
        let masks = entries(list).map(str::parse::<ColumnMask>);
        masks.collect::<Result<Vec<_>, _>>()
    })?;
    ingest.masks = masks.unwrap_or_default();
    Ok(())
}

fn flush(arguments: &Arguments) -> Result<Option<Gather>, Failure> {
    if !arguments.is_on("stream")? {
        for name in ["flush-interval", "flush-records", "metrics-addr"] {
            arguments.refuse(name, "needs --stream")?;
        }
        return Ok(None);
    }
    let interval = arguments.read("flush-interval", |text| {
        go_duration(text).ok_or("must be a duration such as 30s or 1m30s")
    })?;
    let records = arguments.read("flush-records", str::parse)?;
    Ok(Some(Gather {
        max_records: records.unwrap_or(DEFAULT_FLUSH.max_records),
        max_age: interval.unwrap_or(DEFAULT_FLUSH.max_age),
        in_parts_up_to_bytes: None,
    }))
}

/// One line each time that the count has grown.
fn progress_lines(style: ProgressStyle) -> OnProgress {
    let shown = Mutex::new(0);
    Arc::new(move |done: u64, total: Option<u64>| {
        let mut shown = shown.lock();
        if std::mem::replace(&mut *shown, done) == done {
            return;
        }
        match (style, total) {
            (ProgressStyle::Json, _) => {
                let total = total.map_or("null".into(), |total| total.to_string());
                drop(say(format_args!(
                    r#"{{"event":"progress","messages":{done},"total":{total}}}"#
                )));
            }
            (_, Some(total)) => tracing::info!("committed {done} of {total} messages"),
            (_, None) => tracing::info!("committed {done} messages"),
        }
    })
}

fn summary(loaded: &Loaded, style: ProgressStyle) -> String {
    let (messages, table) = (loaded.messages, &loaded.table);
    let seconds = loaded.elapsed.max(Duration::from_micros(1)).as_secs_f64();
    let (skipped, rate) = (loaded.skipped, (messages + loaded.skipped) as f64 / seconds);
    let remark = match skipped {
        0 => String::new(),
        _ => format!(" Skipped {skipped} that it had already."),
    };
    match style {
        ProgressStyle::Json => {
            format!(
                r#"{{"event":"done","messages":{messages},"skipped":{skipped},"seconds":{seconds:.3}}}"#
            )
        }
        _ => format!(
            "Loaded {messages} messages into {table} in {seconds:.2} s ({rate:.0} messages/s).{remark}"
        ),
    }
}
