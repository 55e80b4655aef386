//! The settings of the `spool` sink.

use nats_sink_model::config::{
    EMPTY_LIST, FilePermissions, Int, List, NULL, Reader, Secret, empty_object,
};
use nats_sink_model::encryption::{EncryptionConfig, KeyId, KeySource, KeyVariable};
use nats_sink_model::record::PayloadMode;
use nats_sink_model::{choice, section};
use nats_sink_storage::disk::SkipOrFail;

use crate::file::Directory;

section! {
    /// Keeps each record as an encrypted local file, until it is forwarded to another sink.
    pub struct SpoolConfig {
        /// Selects this sink.
        r#type: String = "spool",
        /// The folder for the files.
        directory: Directory,
        /// The most files to keep. A full spool leaves new messages in the stream.
        max_records: Int<1, 10_000_000> = 100_000,
        /// The most bytes to keep.
        max_bytes: Int<1_048_576, 1_099_511_627_776> = 10_737_418_240_i64,
        /// Whether a message that is spooled already counts as stored, or fails.
        duplicate_policy: SkipOrFail = "skip_existing",
        /// How the readable copy of a payload that is not JSON is stored. Forwarding always uses
        /// the original bytes.
        payload_mode: PayloadMode = "json_or_envelope",
        /// Stores the metadata document too.
        include_metadata: bool = true,
        /// Creates the folder if it is missing.
        create_directory: bool = true,
        /// The mode of new files, such as `"0640"` to let the group read them. New folders can be
        /// entered by whoever may read the files.
        file_permissions: FilePermissions = "0600",
        /// Flushes files to the disk before the ACK. Without it, a power cut can lose records.
        fsync: bool = true,
        /// Indents the JSON around the encrypted record.
        pretty: bool = false,
        /// Whether forwarding takes the highest priority first, or the oldest.
        drain_ordering: DrainOrdering = "priority",
        /// Deletes a file once the other sink has committed its record.
        delete_after_replay: bool = true,
        /// The key and the cipher for the files.
        encryption: EncryptionConfig = empty_object(),
        /// Keys that earlier files were written with. They only open files. Not in nats-sinks.
        previous_keys: List<PreviousKey, 0, 64> = EMPTY_LIST,
        /// Allows a spool with no encryption.
        allow_unencrypted: bool = false,
    }
    check = SpoolConfig::check
}

impl SpoolConfig {
    fn check(&mut self, reader: &mut Reader) {
        reader.require(
            self.encryption.enabled || self.allow_unencrypted,
            "encryption.enabled",
            "must be true, unless allow_unencrypted is",
        );
        if !self.encryption.rules.is_empty() {
            let message = "have no effect on writing: a spool seals every file with one key";
            reader.warn("encryption.rules", message);
        }
    }
}

section! {
    /// A key that is no longer used for writing.
    pub struct PreviousKey {
        /// The `key_id` that it had.
        key_id: KeyId = "default",
        /// The 32-byte key, in base64. Prefer `key_b64_env`.
        key_b64: Option<Secret> = NULL,
        /// The environment variable that holds the 32-byte key, in base64.
        key_b64_env: Option<KeyVariable> = NULL,
    }
    check = PreviousKey::check
}

impl PreviousKey {
    fn check(&mut self, reader: &mut Reader) {
        let (key, variable) = (self.key_b64.as_ref(), self.key_b64_env.as_deref());
        KeySource::check(key, variable, Some(32..=32), reader);
        let has_key = KeySource::of(key, variable).is_some();
        reader.require(has_key, "key_b64_env", "is required, unless key_b64 is set");
    }
}

choice! {
    pub enum DrainOrdering { Priority = "priority", Fifo = "fifo" }
}
