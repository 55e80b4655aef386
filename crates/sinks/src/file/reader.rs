//! Reads the files back.

use std::path::Path;

use nats_sink_storage::document::read;
use nats_sink_storage::read_back::{FolderFormat, ReadError, Sharing, StoredRecord, load};

use super::config::{FileConfig, FilenameStrategy};

/// A file name has this many digits of its sequence.
const SEQUENCE_DIGITS: usize = 20;

impl FolderFormat for &FileConfig {
    fn is_record(&self, name: &str, is_folder: bool) -> bool {
        let endings = [self.extension(), ".json", ".json.gz"];
        !is_folder && endings.iter().any(|ending| name.ends_with(ending))
    }

    fn read(&self, path: &Path) -> Result<StoredRecord, ReadError> {
        let mut record = read::record(&load(path)?, None)?;
        record.may_lack_metadata = !self.include_metadata;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut numbers = name.split(|c: char| !c.is_ascii_alphanumeric());
        let named = numbers.rfind(|digits| digits.len() == SEQUENCE_DIGITS);
        let named = named.and_then(|digits| digits.parse::<u64>().ok());
        record.is_misnamed =
            self.sharing() == Sharing::None && named.is_some_and(|named| named != record.sequence);
        Ok(record)
    }

    fn sharing(&self) -> Sharing {
        match self.filename_strategy {
            FilenameStrategy::StreamSequence => Sharing::None,
            FilenameStrategy::MessageId => Sharing::MessageId,
            FilenameStrategy::PayloadSha256 => Sharing::Payload,
        }
    }
}
