//! Reads an archive back.

use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_model::sink::async_trait;
use nats_sink_storage::document::read;
use nats_sink_storage::read_back::{Keys, ReadBack, ReadError, Sharing, StoredRecord, Visit};
use nats_sink_storage::table::fields::{FieldConfig, Fields, Value};

use super::config::ArchiveConfig;
use super::format::{self, FileKind};
use super::iceberg::handover;
use super::log::Log;
use super::partition::without_values;
use super::rows::fields_for;

const NAMES_AT_ONCE: usize = 10_000;

/// One row, the same from every format.
#[derive(Clone, PartialEq, Eq)]
pub struct ArchivedRecord {
    /// The path of its file below the archive's URL, with `*` for the values of `partition_by`.
    pub file: String,
    /// An object of every column but `payload`, as a JSON Lines file has them. Of a Parquet file,
    /// a `json` field is its text.
    pub columns: Json,
    /// The `payload` column: JSON text, as it is stored.
    pub payload: String,
}

/// Shows `visit` every row, file by file in the order of their paths, and all damage that it meets.
/// Each row must be a whole message. It holds one file as stored and one page of names.
pub async fn read_rows(
    config: &ArchiveConfig,
    mut visit: impl FnMut(Result<ArchivedRecord, ReadError>) + Send,
) -> Result<(), Reason> {
    let store = config.store()?;
    let (log, mut after) = (Log { store }, String::new());
    handover::require_files(&log).await?;
    loop {
        let names = log.data_files(&after, NAMES_AT_ONCE).await;
        let names = names.map_err(Reason::new)?;
        match names.last() {
            Some(last) => after.clone_from(last),
            // A file may have gone before the listing came to it.
            None => return handover::require_files(&log).await,
        }
        for name in names {
            let last_part = name.rsplit('/').next().unwrap_or_default();
            let Some(kind) = FileKind::of(&name).filter(|_| last_part.starts_with("part-")) else {
                continue;
            };
            let content = log.store.read(&name).await;
            let name = shown_path(config, &name);
            let content = content.map_err(|cause| format!("{name}: {cause}"))?;
            let removed = || format!("{name}: it was removed after it was listed");
            let rows = format::decode(kind, content.ok_or_else(removed)?);
            for row in rows.unwrap_or_else(|cause| Box::new([Err(cause)].into_iter())) {
                visit(match row {
                    Ok((columns, payload)) => Ok(ArchivedRecord {
                        file: name.clone(),
                        columns,
                        payload,
                    }),
                    Err(cause) => Err(ReadError::damaged(cause).at(&name)),
                });
            }
        }
    }
}

/// The folders of `partition` hold only the stream's time, which a report may show.
pub(super) fn shown_path(config: &ArchiveConfig, path: &str) -> String {
    match config.partition_by {
        Some(_) => without_values(path),
        None => path.to_owned(),
    }
}

pub(super) struct ArchiveReader<'a> {
    pub config: &'a ArchiveConfig,
    pub keys: &'a Keys,
}

impl ArchiveReader<'_> {
    /// With those that `"auto"` has added so far.
    async fn fields(&self) -> Result<Fields, Reason> {
        if self.config.fields.auto().is_none() {
            return Ok(self.config.fields.clone());
        }
        let store = self.config.store()?;
        let newest = Log { store }.newest().await.map_err(Reason::new)?;
        Ok(fields_for(self.config, &newest.columns))
    }

    fn record(
        &self,
        typed_fields: &Fields,
        columns: Json,
        payload: &str,
    ) -> Result<StoredRecord, ReadError> {
        let body = read::body(&columns, payload.as_bytes())?;
        let Json::Object(mut fields) = columns else {
            return Err(ReadError::damaged("it has a row that is no object"));
        };
        let take = |field: &FieldConfig| match fields.swap_remove(field.name.as_str()) {
            None | Some(Json::Null) => Value::Null,
            Some(Json::String(text)) => Value::Text(text),
            Some(other) => Value::Text(other.to_string()),
        };
        let typed: Vec<_> = typed_fields.iter().map(take).collect();
        let labels = fields.swap_remove("labels");
        fields.insert("labels_list".into(), labels.unwrap_or_default());
        let time = fields.swap_remove("timestamp");
        let time = time.and_then(|time| Timestamp::parse(time.as_str()?));
        let nanos = time.map_or(0, Timestamp::epoch_nanos);
        fields.insert("jetstream_timestamp_epoch_ns".into(), nanos.into());
        let mut record = StoredRecord::new(fields.into(), Some(body))?;
        let is_held = |at: usize, sent: &Value, stored: &Value| {
            typed_fields[at].r#type.restore(stored.clone()) == *sent
        };
        record.check_typed(typed_fields, self.keys, typed, is_held);
        Ok(record)
    }
}

#[async_trait]
impl ReadBack for ArchiveReader<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let fields = self.fields().await?;
        let record = |row: ArchivedRecord| {
            StoredRecord::located(row.file, self.record(&fields, row.columns, &row.payload))
        };
        read_rows(self.config, |row| visit(row.and_then(record))).await
    }

    fn sharing(&self, _: &str) -> Sharing {
        Sharing::None
    }
}
