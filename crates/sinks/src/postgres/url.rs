//! libpq's URLs, which may name several hosts and give any of their parts as a parameter.

use std::net::IpAddr;
use std::time::Duration;

use nats_sink_storage::sql::ServerUrl;
use nats_sink_storage::sql::address::{URL_FORM, is_loopback};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::tls::{self, Tls};

pub(super) const DEFAULT_HOST: &str = "127.0.0.1";
pub(super) const DEFAULT_PORT: u16 = 5432;

const PARAMETERS: &str = "may have only the parameters host, hostaddr, port, user, password, \
    dbname, target_session_attrs, load_balance_hosts, connect_timeout, application_name, options, \
    sslmode, sslrootcert, sslcert, sslkey, channel_binding and gssencmode";

/// One place at which the server may be.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// Where to connect. The name is then only for the certificate.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        let stays = |address: IpAddr| address.to_canonical().is_loopback();
        self.is_socket() || (is_loopback(&self.name) && self.address.is_none_or(stays))
    }
}

/// What `target_session_attrs` asks of a server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

#[derive(Default)]
pub(super) struct PostgresUrl {
    pub hosts: Vec<Host>,
    /// The account, the database and what else is the same for each host.
    pub login: Config,
    pub tls: Tls,
    /// Each host is tried for the first of these before any is for the next.
    pub roles: Option<&'static [Role]>,
    pub shuffles_hosts: bool,
    pub timeout: Option<Duration>,
}

/// The lists of libpq's `host`, `hostaddr` and `port`, in which an empty entry is the default.
#[derive(Default)]
struct Lists {
    names: Vec<String>,
    addresses: Vec<String>,
    ports: Vec<String>,
}

impl Lists {
    fn in_authority(hosts: &str) -> Option<Self> {
        let mut lists = Self::default();
        for host in hosts.split(',').filter(|_| !hosts.is_empty()) {
            let (name, port) = match host.strip_prefix('[') {
                Some(rest) => match rest.split_once(']')? {
                    (name, "") => (name, ""),
                    (name, port) => (name, port.strip_prefix(':')?),
                },
                None => host.split_once(':').unwrap_or((host, "")),
            };
            let name = percent_decode_str(name).decode_utf8().ok()?;
            // It is checked even where a parameter replaces it, as it may be a piece of a password.
            port_in(port)?;
            lists.names.push(name.into());
            lists.ports.push(port.into());
        }
        Some(lists)
    }

    fn hosts(&self) -> Result<Vec<Host>, &'static str> {
        let count = self.names.len().max(self.addresses.len()).max(1);
        let fits = |list: &[String]| list.is_empty() || list.len() == count;
        if !fits(&self.names)
            || !fits(&self.addresses)
            || !(fits(&self.ports) || self.ports.len() == 1)
        {
            return Err("must have a hostaddr for each host or none, and a port for each or one");
        }
        let host = |at: usize| {
            let entry = |list: &'_ [String]| list.get(at).filter(|it| !it.is_empty()).cloned();
            let address = entry(&self.addresses);
            let port = self.ports.get(at).or(self.ports.first());
            Ok(Host {
                address: address
                    .as_deref()
                    .map(str::parse)
                    .transpose()
                    .map_err(|_| "must have IP addresses in hostaddr")?,
                name: entry(&self.names)
                    .or(address)
                    .unwrap_or(DEFAULT_HOST.into()),
                port: port_in(port.map_or("", String::as_str))
                    .ok_or("must have ports from 1 to 65535")?,
            })
        };
        (0..count).map(host).collect()
    }
}

fn port_in(text: &str) -> Option<u16> {
    match text {
        "" => Some(DEFAULT_PORT),
        _ => text.parse().ok().filter(|port| *port != 0),
    }
}

/// The URL with one made-up host, as other URLs have, and the hosts that it had.
fn without_hosts(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    // To libpq a plus is no space. Tools that write `options` mean one by it all the same.
    let escape = |part: &str| {
        if part.starts_with("options=") {
            part.to_owned()
        } else {
            part.replace('+', "%2B")
        }
    };
    let rest: String = rest.split_inclusive(['?', '&']).map(escape).collect();
    Some((format!("{scheme}://{account}@host{rest}"), hosts))
}

