//! A Parquet file. Its index is at its end, so each append copies its row groups, without decoding
//! them, into a new file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};
use bytes::Bytes;
use nats_sink_model::record::Timestamp;
use nats_sink_storage::sql::EachRow;
use nats_sink_storage::table::arrow::ArrowRows;
use nats_sink_storage::table::fields::{FieldType, Value};
use nats_sink_storage::table::{Role, Table};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;

use super::place::{Place, has_content};
use super::spelling::{Respelt, uuid_as_text};
use super::{Format, NextRows, other_layout, unsuitable};

const PIECE_BYTES: usize = 1 << 20;
/// A smaller last row group takes the next rows too. A file can have only 32,767 groups.
const SMALL_GROUP_BYTES: i64 = 8 << 20;
/// Few, because each may be as large as a message can be.
const ROWS_READ_AT_ONCE: usize = 32;
const EXTENSION: &str = "ARROW:extension:name";

pub(super) struct ParquetFile {
    table: Table,
    staged: Option<ArrowWriter<File>>,
}

fn options() -> ArrowWriterOptions {
    // Ids and documents do not repeat. An index of pages would not survive an append.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    ArrowWriterOptions::new().with_properties(properties.build())
}

fn open(path: &Path) -> io::Result<(File, ArrowReaderMetadata)> {
    let file = File::open(path)?;
    let stored = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new());
    let stored = stored.map_err(|error| {
        unsuitable(format_args!(
            "it is no whole Parquet file ({error}); name another file"
        ))
    })?;
    Ok((file, stored))
}

fn is_json(field: &Field) -> bool {
    let name = field.metadata().get(EXTENSION);
    name.is_some_and(|name| ["json", "arrow.json"].contains(&name.as_str()))
}

fn copy_groups(
    source: &impl ChunkReader,
    groups: &[RowGroupMetaData],
    out: &mut SerializedFileWriter<File>,
) -> Result<()> {
    for group in groups {
        let mut copy = out.next_row_group()?;
        for column in group.columns() {
            let written = ColumnCloseResult {
                bytes_written: column.compressed_size().cast_unsigned(),
                rows_written: group.num_rows().cast_unsigned(),
                metadata: column.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            copy.append_column(source, written)?;
        }
        copy.close()?;
    }
    Ok(())
}

fn value(column: &dyn Array, row: usize) -> Value {
    if column.is_null(row) {
        Value::Null
    } else if let Some(texts) = column.as_string_opt::<i32>() {
        texts.value(row).into()
    } else if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>() {
        Value::Timestamp(Timestamp::from_micros(times.value(row)))
    } else {
        let numbers = column.as_primitive_opt::<Int64Type>();
        numbers.map_or(Value::Null, |it| Value::Integer(it.value(row)))
    }
}

impl ParquetFile {
    pub fn new(table: &Table) -> Self {
        let mut table = table.clone();
        for column in table
            .columns
            .iter_mut()
            .filter(|it| it.kind == FieldType::Uuid)
        {
            column.kind = FieldType::Text;
        }
        Self {
            table,
            staged: None,
        }
    }

    /// As ingestr's: JSON is marked, and the id and the order are required.
    fn schema(&self) -> Result<SchemaRef> {
        let plain = ArrowRows::new(&self.table).take()?.schema();
        let columns = plain.fields().iter().zip(&self.table.columns);
        let fields = columns.map(|(field, column)| {
            let field = Field::clone(field);
            match column.kind {
                FieldType::Json => {
                    let marks = [(EXTENSION, "json"), ("ARROW:extension:metadata", "")];
                    let marks = marks.map(|(name, text)| (name.to_owned(), text.to_owned()));
                    field.with_metadata(HashMap::from(marks))
                }
                _ => field.with_nullable(column.role != Role::Message),
            }
        });
        Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }

    fn compare(&self, stored: &Schema) -> io::Result<()> {
        for ours in self.schema()?.fields() {
            let problem = match stored.field_with_name(ours.name()) {
                Err(_) => "is missing",
                Ok(it) if it.data_type() != ours.data_type() => "has another type",
                Ok(it) if is_json(it) != is_json(ours) => "has another type",
                Ok(_) => continue,
            };
            return Err(other_layout(ours.name(), problem));
        }
        let mut others = stored
            .fields()
            .iter()
            .filter(|it| !self.table.fills(it.name()));
        let required = others.find(|it| !it.is_nullable());
        required.map_or(Ok(()), |it| Err(other_layout(it.name(), "needs a value")))
    }

    /// Makes one row group of these rows, and of those that `out` holds. Any other column is null.
    fn write<W: Write + Send>(
        &self,
        out: &mut ArrowWriter<W>,
        schema: &SchemaRef,
        rows: &mut NextRows<'_>,
    ) -> Result<()> {
        let (mut arrays, mut has_more) = (ArrowRows::new(&self.table), true);
        while has_more {
            has_more = rows(&mut Respelt(&mut arrays, uuid_as_text));
            if has_more && arrays.size().1 < PIECE_BYTES {
                continue;
            }
            let piece = arrays.take()?;
            let column = |field: &Arc<Field>| -> ArrayRef {
                let ours = piece.column_by_name(field.name()).cloned();
                ours.unwrap_or_else(|| new_null_array(field.data_type(), piece.num_rows()))
            };
            let columns = schema.fields().iter().map(column).collect();
            out.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
        }
        out.flush()
    }

    /// Writes the stored rows and the new ones to `next`, with the stored file's schema.
    fn extend(
        &self,
        (file, stored): (File, ArrowReaderMetadata),
        next: File,
        rows: &mut NextRows<'_>,
    ) -> Result<File> {
        let schema = stored.schema().clone();
        let options = || options().with_parquet_schema(stored.parquet_schema().clone());
        let mut tail = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options())?;
        let mut groups = stored.metadata().row_groups();
        if let Some((last, earlier)) = groups.split_last()
            && last.total_byte_size() < SMALL_GROUP_BYTES
        {
            groups = earlier;
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
                file.try_clone()?,
                stored.clone(),
            );
            for piece in reader.with_row_groups(vec![earlier.len()]).build()? {
                tail.write(&piece?)?;
            }
        }
        self.write(&mut tail, &schema, rows)?;
        let tail = Bytes::from(tail.into_inner()?);
        let new = ArrowReaderMetadata::load(&tail, ArrowReaderOptions::new())?;
        let out = ArrowWriter::try_new_with_options(next, schema, options())?;
        let (mut out, _) = out.into_serialized_writer()?;
        copy_groups(&file, groups, &mut out)?;
        copy_groups(&tail, new.metadata().row_groups(), &mut out)?;
        out.into_inner()
    }
}

