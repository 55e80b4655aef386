//! `init` and `completions`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::with_users;
use crate::support::{Command, Rig, STREAM, duckdb, nats_sink};

fn init(rig: &Rig, stream: &str, folder: &Path) -> Command {
    nats_sink(["init", "--url", &rig.server.url(), "--stream", stream]).current_dir(folder)
}

#[tokio::test]
async fn the_config_for_each_local_sink_drains_the_stream_as_it_is() {
    let rig = Rig::with_orders(3).await;
    for (sink, made) in [
        ("file", "orders"),
        ("archive", "orders"),
        ("review_package", "orders"),
        ("sqlite", "orders.sqlite"),
        ("duckdb", "orders.duckdb"),
    ] {
        if sink == "duckdb" && !duckdb::is_at_hand() {
            continue;
        }
        let folder = tempfile::Builder::new()
            .prefix("100% new")
            .tempdir()
            .unwrap();
        let command =
            init(&rig, STREAM, folder.path()).args(["--sink", sink, "--output", "c.json"]);
        command.exits_with(0).await;
        let with_config = |line: &[&str]| {
            let command = nats_sink(line).arg("c.json").current_dir(&folder);
            command.for_sink(sink).finish()
        };
        with_config(&["doctor"]).await.expect_code(0);
        assert!(!folder.path().join(made).exists());
        let run = with_config(&["run", "--until-drained"])
            .await
            .expect_code(0);
        assert!(run.stdout.starts_with("Stored 3,"), "{}", run.log());
        assert!(folder.path().join(made).exists());
    }
}

#[tokio::test]
async fn a_yaml_starter_has_comments_and_its_first_run_creates_the_dead_letter_stream() {
    let rig = Rig::with_payloads(["{}", "{"]).await;
    let folder = tempfile::tempdir().unwrap();
    let flags = "--sink sqlite --set sink.payload_mode=json_only --output c.yaml";
    init(&rig, STREAM, folder.path())
        .words(flags)
        .exits_with(0)
        .await;
    let text = fs::read_to_string(folder.path().join("c.yaml")).unwrap();
    assert!(
        text.starts_with("# ") && text.contains("\n  stream: ORDERS\n"),
        "{text}"
    );
    let command = |line: &[&str]| nats_sink(line).arg("c.yaml").current_dir(&folder);
    let doctor = command(&["doctor"]).exits_with(0).await;
    assert!(
        doctor.log().contains("will create stream"),
        "{}",
        doctor.log()
    );
    let run = command(&["run", "--until-drained"]).finish().await;
    assert!(run.stdout.starts_with("Stored 1,"), "{}", run.log());
    assert_eq!(rig.js.messages("DEAD_ORDERS_SQLITE_SINK").await.len(), 1);
}

