//! The values of the fields in some records, with the columns that `"auto"` adds for them.

use std::collections::HashMap;

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_storage::changes::{MAX_ROW_BYTES, RowChanges, check_size};
use nats_sink_storage::table::fields::{
    AutoColumn, FieldName, FieldType, Fields, Outlook, Stray, Value, first_type, forms_of,
};
use nats_sink_storage::table::{Column, Identifier};

use super::config::ArchiveConfig;
use super::schema::ArchiveColumn;
use super::sorter::Row;

/// What one record gives.
pub(super) struct MessageRows {
    pub rows: Result<RowChanges, Rejection>,
    /// For each value that gets no column, its key and the cause.
    pub ignored: Vec<(String, &'static str)>,
}

pub(super) struct BatchRows {
    /// One for each value of a row.
    pub columns: Vec<Column>,
    /// The last of those, which the archive has not had before.
    pub added: Vec<ArchiveColumn>,
    /// For the first of the records: one at least, and as many as fit the memory for rows.
    pub messages: Vec<MessageRows>,
}

impl BatchRows {
    /// `known` are the archive's columns so far, those of the config included.
    pub fn read(config: &ArchiveConfig, known: &[ArchiveColumn], records: &[&Record]) -> Self {
        let most = config.fields.auto().map_or(0, |it| it.max_columns.usize());
        let mut new_keys = NewKeys {
            room: most.saturating_sub(known.len()),
            ..NewKeys::default()
        };
        let mut fields = fields_for(config, known);
        let mut messages = read_all(config, &fields, records, &mut new_keys);
        let added = std::mem::take(&mut new_keys).into_columns();
        if !added.is_empty() {
            let records = &records[..std::mem::take(&mut messages).len()];
            fields = fields_for(config, &[known, &added].concat());
            messages = read_all(config, &fields, records, &mut new_keys);
        }
        let columns = fields.iter();
        let columns = columns.map(|it| it.column(Identifier::new(it.name.as_str())));
        let mut batch = Self {
            columns: columns.collect(),
            added,
            messages,
        };
        batch.drop_unused_columns();
        if batch.columns.is_empty() && config.event_names().next().is_none() {
            for message in &mut batch.messages {
                if message.rows.as_ref().is_ok_and(|rows| !rows.is_empty()) {
                    let problem = "no key of the payload gives a column, and the archive has none";
                    message.rows = Err(invalid(problem.into()));
                }
            }
        }
        batch
    }

