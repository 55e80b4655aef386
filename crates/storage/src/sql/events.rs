//! The event table of nats-sinks, or the columns of it that a config keeps, with a column more for each typed field.

use std::sync::Arc;

use nats_sink_model::config::setting::trim;
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};
use nats_sink_model::record::{ErrorType, PayloadFormat, Record, Rejection, Timestamp};

use super::{EventTable, Field, FieldPath, KeySource, Missing, Tables, WriteMode};
use crate::changes::{self, ChangeFormat, RowChange, RowChanges};
use crate::document::Storage;
use crate::table::fields::{FieldType, JsonPath, Scanner, Step, Unreadable, Value};
use crate::table::{
    Cell, Change, Column, Deletes, Identifier, KeyRule, OnConflict, Projection, Role, RowWriter,
    Table,
};

/// The [`Projection`] that a sink's config describes.
pub struct Events {
    config: Tables,
    tables: Vec<Arc<Table>>,
    /// For each table, what finds its `idempotency.payload_field`.
    key_scanners: Vec<Scanner>,
    /// For each table, the text of its `storage` member.
    storage: Vec<String>,
}

impl Events {
    /// `shared_keys` is the rule for a key that is a message id or a `payload_field`.
    pub fn new(config: &Tables, shared_keys: KeyRule) -> Self {
        let table = |settings| Arc::new(table(config, settings, shared_keys));
        let tables: Vec<_> = config.all().iter().map(table).collect();
        let pairs = config.all().iter().zip(&tables);
        let storage = pairs.map(|(it, table)| storage(config.mode, &it.key_source, table));
        Self {
            config: config.clone(),
            storage: storage.collect(),
            tables,
            key_scanners: config.all().iter().map(key_scanner).collect(),
        }
    }

    fn message_id<'a>(&self, record: &'a Record, table: usize) -> Result<Cell<'a>, Rejection> {
        let id = record.message_id();
        let problem = match &self.config.all()[table].key_source {
            KeySource::MessageId if id.is_none() => {
                "idempotency.strategy is message_id, but the message has no Nats-Msg-Id".into()
            }
            KeySource::PayloadField(path) => match key_in(record, &self.key_scanners[table]) {
                Ok(Some(key)) => return Ok(Cell::Text(key.into())),
                Ok(None) => no_key_at(path),
                Err(why) => format!("idempotency.payload_field {path} cannot be read: {why}"),
            },
            _ => return Ok(id.into()),
        };
        Err(Rejection::new(ErrorType::Validation, problem))
    }
}

fn no_key_at(path: &FieldPath) -> String {
    format!("the payload has no text, number or boolean at {path}, the idempotency.payload_field")
}

fn key_scanner(table: &EventTable) -> Scanner {
    let mut scanner = Scanner::default();
    if let KeySource::PayloadField(path) = &table.key_source {
        let steps = path.split('.').map(|key| Step::Key(key.to_owned()));
        scanner.add(&JsonPath(steps.collect()), 0);
    }
    scanner
}

fn key_in(record: &Record, scanner: &Scanner) -> Result<Option<String>, Unreadable> {
    // A key has no `in_clear`, so it must not use the plaintext that is kept for fields.
    if record.is_sealed() {
        return Err(Unreadable::Encrypted);
    }
    let mut found = [None];
    scanner.scan(record, &mut found)?;
    Ok(found[0].and_then(spell_key))
}

/// Spelt as Python does, so that it matches the keys that nats-sinks has stored.
fn spell_key(json: &str) -> Option<String> {
    match Json::parse(json.as_bytes()).ok()? {
        Json::String(text) => Some(trim(&text).to_owned()).filter(|key| !key.is_empty()),
        Json::Number(number) => Some(number.canonical().to_string()),
        Json::Bool(truth) => Some(if truth { "True" } else { "False" }.into()),
        _ => None,
    }
}

fn event_column((field, name): (Field, &Identifier)) -> Column {
    let (not_null, max_chars) = match field {
        Field::StreamName => (true, Some(255)),
        Field::MessageId => (false, Some(512)),
        Field::Subject
        | Field::StreamSequence
        | Field::ReceivedAt
        | Field::StoredAt
        | Field::RowIndex => (true, None),
        _ => (false, None),
    };
    let role = match field {
        Field::StreamName => Role::Stream,
        Field::StreamSequence => Role::Sequence,
        Field::JetStreamTimestamp => Role::StreamTime,
        Field::Payload => Role::Payload,
        Field::MessageCreatedAt | Field::ReceivedAt | Field::StoredAt | Field::Metadata => {
            Role::Bookkeeping
        }
        _ => Role::Message,
    };
    Column {
        not_null,
        max_chars,
        ..Column::new(name.clone(), field.kind(), role)
    }
}

