//! Fills the `nats` section from a context of the NATS CLI.

use std::path::PathBuf;

use nats_sink_jetstream::connection::config::{Context, ContextError};
use nats_sink_model::config::{ConfigErrors, Document, Unset};

const KEY: &str = "nats.context";
const SERVERS: &[&str] = &["url", "urls"];
const PASSWORDS: &[&str] = &["password", "password_env"];
const OTHER_LOGINS: &[&str] = &["user", "token", "token_env", "creds_file", "nkey_seed_file"];
const IDENTITY: &[&str] = &["tls_cert_file", "tls_key_file"];
const OTHERS: &[&str] = &[
    "tls_ca_file",
    "tls_first",
    "tls_verify",
    "jetstream_domain",
    "inbox_prefix",
];

/// For `--context`. The config's own settings go, or one server could get another's login.
pub fn choose(document: &mut Document, name: &str) {
    for key in [SERVERS, PASSWORDS, OTHER_LOGINS, IDENTITY, OTHERS].concat() {
        document.remove(&format!("nats.{key}"));
    }
    document.set(KEY, name.into(), "--context");
}

/// Adds what the config leaves out, and notes the context's file. Returns a warning, if it has one.
pub fn apply(
    document: &mut Document,
    unset: Unset,
    files: &mut Vec<PathBuf>,
) -> Result<Option<String>, ConfigErrors> {
    let context = match document.text(KEY).map(Context::load) {
        None => return Ok(None),
        Some(Ok(context)) => context,
        Some(Err(error @ ContextError::Missing(_))) if unset == Unset::Warn => {
            return Ok(Some(document.remark(KEY, error.to_string())));
        }
        Some(Err(error)) => {
            return Err(ConfigErrors(vec![document.remark(KEY, error.to_string())]));
        }
    };
    let mut settings = context.settings();
    let is_written = |key: &&str| document.has(&format!("nats.{key}"));
    settings.retain(|(key, _)| !outranked_by(key).iter().any(is_written));
    for (key, value) in settings {
        document.set(&format!("nats.{key}"), value, "the NATS context");
    }
    files.push(context.file);
    Ok(None)
}

/// The settings of a config, any one of which takes the place of this one of a context.
fn outranked_by(key: &'static str) -> Vec<&'static str> {
    match key {
        "url" | "urls" => SERVERS.to_vec(),
        // A config may give only the password of the context's user.
        "user" => OTHER_LOGINS.to_vec(),
        "password" | "token" | "creds_file" | "nkey_seed_file" => {
            [PASSWORDS, OTHER_LOGINS].concat()
        }
        "tls_cert_file" | "tls_key_file" => IDENTITY.to_vec(),
        _ => vec![key],
    }
}
