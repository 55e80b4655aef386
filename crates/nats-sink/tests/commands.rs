//! The commands that need no NATS server.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    Command, Config, assert_says, file_sink, files_under, nats_sink, project_root,
};

/// The routes use `main` and `copy`, but not `idle`.
fn fanout() -> Config {
    Config::offline().merge(json!({"sink": {
        "type": "fanout",
        "directory": null,
        "sinks": {"main": file_sink("main"), "copy": file_sink("copy"), "idle": file_sink("idle")},
        "no_match": "default_route",
        "default_targets": "main",
        "routes": [{
            "name": "new",
            "match": {"subject": "orders.new"},
            "targets": ["main", {"sink": "copy", "required": false, "timeout_ms": 300}],
        }],
    }}))
}

/// A shell script in which `$0` is the executable and `$1` the config.
fn script(text: &str, config: &Config) -> Command {
    let arguments = ["-c", text, env!("CARGO_BIN_EXE_nats-sink")];
    Command::new("/bin/sh").args(arguments).arg(config.save())
}

#[tokio::test]
async fn the_version_is_printed_alone() {
    let version = nats_sink(["--version"]).exits_with(0).await;
    assert_eq!(version.stdout, concat!(env!("CARGO_PKG_VERSION"), "\n"));
}

#[tokio::test]
async fn the_completion_script_knows_the_commands() {
    let script = nats_sink(["--show-completion", "bash"]).exits_with(0).await;
    assert!(script.stdout.contains("--all-named-sinks"));
}

#[tokio::test]
async fn validate_reports_the_sinks_and_routes_and_creates_nothing() {
    let config = fanout();
    let report = config.run("validate", 0).await;
    assert_eq!(
        report.stdout,
        "Configuration is valid.
Active sink: fanout
ACK policy: commit-then-acknowledge
Named sinks: copy (file), idle (file), main (file)
Default route targets: main (required)
Route target references:
  - new: main (required), copy (optional, minimum_wait_ms=100, timeout_ms=300)
"
    );
    let warning = report.stderr;
    assert!(
        warning.starts_with("Warning: ") && warning.lines().count() == 1,
        "{warning}"
    );
    assert!(warning.ends_with("sink.sinks.idle: has no effect: no route names it\n"));
    assert!(!config.directory().join("main").exists());
}

#[tokio::test]
async fn validate_warns_of_routes_beside_a_single_sink() {
    assert_eq!(Config::offline().run("validate", 0).await.stderr, "");
    let route = json!({"name": "r", "match": {"subject": ">"}, "targets": "a"});
    let config = Config::offline().merge(json!({"routing": {"enabled": true, "routes": [route]}}));
    let warning = config.run("validate", 0).await.stderr;
    assert_says(&warning, &["routing.routes: have no effect"]);
}

#[tokio::test]
async fn inline_sinks_give_default_waits_to_top_level_routes() {
    let mut config = fanout();
    let routes = config.json["sink"]["routes"].take();
    let config = config.merge(json!({
        "sink": {"no_match": null, "default_targets": null},
        "routing": {"enabled": true, "routes": routes},
    }));
    let shown = config.run("show-effective-config", 0).await.json();
    assert_eq!(
        shown["routing"]["routes"][0]["targets"][1]["minimum_wait_ms"],
        100
    );
}

#[tokio::test]
async fn the_effective_config_has_the_defaults_of_a_sink_that_gathers() {
    for (sink, mib) in [
        (
            json!({"type": "archive", "url": "file:///data/orders"}),
            256,
        ),
        (json!({"type": "duckdb", "path": "orders.duckdb"}), 64),
    ] {
        let show = |config: &Config| nats_sink(["show-effective-config"]).arg(config.save());
        let config = Config::offline().with_sink(sink);
        let shown = show(&config).exits_with(0).await.json();
        assert_eq!(shown["delivery"]["batch_size"], 1000);
        assert_eq!(shown["delivery"]["max_in_flight_bytes"], mib << 20);
        let config = config.merge(json!({"delivery": {"batch_size": 7}}));
        let shown = show(&config).exits_with(0).await.json();
        assert_eq!(shown["delivery"]["batch_size"], 7);
    }
}

#[tokio::test]
async fn the_effective_config_has_overrides_and_defaults_but_no_secrets() {
    let config = Config::offline().merge(json!({
        "nats": {"url": "wss://localhost/ws?ticket=hunter2", "token": "hunter2"},
        "sinks": {"top_secret": {"type": " File ", "directory": "d"}},
    }));
    let show = config.command("show-effective-config");
    let show = show.env("NATS_SINKS_LOG_LEVEL", "debug");
    let shown = show.exits_with(0).await.json();
    assert_eq!(shown["logging"]["level"], "DEBUG");
    assert_eq!(shown["delivery"]["batch_size"], 100);
    assert_eq!(shown["nats"]["url"], "wss://localhost/ws?********");
    assert_eq!(
        shown["sinks"]["top_secret"],
        json!({"type": "file", "directory": "d"})
    );
    assert!(!shown.to_string().contains("hunter2"));
}

