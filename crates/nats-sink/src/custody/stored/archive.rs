//! The rows of an archive.

use async_trait::async_trait;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_sinks::archive::{ArchiveConfig, ArchiveReader, ArchivedRecord};
use nats_sink_storage::table::fields::{Fields, Value};

use super::{Store, StoredRecord, Unread, Visit, document};
use crate::custody::decrypt::Keys;

pub(super) struct Archive<'a> {
    pub config: &'a ArchiveConfig,
    pub keys: &'a Keys,
}

#[async_trait(?Send)]
impl Store for Archive<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let mut reader = ArchiveReader::new(self.config)?;
        while let Some(row) = reader.next().await {
            match row {
                Ok(row) => visit(record(row, &self.config.fields, self.keys)),
                Err(cause) if reader.has_met_damage() => visit(Err(Unread::Damaged(cause))),
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}

fn record(row: ArchivedRecord, typed: &Fields, keys: &Keys) -> Result<StoredRecord, Unread> {
    let mut fields = row.columns;
    let body = document::body(&row.file, &fields, row.payload.as_bytes())?;
    let mut values = Vec::new();
    if let Json::Object(fields) = &mut fields {
        values.extend(
            typed
                .iter()
                .map(|it| match fields.swap_remove(it.name.as_str()) {
                    None | Some(Json::Null) => Value::Null,
                    Some(Json::String(text)) => Value::Text(text),
                    Some(other) => Value::Text(other.to_string()),
                }),
        );
        let labels = fields.swap_remove("labels");
        fields.insert("labels_list".into(), labels.unwrap_or_default());
        let time = fields.swap_remove("timestamp");
        let time = time.and_then(|time| Timestamp::parse(time.as_str()?));
        let nanos = time.map_or(0, Timestamp::epoch_nanos);
        fields.insert("jetstream_timestamp_epoch_ns".into(), nanos.into());
    }
    let mut record = StoredRecord::new(row.file.to_string(), fields, Some(body))?;
    record.check_typed(typed, keys, values.into_iter());
    Ok(record)
}
