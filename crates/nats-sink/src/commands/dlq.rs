//! `nats-sink dlq`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Subcommand};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Payload, Reason};

use super::console::{Failure, is_heard, load_config_quietly_with, say};
use super::foreground::{Progress, connected, stop_signal};
use crate::config::Overrides;
use crate::repair::confined;
use crate::repair::inspection::Redaction;
use crate::repair::letters::{Letters, Listing, Selection};
use crate::repair::redrive::{Plan, Request, Unmarked};

/// The largest message that a server can carry.
const LARGEST_CORRECTION_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Count the letters by their reason.
    List(Shared),
    /// Print what letters say, without payloads or secret headers.
    Show {
        #[command(flatten)]
        shared: Shared,
        /// Print the payloads too.
        #[arg(long)]
        include_payload: bool,
    },
    /// Print whole letters, payloads included, as JSON lines.
    Export {
        #[command(flatten)]
        shared: Shared,
        /// Write them to this new file.
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Store the letters' messages through the config's stages and sinks, and remove the letters.
    Redrive(Redrive),
}

#[derive(clap::Args)]
struct Shared {
    /// The config file.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("named").args(["sequences", "original_sequences"]).multiple(true))]
struct Redrive {
    #[command(flatten)]
    shared: Shared,
    /// A corrected body for the one message that is named.
    #[arg(long, value_name = "FILE", requires = "named")]
    payload: Option<PathBuf>,
    /// What letters of nats-sinks hold on encrypted subjects.
    #[arg(long, value_name = "KIND")]
    unmarked: Option<Unmarked>,
    /// Take the letters that other consumers of the stream wrote, too.
    #[arg(long)]
    any_consumer: bool,
    /// Leave the letters in their stream once their messages are stored.
    #[arg(long)]
    keep_letters: bool,
    /// Write to the sinks. Without it, only the plan is printed.
    #[arg(long)]
    execute: bool,
}

pub fn execute(Arguments { action }: Arguments) -> Result<(), Failure> {
    match action {
        Action::List(shared) => shared.read(true, async |letters| {
            let listing = Listing::of(letters).await?;
            Ok(Some(if shared.json {
                listing.to_json().to_string()
            } else {
                listing.to_string()
            }))
        }),
        Action::Show {
            shared,
            include_payload,
        } => shared.read(false, async |letters| {
            show(letters, include_payload, shared.json).await
        }),
        Action::Export { shared, output } => shared.read(output.is_some(), async |letters| {
            export(letters, output.as_deref(), shared.json).await
        }),
        Action::Redrive(arguments) => redrive(&arguments),
    }
}

impl Shared {
    /// Prints what `work` returns. Work that prints as it goes has no bar to get in its way.
    fn read(
        &self,
        has_bar: bool,
        work: impl AsyncFnOnce(Letters) -> Result<Option<String>, Failure>,
    ) -> Result<(), Failure> {
        let config = load_config_quietly_with(&self.config, &self.overrides)?;
        let last_words = connected(&config, async |connection| {
            let bar = has_bar.then(|| Progress::start("letters"));
            let on_progress = match &bar {
                Some(bar) => bar.updater(),
                None => Box::new(|_, _| ()),
            };
            let mut letters =
                Letters::open(connection, &config, &self.selection, on_progress).await?;
            letters.narrow();
            work(letters).await
        })?;
        last_words.map_or(Ok(()), say)
    }
}

async fn show(
    mut letters: Letters,
    include_payload: bool,
    json: bool,
) -> Result<Option<String>, Failure> {
    let redaction = Redaction {
        include_payload,
        max_headers: 128,
        max_header_value_bytes: 2048,
    };
    while let Some(found) = letters.next_selected().await? {
        let letter = found.describe(&redaction);
        let text = if json {
            letter.to_string()
        } else {
            as_lines(&letter)
        };
        if !is_heard(text)? {
            break;
        }
    }
    Ok(None)
}

fn as_lines(letter: &Json) -> String {
    let fields = letter.as_object().into_iter().flatten();
    let lines = fields.map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name:<18} {}\n", Reason::new(text)),
        None => format!("{name:<18} {value}\n"),
    });
    lines.collect()
}

async fn export(
    mut letters: Letters,
    path: Option<&Path>,
    json: bool,
) -> Result<Option<String>, Failure> {
    let Some(path) = path else {
        while let Some(found) = letters.next_selected().await?
            && is_heard(found.export().map_err(Failure::runtime)?)?
        {}
        return Ok(None);
    };
    // An earlier export may be the only copy of letters that have been redriven since.
    if path.symlink_metadata().is_ok() {
        return Err(Failure::config(format!(
            "{} exists; name a new file",
            path.display()
        )));
    }
    let unwritable = |error| Failure::runtime(confined::unwritable(path, &error));
    let (mut file, mut count) = (confined::create(path).map_err(Failure::runtime)?, 0_u64);
    while let Some(found) = letters.next_selected().await? {
        let line = format!("{}\n", found.export().map_err(Failure::runtime)?);
        file.write_all(line.as_bytes()).map_err(unwritable)?;
        count += 1;
    }
    file.sync_all().map_err(unwritable)?;
    Ok(Some(if json {
        Json::object([("exported", count.into())]).to_string()
    } else {
        format!("Exported {count} letter(s) to {}.", path.display())
    }))
}

fn redrive(arguments: &Redrive) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.shared.config, &arguments.shared.overrides)?;
    let json = arguments.shared.json;
    let request = Request {
        selection: arguments.shared.selection.clone(),
        correction: arguments
            .payload
            .as_deref()
            .map(read_correction)
            .transpose()?,
        unmarked: arguments.unmarked,
        any_consumer: arguments.any_consumer,
        keep_letters: arguments.keep_letters,
    };
    connected(&config, async |connection| {
        let progress = Progress::start("letters");
        let plan = Plan::make(connection, &config, &request, progress.updater()).await?;
        drop(progress);
        let report = plan.to_json();
        match (json, arguments.execute) {
            (true, false) => return say(report),
            (false, false) => {
                return say(format!(
                    "{plan}\nNothing was written. Add --execute to run this plan."
                ));
            }
            (false, true) => say(&plan)?,
            (true, true) => {}
        }
        let progress = Progress::start("messages");
        let outcome = plan.execute(progress.updater(), stop_signal()?).await?;
        drop(progress);
        if json {
            say(report
                .with("dry_run", false)
                .with("result", outcome.to_json()))?
        } else {
            say(&outcome)?
        }
        outcome
            .failure()
            .map_or(Ok(()), |cause| Err(Failure::runtime(cause)))
    })
}

fn read_correction(path: &Path) -> Result<Payload, Failure> {
    let mut body = Vec::new();
    let read = File::open(path).and_then(|file| {
        file.take(LARGEST_CORRECTION_BYTES + 1)
            .read_to_end(&mut body)
    });
    match read {
        Ok(size) if size as u64 <= LARGEST_CORRECTION_BYTES => Ok(body.into()),
        Ok(_) => Err(Failure::config("--payload must be at most 64 MiB")),
        Err(error) => Err(Failure::config(format!(
            "cannot read --payload {}: {error}",
            path.display()
        ))),
    }
}
