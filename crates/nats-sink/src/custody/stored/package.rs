//! Review packages.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_sinks::review_package::ReviewPackageConfig;

use super::folder::{Folder, load};
use super::{Sharing, StoredRecord, Unread, find};
use crate::custody::content::{Body, Digest};

const HASHES: &str = "hashes.json";

pub(super) fn folders(config: &ReviewPackageConfig) -> Result<Folder<'_>, Reason> {
    Ok(Folder {
        root: config.directory.path()?,
        sharing: Sharing::None,
        is_record: Box::new(|name, is_folder| is_folder && name.starts_with("pkg-")),
        read_one: Box::new(|path| read(path, config.include_payload)),
    })
}

fn read(package: &Path, needs_payload: bool) -> Result<StoredRecord, Unread> {
    let place = package.display().to_string();
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(package).map_err(|cause| Unread::closed(&place, cause))? {
        let entry = entry.map_err(|cause| Unread::closed(&place, cause))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            files.insert(name, load(&entry.path())?);
        }
    }
    let tree = |name: &str| match files.get(name).map(|text| Json::parse(text)) {
        Some(Err(cause)) => Err(Unread::damaged(&place, format_args!("{name}: {cause}"))),
        parsed => Ok(parsed.and_then(Result::ok).unwrap_or_default()),
    };
    let (hashes, mut fields) = (tree(HASHES)?, tree("manifest.json")?);
    for part in ["custody", "metadata", "mission_metadata", "security_labels"] {
        fields = fields.with(part, tree(&format!("{part}.json"))?);
    }
    let mut faults = Vec::new();
    for (name, content) in files.iter().filter(|(name, _)| *name != HASHES) {
        let listed = find(&hashes, &["files", name, "sha256"]).and_then(Json::as_str);
        if listed.and_then(Digest::parse) != Some(Digest::of(content)) {
            faults.push(format!("{name} is not as {HASHES} lists it"));
        }
    }
    let listed = hashes.get("files").and_then(Json::as_object);
    let listed = listed.into_iter().flatten().map(|(name, _)| name.as_str());
    let mut owed: Vec<_> = listed
        .chain(needs_payload.then_some("payload.bin"))
        .collect();
    owed.sort_unstable();
    owed.dedup();
    owed.retain(|name| !files.contains_key(*name));
    faults.extend(owed.iter().map(|name| format!("{name} is missing")));
    let body = (files.remove("payload.bin")).map(|bytes| Body::exact(bytes.into()));
    let mut record = StoredRecord::new(place, fields, body)?;
    record.faults = faults;
    Ok(record)
}
