//! The contexts that the NATS CLI saves, as settings of the `nats` section.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use nats_sink_model::config::setting::has_controls;
use nats_sink_model::config::{MAX_CONFIG_BYTES, Secret, expand_home};
use nats_sink_model::json::Json;
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

/// The keys that say nothing about a connection.
const LABELS: [&str; 3] = ["color_scheme", "description", "name"];
/// The keys that hold a path, and our settings for them.
const PATHS: [(&str, &str); 5] = [
    ("ca", "tls_ca_file"),
    ("cert", "tls_cert_file"),
    ("creds", "creds_file"),
    ("key", "tls_key_file"),
    ("nkey", "nkey_seed_file"),
];
/// By these the CLI fetches a secret from elsewhere.
const RESOLVERS: [&str; 5] = ["data:", "env://", "file://", "nsc://", "op://"];

nats_sink_model::text! {
    /// The name of a context, which is also that of its file.
    pub struct ContextName = |text| {
        if text.is_empty() || text.contains("..") || text.contains('/') || has_controls(text) {
            return Err("must be a context's name, as `nats context ls` lists it".into());
        }
        Ok(text.to_owned())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ContextError {
    #[error("names no context in {}; `nats context ls` lists them", .0.display())]
    Missing(PathBuf),
    #[error("{0}")]
    Unusable(String),
}

impl From<String> for ContextError {
    fn from(problem: String) -> Self {
        Self::Unusable(problem)
    }
}

#[derive(Clone, Debug)]
pub struct Context {
    pub file: PathBuf,
    servers: Vec<String>,
    others: Vec<(&'static str, Secret)>,
}

impl Context {
    /// The name of the context that the CLI would use.
    pub fn selected() -> Option<String> {
        let name = match env::var("NATS_CONTEXT") {
            Ok(name) if !name.is_empty() => name,
            _ => fs::read_to_string(folder().ok()?.join("context.txt")).ok()?,
        };
        ContextName::new(name.trim())
            .ok()
            .map(|name| name.to_string())
    }

    pub fn load(name: &str) -> Result<Self, ContextError> {
        let folder = folder()?.join("context");
        let file = folder.join(format!("{}.json", ContextName::new(name)?));
        let bytes = match fs::metadata(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(ContextError::Missing(folder));
            }
            Ok(found) if !found.is_file() || found.len() > MAX_CONFIG_BYTES as u64 => {
                return Err("the context is no file of at most 1 MiB".to_owned().into());
            }
            _ => fs::read(&file).map_err(|error| format!("cannot read the context: {error}"))?,
        };
        let saved = Json::parse(&Zeroizing::new(bytes));
        let saved = saved.map_err(|error| format!("the context is not JSON: {error}"))?;
        Ok(Self::of(file, &saved)?)
    }

    fn of(file: PathBuf, saved: &Json) -> Result<Self, String> {
        let mut context = Self {
            file,
            servers: Vec::new(),
            others: Vec::new(),
        };
        for (key, value) in saved
            .as_object()
            .ok_or("the context is not a JSON object")?
        {
            // The CLI writes every key, set or not.
            let is_unset = matches!(value, Json::Null | Json::Bool(false))
                || value.as_str() == Some("")
                || value.as_array().is_some_and(<[Json]>::is_empty);
            if !is_unset && !LABELS.contains(&key.as_str()) {
                let text = match (key.as_str(), value) {
                    ("tls_first", Json::Bool(true)) => Some("true"),
                    _ => value.as_str(),
                };
                let added = text.ok_or_else(unsupported);
                let added = added.and_then(|text| context.add(key, text));
                added.map_err(|problem| {
                    format!("the context's `{}` {problem}", key.escape_debug())
                })?;
            }
        }
        Ok(context)
    }

    /// With the keys of the `nats` section.
    pub fn settings(&self) -> Vec<(&'static str, Json)> {
        let servers = match self.servers.as_slice() {
            [] => None,
            [only] => Some(("url", Json::from(only.as_str()))),
            all => Some(("urls", Json::array(all.iter().map(String::as_str)))),
        };
        let others = self
            .others
            .iter()
            .map(|(key, it)| (*key, Json::from(it.expose())));
        servers.into_iter().chain(others).collect()
    }

    fn add(&mut self, key: &str, text: &str) -> Result<(), String> {
        if let Some(&(_, setting)) = PATHS.iter().find(|(path_key, _)| *path_key == key) {
            return self.set(setting, &expanded_path(text)?);
        }
        match key {
            "url" => text
                .split(',')
                .try_for_each(|url| self.add_server(url.trim())),
            "password" | "token" if is_fetched(text) => Err(fetched()),
            "password" => self.set("password", text),
            "token" => self.set("token", text),
            "user" => self.set("user", text),
            "tls_first" => self.set("tls_first", text),
            "inbox_prefix" => self.set("inbox_prefix", text),
            "jetstream_domain" => self.set("jetstream_domain", text),
            "jetstream_event_prefix" if text == "$JS.EVENT" => Ok(()),
            "jetstream_api_prefix" if text == "$JS.API" => Ok(()),
            "jetstream_api_prefix" => {
                let domain = text
                    .strip_prefix("$JS.")
                    .and_then(|it| it.strip_suffix(".API"));
                self.set(
                    "jetstream_domain",
                    domain.ok_or("is supported only as $JS.DOMAIN.API")?,
                )
            }
            _ => Err(unsupported()),
        }
    }

    /// The CLI takes an address with no scheme, and one with a login in it.
    fn add_server(&mut self, url: &str) -> Result<(), String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        if !address.is_empty() {
            self.servers.push(format!("{scheme}://{address}"));
        }
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match login.split_once(':') {
            Some((user, password)) => {
                self.set("user", &decoded(user))?;
                self.set("password", &decoded(password))
            }
            None if login.is_empty() => Ok(()),
            None => self.set("token", &decoded(login)),
        }
    }

    fn set(&mut self, setting: &'static str, text: &str) -> Result<(), String> {
        match self.others.iter().find(|(earlier, _)| *earlier == setting) {
            Some((_, earlier)) if earlier.expose() == text => {}
            Some(_) => return Err(format!("gives a second, different {setting}")),
            None => self.others.push((setting, Secret::new(text.to_owned()))),
        }
        Ok(())
    }
}

fn unsupported() -> String {
    "is not supported; use a context without it".to_owned()
}

fn is_fetched(text: &str) -> bool {
    RESOLVERS.iter().any(|scheme| text.starts_with(scheme))
}

fn fetched() -> String {
    "points to a secret that only the NATS CLI can fetch; give it in the config".to_owned()
}

fn folder() -> Result<PathBuf, String> {
    let parent = match env::var_os("XDG_CONFIG_HOME").filter(|it| !it.is_empty()) {
        Some(parent) => PathBuf::from(parent),
        None => expand_home("~/.config", "the folder of the NATS CLI")?,
    };
    Ok(parent.join("nats"))
}

/// The CLI replaces `$NAME`, `${NAME}` and a leading `~`.
fn expanded_path(written: &str) -> Result<String, String> {
    let written = written.strip_prefix("file://").unwrap_or(written);
    if is_fetched(written) {
        return Err(fetched());
    }
    let mut parts = written.split('$');
    let mut path = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_mark = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
        let braced = part.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (name, rest) =
            braced.unwrap_or_else(|| part.split_at(part.find(is_mark).unwrap_or(part.len())));
        let value = match name {
            "" => "$".to_owned(),
            _ => env::var(name).map_err(|_| {
                format!(
                    "needs the variable {}, which is not set",
                    name.escape_debug()
                )
            })?,
        };
        path.extend([value.as_str(), rest]);
    }
    Ok(expand_home(&path, "is a path that")?.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(saved: &str) -> Result<String, String> {
        let context = Context::of(PathBuf::new(), &Json::parse(saved.as_bytes()).unwrap())?;
        Ok(Json::object(context.settings()).to_string())
    }

    #[test]
    fn a_context_gives_its_servers_login_and_files() {
        let saved = r#"{"description": "d", "url": "me:p%40ss@a.invalid, tls://b.invalid:1",
            "token": "", "tls_first": false, "windows_ca_certs_match": null,
            "ca": "file:///ca.pem", "jetstream_api_prefix": "$JS.hub.API"}"#;
        let expected = r#"{"urls":["nats://a.invalid","tls://b.invalid:1"],"user":"me","password":"p@ss","tls_ca_file":"/ca.pem","jetstream_domain":"hub"}"#;
        assert_eq!(settings(saved).unwrap(), expected);
        let home = env::home_dir().unwrap().join("a.creds");
        assert_eq!(expanded_path("~/a.creds").unwrap(), home.to_str().unwrap());
        let path = env::var("PATH").unwrap();
        assert_eq!(
            expanded_path("/$PATH/${PATH}x").unwrap(),
            format!("/{path}/{path}x")
        );
    }

    #[test]
    fn a_key_that_cannot_be_honoured_is_refused() {
        for (key, value) in [
            ("socks_proxy", r#""socks5://hunter2@a.invalid""#),
            ("nsc", r#""nsc://a/b/c""#),
            ("user_jwt", r#""hunter2""#),
            ("creds", r#""op://hunter2""#),
            ("token", r#""env://hunter2""#),
            ("jetstream_api_prefix", r#""imported""#),
            ("of_a_later_release", r#""hunter2""#),
        ] {
            let error = settings(&format!(r#"{{"{key}": {value}}}"#)).unwrap_err();
            assert!(
                error.contains(&format!("`{key}`")) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
