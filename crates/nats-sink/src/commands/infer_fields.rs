//! `nats-sink infer-fields`.

use std::path::PathBuf;

use nats_sink_jetstream::Browser;
use nats_sink_jetstream::connection::Connection;
use nats_sink_model::record::Reason;
use nats_sink_sinks::reserved_field_names;
use nats_sink_storage::table::fields::Inference;
use nats_sink_transform::decode::{Decoder, Undecoded};
use tracing::{info, warn};

use super::console::{Failure, load_config_with, say};
use super::foreground::block_on;
use crate::config::{LoadOptions, Overrides, PipelineConfig};
use crate::logging;

/// The sample comes from this many stretches of the stream, so that it has old and new messages.
const STRETCHES: u64 = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file. Its stream and subject filters are read.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// The most messages to read.
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    sample: u64,
}

#[derive(Default)]
struct Sample {
    inference: Inference,
    messages: u64,
    not_json: u64,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_with(&arguments.config, &LoadOptions::from(&arguments.overrides))?;
    logging::start(config.process.logging.level);
    block_on(async {
        let sample = sample(&config.pipeline, arguments.sample).await;
        print(&sample.map_err(Failure::runtime)?, &config.pipeline)
    })
}

async fn sample(config: &PipelineConfig, size: u64) -> Result<Sample, Reason> {
    let stages = config.stages();
    let decoder = Decoder::new(stages.decode, stages.schema_registry)?;
    let connection = Connection::open(&config.nats, Default::default()).await?;
    let mut browser = Browser::open(&connection, config.nats.stream.as_str()).await?;
    let (first, last) = browser.held().into_inner();
    let length = (last + 1).saturating_sub(first).div_ceil(STRETCHES).max(1);
    let mut sample = Sample::default();
    for stretch in 0..STRETCHES {
        let start = first + stretch * length;
        browser.select(start..=last.min(start + length - 1), config.subjects());
        // What a stretch leaves of its share goes to the next. All of a small stream is read.
        let quota = if last.saturating_sub(first) < size {
            size
        } else {
            size.saturating_mul(stretch + 1).div_ceil(STRETCHES)
        };
        while sample.messages < quota
            && let Some(mut record) = browser.next().await?
        {
            // An empty body may be a delete, which says nothing of the fields.
            let decoder = decoder.as_ref().filter(|_| !record.payload().is_empty());
            let decoded = decoder.map(|it| it.apply(&mut record));
            if let Some(Err(Undecoded::Unavailable(cause))) = decoded {
                return Err(cause);
            }
            sample.messages += 1;
            sample.not_json += u64::from(!sample.inference.observe(record.payload()));
        }
    }
    connection.close().await;
    Ok(sample)
}

/// The list may be pasted into any sink, and those of this config may have renamed their columns.
fn taken_names(config: &PipelineConfig) -> Vec<String> {
    let sinks = config.destinations.active().into_iter();
    let tables = sinks.filter_map(|sink| Some(sink.config.sql()?.tables()));
    let columns = tables
        .flat_map(|tables| tables.all())
        .flat_map(|table| table.columns.iter());
    let renamed = columns.map(|(_, name)| name.to_string());
    renamed.chain(reserved_field_names()).collect()
}

fn print(sample: &Sample, config: &PipelineConfig) -> Result<(), Failure> {
    let (messages, not_json) = (sample.messages, sample.not_json);
    let (fields, left_out) = sample.inference.fields(taken_names(config));
    if fields.is_empty() {
        return Err(Failure::work(format_args!(
            "Found no fields: of {messages} messages that match the config's subjects, none has a \
             value in JSON."
        )));
    }
    info!("read {messages} messages, of which {not_json} are not JSON, and consumed none");
    if not_json > 0 {
        warn!("a sink with these fields rejects each message that is not JSON");
    }
    if left_out > 0 {
        warn!("{left_out} more fields are left out, because the list is full");
    }
    let lines: Vec<_> = fields.iter().map(|field| format!("  {field}")).collect();
    say(format_args!("[\n{}\n]", lines.join(",\n")))
}
