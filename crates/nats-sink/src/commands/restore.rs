//! `nats-sink restore`.

use std::path::Path;

use clap::value_parser;
use nats_sink_jetstream::connection::config::JetStreamName;
use nats_sink_jetstream::connection::{Connection, NatsConfig};
use nats_sink_model::record::{SubjectPattern, Timestamp};
use serde_json::{Map, Value};

use super::console::{Failure, load_config_quietly_with, say, start_quiet_log};
use super::foreground::{Progress, block_on, stop_signal};
use crate::config::{Overrides, Starter};
use crate::custody::keys::encryption_keys;
use crate::logging::Level;
use crate::repair::restore::{Plan, Request};
use crate::repair::{When, from_archive};

const DEFAULT_URL: &str = "nats://localhost:4222";

#[derive(clap::Args)]
pub struct Arguments {
    /// The archive: a URL, a folder, or a config whose sink it is. A config also gives the server,
    /// the stream and the keys.
    archive: String,
    /// The NATS server, if it is not the config's or nats://localhost:4222.
    #[arg(long, conflicts_with = "context")]
    url: Option<String>,
    /// A credentials file to log in with.
    #[arg(long, value_name = "FILE")]
    creds: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// The stream to fill. It is created if it is missing.
    #[arg(long, value_name = "NAME", value_parser = JetStreamName::new)]
    stream: Option<JetStreamName>,
    /// The stream to take from an archive that holds several, if --stream names another.
    #[arg(long, value_name = "NAME")]
    from_stream: Option<String>,
    /// The stream's subjects, in place of the recorded ones. Separate them with commas.
    #[arg(long, value_name = "SUBJECTS", value_delimiter = ',', value_parser = subject)]
    subjects: Vec<SubjectPattern>,
    /// Replace a setting of the stream, such as num_replicas=1. It may be repeated.
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    setting: Vec<(String, Value)>,
    /// Which life to take of a stream that was created several times. The oldest is 1.
    #[arg(long, value_name = "N")]
    life: Option<usize>,
    /// The first sequence.
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    start_sequence: Option<u64>,
    /// The earliest time: RFC 3339, a date in UTC, or an age such as 2h.
    #[arg(long, value_name = "TIME")]
    start_time: Option<When>,
    /// The last sequence.
    #[arg(long, value_name = "N")]
    end_sequence: Option<u64>,
    /// The latest time. A date includes the whole day.
    #[arg(long, value_name = "TIME")]
    end_time: Option<When>,
    /// Let new messages begin at this sequence, where other sinks got further than the archive.
    #[arg(long, value_name = "N")]
    next_sequence: Option<u64>,
    /// A key_id, and the environment variable that holds its key. Repeat it for each generation.
    #[arg(long, value_name = "ID=ENV_NAME")]
    key: Vec<String>,
    /// Go on without the messages whose file, entry in the log or body is missing.
    #[arg(long)]
    accept_incomplete: bool,
    /// Publish the messages. Without it, only the plan is printed.
    #[arg(long)]
    execute: bool,
}

fn subject(text: &str) -> Result<SubjectPattern, String> {
    SubjectPattern::new(text.trim()).map_err(|rule| rule.to_string())
}

/// A value that is not JSON is text.
fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("give NAME=VALUE, such as num_replicas=1")?;
    let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
    Ok((name.trim().to_owned(), value))
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let mut nats = arguments.nats()?;
    // A new connection would send later messages past those that the old one has lost.
    nats.allow_reconnect = false;
    let request = arguments.request(&nats);
    let keys = encryption_keys(&arguments.key).map_err(Failure::config)?;
    let archive = from_archive::open(&arguments.archive, keys).map_err(Failure::config)?;
    block_on(async {
        let connection = Connection::open_now(&nats).await;
        let connection = connection.map_err(Failure::runtime)?;
        let plan = Plan::make(&connection, &archive, &request).await?;
        say(&plan)?;
        if !plan.refusals.is_empty() {
            return Err(Failure::Config(plan.refusals));
        } else if plan.is_complete() {
            return say("Nothing is left to restore.");
        } else if !arguments.execute {
            return say("Nothing was published. Add --execute to run this plan.");
        }
        let progress = Progress::start("sequences");
        let restored = plan.execute(progress.updater(), stop_signal()?).await;
        drop(progress);
        let restored = restored.map_err(Failure::runtime)?;
        say(format_args!(
            "Published {} message(s). Stream {} holds {}, and the restore is complete.",
            restored.published, request.stream, restored.held
        ))
    })
}

impl Arguments {
    fn nats(&self) -> Result<NatsConfig, Failure> {
        let mut overrides = self.overrides.clone();
        let stream = self.stream.as_ref().map(|name| name.as_str());
        let flags = [
            ("url", self.url.as_deref()),
            ("urls", self.url.as_ref().map(|_| "[]")),
            ("creds_file", self.creds.as_deref()),
        ];
        let assigned =
            |(name, value): (&str, Option<&str>)| Some(format!("nats.{name}={}", value?));
        overrides.set.extend(flags.into_iter().filter_map(assigned));
        let path = Path::new(&self.archive);
        if path.is_file() {
            return Ok(load_config_quietly_with(path, &overrides)?.nats);
        }
        from_archive::require_something_at(&self.archive).map_err(Failure::config)?;
        start_quiet_log(Level::Info);
        let stream =
            stream.ok_or_else(|| Failure::config("give the stream to fill as --stream"))?;
        let mut starter = Starter::new(DEFAULT_URL, stream, "file", None)?;
        if let Some(name) = &overrides.context {
            starter.use_context(name);
        }
        overrides.set.iter().try_for_each(|it| starter.assign(it))?;
        Ok(starter.read_for_connecting()?.nats)
    }

    fn request(&self, nats: &NatsConfig) -> Request {
        let mut changes = Map::from_iter(self.setting.iter().cloned());
        if !self.subjects.is_empty() {
            let subjects = self.subjects.iter().map(|subject| subject.as_str());
            changes.insert("subjects".into(), subjects.collect());
        }
        let now = Timestamp::now();
        let nanos = |time: Timestamp| time.epoch_micros().saturating_mul(1000);
        let start = self.start_time.map(|it| nanos(it.as_start(now)));
        let end = self
            .end_time
            .map(|it| nanos(it.as_end(now)).saturating_add(999));
        Request {
            stream: self.stream.as_ref().unwrap_or(&nats.stream).to_string(),
            from_stream: self.from_stream.clone(),
            life: self.life,
            sequences: self.start_sequence.unwrap_or(1)..=self.end_sequence.unwrap_or(u64::MAX),
            times_ns: start.unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX),
            accepts_incomplete: self.accept_incomplete,
            changes,
            next_sequence: self.next_sequence,
        }
    }
}