#[tokio::test]
async fn test_sink_prepares_the_directory_and_stores_nothing() {
    let config = Config::offline();
    let dry_run = config.command("test-sink").arg("--dry-run");
    let stdout = dry_run.exits_with(0).await.stdout;
    assert!(stdout.ends_with("Dry run complete; sink was not opened.\n"));
    assert!(!config.output().exists());

    let test = config.command("test-sink").args(["--log-level", "Debug"]);
    assert_eq!(
        test.exits_with(0).await.stdout,
        "Active sink: file\nACK policy: commit-then-acknowledge\nSink test succeeded.\n"
    );
    assert!(config.output().is_dir() && files_under(&config.output()).is_empty());
}

#[tokio::test]
async fn test_sink_tests_the_routed_sinks_of_a_fanout_or_the_one_named() {
    let config = fanout();
    let exists = |name| config.directory().join(name).exists();
    config.run("test-sink", 0).await;
    assert!(exists("main") && exists("copy") && !exists("idle"));

    let named = |name, code| config.run(&format!("test-sink --sink-name {name}"), code);
    let stdout = named("idle", 0).await.stdout;
    assert!(stdout.starts_with("Named sink selected: idle (file)\n") && exists("idle"));
    let stderr = named("other", 2).await.stderr;
    assert_says(&stderr, &["no sink is named `other`; the named sinks are "]);
}

#[tokio::test]
async fn test_sink_goes_on_after_a_failure_and_exits_1() {
    let config = fanout();
    for blocked in ["copy", "main"] {
        fs::write(config.directory().join(blocked), "").unwrap();
    }
    let test = config.command("test-sink").arg("--all-named-sinks");
    let failed = test.exits_with(1).await;
    assert!(failed.stdout.ends_with("Sink test succeeded for idle.\n"));
    for blocked in ["copy", "main"] {
        let line = format!("Sink test failed: {blocked} (file): ");
        assert!(failed.stderr.contains(&line), "{}", failed.stderr);
    }
}

#[tokio::test]
async fn a_config_may_come_through_a_pipe() {
    let config = Config::offline();
    let piped = script(r#"cat "$1" | "$0" validate /dev/stdin"#, &config);
    let report = piped.exits_with(0).await.stdout;
    assert!(report.starts_with("Configuration is valid."));
}

#[test]
fn a_reader_that_has_left_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut schema = std::process::Command::new(env!("CARGO_BIN_EXE_nats-sink"));
    let output = schema.arg("schema").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_cannot_be_saved_is_a_failure() {
    let config = Config::offline();
    let full = script(r#""$0" show-effective-config "$1" >/dev/full"#, &config);
    let stderr = full.exits_with(1).await.stderr;
    assert!(
        stderr.starts_with("Cannot write to standard output"),
        "{stderr}"
    );
}

#[tokio::test]
async fn a_config_may_name_its_schema() {
    let config = Config::offline().merge(json!({"$schema": "./nats-sink.schema.json"}));
    config.run("validate", 0).await;
}

#[tokio::test]
async fn the_schema_chooses_the_keys_of_a_sink_by_its_type() {
    let schema = nats_sink(["schema"]).exits_with(0).await.json();
    let branches = schema["properties"]["sink"]["allOf"].as_array().unwrap();
    let is_file = |branch: &&Value| branch["if"]["properties"]["type"]["enum"] == json!(["file"]);
    let reference = branches.iter().find(is_file).unwrap()["then"]["$ref"]
        .as_str()
        .unwrap();
    let file = schema.pointer(reference.trim_start_matches('#')).unwrap();
    assert_eq!(file["properties"]["fsync"]["default"], true);
    assert_eq!(file["additionalProperties"], false);
}

#[tokio::test]
async fn the_schema_takes_a_part_of_a_config_and_a_reference_for_a_number() {
    let schema = nats_sink(["schema"]).exits_with(0).await.json();
    for object in [
        "",
        "/properties/nats",
        "/properties/sink",
        "/definitions/file",
    ] {
        let keywords = schema.pointer(object).unwrap();
        assert_eq!(keywords["required"], Value::Null, "{object}");
    }
    let route = &schema["properties"]["routing"]["properties"]["routes"]["items"];
    assert_eq!(route["required"][0], "name");
    let size = &schema["properties"]["delivery"]["properties"]["batch_size"];
    let forms = json!([{"type": "integer"}, {"type": "string", "pattern": r"\$\{"}]);
    assert_eq!((&size["anyOf"], &size["minimum"]), (&forms, &json!(1)));
}

#[tokio::test]
async fn the_reference_page_is_up_to_date() {
    let page = nats_sink(["schema", "--markdown"])
        .exits_with(0)
        .await
        .stdout;
    assert!(page.contains("| `batch_size` | integer from 1 up to 10000 | `100` |"));
    assert!(
        page == fs::read_to_string(project_root().join("docs/configuration.md")).unwrap(),
        "run: cargo run -q --bin nats-sink -- schema --markdown > docs/configuration.md"
    );
}

#[tokio::test]
async fn a_usage_error_shows_no_password_of_a_misplaced_url() {
    let url = "nats://user:hunter2@127.0.0.1:1?token=hunter2";
    for words in [&[url][..], &["ingest", url], &["run", "--log-level", url]] {
        let run = nats_sink(words).exits_with(2).await;
        assert!(run.stderr.contains("127.0.0.1:1"), "{}", run.stderr);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}
