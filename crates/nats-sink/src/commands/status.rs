//! `nats-sink status`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use futures_util::future::join_all;
use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::{Connection, Link};
use nats_sink_jetstream::inspect::StatsReader;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Timestamp;

use super::configs::{Configs, load_apart, prefix};
use super::console::{Failure, is_heard, say, start_quiet_log};
use super::foreground::{block_on, stop_signal};
use crate::config::Unset;
use crate::reports::status::{Look, Status, table};
use crate::service::Definition;

/// Moves to the top of the screen, and clears it.
const FRESH_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configs: Configs,
    /// Report after each interval, until stopped. A terminal shows a live table.
    #[arg(long, conflicts_with = "max_lag")]
    watch: bool,
    /// The time between two looks at the consumer, from which the rate is taken.
    #[arg(long, value_name = "SECONDS", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=3600))]
    interval: u64,
    /// Exit with 1 if more messages than this are pending or unacknowledged in any pipeline.
    #[arg(long, value_name = "COUNT")]
    max_lag: Option<u64>,
    /// Print JSON: with --watch, one object on each line.
    #[arg(long)]
    json: bool,
}

/// Looks at one pipeline's consumer.
struct Probe<'a> {
    definition: &'a Definition,
    connection: Option<Connection>,
    reader: Option<StatsReader>,
}

impl<'a> Probe<'a> {
    async fn reader(&mut self) -> Result<&mut StatsReader, OpenError> {
        let config = &self.definition.pipeline;
        let connection = match &self.connection {
            Some(connection) => connection,
            None => &*self
                .connection
                .insert(Connection::open_now(&config.nats).await?),
        };
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => StatsReader::start(connection, config.source()).await?,
        };
        Ok(self.reader.insert(reader))
    }

    async fn look_after(&mut self, interval: Duration) -> Result<Status<'a>, OpenError> {
        let definition = self.definition;
        let reader = self.reader().await?;
        tokio::time::sleep(interval).await;
        Ok(Status {
            nats: &definition.pipeline.nats,
            stats: reader.read().await?,
            at: Timestamp::now(),
        })
    }

    /// Forgets a connection that has closed for good, and says why it did.
    fn hang_up(&mut self) -> Option<Failure> {
        let Link::Closed(reason) = self.connection.as_ref()?.link().borrow().clone() else {
            return None;
        };
        (self.connection, self.reader) = (None, None);
        Some(Failure::runtime(reason))
    }
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let sources = arguments.configs.sources(Unset::Refuse);
    let (definitions, are_several) = (load_apart(&sources)?, sources.are_several());
    start_quiet_log(definitions[0].process.logging.level);
    let mut probes = Vec::from_iter(definitions.iter().map(|definition| Probe {
        definition,
        connection: None,
        reader: None,
    }));
    block_on(async {
        if !are_several {
            probes[0].reader().await?;
        }
        if !arguments.watch {
            let looks = look(&mut probes, &arguments).await;
            return report(&looks, &arguments, are_several);
        }
        let stop = stop_signal()?;
        tokio::select! {
            ended = watch(&mut probes, &arguments, are_several) => ended,
            () = stop => Ok(()),
        }
    })
}

async fn look<'a>(probes: &mut [Probe<'a>], arguments: &Arguments) -> Vec<Look<'a>> {
    let interval = Duration::from_secs(arguments.interval);
    let names = Vec::from_iter(
        probes
            .iter()
            .map(|probe| Definition::name(probe.definition)),
    );
    let statuses = join_all(probes.iter_mut().map(|probe| probe.look_after(interval))).await;
    names.into_iter().zip(statuses).collect()
}

fn to_json((name, status): &Look<'_>) -> Json {
    match status {
        Ok(status) => status.to_json().with("pipeline", *name),
        Err(error) => json_object! { "pipeline": *name, "error": error.to_string() },
    }
}

fn report(looks: &[Look<'_>], arguments: &Arguments, are_several: bool) -> Result<(), Failure> {
    match (are_several, arguments.json) {
        (false, false) => say(looks[0].1.as_ref().map_err(Clone::clone)?.to_text())?,
        (false, true) => {
            looks[0].1.as_ref().map_err(Clone::clone)?;
            say(format_args!("{:#}", to_json(&looks[0])))?;
        }
        (true, false) => say(table(looks))?,
        (true, true) => say(format_args!("{:#}", Json::array(looks.iter().map(to_json))))?,
    }
    let mut complaints = Vec::new();
    for (name, status) in looks {
        let prefix = prefix(are_several, name);
        match (status.as_ref().map(|it| it.stats.lag()), arguments.max_lag) {
            (Ok(lag), Some(most)) if lag > most => complaints.push(format!(
                "{prefix}The lag is {lag} message(s), and --max-lag is {most}."
            )),
            (Ok(_), _) => {}
            (Err(error), _) => complaints.push(format!("Runtime error: {prefix}{error}")),
        }
    }
    if complaints.is_empty() {
        Ok(())
    } else {
        Err(Failure::Work(complaints))
    }
}

/// Outlasts an outage, and ends when its reader has left.
async fn watch(
    probes: &mut [Probe<'_>],
    arguments: &Arguments,
    are_several: bool,
) -> Result<(), Failure> {
    let is_live = io::stdout().is_terminal() && !arguments.json;
    loop {
        // A look that fails at once must not be repeated at once.
        let pause = tokio::time::sleep(Duration::from_secs(arguments.interval));
        let (looks, ()) = tokio::join!(look(probes, arguments), pause);
        let mut closed = Vec::from_iter(probes.iter_mut().filter_map(Probe::hang_up));
        if let Some(failure) = closed.pop().filter(|_| !are_several) {
            return Err(failure);
        }
        let lines = if is_live {
            vec![format!("{FRESH_SCREEN}{}", table(&looks))]
        } else {
            Vec::from_iter(
                looks
                    .iter()
                    .filter_map(|it| line(it, arguments.json, are_several)),
            )
        };
        for line in lines {
            if !is_heard(line)? {
                return Ok(());
            }
        }
    }
}

fn line(look: &Look<'_>, is_json: bool, are_several: bool) -> Option<String> {
    let prefix = prefix(are_several, look.0);
    match &look.1 {
        Ok(_) if is_json => Some(to_json(look).to_string()),
        Ok(status) => Some(prefix + &status.to_line()),
        Err(error) => {
            tracing::warn!("{prefix}{error}");
            None
        }
    }
}
