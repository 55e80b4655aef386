use nats_sink_model::config::Document;
use serde_json::{Value, json};

use super::*;

/// The faults, or else the warnings.
fn read(changes: Value) -> Result<String, String> {
    let mut section = json!({"stream": "S", "consumer": "c", "subject": "a.>"});
    for (key, value) in changes.as_object().unwrap() {
        section[key] = value.clone();
    }
    let document = Document::parse("c.json", section.to_string().as_bytes()).unwrap();
    match document.read::<NatsConfig>() {
        Ok((_, warnings)) => Ok(warnings.concat()),
        Err(errors) => Err(errors.0.concat()),
    }
}

#[test]
fn names_that_no_server_accepts_are_refused() {
    for (field, value) in [
        ("stream", ""),
        ("stream", "a.b"),
        ("consumer", "my sink"),
        ("subject", "a..b"),
        ("jetstream_domain", "*"),
        ("inbox_prefix", "_INBOX."),
        ("inbox_prefix", "_INBOX.>"),
    ] {
        let fault = read(json!({field: value})).unwrap_err();
        assert!(fault.contains(&format!(" {field}: must be")), "{fault}");
    }
    assert_eq!(
        read(json!({"consumer": "only a label", "durable": false})).unwrap(),
        ""
    );
}

#[test]
fn what_nats_sinks_accepts_but_nobody_means_is_warned_of() {
    for (changes, words) in [
        (
            json!({"url": "nats://a:4222,nats://b:4222"}),
            "one by one in urls",
        ),
        (
            json!({"urls": ["nats://a", "nats://b:99999"]}),
            "invalid port",
        ),
        (json!({"max_reconnect_attempts": 0}), "write -1"),
    ] {
        let warning = read(changes).unwrap();
        assert!(warning.contains(words), "{warning}");
    }
}

#[test]
fn no_fault_or_debug_form_shows_a_secret() {
    for changes in [
        json!({"url": "nats://user:hunter2@localhost"}),
        json!({"url": "ws://localhost", "websocket_headers": {"Authorization": "hunter2"}}),
        json!({"url": "ws://localhost", "websocket_headers_env": {"Authorization": "hunter2"}}),
        json!({"token": "hunter2", "creds_file": "hunter2"}),
    ] {
        assert!(!read(changes).unwrap_err().contains("hunter2"));
    }
    let section = r#"{"stream": "S", "consumer": "c", "subject": "a", "token_env": "hunter2",
        "url": "ws://localhost", "websocket_headers": {"X-A": "hunter2"}}"#;
    let config = NatsConfig::from_json(section).unwrap();
    assert!(!format!("{config:?} {}", config.effective()).contains("hunter2"));
}
