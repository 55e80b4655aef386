//! ingestr's URI for ClickHouse. No error here quotes a value.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_net::tls::Trust;
use nats_sink_storage::sql::address::{URL_FORM, is_loopback};
use nats_sink_storage::sql::{DEFAULT_TIMEOUT, ServerUrl};
use url::Url;

use crate::clickhouse::ClickhouseCompression;
use crate::clickhouse::client::ClientOptions;

/// The usual ports, without TLS and with it.
const NATIVE_PORTS: [u16; 2] = [9000, 9440];
const HTTP_PORTS: [u16; 2] = [8123, 8443];
const PARAMETERS: &str =
    "http_port, secure, tls_ca_file, engine, engine.SETTING and allow_non_durable";

#[derive(Clone, Debug)]
pub(super) struct Uri {
    /// The HTTP interface, without the login.
    pub url: Url,
    pub database: String,
    user: String,
    password: Option<Secret>,
    tls_ca_file: Option<PathBuf>,
    /// What starts the name of a new table's engine: `Replicated`, `Shared` or nothing.
    pub engine_family: &'static str,
    pub engine_settings: BTreeMap<String, String>,
    pub allows_non_durable: bool,
}

/// Each is taken once, and those that are left are unknown.
struct Parameters(BTreeMap<String, String>);

impl Parameters {
    fn of(pairs: Vec<(String, String)>) -> Result<Self, Reason> {
        let mut all = BTreeMap::new();
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            if all
                .insert(name, value.clone())
                .is_some_and(|it| it != value)
            {
                return Err("has two values for one parameter".into());
            }
        }
        Ok(Self(all))
    }

    fn switch(&mut self, name: &str) -> Result<Option<bool>, Reason> {
        match self.0.remove(name).map(|it| it.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("1" | "true") => Ok(Some(true)),
            Some("0" | "false") => Ok(Some(false)),
            Some(_) => Err(format!("{name} must be 1 or 0").into()),
        }
    }

    fn engine_family(&mut self) -> Result<&'static str, Reason> {
        match self
            .0
            .remove("engine")
            .map(|it| it.to_lowercase())
            .as_deref()
        {
            None | Some("merge_tree" | "replacing_merge_tree") => Ok(""),
            Some("replicated_merge_tree") => Ok("Replicated"),
            Some("shared_merge_tree") => Ok("Shared"),
            Some(_) => Err("engine must be merge_tree, replacing_merge_tree, \
                            replicated_merge_tree or shared_merge_tree"
                .into()),
        }
    }

    /// Comes last, and refuses any other parameter.
    fn engine_settings(self) -> Result<BTreeMap<String, String>, Reason> {
        let is_word = |name: &&str| {
            !name.is_empty()
                && name
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        let setting = |(name, value): (String, String)| {
            Some((
                name.strip_prefix("engine.").filter(is_word)?.to_owned(),
                value,
            ))
        };
        let settings = self.0.into_iter().map(setting).collect::<Option<_>>();
        settings.ok_or_else(|| format!("has an unknown parameter; it takes {PARAMETERS}").into())
    }
}

/// The URI's own port is that of the native protocol, unless it is a usual one of HTTP.
fn http_url(server: &ServerUrl, given: &mut Parameters) -> Result<Url, Reason> {
    let http_port = given.0.remove("http_port").map(|it| it.parse::<u16>());
    let http_port = http_port.transpose().or(Err("http_port must be a port"))?;
    let http_port = http_port.or(server.port.filter(|it| HTTP_PORTS.contains(it)));
    // The usual port may well be that of another server on the same host.
    if http_port.is_none() && server.port.is_some_and(|it| !NATIVE_PORTS.contains(&it)) {
        return Err("must say in ?http_port= where the server's HTTP interface is".into());
    }
    let ports = [server.port, http_port];
    let has_tls_port =
        ports.contains(&Some(NATIVE_PORTS[1])) || ports.contains(&Some(HTTP_PORTS[1]));
    let is_secure = match given.switch("secure")? {
        Some(is_secure) => is_secure,
        None if has_tls_port || given.0.contains_key("tls_ca_file") => true,
        None if is_loopback(&server.host) => false,
        None => {
            return Err(
                "names another machine, and so needs ?secure=1, or ?secure=0 to send the \
                        password and the messages unencrypted"
                    .into(),
            );
        }
    };
    let port = http_port.unwrap_or(HTTP_PORTS[usize::from(is_secure)]);
    let scheme = if is_secure { "https" } else { "http" };
    let text = match &server.host {
        v6 if v6.contains(':') => format!("{scheme}://[{v6}]:{port}"),
        host => format!("{scheme}://{host}:{port}"),
    };
    Url::parse(&text).or(Err(URL_FORM.into()))
}

