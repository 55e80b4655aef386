//! `nats-sink replay`.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, value_parser};
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;

use super::console::{Failure, load_config_quietly_with, say};
use super::foreground::{Progress, connected, stop_signal};
use crate::config::Overrides;
use crate::repair::replay::{Bound, Plan, Request};
use crate::repair::{When, confined};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("start").required(true))]
pub struct Arguments {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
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
    let (request, report_path) = (arguments.request()?, arguments.report_path()?);
    let say_text = |text: &dyn std::fmt::Display| if arguments.json { Ok(()) } else { say(text) };
    connected(&config, async |connection| {
        let plan = Plan::make(connection, &config, &request).await?;
        say_text(&plan)?;
        // Now, so that a run that is killed leaves its plan, and a bad path costs no run.
        save(report_path.as_deref(), &plan.report(None))?;
        if !arguments.execute {
            return if arguments.json {
                say(plan.report(None))
            } else {
                say("Nothing was written. Add --execute to run this plan.")
            };
        }
        if let Some(sink) = plan.unsafe_sink().filter(|_| !arguments.accept_duplicates) {
            return Err(Failure::config(format!(
                "sink {sink} is not safe against duplicates. Change its config, or add --accept-duplicates"
            )));
        }
        let progress = Progress::start("messages");
        let run = plan
            .execute(connection, progress.updater(), stop_signal()?)
            .await?;
        drop(progress);
        let (report, tally) = (plan.report(Some(&run)), run.tally);
        if arguments.json {
            say(&report)?
        } else {
            say(format!(
                "Written {}, duplicate {}, dead-lettered {}, skipped {}, failed {}.",
                tally.stored,
                tally.duplicates,
                tally.dead_lettered,
                tally.ignored + tally.filtered,
                plan.failed(&run)
            ))?
        }
        save(report_path.as_deref(), &report)?;
        run.failure.map_or(Ok(()), |cause| {
            Err(Failure::runtime(format!(
                "the replay is incomplete: {cause}. Run the same command to store what is left"
            )))
        })
    })
}

impl Arguments {
    fn request(&self) -> Result<Request, Failure> {
        let start = Bound::either(self.start_sequence, self.start_time);
        Ok(Request {
            start: start.ok_or_else(|| Failure::config("give --start-sequence or --start-time"))?,
            end: Bound::either(self.end_sequence, self.end_time),
            max_messages: self.max_messages,
            subjects: self.subjects.clone(),
            sink_name: self.sink_name.clone(),
            restart: self.restart,
        })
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
