//! Rows as JSON Lines: one object a line, with every column in each.

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::json::{Json, JsonWriter, Style, WriteJson};

use super::{Cell, Cells, Change, Column, RowWriter, Table};

/// For a projection that only adds rows to one table.
pub struct JsonLines {
    /// What stands before each column's value, such as `,"subject":`.
    keys: Vec<String>,
    /// The lines so far. The caller may take them at any time.
    pub text: String,
}

impl JsonLines {
    pub fn new(table: &Table) -> Self {
        let key = |(position, column): (usize, &Column)| {
            let name = column.name.as_str().to_json(Style::CANONICAL);
            format!("{}{name}:", if position == 0 { "" } else { "," })
        };
        Self {
            keys: table.columns.iter().enumerate().map(key).collect(),
            text: String::new(),
        }
    }
}

impl RowWriter for JsonLines {
    fn row(&mut self, table: usize, change: Change, cells: Cells<'_, '_>) {
        assert_eq!((table, change), (0, Change::Put));
        JsonWriter::new(&mut self.text, Style::CANONICAL).object(|line| {
            for (key, cell) in self.keys.iter().zip(cells) {
                line.verbatim(key);
                cell.write_json(line);
            }
        });
        self.text.push('\n');
    }
}

impl WriteJson for Cell<'_> {
    fn write_json(&self, writer: &mut JsonWriter<'_>) {
        match self {
            Self::Absent | Self::Null => Json::Null.write_json(writer),
            Self::Text(text) => text.as_ref().write_json(writer),
            Self::Integer(number) => number.write_json(writer),
            Self::Float(number) => number.write_json(writer),
            // As text, because readers take a number with a point for a float.
            Self::Decimal(number) => number.to_string().write_json(writer),
            Self::Date(date) => date.to_string().write_json(writer),
            Self::Boolean(truth) => truth.write_json(writer),
            Self::Timestamp(time) => time.write_json(writer),
            Self::Uuid(id) => id.to_string().write_json(writer),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes).write_json(writer),
            Self::List(items) => writer.array(items.iter().cloned().map(Cell::from)),
            Self::TextList(items) => writer.array(*items),
            Self::Json(value) => value.write_json(writer),
            Self::JsonText(text) => writer.publisher_json(text),
        }
    }
}
