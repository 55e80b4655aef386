//! YAML, values from outside, `extends`, `--set` and the contexts of the NATS CLI.

use std::fs;

use nats_sink::config::Config;
use nats_sink_net::recorder::{Recorder, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Command, Rig, assert_hides, assert_says, nats_sink, project_root, user};

/// Nothing listens on port 1.
const NATS: &str =
    "nats:\n  url: nats://127.0.0.1:1\n  stream: S\n  consumer: c\n  subject: ev.>\n";
const FILE_SINK: &str = "sink:\n  type: file\n  directory: out\n";

/// A working directory, which is the home directory too.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let home = self.0.path();
        nats_sink(line.split(' '))
            .current_dir(home)
            .env("HOME", home)
    }

    async fn shown(&self, arguments: &str) -> Value {
        let command = self.command(&format!("show-effective-config {arguments}"));
        command.exits_with(0).await.json()
    }
}

#[test]
fn each_example_means_the_same_in_yaml() {
    let folder = Folder::with(&[]);
    let examples = |name: &str| fs::read_dir(project_root().join("examples").join(name)).unwrap();
    let mut compared = 0;
    for file in examples("sinks").chain(examples("uses")) {
        let path = file.unwrap().path();
        if path.extension().is_none_or(|it| it != "json") || path.ends_with("plugin.json") {
            continue;
        }
        let settings = nats_sink_model::json::Json::parse(&fs::read(&path).unwrap()).unwrap();
        folder.write("c.yaml", &nats_sink_model::config::to_yaml(&settings, &[]));
        let from_yaml = Config::load(&folder.0.path().join("c.yaml"));
        let from_yaml = from_yaml.unwrap_or_else(|errors| panic!("{path:?}: {errors}"));
        assert_eq!(
            from_yaml.redacted(),
            Config::load(&path).unwrap().redacted(),
            "{path:?}"
        );
        compared += 1;
    }
    assert!(compared >= 10, "{compared}");
}

#[tokio::test]
async fn settings_that_take_only_numbers_take_them_from_yaml_and_from_variables() {
    let sections = "
consumer_management: {backoff_seconds: [1, 2.5], max_deliver: 5}
mission_metadata: {default: {count: 3, code: '007'}}
sinks:
  hook: {type: http, url: 'https://a.invalid/', success_statuses: [200, '${STATUS:-204}']}
  copy: {type: file, directory: 007, file_permissions: 0640, fsync: no}
sink: {type: fanout}
routing:
  enabled: true
  routes:
    - name: all
      match: {subject: '>'}
      targets: [hook, {sink: copy, required: false, timeout_ms: 700}]
";
    let shown = Folder::with(&[("c.yml", &format!("{NATS}{sections}"))])
        .shown("c.yml")
        .await;
    assert_eq!(
        shown["sinks"]["hook"]["success_statuses"],
        json!([200, 204])
    );
    assert_eq!(
        shown["sinks"]["copy"],
        json!({"type": "file", "directory": "007", "file_permissions": "0640", "fsync": false})
    );
    assert_eq!(
        shown["routing"]["routes"][0]["targets"][1]["timeout_ms"],
        700
    );
    assert_eq!(
        shown["mission_metadata"]["default"],
        json!({"count": 3, "code": "007"})
    );
}

#[tokio::test]
async fn an_unset_name_stops_run_and_is_a_warning_where_no_secret_is_needed() {
    let sections = "sink:\n  type: http\n  url: ${HOOK}\n  headers:\n    Authorization: ${LOGIN}\n\
                    encryption:\n  enabled: true\n  key_b64: ${file:key}\n";
    let folder = Folder::with(&[("c.yaml", &format!("{NATS}{sections}"))]);
    let place = "c.yaml:8:3: sink.url: the environment variable HOOK is not set";
    let refused = folder.command("run c.yaml").exits_with(2).await;
    assert_says(&refused.stderr, &[place, "the file key does not exist"]);
    let shown = folder
        .command("show-effective-config c.yaml")
        .exits_with(0)
        .await;
    assert_says(&shown.stderr, &[&format!("Warning: {place}")]);
}

