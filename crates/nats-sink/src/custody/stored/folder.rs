//! Destinations that keep each record under a name of its own in a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use nats_sink_model::record::Reason;
use nats_sink_sinks::file::{FileConfig, FilenameStrategy};

use super::{Sharing, Store, StoredRecord, Unread, Visit, document};

/// A file name has this many digits of its sequence.
const SEQUENCE_DIGITS: usize = 20;

/// Takes a name, and whether it is a folder's. Other folders are searched.
type IsRecord<'a> = dyn Fn(&str, bool) -> bool + 'a;
type ReadOne<'a> = dyn Fn(&Path) -> Result<StoredRecord, Unread> + 'a;

pub(super) struct Folder<'a> {
    pub root: PathBuf,
    pub sharing: Sharing,
    pub is_record: Box<IsRecord<'a>>,
    pub read_one: Box<ReadOne<'a>>,
}

impl Folder<'_> {
    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(&Path)) -> Result<(), Reason> {
        let unlisted = |cause| format!("cannot list {}: {cause}", folder.display());
        for entry in fs::read_dir(folder).map_err(unlisted)? {
            let entry = entry.map_err(unlisted)?;
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            match &*entry.file_name().to_string_lossy() {
                // A write in progress.
                hidden if hidden.starts_with('.') => {}
                name if (self.is_record)(name, is_folder) => visit(&entry.path()),
                _ if is_folder => self.walk(&entry.path(), visit)?,
                _ => {}
            }
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Store for Folder<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let is_gone = |path: &Path| {
            (path.symlink_metadata()).is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
        };
        self.walk(&self.root, &mut |path| match (self.read_one)(path) {
            Err(_) if is_gone(path) => {}
            found => visit(found),
        })
    }

    fn sharing(&self, _: &str) -> Sharing {
        self.sharing
    }

    fn size(&self) -> Option<u64> {
        let mut count = 0;
        self.walk(&self.root, &mut |_| count += 1).ok()?;
        Some(count)
    }
}

/// Opening a named pipe would wait for ever.
pub(super) fn load(path: &Path) -> Result<Vec<u8>, Unread> {
    let place = path.to_string_lossy();
    let closed = |cause: io::Error| Unread::closed(&place, cause);
    if !fs::metadata(path).map_err(closed)?.is_file() {
        return Err(Unread::damaged(&place, "it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(8192);
    let mut file = File::open(path)
        .map_err(closed)?
        .take(document::LARGEST_BYTES);
    file.read_to_end(&mut bytes).map_err(closed)?;
    Ok(bytes)
}

pub(super) fn files(config: &FileConfig) -> Result<Folder<'_>, Reason> {
    let sharing = match config.filename_strategy {
        FilenameStrategy::StreamSequence => Sharing::None,
        FilenameStrategy::MessageId => Sharing::MessageId,
        FilenameStrategy::PayloadSha256 => Sharing::Payload,
    };
    let endings = [config.extension(), ".json", ".json.gz"];
    let read_one = move |path: &Path| {
        let mut record = document::read(path.display().to_string(), &load(path)?, None)?;
        record.may_lack_metadata = !config.include_metadata;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut numbers = name.split(|c: char| !c.is_ascii_alphanumeric());
        let named = numbers.rfind(|digits| digits.len() == SEQUENCE_DIGITS);
        let named = named.and_then(|digits| digits.parse::<u64>().ok());
        record.is_misnamed =
            sharing == Sharing::None && named.is_some_and(|named| named != record.sequence);
        Ok(record)
    };
    Ok(Folder {
        root: config.directory.path()?,
        sharing,
        is_record: Box::new(move |name, is_folder| {
            !is_folder && endings.iter().any(|ending| name.ends_with(ending))
        }),
        read_one: Box::new(read_one),
    })
}
