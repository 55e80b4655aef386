//! `preview --input`, which needs no server.

use std::fs;

use serde_json::{Value, json};

use super::preview::in_table;
use crate::support::{
    Command, Config, Finished, assert_hides, assert_says, field, file_sink, json_lines,
};

async fn preview(config: &Config, flags: &str, lines: &[&str], code: i32) -> Finished {
    fs::write(config.directory().join("in.jsonl"), lines.join("\r\n")).unwrap();
    let command = config.command("preview --input in.jsonl").words(flags);
    command.exits_with(code).await
}

async fn objects(config: &Config, flags: &str, lines: &[&str]) -> Vec<Value> {
    json_lines(
        &preview(config, &format!("--json {flags}"), lines, 0)
            .await
            .stdout,
    )
}

#[tokio::test]
async fn rows_are_a_table_in_which_hostile_text_is_escaped_and_long_text_cut() {
    let fields = json!({"fields": [field("id", "integer"), field("note", "text")]});
    let filter = json!({"transform": {"filter": ".id != 0"}});
    let config = in_table(Config::offline(), fields).merge(filter);
    let long = json!({"id": 5, "note": "x".repeat(9000)}).to_string();
    let lines = [
        r#"{"id":1,"note":"a\n\u001b[2J"}"#,
        r#"{"id":0}"#,
        r#"{"id":"one"}"#,
        r#"{"id":4,"note":null}"#,
        &long,
    ];
    let shown = preview(&config, "", &lines, 0).await.stdout;
    let table = format!(
        "Table orders of sqlite\n#  id  note\n1  1   a\\n\\u{{1b}}[2J\n4  4   NULL\n5  5   {}…\n",
        "x".repeat(47)
    );
    let words = [
        &*table,
        "2  orders.preview  filtered: transform.filter",
        "3  orders.preview  rejected by sqlite: field id",
        "In a run: 3 stored, 1 filtered, 1 rejected.",
    ];
    assert_says(&shown, &words);
    assert!(!config.directory().join("o.db").exists());
    let whole = &objects(&config, "", &lines).await[4]["sinks"][0]["rows"][0];
    assert_eq!(whole["values"].to_string(), long);
}

