//! Finds DuckDB's library, which is loaded when it is first needed.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nats_sink_model::record::Reason;

use super::binding::Library;

const VARIABLE: &str = "DUCKDB_LIBRARY";
const ADVICE: &str = "Run `nats-sink install-duckdb`";
/// The first with `MERGE`.
const OLDEST_VERSION: (u32, u32) = (1, 4);

static LOADED: OnceLock<Library> = OnceLock::new();

pub(super) fn file_name() -> String {
    format!("{DLL_PREFIX}duckdb{DLL_SUFFIX}")
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

/// Where `install-duckdb` puts the library. `None` for a process without a home.
pub fn data_folder() -> Option<PathBuf> {
    let home = || Some(variable("HOME")?.join(".local/share"));
    Some(variable("XDG_DATA_HOME").or_else(home)?.join("nats-sink"))
}

/// For a program that brings its own DuckDB. It has no effect once a library is loaded.
pub fn use_library(file: &Path) -> Result<(), Reason> {
    if LOADED.get().is_none() {
        let library = load(file).map_err(|cause| format!("cannot load DuckDB: {cause}"))?;
        LOADED.get_or_init(|| library);
    }
    Ok(())
}

pub(super) fn library() -> Result<&'static Library, Reason> {
    match LOADED.get() {
        Some(library) => Ok(library),
        None => search().map(|library| LOADED.get_or_init(|| library)),
    }
}

fn search() -> Result<Library, Reason> {
    if let Some(path) = variable(VARIABLE) {
        let file = if path.is_dir() {
            path.join(file_name())
        } else {
            // A bare name would be looked for on the system's path.
            Path::new(".").join(path)
        };
        return load(&file).map_err(|cause| {
            format!("cannot load DuckDB from {VARIABLE}: {cause}. {ADVICE} and unset it").into()
        });
    }
    let executable = std::env::current_exe().ok();
    let beside = executable.and_then(|path| Some(path.parent()?.to_owned()));
    let folders: Vec<_> = beside.into_iter().chain(data_folder()).collect();
    let mut files = folders.iter().map(|folder| folder.join(file_name()));
    if let Some(file) = files.find(|file| file.exists()) {
        return load(&file).map_err(|cause| {
            format!("cannot load DuckDB: {cause}. Remove that file. {ADVICE}").into()
        });
    }
    load(file_name().as_ref()).map_err(|cause| {
        let places = folders
            .iter()
            .map(|folder| format!("{}, ", folder.display()));
        let places: String = places.collect();
        Reason::new(format_args!(
            "DuckDB's library is not installed. {ADVICE}, or set {VARIABLE} to its path. \
             Looked in {places}the system's library path ({cause})"
        ))
    })
}

pub(super) fn load(file: &Path) -> Result<Library, String> {
    let library = Library::load(file).map_err(|error| match error.source() {
        Some(cause) => cause.to_string(),
        None => format!("{}: {error}", file.display()),
    })?;
    let version = library.version();
    let mut numbers = version.trim_start_matches('v').split('.');
    let mut next = || numbers.next().and_then(|number| number.parse().ok());
    match next().zip(next()) {
        Some(found) if found < OLDEST_VERSION => Err(format!(
            "{} is DuckDB {version}, and {}.{} or later is needed",
            file.display(),
            OLDEST_VERSION.0,
            OLDEST_VERSION.1
        )),
        _ => Ok(library),
    }
}