fn or_default(name: String) -> String {
    if name.is_empty() {
        "default".into()
    } else {
        name
    }
}

impl Uri {
    pub fn parse(text: &str) -> Result<Self, Reason> {
        let mut server = ServerUrl::parts(text)?;
        let mut given = Parameters::of(std::mem::take(&mut server.parameters))?;
        if given.switch("skip_verify")? == Some(true) {
            return Err(
                "must not skip_verify; name the server's authority in ?tls_ca_file=".into(),
            );
        }
        Ok(Self {
            url: http_url(&server, &mut given)?,
            database: or_default(server.database),
            user: or_default(server.user),
            password: server.password,
            tls_ca_file: given.0.remove("tls_ca_file").map(PathBuf::from),
            engine_family: given.engine_family()?,
            allows_non_durable: given.switch("allow_non_durable")? == Some(true),
            engine_settings: given.engine_settings()?,
        })
    }

    /// Every statement names its database, which need not exist yet.
    pub fn client_options(&self) -> Result<ClientOptions, Reason> {
        Ok(ClientOptions {
            url: self.url.clone(),
            trust: match &self.tls_ca_file {
                Some(path) => Trust::file(path, "tls_ca_file")?,
                None => Trust::System,
            },
            database: "system".into(),
            user: self.user.clone(),
            password: self.password.clone(),
            compression: ClickhouseCompression::Lz4,
            waits_for_quorum: true,
            timeout: DEFAULT_TIMEOUT,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<Uri, Reason> {
        Uri::parse(&format!("clickhouse://me:secret@{rest}"))
    }

    #[test]
    fn the_http_interface_is_found_from_ingestrs_uri() {
        for (rest, url) in [
            ("localhost", "http://localhost:8123/"),
            ("[::1]:9000/shop", "http://[::1]:8123/"),
            (
                "localhost:19000?http_port=18123&engine=",
                "http://localhost:18123/",
            ),
            ("db:9000?secure=0", "http://db:8123/"),
            ("db?secure=true&skip_verify=0", "https://db:8443/"),
            ("db:9440", "https://db:8443/"),
            ("db:8443", "https://db:8443/"),
            ("db:9440?http_port=443", "https://db/"),
        ] {
            assert_eq!(parse(rest).unwrap().url.as_str(), url);
        }
        let bare = Uri::parse("clickhouse://localhost").unwrap();
        assert_eq!([bare.user, bare.database], ["default", "default"]);
    }

    #[test]
    fn what_would_reach_another_server_or_leak_the_password_is_refused() {
        for (rest, words) in [
            ("localhost:19000", "http_port"),
            ("localhost?http_port=secret", "http_port"),
            ("db:9000", "secure=1"),
            ("db?secure=secret", "1 or 0"),
            ("db?secure=1&secure=0", "two values"),
            ("db?secure=1&skip_verify=1", "tls_ca_file"),
            ("localhost?engine=secret", "merge_tree"),
            ("localhost?secret=1", "unknown"),
            ("localhost?engine.a%20secret=1", "unknown"),
        ] {
            let reason = parse(rest).unwrap_err().to_string();
            assert!(
                reason.contains(words) && !reason.contains("secret"),
                "{reason}"
            );
        }
    }
}
