//! What a file shows of the types that its fields had when it was written.

use bytes::Bytes;
use nats_sink_model::json::Json;
use nats_sink_storage::table::fields::{DeclaredType, FieldConfig, FieldType, Value};

use super::{FileKind, jsonl, parquet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::archive) enum Evidence {
    /// The file lacks the field, has only nulls in it, or is damaged.
    None,
    Same,
    /// Another type, by its name or by what its values look like.
    Other(String),
}

/// One answer for each of `fields`.
pub(in crate::archive) fn stored_types(
    kind: FileKind,
    content: Bytes,
    fields: &[FieldConfig],
) -> Vec<Evidence> {
    let mut evidence = vec![Evidence::None; fields.len()];
    let position = |name: &str| fields.iter().position(|it| it.name.is(name));
    let FileKind::Jsonl(compression) = kind else {
        for (name, stored) in parquet::column_types(content).unwrap_or_default() {
            if let Some(at) = position(&name) {
                evidence[at] = of_column(fields[at].r#type, stored);
            }
        }
        return evidence;
    };
    let rows = jsonl::decode(compression, content).into_iter().flatten();
    for (columns, _) in rows.flatten() {
        for (name, value) in columns.as_object().into_iter().flatten() {
            if let Some(at) = position(name)
                && !value.is_null()
                && !matches!(evidence[at], Evidence::Other(_))
            {
                evidence[at] = of_value(fields[at].r#type, value);
            }
        }
    }
    evidence
}

fn of_column(ours: DeclaredType, stored: DeclaredType) -> Evidence {
    // Parquet holds JSON as strings.
    let is_json = (ours.kind, stored.kind) == (FieldType::Json, FieldType::Text);
    if ours.is_list == stored.is_list && (ours.kind == stored.kind || is_json) {
        Evidence::Same
    } else {
        Evidence::Other(stored.to_string())
    }
}

fn of_value(ours: DeclaredType, stored: &Json) -> Evidence {
    match stored.as_array() {
        _ if !ours.is_list => of_item(ours.kind, stored),
        None => Evidence::Other("single values".into()),
        Some(items) => {
            let items = items.iter().filter(|item| !item.is_null());
            let mut evidence = items.map(|item| of_item(ours.kind, item));
            match evidence.find(|it| *it != Evidence::Same) {
                Some(Evidence::Other(kind)) => Evidence::Other(format!("a list of {kind}")),
                _ => Evidence::Same,
            }
        }
    }
}

/// A line has no types, but each type has its own way to spell a value.
fn of_item(ours: FieldType, stored: &Json) -> Evidence {
    let is_spelt_as_ours = |text: &str| {
        let respelt = ours.read_text(text).ok().as_ref().and_then(Value::to_text);
        respelt.as_deref() == Some(text)
    };
    let seen = match stored {
        Json::Number(number) if number.as_str().contains(['.', 'e', 'E']) => FieldType::Float,
        Json::Number(_) => FieldType::Integer,
        Json::Bool(_) => FieldType::Boolean,
        Json::String(_) => FieldType::Text,
        _ => FieldType::Json,
    };
    match (ours, stored) {
        (
            FieldType::Decimal { .. }
            | FieldType::Date
            | FieldType::Timestamp
            | FieldType::Uuid
            | FieldType::Bytes,
            Json::String(text),
        ) => {
            if is_spelt_as_ours(text) {
                Evidence::Same
            } else {
                Evidence::Other("text of another form".into())
            }
        }
        _ if ours == seen || ours == FieldType::Json => Evidence::Same,
        _ => Evidence::Other(seen.to_string()),
    }
}
