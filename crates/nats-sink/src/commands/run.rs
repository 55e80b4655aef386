//! `nats-sink run`.

use nats_sink_jetstream::OpenError;
use nats_sink_model::metrics::ListenAddress;
use nats_sink_pipeline::runtime::MemoryBudget;
use tokio::signal::unix::Signal;

use super::configs::{Configs, load_together, prefix};
use super::console::{ACK_POLICY, Failure, note_untested_sinks, say};
use super::foreground::{
    Progress, block_on_with_own_hangups, catch_hangups, ignore_hangups, stop_signal, summary,
};
use super::memory;
use crate::config::Unset;
use crate::logging::{self, Level};
use crate::service::{Definition, Service, Sources};
use crate::worker::STOPPED_EARLY;

const SHARED_BUDGET_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configs: Configs,
    /// Check the configs, and connect to nothing.
    #[arg(long)]
    dry_run: bool,
    /// Stop once everything that is in the streams now is settled, and print a summary.
    #[arg(long)]
    until_drained: bool,
    /// Reload when a config, or a file that it names, has changed. SIGHUP always reloads.
    #[arg(long, conflicts_with = "until_drained")]
    watch: bool,
    /// Serve /metrics, /healthz and /readyz here, in place of the config's metrics.listen.
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<ListenAddress>,
    /// DEBUG, INFO, WARNING, ERROR or CRITICAL, in place of the config's level.
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<Level>,
    /// The memory for the messages of all pipelines together. With several, it is 256 MiB unless given.
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u64).range(65_536..=1 << 40))]
    max_in_flight_bytes: Option<u64>,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let hangups = catch_hangups()?;
    let unset = if arguments.dry_run {
        Unset::Warn
    } else {
        Unset::Refuse
    };
    let mut sources = arguments.configs.sources(unset);
    (sources.listen, sources.log_level) = (arguments.listen.clone(), arguments.log_level);
    let definitions = load_together(&sources)?;
    note_untested_sinks(definitions.iter().map(|it| &*it.pipeline));
    logging::start_for(definitions[0].process.logging.level, sources.are_several());
    if arguments.dry_run {
        return describe(&definitions, sources.are_several());
    }
    block_on_with_own_hangups(run(&arguments, sources, definitions, hangups))
}

fn describe(definitions: &[Definition], are_several: bool) -> Result<(), Failure> {
    for definition in definitions {
        let prefix = prefix(are_several, definition.name());
        let sink = definition.pipeline.destinations.active_type();
        say(format!("{prefix}Active sink: {sink}"))?;
    }
    say(ACK_POLICY)?;
    say("Dry run complete; no NATS or sink connections opened.")
}

async fn run(
    arguments: &Arguments,
    sources: Sources,
    definitions: Vec<Definition>,
    hangups: Signal,
) -> Result<(), Failure> {
    let (stop, are_several) = (stop_signal()?, sources.are_several());
    if are_several {
        refuse_what_can_never_start(&definitions)?;
        memory::limit_sqlite_caches();
    }
    let budget_bytes = arguments
        .max_in_flight_bytes
        .or(are_several.then_some(SHARED_BUDGET_BYTES));
    let budget =
        budget_bytes.map(|bytes| MemoryBudget::new(bytes.try_into().unwrap_or(usize::MAX)));
    let service = Service::open(definitions, are_several, budget)?;
    if arguments.until_drained {
        tokio::spawn(ignore_hangups(hangups));
        return drain(service, are_several, stop).await;
    }
    if are_several {
        tokio::spawn(memory::give_back_when_idle(service.roster()));
    }
    let failures = service.serve(sources, hangups, arguments.watch, stop).await;
    verdict(failures, are_several)?;
    say("Shutdown requested.")
}

/// A missing key would otherwise be a failure to try again for ever.
fn refuse_what_can_never_start(definitions: &[Definition]) -> Result<(), Failure> {
    let fault = |definition: &Definition| {
        let reason = definition
            .span()
            .in_scope(|| definition.build_for_trial().err())?;
        Some(format!("{}: {reason}", definition.name()))
    };
    let faults: Vec<_> = definitions.iter().filter_map(fault).collect();
    if faults.is_empty() {
        Ok(())
    } else {
        Err(Failure::Config(faults))
    }
}

async fn drain(
    service: Service,
    are_several: bool,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Failure> {
    let progress = Progress::start("messages");
    let outcomes = service.drain(progress.updater(), stop).await;
    drop(progress);
    let mut failures = Vec::new();
    for (name, outcome) in outcomes {
        let failure = match outcome {
            Ok(Some(report)) => {
                say(prefix(are_several, &name) + &summary(&report))?;
                report.failure.map(OpenError::Failure)
            }
            Ok(None) => Some(OpenError::Failure(STOPPED_EARLY.into())),
            Err(error) => Some(error),
        };
        failures.extend(failure.map(|failure| (name, failure)));
    }
    verdict(failures, are_several)
}

fn verdict(mut failures: Vec<(String, OpenError)>, are_several: bool) -> Result<(), Failure> {
    if are_several && !failures.is_empty() {
        let line = |(name, failure)| format!("Runtime error: {name}: {failure}");
        return Err(Failure::Work(failures.into_iter().map(line).collect()));
    }
    failures
        .pop()
        .map_or(Ok(()), |(_, failure)| Err(failure.into()))
}
