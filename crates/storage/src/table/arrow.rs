//! Rows as Arrow arrays. JSON goes into plain strings, which every reader takes.

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    ListBuilder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType};
use nats_sink_model::json::{JsonWriter, Style};

use super::fields::FieldType;
use super::{Cell, Cells, Change, Column, RowWriter, Table};

/// For a projection that only adds rows to one table.
pub struct ArrowRows<'a> {
    table: &'a Table,
    builders: Vec<Builder>,
    count: usize,
    scratch: String,
}

impl<'a> ArrowRows<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self {
            table,
            builders: table.columns.iter().map(Builder::new).collect(),
            count: 0,
            scratch: String::new(),
        }
    }

    /// How many rows it holds, and how many bytes of text.
    pub fn size(&self) -> (usize, usize) {
        (
            self.count,
            self.builders.iter().map(Builder::text_bytes).sum(),
        )
    }

    /// The rows since the last call. Every column may be null.
    pub fn take(&mut self) -> Result<RecordBatch, ArrowError> {
        self.count = 0;
        let columns = self.table.columns.iter().zip(&mut self.builders);
        let arrays = columns.map(|(column, rows)| (column.name.as_str(), rows.finish(), true));
        RecordBatch::try_from_iter_with_nullable(arrays)
    }
}

impl RowWriter for ArrowRows<'_> {
    fn row(&mut self, table: usize, change: Change, cells: Cells<'_, '_>) {
        assert_eq!((table, change), (0, Change::Put));
        for (builder, cell) in self.builders.iter_mut().zip(cells) {
            builder.append(cell, &mut self.scratch);
        }
        self.count += 1;
    }
}

enum Builder {
    Text(StringBuilder),
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    Boolean(BooleanBuilder),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    TextList(ListBuilder<StringBuilder>),
}

impl Builder {
    fn new(column: &Column) -> Self {
        match column.kind {
            _ if column.is_list => Self::TextList(ListBuilder::new(StringBuilder::new())),
            FieldType::Text | FieldType::Json => Self::Text(StringBuilder::new()),
            FieldType::Integer => Self::Integer(Int64Builder::new()),
            FieldType::Float => Self::Float(Float64Builder::new()),
            FieldType::Decimal { precision, scale } => {
                let sized = DataType::Decimal128(precision, scale.cast_signed());
                Self::Decimal(Decimal128Builder::new().with_data_type(sized))
            }
            FieldType::Boolean => Self::Boolean(BooleanBuilder::new()),
            FieldType::Date => Self::Date(Date32Builder::new()),
            FieldType::Timestamp => {
                Self::Timestamp(TimestampMicrosecondBuilder::new().with_timezone("UTC"))
            }
        }
    }

    fn append(&mut self, cell: Cell<'_>, scratch: &mut String) {
        match (self, cell) {
            (Self::Text(column), Cell::Text(text) | Cell::JsonText(text)) => {
                column.append_value(text);
            }
            (Self::Text(column), Cell::Json(value)) => {
                scratch.clear();
                value.write_json(&mut JsonWriter::new(scratch, Style::CANONICAL));
                column.append_value(scratch);
            }
            (Self::Integer(column), Cell::Integer(number)) => column.append_value(number),
            (Self::Float(column), Cell::Float(number)) => column.append_value(number),
            (Self::Decimal(column), Cell::Decimal(number)) => column.append_value(number.unscaled),
            (Self::Date(column), Cell::Date(date)) => column.append_value(date.epoch_days),
            (Self::Boolean(column), Cell::Boolean(truth)) => column.append_value(truth),
            (Self::Timestamp(column), Cell::Timestamp(time)) => {
                column.append_value(time.epoch_micros())
            }
            (Self::TextList(column), Cell::TextList(items)) => {
                column.append_value(items.iter().map(Some));
            }
            (Self::Text(column), Cell::Null) => column.append_null(),
            (Self::Integer(column), Cell::Null) => column.append_null(),
            (Self::Float(column), Cell::Null) => column.append_null(),
            (Self::Decimal(column), Cell::Null) => column.append_null(),
            (Self::Date(column), Cell::Null) => column.append_null(),
            (Self::Boolean(column), Cell::Null) => column.append_null(),
            (Self::Timestamp(column), Cell::Null) => column.append_null(),
            (Self::TextList(column), Cell::Null) => column.append_null(),
            _ => unreachable!("a cell has the kind of its column"),
        }
    }

    fn text_bytes(&self) -> usize {
        match self {
            Self::Text(column) => column.values_slice().len(),
            _ => 0,
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Text(column) => ArrayBuilder::finish(column),
            Self::Integer(column) => ArrayBuilder::finish(column),
            Self::Float(column) => ArrayBuilder::finish(column),
            Self::Decimal(column) => ArrayBuilder::finish(column),
            Self::Date(column) => ArrayBuilder::finish(column),
            Self::Boolean(column) => ArrayBuilder::finish(column),
            Self::Timestamp(column) => ArrayBuilder::finish(column),
            Self::TextList(column) => ArrayBuilder::finish(column),
        }
    }
}
