//! A directory for a sink's tests to write to.

use std::fs;
use std::path::PathBuf;

use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use tempfile::TempDir;

pub struct Scratch {
    parent: TempDir,
    /// It does not exist at first.
    pub root: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        let parent = tempfile::tempdir().unwrap();
        let root = parent.path().join("out");
        Self { parent, root }
    }

    /// These settings, with this `directory`.
    pub fn config<C: Setting>(&self, settings: &str) -> C {
        let settings = Json::parse(settings.as_bytes()).unwrap();
        let settings = settings.with("directory", self.root.to_str().unwrap());
        C::from_json(&settings.to_string()).unwrap()
    }

    /// What the root holds, hidden things too, sorted.
    pub fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.root).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    /// A file in the directory's place stops even root.
    pub fn break_down(&self) {
        fs::rename(&self.root, self.parent.path().join("aside")).unwrap();
        fs::write(&self.root, "").unwrap();
    }

    pub fn mend(&self) {
        fs::remove_file(&self.root).unwrap();
        fs::rename(self.parent.path().join("aside"), &self.root).unwrap();
    }
}
