//! `nats-sink replay`.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, value_parser};
use nats_sink_jetstream::connection::Connection;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, SubjectPattern};
use nats_sink_pipeline::engine::Tally;

use super::console::{Failure, load_config_quietly_with, say};
use super::foreground::{Progress, block_on, connected, stop_signal};
use crate::config::{Destination, Overrides, PipelineConfig};
use crate::custody::keys::encryption_keys;
use crate::repair::replay::{Bound, Plan, Request, archived};
use crate::repair::{When, confined, from_archive};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("start"))]
#[command(group = ArgGroup::new("where").required(true).multiple(true).args(["start_sequence", "start_time", "from_archive"]))]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Read an archive in place of the stream: its URL, or a config whose sink it is.
    #[arg(long, value_name = "URL", conflicts_with = "restart")]
    from_archive: Option<String>,
    /// A key_id of the archive, and the environment variable that holds its key. May be repeated.
    #[arg(long, value_name = "ID=ENV_NAME", requires = "from_archive")]
    key: Vec<String>,
    /// Go on without the messages that the archive has lost.
    #[arg(long, requires = "from_archive")]
    accept_incomplete: bool,
    /// The first sequence.
    #[arg(long, group = "start", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    start_sequence: Option<u64>,
    /// The earliest time: RFC 3339, a date in UTC, or an age such as 2h.
    #[arg(long, group = "start", value_name = "TIME")]
    start_time: Option<When>,
    /// The last sequence. With no end, it is the last that the stream has at the start.
    #[arg(long, value_name = "N", conflicts_with = "end_time")]
    end_sequence: Option<u64>,
    /// The latest time. A date includes the whole day.
    #[arg(long, value_name = "TIME")]
    end_time: Option<When>,
    /// End after this many messages.
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_messages: Option<u64>,
    /// A subject filter, in place of the config's. May be repeated.
    #[arg(long = "subject", value_name = "FILTER", value_parser = SubjectPattern::new)]
    subjects: Vec<SubjectPattern>,
    /// Write only to this named sink.
    #[arg(long, value_name = "NAME")]
    sink_name: Option<String>,
    /// Save the plan and the result as JSON, without subjects or destinations.
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The directory below which the report must lie.
    #[arg(long, value_name = "DIRECTORY", default_value = ".")]
    report_root: PathBuf,
    /// Write to the sinks. Without it, only the plan is printed.
    #[arg(long)]
    execute: bool,
    /// Begin again, in place of resuming an earlier run of the same command.
    #[arg(long)]
    restart: bool,
    /// Write even to a sink that is not safe against duplicates.
    #[arg(long)]
    accept_duplicates: bool,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.config, &arguments.overrides)?;
    let (request, report_path) = (arguments.request(), arguments.report_path()?);
    let output = Output {
        is_json: arguments.json,
        report_path,
    };
    match &arguments.from_archive {
        Some(archive) => block_on(of_archive(archive, &arguments, &config, &request, &output)),
        None => connected(&config, async |connection| {
            of_stream(connection, &arguments, &config, &request, &output).await
        }),
    }
}

async fn of_stream(
    connection: &Connection,
    arguments: &Arguments,
    config: &PipelineConfig,
    request: &Request,
    output: &Output,
) -> Result<(), Failure> {
    let plan = Plan::make(connection, config, request).await?;
    output.plan(&plan, &plan.report(None))?;
    if !arguments.execute {
        return output.dry_run(&plan.report(None));
    }
    arguments.check_duplicates(plan.unsafe_sink())?;
    let progress = Progress::start("messages");
    let run = plan
        .execute(connection, progress.updater(), stop_signal()?)
        .await?;
    drop(progress);
    let counts = counts(&run.tally, "dead-lettered", plan.failed(&run));
    output.result(&counts, &plan.report(Some(&run)))?;
    run.failure.map_or(Ok(()), |cause| Err(incomplete(cause)))
}

