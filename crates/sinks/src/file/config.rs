//! The settings of the file sink.

use std::path::PathBuf;

use nats_sink_model::config::{FilePermissions, Int, Maybe, expand_home};
use nats_sink_model::record::{PayloadMode, Reason};
use nats_sink_model::sink::Sink;
use nats_sink_model::{choice, section, text};
use nats_sink_storage::facts::{KeyKind, OnDuplicate, SinkFacts};
use nats_sink_storage::read_back::{FolderReader, Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, StoredForm};
use nats_sink_storage::sql::SqlTarget;

use super::writer::FileSink;

section! {
    /// Writes each message to a JSON file of its own.
    pub struct FileConfig {
        /// Selects this sink.
        r#type: String = "file",
        /// Where the files go. A relative path starts at the working directory, and `~/` at the
        /// home directory.
        directory: Directory,
        /// How messages are spread over files.
        mode: Mode = "one_file_per_message",
        /// What a file is named after, and so which messages count as the same.
        filename_strategy: FilenameStrategy = "stream_sequence",
        /// What to do with a message that is already stored: acknowledge it, write it again, or
        /// refuse it.
        duplicate_policy: DuplicatePolicy = "skip_existing",
        /// How a body becomes the record's `payload`, and which bodies are refused.
        payload_mode: PayloadMode = "json_or_envelope",
        /// The end of each file name. If it is left out: `.json`, or `.json.gz` with gzip.
        extension: Maybe<Extension>,
        /// Whether each file is compressed.
        compression: Compression = "none",
        /// The effort of gzip, from fastest to smallest.
        compression_level: Int<1, 9> = 6,
        /// Whether records hold the `metadata` document, with the headers and times.
        include_metadata: bool = true,
        /// Whether each subject gets a directory of its own.
        partition_by_subject: bool = true,
        /// Whether `directory` is created when it is missing.
        create_directory: bool = true,
        /// The mode of new files, such as `"0640"` to let the group read them. New folders can be
        /// entered by whoever may read the files.
        file_permissions: FilePermissions = "0600",
        /// Whether files are on disk before their messages are acknowledged. Without it, a power
        /// cut can lose acknowledged messages.
        fsync: bool = true,
        /// Whether records are indented.
        pretty: bool = false,
    }
}

choice! {
    pub enum Mode { OneFilePerMessage = "one_file_per_message" }
}

choice! {
    pub enum FilenameStrategy {
        StreamSequence = "stream_sequence",
        MessageId = "message_id",
        PayloadSha256 = "payload_sha256",
    }
}

choice! {
    pub enum DuplicatePolicy { SkipExisting = "skip_existing", Overwrite = "overwrite", Fail = "fail" }
}

choice! {
    pub enum Compression { None = "none", Gzip = "gzip" }
}

text! {
    /// Empty text means the working directory.
    pub struct Directory = |text| {
        let mut steps = text.split('/').filter(|step| !matches!(*step, "" | "."));
        let is_blank = !text.starts_with('/')
            && steps.next().is_some_and(|first| first.trim().is_empty())
            && steps.next().is_none();
        if is_blank {
            Err("must be the path of a directory, not blank".into())
        } else {
            Ok(text.to_owned())
        }
    }
}

text! {
    pub struct Extension = |text| {
        let is_forbidden = |c: char| c == '/' || c == '\\' || c.is_ascii_control();
        if !text.starts_with('.') || matches!(text, "." | "..") {
            Err("must be a dot and a suffix, such as \".json\"".into())
        } else if text.contains(is_forbidden) || text.trim() != text {
            Err("must hold no slash, backslash or control character, and not end in a space".into())
        } else {
            Ok(text.to_owned())
        }
    }
}

impl FileConfig {
    pub fn extension(&self) -> &str {
        match (&self.extension.0, self.compression) {
            (Some(extension), _) => extension,
            (None, Compression::None) => ".json",
            (None, Compression::Gzip) => ".json.gz",
        }
    }
}

impl Directory {
    pub fn path(&self) -> Result<PathBuf, Reason> {
        match self.as_str() {
            "" => Ok(".".into()),
            path => Ok(expand_home(path, "directory")?),
        }
    }
}

impl SinkConfig for FileConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(FileSink::new(
            self.clone(),
            self.directory.path()?,
        )))
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            auto: None,
            gather: None,
            key: match self.filename_strategy {
                FilenameStrategy::StreamSequence => KeyKind::StreamSequence,
                FilenameStrategy::MessageId => KeyKind::MessageId,
                FilenameStrategy::PayloadSha256 => KeyKind::PayloadSha256,
            },
            on_duplicate: match self.duplicate_policy {
                DuplicatePolicy::SkipExisting => OnDuplicate::Skips,
                DuplicatePolicy::Overwrite => OnDuplicate::Replaces,
                DuplicatePolicy::Fail => OnDuplicate::Refuses,
            },
            fields: &[],
            stores_headers: self.include_metadata,
            spool: None,
            archive: None,
            untested_service: None,
        }
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        Some(FolderReader::open(self.directory.path(), self))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::whole(self.payload_mode, self.facts().key)
    }
}
