//! What a config may ask of a database that [only appends](crate::sql::Dialect::only_appends).

use nats_sink_model::config::Reader;

use super::{LayoutFields, SharedFields, TableFields};
use crate::changes::ChangeFormat;
use crate::sql::{Field, Missing, WriteMode};

/// No side table could commit together with the rows, so each row says where it came from.
pub(super) const ALWAYS_KEPT: [Field; 4] = [
    Field::StreamName,
    Field::StreamSequence,
    Field::JetStreamTimestamp,
    Field::RowIndex,
];

impl SharedFields<'_> {
    pub(super) fn refuse_updates(&self, fields: TableFields<'_>, reader: &mut Reader) {
        let whole = "must be left out, because this database replaces a row only as a whole";
        reader.require(fields.layout.missing == Missing::Reset, "missing", whole);
        reader.require(fields.update_columns.is_none(), self.update_setting, whole);
        reader.require(
            self.mode == WriteMode::Upsert,
            "mode",
            "must be left out: each message is stored once, and the newest of a key wins",
        );
    }

    /// The column that says that a row is deleted, if the table has one.
    pub(super) fn deleted_column<'a>(&self, layout: &'a LayoutFields<'_>) -> Option<&'a str> {
        let needs_flag = self.only_appends && layout.changes != ChangeFormat::None;
        let usual = needs_flag.then_some("is_deleted");
        layout.deleted_column().or(usual)
    }
}
