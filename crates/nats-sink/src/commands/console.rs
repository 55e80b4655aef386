//! What every command prints, and how it ends.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use nats_sink_jetstream::OpenError;
use nats_sink_model::config::ConfigErrors;
use nats_sink_model::json::push_escape;

use crate::config::{Config, LoadOptions, Overrides, PipelineConfig};
use crate::logging::{self, Level};

/// The line that nats-sinks prints under the name of the sink; scripts look for it.
pub const ACK_POLICY: &str = "ACK policy: commit-then-acknowledge";

/// Why a command failed, one line for each cause.
#[derive(Debug)]
pub enum Failure {
    /// The config or the command line must change. Exit code 2.
    Config(Vec<String>),
    /// The same, in a line that has a prefix of its own.
    Usage(String),
    /// The work itself failed. Exit code 1.
    Work(Vec<String>),
    /// A check reached no verdict. Exit code 2.
    Unchecked(Vec<String>),
}

impl Failure {
    pub fn config(problem: impl Display) -> Self {
        Self::Config(vec![problem.to_string()])
    }

    pub fn work(problem: impl Display) -> Self {
        Self::Work(vec![problem.to_string()])
    }

    /// With the prefix that nats-sinks gives to a run that fails.
    pub fn runtime(problem: impl Display) -> Self {
        Self::work(format_args!("Runtime error: {problem}"))
    }

    pub fn report(self) -> ExitCode {
        let (prefix, lines, code) = match self {
            Self::Config(lines) => ("Configuration error: ", lines, 2),
            Self::Usage(line) => ("", vec![line], 2),
            Self::Work(lines) => ("", lines, 1),
            Self::Unchecked(lines) => ("", lines, 2),
        };
        complain(Level::Critical, prefix, &lines);
        ExitCode::from(code)
    }
}

impl From<ConfigErrors> for Failure {
    fn from(errors: ConfigErrors) -> Self {
        Self::Config(errors.0)
    }
}

impl From<OpenError> for Failure {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Config(reason) => Self::config(reason),
            OpenError::Failure(reason) => Self::runtime(reason),
        }
    }
}

/// Loads a config, and prints the warnings about it.
pub fn load_config(path: &Path) -> Result<Config, Failure> {
    load_config_with(path, &LoadOptions::default())
}

pub fn load_config_with(path: &Path, options: &LoadOptions) -> Result<Config, Failure> {
    let config = Config::load_with(path, options)?;
    warn_of(&config.warnings);
    Ok(config)
}

/// Names, on standard error, the sinks in use that our tests have met only as stand-ins.
pub fn note_untested_sinks<'a>(configs: impl IntoIterator<Item = &'a PipelineConfig>) {
    let active = configs.into_iter().flat_map(|it| it.destinations.active());
    let active: Vec<_> = active.collect();
    let services = active
        .iter()
        .filter_map(|sink| sink.config.facts().untested_service);
    let untested: Vec<_> = nats_sink_sinks::REGISTRY
        .iter()
        .filter(|spec| !spec.is_tested_for_real)
        .filter(|spec| active.iter().any(|sink| sink.sink_type == spec.name))
        .map(|spec| spec.name)
        .chain(std::collections::BTreeSet::from_iter(services))
        .collect();
    if !untested.is_empty() {
        let names = untested.join(", ");
        complain(
            Level::Warning,
            "Note: ",
            &[format!("not tested against the real service: {names}")],
        );
    }
}

/// Loads a config and starts the log, without the routine lines, which name the server.
pub fn load_config_quietly(path: &Path) -> Result<PipelineConfig, Failure> {
    load_config_quietly_with(path, &Overrides::default())
}

pub fn load_config_quietly_with(
    path: &Path,
    overrides: &Overrides,
) -> Result<PipelineConfig, Failure> {
    let config = load_config_with(path, &overrides.into())?;
    start_quiet_log(config.process.logging.level);
    Ok(config.pipeline)
}

pub fn start_quiet_log(level: Level) {
    logging::start(match level {
        Level::Info => Level::Warning,
        chosen => chosen,
    });
}

pub fn warn_of(warnings: &[String]) {
    complain(Level::Warning, "Warning: ", warnings);
}

/// All of a file, or of standard input for `-`.
pub fn read_input(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.map_err(|cause| Failure::config(format_args!("cannot read {}: {cause}", path.display())))
}

/// Prints a line on standard output. A reader that has left, as `head` does, is no failure.
pub fn say(line: impl Display) -> Result<(), Failure> {
    is_heard(line).map(drop)
}

/// The same, and false once the reader has left.
pub fn is_heard(line: impl Display) -> Result<bool, Failure> {
    match writeln!(io::stdout(), "{}", defused(&line.to_string())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::work(format!(
            "Cannot write to standard output: {error}"
        ))),
        result => Ok(result.is_ok()),
    }
}

/// JSON, and what else reports are made with, escapes only some of the characters that end a line
/// or steer a terminal. This escapes those beyond ASCII, in a form that JSON reads as the same text.
fn defused(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if !character.is_ascii() && logging::breaks_a_line(character) {
            push_escape(&mut shown, character)
        } else {
            shown.push(character)
        }
    }
    shown
}

fn complain(level: Level, prefix: &str, lines: &[String]) {
    for line in lines {
        logging::complain(level, &format!("{prefix}{line}"));
    }
}
