use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::wait_for;

const LINES_SHOWN_ON_FAILURE: usize = 40;

/// A child whose output goes to files, so that it never blocks on a full pipe.
pub struct Process {
    name: String,
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let output = TempDir::new().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(File::create(output.path().join("stdout")).unwrap())
            .stderr(File::create(output.path().join("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name,
            child,
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read_lossy(self.output.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_lossy(self.output.path().join("stderr"))
    }

    /// Everything printed so far: standard error, then standard output.
    pub fn log(&self) -> String {
        self.stderr() + &self.stdout()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// The first whole line that contains `text`. Fails at once if the process ends without one.
    pub async fn wait_for_log(&mut self, text: &str) -> String {
        wait_for(&format!("a log line with {text:?}"), async || {
            let running = self.is_running();
            let log = self.log();
            let mut lines = log.split_inclusive('\n');
            let line = lines.find(|line| line.ends_with('\n') && line.contains(text));
            assert!(
                running || line.is_some(),
                "{} ended without logging {text:?}",
                self.name
            );
            line.map(|line| line.trim_end().to_owned())
        })
        .await
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The exit code, or `None` if a signal ended the process.
    pub async fn wait_for_exit(&mut self) -> Option<i32> {
        let what = format!("the end of {}", self.name);
        wait_for(&what, async || self.child.try_wait().unwrap())
            .await
            .code()
    }

    /// Sends SIGTERM and waits for the exit code.
    pub async fn terminate(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.wait_for_exit().await
    }

    /// Sends SIGKILL, unless the process has ended, and waits for it.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            eprintln!("--- last output of {} ---\n{}", self.name, tail.join("\n"));
        }
    }
}

fn read_lossy(path: PathBuf) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
