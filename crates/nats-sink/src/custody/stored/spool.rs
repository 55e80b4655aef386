//! Spool files.

use std::path::Path;

use nats_sink_model::encryption::{Envelope, decode_base64};
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_sinks::spool::{SpoolConfig, SpoolReader};
use nats_sink_storage::members::Members;

use super::folder::{Folder, load};
use super::{Sharing, StoredRecord, Unread, document};
use crate::custody::content::Body;
use crate::custody::decrypt::Keys;

/// Names in a spool's record, and the file sink's for the same.
const RENAMED: [(&str, &str); 3] = [
    ("labels", "labels_list"),
    ("labels_string", "labels"),
    ("timestamp_epoch_ns", "jetstream_timestamp_epoch_ns"),
];

pub(super) fn files<'a>(config: &'a SpoolConfig, keys: &'a Keys) -> Result<Folder<'a>, Reason> {
    let reader = SpoolReader::new(config);
    if keys.is_empty() {
        reader.as_ref().map_err(Reason::clone)?;
    }
    let read_one = move |path: &Path| {
        let open = |envelope: &Envelope| match &reader {
            Ok(own) => (own.open(envelope))
                .or_else(|cause| keys.open(envelope).map_err(|_| Reason::new(cause))),
            Err(_) => keys.open(envelope),
        };
        let mut record = read(path.display().to_string(), &load(path)?, &open)?;
        record.may_lack_metadata = !config.include_metadata;
        Ok(record)
    };
    Ok(Folder {
        root: config.directory.path()?,
        sharing: match config.delete_after_replay {
            true => Sharing::Unknown,
            false => Sharing::None,
        },
        is_record: Box::new(|name, _| name.ends_with(".spool.json")),
        read_one: Box::new(read_one),
    })
}

pub fn read(
    place: String,
    text: &[u8],
    open: &dyn Fn(&Envelope) -> Result<Vec<u8>, Reason>,
) -> Result<StoredRecord, Unread> {
    let lacks = |part| Unread::damaged(&place, format_args!("it has no valid {part}"));
    let wrapper = document::members(&place, text)?;
    let text = match wrapper.text("encrypted_record").map(Envelope::parse) {
        Some(Ok(envelope)) => open(&envelope).map_err(|cause| Unread::closed(&place, cause))?,
        _ => (wrapper.text("record").ok_or_else(|| lacks("record"))?).to_vec(),
    };
    let members = document::members(&place, &text)?;
    let mut outer = document::trees(&place, &members, "payload_preview")?;
    let Some(Json::Object(mut fields)) = outer.swap_remove("envelope") else {
        return Err(lacks("envelope"));
    };
    let payload = fields.swap_remove("data_b64");
    let payload = payload.and_then(|text| decode_base64(text.as_str()?));
    let body = Body::exact(payload.ok_or_else(|| lacks("data_b64"))?.into());
    for (theirs, ours) in RENAMED {
        let value = fields.swap_remove(theirs);
        fields.insert(ours.into(), value.unwrap_or_default());
    }
    fields.extend(outer);
    let preview = members.text("payload_preview").and_then(Members::of);
    let stated = preview.and_then(|preview| preview.get::<String>("sha256"));
    let mut record = StoredRecord::new(place, fields.into(), Some(body))?;
    record.check_raw_digest(stated.as_deref());
    Ok(record)
}
