//! `nats-sink preview`.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::inspect::Severity;
use nats_sink_model::record::{Record, SubjectPattern};
use nats_sink_storage::spec::SinkContext;

use super::console::{Failure, is_heard, load_config_quietly_with, read_input, say, warn_of};
use super::foreground::block_on;
use crate::config::{Overrides, PipelineConfig};
use crate::logging::{self, Level};
use crate::reports::doctor::check_sink;
use crate::reports::preview::{LineForm, Preview, latest_messages, read_lines, usual_subject};

/// For output that goes to no terminal.
const USUAL_WIDTH: usize = 120;

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// How many of the stream's latest messages to try.
    #[arg(long, value_name = "COUNT", default_value_t = 10, conflicts_with = "input", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1000))]
    limit: usize,
    /// Try the payloads in this file, one on each line, and connect to no NATS server. `-` is
    /// standard input.
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Each line of the input is an object with subject, headers, and payload, body or body_b64.
    #[arg(long, requires = "input")]
    envelopes: bool,
    /// The subject of the input's messages that name none. By default, one that the config reads.
    #[arg(long, requires = "input", value_parser = literal_subject)]
    subject: Option<String>,
    /// Print one JSON object for each message, with every value whole.
    #[arg(long)]
    json: bool,
}

fn literal_subject(text: &str) -> Result<String, &'static str> {
    let is_literal = SubjectPattern::new(text).is_ok_and(|it| it.is_literal());
    let subject = is_literal.then(|| text.to_owned());
    subject.ok_or("must be a subject without wildcards, such as orders.new")
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.config, &arguments.overrides)?;
    let preview = block_on(async {
        let sample = sample(&arguments, &config).await?;
        let preview = Preview::of(&config, sample).await;
        let mut preview = preview.map_err(Failure::config)?;
        consult_databases(&config, &mut preview).await;
        Ok(preview)
    })?;
    if arguments.json {
        for object in preview.to_json() {
            if !is_heard(object)? {
                break;
            }
        }
    } else {
        let size = ::console::Term::stdout().size_checked();
        say(preview.to_text(size.map_or(USUAL_WIDTH, |(_, columns)| columns.into())))?;
    }
    let mismatches = preview.mismatches();
    warn_of(&Vec::from_iter(mismatches.iter().map(ToString::to_string)));
    Ok(())
}

async fn sample(arguments: &Arguments, config: &PipelineConfig) -> Result<Vec<Record>, Failure> {
    let Some(path) = &arguments.input else {
        let connection = Connection::open_now(&config.nats).await;
        let connection = connection.map_err(Failure::runtime)?;
        let messages = latest_messages(config, &connection, arguments.limit).await;
        connection.close().await;
        return messages.map_err(Failure::runtime);
    };
    let form = if arguments.envelopes {
        LineForm::Envelope
    } else {
        LineForm::Payload
    };
    let subject = arguments.subject.clone();
    let subject = subject.unwrap_or_else(|| usual_subject(config));
    let stream = config.nats.stream.as_str();
    let messages = read_lines(&read_input(path)?, form, stream, &subject);
    messages.map_err(|problem| Failure::config(format_args!("--input {problem}")))
}

/// A database that cannot be asked leaves the rows as the config alone makes them.
async fn consult_databases(config: &PipelineConfig, preview: &mut Preview<'_>) {
    for (position, destination) in config.destinations.active().into_iter().enumerate() {
        if !preview.has_database(position) {
            continue;
        }
        let opened = destination.config.open(&SinkContext::default());
        let (finding, is_ready) = check_sink(config, destination, opened).await;
        if finding.severity != Severity::Ok {
            let cause = finding.message;
            warn_of(&[format!(
                "no value was judged by the real columns of {cause}"
            )]);
            continue;
        }
        let judged = preview.judge_by_columns(position).await;
        if !is_ready {
            // What is yet to be made, such as the database's file, has no columns to read.
            logging::complain(Level::Warning, &format!("Note: {}", finding.message));
        } else if let Err(cause) = judged {
            let name = destination.name;
            warn_of(&[format!(
                "no value was judged by the real columns of {name}: {cause}"
            )]);
        }
    }
}
