//! Which folder a row goes in.

mod folder;
mod term;

use nats_sink_model::record::{Record, Rejection};
use nats_sink_storage::table::fields::Value;

pub(super) use self::folder::without_values;
pub use self::term::{Term, Transform};
use super::config::{ArchiveConfig, Partition};
use super::format::{FileKind, plain_event_value};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Folder {
    /// Empty, or ends in a slash.
    pub path: String,
    /// One for each term of `partition_by`, as Iceberg holds it.
    pub values: Vec<serde_json::Value>,
}

impl Folder {
    /// The path of a file in it.
    pub fn file(&self, first_sequence: u64, token: &str, kind: FileKind) -> String {
        let (folder, extension) = (&self.path, kind.extension());
        format!("{folder}part-{first_sequence:020}-{token}{extension}")
    }
}

enum Source {
    /// At this position in a row.
    Field(usize),
    Event(fn(&Record) -> Value),
}

pub(super) struct Partitioner<'a> {
    terms: &'a [Term],
    /// One for each term.
    sources: Vec<Source>,
    /// What the setting `partition` makes of the stream's time.
    period: Option<Transform>,
    folds_case: bool,
}

impl<'a> Partitioner<'a> {
    /// With `folds_case`, the store takes names that differ only in case for one.
    pub fn new(config: &'a ArchiveConfig, folds_case: bool) -> Self {
        let terms = config.terms();
        let source_of = |term: &Term| {
            let field = config.fields.position(&term.column).map(Source::Field);
            let source = field.or_else(|| plain_event_value(&term.column).map(Source::Event));
            source.expect("the config has checked each term's column")
        };
        Self {
            terms,
            sources: terms.iter().map(source_of).collect(),
            period: match config.partition {
                Some(Partition::Day) => Some(Transform::Day),
                Some(Partition::Hour) => Some(Transform::Hour),
                Some(Partition::None) | None => None,
            },
            folds_case,
        }
    }

    /// Adds values to `key` that are equal for two rows if, and only if, their folder is.
    pub fn key(&self, record: &Record, row: &[Value], key: &mut Vec<Value>) {
        let time_ns = record.origin.timestamp_ns;
        key.extend(self.period.map(|period| period.of_stream_time(time_ns)));
        for (term, source) in self.terms.iter().zip(&self.sources) {
            key.push(match source {
                Source::Field(at) => term.transform.apply(&row[*at]),
                Source::Event(read) => term.transform.apply(&read(record)),
            });
        }
    }

    pub fn folder(&self, key: &[Value]) -> Result<Folder, Rejection> {
        if let Some(period) = self.period {
            return Ok(Folder {
                path: folder::folder_of_period(period, &key[0]),
                values: Vec::new(),
            });
        }
        let for_log = |value: &Value| -> serde_json::Value {
            match value {
                Value::Integer(number) => (*number).into(),
                Value::Date(date) => date.epoch_days.into(),
                Value::Boolean(truth) => (*truth).into(),
                other => other.to_text().into(),
            }
        };
        Ok(Folder {
            path: folder::folder_of(self.terms, key, self.folds_case)?,
            values: key[..self.terms.len()].iter().map(for_log).collect(),
        })
    }
}