#[tokio::test]
async fn mounted_secrets_log_in_to_nats_and_to_a_sink_and_are_never_shown() {
    let rig = Rig::with_users([user("app", &[">"], &[">"])]).await;
    rig.js.publish("orders.new", "{}").await;
    let receiver = Recorder::scripted([Reply::status(200)]);
    let text = "
nats:
  url: ${SERVER}
  stream: ORDERS
  consumer: c
  subject: orders.>
  user: app
  password: ${file:${MOUNT}/password}
sink:
  type: http
  url: ${HOOK}
  allow_http: true
  headers:
    X-Site: ${SITE}
  headers_env:
    Authorization: Bearer ${file:secrets/token}
";
    let files = [
        ("c.yaml", text),
        ("secrets/password", "dummy\n"),
        ("secrets/token", "hunter2\n"),
    ];
    let folder = Folder::with(&files);
    for line in [
        "show-effective-config",
        "doctor",
        "run --until-drained --log-level DEBUG",
    ] {
        let command = folder.command(&format!("{line} c.yaml"));
        let command = command
            .env("SERVER", rig.server.url())
            .env("MOUNT", "secrets");
        let command = command
            .env("HOOK", receiver.url("/hunter2"))
            .env("SITE", "hunter2");
        let log = command.exits_with(0).await.log();
        assert_hides(&log, "hunter2");
        assert_hides(&log, "dummy");
    }
    let request = receiver.requests().pop().unwrap();
    assert_eq!(request.target, "/hunter2");
    assert_eq!(request.header("authorization"), Some("Bearer hunter2"));
}

#[test]
fn each_load_reads_its_files_anew_and_tells_whether_the_pipeline_has_changed() {
    let folder = Folder::with(&[
        ("_base.yaml", &format!("{NATS}{FILE_SINK}")),
        ("token", "a"),
    ]);
    let path = |name: &str| folder.0.path().join(name);
    let own = format!(
        "extends: _base.yaml\nnats:\n  token: ${{file:{}}}\n",
        path("token").display()
    );
    folder.write("c.yaml", &own);
    let load = || Config::load(&path("c.yaml")).unwrap();
    let first = load();
    assert_eq!(first.files, ["_base.yaml", "c.yaml", "token"].map(path));
    folder.write(
        "c.yaml",
        &format!("# Why.\n{own}logging: {{level: DEBUG}}\n"),
    );
    assert_eq!(load().fingerprint, first.fingerprint);
    folder.write("token", "b");
    assert_ne!(load().fingerprint, first.fingerprint);
}

#[tokio::test]
async fn bases_merge_from_their_own_folders_and_a_fault_names_the_file_that_it_is_in() {
    let middle = r#"{"extends": "../nats.yaml", "delivery": {"batch_size": 7},
        "message_metadata": {"labels": {"default": ["a", "b"]}}}"#;
    let own = "extends: shared/middle.json\nnats: {consumer: own}\ndelivery:\n\
               message_metadata: {labels: {default: [c]}}\n";
    let folder = Folder::with(&[
        ("in/nats.yaml", NATS),
        ("in/shared/middle.json", middle),
        ("in/c.yaml", &format!("{own}{FILE_SINK}")),
    ]);
    let shown = folder.shown("in/c.yaml").await;
    assert_eq!(
        [&shown["nats"]["stream"], &shown["nats"]["consumer"]],
        ["S", "own"]
    );
    assert_eq!(shown["delivery"]["batch_size"], 7);
    assert_eq!(shown["message_metadata"]["labels"]["default"], json!(["c"]));
    for (added, words) in [
        (
            "  durabel: true",
            "nats.yaml:6:3: nats.durabel: unknown key",
        ),
        (
            "extends: c.yaml",
            "nats.yaml:6:1: extends: leads in a circle",
        ),
        ("extends: none.yaml", "none.yaml: there is no such file"),
    ] {
        folder.write("in/nats.yaml", &format!("{NATS}{added}"));
        let refused = folder
            .command("show-effective-config in/c.yaml")
            .exits_with(2)
            .await;
        assert_says(&refused.stderr, &[words]);
    }
}