impl PostgresUrl {
    /// An error says what is allowed, and never quotes the URL.
    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.to_ascii_lowercase().starts_with("postgres") {
            return Err("must start with postgres:// or postgresql://".into());
        }
        let (plain, hosts) = without_hosts(text).ok_or(URL_FORM)?;
        let parts = ServerUrl::parts(&plain)?;
        let mut lists = Lists::in_authority(hosts).ok_or(URL_FORM)?;
        let mut url = Self::default();
        url.login.user(&parts.user).dbname(&parts.database);
        if let Some(password) = &parts.password {
            url.login.password(password.expose());
        }
        for (name, value) in &parts.parameters {
            let list = || value.split(',').map(str::to_owned).collect();
            match name.as_str() {
                "host" => lists.names = list(),
                "hostaddr" => lists.addresses = list(),
                "port" => lists.ports = list(),
                _ => url.set(name, value)?,
            }
        }
        url.hosts = lists.hosts()?;
        if [url.login.get_user(), url.login.get_dbname()].contains(&Some("")) {
            return Err(URL_FORM.into());
        }
        Ok(url)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "user" => _ = self.login.user(value),
            "password" => _ = self.login.password(value),
            "dbname" => _ = self.login.dbname(value),
            "application_name" => _ = self.login.application_name(value),
            "options" => _ = self.login.options(value),
            "connect_timeout" => {
                self.timeout = Some(match value.parse() {
                    Ok(0) => Duration::MAX,
                    Ok(seconds) => Duration::from_secs(seconds),
                    Err(_) => return Err("must have whole seconds in connect_timeout".into()),
                });
            }
            "load_balance_hosts" => {
                self.shuffles_hosts = match value {
                    "disable" => false,
                    "random" => true,
                    _ => return Err("must have disable or random in load_balance_hosts".into()),
                };
            }
            "target_session_attrs" => self.roles = Some(roles(value)?),
            _ if tls::is_parameter(name) => self
                .tls
                .set(name, value)
                .map_err(|allowed| format!("has a value of {name} that {allowed}"))?,
            _ => return Err(PARAMETERS.into()),
        }
        Ok(())
    }
}

fn roles(attributes: &str) -> Result<&'static [Role], &'static str> {
    Ok(match attributes {
        "any" => &[Role::Any],
        "read-write" => &[Role::ReadWrite],
        "read-only" => &[Role::ReadOnly],
        "primary" => &[Role::Primary],
        "standby" => &[Role::Standby],
        "prefer-standby" => &[Role::Standby, Role::Any],
        _ => {
            return Err(
                "must have any, read-write, read-only, primary, standby or prefer-standby \
                        in target_session_attrs",
            );
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(rest: &str) -> Result<Vec<String>, String> {
        let url = PostgresUrl::parse(&format!("postgres://{rest}"))?;
        let spell = |host: &Host| format!("{}:{}:{}", host.name, host.port, host.is_local());
        Ok(url.hosts.iter().map(spell).collect())
    }

    #[test]
    fn hosts_are_read_as_libpq_reads_them() {
        for (rest, expected) in [
            (
                "u@a:1,[::1]:2,b/d",
                &["a:1:false", "::1:2:true", "b:5432:false"][..],
            ),
            (
                "u@/d?host=a,LocalHost&port=7",
                &["a:7:false", "LocalHost:7:true"],
            ),
            ("u@%2Frun%2Fpg/d", &["/run/pg:5432:true"]),
            ("?host=/run/pg&user=u&dbname=d", &["/run/pg:5432:true"]),
            ("u@a:1/d?host=b", &["b:1:false"]),
            ("u@/d?hostaddr=192.0.2.1", &["192.0.2.1:5432:false"]),
            (
                "u@localhost/d?hostaddr=192.0.2.1",
                &["localhost:5432:false"],
            ),
            (
                "u@localhost.a.invalid/d",
                &["localhost.a.invalid:5432:false"],
            ),
            ("u@/d", &["127.0.0.1:5432:true"]),
        ] {
            assert_eq!(hosts(rest).unwrap(), expected, "{rest}");
        }
    }

    #[test]
    fn a_faulty_url_is_refused_without_a_piece_of_its_password() {
        for rest in [
            "u:hush/hush@a/d",
            "u:1/hush@a,b/d",
            "u:hush/d?user=u&port=1",
            "u:1?hush@a/d",
            "u@a/d?password=a&hush=1",
            "u:hush@a,b/d?port=1,2,3",
            "u:hush@a,b/d?hostaddr=127.0.0.1",
            "u@a/d?sslmode=hush",
        ] {
            assert!(!hosts(rest).unwrap_err().contains("hush"), "{rest}");
        }
    }

    #[test]
    fn a_plus_is_a_space_only_in_options() {
        let url = PostgresUrl::parse("postgres://u@a/d?password=a+b&options=-c+x=1").unwrap();
        assert_eq!(url.login.get_password(), Some(&b"a+b"[..]));
        assert_eq!(url.login.get_options(), Some("-c x=1"));
    }
}
