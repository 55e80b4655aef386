//! Finds the stored events that have one value in their mission metadata, id or subject.

use nats_sink_model::config::setting::trim;
use nats_sink_model::json::Json;

use super::{Connection, Database, DbError, Field, SqlTarget, join};
use crate::table::fields::Value;
use crate::table::{Identifier, TableName};

/// What the query calls its one bind, where the database takes names.
pub const BIND_NAME: &str = "lineage_value";

const MOST_ROWS: i64 = 1000;
const VALUE_CHARS: usize = 512;

/// All but the first two are keys of the mission metadata.
#[rustfmt::skip]
pub const FIELDS: [&str; 27] = [
    "message_id", "subject", "artifact_id", "artifact_sha256", "causation_id", "collection_id",
    "correlation_id", "event_id", "event_time", "friendly_track_id", "mission_id", "object_id",
    "object_type", "object_version", "payload_sha256", "presentation_timestamp", "receive_time",
    "relationship_id", "schema_profile", "schema_version", "segment_id", "sensor_id",
    "source_gateway", "source_system", "tasking_id", "track_id", "unit_reference",
];

const SELECTED: [(Field, &str); 12] = [
    (Field::StreamName, "stream_name"),
    (Field::StreamSequence, "stream_sequence"),
    (Field::Subject, "subject"),
    (Field::MessageId, "message_id"),
    (Field::Priority, "priority"),
    (Field::Classification, "classification"),
    (Field::Labels, "labels"),
    (Field::MessageCreatedAt, "message_created_at_epoch_ns"),
    (Field::ReceivedAt, "received_at_epoch_ns"),
    (Field::StoredAt, "stored_at_epoch_ns"),
    (Field::MissionMetadata, "mission_metadata_json"),
    (Field::Payload, "payload_json"),
];

/// What a person asked for, unchecked.
pub struct Request<'a> {
    pub field: &'a str,
    pub value: &'a str,
    pub table: Option<&'a str>,
    pub limit: i64,
    pub includes_payload: bool,
}

/// A query that may be run. It only reads.
pub struct Lineage<'a> {
    pub field: &'static str,
    pub table: &'a TableName,
    pub limit: i64,
    pub includes_payload: bool,
    value: String,
    target: &'a dyn SqlTarget,
}

fn checked_value(text: &str) -> Result<String, String> {
    let value = trim(text);
    let problem = if value.is_empty() {
        "not be empty".into()
    } else if value.chars().count() > VALUE_CHARS {
        format!("be {VALUE_CHARS} characters or fewer")
    } else if value.contains(|character: char| character.is_ascii_control()) {
        "not contain control characters".into()
    } else {
        return Ok(value.to_owned());
    };
    Err(format!("lineage value must {problem}"))
}

impl<'a> Lineage<'a> {
    /// Reads no secret and connects to nothing.
    pub fn new(target: &'a dyn SqlTarget, request: &Request<'_>) -> Result<Self, String> {
        let wanted = trim(request.field).to_lowercase().replace('-', "_");
        let field = FIELDS.into_iter().find(|field| *field == wanted);
        let field = field.ok_or(format!(
            "lineage field must be one of {}",
            FIELDS.join(", ")
        ))?;
        if !(1..=MOST_ROWS).contains(&request.limit) {
            return Err(format!("lineage limit must be between 1 and {MOST_ROWS}"));
        }
        let names = || target.tables().all().iter().map(|table| &table.name);
        let table = match request.table {
            None => names().next(),
            // In some databases two tables can differ only in case.
            Some(wanted) => names()
                .find(|name| name.to_string() == wanted)
                .or_else(|| names().find(|name| name.to_string().eq_ignore_ascii_case(wanted))),
        };
        let problem = "lineage table must be the configured sink.table or one of \
                       sink.table_routes[].table";
        Ok(Self {
            field,
            table: table.ok_or(problem)?,
            limit: request.limit,
            includes_payload: request.includes_payload,
            value: checked_value(request.value)?,
            target,
        })
    }

