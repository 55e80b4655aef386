use std::fs;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::Value;

/// Every file at any depth, sorted, hidden ones included. A missing directory has none.
pub fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Vec::new(),
        entries => entries.unwrap(),
    };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// The file sink's `.json` and `.json.gz` records, in the order of their paths.
pub fn records_under(directory: &Path) -> Vec<Value> {
    let files = files_under(directory);
    files.iter().filter_map(|path| read_record(path)).collect()
}

/// The stream sequences of those records, from the lowest.
pub fn sequences_under(directory: &Path) -> Vec<u64> {
    let sequence = |record: &Value| record["stream_sequence"].as_u64().unwrap();
    let mut sequences: Vec<_> = records_under(directory).iter().map(sequence).collect();
    sequences.sort_unstable();
    sequences
}

fn read_record(path: &Path) -> Option<Value> {
    let name = path.file_name()?.to_str()?;
    let mut text = Vec::new();
    if name.ends_with(".json") {
        text = fs::read(path).unwrap();
    } else if name.ends_with(".json.gz") {
        let file = fs::File::open(path).unwrap();
        GzDecoder::new(file).read_to_end(&mut text).unwrap();
    } else {
        return None;
    }
    let record = serde_json::from_slice(&text);
    Some(record.unwrap_or_else(|error| panic!("{} is not JSON: {error}", path.display())))
}

/// The permission bits.
pub fn mode_of(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}
