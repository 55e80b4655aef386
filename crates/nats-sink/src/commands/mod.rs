//! The command line. Each command is one file, with its `Arguments` and its `execute`.

mod completions;
mod configs;
mod console;
mod decrypt;
mod dlq;
mod doctor;
mod export_catalogue_manifest;
mod foreground;
mod help;
mod infer_fields;
mod ingest;
mod init;
mod inspect_ordered;
#[cfg(feature = "duckdb")]
mod install_duckdb;
mod keygen;
mod memory;
mod output_file;
mod preview;
mod query_lineage;
mod replay;
mod replay_spool;
mod restore;
mod run;
mod schema;
mod show_effective_config;
mod sign;
mod status;
mod stream_plan;
mod test_sink;
mod trace;
mod validate;
mod verify;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};
use nats_sink_observe::Completion;

use self::console::{Failure, say};
use crate::config::redact_if_url;
use crate::logging;

/// Drains NATS JetStream into durable storage, and acknowledges only what is committed.
#[derive(Parser)]
#[command(
    name = "nats-sink",
    args_override_self = true,
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    help_template = help::template()
)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the version.
    #[arg(long)]
    version: bool,
    /// How to write the log and errors on standard error.
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: logging::Format,
    #[command(flatten)]
    completion: Completion,
}

#[derive(Subcommand)]
enum Command {
    /// Drain the stream of each config into its sink, until stopped.
    Run(run::Arguments),
    /// Load a stream into a table, with ingestr's flags and no config.
    Ingest(ingest::Arguments),
    /// Install DuckDB's library, which `ingest` and the duckdb sink load.
    #[cfg(feature = "duckdb")]
    InstallDuckdb(install_duckdb::Arguments),
    /// Read the stored records back, and check them against their hashes, the ledger and the stream.
    Verify(verify::Arguments),
    /// Tell what became of one message.
    Trace(trace::Arguments),
    /// Print the bytes that were published, from a stored record, a spool file or a dead letter.
    Decrypt(decrypt::Arguments),
    /// Print the authenticity headers that a publisher must send with a payload.
    Sign(sign::Arguments),
    /// Print a new random key.
    Keygen(keygen::Arguments),
    /// Check a config, without connecting to anything.
    Validate(validate::Arguments),
    /// Check a config against the server and the sinks, and change nothing.
    Doctor(doctor::Arguments),
    /// Show what would be stored of some messages, and write and consume nothing.
    Preview(preview::Arguments),
    /// Show how far behind the consumer is.
    Status(status::Arguments),
    /// Write a short config for a stream that exists.
    Init(init::Arguments),
    /// Print a config with its defaults and overrides, and without its secrets.
    ShowEffectiveConfig(show_effective_config::Arguments),
    /// Check that a sink can be written to, without storing a record.
    TestSink(test_sink::Arguments),
    /// Sample the stream without consuming it, and print a `fields` list for a sink.
    InferFields(infer_fields::Arguments),
    /// Find the rows of a SQL sink that have a lineage id, a message id or a subject.
    QueryLineage(query_lineage::Arguments),
    /// Forward the records of a spool to another sink.
    ReplaySpool(replay_spool::Arguments),
    /// Show messages of the stream in order, without consuming them.
    InspectOrdered(inspect_ordered::Arguments),
    /// Store a range of the stream again, without moving the worker's consumer.
    Replay(replay::Arguments),
    /// Fill a stream from an archive.
    Restore(restore::Arguments),
    /// List, show, export or redrive dead letters.
    Dlq(dlq::Arguments),
    /// Print the stream and the permissions that a config needs, without connecting.
    StreamPlan(stream_plan::Arguments),
    /// Describe a config for a data catalogue, without its secrets.
    ExportCatalogueManifest(export_catalogue_manifest::Arguments),
    /// Print the completion script for a shell.
    Completions(completions::Arguments),
    /// Print the JSON Schema of the config, for editors.
    Schema(schema::Arguments),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    memory::keep_little();
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let line = CommandLine::try_parse().unwrap_or_else(|error| without_secrets(error).exit());
    logging::choose_format(line.log_format);
    let result = match line.command {
        Some(command) => execute(command),
        None if line.version => say(env!("CARGO_PKG_VERSION")),
        None => complete(&line.completion),
    };
    result.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

/// A usage error repeats the word at fault, which may be a misplaced URL with its password.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    use ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue};
    for kind in [InvalidArg, InvalidSubcommand, InvalidValue] {
        if let Some(ContextValue::String(word)) = error.get(kind) {
            error.insert(kind, ContextValue::String(redact_if_url(word)));
        }
    }
    error
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Run(arguments) => run::execute(arguments),
        Command::Ingest(arguments) => ingest::execute(arguments),
        #[cfg(feature = "duckdb")]
        Command::InstallDuckdb(arguments) => install_duckdb::execute(arguments),
        Command::Verify(arguments) => verify::execute(arguments),
        Command::Trace(arguments) => trace::execute(arguments),
        Command::Decrypt(arguments) => decrypt::execute(arguments),
        Command::Sign(arguments) => sign::execute(arguments),
        Command::Keygen(arguments) => keygen::execute(arguments),
        Command::Validate(arguments) => validate::execute(arguments),
        Command::Doctor(arguments) => doctor::execute(arguments),
        Command::Preview(arguments) => preview::execute(arguments),
        Command::Status(arguments) => status::execute(arguments),
        Command::Init(arguments) => init::execute(arguments),
        Command::ShowEffectiveConfig(arguments) => show_effective_config::execute(arguments),
        Command::TestSink(arguments) => test_sink::execute(arguments),
        Command::InferFields(arguments) => infer_fields::execute(arguments),
        Command::QueryLineage(arguments) => query_lineage::execute(arguments),
        Command::ReplaySpool(arguments) => replay_spool::execute(arguments),
        Command::InspectOrdered(arguments) => inspect_ordered::execute(arguments),
        Command::Replay(arguments) => replay::execute(arguments),
        Command::Restore(arguments) => restore::execute(arguments),
        Command::Dlq(arguments) => dlq::execute(arguments),
        Command::StreamPlan(arguments) => stream_plan::execute(arguments),
        Command::ExportCatalogueManifest(arguments) => {
            export_catalogue_manifest::execute(arguments)
        }
        Command::Completions(arguments) => completions::execute(arguments),
        Command::Schema(arguments) => schema::execute(arguments),
    }
}

fn complete(completion: &Completion) -> Result<(), Failure> {
    let text = completion
        .run(CommandLine::command())
        .map_err(Failure::work)?;
    say(text.ok_or_else(|| Failure::config("name a command; `nats-sink --help` lists them"))?)
}
