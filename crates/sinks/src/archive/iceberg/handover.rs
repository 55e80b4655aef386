//! What the archive itself records of its Iceberg table, for those who do not ask the catalog.
//!
//! An engine that compacts the table deletes the archive's files, though their rows live on.

use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;

use crate::archive::config::ArchiveConfig;
use crate::archive::log::Log;
use crate::archive::partition::without_values;
use crate::archive::store::Store;

/// Holds the UUID of the table that the archive's files belong to.
pub(super) const TABLE_KEY: &str = "_iceberg/table";

/// Exists for a file that was gone before the table could take it. It has no extension, so that
/// no glob for the data finds it.
pub(super) fn missed_key(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    format!("_iceberg/missed/{}", name.replace('.', "-"))
}

/// Whether the messages of a file in the log count as stored.
///
/// With a table this is also true of a file that the table has yet to take. So the writer brings
/// the table up to date before it answers, and starts again if a file was missed meanwhile.
pub(in crate::archive) async fn is_stored(
    store: &dyn Store,
    path: &str,
) -> Result<bool, WriteError> {
    if store.exists(TABLE_KEY).await? {
        Ok(!store.exists(&missed_key(path)).await?)
    } else {
        store.exists(path).await
    }
}

/// Refuses a writer that would rely on the table without keeping it up to date.
pub(in crate::archive) async fn require_setting(
    store: &dyn Store,
    config: &ArchiveConfig,
) -> Result<(), WriteError> {
    if config.iceberg.is_some() || !store.exists(TABLE_KEY).await? {
        return Ok(());
    }
    let problem = format!(
        "the archive has an Iceberg table, but this config has no iceberg section; add it, or \
         delete {TABLE_KEY} in the archive to stop keeping the table"
    );
    Err(WriteError::Misconfigured(problem.into()))
}

/// Refuses to read an archive from whose files the table may have moved rows.
pub(in crate::archive) async fn require_files(log: &Log) -> Result<(), Reason> {
    match first_taken_away(log).await.map_err(Reason::new)? {
        None => Ok(()),
        Some(path) => Err(Reason::new(format_args!(
            "{} is in the archive's log but is gone, as happens when an engine compacts the \
             archive's Iceberg table; its messages may now be in the table alone, so query the table",
            without_values(&path)
        ))),
    }
}

async fn first_taken_away(log: &Log) -> Result<Option<String>, WriteError> {
    let store = &*log.store;
    if !store.exists(TABLE_KEY).await? {
        return Ok(None);
    }
    let mut oldest = None;
    while let page @ [_, ..] = &log.entry_numbers(oldest).await?[..] {
        for number in page {
            let files = log.entry(*number).await?.map(|entry| entry.files);
            for file in files.unwrap_or_default() {
                // A file that is being published has its name before it loses the staged one.
                let is_there = store.exists(&file.path).await?
                    || store.exists(&file.staged).await?
                    || store.exists(&file.path).await?;
                if !is_there && is_stored(store, &file.path).await? {
                    return Ok(Some(file.path));
                }
            }
        }
        oldest = page.last().copied();
    }
    Ok(None)
}
