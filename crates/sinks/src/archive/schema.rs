//! What all files of an archive share: their format, their layout, and the type of each column.
//!
//! A reader takes these from the first file that its glob finds, and casts or skips the rest in
//! silence. So a config must agree with the archive before it may add to it.

use std::fmt::Display;

use nats_sink_model::sink::WriteError;
use nats_sink_storage::table::fields::{DeclaredType, FieldConfig};
use serde::{Deserialize, Serialize};

use super::config::{ArchiveConfig, Compression, Format};
use super::format::{self, Evidence, FileKind};
use super::index::LogEntry;
use super::layout::Layout;
use super::log::Log;
use super::partition::Term;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ArchiveColumn {
    pub name: String,
    pub r#type: DeclaredType,
}

impl ArchiveColumn {
    /// The event columns, and then the listed fields.
    pub fn of_config(config: &ArchiveConfig) -> Vec<Self> {
        let own = config.event_names().map(|name| Self {
            name: name.to_owned(),
            r#type: (&format::event_column(name)).into(),
        });
        let listed = config.fields.iter().map(|field| Self {
            name: field.name.to_string(),
            r#type: field.r#type,
        });
        own.chain(listed).collect()
    }

    /// DuckDB ignores case in names.
    fn is(&self, name: &str) -> bool {
        let ours = self.name.chars().flat_map(char::to_lowercase);
        ours.eq(name.chars().flat_map(char::to_lowercase))
    }
}

/// How the next commit is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Schema {
    pub kind: FileKind,
    pub layout: Layout,
    /// All that the archive has had, and those of the config.
    pub columns: Vec<ArchiveColumn>,
    /// The config has `"auto"`.
    pub follows_data: bool,
}

impl Schema {
    /// Whether files that were written for `earlier` suit it. It may have gained columns.
    pub fn takes_files_of(&self, earlier: &Self) -> bool {
        let is_known = |column| self.columns.contains(column);
        (self.kind == FileKind::Parquet) == (earlier.kind == FileKind::Parquet)
            && self.layout == earlier.layout
            && earlier.columns.iter().all(is_known)
    }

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
        check_layout(config, head, newest.as_deref())?;
        let (mut columns, mut unrecorded) = (head.columns.clone(), Vec::new());
        for ours in ArchiveColumn::of_config(config) {
            let field = || Some(&config.fields[config.fields.position(&ours.name)?]);
            match columns.iter().find(|theirs| theirs.is(&ours.name)) {
                Some(theirs) if theirs.r#type != ours.r#type => {
                    return Err(changed_type(&ours.name, ours.r#type, &theirs.r#type));
                }
                Some(_) => {}
                None => {
                    unrecorded.extend(field());
                    columns.push(ours);
                }
            }
        }
        let follows_data = config.fields.auto().is_some();
        if newest.is_some() && !unrecorded.is_empty() {
            compare_with_files(head, log, unrecorded).await?;
        }
        let may_lack_columns = newest.is_some() && head.is_of_first_version();
        if follows_data && may_lack_columns && kind == FileKind::Parquet {
            add_columns_of_files(head, log, &mut columns).await?;
        }
        Ok(Self {
            kind,
            layout: config.layout(),
            columns,
            follows_data,
        })
    }
}

/// Without a log, only the names of the folders show how the archive was begun.
fn check_layout(
    config: &ArchiveConfig,
    head: &LogEntry,
    newest: Option<&str>,
) -> Result<(), WriteError> {
    let ours = config.layout();
    let theirs = match newest {
        _ if head.number > 0 && head.layout != ours => head.layout.to_string(),
        Some(path) if head.number == 0 => {
            let names = path.split('/').filter_map(|step| step.split_once('='));
            let names = Vec::from_iter(names.map(|(name, _)| name));
            let agrees = match config.terms() {
                [] => matches!(names[..], [] | ["date"] | ["date", "hour"]),
                terms => Vec::from_iter(terms.iter().map(Term::name)) == names,
            };
            if agrees {
                return Ok(());
            }
            format!("the folders {names:?}")
        }
        _ => return Ok(()),
    };
    let problem = format!(
        "the archive has {theirs}, but the config has {ours}, and readers could not take both \
         kinds of file together; give these settings as they were, or choose a new url"
    );
    Err(WriteError::Misconfigured(problem.into()))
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

fn changed_type(name: &str, kind: DeclaredType, earlier: &dyn Display) -> WriteError {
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
                Evidence::Other(earlier) => {
                    return Err(changed_type(&field.name, field.r#type, &earlier));
                }
            }
        }
        fields = undecided;
        if fields.is_empty() {
            break;
        }
    }
    Ok(())
}

/// So that `"auto"` gives no key another type than a field of its name once had.
async fn add_columns_of_files(
    head: &LogEntry,
    log: &Log,
    columns: &mut Vec<ArchiveColumn>,
) -> Result<(), WriteError> {
    for path in sample_of_files(head, log).await? {
        let content = log.store.read(&path).await?;
        let stored = content.and_then(|content| format::column_types(content).ok());
        for (name, r#type) in stored.unwrap_or_default() {
            if !columns.iter().any(|known| known.is(&name)) {
                columns.push(ArchiveColumn { name, r#type });
            }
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
    let mut paths = match log.data_files("", NAMES_AT_MOST).await {
        // A folder that we may not read, such as `lost+found`, is none that we wrote.
        Err(WriteError::Misconfigured(_)) => Vec::new(),
        listed => listed?,
    };
    paths.retain(|path| {
        let mut steps = path.split('/');
        let name = steps.find(|step| !step.contains('='));
        name.is_some_and(|name| name.starts_with("part-") && FileKind::of(name).is_some())
    });
    Ok(paths)
}
