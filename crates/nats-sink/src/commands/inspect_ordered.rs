//! `nats-sink inspect-ordered`.

use std::fmt::Display;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use super::console::{Failure, is_heard, load_config_quietly_with, say};
use super::foreground::{connected, stop_signal};
use crate::config::Overrides;
use crate::repair::inspection::{Inspection, Limits, Redaction};
use crate::repair::replay::Bound;
use crate::repair::{When, confined};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The config file. Its stream and nats.subject are read.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// The most messages to show, from 1 to 1000 [default: 10, or no limit with --follow]
    #[arg(long, value_name = "N")]
    max_messages: Option<i64>,
    /// The most payload bytes in all, up to 16 MiB [default: 1048576, or no limit with --follow]
    #[arg(long, value_name = "N")]
    max_payload_bytes: Option<i64>,
    /// Put the payloads in the JSON.
    #[arg(long)]
    include_payload: bool,
    /// How long to wait for a message before ending, from 0.01 to 60.
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 1.0,
        conflicts_with = "follow"
    )]
    timeout_seconds: f64,
    /// text or jsonl.
    #[arg(long, default_value = "text")]
    format: String,
    /// The same as --format jsonl.
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also write the records to this .jsonl file, below --output-root.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The directory below which --output must lie.
    #[arg(
        long,
        value_name = "DIRECTORY",
        default_value = ".local/nats-sinks/inspection"
    )]
    output_root: PathBuf,
    /// The most messages to read ahead, from 1 to 4096. None ever is.
    #[arg(long, value_name = "N", default_value_t = 128)]
    pending_messages: i64,
    /// The most bytes to read ahead, up to 64 MiB. None ever is.
    #[arg(long, value_name = "N", default_value_t = 8 << 20)]
    pending_bytes: i64,
    /// The most headers to show of a message, up to 128.
    #[arg(long, value_name = "N", default_value_t = 32)]
    max_headers: i64,
    /// The most bytes to show of a header's value, from 1 to 2048.
    #[arg(long, value_name = "N", default_value_t = 256)]
    max_header_value_bytes: i64,
    /// Begin at this sequence.
    #[arg(long, value_name = "N", conflicts_with = "start_time")]
    start_sequence: Option<u64>,
    /// Begin at this time: RFC 3339, a date in UTC, or an age such as 2h.
    #[arg(long, value_name = "TIME")]
    start_time: Option<When>,
    /// Print each message as it comes, and wait for more until stopped.
    #[arg(long)]
    follow: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.config, &arguments.overrides)?;
    let (limits, redaction) = (arguments.limits()?, arguments.redaction()?);
    let (is_text, path) = (arguments.is_text()?, arguments.output_path()?);
    let start = Bound::either(arguments.start_sequence, arguments.start_time);
    let start = start.unwrap_or(Bound::Sequence(1));
    connected(&config, async |connection| {
        let mut stop = pin!(stop_signal()?);
        let inspection = Inspection::open(connection, &config, start, limits).await;
        let mut inspection = inspection.map_err(Failure::runtime)?;
        let file = path.as_deref().map(confined::create).transpose();
        let mut output = file.map_err(Failure::runtime)?.zip(path.as_deref());
        // Without --follow, the text has its summary first.
        let mut last_lines = Vec::new();
        while let Some(seen) = tokio::select! {
            seen = inspection.next() => seen.map_err(Failure::runtime)?,
            () = &mut stop => None,
        } {
            if let Some((file, path)) = &mut output {
                let written = file.write_all((seen.json(&redaction) + "\n").as_bytes());
                written.map_err(|error| Failure::runtime(confined::unwritable(path, &error)))?;
            }
            let line = if is_text {
                seen.text(&redaction)
            } else {
                seen.json(&redaction)
            };
            if is_text && !arguments.follow {
                last_lines.push(line);
            } else if !is_heard(line)? && output.is_none() {
                break;
            }
        }
        if is_text {
            say(inspection.summary())?;
            let written = |(_, path): (_, &Path)| {
                format!("JSONL inspection records written to {}", path.display())
            };
            last_lines
                .into_iter()
                .chain(output.map(written))
                .try_for_each(say)?;
        }
        Ok(())
    })
}

/// With the prefix that nats-sinks gives it.
fn refusal(problem: impl Display) -> Failure {
    Failure::Usage(format!("Inspection configuration error: {problem}"))
}

fn within<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Failure> {
    let (least, most) = (range.start(), range.end());
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(refusal(format!(
            "{name} must be between {least} and {most}"
        )))
    }
}

impl Arguments {
    fn limits(&self) -> Result<Limits, Failure> {
        let limit = |name, given: Option<i64>, default, range| match given {
            None if self.follow => Ok(u64::MAX),
            _ => within(name, given.unwrap_or(default), range).map(i64::unsigned_abs),
        };
        within("pending_messages", self.pending_messages, 1..=4096)?;
        within("pending_bytes", self.pending_bytes, 1..=64 << 20)?;
        let seconds = within("timeout_seconds", self.timeout_seconds, 0.01..=60.0)?;
        Ok(Limits {
            max_messages: limit("max_messages", self.max_messages, 10, 1..=1000)?,
            max_payload_bytes: limit(
                "max_payload_bytes",
                self.max_payload_bytes,
                1 << 20,
                0..=16 << 20,
            )?,
            patience: if self.follow {
                Duration::MAX
            } else {
                Duration::from_secs_f64(seconds)
            },
        })
    }

    fn redaction(&self) -> Result<Redaction, Failure> {
        let value_bytes = within(
            "max_header_value_bytes",
            self.max_header_value_bytes,
            1..=2048,
        )?;
        Ok(Redaction {
            include_payload: self.include_payload,
            max_headers: within("max_headers", self.max_headers, 0..=128)? as usize,
            max_header_value_bytes: value_bytes as usize,
        })
    }

    fn is_text(&self) -> Result<bool, Failure> {
        match self.format.trim().to_lowercase().as_str() {
            "text" => Ok(!self.json),
            "jsonl" => Ok(false),
            _ => Err(refusal("--format must be text or jsonl")),
        }
    }

    fn output_path(&self) -> Result<Option<PathBuf>, Failure> {
        let Some(path) = &self.output else {
            return Ok(None);
        };
        match confined::resolve(&self.output_root, path) {
            Some(path) if path.extension().is_some_and(|it| it == "jsonl") => Ok(Some(path)),
            Some(_) => Err(refusal("inspection output path must end with .jsonl")),
            None => Err(refusal(
                "inspection output path must stay inside the output root",
            )),
        }
    }
}