#[tokio::test]
async fn a_second_config_of_the_same_kind_stores_the_whole_stream_too() {
    let rig = Rig::with_orders(3).await;
    for (flags, consumer, stored) in [
        (&[][..], "file-sink", "Stored 3,"),
        (&[], "file-sink-2", "Stored 3,"),
        (
            &["--set", "nats.consumer=file-sink"],
            "file-sink",
            "Stored 0,",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let command = init(&rig, STREAM, folder.path()).args(flags);
        let printed = command.exits_with(0).await;
        assert_eq!(printed.json()["nats"]["consumer"], consumer);
        fs::write(folder.path().join("c.json"), &printed.stdout).unwrap();
        let run = nats_sink(["run", "--until-drained", "c.json"]).current_dir(&folder);
        let run = run.exits_with(0).await;
        assert!(run.stdout.starts_with(stored), "{}", run.log());
    }
    assert!(rig.js.messages("DEAD_ORDERS_FILE_SINK_2").await.is_empty());
}

#[tokio::test]
async fn a_sql_sink_gets_auto_only_for_a_stream_of_json_objects() {
    let (rig, folder) = (Rig::with_orders(2).await, tempfile::tempdir().unwrap());
    let run = || {
        init(&rig, STREAM, folder.path())
            .args(["--sink", "sqlite"])
            .exits_with(0)
    };
    assert_eq!(run().await.json()["sink"]["fields"], "auto");
    rig.publish(&[], "text").await;
    let printed = run().await;
    assert_eq!(printed.json()["sink"]["fields"], Value::Null);
    assert!(
        printed.stderr.contains("sink.fields=auto"),
        "{}",
        printed.log()
    );
}

#[tokio::test]
async fn the_subject_covers_the_whole_stream() {
    let (rig, folder) = (Rig::start().await, tempfile::tempdir().unwrap());
    for (stream, settings, subject) in [
        ("ONE", json!({"subjects": ["a.*.b"]}), "a.*.b"),
        (
            "KIN",
            json!({"subjects": ["k.eu.new", "k.eu.paid.*"]}),
            "k.eu.>",
        ),
        ("STEM", json!({"subjects": ["s.x", "s.x.y"]}), "s.>"),
        ("APART", json!({"subjects": ["x.a", "y.a"]}), ">"),
        ("COPY", json!({"mirror": {"name": STREAM}}), ">"),
    ] {
        rig.js.create_stream_with(stream, settings).await;
        let printed = init(&rig, stream, folder.path()).exits_with(0).await;
        let config = printed.json();
        assert_eq!(config["nats"]["subject"], subject);
    }
}

#[tokio::test]
async fn set_gives_a_login_and_other_settings_and_no_secret_is_written() {
    let rig = with_users(&[("app", &["$JS.API.STREAM.INFO.ORDERS"])]).await;
    let folder = tempfile::tempdir().unwrap();
    let settings = [
        "nats.user=app",
        "nats.password_env=PASSWORD",
        "nats.subject=orders.new",
        "sink.fsync=false",
    ];
    let command = init(&rig, STREAM, folder.path()).env("PASSWORD", "dummy");
    let command = command.args(settings.into_iter().flat_map(|it| ["--set", it]));
    let printed = command.exits_with(0).await.stdout;
    let expected = json!({
        "nats": {"url": rig.server.url(), "stream": STREAM, "consumer": "file-sink",
            "subject": "orders.new", "user": "app", "password_env": "PASSWORD"},
        "sink": {"type": "file", "directory": "orders", "fsync": false},
        "dead_letter": {"enabled": true, "subject": "dead-letters.orders.file_sink",
            "create_stream": "DEAD_ORDERS_FILE_SINK"},
    });
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), expected);
}

#[tokio::test]
async fn what_cannot_work_is_named_and_replaces_no_file() {
    let (rig, folder) = (Rig::start().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("c.json");
    fs::write(&file, "mine").unwrap();
    for (stream, flags, code, words) in [
        (STREAM, &[][..], 2, "already exists"),
        ("NONE", &["--overwrite"], 1, "stream not found"),
        ("a b", &["--overwrite"], 2, "--stream"),
        (STREAM, &["--overwrite", "--sink", "flie"], 2, "\"file\""),
        (STREAM, &["--overwrite", "--table", "t"], 2, "--table needs"),
        (STREAM, &["--overwrite", "--sink", "s3"], 2, "sink.bucket"),
    ] {
        let command = init(&rig, stream, folder.path()).args(["--output", "c.json"]);
        let log = command.args(flags).exits_with(code).await.log();
        assert!(log.contains(words), "{log}");
        assert_eq!(fs::read_to_string(&file).unwrap(), "mine");
    }
}

#[tokio::test]
async fn each_shell_gets_a_script_and_bash_completes_with_its_own() {
    for (shell, start) in [
        ("zsh", "#compdef nats-sink"),
        ("fish", "complete -c nats-sink"),
    ] {
        let script = nats_sink(["completions", shell]).exits_with(0).await.stdout;
        assert!(
            script.contains(start) && script.contains("max-lag"),
            "{shell}"
        );
    }
    let typing = r#"eval "$("$0" completions bash)"; COMP_WORDS=(nats-sink status --max)
        COMP_CWORD=2; $(complete -p nats-sink | sed 's/.*-F //; s/ .*//') nats-sink --max status
        echo "${COMPREPLY[@]}""#;
    let bash = Command::new("/bin/bash").args(["-c", typing, env!("CARGO_BIN_EXE_nats-sink")]);
    let typed = bash.env("PATH", "/usr/bin:/bin").exits_with(0).await;
    assert_eq!(typed.log(), "--max-lag\n");
}
