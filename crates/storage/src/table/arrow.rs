//! Rows as Arrow arrays. JSON goes into plain strings, which every reader takes.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder,
    FixedSizeBinaryBuilder, Float64Builder, Int64Builder, ListBuilder, StringBuilder,
    TimestampMicrosecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use nats_sink_model::json::{JsonWriter, Style};

use super::fields::FieldType;
use super::{Cell, Cells, Change, Column, RowWriter, Table};

/// A UUID is the only value that is stored as binary of a fixed size.
pub const UUID_BYTES: i32 = 16;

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

    /// How many rows it holds, and how many bytes in values whose size varies.
    pub fn size(&self) -> (usize, usize) {
        (
            self.count,
            self.builders.iter().map(Builder::varying_bytes).sum(),
        )
    }

    /// The rows since the last call. Every column may be null.
    pub fn take(&mut self) -> Result<RecordBatch, ArrowError> {
        self.count = 0;
        let arrays: Vec<_> = self.builders.iter_mut().map(Builder::finish).collect();
        let columns = self.table.columns.iter().zip(&arrays);
        let fields = columns.map(|(column, array)| field(column.name.as_str(), array));
        let schema = Schema::new(fields.collect::<Vec<_>>());
        RecordBatch::try_new(Arc::new(schema), arrays)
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

/// Readers know a UUID by the name of Arrow's extension type.
fn field(name: &str, array: &ArrayRef) -> Field {
    let field = Field::new(name, array.data_type().clone(), true);
    match array.data_type() {
        DataType::FixedSizeBinary(UUID_BYTES) => field.with_metadata(HashMap::from([
            ("ARROW:extension:name".into(), "arrow.uuid".into()),
            ("ARROW:extension:metadata".into(), String::new()),
        ])),
        _ => field,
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
    Uuid(FixedSizeBinaryBuilder),
    Bytes(BinaryBuilder),
    List(Box<ListBuilder<Builder>>),
}

/// Evaluates the same expression for whichever builder it is.
macro_rules! with_any {
    ($builder:expr, $column:ident => $then:expr) => {
        match $builder {
            Builder::Text($column) => $then,
            Builder::Integer($column) => $then,
            Builder::Float($column) => $then,
            Builder::Decimal($column) => $then,
            Builder::Boolean($column) => $then,
            Builder::Date($column) => $then,
            Builder::Timestamp($column) => $then,
            Builder::Uuid($column) => $then,
            Builder::Bytes($column) => $then,
            Builder::List($column) => $then,
        }
    };
}

impl Builder {
    fn new(column: &Column) -> Self {
        let values = Self::of_kind(column.kind);
        if !column.is_list {
            return values;
        }
        let item = field(Field::LIST_FIELD_DEFAULT_NAME, &values.finish_cloned());
        Self::List(Box::new(ListBuilder::new(values).with_field(item)))
    }

    fn of_kind(kind: FieldType) -> Self {
        match kind {
            FieldType::Text | FieldType::Json => Self::Text(StringBuilder::new()),
            FieldType::Uuid => Self::Uuid(FixedSizeBinaryBuilder::new(UUID_BYTES)),
            FieldType::Bytes => Self::Bytes(BinaryBuilder::new()),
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
            (Self::Uuid(column), Cell::Uuid(id)) => {
                let appended = column.append_value(id.as_bytes());
                appended.expect("the column is as wide as a UUID");
            }
            (Self::Bytes(column), Cell::Bytes(bytes)) => column.append_value(bytes),
            (Self::List(column), Cell::TextList(items)) => {
                for item in items {
                    column.values().append(item.as_str().into(), scratch);
                }
                column.append(true);
            }
            (Self::List(column), Cell::List(items)) => {
                for item in items {
                    column.values().append(item.into(), scratch);
                }
                column.append(true);
            }
            (builder, Cell::Absent | Cell::Null) => with_any!(builder, it => it.append_null()),
            _ => unreachable!("a cell has the kind of its column"),
        }
    }

    fn varying_bytes(&self) -> usize {
        /// No item of a fixed size is wider.
        const ITEM_BYTES: usize = 16;
        match self {
            Self::Text(column) => column.values_slice().len(),
            Self::Bytes(column) => column.values_slice().len(),
            Self::List(column) => {
                let items = column.values_ref();
                items.len() * ITEM_BYTES + items.varying_bytes()
            }
            _ => 0,
        }
    }
}

/// So that it can hold the items of a list.
impl ArrayBuilder for Builder {
    fn len(&self) -> usize {
        with_any!(self, column => column.len())
    }

    fn finish(&mut self) -> ArrayRef {
        with_any!(self, column => Arc::new(column.finish()))
    }

    fn finish_cloned(&self) -> ArrayRef {
        with_any!(self, column => Arc::new(column.finish_cloned()))
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn into_box_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
