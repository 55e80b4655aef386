//! Logging in to a MySQL server.

use std::path::PathBuf;
use std::time::Duration;

use mysql_async::{ClientIdentity, Conn, DriverError, Error, OptsBuilder, SslOpts};
use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;

use super::MysqlSection;
use super::connection::MysqlConnection;
use crate::shared::sql::{Connection, Database, DbError, Fault, Password, ServerUrl, log_in};

const KEEPALIVE: Duration = Duration::from_secs(30);

/// The driver skips the check of the name only when rustls's error holds this word. rustls no
/// longer prints it, but does print the name that was expected.
const ANY_NAME: &str = "NotValidForName";

#[derive(Default)]
struct Tls {
    disabled: bool,
    authorities: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    any_name: bool,
}

impl Tls {
    /// The files are read for each connection, because certificates are short-lived.
    fn options(&self) -> Result<Option<SslOpts>, DbError> {
        let read = |field: &str, path: &PathBuf| {
            std::fs::read(path).map_err(|error| {
                let problem = format_args!("cannot read the file in {field}: {error}");
                DbError::new(Fault::Misconfigured, problem)
            })
        };
        let mut options = match &self.authorities {
            _ if self.disabled => return Ok(None),
            None => SslOpts::default().with_danger_accept_invalid_certs(true),
            Some(path) => SslOpts::default()
                .with_disable_built_in_roots(true)
                .with_root_certs(vec![read("ssl_ca", path)?.into()])
                .with_danger_skip_domain_validation(self.any_name)
                .with_danger_tls_hostname_override(self.any_name.then_some(ANY_NAME)),
        };
        if let (Some(certificate), Some(key)) = (&self.certificate, &self.key) {
            let (certificate, key) = (read("ssl_cert", certificate)?, read("ssl_key", key)?);
            let identity = ClientIdentity::new(certificate.into(), key.into());
            options = options.with_client_identity(Some(identity));
        }
        Ok(Some(options))
    }

    fn is_optional(&self) -> bool {
        self.authorities.is_none() && self.certificate.is_none()
    }
}

pub(crate) struct Mysql {
    name: String,
    options: OptsBuilder,
    tls: Tls,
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
        let mut server = Self::of(url);
        // A sink leaves the zone alone, because the defaults of its users' columns depend on it.
        server.options = server.options.init(vec!["SET time_zone = '+00:00'"]);
        Ok(Self { tls, ..server })
    }

    fn of(url: ServerUrl) -> Self {
        let port = url.port.unwrap_or(3306);
        Self {
            name: format!("MySQL at {}:{port}", url.host),
            options: OptsBuilder::default()
                .ip_or_hostname(url.host)
                .tcp_port(port)
                .user(Some(url.user))
                .pass(url.password.as_ref().map(Secret::expose))
                .db_name(Some(url.database))
                .prefer_socket(false)
                .tcp_keepalive(Some(KEEPALIVE))
                .connect_attribute("program_name", "nats-sink"),
            tls: Tls::default(),
            timeout: Duration::from_secs(10),
            pool_size: 1,
        }
    }

    async fn open(&self) -> Result<MysqlConnection, DbError> {
        let secure = self.options.clone().ssl_opts(self.tls.options()?);
        let driver = match Conn::new(secure).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                if self.tls.is_optional() =>
            {
                Conn::new(self.options.clone()).await
            }
            opened => opened,
        };
        MysqlConnection::new(driver?).await
    }
}

#[async_trait]
impl Database for Mysql {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        Ok(Box::new(
            log_in(&self.name, self.timeout, self.open()).await?,
        ))
    }

    fn max_connections(&self) -> usize {
        self.pool_size
    }
}
