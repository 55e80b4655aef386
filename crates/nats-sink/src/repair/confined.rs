//! Output files that stay under a directory which the operator has named.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use nats_sink_model::record::Reason;

/// Where `path`, taken from `root`, really leads. `None` unless that is below `root`.
pub fn resolve(root: &Path, path: &Path) -> Option<PathBuf> {
    let root = follow_links(&std::env::current_dir().ok()?.join(root))?;
    follow_links(&root.join(path)).filter(|path| path.starts_with(&root) && *path != root)
}

/// Unlike `canonicalize`, it takes a path whose end does not exist yet.
fn follow_links(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
        } else {
            real.push(component);
        }
        if real.is_symlink() {
            real = real.canonicalize().ok()?;
        }
    }
    Some(real)
}

/// Makes the file and its directories, or empties it. A new one is for its owner alone.
pub fn create(path: &Path) -> Result<File, Reason> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(0o600);
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| options.open(path))
        .map_err(|error| unwritable(path, &error))
}

pub fn unwritable(path: &Path, error: &std::io::Error) -> Reason {
    format!("cannot write {}: {error}", path.display()).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn neither_dots_nor_links_lead_out_of_the_root() {
        let folder = tempfile::tempdir().unwrap();
        let outside = folder.path().canonicalize().unwrap();
        let root = outside.join("root");
        fs::create_dir(&root).unwrap();
        symlink(&outside, root.join("link")).unwrap();
        symlink(outside.join("missing"), root.join("dangling")).unwrap();
        for path in [
            "../a",
            "new/../../a",
            "link/a",
            "dangling",
            ".",
            "../rooted/a",
        ] {
            assert_eq!(resolve(&root, Path::new(path)), None, "{path}");
        }
        assert_eq!(resolve(&root, &outside.join("a")), None);
        for path in ["new/../b/a".into(), root.join("b/a")] {
            assert_eq!(resolve(&root, &path), Some(root.join("b/a")));
        }
    }
}
