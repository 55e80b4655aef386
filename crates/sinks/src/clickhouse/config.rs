//! The settings of the `clickhouse` sink.

use nats_sink_model::choice;
use nats_sink_model::config::setting::{Plain, UpperEnvName};
use nats_sink_model::config::{Int, NULL, Reader, Secret, expand_home};
use nats_sink_model::record::Reason;
use nats_sink_net::endpoint::Endpoint;
use nats_sink_net::tls::Trust;
use nats_sink_storage::sql::{
    Case, DEFAULT_TIMEOUT, Length, NameRules, Password, SqlConfig, SqlSection, Trimmed, sql_section,
};

use super::client::ClientOptions;

const NAMES: NameRules = NameRules {
    // A name becomes that of a file.
    longest: Length::Bytes(200),
    takes_quotes: true,
    case: Case::LowerIfCapitals,
    lenient: false,
};

/// Those of the native protocol, without TLS and with it.
const NATIVE_PORTS: [u16; 2] = [9000, 9440];

pub type ClickhouseConfig = SqlConfig<ClickhouseSection>;

sql_section! {
    /// Writes each record as a row in ClickHouse. Every table keeps the columns for the stream, the
    /// sequence and the time, and none has a side table.
    pub struct ClickhouseSection {
        /// Selects this sink.
        r#type: String = "clickhouse",
        /// The server's HTTP interface, such as `https://ch.example.com:8443`.
        url: Endpoint,
        /// Allows plain `http` to `url`, which sends records and the password unencrypted.
        allow_http: bool = false,
        /// A PEM file of the authorities that may sign the server's certificate, in place of the
        /// system's.
        tls_ca_file: Option<Plain> = NULL,
        /// The database that holds the tables.
        database: Trimmed = "default",
        /// The account to log in with.
        user: Trimmed = "default",
        /// The account's password. `password_env` keeps it out of the file.
        password: Option<Secret> = NULL,
        /// The environment variable that holds the password.
        password_env: Option<UpperEnvName> = NULL,
        /// How rows are compressed on their way. `zstd` takes more CPU and less of the network.
        compression: ClickhouseCompression = "lz4",
        /// An insert into a replicated table waits for most of its replicas, or for the profile's
        /// `insert_quorum`. Without that, a redelivery can be stored again on a replica that lags.
        wait_for_quorum: bool = true,
        /// Inserts once this many messages are gathered.
        flush_records: Int<1, 1_000_000> = 10_000,
        /// Inserts once the oldest gathered message has waited this long.
        flush_interval_ms: Int<1, 3_600_000> = 1000,
    }
    check = ClickhouseSection::check,
    only_appends = true,
    names = NAMES
}

choice! {
    pub enum ClickhouseCompression {
        Lz4 = "lz4",
        Zstd = "zstd",
        None = "none",
    }
}

impl ClickhouseSection {
    fn check(&mut self, reader: &mut Reader) {
        Password(&self.password, &self.password_env).check(reader);
        self.url.require_https("url", self.allow_http, reader);
        self.url.warn_if_unreachable("url", reader);
        let port = self.url.url("url").ok().and_then(|url| url.port());
        if port.is_some_and(|port| NATIVE_PORTS.contains(&port)) {
            let problem = "has the usual port of the native protocol; the sink needs that of HTTP, \
                           which is 8123, or 8443 with TLS";
            reader.warn("url", problem);
        }
        reader.require(
            self.tls_ca_file.is_none() || self.url.is_https(),
            "tls_ca_file",
            "must be left out unless url uses https",
        );
    }

    pub(super) fn client_options(&self) -> Result<ClientOptions, Reason> {
        const CA_FILE: &str = "sink.tls_ca_file";
        Ok(ClientOptions {
            url: self.url.url("sink.url")?.clone(),
            trust: match &self.tls_ca_file {
                Some(path) => Trust::file(&expand_home(path, CA_FILE)?, CA_FILE)?,
                None => Trust::System,
            },
            database: self.database.to_string(),
            user: self.user.to_string(),
            password: Password(&self.password, &self.password_env).read()?,
            compression: self.compression,
            waits_for_quorum: self.wait_for_quorum,
            timeout: self.writer_options().timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}
