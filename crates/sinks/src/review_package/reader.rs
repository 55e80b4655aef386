//! Reads a package back, ours or one of nats-sinks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirEntry};
use std::path::Path;

use nats_sink_model::json::Json;
use nats_sink_model::record::Sha256;
use nats_sink_storage::body_digests::BodyDigests;
use nats_sink_storage::disk::Earlier;
use nats_sink_storage::read_back::{Body, FolderFormat, ReadError, Sharing, StoredRecord, load};

use super::ReviewPackageConfig;
use super::contents::{HASHES, PAYLOAD};

type Files = BTreeMap<String, Vec<u8>>;

impl FolderFormat for &ReviewPackageConfig {
    fn is_record(&self, name: &str, is_folder: bool) -> bool {
        is_folder && name.starts_with("pkg-")
    }

    fn read(&self, package: &Path) -> Result<StoredRecord, ReadError> {
        let mut files = load_files(package, |name, _| !name.starts_with('.'))?;
        let mut record = describe(&files, self.include_payload)?;
        record.body = files.remove(PAYLOAD).map(|it| Body::exact(it.into()));
        Ok(record)
    }

    fn sharing(&self) -> Sharing {
        Sharing::None
    }
}

/// Which message it holds, if every file that it lists is whole. A reviewer may have added others.
/// Without a payload its `body` is unknown.
pub(super) fn earlier(package: &Path) -> Result<Option<Earlier>, ReadError> {
    let hashes = Json::parse(&load(&package.join(HASHES))?).unwrap_or_default();
    let files = load_files(package, |name, entry| {
        let is_listed = name == HASHES || hashes.at(&["files", name]).is_some();
        is_listed && entry.file_type().is_ok_and(|kind| kind.is_file())
    })?;
    let record = describe(&files, false)?;
    let body = files.get(PAYLOAD).map(|it| BodyDigests::of_stored(it));
    let earlier = record.as_earlier(body.unwrap_or_default());
    Ok(record.faults.is_empty().then_some(earlier))
}

fn load_files(
    package: &Path,
    is_wanted: impl Fn(&str, &DirEntry) -> bool,
) -> Result<Files, ReadError> {
    let mut files = Files::new();
    for entry in fs::read_dir(package)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_wanted(&name, &entry) {
            let content = match load(&entry.path()) {
                Err(error @ ReadError::Damaged(_)) => return Err(error.at(name)),
                loaded => loaded?,
            };
            files.insert(name, content);
        }
    }
    Ok(files)
}

/// The record without its body, and with a fault for each file that is not as it is listed.
fn describe(files: &Files, needs_payload: bool) -> Result<StoredRecord, ReadError> {
    let tree = |name: &str| match files.get(name) {
        Some(text) => Json::parse(text).map_err(|cause| ReadError::damaged(cause).at(name)),
        None => Ok(Json::Null),
    };
    let (hashes, mut fields) = (tree(HASHES)?, tree("manifest.json")?);
    for part in [
        "custody",
        "metadata",
        "mission_metadata",
        "original",
        "security_labels",
    ] {
        fields = fields.with(part, tree(&format!("{part}.json"))?);
    }
    let mut record = StoredRecord::new(fields, None)?;
    for (name, content) in files.iter().filter(|(name, _)| *name != HASHES) {
        let listed = hashes.at(&["files", name, "sha256"]).and_then(Json::as_str);
        if listed.and_then(Sha256::parse) != Some(Sha256::of(content)) {
            let fault = format!("{name} is not as {HASHES} lists it");
            record.faults.push(fault);
        }
    }
    let listed = hashes.get("files").and_then(Json::as_object);
    let listed = listed.into_iter().flatten().map(|(name, _)| name.as_str());
    let owed: BTreeSet<_> = listed.chain(needs_payload.then_some(PAYLOAD)).collect();
    for name in owed.into_iter().filter(|name| !files.contains_key(*name)) {
        record.faults.push(format!("{name} is missing"));
    }
    Ok(record)
}
