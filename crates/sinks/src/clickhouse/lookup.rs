//! Conditions that find the stored rows of some messages, or of some keys.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_storage::sql::{DbError, Description, Dialect, join};
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Row, Stamp, Table};

use super::dialect::{ClickhouseDialect, literal};
use super::row_binary;
use super::types::Type;

/// A spool keeps a message's time only to the microsecond, and nats-sinks may round it.
const TIME_SLACK_NS: i64 = 2000;

pub(super) fn stamp_of(table: &Table) -> Result<Stamp, DbError> {
    let problem =
        || DbError::misconfigured(format_args!("the rows of {} have no stamp", table.name));
    table.stamp().ok_or_else(problem)
}

/// The type in which the values of the column at this position travel.
pub(super) fn type_at(table: &Table, found: &Description, at: usize) -> Result<Type, DbError> {
    Type::parse(&found.column_at(table, at)?.type_name).ok_or_else(|| DbError::changed(table))
}

/// Where some messages are in their streams.
#[derive(Default)]
pub(super) struct Places {
    streams: Vec<String>,
    sequences: Vec<i64>,
    times: Option<RangeInclusive<i64>>,
}

impl fmt::Display for Places {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.sequences.iter().min().unwrap_or(&0);
        let last = self.sequences.iter().max().unwrap_or(&0);
        let streams = self.streams.join(", ");
        write!(out, "the sequences {first} to {last} of {streams}")
    }
}

impl Places {
    pub fn add(&mut self, stamp: Stamp, row: &[Value]) {
        let stream = row[stamp.stream].as_str().unwrap_or_default();
        if !self.streams.iter().any(|known| known == stream) {
            self.streams.push(stream.to_owned());
        }
        self.sequences.extend(row[stamp.sequence].as_i64());
        if let Some(time) = row[stamp.time_ns].as_i64() {
            let known = self.times.take().unwrap_or(time..=time);
            self.times = Some(time.min(*known.start())..=time.max(*known.end()));
        }
    }

    /// It holds for each row of these messages, and for few others. An index on the sequence or on
    /// the time can serve it.
    pub fn condition(&self, table: &Table, stamp: Stamp) -> String {
        let [stream, sequence, time] = stamp
            .positions()
            .map(|at| ClickhouseDialect.name(table, at));
        let sequences = BTreeSet::from_iter(&self.sequences);
        let (Some(first), Some(last), Some(times)) =
            (sequences.first(), sequences.last(), &self.times)
        else {
            return "0".into();
        };
        let streams = join(&self.streams, ", ", |name| literal(name));
        let earliest = times.start().saturating_sub(TIME_SLACK_NS);
        let latest = times.end().saturating_add(TIME_SLACK_NS);
        let mut condition = format!(
            "{stream} IN ({streams}) AND {sequence} BETWEEN {first} AND {last} AND {time} BETWEEN \
             {earliest} AND {latest}"
        );
        // One old message among new ones must not select all that lies between them.
        if last.abs_diff(**first) > 4 * sequences.len() as u64 {
            let listed = join(sequences, ",", i64::to_string);
            condition.extend([" AND ", &sequence, " IN (", &listed, ")"]);
        }
        condition
    }

    /// It leaves out the rows that are older than all of these by both sequence and time. That is
    /// nearly the whole table, which an index on the two then skips.
    fn or_later(&self, table: &Table, stamp: Stamp) -> String {
        let [_, sequence, time] = stamp
            .positions()
            .map(|at| ClickhouseDialect.name(table, at));
        let first = self.sequences.iter().min().unwrap_or(&0);
        let earliest = self.times.as_ref().map_or(0, |times| *times.start());
        let earliest = earliest.saturating_sub(TIME_SLACK_NS);
        format!("({sequence} >= {first} OR {time} >= {earliest})")
    }
}

/// What follows `WHERE` to select the rows of these messages or, where messages share keys, the
/// newest row of each key, even if that is a delete, unless it is older than all of them.
pub(super) fn rows_like(
    table: &Table,
    found: &Description,
    rows: &[Row],
) -> Result<String, DbError> {
    let (dialect, stamp) = (ClickhouseDialect, stamp_of(table)?);
    let mut places = Places::default();
    for row in rows {
        places.add(stamp, row);
    }
    if table.key.contains(&stamp.sequence) {
        return Ok(places.condition(table, stamp));
    }
    let (mut types, mut casts) = (Vec::new(), Vec::new());
    for (index, at) in table.key.iter().enumerate() {
        let own = &found.column_at(table, *at)?.type_name;
        let inside = own
            .strip_prefix("LowCardinality(")
            .and_then(|it| it.strip_suffix(')'));
        casts.push(format!("CAST(c{index} AS {})", inside.unwrap_or(own)));
        types.push(type_at(table, found, *at)?);
    }
    let mut keys = Vec::new();
    for row in rows {
        let (start, mut parts) = (keys.len(), types.iter().zip(&table.key));
        // No row has a key that its columns cannot hold.
        if parts.any(|(column, at)| row_binary::write(column, &row[*at], &mut keys).is_err()) {
            keys.truncate(start);
        }
    }
    if keys.is_empty() {
        return Ok("0".into());
    }
    let key = dialect.names(table, &table.key);
    Ok(format!(
        "{} AND ({key}) IN (SELECT {} FROM format(RowBinary, {}, base64Decode('{}'))) ORDER BY {} \
         DESC, {} DESC LIMIT 1 BY {key}",
        places.or_later(table, stamp),
        casts.join(", "),
        structure(&types),
        BASE64_STANDARD.encode(keys),
        dialect.name(table, stamp.time_ns),
        dialect.name(table, stamp.sequence)
    ))
}

/// The literal that tells a table function of the columns `c0`, `c1` and so on.
pub(super) fn structure<'a>(types: impl IntoIterator<Item = &'a Type>) -> String {
    let columns = types.into_iter().enumerate();
    literal(&join(columns, ", ", |(at, wire)| format!("c{at} {wire}")))
}
