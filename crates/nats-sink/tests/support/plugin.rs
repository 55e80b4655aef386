use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Command, Config, Finished, project_root, python};

/// The example plugin, installed in a directory of its own behind `unruly_plugin.sh`.
pub struct ExamplePlugin {
    directory: TempDir,
}

impl ExamplePlugin {
    pub fn install() -> Self {
        let plugin = Self {
            directory: TempDir::new().unwrap(),
        };
        let source = |path| project_root().join(path);
        for (original, link) in [
            (
                source("crates/nats-sink/tests/support/unruly_plugin.sh"),
                "nats-sink-plugin-jsondir",
            ),
            (source("examples/plugins/jsondir.py"), "example.py"),
        ] {
            symlink(original, plugin.directory().join(link)).unwrap();
        }
        let python = python().display().to_string();
        fs::write(plugin.directory().join("python"), python).unwrap();
        plugin
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn executable(&self) -> PathBuf {
        self.directory().join("nats-sink-plugin-jsondir")
    }

    /// The `plugins` section that allows it.
    pub fn allowance() -> Value {
        json!({"plugins": {
            "enabled": true, "allowed_sinks": ["jsondir"], "require_production_ready": false,
        }})
    }

    /// `nats-sink SUBCOMMAND CONFIG`, with the plugin on its `PATH`.
    pub fn command(&self, config: &Config, subcommand: &str) -> Command {
        let path = format!("{}:/usr/bin:/bin", self.directory().display());
        config.command(subcommand).env("PATH", path)
    }

    /// From its next start it answers `op` by running this shell code, in which `$id` is set.
    pub fn misbehave(&self, op: &str, code: &str) {
        let fault = format!("faulty_op={op}\nfault() {{\n{code}\n}}\n");
        fs::write(self.directory().join("fault"), fault).unwrap();
    }

    /// From its next start it is the example again.
    pub fn behave(&self) {
        fs::remove_file(self.directory().join("fault")).unwrap();
    }

    /// The id of each process that has misbehaved so far.
    pub fn offenders(&self) -> Vec<i32> {
        let listed = fs::read_to_string(self.directory().join("offenders")).unwrap_or_default();
        listed.lines().map(|id| id.parse().unwrap()).collect()
    }

    /// As [`Config::run`], with the plugin on its `PATH`.
    pub async fn run(&self, config: &Config, words: &str, code: i32) -> Finished {
        self.command(config, words).exits_with(code).await
    }
}