    /// The database's name, such as `Oracle`.
    pub fn product(&self) -> &'static str {
        self.target.dialect().product()
    }

    /// The column that is compared as a whole, if one is.
    fn own_column(&self) -> Option<Field> {
        let own = SELECTED.iter().find(|(_, name)| *name == self.field);
        own.map(|(field, _)| *field)
    }

    pub fn statement(&self) -> String {
        let (comparison, _) = self.target.dialect().equals_text(&self.value, None);
        self.statement_with(&comparison)
    }

    fn statement_with(&self, comparison: &str) -> String {
        let dialect = self.target.dialect();
        let sought = match self.own_column() {
            Some(field) => self.selected(field),
            None => dialect.json_text(&self.column(Field::MissionMetadata), &[self.field]),
        };
        let selected = &SELECTED[..SELECTED.len() - usize::from(!self.includes_payload)];
        let select = |(field, name): &(Field, &str)| format!("{} as {name}", self.selected(*field));
        let table = if dialect.quotes_lineage_names() {
            dialect.table_name(self.table)
        } else {
            self.table.to_string()
        };
        let order = [Field::ReceivedAt, Field::StreamSequence].map(|field| self.column(field));
        format!(
            "select {} from {table} where {sought} {comparison} {}",
            join(selected, ", ", select),
            dialect.first_rows(&order, self.limit)
        )
    }

    fn name_of(&self, field: Field) -> &Identifier {
        self.target.tables().columns.name_of(field)
    }

    fn column(&self, field: Field) -> String {
        let dialect = self.target.dialect();
        if dialect.quotes_lineage_names() {
            dialect.quote(self.name_of(field))
        } else {
            self.name_of(field).to_string()
        }
    }

    /// The column as the query selects or compares it.
    fn selected(&self, field: Field) -> String {
        let dialect = self.target.dialect();
        if dialect.quotes_lineage_names() {
            dialect.selected(self.name_of(field), field.kind())
        } else {
            self.column(field)
        }
    }

    /// One object for each event, in the order of their arrival.
    pub async fn run(&self, database: &dyn Database) -> Result<Vec<Json>, DbError> {
        let mut connection = database.connect().await?;
        let rows = self.rows(&mut *connection).await;
        connection.close().await;
        Ok(rows?.iter().map(|row| self.record(row)).collect())
    }

    async fn rows(&self, connection: &mut dyn Connection) -> Result<Vec<Vec<Value>>, DbError> {
        let name = self.table;
        let missing = format!("the table {name} does not exist, or this account cannot see it");
        let found = connection.describe(name).await?;
        let found = found.ok_or_else(|| DbError::misconfigured(missing))?;
        let column = self
            .own_column()
            .and_then(|field| found.column(self.name_of(field)));
        let (comparison, value) = self.target.dialect().equals_text(&self.value, column);
        let statement = self.statement_with(&comparison);
        connection.rows(&statement, &[value.into()]).await
    }

    fn record(&self, row: &[Value]) -> Json {
        let mut record = Json::Object(Default::default());
        for ((field, name), value) in SELECTED.iter().zip(row) {
            let text = value.to_text();
            let parsed = || text.as_ref().map(|text| Json::parse(text.as_bytes()));
            record = match (field, value.as_i64()) {
                (Field::MissionMetadata, _) => {
                    let metadata = parsed().and_then(Result::ok).unwrap_or_default();
                    let members = metadata.as_object().into_iter().flatten();
                    let mut keys: Vec<_> = members.map(|(key, _)| key.as_str()).collect();
                    keys.sort_unstable();
                    record
                        .with("mission_metadata_keys", Json::array(keys))
                        .with("payload_included", self.includes_payload)
                }
                (Field::Payload, _) => {
                    let unparsed =
                        |_| Json::object([("_nats_sinks_unparsed_payload", true.into())]);
                    record.with(name, parsed().map(|it| it.unwrap_or_else(unparsed)))
                }
                (_, Some(number)) => record.with(name, number),
                (_, None) => record.with(name, text),
            };
        }
        record
    }
}
