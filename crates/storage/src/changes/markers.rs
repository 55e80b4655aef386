//! The deletes that are said without a body.

use nats_sink_model::record::Record;

use super::ChangeFormat;

/// A KV client sets it.
const OPERATION_HEADER: &str = "KV-Operation";
/// The server sets it on the message that it leaves when a subject's last one is gone.
const MARKER_HEADER: &str = "Nats-Marker-Reason";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Marked {
    Put,
    /// A key whose value is empty.
    EmptyPut,
    Delete,
    Nothing,
}

/// It goes by the size as sent, so encryption hides no empty body.
pub(super) fn read(format: ChangeFormat, record: &Record) -> Marked {
    let is_empty = record.sent_size_bytes() == 0;
    let is_from_server = || record.headers.get(MARKER_HEADER).is_some();
    match format {
        // The stream has aged a message out, which is not its publisher's delete.
        ChangeFormat::Tombstones if is_empty && is_from_server() => Marked::Nothing,
        ChangeFormat::Tombstones if is_empty => Marked::Delete,
        ChangeFormat::Kv => match record.headers.get(OPERATION_HEADER) {
            Some("DEL" | "PURGE") => Marked::Delete,
            None if is_from_server() => Marked::Delete,
            _ if is_empty => Marked::EmptyPut,
            _ => Marked::Put,
        },
        _ => Marked::Put,
    }
}
