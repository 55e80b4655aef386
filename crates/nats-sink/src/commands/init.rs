//! `nats-sink init`.

use std::path::PathBuf;

use nats_sink_jetstream::connection::{Connection, NatsConfig};
use nats_sink_jetstream::inspect::whole_stream_filter;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;

use super::console::{Failure, say};
use super::foreground::block_on;
use super::output_file::{Readers, save};
use crate::config::Starter;

const HINT: &str = "--set gives any setting, as in --set sink.table=orders";

#[derive(clap::Args)]
pub struct Arguments {
    /// The NATS server.
    #[arg(long, default_value = "nats://localhost:4222")]
    url: String,
    /// The stream to read. Its subjects are looked up.
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// The type of the sink, such as file, archive, sqlite, duckdb or postgres.
    #[arg(long, value_name = "TYPE", default_value = "file")]
    sink: String,
    /// Any other setting, such as nats.creds_file=user.creds. It may be repeated.
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Write the config to this file, which only you may read, instead of printing it.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists.
    #[arg(long)]
    overwrite: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut starter = Starter::new(&arguments.url, &arguments.stream, &arguments.sink)?;
    let mut has_subject = false;
    for setting in &arguments.set {
        let (path, text) = setting
            .split_once('=')
            .ok_or_else(|| Failure::config(HINT))?;
        starter.set(path, value(text), "--set");
        has_subject |= path == "nats.subject";
    }
    let config = starter.read().map_err(|mut faults| {
        faults.0.push(HINT.into());
        faults
    })?;
    let subject = block_on(async { look_up(&config.nats).await.map_err(Failure::runtime) })?;
    if !has_subject {
        starter.set("nats.subject", subject, "the stream's subjects");
        starter.read()?;
    }
    let text = format!("{:#}", starter.to_json());
    let Some(path) = arguments.output else {
        return say(text);
    };
    save(&path, &text, arguments.overwrite, Readers::OwnerOnly)?;
    say(format_args!(
        "Wrote {}. Check it with `nats-sink doctor`, and start it with `nats-sink run`.",
        path.display()
    ))
}

/// Numbers stay text, which every numeric setting takes, because a name may look like one.
fn value(text: &str) -> Json {
    match Json::parse(text.as_bytes()) {
        Ok(Json::Number(_)) | Err(_) => text.into(),
        Ok(value) => value,
    }
}

async fn look_up(nats: &NatsConfig) -> Result<String, Reason> {
    let connection = Connection::open_now(nats).await?;
    whole_stream_filter(&connection, nats.stream.as_str()).await
}
