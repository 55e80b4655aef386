//! Writes the manifests and the manifest list of one snapshot.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::try_join_all;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestFile, ManifestList, ManifestListWriter,
    ManifestWriter, ManifestWriterBuilder, Snapshot, TableMetadata, UNASSIGNED_SEQUENCE_NUMBER,
};
use nats_sink_model::sink::WriteError;
use nats_sink_storage::token::token;
use tokio::runtime::Handle;

use super::files::{Files, usual_spelling};
use super::{misconfigured, unavailable};

/// This many manifests of about one size become one, so each file is listed anew only three times.
const MERGED_AT_ONCE: usize = 8;
/// A manifest of this many files is left as it is.
const FULL_MANIFEST_FILES: u32 = 512;
/// The crate encodes into memory, from where the archive's store makes the bytes durable.
const IN_MEMORY: &str = "memory://metadata.avro";

/// The folder of the manifests and lists that we write for this table.
pub(super) fn folder(table: &TableMetadata) -> String {
    format!("_iceberg/manifests/{}/", table.uuid())
}

/// The only snapshot with which a file in that folder can enter the table.
pub(super) fn sequence_number(key: &str) -> Option<i64> {
    key.rsplit_once('/')?.1.split_once('-')?.0.parse().ok()
}

/// `None` if the list is gone.
pub(super) async fn listed_in(
    files: &Files,
    snapshot: &Snapshot,
) -> Result<Option<Vec<ManifestFile>>, WriteError> {
    let uri = snapshot.manifest_list();
    let Some(content) = files.read(uri).await? else {
        return Ok(None);
    };
    let list = ManifestList::parse_with_version(&content, FormatVersion::V2);
    let list = list.map_err(|cause| damaged(uri, &cause))?;
    Ok(Some(list.consume_entries().into_iter().collect()))
}

pub(super) struct Manifests<'a> {
    pub files: &'a Files,
    pub table: &'a TableMetadata,
    pub snapshot_id: i64,
}

