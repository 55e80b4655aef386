//! `nats-sink status`.

use std::path::PathBuf;
use std::time::Duration;

use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::{Connection, Link};
use nats_sink_jetstream::inspect::StatsReader;
use nats_sink_model::record::Timestamp;

use super::console::{Failure, is_heard, load_config_quietly, say};
use super::foreground::{block_on, stop_signal};
use crate::reports::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
    /// Print a line after each interval, until stopped.
    #[arg(long, conflicts_with = "max_lag")]
    watch: bool,
    /// The time between two looks at the consumer, from which the rate is taken.
    #[arg(long, value_name = "SECONDS", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    /// Exit with 1 if more messages than this are pending or unacknowledged.
    #[arg(long, value_name = "COUNT")]
    max_lag: Option<u64>,
    /// Print JSON: with --watch, one object on each line.
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly(&arguments.config)?;
    block_on(async {
        let connection = Connection::open_now(&config.nats).await;
        let connection = connection.map_err(Failure::runtime)?;
        let mut reader = StatsReader::start(&connection, config.source()).await?;
        let nats = &config.nats;
        let mut next = async || {
            tokio::time::sleep(Duration::from_secs(arguments.interval)).await;
            Ok::<_, OpenError>(Status {
                nats,
                stats: reader.read().await?,
                at: Timestamp::now(),
            })
        };
        if !arguments.watch {
            return report(&next().await?, &arguments);
        }
        let stop = stop_signal()?;
        tokio::select! {
            ended = watch(next, &connection, arguments.json) => ended,
            () = stop => Ok(()),
        }
    })
}

fn report(status: &Status<'_>, arguments: &Arguments) -> Result<(), Failure> {
    if arguments.json {
        say(format_args!("{:#}", status.to_json()))?
    } else {
        say(status.to_text())?
    }
    let lag = status.stats.lag();
    match arguments.max_lag {
        Some(most) if lag > most => Err(Failure::work(format_args!(
            "The lag is {lag} message(s), and --max-lag is {most}."
        ))),
        _ => Ok(()),
    }
}

/// Outlasts an outage, and ends when its reader has left.
async fn watch<'a>(
    mut next: impl AsyncFnMut() -> Result<Status<'a>, OpenError>,
    connection: &Connection,
    json: bool,
) -> Result<(), Failure> {
    loop {
        let line = match next().await {
            Ok(status) if json => status.to_json().to_string(),
            Ok(status) => status.to_line(),
            Err(error) => {
                if let Link::Closed(reason) = &*connection.link().borrow() {
                    return Err(Failure::runtime(reason));
                }
                tracing::warn!("{error}");
                continue;
            }
        };
        if !is_heard(line)? {
            return Ok(());
        }
    }
}