#[tokio::test]
async fn set_wins_over_a_variable_and_its_fault_names_the_flag() {
    let folder = Folder::with(&[("c.yaml", &format!("{NATS}{FILE_SINK}"))]);
    let line =
        "show-effective-config c.yaml --set nats.stream=1 --set nats.urls[0]=tls://a.invalid";
    let command = folder.command(line).env("NATS_SINKS_NATS_STREAM", "OTHER");
    let command = command.env("NATS_SINKS_NATS_CONSUMER", "${C}");
    let nats = &command.exits_with(0).await.json()["nats"];
    assert_eq!([&nats["stream"], &nats["consumer"]], ["1", "$${C}"]);
    assert_eq!(nats["urls"], json!(["tls://a.invalid"]));
    let refused = folder.command("test-sink c.yaml --set sink.fsync=perhaps");
    assert_says(
        &refused.exits_with(2).await.stderr,
        &["--set: sink.fsync: must be"],
    );
}

#[tokio::test]
async fn a_stream_plan_lets_the_worker_create_its_dead_letter_stream() {
    let letters = "dead_letter: {enabled: true, subject: dead.ev, create_stream: DEAD}\n";
    let folder = Folder::with(&[("c.yaml", &format!("{NATS}{FILE_SINK}{letters}"))]);
    let plan = folder.command("stream-plan c.yaml --json");
    let plan = plan.exits_with(0).await.json();
    assert_eq!(plan["runtime_permissions"][4], "$JS.API.STREAM.CREATE.DEAD");
}

#[tokio::test]
async fn a_variable_that_nobody_knows_gets_the_nearest_name() {
    let text = format!("{NATS}  token_env: NATS_SINKS_OURS\n{FILE_SINK}");
    let folder = Folder::with(&[("c.yaml", &text)]);
    let command = folder.command("show-effective-config c.yaml");
    let command = command
        .env("NATS_SINKS_LOG_LEVLE", "DEBUG")
        .env("NATS_SINKS_OURS", "a");
    assert_eq!(
        command.exits_with(0).await.stderr,
        "Warning: NATS_SINKS_LOG_LEVLE: this variable has no effect; did you mean \
         NATS_SINKS_LOG_LEVEL?\n"
    );
}

#[tokio::test]
async fn a_context_gives_the_server_and_the_login_to_each_command() {
    let rig = Rig::with_users([user("app", &[">"], &[">"])]).await;
    rig.js.publish("orders.new", "{}").await;
    let context = json!({"url": rig.server.url(), "user": "app", "password": "dummy", "creds": ""});
    let folder = Folder::with(&[
        (".config/nats/context/work.json", &context.to_string()),
        ("other.yaml", &format!("{NATS}  token: stale\n{FILE_SINK}")),
    ]);
    let init = folder.command("init --context work --stream ORDERS --output c.yaml");
    init.exits_with(0).await;
    let written = fs::read_to_string(folder.0.path().join("c.yaml")).unwrap();
    assert!(
        written.contains("context: work") && !written.contains("dummy"),
        "{written}"
    );
    let run = folder
        .command("run --until-drained c.yaml")
        .exits_with(0)
        .await;
    assert!(run.stdout.starts_with("Stored 1,"), "{}", run.log());
    let ingest = "ingest --context work --source-table ORDERS --dest-uri sqlite:///a.db";
    folder.command(ingest).exits_with(0).await;

    let by_flag = &folder.shown("other.yaml --context work").await["nats"];
    assert_eq!(
        (&by_flag["url"], &by_flag["token"]),
        (&context["url"], &Value::Null)
    );
    let beneath = &folder.shown("other.yaml --set nats.context=work").await["nats"];
    assert_eq!(
        (&beneath["url"], &beneath["user"]),
        (&json!("nats://127.0.0.1:1"), &Value::Null)
    );
    let refused = folder
        .command("test-sink other.yaml --context none")
        .exits_with(2)
        .await;
    assert_says(
        &refused.stderr,
        &["--context: nats.context: names no context"],
    );
}