fn table(config: &Tables, settings: &EventTable, shared_keys: KeyRule) -> Table {
    let mut columns: Vec<_> = settings.columns.iter().map(event_column).collect();
    let typed = settings.fields.iter().zip(settings.columns.typed());
    columns.extend(typed.enumerate().map(|(at, (field, name))| Column {
        is_auto: at >= settings.fields.listed().len(),
        may_widen: settings.fields.is_elastic(at),
        ..field.column(name.clone())
    }));
    let only_appends = settings.reading.only_appends;
    let mark = |name: &Identifier| {
        if only_appends {
            Column::new(name.clone(), FieldType::Boolean, Role::Deletion)
        } else {
            Column::new(name.clone(), FieldType::Timestamp, Role::Field)
        }
    };
    columns.extend(settings.columns.deleted().map(mark));
    let table = with_changes(Table::new(settings.name.clone(), columns), settings);
    let stamp = table.stamp();
    let position = |field| settings.columns.position(settings.columns.name_of(field)?);
    let sequence = position(Field::StreamSequence);
    let positions = |names: &[Identifier]| -> Vec<usize> {
        let position = |name| settings.columns.position(name);
        names.iter().filter_map(position).collect()
    };
    let mut key = positions(&settings.key_columns);
    if key.is_empty()
        && let Some((stream, sequence)) = position(Field::StreamName).zip(sequence)
    {
        key = vec![stream, sequence];
        key.extend(position(Field::RowIndex));
    }
    let key_rule = match settings.key_source {
        KeySource::Fields => KeyRule::NewestWins,
        _ if key.is_empty() || sequence.is_some_and(|at| key.contains(&at)) => KeyRule::Position,
        // nats-sinks makes no such table.
        _ if stamp.is_none() => KeyRule::NewestWins,
        _ => shared_keys,
    };
    let is_in_stamp = |at: &usize| stamp.is_some_and(|stamp| stamp.positions().contains(at));
    let chosen = settings.update_columns.as_deref().map(positions);
    let is_updated = |at: &usize| match &chosen {
        _ if key.contains(at) => false,
        None => true,
        Some(chosen) if chosen.is_empty() => false,
        // The stamp says which message is the newest so far.
        Some(_) if key_rule != KeyRule::Position && is_in_stamp(at) => true,
        Some(chosen) => chosen.contains(at),
    };
    let updated: Vec<_> = (0..table.columns.len()).filter(is_updated).collect();
    Table {
        key_rule,
        on_conflict: match config.mode {
            _ if key.is_empty() => OnConflict::Refuse,
            _ if only_appends && key_rule == KeyRule::Position => OnConflict::Keep,
            WriteMode::Upsert if !updated.is_empty() => OnConflict::Update(updated),
            WriteMode::Upsert | WriteMode::InsertIgnore => OnConflict::Keep,
            WriteMode::Insert | WriteMode::Append => OnConflict::Refuse,
        },
        key,
        inserted_at: settings.inserted_at.clone(),
        ..table
    }
}

fn with_changes(table: Table, settings: &EventTable) -> Table {
    let changes = settings.reading.changes;
    let mirrors_stream = changes == ChangeFormat::Kv;
    if settings.reading.only_appends {
        // A delete is a row like any other there.
        return Table {
            mirrors_stream,
            ..table
        };
    }
    Table {
        deletes: match settings.columns.deleted() {
            _ if changes == ChangeFormat::None => Deletes::Never,
            Some(_) => Deletes::Mark(table.columns.len() - 1),
            None => Deletes::Remove,
        },
        truncates: changes == ChangeFormat::Debezium,
        // Debezium leaves out a large value that has not changed.
        keeps_missing: settings.missing == Missing::Keep || changes == ChangeFormat::Debezium,
        mirrors_stream,
        ..table
    }
}

