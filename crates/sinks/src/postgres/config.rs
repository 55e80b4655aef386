//! The settings of the `postgres` sink.

use nats_sink_model::choice;
use nats_sink_model::config::setting::{Plain, UpperEnvName};
use nats_sink_model::config::{Int, NULL, PositiveFloat, Reader, Secret, UNBOUNDED};
use nats_sink_storage::sql::{Case, Length, NameRules, Password, SqlConfig, Trimmed, sql_section};

use super::url::PostgresUrl;

const NAMES: NameRules = NameRules {
    longest: Length::Bytes(63),
    takes_quotes: true,
    case: Case::Lower,
    lenient: false,
};

pub type PostgresConfig = SqlConfig<PostgresSection>;

sql_section! {
    /// Writes each record as a row in PostgreSQL. It creates tables and columns in lower case.
    pub struct PostgresSection {
        /// Selects this sink.
        r#type: String = "postgres",
        /// `postgres://user:password@host:port/database?sslmode=...`, in place of `host`, `port`,
        /// `database` and `user`. The other settings take precedence over it.
        url: Option<Secret> = NULL,
        /// The environment variable that holds the URL.
        url_env: Option<UpperEnvName> = NULL,
        /// The server's name or IP address, or the folder of its Unix socket. Null is 127.0.0.1.
        host: Option<Trimmed> = NULL,
        /// The server's port. Null is 5432.
        port: Option<Int<1, 65_535>> = NULL,
        /// The database that holds the tables.
        database: Option<Trimmed> = NULL,
        /// The account to log in with.
        user: Option<Trimmed> = NULL,
        /// The account's password. `password_env` keeps it out of the file.
        password: Option<Secret> = NULL,
        /// The environment variable that holds the password.
        password_env: Option<UpperEnvName> = NULL,
        /// How many seconds to wait for a connection to each host. Null is 10.
        connection_timeout: Option<PositiveFloat<UNBOUNDED>> = NULL,
        /// As libpq's `sslmode`. Null is `PGSSLMODE`, or else `verify-full`; but `prefer` for a
        /// loopback host without `ssl_ca`.
        ssl_mode: Option<SslMode> = NULL,
        /// A PEM file of the authorities that may sign the server's certificate, in place of the
        /// system's, which `system` names.
        ssl_ca: Option<Plain> = NULL,
        /// A PEM file with the client's certificate, for mutual TLS. Needs `ssl_key`.
        ssl_cert: Option<Plain> = NULL,
        /// A PEM file with the key of `ssl_cert`.
        ssl_key: Option<Plain> = NULL,
        /// The most connections to hold open.
        pool_size: Int<1, 32> = 4,
    }
    check = PostgresSection::check,
    names = NAMES
}

impl PostgresSection {
    fn check(&mut self, reader: &mut Reader) {
        Password(&self.password, &self.password_env).check(reader);
        let has_url = self.url.is_some() || self.url_env.is_some();
        for (field, is_given, is_required) in [
            ("host", self.host.is_some(), false),
            ("port", self.port.is_some(), false),
            ("database", self.database.is_some(), true),
            ("user", self.user.is_some(), true),
        ] {
            if has_url {
                reader.require(!is_given, field, "must not be given with url or url_env");
            } else if is_required {
                reader.require(
                    is_given,
                    field,
                    "is required, unless url or url_env is given",
                );
            }
        }
        if let Some(url) = &self.url {
            reader.require(
                self.url_env.is_none(),
                "url",
                "must not be given with url_env",
            );
            if let Err(problem) = PostgresUrl::parse(url.expose()) {
                reader.fault("url", problem);
            }
        }
        let (has_cert, has_key) = (self.ssl_cert.is_some(), self.ssl_key.is_some());
        reader.require(has_key || !has_cert, "ssl_key", "is required with ssl_cert");
        reader.require(has_cert || !has_key, "ssl_cert", "is required with ssl_key");
        reader.require(
            self.ssl_mode != Some(SslMode::Disable) || !(has_cert || self.ssl_ca.is_some()),
            "ssl_mode",
            "must not be disable when ssl_ca or ssl_cert is given",
        );
    }
}

choice! {
    pub enum SslMode {
        Disable = "disable",
        Prefer = "prefer",
        Require = "require",
        VerifyCa = "verify-ca",
        VerifyFull = "verify-full",
    }
}
