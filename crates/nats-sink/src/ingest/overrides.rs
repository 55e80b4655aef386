//! `--columns`: other names and types for the columns of a load.

use std::str::FromStr;

use nats_sink_model::record::Reason;
use nats_sink_storage::table::fields::{FieldName, FieldType};

/// Entries such as `name:type`, `name:type:source` and `name::source`, with commas between them.
#[derive(Clone, Default)]
pub struct ColumnOverrides(pub(super) Vec<ColumnOverride>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ColumnOverride {
    pub source: String,
    pub name: String,
    /// `None` keeps the type.
    pub kind: Option<FieldType>,
    pub max_chars: Option<u16>,
}

impl FromStr for ColumnOverrides {
    type Err = Reason;

    fn from_str(text: &str) -> Result<Self, Reason> {
        let mut is_in_brackets = false;
        let is_separator = |character: char| {
            is_in_brackets = character == '(' || (is_in_brackets && character != ')');
            character == ',' && !is_in_brackets
        };
        let mut overrides = Vec::<ColumnOverride>::new();
        for entry in text.split(is_separator).map(str::trim) {
            if entry.is_empty() {
                continue;
            }
            let next = read_entry(entry).map_err(|problem| format!("\"{entry}\" {problem}"))?;
            let mut earlier = overrides.iter();
            if earlier.any(|it| it.source.eq_ignore_ascii_case(&next.source)) {
                return Err(format!("names the column {} twice", next.source).into());
            }
            overrides.push(next);
        }
        Ok(Self(overrides))
    }
}

fn read_entry(entry: &str) -> Result<ColumnOverride, String> {
    let parts: Vec<_> = entry.split(':').map(str::trim).collect();
    let (name, type_name, source) = match parts[..] {
        [name, type_name] if !type_name.is_empty() => (name, type_name, name),
        ["", type_name, source] => (source, type_name, source),
        [name, type_name, source] if !source.is_empty() => (name, type_name, source),
        _ => return Err("must be name:type, name:type:source or name::source".into()),
    };
    FieldName::new(name).map_err(|problem| format!("has a name that {problem}"))?;
    let (kind, max_chars) = match type_name {
        "" => (None, None),
        _ => read_type(&type_name.to_lowercase()).map(|(kind, width)| (Some(kind), width))?,
    };
    Ok(ColumnOverride {
        source: source.to_owned(),
        name: name.to_owned(),
        kind,
        max_chars,
    })
}

/// With the width of a text. Integers and floats of every size get 64 bits.
fn read_type(text: &str) -> Result<(FieldType, Option<u16>), String> {
    let (base, sizes) = match text.strip_suffix(')').and_then(|it| it.split_once('(')) {
        Some((base, sizes)) => (base.trim(), Some(sizes.trim())),
        None => (text, None),
    };
    let kind = match base {
        "boolean" | "bool" => FieldType::Boolean,
        "tinyint" | "smallint" | "int" | "integer" | "bigint" | "long" | "int8" | "int16"
        | "int32" | "int64" => FieldType::Integer,
        "float" | "real" | "double" | "float4" | "float8" | "float32" | "float64" => {
            FieldType::Float
        }
        "decimal" | "numeric" => decimal(sizes.unwrap_or("38,9"))?,
        "string" | "text" | "varchar" => {
            let width = sizes.map(|it| it.parse::<u32>().ok().filter(|width| *width > 0));
            let width = width.map(|it| it.ok_or("must have a length above 0"));
            let max_chars = width.transpose()?.and_then(|it| it.try_into().ok());
            return Ok((FieldType::Text, max_chars));
        }
        "binary" | "bytes" | "blob" => FieldType::Bytes,
        "date" => FieldType::Date,
        "timestamp" | "timestamptz" | "datetime" => FieldType::Timestamp,
        "json" | "jsonb" => FieldType::Json,
        "uuid" => FieldType::Uuid,
        _ => {
            let known = "bigint, double, decimal(p,s), text, varchar(n), boolean, date, timestamp, \
                         json, uuid or binary";
            return Err(format!("has a type that is not supported; use {known}"));
        }
    };
    Ok((kind, None))
}

fn decimal(sizes: &str) -> Result<FieldType, &'static str> {
    let (precision, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
    let kind = format!("decimal({precision},{scale})").parse::<FieldType>();
    kind.or(Err(
        "must have a precision from 1 to 38, and a scale that is no larger",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_brackets_separate_no_entries() {
        let text = "a:DECIMAL(10, 2), b : varchar(9) : c,d::e,";
        let ColumnOverrides(found) = text.parse().unwrap();
        let (precision, scale) = (10, 2);
        let parts = found.iter();
        let parts = parts.map(|it| (&*it.name, it.kind, it.max_chars, &*it.source));
        assert_eq!(
            Vec::from_iter(parts),
            [
                (
                    "a",
                    Some(FieldType::Decimal { precision, scale }),
                    None,
                    "a"
                ),
                ("b", Some(FieldType::Text), Some(9), "c"),
                ("d", None, None, "e"),
            ]
        );
        for wrong in ["a", "a:", ":int", "a:time", "a:decimal(39)", "a:int,b::A"] {
            assert!(wrong.parse::<ColumnOverrides>().is_err(), "{wrong}");
        }
    }
}
