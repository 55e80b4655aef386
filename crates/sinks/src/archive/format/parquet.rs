//! Parquet with zstd.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use bytes::Bytes;
use nats_sink_model::json::Json;
use nats_sink_model::record::Timestamp;
use nats_sink_storage::table::arrow::{ArrowRows, UUID_BYTES};
use nats_sink_storage::table::fields::{Date, Decimal, DeclaredType, FieldType, Uuid, Value};
use nats_sink_storage::table::{Column, RowWriter, Table};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, LogicalType, Type as PhysicalType, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::Rows;
use super::projection::COLUMNS;

/// Rows go to the writer in pieces, so that few are in memory both as records and as arrays.
const PIECE_ROWS: usize = 1024;
const PIECE_BYTES: usize = 1 << 20;
/// As encoded and compressed, which is how it waits in memory.
pub(super) const ROW_GROUP_BYTES: usize = 16 << 20;
/// A page is compressed while it is still in the processor's cache.
const PAGE_BYTES: usize = 128 << 10;
/// Most of a file is payloads, which compress best in pages as large as the window of zstd.
const PAYLOAD_PAGE_BYTES: usize = 512 << 10;
/// A column with more distinct values than this holds gains little from looking each one up.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Few, because each may be as large as a message can be.
const ROWS_READ_AT_ONCE: usize = 64;

pub(super) fn encode(
    table: &Table,
    out: impl Write + Send,
    mut project_next: impl FnMut(&mut dyn RowWriter) -> bool,
) -> Result<()> {
    let mut rows = ArrowRows::new(table);
    let schema = rows.take()?.schema();
    let stored = ArrowSchemaConverter::new().convert(&schema)?;
    let options = ArrowWriterOptions::new()
        .with_properties(properties(table))
        .with_parquet_schema(SchemaDescriptor::new(mark_uuids(
            &stored.root_schema_ptr(),
        )?));
    let mut writer = ArrowWriter::try_new_with_options(out, schema, options)?;
    while project_next(&mut rows) {
        let (count, bytes) = rows.size();
        if count >= PIECE_ROWS || bytes >= PIECE_BYTES {
            writer.write(&rows.take()?)?;
        }
    }
    writer.write(&rows.take()?)?;
    writer.close().map(drop)
}

/// Without Parquet's own mark, a reader that is not built on Arrow sees only 16 bytes.
fn mark_uuids(node: &TypePtr) -> Result<TypePtr> {
    let marked = match node.as_ref() {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(mark_uuids).collect::<Result<_>>()?,
        },
        // A wide decimal has a fixed length too, but has its mark already.
        Type::PrimitiveType {
            basic_info,
            physical_type: physical @ PhysicalType::FIXED_LEN_BYTE_ARRAY,
            ..
        } if basic_info.logical_type_ref().is_none() => {
            Type::primitive_type_builder(basic_info.name(), *physical)
                .with_repetition(basic_info.repetition())
                .with_length(UUID_BYTES)
                .with_logical_type(Some(LogicalType::Uuid))
                .build()?
        }
        Type::PrimitiveType { .. } => return Ok(Arc::clone(node)),
    };
    Ok(Arc::new(marked))
}

fn properties(table: &Table) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_size_limit(PAGE_BYTES)
        .set_column_data_page_size_limit("payload".into(), PAYLOAD_PAGE_BYTES)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let seldom_repeats = |column: &&Column| {
        matches!(
            column.kind,
            FieldType::Json | FieldType::Timestamp | FieldType::Uuid
        ) || ["stream_sequence", "message_id"].contains(&column.name.as_str())
    };
    for column in table.columns.iter().filter(seldom_repeats) {
        properties = properties.set_column_dictionary_enabled(column.name.as_str().into(), false);
    }
    // The other columns have their bounds for each row group and page. No query compares JSON so.
    for json in table.columns.iter().filter(|it| it.kind == FieldType::Json) {
        let path = json.name.as_str().into();
        properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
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
pub(in crate::archive) fn column_types(content: Bytes) -> Result<Vec<(String, DeclaredType)>> {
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
    let names = piece
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str());
    let typed = names.zip(piece.columns());
    let typed = typed.filter(|(name, _)| COLUMNS.iter().all(|(own, _)| own != name));
    let typed = typed.map(|(name, column)| {
        let kind = field_type(column.data_type())?.kind;
        Some((name, read_cell(column, kind, row)?))
    });
    let payload = piece.column_by_name("payload")?.as_string_opt::<i32>()?;
    let columns = Json::object(own.chain(typed).collect::<Option<Vec<_>>>()?);
    Some((columns, payload.value(row).to_owned()))
}

fn field_type(stored: &DataType) -> Option<DeclaredType> {
    match stored {
        DataType::List(item) => kind_of(item.data_type()).map(DeclaredType::list_of),
        _ => kind_of(stored).map(DeclaredType::from),
    }
}

/// The file does not tell a `json` field from a `text` one.
fn kind_of(stored: &DataType) -> Option<FieldType> {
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
        DataType::FixedSizeBinary(UUID_BYTES) => FieldType::Uuid,
        DataType::Binary => FieldType::Bytes,
        _ => return None,
    })
}

fn read_cell(column: &dyn Array, kind: FieldType, row: usize) -> Option<Json> {
    let text = || Some(column.as_string_opt::<i32>()?.value(row));
    Some(match kind {
        _ if column.is_null(row) => Json::Null,
        _ if matches!(column.data_type(), DataType::List(_)) => {
            let items = column.as_list_opt::<i32>()?.value(row);
            let items = (0..items.len()).map(|at| read_cell(items.as_ref(), kind, at));
            Json::Array(items.collect::<Option<_>>()?)
        }
        FieldType::Text => text()?.into(),
        FieldType::Uuid => {
            let bytes = column.as_fixed_size_binary_opt()?.value(row);
            Uuid::from_slice(bytes).ok()?.to_string().into()
        }
        FieldType::Bytes => {
            let bytes = column.as_binary_opt::<i32>()?.value(row);
            Value::Bytes(bytes.to_vec()).to_text().into()
        }
        FieldType::Json => Json::parse(text()?.as_bytes()).ok()?,
        FieldType::Integer => column.as_primitive_opt::<Int64Type>()?.value(row).into(),
        FieldType::Boolean => column.as_boolean_opt()?.value(row).into(),
        FieldType::Timestamp => {
            let times = column.as_primitive_opt::<TimestampMicrosecondType>()?;
            Timestamp::from_micros(times.value(row)).to_string().into()
        }
        FieldType::Float => {
            let number = column.as_primitive_opt::<Float64Type>()?.value(row);
            number.is_finite().then_some(number)?.into()
        }
        FieldType::Decimal { scale, .. } => {
            let unscaled = column.as_primitive_opt::<Decimal128Type>()?.value(row);
            Decimal { unscaled, scale }.to_string().into()
        }
        FieldType::Date => {
            let epoch_days = column.as_primitive_opt::<Date32Type>()?.value(row);
            Date { epoch_days }.to_string().into()
        }
    })
}
