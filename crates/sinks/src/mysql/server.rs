//! Logging in to a MySQL server.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use mysql_async::{Conn, DriverError, Error, IoError, OptsBuilder};
use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use nats_sink_storage::sql::{Connection, Database, DbError, Password, ServerUrl, log_in};

use super::connection::MysqlConnection;
use super::errors::of_query;
use super::session::Session;
use super::tls::{LESS, Tls};
use super::{MysqlSection, sha256_login};

const KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) struct Mysql {
    name: String,
    host: String,
    options: OptsBuilder,
    tls: Tls,
    is_in_utc: bool,
    timeout: Duration,
    pool_size: usize,
}

impl Mysql {
    pub fn new(config: &MysqlSection) -> Result<Self, Reason> {
        let mut server = Self::of(ServerUrl {
            host: config.host.to_string(),
            port: u16::try_from(config.port.u64()).ok(),
            user: config.user.to_string(),
            password: Password(&config.password, &config.password_env).read()?,
            database: config.database.to_string(),
            parameters: Vec::new(),
        });
        server.tls = Tls {
            disabled: config.ssl_disabled,
            authorities: config.ssl_ca.as_deref().map(PathBuf::from),
            certificate: config.ssl_cert.as_deref().map(PathBuf::from),
            key: config.ssl_key.as_deref().map(PathBuf::from),
            any_name: !config.ssl_verify_identity,
        };
        if let Some(name) = &config.pool_name {
            server.options = server.options.connect_attribute("pool_name", name.as_str());
        }
        server.timeout = config.connection_timeout.seconds();
        server.pool_size = config.pool_size.u64() as usize;
        Ok(server)
    }

    pub fn at(url: &str) -> Result<Self, String> {
        let url = ServerUrl::parse(url)?;
        let mut tls = Tls::default();
        for (name, value) in &url.parameters {
            match (name.as_str(), value.to_ascii_lowercase().as_str()) {
                ("ssl_ca", _) => tls.authorities = Some(value.into()),
                ("ssl_cert", _) => tls.certificate = Some(value.into()),
                ("ssl_key", _) => tls.key = Some(value.into()),
                ("ssl_disabled", truth @ ("true" | "false")) => tls.disabled = truth == "true",
                ("ssl_verify_identity", truth @ ("true" | "false")) => {
                    tls.any_name = truth == "false"
                }
                ("charset", "utf8mb4") => {}
                _ => {
                    return Err(
                        "may have only the parameters ssl_ca, ssl_cert, ssl_key, and \
                                ssl_disabled and ssl_verify_identity as true or false"
                            .into(),
                    );
                }
            }
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err("must have both ssl_cert and ssl_key, or neither".into());
        }
        Ok(Self {
            tls,
            is_in_utc: true,
            ..Self::of(url)
        })
    }

    fn of(url: ServerUrl) -> Self {
        let port = url.port.unwrap_or(3306);
        Self {
            name: format!("MySQL at {}:{port}", url.host),
            host: url.host.clone(),
            options: OptsBuilder::default()
                .ip_or_hostname(url.host)
                .tcp_port(port)
                .user(Some(url.user))
                .pass(url.password.as_ref().map(Secret::expose))
                .db_name(Some(url.database))
                .prefer_socket(false)
                // So that an update counts a row that it finds and need not change.
                .client_found_rows(true)
                .tcp_keepalive(Some(KEEPALIVE))
                .connect_attribute("program_name", "nats-sink"),
            tls: Tls::default(),
            is_in_utc: false,
            timeout: Duration::from_secs(10),
            pool_size: 1,
        }
    }

    async fn open(&self) -> Result<MysqlConnection, DbError> {
        let tls = self.tls.options(&self.host);
        let tls = tls.map_err(DbError::misconfigured)?;
        let mut is_secure = tls.is_some();
        let mut driver = Conn::new(self.options.clone().ssl_opts(tls)).await;
        if matches!(
            driver,
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
        ) && self.tls.is_optional(&self.host)
        {
            is_secure = false;
            driver = Conn::new(self.options.clone()).await;
        }
        if let Err(Error::Driver(DriverError::UnknownAuthPlugin { name })) = &driver
            && name == sha256_login::PLUGIN
        {
            let tls = is_secure.then(|| self.tls.client_config(&self.host));
            let tls = tls.transpose().map_err(DbError::misconfigured)?;
            driver = sha256_login::open(self.options.clone(), tls).await;
        }
        let session = Session::new(driver.map_err(with_advice)?, self.is_in_utc)
            .await
            .map_err(of_query)?;
        Ok(MysqlConnection::new(session))
    }
}

fn unknown_plugin(plugin: &str) -> DbError {
    let problem = format_args!(
        "the account logs in with {plugin}; give it caching_sha2_password, sha256_password, \
         mysql_native_password or ed25519"
    );
    DbError::misconfigured(problem)
}

fn with_advice(error: Error) -> DbError {
    let of_tls =
        |problem: &dyn std::fmt::Display| DbError::misconfigured(format_args!("{problem}. {LESS}"));
    match &error {
        Error::Driver(DriverError::NoClientSslFlagFromServer) => of_tls(&"the server has no TLS"),
        Error::Io(IoError::Tls(cause)) => of_tls(cause),
        Error::Io(IoError::Io(cause))
            if cause.get_ref().is_some_and(|it| it.is::<rustls::Error>()) =>
        {
            of_tls(cause)
        }
        Error::Driver(DriverError::UnknownAuthPlugin { name }) => unknown_plugin(name),
        Error::Driver(DriverError::CleartextPluginDisabled) => unknown_plugin("a clear password"),
        Error::Driver(DriverError::MysqlOldPasswordDisabled) => unknown_plugin("an old password"),
        _ => of_query(error),
    }
}

#[async_trait]
impl Database for Mysql {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        // The driver panics at some challenges, such as one that it has no password for.
        let login = AssertUnwindSafe(self.open()).catch_unwind();
        let login =
            login.map(|it| it.unwrap_or_else(|_| Err(unknown_plugin("a plugin that failed"))));
        Ok(Box::new(log_in(&self.name, self.timeout, login).await?))
    }

    fn max_connections(&self) -> usize {
        self.pool_size
    }
}
