//! The rules of every sink's config. Each verdict is the one that nats-sinks 0.4.3 gives, unless
//! the test's name says otherwise.

use nats_sink_model::config::{Document, Setting};
use nats_sink_model::json::Json;
use nats_sink_net::endpoint::Endpoint;
use nats_sink_storage::facts::OnDuplicate::{Refuses, ReplacesUnlessNewer, Skips, Unknown};
use nats_sink_storage::spec::SinkConfig;
use nats_sink_storage::sql::{Field, KeySource};

use crate::palantir::foundry;
use crate::{REGISTRY, find, mysql, oracle, plugin};

const OAUTH2: &str = r#""auth_mode": "oauth2_client_credentials", "bearer_token_env": null,
    "oauth2_client_id_env": "ID", "oauth2_client_secret_env": "KEY",
    "oauth2_token_url": "https://login.invalid/token""#;

fn required_fields(sink: &str) -> &'static str {
    match sink {
        "archive" => r#""url": "file:///data/orders""#,
        "clickhouse" | "http" => r#""url": "https://a.invalid/in""#,
        "s3" => r#""bucket": "events""#,
        "mysql" => r#""database": "d", "user": "u", "password_env": "PASS""#,
        "oracle" => r#""dsn": "tcps://a.invalid/d", "user": "u", "password_env": "PASS""#,
        "postgres" => r#""database": "d", "user": "u""#,
        "duckdb" | "sqlite" => r#""path": "a.db""#,
        "file" => r#""directory": "out""#,
        "review_package" => r#""directory": "out", "enabled": true"#,
        "spool" => r#""directory": "out", "allow_unencrypted": true"#,
        "foundry" => r#""stream_push_url": "https://a.invalid/in", "bearer_token_env": "TOKEN""#,
        "gotham" => {
            r#""gotham_base_url": "https://a.invalid", "bearer_token_env": "TOKEN",
            "object_type": "a.event", "external_id_property_type": "a.id",
            "subject_property_type": "a.subject", "payload_property_type": "a.body""#
        }
        _ => "",
    }
}

/// The smallest valid config, with these fields set.
fn document(sink: &str, fields: &str) -> Document {
    let parse = |members: &str| Json::parse(format!("{{{members}}}").as_bytes()).unwrap();
    let changes = parse(fields);
    let changes = changes.as_object().unwrap().iter();
    let config = changes.fold(parse(required_fields(sink)), |config, (key, value)| {
        config.with(key, value.clone())
    });
    Document::parse("c", config.to_string().as_bytes()).unwrap()
}

/// The config and its warnings, or its faults.
fn read(sink: &str, fields: &str) -> Result<(Box<dyn SinkConfig>, Vec<String>), String> {
    let read = document(sink, fields).read_with(find(sink).unwrap().read);
    read.map_err(|errors| errors.to_string())
}

fn typed<C: Setting>(sink: &str, fields: &str) -> C {
    document(sink, fields).read_with(C::read).unwrap().0
}

/// Each line is the field to blame, or `ok`, or `warn`, and then the fields to set.
#[track_caller]
pub(crate) fn assert_verdicts(sink: &str, table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (expected, fields) = line.split_once(' ').unwrap();
        let found = match read(sink, fields) {
            Ok((_, warnings)) if warnings.is_empty() => "ok".to_owned(),
            Ok(_) => "warn".to_owned(),
            Err(faults) => faults.split(": ").nth(1).unwrap().to_owned(),
        };
        assert_eq!(found, expected, "{sink}: {line}");
    }
}

#[test]
fn a_sink_is_found_whatever_the_case_and_padding() {
    for spec in REGISTRY {
        let spelling = format!(" {}\t", spec.name.to_uppercase());
        assert_eq!(find(&spelling).map(|found| found.name), Some(spec.name));
    }
    assert!(find("oracle-nosql").is_none());
}

