use std::ffi::OsStr;
use std::panic::Location;
use std::path::Path;

use serde_json::Value;

use super::minio::{LOGIN, LOGIN_VARIABLE};
use super::{Config, Process, obtain, obtain_or_skip, skip};

/// The `nats-sink` executable with these arguments.
pub fn nats_sink(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    Command::new(env!("CARGO_BIN_EXE_nats-sink")).args(args)
}

/// nats-sinks 0.4.3, with MinIO's dummy login, as `nats-sink SUBCOMMAND CONFIG`.
pub fn peer(subcommand: &str, config: &Config) -> Command {
    let program = Command::new(obtain(&["venv"]).join("bin/nats-sink"));
    let program = program.env(LOGIN_VARIABLE, LOGIN);
    program.arg(subcommand).arg(config.save())
}

/// `None` where nothing can be traced; the skip has then been announced.
pub async fn strace() -> Option<Command> {
    let strace = obtain_or_skip(&["strace"])?;
    if Command::new(&strace).arg("/bin/true").finish().await.code != Some(0) {
        skip("this system forbids tracing");
        return None;
    }
    Some(Command::new(strace))
}

/// A command with an empty environment: inherited variables override the config, and could aim
/// a test at a real server.
#[must_use]
pub struct Command(std::process::Command);

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = std::process::Command::new(program);
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        Self(command)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Adds the words of `line` as arguments.
    pub fn words(self, line: &str) -> Self {
        self.args(line.split_whitespace())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// With DuckDB's library, if that is the type of its sink.
    pub fn for_sink(self, kind: &str) -> Self {
        match kind {
            "duckdb" => self.env("DUCKDB_LIBRARY", super::duckdb::library()),
            _ => self,
        }
    }

    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.0.current_dir(directory);
        self
    }

    pub fn spawn(mut self) -> Process {
        Process::spawn(&mut self.0)
    }

    /// Runs the command to its end.
    pub async fn finish(self) -> Finished {
        let mut process = self.spawn();
        Finished {
            code: process.wait_for_exit().await,
            stdout: process.stdout(),
            stderr: process.stderr(),
        }
    }

    /// Runs the command to its end, and asserts the exit code.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> impl Future<Output = Finished> {
        let caller = Location::caller();
        async move {
            let finished = self.finish().await;
            assert_eq!(finished.code, Some(code), "{caller}: {}", finished.log());
            finished
        }
    }
}

impl Finished {
    /// Asserts the exit code, showing all output if it differs.
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.log());
        self
    }

    /// Standard output, parsed.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Standard error, then standard output.
    pub fn log(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}

#[track_caller]
pub fn assert_says(log: &str, words: &[&str]) {
    for words in words {
        assert!(log.contains(words), "no {words:?} in {log}");
    }
}

#[track_caller]
pub fn assert_hides(log: &str, secret: &str) {
    assert!(!log.contains(secret), "{secret:?} is in {log}");
}

pub fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}
