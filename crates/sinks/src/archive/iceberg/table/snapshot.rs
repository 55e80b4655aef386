//! The commit that appends files to the snapshot that was read, and to no other.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, MAIN_BRANCH, Operation, Snapshot,
    SnapshotReference, SnapshotRetention, Struct, Summary, TableMetadata,
};
use iceberg::{TableRequirement, TableUpdate};
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::WriteError;
use nats_sink_storage::table::fields::FieldType;

use super::backlog::{ArchivedFile, Backlog};
use super::catalog::{Change, Loaded};
use super::columns::Columns;
use super::files::Files;
use super::manifests::Manifests;
use super::position::{self, Position};
use super::{expiry, partitions, unavailable};
use crate::archive::format::COLUMNS;

/// Writes the snapshot's files. The table must already have the columns and partition specs.
pub(super) async fn append(
    files: &Files,
    table: &Loaded,
    backlog: &Backlog,
    retention: expiry::Retention,
) -> Result<Change, WriteError> {
    let (metadata, now) = (&table.metadata, Timestamp::now().epoch_micros());
    // The generator's seed may repeat in another container; the time will not as well.
    let snapshot_id = (fastrand::i64(..) ^ now) & i64::MAX;
    let (columns, mut added) = (Columns::of(metadata)?, BTreeMap::<_, Vec<_>>::new());
    for file in &backlog.files {
        let (spec_id, values) = partitions::place(metadata, &columns, file)?;
        let entry = data_file(files.uri(&file.path), file, &columns, (spec_id, values))?;
        added.entry(spec_id).or_default().push(entry);
    }
    let manifests = Manifests {
        files,
        table: metadata,
        snapshot_id,
    };
    let position = Position {
        entry: backlog.last_entry,
        last_file: backlog.last_file.clone(),
        sequence_number: metadata.next_sequence_number(),
    };
    let snapshot = Snapshot::builder()
        .with_snapshot_id(snapshot_id)
        .with_parent_snapshot_id(metadata.current_snapshot_id())
        .with_sequence_number(position.sequence_number)
        .with_timestamp_ms((now / 1000).max(metadata.last_updated_ms() + 1))
        .with_manifest_list(manifests.write(added).await?)
        .with_summary(summary(metadata, backlog, &position))
        .with_schema_id(metadata.current_schema_id())
        .build();
    let main = table.refs.get(MAIN_BRANCH).map(|it| it.retention.clone());
    let main = main.unwrap_or(SnapshotRetention::branch(None, None, None));
    let missed = position::missed_files(metadata) + backlog.missed.len() as u64;
    let mut properties = HashMap::from(position.properties());
    properties.insert(position::ARCHIVE.into(), files.root.clone());
    properties.insert(position::MISSED_FILES.into(), missed.to_string());
    let mut updates = vec![
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef {
            ref_name: MAIN_BRANCH.into(),
            reference: SnapshotReference::new(snapshot_id, main),
        },
        TableUpdate::SetProperties {
            updates: properties,
        },
    ];
    // Older catalogs take only one snapshot in each such update.
    let expired = expiry::expired(table, retention, now / 1000).into_iter();
    updates.extend(expired.map(|id| TableUpdate::RemoveSnapshots {
        snapshot_ids: vec![id],
    }));
    let requirements = vec![TableRequirement::RefSnapshotIdMatch {
        r#ref: MAIN_BRANCH.into(),
        snapshot_id: metadata.current_snapshot_id(),
    }];
    Ok(Change {
        requirements,
        updates,
    })
}

fn data_file(
    uri: String,
    file: &ArchivedFile,
    columns: &Columns,
    (spec_id, partition): (i32, Struct),
) -> Result<DataFile, WriteError> {
    let footer = &file.footer;
    let [mut sizes, mut values, mut nulls] = [(); 3].map(|()| HashMap::new());
    let (mut lowest, mut highest) = (HashMap::new(), HashMap::new());
    for column in footer.columns.iter().filter(|it| it.item_name.is_none()) {
        let Some(id) = columns.field(&column.name).map(|field| field.id) else {
            continue;
        };
        sizes.insert(id, column.size_bytes);
        values.insert(id, footer.rows);
        nulls.extend(column.nulls.map(|count| (id, count)));
        // No query can use the bounds of a document, which would only copy payloads.
        let is_document = COLUMNS.contains(&(column.name.as_str(), FieldType::Json));
        if let Some((low, high)) = column.bounds.clone().filter(|_| !is_document) {
            lowest.insert(id, low);
            highest.insert(id, high);
        }
    }
    DataFileBuilder::default()
        .content(DataContentType::Data)
        .file_path(uri)
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(spec_id)
        .partition(partition)
        .record_count(footer.rows)
        .file_size_in_bytes(footer.size_bytes)
        .column_sizes(sizes)
        .value_counts(values)
        .null_value_counts(nulls)
        .lower_bounds(lowest)
        .upper_bounds(highest)
        .split_offsets(Some(footer.offsets.clone()))
        .build()
        .map_err(unavailable)
}

fn summary(table: &TableMetadata, backlog: &Backlog, position: &Position) -> Summary {
    let footers = || backlog.files.iter().map(|file| &file.footer);
    let mut figures = HashMap::from(position.properties());
    for (name, added) in [
        ("data-files", footers().len() as u64),
        ("records", footers().map(|it| it.rows).sum()),
        ("files-size", footers().map(|it| it.size_bytes).sum()),
        ("delete-files", 0),
        ("position-deletes", 0),
        ("equality-deletes", 0),
    ] {
        let total = format!("total-{name}");
        let before = table.current_snapshot().map_or(Some(0), |parent| {
            let figures = &parent.summary().additional_properties;
            figures.get(&total)?.parse::<u64>().ok()
        });
        figures.extend(before.map(|it| (total, it.saturating_add(added).to_string())));
        if added > 0 {
            figures.insert(format!("added-{name}"), added.to_string());
        }
    }
    Summary {
        operation: Operation::Append,
        additional_properties: figures,
    }
}