impl Manifests<'_> {
    /// Lists all that the current snapshot has, and the files `added` under each partition spec.
    /// Returns the list's URI.
    pub async fn write(&self, added: BTreeMap<i32, Vec<DataFile>>) -> Result<String, WriteError> {
        let earlier = match self.table.current_snapshot() {
            None => Vec::new(),
            Some(parent) => {
                let listed = listed_in(self.files, parent).await?;
                listed.ok_or_else(|| gone(parent.manifest_list()))?
            }
        };
        let mut manifests = Vec::new();
        for (spec_id, data_files) in added {
            let fill = move |writer: &mut ManifestWriter| {
                let mut data_files = data_files.into_iter();
                data_files.try_for_each(|file| writer.add_file(file, UNASSIGNED_SEQUENCE_NUMBER))
            };
            manifests.push(self.manifest(spec_id, fill).await?);
        }
        manifests.extend(self.merged(earlier).await?);
        let (memory, key) = (FileIO::new_with_memory(), self.new_key("list"));
        let encoding = async {
            let mut writer = ManifestListWriter::v2(
                memory.new_output(IN_MEMORY)?.writer().await?,
                self.snapshot_id,
                self.table.current_snapshot_id(),
                self.table.next_sequence_number(),
            );
            writer.add_manifests(manifests.into_iter())?;
            writer.close().await?;
            memory.new_input(IN_MEMORY)?.read().await
        };
        let content = encoding.await.map_err(unencodable)?;
        self.files.write(&key, content).await?;
        Ok(self.files.uri(&key))
    }

    /// Another engine's manifests are left to it.
    async fn merged(&self, earlier: Vec<ManifestFile>) -> Result<Vec<ManifestFile>, WriteError> {
        let ours = self.files.uri(&folder(self.table));
        let (mut kept, mut tiers) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for manifest in earlier {
            let count = manifest.added_files_count.unwrap_or(0)
                + manifest.existing_files_count.unwrap_or(0);
            let spec = self.table.partition_spec_by_id(manifest.partition_spec_id);
            let schema = self.table.current_schema();
            if usual_spelling(&manifest.manifest_path).starts_with(&ours)
                && (1..FULL_MANIFEST_FILES).contains(&count)
                && spec.is_some_and(|spec| spec.partition_type(schema).is_ok())
            {
                let tier = (
                    manifest.partition_spec_id,
                    count.ilog(MERGED_AT_ONCE as u32),
                );
                tiers.entry(tier).or_default().push(manifest);
            } else if manifest.has_added_files() || manifest.has_existing_files() {
                kept.push(manifest);
            }
        }
        for ((spec_id, _), mut tier) in tiers {
            if let Some(surplus) = tier.len().checked_sub(MERGED_AT_ONCE) {
                kept.push(self.merge(spec_id, tier.split_off(surplus)).await?);
            }
            kept.extend(tier);
        }
        Ok(kept)
    }

    async fn merge(
        &self,
        spec_id: i32,
        parts: Vec<ManifestFile>,
    ) -> Result<ManifestFile, WriteError> {
        let contents = try_join_all(parts.iter().map(|part| self.content(part))).await?;
        let fill = move |writer: &mut ManifestWriter| {
            for (part, content) in parts.iter().zip(contents) {
                let manifest = Manifest::parse_avro(&content)?;
                for entry in manifest.entries().iter().filter(|entry| entry.is_alive()) {
                    // Each keeps its sequence number, or the deletes that followed it would lapse.
                    writer.add_existing_file(
                        entry.data_file.clone(),
                        entry.snapshot_id.unwrap_or(part.added_snapshot_id),
                        entry.sequence_number.unwrap_or(part.sequence_number),
                        entry.file_sequence_number.or(Some(part.sequence_number)),
                    )?;
                }
            }
            Ok(())
        };
        self.manifest(spec_id, fill).await
    }

    async fn content(&self, manifest: &ManifestFile) -> Result<Bytes, WriteError> {
        let uri = &manifest.manifest_path;
        self.files.read(uri).await?.ok_or_else(|| gone(uri))
    }

    async fn manifest(
        &self,
        spec_id: i32,
        fill: impl FnOnce(&mut ManifestWriter) -> iceberg::Result<()> + Send + 'static,
    ) -> Result<ManifestFile, WriteError> {
        let spec = self.table.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| unavailable("the table has lost a partition spec"))?;
        let (spec, schema) = ((**spec).clone(), self.table.current_schema().clone());
        let (snapshot_id, runtime) = (Some(self.snapshot_id), Handle::current());
        let encoding = async move {
            let memory = FileIO::new_with_memory();
            let output = memory.new_output(IN_MEMORY)?;
            let mut writer =
                ManifestWriterBuilder::new(output, snapshot_id, schema, spec).build_v2_data();
            fill(&mut writer)?;
            let manifest = writer.write_manifest_file().await?;
            iceberg::Result::Ok((manifest, memory.new_input(IN_MEMORY)?.read().await?))
        };
        let encoded = tokio::task::spawn_blocking(move || runtime.block_on(encoding)).await;
        let (manifest, content) = encoded.map_err(unavailable)?.map_err(unencodable)?;
        let key = self.new_key("manifest");
        self.files.write(&key, content).await?;
        Ok(ManifestFile {
            manifest_path: self.files.uri(&key),
            ..manifest
        })
    }

    fn new_key(&self, kind: &str) -> String {
        let (folder, number) = (folder(self.table), self.table.next_sequence_number());
        format!("{folder}{number:012}-{kind}-{}.avro", token())
    }
}

/// It may have expired since the table was loaded, so the next attempt may pass.
fn gone(uri: &str) -> WriteError {
    unavailable(format_args!("the Iceberg table's file {uri} is missing"))
}

fn damaged(uri: &str, cause: &iceberg::Error) -> WriteError {
    let cause = cause.message();
    misconfigured(format_args!(
        "the Iceberg table's file {uri} cannot be read: {cause}"
    ))
}

/// The error's source may quote a column's bounds, which are values of messages.
fn unencodable(cause: iceberg::Error) -> WriteError {
    unavailable(format_args!(
        "cannot write an Iceberg manifest: {}",
        cause.message()
    ))
}