impl Format for ParquetFile {
    fn check(&self, path: &Path) -> io::Result<()> {
        self.compare(open(path)?.1.schema())
    }

    fn scan(&self, path: &Path, columns: &[usize], each: &mut EachRow<'_>) -> io::Result<()> {
        let (file, stored) = open(path)?;
        let names = Vec::from_iter(
            columns
                .iter()
                .map(|at| self.table.columns[*at].name.as_str()),
        );
        let found = names
            .iter()
            .filter_map(|name| stored.schema().index_of(name).ok());
        let wanted = ProjectionMask::roots(stored.parquet_schema(), found);
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, stored);
        let reader = reader
            .with_projection(wanted)
            .with_batch_size(ROWS_READ_AT_ONCE);
        for piece in reader.build()? {
            let piece = piece.map_err(unsuitable)?;
            let arrays = Vec::from_iter(names.iter().map(|name| piece.column_by_name(name)));
            for row in 0..piece.num_rows() {
                let cell = |it: &Option<&ArrayRef>| it.map_or(Value::Null, |it| value(&**it, row));
                if each(arrays.iter().map(cell).collect()).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn append(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()> {
        if !has_content(&place.path)? {
            self.stage(place, rows)?;
            return self.publish_staged(place);
        }
        let present = open(&place.path)?;
        self.compare(present.1.schema())?;
        place.publish(&self.extend(present, place.begin()?, rows)?)
    }

    fn stage(&mut self, place: &Place, rows: &mut NextRows<'_>) -> io::Result<()> {
        let schema = self.schema()?;
        let mut out = match self.staged.take() {
            Some(out) => out,
            None => ArrowWriter::try_new_with_options(place.begin()?, schema.clone(), options())?,
        };
        self.write(&mut out, &schema, rows)?;
        out.sync()?;
        out.inner().sync_data()?;
        self.staged = Some(out);
        Ok(())
    }

    fn publish_staged(&mut self, place: &Place) -> io::Result<()> {
        self.staged
            .take()
            .map_or(Ok(()), |out| place.publish(&out.into_inner()?))
    }
}
