//! What a manifest says of a Parquet file, from the file's footer.

use iceberg::spec::{Datum, PrimitiveType};
use nats_sink_model::sink::WriteError;
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader,
};
use parquet::schema::types::ColumnDescriptor;

use super::misconfigured;
use crate::archive::store::Store;

/// Enough for nearly every footer, so that one request gets it.
const USUAL_FOOTER_BYTES: usize = 64 << 10;

pub(super) struct Footer {
    pub size_bytes: u64,
    pub rows: u64,
    pub columns: Vec<Column>,
    /// Where each row group starts.
    pub offsets: Vec<i64>,
}

pub(super) struct Column {
    pub name: String,
    pub kind: PrimitiveType,
    /// For a list, what the file calls its items.
    pub item_name: Option<String>,
    pub size_bytes: u64,
    pub nulls: Option<u64>,
    pub bounds: Option<(Datum, Datum)>,
}

impl Footer {
    /// `None` if the file is gone.
    pub async fn read(store: &dyn Store, path: &str) -> Result<Option<Self>, WriteError> {
        let damaged = |cause: ParquetError| {
            let path = crate::archive::partition::without_values(path);
            misconfigured(format_args!(
                "{path} in the archive cannot enter the Iceberg table ({cause}); restore it, or \
                 delete it to leave it out"
            ))
        };
        let mut wanted = USUAL_FOOTER_BYTES;
        while let Some((end, size_bytes)) = store.read_end(path, wanted).await? {
            let too_short = || damaged(ParquetError::EOF("its footer is cut short".into()));
            let (before, tail) = end
                .split_last_chunk::<FOOTER_SIZE>()
                .ok_or_else(too_short)?;
            let length = FooterTail::try_new(tail)
                .map_err(damaged)?
                .metadata_length();
            if let Some(start) = before.len().checked_sub(length) {
                let metadata = ParquetMetaDataReader::decode_metadata(&before[start..]);
                let footer = metadata.and_then(|metadata| Self::of(&metadata, size_bytes));
                return footer.map(Some).map_err(damaged);
            }
            if length + FOOTER_SIZE <= wanted || (length + FOOTER_SIZE) as u64 > size_bytes {
                return Err(too_short());
            }
            wanted = length + FOOTER_SIZE;
        }
        Ok(None)
    }

    fn of(metadata: &ParquetMetaData, size_bytes: u64) -> Result<Self, ParquetError> {
        let (file, groups) = (metadata.file_metadata(), metadata.row_groups());
        let columns = file.schema_descr().columns().iter().enumerate();
        let columns = columns.map(|(place, column)| {
            let chunks = groups.iter().filter_map(|it| it.columns().get(place));
            Column::of(column, &chunks.collect::<Vec<_>>())
        });
        let firsts = groups.iter().filter_map(|group| group.columns().first());
        let start =
            |it: &ColumnChunkMetaData| it.dictionary_page_offset().unwrap_or(it.data_page_offset());
        Ok(Self {
            size_bytes,
            rows: file.num_rows().cast_unsigned(),
            columns: columns.collect::<Result<_, _>>()?,
            offsets: firsts.map(start).collect(),
        })
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl Column {
    fn of(
        column: &ColumnDescriptor,
        chunks: &[&ColumnChunkMetaData],
    ) -> Result<Self, ParquetError> {
        let name = column.path().parts().first().cloned().unwrap_or_default();
        let foreign = || ParquetError::General(format!("{name} has a type that no archive has"));
        let kind = kind_of(column).ok_or_else(foreign)?;
        let nulls = chunks.iter().map(|it| it.statistics()?.null_count_opt());
        let sizes = chunks.iter().map(|it| it.compressed_size().cast_unsigned());
        Ok(Self {
            item_name: (column.max_rep_level() > 0).then(|| column.name().to_owned()),
            size_bytes: sizes.sum(),
            nulls: nulls.sum(),
            bounds: bounds(chunks, &kind),
            name,
            kind,
        })
    }
}

fn kind_of(column: &ColumnDescriptor) -> Option<PrimitiveType> {
    Some(match (column.converted_type(), column.physical_type()) {
        _ if column.logical_type_ref() == Some(&LogicalType::Uuid) => PrimitiveType::Uuid,
        (ConvertedType::UTF8, _) => PrimitiveType::String,
        (ConvertedType::DATE, _) => PrimitiveType::Date,
        (ConvertedType::TIMESTAMP_MICROS, _) => PrimitiveType::Timestamptz,
        (ConvertedType::DECIMAL, _) => PrimitiveType::Decimal {
            precision: column.type_precision().try_into().ok()?,
            scale: column.type_scale().try_into().ok()?,
        },
        (_, PhysicalType::BOOLEAN) => PrimitiveType::Boolean,
        (_, PhysicalType::INT64) => PrimitiveType::Long,
        (_, PhysicalType::DOUBLE) => PrimitiveType::Double,
        (_, PhysicalType::BYTE_ARRAY) => PrimitiveType::Binary,
        _ => return None,
    })
}

/// `None` unless every row group that has values says what they lie between.
fn bounds(chunks: &[&ColumnChunkMetaData], kind: &PrimitiveType) -> Option<(Datum, Datum)> {
    let mut bounds: Option<(Datum, Datum)> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values().cast_unsigned()) {
            continue;
        }
        // Parquet and Iceberg spell values alike, but for a decimal that is held in an integer.
        let is_reversed = matches!(kind, PrimitiveType::Decimal { .. })
            && matches!(
                chunk.column_type(),
                PhysicalType::INT32 | PhysicalType::INT64
            );
        let datum = |bytes: Option<&[u8]>| {
            let mut bytes = bytes?.to_vec();
            if is_reversed {
                bytes.reverse();
            }
            Datum::try_from_bytes(&bytes, kind.clone()).ok()
        };
        let low = datum(statistics.min_bytes_opt())?;
        let high = datum(statistics.max_bytes_opt())?;
        bounds = Some(match bounds {
            None => (low, high),
            Some((lowest, highest)) => (
                if low < lowest { low } else { lowest },
                if high > highest { high } else { highest },
            ),
        });
    }
    bounds
}
