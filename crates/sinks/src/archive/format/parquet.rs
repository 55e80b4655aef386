//! Parquet with zstd. JSON is stored as plain strings, which every reader takes.

use std::io;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    ListBuilder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use bytes::Bytes;
use nats_sink_model::json::{Json, JsonWriter, Style};
use nats_sink_model::record::Timestamp;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;

use super::Rows;
use super::row::{COLUMNS, Cell, Kind, Row};
use crate::archive::config::ArchiveConfig;
use nats_sink_storage::table::fields::{Date, Decimal, FieldType};

/// Rows go to the writer in pieces, so that few are in memory both as records and as arrays.
const PIECE_ROWS: usize = 4096;
const PIECE_BYTES: usize = 8 << 20;
const ROW_GROUP_BYTES: usize = 64 << 20;
/// Few, because each may be as large as a message can be.
const ROWS_READ_AT_ONCE: usize = 64;

enum Column {
    Text(StringBuilder),
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder),
    Flag(BooleanBuilder),
    Date(Date32Builder),
    Time(TimestampMicrosecondBuilder),
    TextList(ListBuilder<StringBuilder>),
}

impl Column {
    fn new(kind: Kind) -> Self {
        let Kind::One(kind) = kind else {
            return Self::TextList(ListBuilder::new(StringBuilder::new()));
        };
        match kind {
            FieldType::Text | FieldType::Json => Self::Text(StringBuilder::new()),
            FieldType::Integer => Self::Integer(Int64Builder::new()),
            FieldType::Float => Self::Float(Float64Builder::new()),
            FieldType::Decimal { precision, scale } => {
                let sized = DataType::Decimal128(precision, scale.cast_signed());
                Self::Decimal(Decimal128Builder::new().with_data_type(sized))
            }
            FieldType::Boolean => Self::Flag(BooleanBuilder::new()),
            FieldType::Date => Self::Date(Date32Builder::new()),
            FieldType::Timestamp => {
                Self::Time(TimestampMicrosecondBuilder::new().with_timezone("UTC"))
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
            (Self::Flag(column), Cell::Flag(flag)) => column.append_value(flag),
            (Self::Time(column), Cell::Time(time)) => column.append_value(time.epoch_micros()),
            (Self::TextList(column), Cell::TextList(items)) => {
                column.append_value(items.iter().map(Some));
            }
            (Self::Text(column), Cell::Null) => column.append_null(),
            (Self::Integer(column), Cell::Null) => column.append_null(),
            (Self::Float(column), Cell::Null) => column.append_null(),
            (Self::Decimal(column), Cell::Null) => column.append_null(),
            (Self::Date(column), Cell::Null) => column.append_null(),
            (Self::Flag(column), Cell::Null) => column.append_null(),
            (Self::Time(column), Cell::Null) => column.append_null(),
            _ => unreachable!("a cell has the kind of its column"),
        }
    }

    fn text_bytes(&self) -> usize {
        match self {
            Self::Text(column) => column.values_slice().len(),
            _ => 0,
        }
    }

    fn builder(&mut self) -> &mut dyn ArrayBuilder {
        match self {
            Self::Text(column) => column,
            Self::Integer(column) => column,
            Self::Float(column) => column,
            Self::Decimal(column) => column,
            Self::Date(column) => column,
            Self::Flag(column) => column,
            Self::Time(column) => column,
            Self::TextList(column) => column,
        }
    }
}

pub(super) fn encode<'a>(
    config: &ArchiveConfig,
    rows: impl Iterator<Item = Row<'a>>,
) -> Result<Vec<u8>> {
    let (names, mut columns): (Vec<_>, Vec<_>) = (Row::columns(config))
        .map(|(name, kind)| (name, Column::new(kind)))
        .unzip();
    let take_piece = |columns: &mut [Column]| {
        let arrays = columns.iter_mut().map(|column| column.builder().finish());
        let fields = (names.iter().zip(arrays)).map(|(name, array)| (name, array, true));
        RecordBatch::try_from_iter_with_nullable(fields)
    };
    let schema = take_piece(&mut columns)?.schema();
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties()))?;
    let mut scratch = String::new();
    for row in rows {
        let mut unfilled = columns.iter_mut();
        row.for_each(|_, cell| {
            if let Some(column) = unfilled.next() {
                column.append(cell, &mut scratch);
            }
        });
        let bytes: usize = columns.iter().map(Column::text_bytes).sum();
        if bytes >= PIECE_BYTES || columns[0].builder().len() >= PIECE_ROWS {
            writer.write(&take_piece(&mut columns)?)?;
        }
    }
    writer.write(&take_piece(&mut columns)?)?;
    writer.into_inner()
}

