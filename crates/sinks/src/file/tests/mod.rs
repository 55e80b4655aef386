mod clashes;
mod config;
mod destination;
mod records;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::suite::Destination;
use nats_sink_model::sink::{Outcome, Sink, async_trait};
use nats_sink_storage::spec::{SinkConfig, SinkContext};
use nats_sink_storage::suite::read_back;

use super::config::FileConfig;
use crate::test_folder::Scratch;

/// An output directory that does not exist yet, and the settings of a sink on it.
struct Output {
    scratch: Scratch,
    config: FileConfig,
}

impl Output {
    fn new(settings: &str) -> Self {
        let scratch = Scratch::new();
        let config = scratch.config(settings);
        Self { scratch, config }
    }

    fn root(&self) -> &Path {
        &self.scratch.root
    }

    async fn write<const N: usize>(&self, records: [&Record; N]) -> Vec<Outcome> {
        let batch = records.map(|record| Arc::new(record.clone()));
        self.open().write(&batch).await.unwrap()
    }

    /// Every file, hidden ones too, sorted.
    fn files(&self) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries
                    .flat_map(|entry| walk(&entry.unwrap().path()))
                    .collect(),
                Err(_) => vec![path.to_owned()],
            }
        }
        let mut files = walk(self.root());
        files.sort();
        files
    }

    fn documents(&self) -> Vec<Json> {
        let parse = |path| Json::parse(&fs::read(path).unwrap()).unwrap();
        self.files().into_iter().map(parse).collect()
    }

    fn only_file(&self) -> PathBuf {
        let [path] = self.files().try_into().unwrap();
        path
    }
}

#[async_trait]
impl Destination for Output {
    fn open(&self) -> Box<dyn Sink> {
        self.config.open(&SinkContext::default()).unwrap()
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        read_back(&self.config).await
    }

    async fn break_down(&self) {
        self.scratch.break_down();
    }

    async fn mend(&self) {
        self.scratch.mend();
    }
}

mod suite {
    nats_sink_model::sink_suite!(super::Output::new(r#"{"payload_mode": "json_only"}"#));
}
