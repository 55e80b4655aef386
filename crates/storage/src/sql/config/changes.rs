//! The rules between a table's key and its `changes`, `rows` and `missing`.

use nats_sink_model::config::Reader;

use super::LayoutFields;
use crate::changes::ChangeFormat;
use crate::sql::{Missing, WriteMode};
use crate::table::fields::{FieldConfig, FieldSource, Fields};

impl LayoutFields<'_> {
    /// `fields` know their key.
    pub(super) fn check_changes(&self, fields: &Fields, mode: WriteMode, reader: &mut Reader) {
        let updates = !self.upsert_key.is_empty() && mode == WriteMode::Upsert;
        let problem = "needs an upsert_key, and the mode that updates rows";
        reader.require(
            self.missing == Missing::Reset || updates,
            "missing",
            problem,
        );
        if self.changes == ChangeFormat::None {
            let problem = "must be left out without `changes`, because no message deletes a row";
            return reader.require(self.deleted_column().is_none(), "deleted_column", problem);
        }
        reader.require(updates, "changes", problem);
        let problem = "must be left out with `changes`, because a delete does not say which \
                       elements its message had";
        reader.require(self.rows.is_none(), "rows", problem);
        if let Some(problem) = fields.key().find_map(|it| self.problem_in_key(it)) {
            reader.fault("upsert_key", problem);
        }
    }

    /// A delete must name the very key that its put did.
    fn problem_in_key(&self, field: &FieldConfig) -> Option<&'static str> {
        use FieldSource::{Header, KvKey, Subject, SubjectTail, SubjectToken};
        let has = |is_wanted: fn(&FieldSource) -> bool| field.from.iter().any(is_wanted);
        let has_subject =
            has(|it| matches!(it, KvKey | Subject | SubjectTail(_) | SubjectToken(_)));
        if has(|it| matches!(it, FieldSource::StreamTime | FieldSource::StreamSequence)) {
            return Some(
                "must not name a field from stream_time or stream_sequence, which differ between \
                 a put and its delete",
            );
        }
        match self.changes {
            _ if field.default.is_some() => Some(
                "must not name a field with a default, by which a delete could remove another row",
            ),
            ChangeFormat::Tombstones if !has_subject && !has(|it| matches!(it, Header(_))) => Some(
                "must name only fields from the subject or a header, because a delete has no body",
            ),
            ChangeFormat::Kv if !has_subject => Some(
                "must name only fields from key or the subject, because a delete has nothing else",
            ),
            _ => None,
        }
    }

    /// `has_index` says that the key has the column `row_index`.
    pub(super) fn check_rows(&self, fields: &Fields, has_index: bool, reader: &mut Reader) {
        let mut sources = fields.key().flat_map(|it| it.from.iter());
        let has_element = sources.any(|it| matches!(it, FieldSource::Element(_)));
        // With `changes`, it is `rows` that is at fault.
        let has_rows = self.rows.is_some() && self.changes == ChangeFormat::None;
        reader.require(
            !has_rows || self.upsert_key.is_empty() || has_element || has_index,
            "upsert_key",
            "must name a field from @ or the column row_index, or all the elements of a message \
             would share one row",
        );
    }
}
