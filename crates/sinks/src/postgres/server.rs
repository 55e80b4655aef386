//! Logging in to a PostgreSQL server.

use std::path::PathBuf;
use std::time::Duration;

use nats_sink_model::config::setting::Plain;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{Connection, Database, DbError, Fault, Password, join, log_in};
use tokio_postgres::{Client, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::PostgresSection;
use super::connection::{PostgresConnection, Socket};
use super::errors::of_query;
use super::tls::{LESS, Tls};
use super::url::{DEFAULT_HOST, DEFAULT_PORT, Host, PostgresUrl, Role};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long sent data may go without the server's TCP acknowledgement.
const DEAD_LINK: Duration = Duration::from_secs(120);

pub(crate) struct Postgres {
    url: PostgresUrl,
    pool_size: usize,
}

impl Postgres {
    pub fn new(settings: &PostgresSection) -> Result<Self, Reason> {
        let from_environment = settings.url_env.as_ref();
        let from_environment = from_environment.map(|name| name.secret("sink.url_env"));
        let mut url = match from_environment.transpose()?.or(settings.url.clone()) {
            Some(url) => read_url(url.expose())?,
            None => url_of(settings),
        };
        if let Some(password) = Password(&settings.password, &settings.password_env).read()? {
            url.login.password(password.expose());
        }
        let file = |setting: &Option<Plain>| setting.as_deref().map(PathBuf::from);
        let tls = Tls {
            mode: settings.ssl_mode,
            authorities: file(&settings.ssl_ca),
            certificate: file(&settings.ssl_cert),
            key: file(&settings.ssl_key),
            ..Tls::default()
        };
        url.tls = tls.or(url.tls);
        url.timeout = settings
            .connection_timeout
            .map(|it| it.seconds())
            .or(url.timeout);
        Self::of(url, settings.pool_size.u64() as usize)
    }

    pub fn at(url: &str) -> Result<Self, Reason> {
        Self::of(read_url(url)?, 1)
    }

    fn of(mut url: PostgresUrl, pool_size: usize) -> Result<Self, Reason> {
        url.tls = url.tls.or_environment(|name| std::env::var(name).ok())?;
        if url.login.get_application_name().is_none() {
            url.login.application_name("nats-sink");
        }
        url.login.keepalives_idle(KEEPALIVE);
        url.login.tcp_user_timeout(DEAD_LINK);
        Ok(Self { url, pool_size })
    }

    async fn open(&self, host: &Host, role: Role) -> Result<PostgresConnection, DbError> {
        let mut config = self.url.login.clone();
        config.host(&host.name).port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        self.url.tls.negotiate(host, &mut config);
        let tls = self.url.tls.client_config(host);
        let tls = tls.map_err(DbError::misconfigured)?;
        let connected = config.connect(MakeRustlsConnect::new(tls)).await;
        let (client, socket) = connected.map_err(with_advice)?;
        // The client reports its failure.
        let socket = Socket(tokio::spawn(socket));
        check_role(&client, role).await?;
        Ok(PostgresConnection::new(client, socket))
    }
}

fn read_url(text: &str) -> Result<PostgresUrl, Reason> {
    PostgresUrl::parse(text).map_err(|problem| format!("the URL {problem}").into())
}

fn url_of(settings: &PostgresSection) -> PostgresUrl {
    let mut url = PostgresUrl::default();
    let port = settings.port.and_then(|port| port.u64().try_into().ok());
    url.hosts.push(Host {
        name: settings.host.as_deref().unwrap_or(DEFAULT_HOST).to_owned(),
        address: None,
        port: port.unwrap_or(DEFAULT_PORT),
    });
    url.login.user(settings.user.as_deref().unwrap_or_default());
    url.login
        .dbname(settings.database.as_deref().unwrap_or_default());
    url
}

fn with_advice(error: tokio_postgres::Error) -> DbError {
    // The driver shows the kind of its errors only in their words.
    let is_of_tls = error.to_string().contains("TLS handshake");
    let error = of_query(error);
    if is_of_tls {
        DbError::new(error.fault, format_args!("{error}. {LESS}"))
    } else {
        error
    }
}

async fn check_role(client: &Client, role: Role) -> Result<(), DbError> {
    const READ_ONLY: &str = "current_setting('transaction_read_only') = 'on'";
    const STANDBY: &str = "pg_is_in_recovery()";
    let (fact, wanted, problem) = match role {
        Role::Any => return Ok(()),
        Role::ReadWrite => (READ_ONLY, "f", "it is read-only"),
        Role::ReadOnly => (READ_ONLY, "t", "it is not read-only"),
        Role::Primary => (STANDBY, "f", "it is a standby"),
        Role::Standby => (STANDBY, "t", "it is no standby"),
    };
    let answer = client
        .simple_query(&format!("SELECT {fact}"))
        .await
        .map_err(of_query)?;
    let fits = |it: &_| matches!(it, SimpleQueryMessage::Row(row) if row.get(0) == Some(wanted));
    if answer.iter().any(fits) {
        Ok(())
    } else {
        Err(DbError::unavailable(format_args!(
            "{problem}, which target_session_attrs rules out"
        )))
    }
}

#[async_trait]
impl Database for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        let mut hosts = Vec::from_iter(&self.url.hosts);
        if self.url.shuffles_hosts {
            fastrand::shuffle(&mut hosts);
        }
        // With libpq's default, a standby that is listed first would hold up every write.
        let roles = self.url.roles.unwrap_or(match hosts.len() {
            1 => &[Role::Any],
            _ => &[Role::ReadWrite, Role::Any],
        });
        let timeout = self.url.timeout.unwrap_or(LOGIN_TIMEOUT);
        let mut failures = Vec::new();
        for role in roles {
            failures.clear();
            for host in &hosts {
                let name = format!("PostgreSQL at {}:{}", host.name, host.port);
                match log_in(&name, timeout, self.open(host, *role)).await {
                    Ok(connection) => return Ok(Box::new(connection)),
                    Err(error) => failures.push(error),
                }
            }
        }
        let problems = join(&failures, "; ", ToString::to_string);
        if failures.iter().any(|it| it.fault == Fault::Misconfigured) {
            Err(DbError::misconfigured(problems))
        } else {
            Err(DbError::unavailable(problems))
        }
    }

    fn max_connections(&self) -> usize {
        self.pool_size
    }
}
