//! `nats-sink init`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::connection::config::Context;
use nats_sink_jetstream::inspect::{has_consumer, whole_stream_filter};
use nats_sink_model::config::{ConfigErrors, escape_references};
use nats_sink_model::record::{Reason, Record};
use nats_sink_storage::sql::{Proposal, SqlTarget};

use super::console::{Failure, say};
use super::foreground::block_on;
use super::output_file::{Readers, save};
use crate::config::{PipelineConfig, Starter};
use crate::logging::{self, Level};
use crate::reports::preview::latest_messages;

const DEFAULT_URL: &str = "nats://localhost:4222";
const HINT: &str = "--set gives any setting, as in --set sink.table=orders";
const SAMPLE_SIZE: usize = 100;
/// A request that the user may not make gets no answer.
const ANSWER_WAIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The NATS server, if it is not nats://localhost:4222.
    #[arg(long)]
    url: Option<String>,
    /// A context of the NATS CLI, which gives the servers, the login and the TLS files.
    #[arg(long, value_name = "NAME", conflicts_with = "url")]
    context: Option<String>,
    /// The stream to read. Its subjects are looked up.
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// The type of the sink, such as file, archive, sqlite, duckdb or postgres.
    #[arg(long, value_name = "TYPE", default_value = "file")]
    sink: String,
    /// A table that exists in the sink's database. Its columns become the fields, and its key the
    /// upsert_key.
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// Any other setting, such as nats.creds_file=user.creds. It may be repeated.
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Write the config to this file, which only you may read, instead of printing it. A name
    /// that ends in .yaml or .yml gets YAML with comments.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists.
    #[arg(long)]
    overwrite: bool,
}

impl Arguments {
    fn sets(&self, dotted: &str) -> bool {
        self.set
            .iter()
            .any(|it| it.split('=').next() == Some(dotted))
    }

    fn starter(&self) -> Result<Starter, ConfigErrors> {
        let url = self.url.as_deref().unwrap_or(DEFAULT_URL);
        let mut starter = Starter::new(url, &self.stream, &self.sink, self.table.as_deref())?;
        if let Some(name) = self.context() {
            starter.use_context(&name);
        }
        self.set.iter().try_for_each(|it| starter.assign(it))?;
        let config = starter.read()?;
        if let Some(table) = &self.table {
            if sql_target(&config).is_none() {
                let problem = "--table needs a --sink with tables, such as postgres or sqlite";
                return Err(ConfigErrors(vec![problem.into()]));
            }
            starter.set("sink.table", table.as_str(), "--table");
            if !self.sets("sink.auto_create") {
                starter.remove("sink.auto_create");
            }
        }
        Ok(starter)
    }

    /// Gives a SQL sink columns for the payload's values, unless `--set` has chosen them.
    async fn add_fields(
        &self,
        starter: &mut Starter,
        target: &dyn SqlTarget,
        sample: &[Record],
    ) -> Result<(), Failure> {
        if self.table.is_some() {
            let proposal = Proposal::for_table(target, sample).await;
            let proposal = proposal.map_err(Failure::runtime)?;
            for (name, mut value) in proposal.settings {
                let dotted = format!("sink.{name}");
                if !self.sets(&dotted) {
                    escape_references(&mut value);
                    starter.set(&dotted, value, "--table");
                }
            }
            proposal.remarks.iter().for_each(|remark| note(remark));
        } else if !self.sets("sink.fields") {
            starter.set("sink.fields", "auto", "the stream's messages");
            // "auto" rejects what is no JSON object, and other settings may rule it out.
            if !Proposal::suits_auto(sample) || starter.read().is_err() {
                starter.remove("sink.fields");
                note(
                    "each payload will be stored whole, in one column, because the latest messages \
                     are not all JSON objects, or none could be read, or a setting rules columns \
                     out. `--set sink.fields=auto` gives each key a column, and `--table NAME` \
                     fills a table of yours.",
                );
            }
        }
        Ok(())
    }