fn storage(mode: WriteMode, key: &KeySource, table: &Table) -> String {
    let storage = Storage {
        duplicate_policy: match table.on_conflict {
            _ if table.key.is_empty() => "skip_existing",
            OnConflict::Update(_) => "overwrite",
            OnConflict::Keep => "skip_existing",
            OnConflict::Refuse => "fail",
        },
        key_strategy: match key {
            KeySource::StreamSequence => "stream_sequence",
            KeySource::MessageId => "message_id",
            KeySource::PayloadField(_) => "payload_field",
            KeySource::Fields => "upsert_key",
        },
        mode: mode.as_str(),
        payload_exact: None,
    };
    storage.to_json(Style::CANONICAL_ASCII)
}

/// `storage` and `original` go into the custody block. The table of nats-sinks has no column for
/// them, and any other place in this one is under `metadata_hash`.
fn metadata(record: &Record, now: Timestamp, storage: &str) -> Cell<'static> {
    const USUAL_BYTES: usize = 2048;
    let original = record.stored_original();
    if record.custody.is_none() && original.is_none() {
        return json(record.metadata(now).with_custody(), USUAL_BYTES);
    }
    let mut text = String::with_capacity(2 * USUAL_BYTES);
    text.push_str(r#"{"custody":"#);
    JsonWriter::new(&mut text, Style::CANONICAL_ASCII).object(|block| {
        if let Some(Json::Object(custody)) = &record.custody {
            for (key, value) in custody {
                block.field(key, value);
            }
            block.key("storage").publisher_json(storage);
        }
        if let Some(original) = original {
            block.field("original", original);
        }
    });
    let opening_brace = text.len();
    record
        .metadata(now)
        .write_json(&mut JsonWriter::new(&mut text, Style::CANONICAL_ASCII));
    text.replace_range(opening_brace..=opening_brace, ",");
    Cell::JsonText(text.into())
}

fn json(value: impl WriteJson, usual_bytes: usize) -> Cell<'static> {
    Cell::json_in(Style::CANONICAL_ASCII, value, usual_bytes)
}

/// Null for a time that 64 bits cannot hold. The metadata document still has it.
fn nanos(time: Timestamp) -> Cell<'static> {
    i64::try_from(time.epoch_nanos()).ok().into()
}

impl Projection for Events {
    fn tables(&self) -> &[Arc<Table>] {
        &self.tables
    }

    fn table_of(&self, record: &Record) -> usize {
        self.config.position_for(&record.subject)
    }

    fn project(
        &self,
        record: &Record,
        now: Timestamp,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        let Some(table) = self.config.route_for(&record.subject) else {
            return self.without_table(record);
        };
        let settings = &self.config.all()[table];
        let changes = settings
            .reading
            .read_with(&settings.fields, record, &mut |it| out.strays(it));
        self.write(record, now, table, changes, out)
    }

    /// A payload that fields cannot read may have been stored before they were added, or by 0.1.0.
    fn project_for_lookup(&self, record: &Record, out: &mut dyn RowWriter) {
        let Some(table) = self.config.route_for(&record.subject) else {
            return;
        };
        let settings = &self.config.all()[table];
        let is_readable = record.payload().format() == PayloadFormat::Json && !record.is_sealed();
        if is_readable || !settings.reading.is_plain() {
            return;
        }
        let values = settings.fields.extract_leniently(record).into_iter();
        let put = RowChange {
            change: Change::Put,
            values: values.map(Value::from).collect(),
        };
        let changes = Ok(RowChanges::from([put]));
        drop(self.write(record, Timestamp::now(), table, changes, out));
    }

    fn multiplies(&self) -> bool {
        self.config.all().iter().any(|it| it.reading.rows.is_some())
    }

    fn is_removal(&self, record: &Record) -> bool {
        let settings = &self.config.all()[self.table_of(record)];
        settings.reading.is_removal(record)
    }
}

/// The cells of a row that come after those of the event columns.
fn rest_of<'a>(
    settings: &EventTable,
    change: Change,
    typed: Vec<Value>,
) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    let flag = (settings.reading.only_appends).then_some(Cell::Boolean(change == Change::Delete));
    let mark = settings.columns.deleted();
    let mark = mark.map(|_| flag.unwrap_or(Cell::Absent));
    typed.into_iter().map(Cell::from).chain(mark)
}

