//! The settings of the `mysql` sink.

use nats_sink_model::config::setting::{First, Plain, Shape, UpperEnvName};
use nats_sink_model::config::{Int, NULL, PositiveFloat, Reader, Secret, UNBOUNDED};
use nats_sink_model::text;
use nats_sink_storage::sql::{Case, Length, NameRules, Password, SqlConfig, Trimmed, sql_section};

const NAMES: NameRules = NameRules {
    longest: Length::Chars(64),
    takes_quotes: true,
    case: Case::AsWritten,
    lenient: false,
};

pub type MysqlConfig = SqlConfig<MysqlSection>;

sql_section! {
    /// Writes each record as a row in MySQL.
    pub struct MysqlSection {
        /// Selects this sink.
        r#type: String = "mysql",
        /// The server's name or IP address.
        host: Trimmed = "127.0.0.1",
        /// The server's port.
        port: Int<1, 65_535> = 3306,
        /// The database that holds the tables.
        database: Trimmed,
        /// The account to log in with.
        user: Trimmed,
        /// The account's password. Give this or `password_env`, which keeps it out of the file.
        password: Option<Secret> = NULL,
        /// The environment variable that holds the password.
        password_env: Option<UpperEnvName> = NULL,
        /// How many seconds to wait for a connection.
        connection_timeout: PositiveFloat<UNBOUNDED> = 10.0,
        /// A PEM file of the authorities that may sign the server's certificate, or `system`. Null
        /// is the system's, and no check for a loopback host.
        ssl_ca: Option<Plain> = NULL,
        /// A PEM file with the client's certificate, for mutual TLS. Needs `ssl_key`.
        ssl_cert: Option<Plain> = NULL,
        /// A PEM file with the key of `ssl_cert`.
        ssl_key: Option<Plain> = NULL,
        /// Checks that the server's certificate is for `host`. If false without `ssl_ca`, any
        /// certificate is taken.
        ssl_verify_identity: bool = true,
        /// Connects without TLS.
        ssl_disabled: bool = false,
        /// A name that the server shows for each connection, as its attribute `pool_name`.
        pool_name: Option<PoolName> = NULL,
        /// The most connections to hold open.
        pool_size: Int<1, 32> = 4,
    }
    check = MysqlSection::check,
    names = NAMES
}

impl MysqlSection {
    fn check(&mut self, reader: &mut Reader) {
        Password(&self.password, &self.password_env).check(reader);
        reader.require(
            self.password.is_some() || self.password_env.is_some(),
            "password_env",
            "is required, unless password is given",
        );
        let (has_cert, has_key) = (self.ssl_cert.is_some(), self.ssl_key.is_some());
        reader.require(has_key || !has_cert, "ssl_key", "is required with ssl_cert");
        reader.require(has_cert || !has_key, "ssl_cert", "is required with ssl_key");
        reader.require(
            !(self.ssl_disabled && (has_cert || has_key || self.ssl_ca.is_some())),
            "ssl_disabled",
            "must not be true when ssl_ca, ssl_cert or ssl_key is given",
        );
    }
}

text! {
    pub struct PoolName = |text| Shape::new(First::Letter, "._:-", 128).check(text)
}