    /// A rejected message must not fix the type of a column.
    fn drop_unused_columns(&mut self) {
        for column in std::mem::take(&mut self.added) {
            let is_it = |it: &Column| it.name.as_str() == column.name;
            let Some(at) = self.columns.iter().position(is_it) else {
                continue;
            };
            let mut rows = self.messages.iter().flat_map(|it| it.rows.iter().flatten());
            if rows.any(|row| !matches!(row.values[at], Value::Absent | Value::Null)) {
                self.added.push(column);
                continue;
            }
            self.columns.remove(at);
            for message in &mut self.messages {
                for row in message.rows.iter_mut().flatten() {
                    row.values.remove(at);
                }
            }
        }
    }
}

/// The listed fields, and with `"auto"` one for each other column that it may fill.
pub(super) fn fields_for(config: &ArchiveConfig, columns: &[ArchiveColumn]) -> Fields {
    let taken = config.taken_names();
    let taken = Vec::from_iter(taken.iter().map(String::as_str));
    let offered = columns.iter().filter_map(|column| {
        let name = FieldName::new(&column.name).ok()?;
        (!taken.iter().any(|taken| name.is(taken))).then_some(AutoColumn {
            name,
            declared: column.r#type,
            takes_empty_text: true,
        })
    });
    // As elastic, they refuse "007" for a number, and hand over the numbers that do not fit.
    let fields = config
        .fields
        .with_columns(&Vec::from_iter(offered), &taken, true);
    fields.expect("only the parts of a key can be refused, and an archive has none")
}

fn read_all(
    config: &ArchiveConfig,
    fields: &Fields,
    records: &[&Record],
    new_keys: &mut NewKeys,
) -> Vec<MessageRows> {
    let (reading, has_payload) = (config.reading(), config.keeps("payload"));
    let folder_columns = config.folder_columns();
    let (mut messages, mut bytes) = (Vec::new(), 0);
    for record in records {
        let mut strays = Strays::default();
        let rows = config.payload_mode.apply(record.payload()).and_then(|_| {
            let rows = reading.read_with(fields, record, &mut |row| strays.note(row))?;
            if !has_payload {
                strays.check_none_is_hidden_by(&folder_columns)?;
            } else if rows.len() > 1 {
                check_size(rows.len().saturating_mul(record.payload().len()))?;
            }
            for row in &rows {
                check_numbers(fields, &row.values)?;
                bytes += size_of::<Row>() + Value::weight_of(&row.values);
            }
            Ok(rows)
        });
        let ignored = match rows {
            Ok(_) => strays.offer_to(new_keys),
            Err(_) => Vec::new(),
        };
        messages.push(MessageRows { rows, ignored });
        if bytes >= MAX_ROW_BYTES {
            break;
        }
    }
    messages
}

fn check_numbers(fields: &Fields, values: &[Value]) -> Result<(), Rejection> {
    for (field, value) in fields.iter().zip(values).skip(fields.listed().len()) {
        let (name, declared) = (&field.name, field.r#type);
        if matches!(
            declared.kind,
            FieldType::Integer | FieldType::Decimal { .. }
        ) && matches!(value, Value::Float(_) | Value::Text(_))
        {
            return Err(invalid(format!(
                "field {name} ({declared}): the number does not fit, and an archive never widens \
                 a column. List a field of a wider type for this key, under a new name"
            )));
        }
    }
    Ok(())
}

fn invalid(reason: String) -> Rejection {
    Rejection::new(ErrorType::Validation, reason)
}

/// The keys of one message that have no column.
#[derive(Default)]
struct Strays {
    /// Each with its JSON.
    wanted: Vec<(String, String)>,
    ignored: Vec<(String, &'static str)>,
}

impl Strays {
    fn note(&mut self, row: &[Stray<'_>]) {
        if row.is_empty() {
            return;
        }
        let contested = Stray::contested_forms(row.iter().filter(|it| it.refusal().is_none()));
        for stray in row {
            let key = stray.key.to_string();
            match stray.refusal() {
                Some(cause) => self.ignored.push((key, cause)),
                None if forms_of(&key).iter().any(|form| contested.contains(form)) => {
                    self.ignored.push((key, Stray::CONTESTED));
                }
                None => self.wanted.push((key, stray.json.to_owned())),
            }
        }
    }

    /// `date` is an everyday key, and the name of a folder that the config need not mention.
    fn check_none_is_hidden_by(&self, folder_columns: &[String]) -> Result<(), Rejection> {
        let is_hidden = |name: &&String| {
            let mut keys = self.ignored.iter();
            keys.any(|(key, _)| key.eq_ignore_ascii_case(name))
        };
        folder_columns.iter().find(is_hidden).map_or(Ok(()), |name| {
            Err(invalid(format!(
                "fields \"auto\": the key {name} has the name of the archive's folders, and would \
                 be lost. List a field of another name for it, or name it in `except`"
            )))
        })
    }

    /// Returns those that get no column.
    fn offer_to(mut self, new_keys: &mut NewKeys) -> Vec<(String, &'static str)> {
        for (key, json) in self.wanted {
            if !new_keys.take(&key, &json) {
                self.ignored.push((key, Stray::NO_ROOM));
            }
        }
        self.ignored
    }
}

/// The columns that one commit adds. No type changes later, so all its values have a say.
#[derive(Default)]
struct NewKeys {
    room: usize,
    /// Each with the types that its values fit, the best first.
    keys: Vec<(String, Vec<FieldType>)>,
    /// The position in `keys` for each form of each key.
    positions: HashMap<String, usize>,
}

impl NewKeys {
    /// False if there is no room for it.
    fn take(&mut self, key: &str, json: &str) -> bool {
        let forms = forms_of(key);
        let at = match forms.iter().find_map(|form| self.positions.get(form)) {
            Some(at) => *at,
            None if self.keys.len() == self.room => return false,
            None => {
                let at = self.keys.len();
                self.positions.extend(forms.map(|form| (form, at)));
                self.keys.push((key.to_owned(), candidates(key, json)));
                at
            }
        };
        let kinds = &mut self.keys[at].1;
        // 20.0 is a whole number, but its writer will also send 20.5.
        let has_point = || !json.starts_with('"') && json.contains('.');
        let fits = |kind: &FieldType| {
            let is_whole = matches!(
                kind,
                FieldType::Integer | FieldType::Decimal { scale: 0, .. }
            );
            !(is_whole && has_point()) && kind.read_json(json).is_ok()
        };
        // A value that fits none is rejected alone.
        if kinds.len() > 1 && kinds.iter().any(fits) {
            kinds.retain(fits);
        }
        true
    }

    fn into_columns(self) -> Vec<ArchiveColumn> {
        let column = |(name, kinds): (String, Vec<FieldType>)| ArchiveColumn {
            name,
            r#type: kinds[0].into(),
        };
        self.keys.into_iter().map(column).collect()
    }
}

fn candidates(key: &str, json: &str) -> Vec<FieldType> {
    use FieldType::{Decimal, Float, Integer, Text, Timestamp};
    let precision = FieldType::MAX_PRECISION;
    let wide = |scale| Decimal { precision, scale };
    match first_type(key, json, Outlook::Fixed) {
        whole @ (Integer | Decimal { scale: 0, .. }) => vec![whole, wide(0), Float, wide(18)],
        // A decimal that suits 21.5 would refuse 21.53219 for ever.
        fraction @ (Float | Decimal { .. }) => vec![Float, wide(18), fraction],
        Timestamp => vec![Timestamp, Text],
        other => vec![other],
    }
}
