//! What a user sees when the config, or the file itself, is at fault.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Command, Config, Finished, nats_sink};

const NATS: &str = r#""nats": {"stream": "S", "consumer": "c", "subject": "ev.>"}"#;
const FILE_SINK: &str = r#""sink": {"type": "file", "directory": "out"}"#;

async fn run_on(command: &str, text: impl AsRef<[u8]>, code: i32) -> Finished {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("c.json"), text).unwrap();
    let command = nats_sink([command, "c.json"]).current_dir(&directory);
    command.exits_with(code).await
}

/// The faults that `validate` lists, without their common prefix.
async fn faults(text: impl AsRef<[u8]>) -> Vec<String> {
    let refused = run_on("validate", text, 2).await;
    assert_eq!(refused.stdout, "");
    let strip = |line: &str| {
        line.strip_prefix("Configuration error: ")
            .unwrap()
            .to_owned()
    };
    refused.stderr.lines().map(strip).collect()
}

#[tokio::test]
async fn faults_within_and_between_sections_are_listed_at_once_however_the_file_is_saved() {
    let text = r#"{
  "nats": {"stream": "S", "consumer": "c", "subject": "ev.>"},
  "delivery": {"batch_sise": 5, "in_progress": {"enabled": true}},
  "logging": {"level": "warn"},
  "metric": {},
  "sink": {"type": "fanout"},
  "sinks": {"audit": {"type": "file"}, "bulk": {"type": "flie"}},
  "routing": {"enabled": true, "routes": [
    {"name": "all", "match": {"subject": ">"}, "targets": ["bulk", "audti"]}
  ]}
}"#;
    let expected = [
        ("1:1: consumer_management.ack_wait_seconds", "bind_only"),
        ("3:16: delivery.batch_sise", "did you mean `batch_size`?"),
        ("4:15: logging.level", r#"did you mean "WARNING"?"#),
        ("5:3: metric", "did you mean `metrics`?"),
        ("7:13: sinks.audit.directory", "is required"),
        ("7:49: sinks.bulk.type", r#"did you mean "file"?"#),
        (
            "9:68: routing.routes[0].targets[1]",
            "did you mean `audit`?",
        ),
    ];
    for text in [
        text.to_owned(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        let found = faults(text).await;
        assert_eq!(found.len(), expected.len(), "{found:#?}");
        for (line, (place, advice)) in found.iter().zip(expected) {
            let starts_well = line.starts_with(&format!("c.json:{place}: "));
            assert!(starts_well && line.ends_with(advice), "{line}");
        }
    }
}

#[tokio::test]
async fn a_byte_order_mark_and_crlf_change_nothing() {
    let clean = format!("{{\n{NATS},\n{FILE_SINK}\n}}\n");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let expected = run_on("show-effective-config", clean, 0).await;
    let shown = run_on("show-effective-config", windows, 0).await;
    assert_eq!(shown.stdout, expected.stdout);
}

#[tokio::test]
async fn a_markdown_fence_is_named() {
    let found = faults(format!("```json\n{{{NATS}, {FILE_SINK}}}\n```")).await;
    assert_eq!(
        found,
        ["c.json:1:1: remove the Markdown fence around the JSON"]
    );
}

#[tokio::test]
async fn a_fault_in_an_inline_fanout_is_named_where_it_was_written() {
    let text = format!(
        r#"{{{NATS}, "sink": {{"type": "fanout",
"route_match_mode": "any",
"sinks": {{"a": {{"type": "fanout"}}}},
"routes": [{{"name": "r", "match": {{}}, "targets": "a"}}]}},
"routing": {{}}}}"#
    );
    let found = faults(text).await;
    let places: Vec<_> = found
        .iter()
        .map(|line| line.split(": must").next().unwrap())
        .collect();
    assert_eq!(
        places,
        [
            "c.json:2:1: sink.route_match_mode",
            "c.json:3:17: sink.sinks.a.type",
            "c.json:4:26: sink.routes[0].match",
            "c.json:5:1: routing",
        ]
    );
}

#[tokio::test]
async fn no_command_shows_a_secret_that_is_mistyped_or_misplaced() {
    for sections in [
        json!({"sink": {"pasword": "hunter2"}}),
        json!({"sink": {"type": "hunter2"}}),
        json!({"sinks": {"db": {"type": "file", "directory": "d", "pw": "hunter2"}}}),
        json!({"nats": {"tokn": "hunter2"}}),
        json!({"nats": {"url": "nats://me:hunter2@localhost"}}),
        json!({"password": "hunter2"}),
    ] {
        let config = Config::offline().merge(sections);
        for command in ["validate", "show-effective-config", "test-sink"] {
            let log = config.run(command, 2).await.log();
            assert!(log.starts_with("Configuration error: "), "{log}");
            assert!(!log.contains("hunter2"), "{log}");
        }
    }
}

#[tokio::test]
async fn a_key_cannot_forge_a_line() {
    let found = faults(format!(r#"{{{NATS}, {FILE_SINK}, "a\n\u001b[2Jb": 1}}"#)).await;
    assert!(
        found.len() == 1 && found[0].contains(r"a\n\u{1b}[2Jb"),
        "{found:?}"
    );
}

#[tokio::test]
async fn a_fault_in_an_override_names_the_variable() {
    let config = Config::offline();
    let validate = config.command("validate");
    let validate = validate.env("NATS_SINKS_NATS_NO_ECHO", "perhaps");
    assert_eq!(
        validate.exits_with(2).await.stderr,
        "Configuration error: NATS_SINKS_NATS_NO_ECHO: nats.no_echo: must be true or false\n"
    );
}

#[tokio::test]
async fn what_is_not_a_config_file_is_named_for_what_it_is() {
    let directory = TempDir::new().unwrap();
    let huge = fs::File::create(directory.path().join("huge.json")).unwrap();
    huge.set_len(1 << 32).unwrap();
    let mkfifo = Command::new("mkfifo").arg(directory.path().join("pipe"));
    mkfifo.exits_with(0).await;
    fs::write(directory.path().join("list.json"), "[]").unwrap();
    for (path, expected) in [
        ("missing.json", "missing.json: there is no such file"),
        ("pipe", "it is a pipe that nothing has written to"),
        ("/dev/zero", "it is a device"),
        ("huge.json", "larger than the limit of 1 MiB"),
        ("list.json", "list.json:1:1: must be an object, not a list"),
    ] {
        let validate = nats_sink(["validate", path]).current_dir(&directory);
        let stderr = validate.exits_with(2).await.stderr;
        assert!(stderr.contains(expected), "{stderr}");
    }
}
