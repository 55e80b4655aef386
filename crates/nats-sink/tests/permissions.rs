//! Who may read what the sinks that write files have written.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::archive::in_folder;
use crate::support::{Command, KEY, Rig, mode_of};

fn modes_under(path: &Path) -> BTreeSet<String> {
    let mode = mode_of(path);
    let entries = fs::read_dir(path).into_iter().flatten();
    let below = entries.flat_map(|entry| modes_under(&entry.unwrap().path()));
    below.chain([format!("{mode:o}")]).collect()
}

#[tokio::test]
async fn files_and_folders_are_private_unless_widened_whatever_the_umask() {
    let rig = Rig::with_payloads(["{}"]).await;
    let key = json!({"enabled": true, "key_b64": KEY});
    for (umask, permissions, expected) in [
        ("000", None, ["600", "700"]),
        ("077", Some("0640"), ["640", "750"]),
    ] {
        let package = json!({"type": "review_package", "enabled": true});
        for config in [
            in_folder(&rig, json!({"partition": "hour"})),
            rig.config(),
            rig.config_with(json!({"sink": {"type": "spool", "encryption": key}})),
            rig.config_with(json!({ "sink": package })),
        ] {
            let name = format!("{}{umask}", config.json["sink"]["type"].as_str().unwrap());
            let sink = json!({ "file_permissions": permissions });
            let config = config.merge(json!({"sink": sink, "nats": {"consumer": name}}));
            let script = format!("umask {umask}; exec \"$0\" run --until-drained \"$1\"");
            let run =
                Command::new("/bin/sh").args(["-c", &script, env!("CARGO_BIN_EXE_nats-sink")]);
            run.arg(config.save()).exits_with(0).await;
            let modes = Vec::from_iter(modes_under(&config.output()));
            assert_eq!(modes, expected, "{name}");
        }
    }
}