#[tokio::test]
async fn a_line_is_an_envelope_only_if_the_flag_says_so() {
    let from = |name: &str, from: &str| json!({"name": name, "from": from, "type": "text"});
    let fields = [
        from("s", "subject"),
        from("h", "header:A"),
        from("b", "body"),
    ];
    let config = in_table(Config::offline(), json!({"fields": fields}));
    let lines = [
        r#"{"subject":"orders.a","headers":{"A":["x"]},"payload":{"n": 1.50}}"#,
        "",
        r#"{"body_b64":"aGk="}"#,
        r#"{"subject":"other","body":"hi"}"#,
    ];
    let values = |object: &Value| object["sinks"][0]["rows"][0]["values"].clone();
    let shown = objects(&config, "--envelopes --subject orders.b", &lines).await;
    let first = json!({"s": "orders.a", "h": "x", "b": r#"{"n": 1.50}"#});
    assert_eq!(values(&shown[0]), first);
    assert_eq!(values(&shown[1]), json!({"s": "orders.b", "b": "hi"}));
    assert_eq!(shown[1]["sequence"], 3);
    assert_eq!(shown[2]["outcome"], "unread");

    let bare = preview(&config, "--json", &lines, 0).await;
    assert_eq!(values(&json_lines(&bare.stdout)[0])["b"], lines[0]);
    assert_says(&bare.stderr, &["give --envelopes"]);
}

#[tokio::test]
async fn a_faulty_envelope_is_refused_by_its_line_and_is_not_quoted() {
    for (line, words) in [
        ("hunter2", "it is not JSON"),
        (r#"["hunter2"]"#, "must be an object"),
        (r#"{"hunter2":1}"#, "leave out --envelopes"),
        (r#"{"payload":1,"body":"hunter2"}"#, "only one of"),
        (r#"{"body_b64":"hunter2!"}"#, "must be base64"),
        (r#"{"headers":{"hunter2":1}}"#, "headers must be"),
    ] {
        let refused = preview(&Config::offline(), "--envelopes", &["{}", line], 2).await;
        assert_says(&refused.stderr, &["--input line 2: ", words]);
        assert_hides(&refused.log(), "hunter2");
    }
}

#[tokio::test]
async fn standard_input_is_read_and_set_changes_the_config() {
    let config = Config::offline();
    let script = r#"echo text | "$0" preview "$1" --input - --set sink.payload_mode=json_only"#;
    let shell = Command::new("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_nats-sink")]);
    let shown = shell.arg(config.save()).exits_with(0).await.stdout;
    assert_says(&shown, &["rejected by file: payload_mode is json_only"]);
}

#[tokio::test]
async fn each_sink_of_a_route_is_shown_and_an_optional_ones_refusal_rejects_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file://{}/lake", folder.path().display());
    let mut strict = file_sink("strict");
    strict["filename_strategy"] = "message_id".into();
    let sinks = json!({
        "lake": {"type": "archive", "url": url, "fields": [field("id", "integer")]},
        "strict": strict,
    });
    let targets = json!(["lake", {"sink": "strict", "required": false}]);
    let routes = json!([{"name": "all", "match": {"subject": ">"}, "targets": targets}]);
    let config = Config::offline().with_fanout(sinks, json!({"routes": routes}));

    let shown = &objects(&config, "", &[r#"{"id":3}"#]).await[0];
    assert_eq!(shown["outcome"], "stored");
    assert_eq!(shown["sinks"][0]["rows"][0]["values"]["id"], 3);
    assert_says(&shown["sinks"][1]["rejected"].to_string(), &["Nats-Msg-Id"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[tokio::test]
async fn deletes_and_truncates_are_shown_as_such() {
    let settings = json!({
        "changes": "debezium", "upsert_key": ["id"],
        "fields": [field("id", "integer"), field("name", "text")],
    });
    let lines = [
        r#"{"op":"c","before":null,"after":{"id":1,"name":"a"}}"#,
        r#"{"op":"d","before":{"id":1,"name":"a"},"after":null}"#,
        r#"{"op":"t"}"#,
    ];
    let shown = preview(&in_table(Config::offline(), settings), "", &lines, 0).await;
    let table = "#  change    id  name\n1  put       1   a\n2  delete    1\n3  truncate\n";
    assert_says(&shown.stdout, &["delete in sqlite", table]);
}

#[tokio::test]
async fn auto_shows_its_new_columns_and_names_the_keys_that_get_none() {
    let settings = json!({"fields": [{"auto": {"max_columns": 2}}]});
    let lines = [
        r#"{"id":1,"price":10}"#,
        r#"{"id":2,"price":10.5,"note":"a"}"#,
        r#"{"id":3,"price":"free","ghost":1}"#,
    ];
    let shown = preview(&in_table(Config::offline(), settings), "", &lines, 0).await;
    let table = "#  id  price\n1  1   10\n2  2   10.5\n";
    assert_says(&shown.stdout, &[table, "2 stored, 1 rejected"]);
    assert_says(&shown.stderr, &[r#"no column for "note", because"#]);
}

#[tokio::test]
async fn auto_makes_no_column_of_what_debezium_may_have_encoded() {
    let fields = json!([field("id", "integer"), "auto"]);
    let settings = json!({"changes": "debezium", "upsert_key": ["id"], "fields": fields});
    let lines = [
        r#"{"op":"c","after":{"id":1,"name":"Ann","born":20454,"total":"BNI="}}"#,
        r#"{"op":"c","after":{"id":2,"name":"Ann","ratio":0.5}}"#,
    ];
    let shown = objects(&in_table(Config::offline(), settings), "", &lines).await;
    assert_says(
        &shown[0]["reason"].to_string(),
        &["column for: born, total"],
    );
    assert_eq!(shown[1]["outcome"], "stored");
}

#[tokio::test]
async fn the_nearest_key_is_spelt_as_a_field_of_that_table_must_spell_it() {
    let from = |from: &str| json!({"name": "n", "from": from, "type": "text"});
    let of_event = [field("id", "integer"), from("$.nme")];
    for (settings, line, hint) in [
        (
            json!({"rows": "$.items[*]", "fields": [from("@.skuu")]}),
            r#"{"items":[{"sku":"a"}]}"#,
            "the nearest key is @.sku",
        ),
        (
            json!({"changes": "debezium", "upsert_key": ["id"], "fields": of_event}),
            r#"{"op":"c","after":{"id":1,"name":"Ann"}}"#,
            "the nearest key is $.name",
        ),
    ] {
        let shown = preview(&in_table(Config::offline(), settings), "", &[line], 0).await;
        assert_says(&shown.stderr, &[hint]);
    }
}
