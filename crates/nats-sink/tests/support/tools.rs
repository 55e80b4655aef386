use std::path::{Path, PathBuf};
use std::process::Command;

pub fn project_root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// The path that `scripts/obtain` prints, such as for `["nats-server", "2.9"]`.
pub fn obtain(tool_and_version: &[&str]) -> PathBuf {
    let output = Command::new(project_root().join("scripts/obtain"))
        .args(tool_and_version)
        .output()
        .expect("scripts/obtain runs");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}
