//! What all files of an archive share: their format, and the type of each field.
//!
//! A reader takes these from the first file that its glob finds, and casts or skips the rest in
//! silence. So a config must agree with the archive before it may add to it.

use std::collections::BTreeMap;

use nats_sink_model::sink::WriteError;
use nats_sink_storage::table::fields::FieldConfig;

use super::config::{ArchiveConfig, Compression, Format};
use super::format::{self, Evidence, FileKind};
use super::index::LogEntry;
use super::log::Log;

/// The type of every field that the archive has had, by its name in lower case.
pub(super) type FieldTypes = BTreeMap<String, String>;

/// How the next commit is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Schema {
    pub kind: FileKind,
    pub field_types: FieldTypes,
}

impl Schema {
    /// For the commit after `head`. Only a config that brings something new makes it read files.
    pub async fn after(
        head: &LogEntry,
        log: &Log,
        config: &ArchiveConfig,
    ) -> Result<Self, WriteError> {
        let newest = match head.files.last() {
            Some(file) => Some(file.path.clone()),
            None => listed_files(log).await?.pop(),
        };
        let kind = file_kind(config, newest.as_deref().and_then(FileKind::of))?;
        let (mut field_types, mut unrecorded) = (head.field_types.clone(), Vec::new());
        for field in config.fields.iter() {
            let ours = field.r#type.to_string();
            match field_types.insert(field.name.to_lowercase(), ours.clone()) {
                Some(theirs) if theirs != ours => return Err(changed_type(field, &theirs)),
                Some(_) => {}
                None => unrecorded.push(field),
            }
        }
        if newest.is_some() && !unrecorded.is_empty() {
            compare_with_files(head, log, unrecorded).await?;
        }
        Ok(Self { kind, field_types })
    }
}

fn file_kind(config: &ArchiveConfig, existing: Option<FileKind>) -> Result<FileKind, WriteError> {
    use FileKind::{Jsonl, Parquet};
    let kind = match (config.format, config.compression, existing) {
        (Some(Format::Parquet), ..) | (None, Some(Compression::Zstd), Some(Parquet)) => Parquet,
        (_, Some(compression), _) | (_, None, Some(Jsonl(compression))) => Jsonl(compression),
        (Some(Format::Jsonl), None, _) => Jsonl(Compression::None),
        (None, None, _) => Parquet,
    };
    match existing.filter(|existing| (*existing == Parquet) != (kind == Parquet)) {
        None => Ok(kind),
        Some(existing) => {
            let (theirs, ours) = (existing.extension(), kind.extension());
            let problem = format!(
                "the archive holds {theirs} files, and a glob for those would miss new {ours} \
                 files; leave out format and compression, or choose a new url"
            );
            Err(WriteError::Misconfigured(problem.into()))
        }
    }
}

fn changed_type(field: &FieldConfig, earlier: &str) -> WriteError {
    let (name, kind) = (&field.name, field.r#type);
    let problem = format!(
        "the field {name} has the type {kind}, but the archive holds it as {earlier}, and readers \
         would convert one to the other in silence; give the field a new name or its old type, or \
         choose a new url"
    );
    WriteError::Misconfigured(problem.into())
}

/// The log of 0.1.0 records no types, and a log may have expired. The newest file that shows a
/// field's type decides.
async fn compare_with_files(
    head: &LogEntry,
    log: &Log,
    mut fields: Vec<&FieldConfig>,
) -> Result<(), WriteError> {
    for path in sample_of_files(head, log).await? {
        let (Some(kind), Some(content)) = (FileKind::of(&path), log.store.read(&path).await?)
        else {
            continue;
        };
        let wanted: Vec<_> = fields.iter().copied().cloned().collect();
        let reading =
            tokio::task::spawn_blocking(move || format::stored_types(kind, content, &wanted));
        let evidence = reading.await;
        let evidence = evidence.map_err(|it| WriteError::Unavailable(it.to_string().into()))?;
        let mut undecided = Vec::new();
        for (field, evidence) in fields.into_iter().zip(evidence) {
            match evidence {
                Evidence::None => undecided.push(field),
                Evidence::Same => {}
                Evidence::Other(earlier) => return Err(changed_type(field, &earlier)),
            }
        }
        fields = undecided;
        if fields.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Newest first: a file of the commits that are 0, 1, 2, 4, 8... back, and the first and last listed.
async fn sample_of_files(head: &LogEntry, log: &Log) -> Result<Vec<String>, WriteError> {
    let mut paths = Vec::from_iter(head.files.last().map(|file| file.path.clone()));
    let distances = (0..u64::BITS).map(|bits| 1 << bits);
    for distance in distances.take_while(|distance| *distance < head.number) {
        let entry = log.entry(head.number - distance).await?;
        paths.extend(
            entry
                .and_then(|mut it| it.files.pop())
                .map(|file| file.path),
        );
    }
    let listed = listed_files(log).await?;
    for path in listed.last().into_iter().chain(listed.first()) {
        if !paths.contains(path) {
            paths.push(path.clone());
        }
    }
    Ok(paths)
}

/// The archive's own files among the first that a listing gives.
async fn listed_files(log: &Log) -> Result<Vec<String>, WriteError> {
    const NAMES_AT_MOST: usize = 1000;
    let mut paths = match log.store.list("", "date", NAMES_AT_MOST).await {
        // A folder that we may not read, such as `lost+found`, is none that we wrote.
        Err(WriteError::Misconfigured(_)) => Vec::new(),
        listed => listed?,
    };
    paths.retain(|path| {
        let mut steps = path.split('/');
        let name = steps.find(|step| !step.starts_with("date=") && !step.starts_with("hour="));
        name.is_some_and(|name| name.starts_with("part-") && FileKind::of(name).is_some())
    });
    Ok(paths)
}
