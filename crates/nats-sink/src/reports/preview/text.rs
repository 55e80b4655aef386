//! A preview for a person: what becomes of each message, and then what each sink would hold.

use nats_sink_model::json::Json;
use nats_sink_storage::preview::Stored;
use nats_sink_storage::table::fields::Value;
use nats_sink_storage::table::{Change, OwnedRow, Table};

use super::grid::{CUT_MARK, GridColumn, fitted, in_blocks, side_by_side};
use super::json::{name_of, parsed, value_at, value_json};
use super::{Delivery, Fate, Message, Outcome, Preview, Target};
use crate::logging::OneLine;

const WIDEST_CELL: usize = 48;
/// A reason is bounded already, and is worth reading whole.
const WIDEST_OUTCOME: usize = 4096;

impl Preview<'_> {
    /// `width` is that of the terminal.
    pub fn to_text(&self, width: usize) -> String {
        if self.messages.is_empty() {
            return "There is no message to show.".into();
        }
        let records = || self.messages.iter().map(|message| &message.record);
        let outcomes = self.messages.iter().map(|it| self.describe(it));
        let mut parts = vec![side_by_side(&[
            &sequences(records().map(|it| it.origin.stream_sequence)),
            &GridColumn::new("subject", records().map(|it| &it.subject), WIDEST_CELL),
            &GridColumn::new("outcome", outcomes, WIDEST_OUTCOME),
        ])];
        for sink in &self.sinks {
            let tables = 0..sink.preview.tables.len();
            parts.extend(tables.filter_map(|table| rows_text(sink, table, width)));
            parts.extend(payloads_text(sink, width));
        }
        let mut summary = self.summary();
        if parts.iter().any(|part| part.contains(CUT_MARK)) {
            summary.push_str(" --json shows the values whole.");
        }
        parts.push(summary);
        parts.join("\n\n")
    }

    fn summary(&self) -> String {
        let mut counts = Vec::new();
        for outcome in [
            Outcome::Stored,
            Outcome::Filtered,
            Outcome::Rejected,
            Outcome::Waiting,
            Outcome::Unread,
        ] {
            let count = self.count(outcome);
            if count > 0 || outcome == Outcome::Stored {
                counts.push(format!("{count} {}", outcome.as_str()));
            }
        }
        let counts = counts.join(", ");
        format!("In a run: {counts}. Nothing was written or acknowledged.")
    }

    fn describe(&self, message: &Message) -> String {
        if let Fate::Routed(deliveries) = &message.fate {
            let each = deliveries.iter().map(|it| self.describe_delivery(it));
            return Vec::from_iter(each).join("; ");
        }
        let (outcome, reason) = self.outcome(message);
        let reason = reason.map(|it| it.to_string()).unwrap_or_default();
        format!("{}: {reason}", outcome.as_str())
    }

    fn describe_delivery(&self, delivery: &Delivery) -> String {
        let mut name = self.name_of(delivery).to_owned();
        if !delivery.is_required {
            name.push_str(" (optional)");
        }
        let is_sealed = self.sinks[delivery.sink].records[delivery.place].is_sealed();
        match self.stored(delivery) {
            Stored::Rejected { rejection, .. } => {
                format!("rejected by {name}: {}", rejection.reason)
            }
            Stored::Rows(rows) if rows.0.is_empty() => format!("no row in {name}"),
            Stored::Rows(rows) if rows.0.iter().all(|row| row.change != Change::Put) => {
                format!("{} in {name}", name_of(rows.0[0].change))
            }
            _ if is_sealed => format!("stored in {name}, encrypted"),
            _ => format!("stored in {name}"),
        }
    }
}

fn sequences(numbers: impl Iterator<Item = u64>) -> GridColumn {
    GridColumn::new("#", numbers.map(|it| it.to_string()), WIDEST_CELL)
}

/// `None` if the table at this position gets no row.
fn rows_text(sink: &Target<'_>, position: usize, width: usize) -> Option<String> {
    let table = &sink.preview.tables[position];
    let (mut numbers, mut rows) = (Vec::new(), Vec::new());
    for (record, stored) in sink.records.iter().zip(&sink.preview.stored) {
        if let Stored::Rows(all) = stored {
            rows.extend(all.0.iter().filter(|row| row.table == position));
            numbers.resize(rows.len(), record.origin.stream_sequence);
        }
    }
    if rows.is_empty() {
        return None;
    }
    let mut leading = vec![sequences(numbers.into_iter())];
    if rows.iter().any(|row| row.change != Change::Put) {
        let changes = rows.iter().map(|row| name_of(row.change));
        leading.push(GridColumn::new("change", changes, WIDEST_CELL));
    }
    let (shown, empty) = choose_columns(table, &rows);
    let column = |at: usize| {
        let cells = rows.iter().map(|row| cell(value_at(table, row, at)));
        GridColumn::new(table.columns[at].name.as_str(), cells, WIDEST_CELL)
    };
    let columns: Vec<_> = shown.into_iter().map(column).collect();
    let title = format!("Table {} of {}", table.name, sink.destination.name);
    let mut lines = vec![
        OneLine(&title).to_string(),
        in_blocks(&leading, &columns, width),
    ];
    if !empty.is_empty() {
        let names = empty.iter().map(|at| table.columns[*at].name.as_str());
        let names = Vec::from_iter(names).join(", ");
        lines.push(format!("Without a value: {}", OneLine(&names)));
    }
    Some(lines.join("\n"))
}

/// The positions of the columns to show, with the fields first, and of those only to name.
fn choose_columns(table: &Table, rows: &[&OwnedRow]) -> (Vec<usize>, Vec<usize>) {
    let is_field = |at: usize| table.columns[at].is_field();
    let has_value = |at: usize| {
        let mut values = rows.iter().filter_map(|row| value_at(table, row, at));
        values.any(|value| !value_json(value).is_null())
    };
    let (mut shown, empty): (Vec<_>, Vec<_>) =
        (0..table.columns.len()).partition(|at| is_field(*at) || has_value(*at));
    shown.sort_by_key(|at| !is_field(*at));
    (shown, empty)
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::Null) => "NULL".into(),
        Some(Value::Json(text)) => parsed(text).to_string(),
        Some(value) => match value_json(value) {
            Json::String(text) if !text.is_empty() => text,
            other => other.to_string(),
        },
    }
}

/// `None` unless the sink stores messages whole, and gets one.
fn payloads_text(sink: &Target<'_>, width: usize) -> Option<String> {
    let (mut numbers, mut payloads) = (Vec::new(), Vec::new());
    for (record, stored) in sink.records.iter().zip(&sink.preview.stored) {
        if let Stored::Payload(json) = stored {
            numbers.push(record.origin.stream_sequence);
            payloads.push(parsed(json).to_string());
        }
    }
    let indent = numbers.iter().max()?.to_string().len() + 2;
    let room = width.saturating_sub(indent).max(WIDEST_CELL);
    let grid = side_by_side(&[
        &sequences(numbers.into_iter()),
        &GridColumn::new("payload", payloads, room),
    ]);
    let name = fitted(sink.destination.name, WIDEST_CELL);
    Some(format!("Messages of {name}\n{grid}"))
}