async fn of_archive(
    archive: &str,
    arguments: &Arguments,
    config: &PipelineConfig,
    request: &Request,
    output: &Output,
) -> Result<(), Failure> {
    let mut keys = encryption_keys(&arguments.key).map_err(Failure::config)?;
    // A key that is not at hand is asked for by name where the archive needs it.
    drop(keys.add_configured(&config.encryption));
    let archive = from_archive::open(archive, keys).map_err(Failure::config)?;
    let plan = archived::Plan::make(archive, config, request, arguments.accept_incomplete).await?;
    output.plan(&plan, &plan.report(None))?;
    if !plan.refusals().is_empty() {
        return Err(Failure::Config(plan.refusals().to_vec()));
    }
    if !arguments.execute {
        return output.dry_run(&plan.report(None));
    }
    arguments.check_duplicates(plan.unsafe_sink())?;
    let progress = Progress::start("messages");
    let run = plan.execute(progress.updater(), stop_signal()?).await?;
    drop(progress);
    let counts = counts(&run.tally, "rejected", plan.failed(&run));
    output.result(&counts, &plan.report(Some(&run)))?;
    match (run.failure, run.tally.dead_lettered) {
        (Some(cause), _) => Err(incomplete(cause)),
        (None, 0) => Ok(()),
        (None, rejected) => Err(Failure::runtime(format!(
            "{rejected} message(s) were rejected, as the log above says of each, and no dead \
             letters were written. Mend the config, and run the same command to store them"
        ))),
    }
}

fn counts(tally: &Tally, rejected: &str, failed: u64) -> String {
    format!(
        "Written {}, duplicate {}, {rejected} {}, skipped {}, failed {failed}.",
        tally.stored,
        tally.duplicates,
        tally.dead_lettered,
        tally.ignored + tally.filtered,
    )
}

fn incomplete(cause: Reason) -> Failure {
    Failure::runtime(format!(
        "the replay is incomplete: {cause}. Run the same command to store what is left"
    ))
}

struct Output {
    is_json: bool,
    report_path: Option<PathBuf>,
}

impl Output {
    fn plan(&self, text: &dyn Display, report: &Json) -> Result<(), Failure> {
        if !self.is_json {
            say(text)?;
        }
        // Now, so that a run that is killed leaves its plan, and a bad path costs no run.
        save(self.report_path.as_deref(), report)
    }

    fn dry_run(&self, report: &Json) -> Result<(), Failure> {
        self.either(
            "Nothing was written. Add --execute to run this plan.",
            report,
        )
    }

    fn result(&self, text: &str, report: &Json) -> Result<(), Failure> {
        self.either(text, report)?;
        save(self.report_path.as_deref(), report)
    }

    fn either(&self, text: &str, report: &Json) -> Result<(), Failure> {
        if self.is_json { say(report) } else { say(text) }
    }
}

impl Arguments {
    fn request(&self) -> Request {
        let start = Bound::either(self.start_sequence, self.start_time);
        Request {
            start: start.unwrap_or(Bound::Sequence(1)),
            end: Bound::either(self.end_sequence, self.end_time),
            max_messages: self.max_messages,
            subjects: self.subjects.clone(),
            sink_name: self.sink_name.clone(),
            restart: self.restart,
        }
    }

    fn check_duplicates(&self, unsafe_sink: Option<Destination<'_>>) -> Result<(), Failure> {
        match unsafe_sink.filter(|_| !self.accept_duplicates) {
            None => Ok(()),
            Some(sink) => Err(Failure::config(format!(
                "sink {sink} is not safe against duplicates. Change its config, or add --accept-duplicates"
            ))),
        }
    }

    fn report_path(&self) -> Result<Option<PathBuf>, Failure> {
        let Some(path) = &self.report else {
            return Ok(None);
        };
        let path = confined::resolve(&self.report_root, path).ok_or_else(|| {
            Failure::config("--report must lie below --report-root, which is the working directory unless it is given")
        })?;
        if self
            .config
            .canonicalize()
            .is_ok_and(|config| config == path)
        {
            return Err(Failure::config("--report must not be the config"));
        }
        Ok(Some(path))
    }
}

fn save(path: Option<&Path>, report: &Json) -> Result<(), Failure> {
    let Some(path) = path else {
        return Ok(());
    };
    let mut file = confined::create(path).map_err(Failure::runtime)?;
    writeln!(file, "{report:#}")
        .map_err(|error| Failure::runtime(confined::unwritable(path, &error)))
}