/// A delete that is stored as a row says which message it is.
fn of_removal<'a>(settings: &EventTable, record: &'a Record, field: Field) -> Cell<'a> {
    let origin = &record.origin;
    match field {
        _ if !settings.reading.only_appends => Cell::Absent,
        Field::StreamName => Cell::from(&*origin.stream),
        Field::StreamSequence => i64::try_from(origin.stream_sequence).ok().into(),
        Field::JetStreamTimestamp => nanos(origin.timestamp()),
        Field::Subject => record.subject.as_str().into(),
        _ => Cell::Absent,
    }
}

impl Events {
    fn without_table(&self, record: &Record) -> Result<(), Rejection> {
        let mut tables = self.config.all().iter();
        if tables.any(|it| it.reading.is_notice(record)) {
            return Ok(());
        }
        let problem = "its subject matches none of table_routes, and the sink names no table";
        Err(Rejection::new(ErrorType::Validation, problem))
    }

    /// A fault in the payload or the id comes before one in `changes`.
    fn write(
        &self,
        record: &Record,
        now: Timestamp,
        table: usize,
        changes: Result<RowChanges, Rejection>,
        out: &mut dyn RowWriter,
    ) -> Result<(), Rejection> {
        let settings = &self.config.all()[table];
        let is_put = |it: &RowChange| it.change == Change::Put;
        if let Ok(removals) = &changes
            && !removals.iter().any(is_put)
        {
            for RowChange { change, values } in changes? {
                let fields = settings.columns.iter();
                let events = fields.map(|(field, _)| of_removal(settings, record, field));
                let rest = rest_of(settings, change, values);
                out.row(table, change, &mut events.chain(rest));
            }
            return Ok(());
        }
        let events = self.event_cells(record, now, table)?;
        let mut changes = changes?;
        if changes.len() == 1 {
            let rest = rest_of(settings, Change::Put, changes.remove(0).values);
            out.row(table, Change::Put, &mut events.chain(rest));
            return Ok(());
        }
        let events = Vec::from_iter(events.map(Value::from));
        let typed = changes.iter().map(|it| Value::weight_of(&it.values));
        changes::check_size(typed.sum::<usize>() + changes.len() * Value::weight_of(&events))?;
        for (index, RowChange { change, values }) in (0..).zip(changes) {
            let cell = |((field, _), value): ((Field, &Identifier), &Value)| match field {
                Field::RowIndex => Cell::Integer(index),
                _ => Cell::from(value.clone()),
            };
            let events = settings.columns.iter().zip(&events).map(cell);
            let rest = rest_of(settings, change, values);
            out.row(table, change, &mut events.chain(rest));
        }
        Ok(())
    }

    /// Those of the message's first row.
    fn event_cells<'a>(
        &'a self,
        record: &'a Record,
        now: Timestamp,
        table: usize,
    ) -> Result<impl Iterator<Item = Cell<'a>>, Rejection> {
        let settings = &self.config.all()[table];
        let apply = || self.config.payload_mode.apply(record.payload());
        let payload = settings
            .columns
            .has(Field::Payload)
            .then(apply)
            .transpose()?;
        let mut id = Some(self.message_id(record, table)?);
        let origin = &record.origin;
        let cell = move |(field, _)| match field {
            Field::StreamName => Cell::from(&*origin.stream),
            Field::StreamSequence => i64::try_from(origin.stream_sequence).ok().into(),
            Field::Subject => record.subject.as_str().into(),
            Field::MessageId => id.take().into(),
            Field::Priority => record.priority.as_deref().into(),
            Field::Classification => record.classification.as_deref().into(),
            Field::Labels => Value::from(record.labels.joined()).into(),
            Field::MessageCreatedAt => nanos(record.created().at),
            Field::JetStreamTimestamp => nanos(origin.timestamp()),
            Field::ReceivedAt => nanos(record.received_at),
            Field::StoredAt => nanos(now),
            Field::Payload => payload.map(|it| json(it, record.payload().len())).into(),
            Field::Headers => json(&record.headers, 128),
            Field::Metadata => metadata(record, now, &self.storage[table]),
            Field::MissionMetadata => json(&record.mission_metadata, 0),
            Field::SecurityLabels => json(&record.security_labels, 0),
            Field::RowIndex => Cell::Integer(0),
        };
        Ok(settings.columns.iter().map(cell))
    }
}