#[test]
fn a_sink_knows_a_duplicate_unless_a_setting_says_otherwise() {
    let facts = |sink, fields| {
        let config = read(sink, fields).unwrap().0;
        let facts = config.facts();
        (facts.key.as_str(), facts.on_duplicate, facts.stores_headers)
    };
    for spec in REGISTRY {
        let (_, on_duplicate, stores_headers) = facts(spec.name, "");
        assert!(
            ![Refuses, Unknown].contains(&on_duplicate) && stores_headers,
            "{}",
            spec.name
        );
    }
    #[rustfmt::skip]
    let cases = [
        ("file", r#""duplicate_policy": "fail""#, ("stream_sequence", Refuses, true)),
        ("file", r#""include_metadata": false"#, ("stream_sequence", Skips, false)),
        ("s3", r#""duplicate_policy": "fail_existing""#, ("idempotency_key", Refuses, true)),
        ("s3", r#""object_format": "payload""#, ("idempotency_key", Skips, false)),
        ("mysql", r#""mode": "append""#, ("stream_sequence", Refuses, true)),
        ("oracle", r#""idempotency": {"strategy": "message_id"}"#, ("message_id", ReplacesUnlessNewer, true)),
        ("http", r#""idempotency": {"enabled": "off", "required": false}"#, ("idempotency_key", Unknown, true)),
    ];
    for (sink, fields, expected) in cases {
        assert_eq!(facts(sink, fields), expected, "{sink}: {fields}");
    }
}

#[test]
fn every_setting_is_described() {
    fn assert_described(path: &str, schema: &Json) {
        let forms = schema.get("anyOf").and_then(Json::as_array);
        for form in forms.into_iter().flatten() {
            assert_described(path, form.get("items").unwrap_or(form));
        }
        let fields = schema.get("properties").and_then(Json::as_object);
        for (name, field) in fields.into_iter().flatten() {
            assert!(field.get("description").is_some(), "{path}.{name}");
            assert_described(
                &format!("{path}.{name}"),
                field.get("items").unwrap_or(field),
            );
        }
    }
    for spec in REGISTRY {
        assert_described(spec.name, &(spec.schema)());
    }
}

#[test]
fn urls_are_judged_as_written_and_not_as_a_browser_would_mend_them() {
    assert_verdicts(
        "http",
        r#"
        ok "url": "HTTPS://A.INVALID:0443/a b?#", "endpoint_allowed_hosts": ["a.Invalid"]
        ok "url": "https://[::1]:8", "endpoint_allowed_hosts": ["::1"]
        url "url": "https:a.invalid"
        url "url": "https://a.invalid:+1"
        url "url": "https://[nope]"
        url "url": "https://a.invalid\\@b.invalid"
        url "url": "https://b.a.invalid", "endpoint_allowed_hosts": ["a.invalid"]
        url "url": "http://2130706433", "allow_http_for_local_testing": true
        url "url": "http://127.0.0.2", "allow_http_for_local_testing": true
        "#,
    );
    assert_verdicts(
        "s3",
        r#"
        ok "endpoint_url": "http://[0:0:0:0:0:0:0:1]/", "allow_http_for_local_testing": true
        endpoint_url "endpoint_url": "http://127.a.invalid", "allow_http_for_local_testing": true
        endpoint_url "endpoint_url": "https://a.invalid//"
        "#,
    );
}

#[test]
fn allow_http_permits_plain_http_to_the_sections_own_host_only() {
    for (sink, field, more) in [
        ("http", "url", ""),
        ("s3", "endpoint_url", ""),
        (
            "archive",
            "endpoint_url",
            r#", "url": "s3://events/orders""#,
        ),
        ("foundry", "stream_push_url", ""),
        ("gotham", "gotham_base_url", ""),
    ] {
        let address = format!(r#""{field}": "http://a.invalid:9000"{more}"#);
        let refusal = read(sink, &address).unwrap_err();
        assert!(refusal.contains(&format!("{field}: must use https, unless allow_http")));
        read(sink, &format!(r#"{address}, "allow_http": true"#)).unwrap();
    }
    let with_tokens_from = |host: &str| {
        let login = OAUTH2.replace("https://login.invalid", host);
        read("foundry", &format!(r#"{login}, "allow_http": true"#))
    };
    with_tokens_from("http://a.invalid").unwrap();
    let refusal = with_tokens_from("http://login.invalid").unwrap_err();
    assert!(refusal.contains("oauth2_token_url: must use https"));
}

#[test]
fn a_url_that_cannot_be_reached_is_a_warning_and_gives_nothing_to_connect_to() {
    for url in [r#""https://<host>/in""#, r#""https://a.invalid\\b""#] {
        assert_verdicts("http", &format!(r#"warn "url": {url}"#));
        assert!(Endpoint::from_json(url).unwrap().url("url").is_err());
    }
    let endpoint = Endpoint::new("https://A.invalid:443/in").unwrap();
    assert_eq!(
        endpoint.url("url").unwrap().as_str(),
        "https://a.invalid/in"
    );
}

#[test]
fn addresses_that_nats_sinks_accepts_but_cannot_use_are_refused() {
    assert_verdicts("oracle_nosql", r#"endpoint "endpoint": "https://:8080""#);
    assert_verdicts("coherence", r#"address "address": "a.invalid:٣""#);
}

#[test]
fn headers_cannot_repeat_override_the_sink_or_hold_a_credential() {
    assert_verdicts(
        "http",
        r#"
        ok "headers": null, "headers_env": {"Cookie": "_A1"}
        headers "headers": {"x-a": "1", "X-A": "2"}
        headers.COOKIE "headers": {"COOKIE": "a"}
        headers.a:b "headers": {"a:b": "1"}
        headers_env.keep-alive "headers_env": {"keep-alive": "A"}
        retry_statuses "retry_statuses": null
        retry_statuses[0] "retry_statuses": [500.0]
        "#,
    );
}

#[test]
fn s3_names_and_credentials_follow_their_rules() {
    assert_verdicts(
        "s3",
        r#"
        ok "bucket": "1.2.3.999", "compression": "gzip", "object_suffix": ".GZ"
        bucket "bucket": "abc-"
        object_suffix "compression": "gzip"
        object_metadata "object_metadata": null
        profile_name "credential_mode": "profile"
        aws_session_token_env "aws_session_token_env": "TOKEN"
        "#,
    );
}

#[test]
fn each_subject_gets_its_table_with_the_settings_that_it_inherits() {
    let config: mysql::MysqlConfig = typed(
        "mysql",
        r#""payload_column": "body", "upsert_update_columns": ["BODY"], "table_routes": [
            {"subject": "a.*", "table": "app.a", "idempotency": {"strategy": "message_id"}},
            {"subject": "b.kept", "table": "NATS_SINK_EVENTS"},
            {"subject": "*.>", "table": "rest", "upsert_update_columns": []}]"#,
    );
    let tables = &config.tables;
    let positions = ["none", "a.1", "b.kept", "b.1"].map(|subject| tables.position_for(subject));
    assert_eq!(positions, [0, 1, 0, 2]);
    assert_eq!(
        tables.all()[0]
            .columns
            .name_of(Field::Payload)
            .unwrap()
            .as_str(),
        "body"
    );
    let [default, by_id, rest] = tables.all() else {
        panic!("{tables:?}");
    };
    assert_eq!(by_id.name.to_string(), "app.a");
    assert_eq!(by_id.key_source, KeySource::MessageId);
    assert_eq!(
        by_id.key_columns,
        [tables.all()[0]
            .columns
            .name_of(Field::MessageId)
            .unwrap()
            .clone()]
    );
    assert_eq!(by_id.update_columns, default.update_columns);
    assert_eq!(rest.update_columns, Some(Vec::new()));
}

/// nats-sinks has none of these settings.
#[test]
fn typed_fields_and_the_new_databases_refuse_what_cannot_work() {
    let with_id = |kind: &str, rest: &str| {
        format!(r#""fields": [{{"name": "id", "from": "$.id", "type": "{kind}"}}], {rest}"#)
    };
    let by_id = r#""upsert_key": ["id"]"#;
    for (expected, fields) in [
        ("ok", with_id("DECIMAL(18, 2)", by_id)),
        ("fields[0].type", with_id("decimal(39,2)", by_id)),
        (
            "fields[0].name",
            with_id("text", r#""columns": {"subject": "ID"}"#),
        ),
        ("upsert_key", with_id("float", by_id)),
        ("upsert_key", with_id("list(text)", by_id)),
        (
            "fields[0].from",
            with_id("text", by_id).replace("$.id", "@.id"),
        ),
        (
            "fields[0].from",
            with_id("text", by_id).replace("$.id", "key"),
        ),
        ("upsert_key", with_id("text", r#""upsert_key": ["other"]"#)),
        (
            "upsert_key",
            with_id("text", &format!(r#"{by_id}, "mode": "append""#)),
        ),
        (
            "idempotency",
            with_id(
                "text",
                &format!(r#"{by_id}, "idempotency": {{"strategy": "message_id"}}"#),
            ),
        ),
        ("path", r#""path": ":memory:""#.into()),
    ] {
        assert_verdicts("sqlite", &format!("{expected} {fields}"));
    }
    assert_verdicts(
        "postgres",
        r#"
        ok "database": null, "user": null, "url": "postgresql://u:p%40@[::1]/d?sslmode=verify-ca"
        url "database": null, "user": null, "url": "postgres://u@a.invalid/d?sslmod=require"
        url "database": null, "user": null, "url": "postgres://u:p#1@a.invalid/d"
        user "database": null, "url_env": "URL"
        database "database": null
        ssl_mode "ssl_mode": "disable", "ssl_ca": "ca.pem"
        ok "table": "a\"; DROP TABLE b"
        table "table": "öööööööööööööööööööööööööööööööö"
        "#,
    );
}

#[test]
fn changes_and_rows_need_a_key_that_each_message_can_name() {
    let field =
        |from: &str| format!(r#""fields": [{{"name": "id", "from": {from}, "type": "text"}}]"#);
    let cases = r#"
        ok "subject:2" "changes": "tombstones", KEYED, "deleted_column": "gone"
        ok ["$.id","header:Id"] "changes": "tombstones", KEYED
        ok "key" "changes": "kv", KEYED
        ok "$.id" "changes": "debezium", KEYED
        changes "subject:2" "changes": "tombstones"
        changes "subject:2" "changes": "tombstones", KEYED, "mode": "insert_ignore"
        upsert_key "$.id" "changes": "tombstones", KEYED
        upsert_key "header:Id" "changes": "kv", KEYED
        upsert_key "stream_sequence" "changes": "debezium", KEYED
        upsert_key "header:Id","default":"0" "changes": "tombstones", KEYED
        fields[0].from "key" "changes": "tombstones", KEYED
        deleted_column "subject:2" KEYED, "deleted_column": "gone"
        deleted_column "key" "changes": "kv", KEYED, "deleted_column": "ID"
        missing "$.id" "missing": "keep"
        rows "key" "changes": "kv", KEYED, "rows": "$[*]"
        ok "@.id" "rows": "$[*]", KEYED
        ok "$.id" "rows": "$.a[*]", "upsert_key": ["id", "row_index"], "event_columns": []
        upsert_key "$.id" "rows": "$.a[*]", KEYED
        upsert_key "$.id" "upsert_key": ["row_index"]
        event_columns "@" "rows": "$[*]", "event_columns": ["message_id"], "idempotency": {"strategy": "message_id"}
        ok "$.id" "changes": "debezium", "table_routes": [{"subject": "a", "table": "a", KEYED}]
        table_routes[0].changes "$.id" "changes": "debezium", "table_routes": [{"subject": "a", "table": "a"}]
        table_routes[0].upsert_key "$.id" KEYED, "table_routes": [{"subject": "a", "table": "a", "fields": []}]
        table_routes[0].table "$.id" "table": "a", "table_routes": [{"subject": "a", "table": "a", "fields": []}]
    "#;
    for case in cases.trim().lines() {
        let (expected, rest) = case.trim().split_once(' ').unwrap();
        let (from, rest) = rest.split_once(' ').unwrap();
        let rest = rest.replace("KEYED", r#""upsert_key": ["id"]"#);
        assert_verdicts("sqlite", &format!("{expected} {}, {rest}", field(from)));
    }
}

#[test]
fn mysql_keeps_the_case_of_tables_and_oracle_does_not() {
    let route = r#""table_routes": [{"subject": "a", "table": "nats_sink_events",
        "idempotency": {"strategy": "message_id"}}]"#;
    assert!(read("mysql", route).is_ok());
    assert!(
        read("oracle", route)
            .unwrap_err()
            .contains("table_routes[0].table")
    );
    let config: oracle::OracleConfig = typed(
        "oracle",
        r#""staging": {"enabled": true, "table": "app.load#1"}"#,
    );
    assert_eq!(
        config.staging.target().unwrap().name.to_string(),
        "APP.LOAD#1"
    );
}

#[test]
fn columns_that_cannot_work_are_refused_for_mysql_and_a_warning_for_oracle() {
    for (blamed, fields) in [
        ("columns.subject", r#""columns": {"subject": "a.b"}"#),
        ("payload_column", r#""payload_column": "subject""#),
        ("idempotency.columns", r#""columns": {"stream_name": "S"}"#),
        (
            "idempotency.columns",
            r#""idempotency": {"columns": ["LABELS", "labels"]}"#,
        ),
    ] {
        assert_verdicts("mysql", &format!("{blamed} {fields}"));
        assert_verdicts("oracle", &format!("warn {fields}"));
    }
}

#[test]
fn a_sql_name_is_any_text_that_the_database_can_quote() {
    for sink in ["mysql", "oracle"] {
        assert_verdicts(
            sink,
            r#"
            ok "table": "Größe.a`b -- ?"
            table "table": "a\n"
            table "table": "a.b.c"
            headers_column "headers_column": "a "
            table_routes[0].table "table_routes": [{"subject": "a", "table": ".a"}]
            "#,
        );
    }
    assert_verdicts("mysql", r#"ok "table": "a\"b""#);
    assert_verdicts("oracle", r#"table "table": "a\"b""#);
}

#[test]
fn the_token_url_is_held_to_the_allow_list_too() {
    let listed = format!(r#"{OAUTH2}, "endpoint_allowed_hosts": ["a.invalid"]"#);
    for sink in ["foundry", "gotham"] {
        assert!(
            read(sink, &listed)
                .unwrap_err()
                .contains("oauth2_token_url")
        );
    }
    let config: foundry::FoundryConfig = typed("foundry", OAUTH2);
    let token_url = config.service_settings().token.oauth2_token_url.unwrap();
    assert_eq!(token_url.host(), "login.invalid");
}

#[test]
fn unlike_in_nats_sinks_the_default_title_prefix_may_be_written_out() {
    assert_verdicts("gotham", r#"ok "object_title_prefix": "nats-sinks event ""#);
}

#[test]
fn the_login_must_suit_the_nosql_deployment() {
    assert_verdicts(
        "oracle_nosql",
        r#"
        ok "deployment_mode": "cloud", "auth_mode": "instance_principal", "compartment_id": "c"
        auth_mode "auth_mode": "instance_principal"
        auth_mode "deployment_mode": "cloudsim", "auth_mode": "store_access_token"
        "#,
    );
}

#[test]
fn secrets_show_neither_in_faults_nor_in_debug_output() {
    for (sink, fields) in [
        ("mysql", r#""password_env": "hunter2""#),
        ("mysql", r#""password_env": null, "password": "hunter2""#),
        (
            "oracle",
            r#""wallet_location": "w", "wallet_password": "hunter2""#,
        ),
        ("http", r#""url": "https://u:hunter2@a.invalid""#),
        ("http", r#""url": "https://a.invalid/hooks/hunter2""#),
        ("http", r#""headers": {"Authorization": "hunter2"}"#),
    ] {
        assert!(
            !format!("{:?}", read(sink, fields)).contains("hunter2"),
            "{fields}"
        );
    }
}

#[test]
fn the_name_of_a_plugin_is_tidied_and_is_never_a_path() {
    let read = plugin::PluginsConfig::from_json;
    let listed = read(r#"{"allowed_sinks": [" Acme "]}"#).unwrap();
    assert_eq!(listed.allowed_sinks[0].as_str(), "acme");
    assert!(read(r#"{"allowed_sinks": ["a/../b"]}"#).is_err());
}