fn properties() -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    for unique in ["stream_sequence", "timestamp", "message_id", "payload"] {
        properties = properties.set_column_dictionary_enabled(unique.into(), false);
    }
    properties.build()
}

pub(super) fn decode(content: Bytes) -> Result<Rows> {
    let pieces = ParquetRecordBatchReader::try_new(content, ROWS_READ_AT_ONCE)?;
    // After an error the reader's place is unknown.
    let rows = pieces.scan(false, |has_failed, piece| {
        if std::mem::replace(has_failed, piece.is_err()) {
            return None;
        }
        let foreign = || io::Error::other("a row lacks the columns of an archive");
        Some(match piece {
            Ok(piece) => (0..piece.num_rows())
                .map(|row| read_row(&piece, row).ok_or_else(foreign))
                .collect(),
            Err(cause) => vec![Err(io::Error::other(cause))],
        })
    });
    Ok(Box::new(rows.flatten()))
}

/// The columns that could be a field's, from the footer alone.
pub(super) fn column_types(content: Bytes) -> Result<Vec<(String, FieldType)>> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(content)?;
    let columns = reader.schema().fields().iter();
    let typed = columns.filter_map(|it| Some((it.name().clone(), field_type(it.data_type())?)));
    Ok(typed.collect())
}

fn read_row(piece: &RecordBatch, row: usize) -> Option<(Json, String)> {
    let own = COLUMNS.into_iter().filter(|(name, _)| *name != "payload");
    let own = own.map(|(name, kind)| {
        let column = piece.column_by_name(name)?;
        Some((name, read_cell(column, kind, row)?))
    });
    let names = (piece.schema_ref().fields().iter()).map(|field| field.name().as_str());
    let typed = names.zip(piece.columns());
    let typed = typed.filter(|(name, _)| COLUMNS.iter().all(|(own, _)| own != name));
    let typed = typed.map(|(name, column)| {
        let kind = Kind::One(field_type(column.data_type())?);
        Some((name, read_cell(column, kind, row)?))
    });
    let payload = piece.column_by_name("payload")?.as_string_opt::<i32>()?;
    let columns = Json::object(own.chain(typed).collect::<Option<Vec<_>>>()?);
    Some((columns, payload.value(row).to_owned()))
}

/// The file does not tell a `json` field from a `text` one.
fn field_type(stored: &DataType) -> Option<FieldType> {
    Some(match *stored {
        DataType::Utf8 => FieldType::Text,
        DataType::Int64 => FieldType::Integer,
        DataType::Float64 => FieldType::Float,
        DataType::Decimal128(precision, scale) => {
            let scale = scale.try_into().ok()?;
            FieldType::Decimal { precision, scale }
        }
        DataType::Boolean => FieldType::Boolean,
        DataType::Date32 => FieldType::Date,
        DataType::Timestamp(..) => FieldType::Timestamp,
        _ => return None,
    })
}

fn read_cell(column: &dyn Array, kind: Kind, row: usize) -> Option<Json> {
    let text = || Some(column.as_string_opt::<i32>()?.value(row));
    Some(match kind {
        _ if column.is_null(row) => Json::Null,
        Kind::One(FieldType::Text) => text()?.into(),
        Kind::One(FieldType::Json) => Json::parse(text()?.as_bytes()).ok()?,
        Kind::One(FieldType::Integer) => column.as_primitive_opt::<Int64Type>()?.value(row).into(),
        Kind::One(FieldType::Boolean) => column.as_boolean_opt()?.value(row).into(),
        Kind::One(FieldType::Timestamp) => {
            let times = column.as_primitive_opt::<TimestampMicrosecondType>()?;
            Timestamp::from_micros(times.value(row)).to_string().into()
        }
        Kind::One(FieldType::Float) => {
            let number = column.as_primitive_opt::<Float64Type>()?.value(row);
            number.is_finite().then_some(number)?.into()
        }
        Kind::One(FieldType::Decimal { scale, .. }) => {
            let unscaled = column.as_primitive_opt::<Decimal128Type>()?.value(row);
            Decimal { unscaled, scale }.to_string().into()
        }
        Kind::One(FieldType::Date) => {
            let epoch_days = column.as_primitive_opt::<Date32Type>()?.value(row);
            Date { epoch_days }.to_string().into()
        }
        Kind::TextList => {
            let items = column.as_list_opt::<i32>()?.value(row);
            Json::array(items.as_string_opt::<i32>()?)
        }
    })
}
