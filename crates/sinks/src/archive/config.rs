//! The settings of the `archive` sink.

use std::sync::Arc;

use nats_sink_model::config::setting::{ProfileName, UpperEnvName};
use nats_sink_model::config::{
    EMPTY_LIST, FilePermissions, Int, List, NULL, PositiveFloat, Reader,
};
use nats_sink_model::record::{PayloadMode, Reason};
use nats_sink_model::sink::{Gather, Sink};
use nats_sink_model::{choice, section};
use nats_sink_net::endpoint::BaseUrl;
use nats_sink_storage::facts::{KeyKind, OnDuplicate, SinkFacts};
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, StoredForm};
use nats_sink_storage::sql::SqlTarget;
use nats_sink_storage::table::fields::{ElementPath, Fields};
use tokio::sync::OnceCell;

use super::iceberg::{self, IcebergConfig};
use super::location::Location;
use super::log::Log;
use super::log_reader::LogReader;
use super::partition::Term;
use super::planner::Planner;
use super::reader::ArchiveReader;
use super::store_settings::{AzureConfig, GcsConfig, USUAL_TIMEOUT_SECONDS};
use super::streaming::Pause;
use super::writer::ArchiveSink;
use crate::s3::{CredentialMode, KmsKeyId, Region, ServerSideEncryption};

/// Large messages end a commit at this weight, because a reader holds a whole file in memory.
const LARGEST_COMMIT_BYTES: usize = 128 << 20;
/// A high `max_records` raises that to this much for each.
const USUAL_RECORD_BYTES: usize = 4 << 10;

section! {
    /// Writes many messages to each Parquet or JSON Lines file, in a folder or a bucket.
    pub struct ArchiveConfig {
        /// Selects this sink.
        r#type: String = "archive",
        /// `file:///an/absolute/path`, `s3://bucket/prefix`, `az://container/prefix` or
        /// `gs://bucket/prefix`. The folder is created if it is missing; the bucket must exist.
        url: Location,
        /// The format of the files. By default that of the archive at `url`; for a new one
        /// `parquet`, or `jsonl` if `compression` is given.
        format: Option<Format> = NULL,
        /// How `jsonl` files are compressed; by default as the archive's last file is, or not at
        /// all. Parquet always uses `zstd`.
        compression: Option<Compression> = NULL,
        /// The folders that files go in, by the time at which the stream stored a message, in UTC:
        /// none, `date=2026-01-31/` or `date=2026-01-31/hour=09/`. It is `day` unless there is
        /// `partition_by`.
        partition: Option<Partition> = NULL,
        /// In place of `partition`, a level of folders for each entry: the name of a field or of an
        /// event column, or `year(NAME)`, `month(NAME)`, `day(NAME)`, `hour(NAME)` or
        /// `bucket(N, NAME)`. An archive keeps it for life.
        partition_by: Option<List<Term, 1, 8>> = NULL,
        /// A commit starts once it has this many messages.
        max_records: Int<1, 1_000_000> = 20_000,
        /// A commit starts once its first message has waited this long.
        max_age_seconds: PositiveFloat<3600> = 30.0,
        /// How a body becomes the `payload` column, and which bodies are refused.
        payload_mode: PayloadMode = "json_or_envelope",
        /// Whether every row holds the `metadata` document. A row with `custody` hashes always does.
        include_metadata: bool = false,
        /// Typed columns that are filled from each message, or `"auto"` for a column for each of
        /// the payload's top-level keys.
        fields: Fields = EMPTY_LIST,
        /// The archive's own columns that its files have; by default all. With `[]` they have only
        /// `fields`. An archive keeps it for life.
        event_columns: Option<Vec<String>> = NULL,
        /// A list in the payload, such as `$.items[*]`, of which each element becomes a row. A
        /// field reads the element as `@`. An archive keeps it for life.
        rows: Option<ElementPath> = NULL,
        /// Keeps an Iceberg table of the files.
        iceberg: Option<IcebergConfig> = NULL,
        /// The mode of new files, such as `"0640"` to let the group read them. New folders can be
        /// entered by whoever may read the files. For `file://` only.
        file_permissions: FilePermissions = "0600",
        /// The `https` URL of a store other than that of AWS, Azure or Google, with no path.
        endpoint_url: Option<BaseUrl> = NULL,
        /// Allows plain `http` to `endpoint_url`, which sends records and credentials unencrypted.
        allow_http: bool = false,
        /// Allows `http` to a loopback address.
        allow_http_for_local_testing: bool = false,
        /// The bucket's region. This and the settings up to `kms_key_id` are for `s3://` only.
        region_name: Option<Region> = NULL,
        /// Where credentials come from, as for the `s3` sink.
        credential_mode: CredentialMode = "default_chain",
        /// The profile, for the mode `profile`.
        profile_name: Option<ProfileName> = NULL,
        /// The variable that holds the access key's id, for the mode `environment`.
        aws_access_key_id_env: Option<UpperEnvName> = NULL,
        /// The variable that holds the secret key, for the mode `environment`.
        aws_secret_access_key_env: Option<UpperEnvName> = NULL,
        /// The variable that holds the session token of temporary credentials.
        aws_session_token_env: Option<UpperEnvName> = NULL,
        /// Asks the store to encrypt each file with its own keys or with one in KMS.
        server_side_encryption: ServerSideEncryption = "none",
        /// The id, alias or ARN of the key for `aws:kms`. Without it the store chooses the key.
        kms_key_id: Option<KmsKeyId> = NULL,
        /// The storage account and its login, for `az://`.
        azure: Option<AzureConfig> = NULL,
        /// The login, for `gs://`. Without it, the application default credentials.
        gcs: Option<GcsConfig> = NULL,
        /// How long one request may take. A large file takes several. A connection is given up once
        /// no byte has moved for a fifth of this, or for 20 seconds if that is longer.
        request_timeout_seconds: PositiveFloat<3600> = USUAL_TIMEOUT_SECONDS,
    }
    check = ArchiveConfig::check
}

