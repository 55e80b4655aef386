//! Logging in to a PostgreSQL server.

use std::path::PathBuf;
use std::time::Duration;

use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::PostgresConnection;
use super::tls::Tls;
use super::{PostgresSection, SslMode};
use crate::shared::setting::Plain;
use crate::shared::sql::{Connection, Database, DbError, Fault, Password, ServerUrl, log_in};

const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long sent data may go without the server's TCP acknowledgement.
const DEAD_LINK: Duration = Duration::from_secs(120);

/// With that setting off, the server reports a commit before it is durable.
const DURABLE_COMMITS: &str = "SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) struct Postgres {
    name: String,
    config: Config,
    tls: Tls,
    timeout: Duration,
    pool_size: usize,
}

impl Postgres {
    pub fn new(settings: &PostgresSection) -> Result<Self, Reason> {
        let from_environment = settings.url_env.as_ref();
        let from_environment = from_environment.map(|name| name.secret("sink.url_env"));
        let text = |setting: Option<&str>| setting.unwrap_or_default().to_owned();
        let mut server = match from_environment.transpose()?.or(settings.url.clone()) {
            Some(url) => Self::at(url.expose()).map_err(|problem| format!("the URL {problem}"))?,
            None => Self::of(&ServerUrl {
                host: settings.host.as_deref().unwrap_or("127.0.0.1").to_owned(),
                port: settings.port.and_then(|port| port.u64().try_into().ok()),
                user: text(settings.user.as_deref()),
                password: None,
                database: text(settings.database.as_deref()),
                parameters: Vec::new(),
            }),
        };
        if let Some(password) = Password(&settings.password, &settings.password_env).read()? {
            server.config.password(password.expose());
        }
        let file = |setting: &Option<Plain>| setting.as_deref().map(PathBuf::from);
        server.tls = Tls {
            mode: settings.ssl_mode.or(server.tls.mode),
            authorities: file(&settings.ssl_ca).or(server.tls.authorities),
            certificate: file(&settings.ssl_cert).or(server.tls.certificate),
            key: file(&settings.ssl_key).or(server.tls.key),
        };
        server.timeout = (settings.connection_timeout).map_or(server.timeout, |it| it.seconds());
        server.pool_size = settings.pool_size.u64() as usize;
        Ok(server)
    }

    pub fn at(url: &str) -> Result<Self, String> {
        if !url.to_ascii_lowercase().starts_with("postgres") {
            return Err("must start with postgres:// or postgresql://".into());
        }
        let url = ServerUrl::parse(url)?;
        let mut server = Self::of(&url);
        for (name, value) in &url.parameters {
            server.set(name, value).ok_or(
                "may have only the parameters sslmode (disable, prefer, require, verify-ca or \
                 verify-full), sslrootcert, sslcert, sslkey, channel_binding, connect_timeout, \
                 application_name and options",
            )?;
        }
        if server.tls.certificate.is_some() != server.tls.key.is_some() {
            return Err("must have both sslcert and sslkey, or neither".into());
        }
        Ok(server)
    }

    /// Applies one of libpq's parameters. `None` if it is not one that we have.
    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let (config, tls) = (&mut self.config, &mut self.tls);
        match (name, value) {
            ("sslmode", _) => {
                tls.mode = Some(SslMode::from_json(&Json::from(value).to_string()).ok()?)
            }
            ("sslrootcert", "system") => tls.mode = tls.mode.or(Some(SslMode::VerifyFull)),
            ("sslrootcert", _) => tls.authorities = Some(value.into()),
            ("sslcert", _) => tls.certificate = Some(value.into()),
            ("sslkey", _) => tls.key = Some(value.into()),
            ("channel_binding", "disable") => _ = config.channel_binding(ChannelBinding::Disable),
            ("channel_binding", "prefer") => {}
            ("channel_binding", "require") => _ = config.channel_binding(ChannelBinding::Require),
            ("connect_timeout", "0") => self.timeout = Duration::MAX,
            ("connect_timeout", _) => self.timeout = Duration::from_secs(value.parse().ok()?),
            ("application_name", _) => _ = config.application_name(value),
            ("options", _) => _ = config.options(value),
            _ => return None,
        }
        Some(())
    }

    fn of(url: &ServerUrl) -> Self {
        let port = url.port.unwrap_or(5432);
        let mut config = Config::new();
        config.host(&url.host).port(port).dbname(&url.database);
        config.user(&url.user).application_name("nats-sink");
        config
            .keepalives_idle(KEEPALIVE)
            .tcp_user_timeout(DEAD_LINK);
        if let Some(password) = &url.password {
            config.password(password.expose());
        }
        Self {
            name: format!("PostgreSQL at {}:{port}", url.host),
            config,
            tls: Tls::default(),
            timeout: Duration::from_secs(10),
            pool_size: 1,
        }
    }

    async fn open(&self) -> Result<PostgresConnection, DbError> {
        let mut config = self.config.clone();
        config.ssl_mode(self.tls.negotiation());
        let tls = self.tls.client_config();
        let tls = tls.map_err(|reason| DbError::new(Fault::Misconfigured, reason))?;
        let (client, socket) = config.connect(MakeRustlsConnect::new(tls)).await?;
        // It ends when the client is dropped, and the client reports its failure.
        tokio::spawn(socket);
        client.batch_execute(DURABLE_COMMITS).await?;
        Ok(PostgresConnection::new(client))
    }
}

#[async_trait]
impl Database for Postgres {
    async fn connect(&self) -> Result<Box<dyn Connection>, DbError> {
        Ok(Box::new(
            log_in(&self.name, self.timeout, self.open()).await?,
        ))
    }

    fn max_connections(&self) -> usize {
        self.pool_size
    }
}
