//! The strict reader.

use std::collections::BTreeMap;

use super::{SNAPSHOT_SCHEMA, Snapshot, WORKER_ROW};
use crate::config::setting::{First, Shape};
use crate::json::{Json, Number, Object};
use crate::metrics::{Kind, Namespace, Row, STATS, Spec};
use crate::record::Reason;

pub const MAX_SNAPSHOT_BYTES: usize = 1 << 20;
const MAX_LABELLED_ROWS: usize = 1000;
const MAX_LABELS: usize = 4;
const MAX_LABEL_BYTES: usize = 64;

impl Snapshot {
    pub fn parse(text: &[u8]) -> Result<Self, Reason> {
        if text.len() > MAX_SNAPSHOT_BYTES {
            return Err("larger than 1 MiB, the limit of a snapshot".into());
        }
        let document = Json::parse(text).map_err(|error| format!("not valid JSON: {error}"))?;
        if text_at(&document, "schema") != SNAPSHOT_SCHEMA {
            return Err(Reason::new(format_args!(
                "`schema` must be \"{SNAPSHOT_SCHEMA}\"; give the file that metrics.snapshot_file names"
            )));
        }
        let namespace = Namespace::new(text_at(&document, "namespace"))
            .map_err(|allowed| format!("`namespace` {allowed}"))?;
        let time_key = "generated_at_epoch_seconds";
        let generated_at_epoch_seconds = number(document.get(time_key), time_key)?;
        let mut rows = plain_rows(&document)?;
        rows.extend(listed_rows(&document, "labeled_metrics", |_| true)?);
        // A later release may write extra metrics that this one lacks.
        let is_known = |item: &Json| Spec::named(text_at(item, "name")).is_some();
        rows.extend(listed_rows(&document, "extra_metrics", is_known)?);
        Ok(Self {
            namespace,
            generated_at_epoch_seconds,
            worker_id: worker_id(&document)?,
            rows,
        })
    }
}

/// Exporters put it in names and tags as it is.
fn worker_id(document: &Json) -> Result<Option<String>, &'static str> {
    let extra = document.get("extra_metrics").and_then(Json::as_array);
    let row = extra.and_then(|rows| rows.iter().find(|row| text_at(row, "name") == WORKER_ROW));
    let labels = row.and_then(|row| row.get("labels"));
    let id = labels.map_or("", |labels| text_at(labels, "worker_id"));
    if id.len() <= MAX_LABEL_BYTES && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        Ok((!id.is_empty()).then(|| id.to_owned()))
    } else {
        Err("`worker_id` must be at most 64 letters and digits")
    }
}

/// Empty unless the member is there and is text.
fn text_at<'a>(parent: &'a Json, key: &str) -> &'a str {
    parent.get(key).and_then(Json::as_str).unwrap_or_default()
}

fn number(value: Option<&Json>, name: &str) -> Result<f64, String> {
    let number = value.and_then(Json::as_number).map(Number::as_f64);
    let finite = number.filter(|number| number.is_finite());
    finite.ok_or_else(|| format!("`{name}` must be a finite number"))
}

fn object<'a>(value: Option<&'a Json>, name: &str) -> Result<&'a Object, String> {
    let members = value.and_then(Json::as_object);
    members.ok_or_else(|| format!("`{name}` must be an object"))
}

fn plain_rows(document: &Json) -> Result<Vec<Row>, String> {
    let section = |key| object(document.get(key), key);
    let mut rows = Vec::new();
    for (key, kind) in [("counters", Kind::Counter), ("gauges", Kind::Gauge)] {
        for (name, value) in section(key)? {
            rows.push(Row::new(kind, name, None, number(Some(value), name)?));
        }
    }
    for (name, stats) in section("observations")? {
        let stats = object(Some(stats), name)?;
        for stat in STATS {
            let mut row = Row::new(Kind::Observation, name, Some(stat), 0.0);
            if let Some(value) = stats.get(stat) {
                row.value = number(Some(value), &row.name())?;
            }
            rows.push(row);
        }
    }
    // Names are printed one to a line, so a line break in one would forge a metric.
    let mut names = rows.iter().map(|row| &row.metric);
    if let Some(name) = names.find(|name| name.contains(char::is_control)) {
        return Err(format!("the name `{name}` holds a control character"));
    }
    Ok(rows)
}

fn listed_rows(
    document: &Json,
    key: &str,
    is_wanted: fn(&Json) -> bool,
) -> Result<Vec<Row>, String> {
    let items = match document.get(key) {
        None | Some(Json::Null) => return Ok(Vec::new()),
        Some(Json::Array(items)) if items.len() <= MAX_LABELLED_ROWS => items,
        Some(_) => {
            return Err(format!(
                "`{key}` must be a list of at most {MAX_LABELLED_ROWS} rows"
            ));
        }
    };
    let read =
        |(index, item)| labelled_row(item).map_err(|fault| format!("{key}[{index}]: {fault}"));
    let wanted = items.iter().enumerate().filter(|(_, item)| is_wanted(item));
    wanted.map(read).collect()
}

fn labelled_row(item: &Json) -> Result<Row, String> {
    let spec = Spec::named(text_at(item, "name"))
        .filter(|spec| spec.kind != Kind::Observation)
        .ok_or("`name` must be a counter or gauge that `nats-sink-metrics describe` lists")?;
    if text_at(item, "kind") != spec.kind.as_str() {
        return Err(format!("`kind` must be \"{}\"", spec.kind));
    }
    let value = number(item.get("value"), "value")?;
    let mut row = Row::new(spec.kind, spec.name, None, value);
    if let Some(given) = item.get("labels") {
        row.labels = labels(object(Some(given), "labels")?)?;
    }
    Ok(row)
}

/// What passes needs no escaping in any output format.
fn labels(given: &Object) -> Result<BTreeMap<String, String>, String> {
    if given.len() > MAX_LABELS {
        return Err(format!("a row may have at most {MAX_LABELS} labels"));
    }
    let is_word = |text: &str, marks| {
        Shape::new(First::LetterOrUnderscore, marks, MAX_LABEL_BYTES).fits(text)
    };
    let read = |(name, value): (&String, &Json)| match value.as_str() {
        Some(value) if is_word(name, "_") && is_word(value, "_.-") => {
            Ok((name.clone(), value.to_owned()))
        }
        _ => Err(format!(
            "a label's name and value must be 1 to {MAX_LABEL_BYTES} letters, digits or `_`, with \
             no digit first; further on, a value may hold `.` and `-` too"
        )),
    };
    given.iter().map(read).collect()
}
