//! Takes the secrets out of a config that is to be shown.

use nats_sink_model::config::{Document, REDACTED};
use nats_sink_model::json::Json;

use super::schema::alternatives;

/// A key that holds one of these hides its value, whatever that is.
const SECRET_KEY_PARTS: &[&str] = &[
    "creds",
    "key_b64",
    "nkey_seed",
    "passphrase",
    "password",
    "private_key",
    "secret",
    "tls_cert_file",
    "tls_key_file",
    "token",
];

/// So does a header whose name holds one of these.
const SECRET_HEADER_PARTS: &[&str] = &[
    "auth", "cookie", "cred", "jwt", "key", "pass", "session", "sig",
];

/// With its schema, a value also loses every field that is declared a `Secret`.
pub fn redact(value: &Json, schema: Option<&Json>) -> Json {
    redact_under("", value, schema)
}

/// `shown` is the whole config, with the sinks and routes of a fan-out at its top level.
pub fn hide_outside_values(document: &Document, shown: &mut Json) {
    document.hide_outside_values(shown);
    let Json::Object(sections) = shown else {
        return;
    };
    for (key, written_at) in [("sinks", "sink.sinks"), ("routing", "sink")] {
        if let Some(section) = sections.get_mut(key) {
            document.hide_outside_values_of(written_at, section);
        }
    }
}

/// `key` is that of the nearest object member that holds the value.
fn redact_under(key: &str, value: &Json, schema: Option<&Json>) -> Json {
    let keyword = |name| {
        alternatives(schema?)
            .into_iter()
            .find_map(|form| form.get(name))
    };
    match value {
        Json::Null => Json::Null,
        _ if keyword("writeOnly").is_some() => REDACTED.into(),
        Json::String(text) => redact_text(key, text).into(),
        Json::Array(items) => Json::array(
            items
                .iter()
                .map(|item| redact_under(key, item, keyword("items"))),
        ),
        Json::Object(members) => Json::object(members.iter().map(|(name, member)| {
            let declared = keyword("properties").and_then(|fields| fields.get(name));
            let shown = if !member.is_null() && is_secret_member(key, name) {
                REDACTED.into()
            } else if key.ends_with("_env") {
                redact_under(key, member, None)
            } else {
                redact_under(name, member, declared.or(keyword("additionalProperties")))
            };
            (name, shown)
        })),
        _ => value.clone(),
    }
}

fn is_secret_member(parent: &str, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let holds_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    holds_any(SECRET_KEY_PARTS) || (parent == "headers" && holds_any(SECRET_HEADER_PARTS))
}

fn redact_text(key: &str, text: &str) -> String {
    let lower = text.trim_start().to_ascii_lowercase();
    let is_conventional = |byte: u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
    // People paste a secret where the name of its variable belongs.
    let is_pasted = key.ends_with("_env") && !text.bytes().all(is_conventional);
    let is_login = key == "dsn"
        && ["@", "password", "pwd"]
            .iter()
            .any(|part| lower.contains(part));
    if is_pasted || is_login || lower.starts_with("bearer ") || lower.starts_with("basic ") {
        return REDACTED.to_owned();
    }
    redact_if_url(text)
}

pub fn redact_if_url(text: &str) -> String {
    match text.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", redact_url(rest)),
        None => text.to_owned(),
    }
}

/// Hides the user info, query and fragment. No parser is used, because a password that was not
/// escaped would pass for a host or a path.
fn redact_url(rest: &str) -> String {
    let end = rest.find(['?', '#']).unwrap_or(rest.len());
    let tail = rest
        .get(end..=end)
        .map_or_else(String::new, |mark| format!("{mark}{REDACTED}"));
    match rest.rfind('@') {
        Some(at) if at > end => REDACTED.to_owned(),
        Some(at) => format!("{REDACTED}{}{tail}", &rest[at..end]),
        None => format!("{}{tail}", &rest[..end]),
    }
}

#[cfg(test)]
mod tests {
    use nats_sink_model::config::{Map, NULL, Secret, Setting};

    use super::*;

    fn shown(text: &str, schema: Option<&Json>) -> String {
        let shown = redact(&Json::from_json(text).unwrap(), schema);
        shown.to_string().replace(REDACTED, "*")
    }

    #[test]
    fn a_url_keeps_only_its_scheme_host_and_path() {
        for (url, expected) in [
            ("https://host/in", "https://host/in"),
            (
                "https://me:hush@host/in?sig=hush#hush",
                "https://*@host/in?*",
            ),
            ("nats://me:hu/s@h@host:4222", "nats://*@host:4222"),
            ("nats://me:hu?sh@host", "nats://*"),
            ("https://host?to=a@b&sig=hush", "https://*"),
            ("https://host#hush", "https://host#*"),
        ] {
            assert_eq!(
                shown(&format!("[{url:?}]"), None),
                format!("[{expected:?}]")
            );
        }
    }

    #[test]
    fn secrets_are_known_by_their_key_or_their_shape() {
        for (section, expected) in [
            (
                r#"{"DB_Password":[1],"token":null}"#,
                r#"{"DB_Password":"*","token":null}"#,
            ),
            (r#"{"dsn":"me/hush@db"}"#, r#"{"dsn":"*"}"#),
            (r#"{"dsn":"db?wallet_password=hush"}"#, r#"{"dsn":"*"}"#),
            (
                r#"{"id_env":"hush","user_env":"DB_USER"}"#,
                r#"{"id_env":"*","user_env":"DB_USER"}"#,
            ),
            (
                r#"{"headers":{"X-Site":"b","X-Functions-Key":"hush","X-Via":"Bearer hush"}}"#,
                r#"{"headers":{"X-Site":"b","X-Functions-Key":"*","X-Via":"*"}}"#,
            ),
            (
                r#"{"headers_env":{"Authorization":"AUTH","X-Id":"hush"}}"#,
                r#"{"headers_env":{"Authorization":"AUTH","X-Id":"*"}}"#,
            ),
        ] {
            assert_eq!(shown(section, None), expected);
        }
    }

    #[test]
    fn a_field_declared_secret_is_hidden_under_any_name() {
        nats_sink_model::section! {
            struct Sample {
                user: String,
                pin: Option<Secret> = NULL,
                more: Vec<Map<Secret>>,
            }
        }
        assert_eq!(
            shown(
                r#"{"user":"me","pin":"1","more":[{"a":"2"}]}"#,
                Some(&Sample::schema())
            ),
            r#"{"user":"me","pin":"*","more":[{"a":"*"}]}"#
        );
    }
}
