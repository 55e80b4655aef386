//! What `doctor` learns from a sample of the stream.

use serde_json::{Value, json};

use super::preview::in_table;
use super::{assert_found, report};
use crate::support::{Config, Rig, assert_hides, assert_says, field};

fn with_field(rig: &Rig, field: Value) -> Config {
    in_table(rig.config().with_dead_letters(), json!({"fields": [field]}))
}

#[tokio::test]
async fn a_field_that_finds_nothing_is_named_with_the_nearest_key() {
    let rig =
        Rig::with_payloads([r#"{"id":1,"to":{"city":"a"}}"#, r#"{"id":2,"rare":null}"#]).await;
    let idd = |setting: &str, value: Value| {
        let mut typo = field("idd", "integer");
        typo[setting] = value;
        typo
    };
    for (field, nearest) in [
        (field("idd", "integer"), "$.id"),
        (idd("required", true.into()), "$.id"),
        (idd("default", 0.into()), "$.id"),
        (field("city", "text"), "$.to.city"),
    ] {
        let config = with_field(&rig, field);
        let found = report(config.command("doctor"), 0).await;
        let hint = format!("the nearest key is {nearest}");
        assert_found(&found, "warning", "sample", "in any of 2 messages");
        assert_found(&found, "warning", "sample", &hint);
        assert_says(&config.run("preview", 0).await.stderr, &[&hint]);
    }
    let rare = with_field(&rig, field("rare", "text"));
    let found = report(rare.command("doctor"), 0).await;
    assert_found(&found, "ok", "sample", "2 would be stored");

    let secret = with_field(&rig, idd("in_clear", true.into())).encrypted();
    let log = secret.run("doctor", 0).await.log();
    assert_says(&log, &["finds nothing at $.idd"]);
    assert_hides(&log, "nearest key");
}

#[tokio::test]
async fn a_mask_that_finds_nothing_in_what_the_map_gives_is_named() {
    let rig = Rig::with_payloads([r#"{"to":{"email":"a","pin":null}}"#, r#"{"to":{}}"#]).await;
    let paths = ["$.email", "$..pin", "$.emial", "$.to.email"];
    let mask = paths.map(|path| json!({"path": path, "with": "remove"}));
    let config = rig.config_with(json!({"transform": {"map": ".to", "mask": mask}}));
    for command in ["doctor", "preview"] {
        let log = config.run(command, 0).await.log();
        let is_named =
            |path| log.contains(&format!("finds nothing at {path} in any of 2 messages"));
        assert_eq!(paths.map(is_named), [false, false, true, true], "{log}");
    }
}

#[tokio::test]
async fn messages_that_would_be_rejected_or_all_filtered_are_warned_of() {
    let rig = Rig::with_payloads([r#"{"id":1}"#, r#"{"id":"x"}"#]).await;
    let typed = with_field(&rig, field("id", "integer"));
    let found = report(typed.command("doctor"), 0).await;
    let words = "1 of the latest 2 messages would be rejected, such as sequence 2: field id";
    assert_found(&found, "warning", "sample", words);

    for (filter, severity, words) in [
        (".idd", "warning", "acknowledged and not stored"),
        (".id == 1", "ok", "1 would be stored and 1 filtered"),
    ] {
        let config = rig.config_with(json!({"transform": {"filter": filter}}));
        let found = report(config.command("doctor"), 0).await;
        assert_found(&found, severity, "sample", words);
    }
}
