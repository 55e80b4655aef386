//! What a message means for a table: which rows it puts or deletes. It knows no store.
//!
//! `docs/sinks/changes.md` gives the rules.

mod debezium;
mod elements;
mod markers;

use std::sync::LazyLock;

use nats_sink_model::choice;
use nats_sink_model::record::{ErrorType, Payload, Reason, Record, Rejection};
use smallvec::{SmallVec, smallvec};

pub use self::elements::{MAX_ROW_BYTES, MAX_ROWS, check_size};
use self::markers::Marked;
use crate::table::Change;
use crate::table::fields::{ElementPath, FieldSource, Fields, JsonPath, JsonSlice, Stray, Value};

choice! {
    /// How a message says that a row is to go.
    pub enum ChangeFormat {
        /// None does.
        None = "none",
        /// By an empty body.
        Tombstones = "tombstones",
        /// By the markers of a NATS key-value bucket.
        Kv = "kv",
        /// By the operation in Debezium's envelope.
        Debezium = "debezium",
    }
}

/// How the messages of one table are read. It has `changes` or `rows`, and never both.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub changes: ChangeFormat,
    pub rows: Option<ElementPath>,
    /// The table is only added to, so a change must name its key and give its whole row.
    pub only_appends: bool,
}

/// What a message does to one row.
pub struct RowChange {
    pub change: Change,
    /// One for each field. A delete has only its key's, and a truncate none: the rest are absent.
    pub values: Vec<Value>,
}

/// In the order in which they apply. The usual single one needs no list on the heap.
pub type RowChanges = SmallVec<[RowChange; 1]>;

/// Is shown the keys of each row for which `"auto"` has no column.
pub type Strays<'a> = &'a mut dyn FnMut(&[Stray<'_>]);

impl Reading {
    /// Each message is one put.
    pub fn is_plain(&self) -> bool {
        self.changes == ChangeFormat::None && self.rows.is_none()
    }

    /// All that the record asks of a table with these fields, which may be nothing.
    pub fn read(&self, fields: &Fields, record: &Record) -> Result<RowChanges, Rejection> {
        self.read_with(fields, record, &mut |_| {})
    }

    /// The same, for a table that may get more columns.
    pub fn read_with(
        &self,
        fields: &Fields,
        record: &Record,
        strays: Strays<'_>,
    ) -> Result<RowChanges, Rejection> {
        // Such a message only looks empty. A stream that republishes headers alone makes them too.
        if self.changes != ChangeFormat::None && record.payload_presence().hides_a_body() {
            return Err(invalid(
                "the message came without its body, as its header Nats-Msg-Size shows, so its \
                 change cannot be read",
            ));
        }
        let marked = match (self.changes, &self.rows) {
            (ChangeFormat::Debezium, _) => {
                return debezium::read(fields, record, self.only_appends, strays);
            }
            (_, Some(path)) => return elements::read(path, fields, record, strays),
            (format, None) => markers::read(format, record),
        };
        let (change, values) = match marked {
            Marked::Nothing => return Ok(RowChanges::new()),
            Marked::Delete => (Change::Delete, fields.extract_key(record)?),
            Marked::Put => {
                let extraction = fields.scan(record);
                strays(extraction.strays());
                (Change::Put, extraction.values()?)
            }
            Marked::EmptyPut => (Change::Put, fields.scan_in(record, null()).values()?),
        };
        Ok(smallvec![RowChange { change, values }])
    }

    /// Where in a payload the value may lie that a field reads from `source`. Of a list's
    /// elements, the first stands for all.
    pub fn places_of(&self, source: &FieldSource) -> Vec<JsonPath> {
        let under = |root: JsonPath, path: &JsonPath| JsonPath([root.0, path.0.clone()].concat());
        match (source, &self.rows) {
            (FieldSource::Payload(path), _) if self.changes == ChangeFormat::Debezium => {
                let roots = debezium::ROW_PATHS.into_iter().filter_map(JsonPath::parse);
                roots.map(|root| under(root, path)).collect()
            }
            (FieldSource::Payload(path), _) => vec![path.clone()],
            (FieldSource::Element(path), Some(rows)) => vec![under(rows.first(), path)],
            (FieldSource::Body, _) => vec![JsonPath::default()],
            _ => Vec::new(),
        }
    }

    /// Whether the record is a delete or a truncate.
    pub fn is_removal(&self, record: &Record) -> bool {
        match self.changes {
            ChangeFormat::Debezium => debezium::is_removal(record),
            format => markers::read(format, record) == Marked::Delete,
        }
    }

    /// Whether a record without a body is a tombstone or a marker, and so has no value to decode.
    pub fn is_marker(&self, empty: &Record) -> bool {
        self.changes == ChangeFormat::Debezium
            || matches!(
                markers::read(self.changes, empty),
                Marked::Delete | Marked::Nothing
            )
    }

    /// A column for which a map has made a value out of Debezium's placeholder.
    pub fn lost_placeholder(&self, sent: &Payload, mapped: &Payload) -> Option<String> {
        if self.changes != ChangeFormat::Debezium {
            return None;
        }
        debezium::lost_placeholder(sent, mapped)
    }

    /// Whether the record only tells of its source, as a heartbeat does, and is meant for no table.
    pub fn is_notice(&self, record: &Record) -> bool {
        self.changes == ChangeFormat::Debezium && debezium::is_notice(record)
    }
}

/// What `$` names in an empty value.
fn null() -> JsonSlice<'static> {
    static NULL: LazyLock<Payload> = LazyLock::new(|| "null".into());
    JsonSlice::of(&NULL).expect("null is JSON")
}

fn invalid(reason: impl Into<Reason>) -> Rejection {
    Rejection::new(ErrorType::Validation, reason)
}

#[cfg(test)]
mod tests;
