//! The files that a config names and a pipeline reads as it starts, so that a reload sees them change.

use std::path::PathBuf;

use nats_sink_model::config::expand_home;
use nats_sink_model::json::Json;
use nats_sink_transform::decode::DecodeRule;

/// They are listed one by one, because a plugin's setting may name a file that it keeps writing.
const SETTINGS: &[&str] = &[
    "credentials_file",
    "creds_file",
    "nkey_seed_file",
    "oci_config_file",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "tls_ca_file",
    "tls_cert_file",
    "tls_key_file",
];

/// Settings that name a folder, each with the file that is read from it.
const FOLDERS: &[(&str, &str)] = &[
    ("config_dir", "tnsnames.ora"),
    ("wallet_location", "ewallet.pem"),
];

pub(super) fn named_in(root: &Json, decode: &[DecodeRule]) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(decode.iter().flat_map(DecodeRule::schema_files));
    collect("", root, &mut files);
    files
}

fn collect(key: &str, value: &Json, files: &mut Vec<PathBuf>) {
    for (key, member) in value.as_object().into_iter().flatten() {
        collect(key, member, files);
    }
    for item in value.as_array().unwrap_or_default() {
        collect(key, item, files);
    }
    let Some(path) = value.as_str().and_then(|text| expand_home(text, key).ok()) else {
        return;
    };
    if SETTINGS.contains(&key) {
        files.push(path);
    } else if let Some((_, file)) = FOLDERS.iter().find(|(setting, _)| *setting == key) {
        files.push(path.join(file));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use nats_sink_model::config::Setting;

    use super::*;

    #[test]
    fn keys_are_found_at_any_depth_and_what_is_written_is_not() {
        let text = br#"{"nats": {"creds_file": "a"}, "metrics": {"snapshot_file": "m"},
            "sinks": {"x": {"ssl_ca": "b", "path": "db"}, "y": {"wallet_location": "w"}}}"#;
        let expected = ["a", "b", "w/ewallet.pem"].map(PathBuf::from);
        assert_eq!(named_in(&Json::parse(text).unwrap(), &[]), expected);
    }

    #[test]
    fn a_schema_is_found_with_what_it_imports() {
        let folder = tempfile::tempdir().unwrap();
        let [money, shop] = ["money.proto", "shop.proto"].map(|name| folder.path().join(name));
        fs::write(&money, r#"syntax = "proto3"; message Money {}"#).unwrap();
        let order = r#"syntax = "proto3"; import "money.proto";
            import "google/protobuf/empty.proto"; message Order { Money total = 1; }"#;
        fs::write(&shop, order).unwrap();
        let rule = serde_json::json!({"format": "protobuf", "schema": shop, "message": "Order"});
        let rule = DecodeRule::from_json(&rule.to_string()).unwrap();
        assert_eq!(named_in(&Json::Null, &[rule]), [money, shop]);
    }
}
