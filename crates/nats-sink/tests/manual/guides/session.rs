//! A reader's terminal: an empty folder, a new NATS server, and perhaps a job in the background.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::output::is_as_shown;
use super::steps::{Step, steps_of};
use super::{nats_cli, sql_clients};
use crate::endpoint::Served;
use crate::manual::bin_folder;
use crate::manual::workshop::{SHOWN_LISTENER, SHOWN_SERVER, why_not_run};
use crate::support::{Command, JetStream, Process, Server, Signal, project_root, skip, wait_until};

const SHOWN_DATABASE: &str = "postgres://sink:secret@localhost/shop";
const SHOWN_ENDPOINT: &str = "127.0.0.1:9464";

enum Job {
    None,
    Running(Process),
    Serving(Served),
    Ended(Option<i32>),
}

pub struct Session {
    job: Job,
    js: JetStream,
    server: Server,
    folder: TempDir,
    database: Option<String>,
    variables: Vec<(String, String)>,
    /// A saved file names a host that the test did not start, so nothing more may connect.
    is_offline: bool,
}

impl Session {
    pub async fn start() -> Self {
        let server = Server::start().await;
        Self {
            job: Job::None,
            js: server.jetstream().await,
            server,
            folder: TempDir::new().unwrap(),
            database: None,
            variables: Vec::new(),
            is_offline: false,
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// It takes the place of the PostgreSQL database that the page shows.
    pub fn use_database(&mut self, uri: String) {
        self.database = Some(uri);
    }

    pub async fn follow(mut self, page: &str) {
        let mut outputs_compared = 0;
        for step in steps_of(&fs::read_to_string(project_root().join(page)).unwrap()) {
            match step {
                Step::Save { name, text } => self.save(&name, &text),
                Step::Run { line, shown } if shown.is_empty() => {
                    let outcome = self.run(&line).await;
                    outcome.unwrap_or_else(|log| panic!("$ {line}\n{log}"));
                }
                Step::Run { line, shown } => {
                    self.expect(&line, &shown).await;
                    outputs_compared += 1;
                }
            }
        }
        assert!(outputs_compared > 0, "{page} shows no result");
    }

    fn save(&mut self, name: &str, text: &str) {
        let rest = text.replace(SHOWN_SERVER, "").replace("file://", "");
        let has_server = text.contains(SHOWN_SERVER) || text.contains("extends:");
        let has_default_server = text.contains("consumer") && !has_server;
        self.is_offline |= has_default_server || rest.contains("://") || rest.contains("host");
        let text = text.replace(SHOWN_SERVER, &self.server.url());
        fs::write(self.folder().join(name), text).unwrap();
    }

    /// While a job runs, the command is repeated until that job has got far enough.
    async fn expect(&mut self, line: &str, shown: &str) {
        let mut last_fault = String::new();
        wait_until(&format!("`{line}` to print:\n{shown}"), async || {
            let fault = match self.run(line).await {
                Ok(printed) if is_as_shown(shown, &printed) => return true,
                Ok(printed) => format!("$ {line}\n{printed}\nbut the page shows:\n{shown}"),
                Err(log) => format!("$ {line}\n{log}"),
            };
            assert!(self.running_job().is_some(), "{fault}");
            if fault != last_fault {
                eprintln!("{fault}");
                last_fault = fault;
            }
            false
        })
        .await;
    }

    /// The standard output, or all output of a command that fails.
    async fn run(&mut self, line: &str) -> Result<String, String> {
        match line.split(' ').next().unwrap() {
            "nats-sink" | "venv/bin/nats-sink" => return self.run_program(line).await,
            "echo" | "ls" | "mkdir" => return finish(self.shell(line)).await,
            "cargo" | "scripts/demo" | "scripts/test" => {
                skip(&format!("`{line}` is not run: it builds the project"));
            }
            "kill" | "wait" => self.control_job(line).await,
            _ => return Ok(self.stand_in(line).await),
        }
        Ok(String::new())
    }

    async fn run_program(&mut self, line: &str) -> Result<String, String> {
        assert_eq!(why_not_run(line), None, "{line}");
        let may_connect = !line.starts_with("nats-sink validate ");
        assert!(!(may_connect && self.is_offline), "may dial out: {line}");
        let typed = line
            .trim_end_matches(" &")
            .replace(SHOWN_SERVER, &self.server.url())
            .replace(SHOWN_LISTENER, "--listen 127.0.0.1:0");
        let command = self.shell(&typed);
        if line.ends_with(" &") && line.contains(SHOWN_LISTENER) {
            self.job = Job::Serving(Served::of(command.spawn()).await);
        } else if line.ends_with(" &") {
            self.job = Job::Running(command.spawn());
        } else if line.starts_with("nats-sink run") && !line.contains("--until-drained") {
            let mut worker = command.spawn();
            worker.wait_for_log("draining stream").await;
            assert_eq!(worker.terminate().await, Some(0), "{line}");
        } else {
            return finish(command).await;
        }
        Ok(String::new())
    }

    fn running_job(&mut self) -> Option<&mut Process> {
        let (Job::Running(worker) | Job::Serving(Served { worker, .. })) = &mut self.job else {
            return None;
        };
        worker.is_running().then_some(worker)
    }

    async fn control_job(&mut self, line: &str) {
        match (line, self.running_job()) {
            ("kill -HUP $!", Some(job)) => job.signal(Signal::HUP),
            ("kill $!", Some(job)) => self.job = Job::Ended(job.terminate().await),
            ("wait $!", None) => assert!(matches!(self.job, Job::Ended(Some(0)))),
            _ => panic!("no job is there for `{line}`"),
        }
    }

    /// Does the work of a client that a machine need not have, or of the shell.
    async fn stand_in(&mut self, line: &str) -> String {
        let split = finish(self.shell(&format!(r"printf '%s\0' {line}"))).await;
        let split = split.unwrap();
        match Vec::from_iter(split.split_terminator('\0'))[..] {
            ["nats", ref arguments @ ..] => nats_cli::run(&self.js, arguments).await,
            ["export", assignment] => {
                let (name, value) = assignment.split_once('=').unwrap();
                self.variables.push((name.into(), self.redirected(value)));
            }
            ["sqlite3", "-markdown", file, query] => {
                return sql_clients::sqlite3(&self.folder().join(file), query);
            }
            ["psql", uri, "-c", statement] if Some(uri) == self.database.as_deref() => {
                return sql_clients::psql(uri, statement).await;
            }
            ["duckdb", "-markdown", "-c", query] if !query.contains("://") => {
                return sql_clients::duckdb(self.folder(), query).await;
            }
            ["curl", "-s", url] => {
                let Job::Serving(served) = &self.job else {
                    panic!("nothing listens for `{line}`");
                };
                let path = url.strip_prefix(SHOWN_ENDPOINT).unwrap();
                return served.get(path).await.1;
            }
            _ => panic!("nothing stands in for `{line}`"),
        }
        String::new()
    }

    fn redirected(&self, value: &str) -> String {
        if value == SHOWN_DATABASE {
            return self.database.clone().expect("a database of the test's");
        }
        assert!(!value.contains("://"), "{value} may be another host");
        value.to_owned()
    }

    fn shell(&self, line: &str) -> Command {
        let path = format!("{}:/usr/bin:/bin", bin_folder().display());
        let shell = Command::new("/bin/sh").args(["-c", &format!("exec {line}")]);
        let shell = shell.current_dir(self.folder()).env("HOME", self.folder());
        let variables = self.variables.iter();
        variables.fold(shell.env("PATH", path), |it, (name, value)| {
            it.env(name, value)
        })
    }
}

async fn finish(command: Command) -> Result<String, String> {
    let finished = command.finish().await;
    match finished.code {
        Some(0) => Ok(finished.stdout),
        code => Err(format!("exit code {code:?}\n{}", finished.log())),
    }
}
