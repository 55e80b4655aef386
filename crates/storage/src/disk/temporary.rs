//! Clears away the hidden files that a killed worker left.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::StoreOptions;
use crate::token::token;

const PREFIX: &str = ".nats-sink.";
const SUFFIX: &str = ".tmp";

/// A younger file may be another worker's. If one is removed all the same, its write is retried.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// Never used twice, so a stalled worker cannot publish a file that is another's.
pub(super) fn hidden_name() -> String {
    format!("{PREFIX}{}{SUFFIX}", token())
}

/// Listing a large tree takes a while, so no write waits for it.
pub(super) fn sweep_in_background(options: &StoreOptions) {
    let (root, depth) = (options.root.clone(), options.depth);
    let started = thread::Builder::new().name("sweep".into()).spawn(move || {
        sweep(&root, depth, || thread::sleep(ABANDONED_AFTER));
    });
    if let Err(cause) = started {
        tracing::warn!("cannot look for abandoned temporary files: {cause}");
    }
}

/// Removes old files at once, and young ones if they are still there after `wait`.
fn sweep(root: &Path, depth: usize, wait: impl FnOnce()) {
    let mut hidden = Vec::new();
    collect_hidden(root, depth, &mut hidden);
    let (old, young): (Vec<_>, Vec<_>) = hidden.into_iter().partition(|path| is_old(path));
    remove(&old);
    if !young.is_empty() {
        wait();
        remove(&young);
    }
}

fn collect_hidden(directory: &Path, depth: usize, hidden: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if name.starts_with(PREFIX) && name.ends_with(SUFFIX) {
            hidden.push(entry.path());
        } else if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            collect_hidden(&entry.path(), depth - 1, hidden);
        }
    }
}

fn is_old(path: &Path) -> bool {
    let modified = path.symlink_metadata().and_then(|about| about.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= ABANDONED_AFTER))
}

fn remove(paths: &[PathBuf]) {
    let remove_one = |path: &PathBuf| {
        if !path.is_dir() {
            return fs::remove_file(path);
        }
        // Renamed first, or a stalled worker could publish what is left of it.
        let doomed = path.with_file_name(hidden_name());
        fs::rename(path, &doomed).and_then(|()| fs::remove_dir_all(doomed))
    };
    let removed = paths.iter().flat_map(remove_one).count();
    if removed > 0 {
        tracing::info!("removed {removed} temporary file(s) that a stopped worker had left");
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_our_own_hidden_files_go_and_young_ones_get_time() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("subject")).unwrap();
        let plant = |name: &str, age: Duration| {
            let path = root.path().join("subject").join(name);
            let file = File::create(&path).unwrap();
            file.set_modified(SystemTime::now() - age).unwrap();
            path
        };
        let old = plant(&hidden_name(), ABANDONED_AFTER * 2);
        let young = plant(&hidden_name(), Duration::ZERO);
        let bundle = root.path().join(hidden_name());
        fs::create_dir_all(bundle.join("part")).unwrap();
        let foreign = plant(".upload.tmp", ABANDONED_AFTER * 2);
        sweep(root.path(), 1, || assert!(young.exists() && !old.exists()));
        assert!(foreign.exists() && !young.exists() && !old.exists());
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    }
}
