//! The file, attached to an instance of DuckDB. Starting an instance takes as long as storing
//! thousands of rows, so one serves for session after session.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::binding::{Error, Instance, Library};
use super::dialect::{BATCH, CATALOG};
use super::memory::{lift_limit, note_usual_limit, threads};
use super::row_groups::{AS_AT_THE_START, GROUP_ROWS, NEW_GROUPS, NO_MERGING};

/// What an instance is told as it starts.
#[derive(Clone, PartialEq)]
pub(super) struct Options {
    pub spill_folder: PathBuf,
    pub memory_limit: Option<String>,
    pub begins_new_groups: bool,
}

/// Where an instance waits between sessions, with no file attached.
#[derive(Default)]
pub(super) struct Spare(Mutex<Option<(Instance, Options)>>);

/// Dropping it rolls back, and unlocks the file.
pub(super) struct Attachment {
    /// Taken only when it is dropped.
    instance: Option<Instance>,
    options: Options,
    spare: Arc<Spare>,
}

fn literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', "''"))
}

fn start(library: &'static Library, options: &Options) -> Result<Instance, Error> {
    let (spill_folder, threads) = (
        options.spill_folder.to_string_lossy(),
        threads().to_string(),
    );
    let mut settings = vec![
        // Its allocator would keep hundreds of MiB that a commit has freed.
        ("allocator_bulk_deallocation_flush_threshold", "4MB"),
        ("allocator_flush_threshold", "4MB"),
        ("autoinstall_known_extensions", "false"),
        // The rows of the log stay in memory until then.
        ("checkpoint_threshold", "8MiB"),
        // Without it, DuckDB 2 makes files that DuckDB 1 cannot open.
        ("storage_compatibility_version", "v1.0.0"),
        ("temp_directory", &spill_folder),
        ("threads", &threads),
        NO_MERGING,
    ];
    if let Some(limit) = &options.memory_limit {
        settings.push(("memory_limit", limit));
    }
    // An older library lacks that setting.
    let with_new_groups = [settings.as_slice(), &[NEW_GROUPS]].concat();
    let opened = options
        .begins_new_groups
        .then(|| Instance::open(library, &with_new_groups));
    let mut instance = match opened {
        Some(Ok(instance)) => instance,
        _ => Instance::open(library, &settings)?,
    };
    // A build without time zones has no such setting, and works in UTC.
    drop(instance.execute("SET TimeZone = 'UTC'"));
    note_usual_limit(&mut instance)?;
    Ok(instance)
}

impl Attachment {
    pub fn of(
        file: &Path,
        library: &'static Library,
        options: Options,
        spare: &Arc<Spare>,
    ) -> Result<Self, Error> {
        let waiting = spare.0.lock().take();
        let mut instance = match waiting.filter(|(_, its)| *its == options) {
            Some((instance, _)) => instance,
            None => start(library, &options)?,
        };
        // Without a type, a CSV or Parquet file would open as a database in memory.
        instance.execute(&format!(
            "ATTACH {} AS {CATALOG} (TYPE duckdb, ROW_GROUP_SIZE {GROUP_ROWS}); USE {CATALOG}",
            literal(file)
        ))?;
        Ok(Self {
            instance: Some(instance),
            options,
            spare: Arc::clone(spare),
        })
    }

    /// Leaves the instance as it was at its start.
    fn detach(&mut self) -> Result<(), Error> {
        // As a rule there is no transaction, which is an error.
        drop(self.execute("ROLLBACK"));
        // This fails once it has spilt. Such an instance empties the folder as it ends, and so must
        // end while the file is ours.
        let folder = literal(&self.options.spill_folder);
        self.execute(&format!("SET temp_directory = {folder}"))?;
        lift_limit(self)?;
        self.execute(&format!(
            "DROP TABLE IF EXISTS temp.{BATCH}; USE memory; DETACH {CATALOG}"
        ))?;
        self.execute(AS_AT_THE_START)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // Long values leave much free memory, which only the instance's end gives back.
        if !self.options.begins_new_groups && self.detach().is_ok() {
            let options = self.options.clone();
            *self.spare.0.lock() = self.instance.take().map(|it| (it, options));
        }
    }
}

impl Deref for Attachment {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        self.instance.as_ref().expect("it is not dropped yet")
    }
}

impl DerefMut for Attachment {
    fn deref_mut(&mut self) -> &mut Instance {
        self.instance.as_mut().expect("it is not dropped yet")
    }
}