    fn context(&self) -> Option<String> {
        let assigned = self
            .set
            .iter()
            .find_map(|it| it.strip_prefix("nats.context="));
        let named = self.context.as_deref().or(assigned);
        match (named, &self.url) {
            (Some(name), None) => Some(name.to_owned()),
            (None, None) if !self.sets("nats.url") && !self.sets("nats.urls") => offer_context(),
            _ => None,
        }
    }
}

fn note(words: &str) {
    logging::complain(Level::Warning, &format!("Note: {words}"));
}

/// The CLI's selected context, if a person accepts it. A script keeps the server that it had.
fn offer_context() -> Option<String> {
    let name = Context::selected()?;
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        note(&format!(
            "`--context {name}` uses the NATS CLI's selected context"
        ));
        return None;
    }
    eprint!("Use the NATS CLI's selected context \"{name}\"? [Y/n] ");
    let answer = io::stdin().lines().next()?.ok()?;
    matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes").then_some(name)
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut starter = arguments.starter().map_err(|mut faults| {
        faults.0.push(HINT.into());
        faults
    })?;
    let config = starter.read_for_connecting()?;
    block_on(async {
        let connection = Connection::open_now(&config.nats).await;
        let connection = connection.map_err(Failure::runtime)?;
        let (subject, sample) = look_up(&config, &connection)
            .await
            .map_err(Failure::runtime)?;
        if !arguments.sets("nats.consumer") {
            let name = unused_consumer(&config, &connection).await;
            starter.set("nats.consumer", name, "--sink");
        }
        starter.add_dead_letters()?;
        if !arguments.sets("nats.subject") {
            starter.set("nats.subject", subject, "the stream's subjects");
        }
        match sql_target(&config) {
            Some(target) => arguments.add_fields(&mut starter, target, &sample).await,
            None => Ok(()),
        }
    })?;
    starter.read()?;
    let text = starter.text_for(arguments.output.as_deref())?;
    let Some(path) = arguments.output else {
        return say(text);
    };
    save(&path, &text, arguments.overwrite, Readers::OwnerOnly)?;
    say(format_args!(
        "Wrote {}. See what it would store with `nats-sink preview`, check it with \
         `nats-sink doctor`, and start it with `nats-sink run`.",
        path.display()
    ))
}

fn sql_target(config: &PipelineConfig) -> Option<&dyn SqlTarget> {
    config.destinations.single()?.config.sql()
}

/// Two configs with one consumer would each store only a part of the stream.
async fn unused_consumer(config: &PipelineConfig, connection: &Connection) -> String {
    let (stream, usual) = (config.nats.stream.as_str(), config.nats.consumer.as_str());
    let (mut name, mut number) = (usual.to_owned(), 1);
    while tokio::time::timeout(ANSWER_WAIT, has_consumer(connection, stream, &name)).await
        == Ok(true)
    {
        number += 1;
        name = format!("{usual}-{number}");
    }
    if name != usual {
        note(&format!(
            "the stream already has a consumer \"{usual}\", so this config gets \"{name}\" and \
             reads from the start. To go on where the other stopped, add `--set \
             nats.consumer={usual}`."
        ));
    }
    name
}

/// The filter for the whole stream, and for a SQL sink its latest messages, if they can be read.
async fn look_up(
    config: &PipelineConfig,
    connection: &Connection,
) -> Result<(String, Vec<Record>), Reason> {
    let subject = whole_stream_filter(connection, config.nats.stream.as_str()).await?;
    if sql_target(config).is_none() {
        return Ok((subject, Vec::new()));
    }
    let reading = latest_messages(config, connection, SAMPLE_SIZE);
    let sample = tokio::time::timeout(ANSWER_WAIT, reading).await;
    Ok((
        subject,
        sample.ok().and_then(Result::ok).unwrap_or_default(),
    ))
}
