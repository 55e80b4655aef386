use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;

/// The exit code with which `scripts/obtain` says that this system has no source for a tool.
const UNAVAILABLE: i32 = 3;

pub fn project_root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The path that `scripts/obtain` prints, such as for `["venv"]`.
pub fn obtain(tool_and_version: &[&str]) -> PathBuf {
    printed_path(run(tool_and_version))
}

/// The interpreter of the virtual environment.
pub fn python() -> PathBuf {
    obtain(&["venv"]).join("bin/python")
}

/// Announces a skip where the system has no source for the tool. A failed download still fails.
pub fn obtain_or_skip(tool_and_version: &[&str]) -> Option<PathBuf> {
    let output = run(tool_and_version);
    if output.status.code() != Some(UNAVAILABLE) {
        return Some(printed_path(output));
    }
    skip(String::from_utf8_lossy(&output.stderr).trim_end());
    None
}

/// Says aloud that the running test is skipped.
pub fn skip(reason: &str) {
    let test = std::thread::current();
    let notice = format!("SKIP {}: {reason}\n", test.name().unwrap());
    // The test runner would swallow `eprint!` from a test that passes.
    io::stderr().write_all(notice.as_bytes()).unwrap();
}

/// A success is remembered, because nearly every test asks for the server.
fn run(tool_and_version: &[&str]) -> Output {
    static OBTAINED: Mutex<BTreeMap<String, Output>> = Mutex::new(BTreeMap::new());
    let tool = tool_and_version.join(" ");
    if let Some(output) = OBTAINED.lock().unwrap().get(&tool) {
        return output.clone();
    }
    let output = Command::new(project_root().join("scripts/obtain"))
        .args(tool_and_version)
        .output()
        .expect("scripts/obtain runs");
    if output.status.success() {
        OBTAINED.lock().unwrap().insert(tool, output.clone());
    }
    output
}

fn printed_path(output: Output) -> PathBuf {
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
