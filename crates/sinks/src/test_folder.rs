//! A sink on a folder of its own, for tests and as a destination for the sink suite.

use std::borrow::Borrow;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;
use tempfile::TempDir;

pub struct TestFolder<C> {
    parent: TempDir,
    /// It does not exist at first.
    pub root: PathBuf,
    pub config: C,
}

impl<C: Setting + SinkConfig> TestFolder<C> {
    /// The sink has these settings, and the folder as its `directory`.
    pub fn new(settings: &str) -> Self {
        Self::configured_by(|root| in_directory(root, settings))
    }

    pub fn configured_by(config: impl FnOnce(&Path) -> C) -> Self {
        let parent = tempfile::tempdir().unwrap();
        let root = parent.path().join("out");
        Self {
            config: config(&root),
            parent,
            root,
        }
    }

    pub fn reconfigure(&mut self, settings: &str) {
        self.config = in_directory(&self.root, settings);
    }

    /// One batch, through a sink that is opened for it.
    pub async fn write(
        &self,
        records: impl IntoIterator<Item = impl Borrow<Record>>,
    ) -> Vec<Outcome> {
        let batch = Vec::from_iter(records.into_iter().map(|it| Arc::new(it.borrow().clone())));
        self.open().write(&batch).await.unwrap()
    }

    pub async fn write_one(&self, record: &Record) -> Outcome {
        self.write([record]).await.remove(0)
    }

    /// What the root holds, hidden things too, sorted.
    pub fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.root).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }
}

fn in_directory<C: Setting>(directory: &Path, settings: &str) -> C {
    let settings = Json::parse(settings.as_bytes()).unwrap();
    let settings = settings.with("directory", directory.to_str().unwrap());
    C::from_json(&settings.to_string()).unwrap()
}

#[async_trait]
impl<C: SinkConfig> Destination for TestFolder<C> {
    fn open(&self) -> Box<dyn Sink> {
        self.config.open(&SinkContext::default()).unwrap()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        read_back(&self.config).await
    }

    /// A file in the directory's place stops even root.
    async fn break_down(&self) {
        fs::rename(&self.root, self.parent.path().join("aside")).unwrap();
        fs::write(&self.root, "").unwrap();
    }

    async fn mend(&self) {
        fs::remove_file(&self.root).unwrap();
        fs::rename(self.parent.path().join("aside"), &self.root).unwrap();
    }
}
