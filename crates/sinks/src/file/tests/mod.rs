mod clashes;
mod config;
mod destination;
mod records;

use std::fs;
use std::path::{Path, PathBuf};

use nats_sink_model::json::Json;

use super::config::FileConfig;
use crate::test_folder::TestFolder;

type Output = TestFolder<FileConfig>;

impl Output {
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
        let mut files = walk(&self.root);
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

mod suite {
    nats_sink_model::sink_suite!(super::Output::new(r#"{"payload_mode": "json_only"}"#));
}
