//! Tells a change from Debezium's other messages, and finds its parts.

use std::sync::LazyLock;

use nats_sink_model::record::{Record, Rejection};

use crate::changes::invalid;
use crate::table::fields::{JsonPath, JsonSlice, Scanner, Step, Unreadable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    /// An insert, or a row of a snapshot.
    Create,
    Update,
    Delete,
    Truncate,
}

pub(super) struct Envelope<'a> {
    pub operation: Operation,
    pub schema: Option<JsonSlice<'a>>,
    before: Option<JsonSlice<'a>>,
    after: Option<JsonSlice<'a>>,
}

const MEMBERS: [&str; 5] = ["op", "before", "after", "schema", "payload"];

fn members(value: JsonSlice<'_>) -> Result<[Option<JsonSlice<'_>>; 5], Rejection> {
    static SCANNER: LazyLock<Scanner> =
        LazyLock::new(|| Scanner::of(&MEMBERS.map(|key| JsonPath(vec![Step::Key(key.into())]))));
    value.find(&SCANNER).map_err(unreadable)
}

fn unreadable(why: Unreadable) -> Rejection {
    invalid(format!("Debezium's envelope cannot be read: {why}"))
}

impl<'a> Envelope<'a> {
    /// `None` for a message that changes no row.
    pub fn open(record: &'a Record) -> Result<Option<Self>, Rejection> {
        if record.sent_size_bytes() == 0 {
            return Ok(None);
        }
        Self::of(JsonSlice::of_body(record).map_err(unreadable)?)
    }

    /// The same, for a body that is not empty.
    pub fn of(body: JsonSlice<'a>) -> Result<Option<Self>, Rejection> {
        let (event, schema, [operation, before, after, ..]) = match members(body)? {
            [None, _, _, schema, Some(event)] => (event, schema, members(event)?),
            found => (body, None, found),
        };
        let operation = match operation.map(JsonSlice::text) {
            Some(r#""c""# | r#""r""#) => Operation::Create,
            Some(r#""u""#) => Operation::Update,
            Some(r#""d""#) => Operation::Delete,
            Some(r#""t""#) => Operation::Truncate,
            // An application wrote it into the database's log.
            Some(r#""m""#) => return Ok(None),
            Some(_) => return Err(invalid("its op is none of Debezium's: c, r, u, d, t and m")),
            None if is_about_the_source(event) => return Ok(None),
            None => {
                return Err(invalid(
                    "it has no op, so it is no change event of Debezium. Send the whole envelope, \
                     without the transformation ExtractNewRecordState",
                ));
            }
        };
        let is_object = |it: &JsonSlice<'_>| it.text().starts_with('{');
        Ok(Some(Self {
            operation,
            schema: schema.filter(is_object),
            before: before.filter(is_object),
            after: after.filter(is_object),
        }))
    }

    pub fn has_before(&self) -> bool {
        self.before.is_some()
    }

    pub fn before(&self) -> Result<JsonSlice<'a>, Rejection> {
        let problem = "it deletes a row, and has no object in `before` to say which. Give the \
                       source table a primary key or a replica identity";
        self.before.ok_or_else(|| invalid(problem))
    }

    pub fn after(&self) -> Result<JsonSlice<'a>, Rejection> {
        let problem = "it puts a row, and has no object in `after`";
        self.after.ok_or_else(|| invalid(problem))
    }
}

/// A tombstone, a heartbeat, the start or end of a transaction, or a change of a table's definition.
/// Each is known by its exact members, so that a flattened row is never dropped as one of them.
fn is_about_the_source(event: JsonSlice<'_>) -> bool {
    let keys = Vec::from_iter(event.children().map(|(step, _)| step));
    let has = |name: &str| {
        keys.iter()
            .any(|it| matches!(it, Step::Key(key) if key == name))
    };
    event.text() == "null"
        || (keys.len() == 1 && has("ts_ms"))
        || ["status", "id", "event_count", "data_collections"]
            .into_iter()
            .all(has)
        || (has("source") && has("databaseName") && (has("ddl") || has("tableChanges")))
}
