//! The columns of a load, as its flags leave out, rename, convert, trim and mask them.

use nats_sink_model::json::{Json, Style};
use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_storage::table::fields::{FieldType, Misfit, Value};
use nats_sink_storage::table::{Cell, Column, Identifier, Role};
use tracing::warn;

use super::Ingest;
use super::mask::{ColumnMask, Mask};
use super::overrides::ColumnOverride;
use super::part::Part;

const INSIDE_THE_PAYLOAD: &str = "For a value inside the payload, use `nats-sink run` with fields \
                                  or a transform";

#[derive(Clone)]
pub(super) struct LoadColumn {
    /// `None` for one that only `--columns` names, which is always null.
    pub part: Option<Part>,
    pub column: Column,
    /// The type that its value is converted to before any mask, if that is not the part's own.
    cast: Option<FieldType>,
    trims: bool,
    pub mask: Option<Mask>,
}

impl LoadColumn {
    /// The columns of these parts, after the flags.
    pub fn all(parts: &[Part], ingest: &Ingest) -> Result<Vec<Self>, Reason> {
        let plain = |part: &Part| Self {
            part: Some(*part),
            column: part.column(),
            cast: None,
            // No other part is a text that can have white space around it.
            trims: ingest.trims_whitespace && *part == Part::Data,
            mask: None,
        };
        let mut columns: Vec<_> = parts.iter().map(plain).collect();
        for change in &ingest.overrides.0 {
            apply_override(&mut columns, change, ingest.streaming.is_some())?;
        }
        let excluded = &ingest.excluded_columns;
        for name in excluded {
            if !columns.iter().any(|it| it.answers_to(name)) {
                return Err(unknown("--sql-exclude-columns", name, &columns));
            }
        }
        columns.retain(|it| !excluded.iter().any(|name| it.answers_to(name)));
        if columns.iter().all(|it| it.part.is_none()) {
            return Err("--sql-exclude-columns leaves no column".into());
        }
        for (at, LoadColumn { column, .. }) in columns.iter().enumerate() {
            let mut earlier = columns[..at].iter();
            if earlier.any(|it| it.column.name.same_column(&column.name)) {
                return Err(format!("--columns gives two columns the name {}", column.name).into());
            }
        }
        for mask in &ingest.masks {
            apply_mask(&mut columns, mask)?;
        }
        Ok(columns)
    }

    /// By its name in the table, or the one that it had before.
    pub fn answers_to(&self, name: &str) -> bool {
        let name = name.trim();
        self.column.name.is(name) || self.part.is_some_and(|part| part.is_named(name))
    }

    /// Whether it holds its part as that is.
    pub fn is_intact(&self) -> bool {
        self.cast.is_none() && !self.trims && self.mask.is_none()
    }

    /// The cell of a column that is not intact, from the JSON that its part would have held.
    pub fn changed(&self, json: String, record: &Record) -> Result<Cell<'static>, Rejection> {
        self.convert(json, record).map_err(|problem| {
            // What follows the semicolon is advice about a config's fields.
            let problem = problem.split(';').next().unwrap_or_default();
            let reason = format!("the value for the column {} {problem}", self.column.name);
            Rejection::new(ErrorType::Validation, reason)
        })
    }

    fn convert(&self, json: String, record: &Record) -> Result<Cell<'static>, Misfit> {
        let string = json.starts_with('"').then(|| Json::parse(json.as_bytes()));
        let string = string.and_then(Result::ok);
        let trim = |text| if self.trims { str::trim(text) } else { text };
        let string = string.as_ref().and_then(Json::as_str).map(trim);
        let text = string.unwrap_or(&json);
        let value = match self.cast {
            None if self.mask.is_none() => {
                return Ok(match string {
                    Some(text) => Cell::json_in(Style::AS_WRITTEN, text, json.len()),
                    None => Cell::JsonText(json.clone().into()),
                });
            }
            Some(FieldType::Bytes) => Value::Bytes(record.payload().bytes().to_vec()),
            _ if json == "null" => Value::Null,
            None | Some(FieldType::Text) => text.into(),
            Some(kind) => kind.read_text(text.trim())?,
        };
        let Some(mask) = &self.mask else {
            return Ok(value.into());
        };
        let masked = value.to_text().map(|text| mask.apply(&text));
        Ok(masked.unwrap_or(Ok(Value::Null))?.into())
    }
}

fn unknown(flag: &str, name: &str, columns: &[LoadColumn]) -> Reason {
    let filled = columns.iter().filter(|it| it.part.is_some());
    let known: Vec<_> = filled.map(|it| it.column.name.as_str()).collect();
    Reason::new(format_args!(
        "{flag}: \"{name}\" is not one of {}. {INSIDE_THE_PAYLOAD}",
        known.join(", ")
    ))
}

fn apply_override(
    columns: &mut Vec<LoadColumn>,
    change: &ColumnOverride,
    is_streaming: bool,
) -> Result<(), Reason> {
    let (name, source) = (Identifier::new(&change.name), &change.source);
    let is_source = |it: &&mut LoadColumn| it.part.is_some_and(|part| part.is_named(source));
    let Some(found) = columns.iter_mut().find(is_source) else {
        if is_streaming {
            warn!("--columns: a load has no column {source} to change. {INSIDE_THE_PAYLOAD}");
            return Ok(());
        }
        warn!("--columns: {name} will be NULL in every row. {INSIDE_THE_PAYLOAD}");
        let kind = change.kind.unwrap_or(FieldType::Text);
        let column = Column {
            max_chars: change.max_chars,
            ..Column::new(name, kind, Role::Field)
        };
        let is_load_time = |it: &LoadColumn| it.part == Some(Part::LoadedAt);
        let place = columns.iter().position(is_load_time);
        let empty = LoadColumn {
            part: None,
            column,
            cast: None,
            trims: false,
            mask: None,
        };
        columns.insert(place.unwrap_or(columns.len()), empty);
        return Ok(());
    };
    found.column.name = name;
    let own = found.column.kind;
    let Some(kind) = change.kind.filter(|kind| *kind != own) else {
        return Ok(());
    };
    if found.part != Some(Part::Data) && (own, kind) != (FieldType::Json, FieldType::Text) {
        return Err(format!("--columns: {source} holds {own}, which cannot become {kind}").into());
    }
    found.cast = Some(kind);
    found.column.max_chars = change.max_chars;
    (found.column.kind, found.column.role) = (kind, Role::Field);
    Ok(())
}

fn apply_mask(columns: &mut [LoadColumn], wanted: &ColumnMask) -> Result<(), Reason> {
    let ColumnMask { column: name, mask } = wanted;
    // A mask on an empty column would leave the payload's value of that name in clear.
    let is_meant = |it: &LoadColumn| it.part.is_some() && it.column.name.is(name);
    let Some(position) = columns.iter().position(is_meant) else {
        return Err(unknown("--mask", name, columns));
    };
    let found = &mut columns[position];
    let problem = match found.part {
        _ if found.mask.is_some() => "has two masks",
        Some(Part::Nats | Part::Envelope) if !mask.takes_any_text() => {
            "holds a JSON object, and that algorithm needs a number or a date"
        }
        Some(Part::Data | Part::Nats | Part::Envelope) => {
            found.mask = Some(mask.clone());
            found.column.max_chars = None;
            (found.column.kind, found.column.role) = (mask.kind(), Role::Field);
            return Ok(());
        }
        _ => "cannot be hidden, because its value follows from those of other columns",
    };
    Err(format!("--mask: the column {name} {problem}").into())
}
