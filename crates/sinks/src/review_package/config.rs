//! The settings of the `review_package` sink.

use nats_sink_model::config::{FilePermissions, Int, Reader};
use nats_sink_model::section;
use nats_sink_storage::disk::SkipOrFail;

use crate::file::Directory;

section! {
    /// Writes a folder of evidence for each record, for a person to review.
    pub struct ReviewPackageConfig {
        /// Selects this sink.
        r#type: String = "review_package",
        /// Must be set to true, so that packages are never made by accident.
        enabled: bool = false,
        /// The folder that holds the packages.
        directory: Directory,
        /// Whether a message that has a package already counts as stored, or fails.
        duplicate_policy: SkipOrFail = "skip_existing",
        /// Creates the folder if it is missing.
        create_directory: bool = true,
        /// The mode of new files, such as `"0640"` to let the group read them. New folders can be
        /// entered by whoever may read the files.
        file_permissions: FilePermissions = "0600",
        /// Flushes a package to the disk before the ACK. Without it, a power cut can lose records.
        fsync: bool = true,
        /// Puts the payload in the package, as `payload.bin`.
        include_payload: bool = true,
        /// The largest payload to put in a package. A message with a larger one is refused.
        max_payload_bytes: Int<0, 536_870_912> = 16_777_216,
        /// Indents the JSON files.
        pretty: bool = true,
    }
    check = |config: &mut ReviewPackageConfig, reader: &mut Reader| {
        reader.require(config.enabled, "enabled", "must be true to use this sink");
    }
}
