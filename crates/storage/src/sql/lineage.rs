//! Finds the stored events that have one value in their mission metadata, id or subject.

use nats_sink_model::config::setting::trim;
use nats_sink_model::json::Json;

use super::{Columns, Connection, Database, DbError, Description, Field, SqlTarget, join, locate};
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
#[derive(Clone)]
pub struct Lineage<'a> {
    pub field: &'static str,
    pub table: &'a TableName,
    pub limit: i64,
    pub includes_payload: bool,
    value: String,
    columns: &'a Columns,
    target: &'a dyn SqlTarget,
    /// The table's real name and its columns, once the database has been asked.
    found: Option<(TableName, Description)>,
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
        let tables = || target.tables().all().iter();
        let table = match request.table {
            None => tables().next(),
            // In some databases two tables can differ only in case.
            Some(wanted) => tables()
                .find(|it| it.name.to_string() == wanted)
                .or_else(|| tables().find(|it| it.name.to_string().eq_ignore_ascii_case(wanted))),
        };
        let problem = "lineage table must be the configured sink.table or one of \
                       sink.table_routes[].table";
        let table = table.ok_or(problem)?;
        let lineage = Self {
            field,
            table: &table.name,
            columns: &table.columns,
            limit: request.limit,
            includes_payload: request.includes_payload,
            found: None,
            value: checked_value(request.value)?,
            target,
        };
        let sought = lineage.own_column().unwrap_or(Field::MissionMetadata);
        let payload = request.includes_payload.then_some(Field::Payload);
        let mut needed = [sought].into_iter().chain(payload);
        match needed.find(|field| !table.columns.has(*field)) {
            Some(field) => Err(format!(
                "this lineage query needs the column {}, which sink.event_columns leaves out",
                field.setting()
            )),
            None => Ok(lineage),
        }
    }

    /// Those of [`SELECTED`] that the request asks for.
    fn reported(&self) -> &'static [(Field, &'static str)] {
        &SELECTED[..SELECTED.len() - usize::from(!self.includes_payload)]
    }

    fn has(&self, field: Field) -> bool {
        self.columns.has(field)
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
        let selected = self.reported().iter().filter(|(field, _)| self.has(*field));
        let select = |(field, name): &(Field, &str)| format!("{} as {name}", self.selected(*field));
        let table = self.found.as_ref().map_or(self.table, |(name, _)| name);
        let table = if table
            .schema
            .iter()
            .chain([&table.name])
            .any(|it| self.quotes(it))
        {
            dialect.table_name(table)
        } else {
            table.to_string()
        };
        let order = [Field::ReceivedAt, Field::StreamSequence].into_iter();
        let order = order.filter(|field| self.has(*field));
        let mut order = Vec::from_iter(order.map(|field| self.column(field)));
        if order.is_empty() {
            order.push(sought.clone());
        }
        format!(
            "select {} from {table} where {sought} {comparison} {}",
            join(selected, ", ", select),
            dialect.first_rows(&order, self.limit)
        )
    }

    fn name_of(&self, field: Field) -> &Identifier {
        let name = self.columns.name_of(field);
        name.expect("the query has only columns that the table has")
    }

    fn real_name(&self, field: Field) -> Identifier {
        let (name, found) = (self.name_of(field), self.found.as_ref());
        found.map_or_else(|| name.clone(), |(_, found)| found.real_name(name))
    }

    /// The query of nats-sinks has no quotes, but then it takes only names that need none.
    fn quotes(&self, name: &Identifier) -> bool {
        let is_plain = |it: char| matches!(it, 'A'..='Z' | '0'..='9' | '_' | '$' | '#');
        let name = name.as_str();
        self.target.dialect().quotes_lineage_names()
            || !name.starts_with(|it: char| it.is_ascii_uppercase())
            || !name.chars().all(is_plain)
    }

    fn column(&self, field: Field) -> String {
        let name = self.real_name(field);
        if self.quotes(&name) {
            self.target.dialect().quote(&name)
        } else {
            name.to_string()
        }
    }

    /// The column as the query selects or compares it.
    fn selected(&self, field: Field) -> String {
        let name = self.real_name(field);
        if self.quotes(&name) {
            self.target.dialect().selected(&name, field.kind())
        } else {
            name.to_string()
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
        let found = locate(connection, name).await?;
        let (name, found) = found.ok_or_else(|| DbError::misconfigured(missing))?;
        let column = self
            .own_column()
            .and_then(|field| found.column(self.name_of(field)));
        let (comparison, value) = self.target.dialect().equals_text(&self.value, column);
        let mut located = self.clone();
        located.found = Some((name, found));
        let statement = located.statement_with(&comparison);
        connection.rows(&statement, &[value.into()]).await
    }

    fn record(&self, row: &[Value]) -> Json {
        let mut record = Json::Object(Default::default());
        let mut values = row.iter();
        for (field, name) in self.reported() {
            let value = self.has(*field).then(|| values.next()).flatten();
            let value = value.unwrap_or(&Value::Null);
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