choice! {
    pub enum Format { Jsonl = "jsonl", Parquet = "parquet" }
}

choice! {
    pub enum Compression { None = "none", Gzip = "gzip", Zstd = "zstd" }
}

choice! {
    pub enum Partition { None = "none", Day = "day", Hour = "hour" }
}

impl Partition {
    /// The columns that a reader makes of the folders' names.
    pub(super) fn folder_names(self) -> &'static [&'static str] {
        match self {
            Self::None => &[],
            Self::Day => &["date"],
            Self::Hour => &["date", "hour"],
        }
    }
}

impl ArchiveConfig {
    pub(crate) fn gather(&self) -> Gather {
        let max_records = self.max_records.usize();
        let asked_bytes = max_records.saturating_mul(USUAL_RECORD_BYTES);
        Gather {
            max_records,
            max_age: self.max_age_seconds.seconds(),
            in_parts_up_to_bytes: Some(asked_bytes.max(LARGEST_COMMIT_BYTES)),
        }
    }

    fn check(&mut self, reader: &mut Reader) {
        IcebergConfig::check_archive(self, reader);
        reader.require(
            self.format != Some(Format::Parquet)
                || matches!(self.compression, None | Some(Compression::Zstd)),
            "compression",
            "must be \"zstd\" or left out when format is \"parquet\"",
        );
        self.check_layout(reader);
        self.check_store(reader);
    }
}

impl SinkConfig for ArchiveConfig {
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let store = self.store()?;
        let config = Arc::new(self.clone());
        let planner = Planner::new(Arc::clone(&config), Arc::clone(&context.metrics));
        let archive = Box::new(ArchiveSink {
            config,
            planner: Arc::new(planner),
            log: Log { store },
            checked: OnceCell::new(),
            streaming_pause: Pause::default(),
        });
        iceberg::with_table(archive, self)
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts {
            gather: Some(self.gather()),
            untested_service: self.untested_service(),
            fields: &self.fields,
            archive: Some(self),
            auto: self.fields.auto(),
            stores_headers: self.keeps("headers"),
            ..SinkFacts::new(KeyKind::StreamSequence, OnDuplicate::Skips)
        }
    }

    fn read_back<'a>(&'a self, keys: &'a Keys) -> Option<OpenedReader<'a>> {
        if self.layout().holds_whole_messages() {
            return Some(Ok(Box::new(ArchiveReader { config: self, keys })));
        }
        Some(LogReader::open(self).map(|reader| Box::new(reader) as _))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::Rows(self)
    }
}
