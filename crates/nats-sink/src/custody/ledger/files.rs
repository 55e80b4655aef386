//! Where a ledger's chains are.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nats_sink_model::config::expand_home;
use nats_sink_model::record::Reason;

use crate::config::PipelineConfig;

pub(super) const EXTENSION: &str = "ledger";

/// `None` if the config has no ledger.
pub fn ledger_directory(config: &PipelineConfig) -> Result<Option<PathBuf>, Reason> {
    let ledger = config.custody.ledger.as_ref();
    let directory = ledger.map(|it| expand_home(&it.directory, "custody.ledger.directory"));
    Ok(directory.transpose()?)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().display().to_string()
}

/// Sorted. A folder that does not exist has none.
pub(super) fn chain_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let paths = entries.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == EXTENSION) && path.is_file());
    paths.sort();
    Ok(paths)
}
