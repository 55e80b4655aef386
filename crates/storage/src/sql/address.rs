//! Where a database is, and how to log in: what the sinks' configs and URLs share.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use nats_sink_model::config::{Reader, Secret, expand_home};
use nats_sink_model::record::Reason;
use nats_sink_model::text;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::DbError;
use nats_sink_model::config::setting::{UpperEnvName, has_controls, plain, trim};

text! {
    /// One line that is not blank, with its padding removed.
    pub struct Trimmed = |text| plain(trim(text), usize::MAX)
}

text! {
    /// The file of an embedded database.
    pub struct DatabasePath = |text| match text {
        ":memory:" => Err("must be a file, because nothing in memory is durable".into()),
        _ => plain(text, usize::MAX),
    }
}

impl DatabasePath {
    /// With `~/` expanded, and absolute, so that no driver takes it for a URI.
    pub fn resolve(&self) -> Result<PathBuf, Reason> {
        let path = expand_home(self, "sink.path")?;
        std::path::absolute(path).map_err(|error| format!("sink.path: {error}").into())
    }
}

pub const URL_FORM: &str = "must have the form scheme://user:password@host:port/database, \
                                   with any / ? # or % in a part percent-encoded";

/// Whether traffic to this host stays on the machine, so that it needs no TLS. No name is looked
/// up, because whoever answers the look-up would then decide.
pub fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.eq_ignore_ascii_case("localhost"),
    }
}

/// The parts of `scheme://user:password@host:port/database?name=value`.
#[doc(hidden)]
pub struct ServerUrl {
    pub host: String,
    pub port: Option<u16>,
    pub user: String,
    pub password: Option<Secret>,
    pub database: String,
    pub parameters: Vec<(String, String)>,
}

impl ServerUrl {
    /// An error says what is allowed, and never quotes the URL.
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = Self::parts(text)?;
        if url.user.is_empty() || url.database.is_empty() {
            return Err(URL_FORM.into());
        }
        Ok(url)
    }

    /// The same, but the user and the database may be empty.
    pub fn parts(text: &str) -> Result<Self, String> {
        // After a slash in the password, a piece of that would pass for the host.
        let is_cut = |url: &Url| {
            url.path()
                .split_once('@')
                .is_some_and(|(_, rest)| rest.contains('/'))
        };
        let url = Url::parse(text)
            .ok()
            .filter(|url| url.fragment().is_none() && !is_cut(url));
        let url = url.ok_or(URL_FORM)?;
        let decode = |part| percent_decode_str(part).decode_utf8().map_err(|_| URL_FORM);
        Ok(Self {
            host: match url.host().ok_or(URL_FORM)? {
                Host::Domain(name) => decode(name)?.into(),
                Host::Ipv4(address) => address.to_string(),
                Host::Ipv6(address) => address.to_string(),
            },
            port: url.port(),
            user: decode(url.username())?.into(),
            password: url
                .password()
                .map(decode)
                .transpose()?
                .map(|it| Secret::new(it.into())),
            database: decode(url.path().trim_start_matches('/'))?.into(),
            parameters: url.query_pairs().into_owned().collect(),
        })
    }
}

/// A config's `password` and `password_env`.
pub struct Password<'a>(pub &'a Option<Secret>, pub &'a Option<UpperEnvName>);

impl Password<'_> {
    pub fn check(&self, reader: &mut Reader) {
        match self {
            Self(Some(_), Some(_)) => {
                reader.fault("password", "must not be given with password_env")
            }
            Self(Some(password), None) => reader.require(
                !trim(password.expose()).is_empty() && !has_controls(password.expose()),
                "password",
                "must not be blank or hold a control character",
            ),
            Self(None, _) => {}
        }
    }

    pub fn read(&self) -> Result<Option<Secret>, Reason> {
        match self.1 {
            Some(variable) => Ok(Some(variable.secret("sink.password_env")?)),
            None => Ok(self.0.clone()),
        }
    }
}

/// Bounds the whole of a login, and names the server in its error.
pub async fn log_in<T>(
    server: &str,
    timeout: Duration,
    login: impl Future<Output = Result<T, DbError>>,
) -> Result<T, DbError> {
    let late = || DbError::unavailable("no answer within connection_timeout");
    let result = tokio::time::timeout(timeout, login).await;
    let result = result.unwrap_or_else(|_| Err(late()));
    result.map_err(|error| error.context(format_args!("cannot connect to {server}")))
}
