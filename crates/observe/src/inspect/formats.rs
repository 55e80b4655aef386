//! The layouts that scripts parse. They are those of nats-sinks, down to the spaces.

use std::iter;

use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::json_object;
use nats_sink_model::metrics::{Row, SNAPSHOT_SCHEMA, Snapshot};

use crate::number::number_text;

pub fn each_line(rows: &[Row], line: impl Fn(&Row) -> String) -> String {
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn table(rows: &[Row]) -> String {
    let heading = ["KIND", "METRIC", "LABELS", "VALUE", "DESCRIPTION"].map(String::from);
    let lines: Vec<_> = iter::once(heading).chain(rows.iter().map(cells)).collect();
    let [kind_width, name_width, labels_width, value_width] = [0, 1, 2, 3].map(|column| {
        let widths = lines.iter().map(|line| line[column].chars().count());
        // `format!` panics at a greater width.
        widths.max().unwrap_or_default().min(u16::MAX.into())
    });
    let align = |[kind, name, labels, value, description]: [String; 5]| {
        format!(
            "{kind:kind_width$}  {name:name_width$}  {labels:labels_width$}  \
             {value:>value_width$}  {description}"
        )
    };
    lines.into_iter().map(align).collect::<Vec<_>>().join("\n")
}

fn cells(row: &Row) -> [String; 5] {
    let pair = |(name, value)| format!("{name}={value}");
    let labels = match row.labels.iter().map(pair).collect::<Vec<_>>() {
        pairs if pairs.is_empty() => "-".to_owned(),
        pairs => pairs.join(","),
    };
    [
        row.kind.to_string(),
        row.name(),
        labels,
        number_text(row.value),
        row.description().to_owned(),
    ]
}

pub fn shell_line(row: &Row) -> String {
    let labels = row
        .labels
        .iter()
        .map(|(name, value)| format!("_{name}_{value}"));
    let words: String = iter::once(row.name()).chain(labels).collect();
    let variable = words.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    format!(
        "{}={}",
        variable.to_ascii_uppercase(),
        number_text(row.value)
    )
}

pub fn json(snapshot: &Snapshot) -> String {
    json_object! {
        "schema": SNAPSHOT_SCHEMA,
        "namespace": snapshot.namespace.as_str(),
        "generated_at_epoch_seconds": snapshot.generated_at_epoch_seconds,
        "metrics": Json::array(snapshot.rows.iter().map(row_json)),
    }
    .to_json(Style::CANONICAL_ASCII.pretty(true))
}

pub fn json_line(row: &Row) -> String {
    row_json(row).spaced()
}

/// In key order.
fn row_json(row: &Row) -> Json {
    json_object! {
        "description": row.description(),
        "kind": row.kind.as_str(),
        "labels": row.labels_json(),
        "name": row.name(),
        "stat": row.stat,
        "value": row.value,
    }
}
