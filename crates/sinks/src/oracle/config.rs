//! The settings of the `oracle` sink.

use nats_sink_model::config::{
    EMPTY_LIST, EnvName, Int, NULL, PositiveFloat, Reader, Secret, UNBOUNDED, empty_object,
};
use nats_sink_model::{choice, section};
use nats_sink_storage::sql::{
    Case, Length, NameRules, SqlConfig, WriteMode, sql_route, sql_section,
};
use nats_sink_storage::table::{Identifier, TableName};

const NAMES: NameRules = NameRules {
    longest: Length::Bytes(128),
    takes_quotes: false,
    case: Case::Upper,
    lenient: true,
};

pub type OracleConfig = SqlConfig<OracleSection>;

sql_section! {
    /// Writes each record as a row in Oracle Database.
    pub struct OracleSection {
        /// Selects this sink.
        r#type: String = "oracle",
        /// Where the database is: an Easy Connect string, a TNS alias or a connect descriptor.
        dsn: String,
        /// The account to log in with.
        user: String,
        /// The account's password. Give this or `password_env`, which keeps it out of the file.
        password: Option<Secret> = NULL,
        /// The environment variable that holds the password.
        password_env: Option<EnvName> = NULL,
        /// The folder with `tnsnames.ora`.
        config_dir: Option<String> = NULL,
        /// The folder with the wallet, for mutual TLS.
        wallet_location: Option<String> = NULL,
        /// The wallet's password.
        wallet_password: Option<Secret> = NULL,
        /// The environment variable that holds the wallet's password.
        wallet_password_env: Option<EnvName> = NULL,
        /// Allows a `dsn` without TLS to a host other than loopback.
        ssl_disabled: bool = false,
        /// Whether the server's certificate must be for the host. It always must, so with TLS the
        /// sink refuses `false`.
        ssl_server_dn_match: Option<bool> = NULL,
        /// The distinguished name that the server's certificate must have. The driver cannot check
        /// it, so the sink refuses it.
        ssl_server_cert_dn: Option<String> = NULL,
        /// Turns parallel DML off in each session, as the `high` service of Autonomous Database
        /// needs for several statements in one transaction.
        disable_parallel_dml: bool = true,
        /// How many seconds to wait for a TCP connection. Null is 20.
        tcp_connect_timeout: Option<PositiveFloat<UNBOUNDED>> = NULL,
        /// How many times a failed attempt to connect is repeated.
        retry_count: Option<Int<0, UNBOUNDED>> = NULL,
        /// The seconds between those attempts. Null is 1.
        retry_delay: Option<Int<0, UNBOUNDED>> = NULL,
        /// The host of a proxy for TLS connections. The driver cannot use one, so the sink refuses
        /// it.
        https_proxy: Option<String> = NULL,
        /// The proxy's port.
        https_proxy_port: Option<Int<1, 65_535>> = NULL,
        /// How many connections are opened at first.
        pool_min: Int<1, UNBOUNDED> = 1,
        /// The most connections to hold open.
        pool_max: Int<1, UNBOUNDED> = 4,
        /// How many connections are opened when more are needed.
        pool_increment: Int<1, UNBOUNDED> = 1,
        /// What happens when the key exists: `merge` updates the row, `insert_ignore` keeps it,
        /// and with `insert` and `append` the write fails.
        mode: OracleMode = "merge",
        /// The columns that a merge changes. Null is all outside the key, and `[]` is none.
        merge_update_columns: Option<Vec<String>> = NULL,
        /// Loads each batch into a staging table, and moves it on with one statement.
        staging: StagingConfig = empty_object(),
        /// Other tables, chosen by subject. The first route that matches wins.
        table_routes: Vec<OracleRoute> = EMPTY_LIST,
    }
    check = OracleSection::check,
    names = NAMES,
    update_columns = merge_update_columns
}

sql_route!(pub struct OracleRoute, update_columns = merge_update_columns);

impl OracleSection {
    fn check(&mut self, reader: &mut Reader) {
        self.password.take_if(|text| text.expose().is_empty());
        self.password_env.take_if(|name| name.as_str().is_empty());
        reader.require(
            self.password.is_some() || self.password_env.is_some(),
            "password_env",
            "is required, unless password is given",
        );
        let (inline, named) = (&self.wallet_password, &self.wallet_password_env);
        reader.require(
            inline.is_none() || named.is_none(),
            "wallet_password",
            "must not be given with wallet_password_env",
        );
        reader.require(
            self.wallet_location.is_some() || (inline.is_none() && named.is_none()),
            "wallet_location",
            "is required with a wallet's password",
        );
        reader.require(
            self.https_proxy.is_some() || self.https_proxy_port.is_none(),
            "https_proxy",
            "is required with https_proxy_port",
        );
        reader.require(
            !self.staging.enabled || WriteMode::from(self.mode).needs_key(),
            "staging.enabled",
            "needs the mode \"merge\" or \"insert_ignore\"",
        );
        let of_routes = self
            .table_routes
            .iter()
            .filter_map(|route| route.fields.as_ref());
        reader.require(
            !self.staging.enabled || of_routes.chain([&self.fields]).all(|it| it.auto().is_none()),
            "staging.enabled",
            "must be false with \"auto\" in the fields, because the staging table has fixed columns",
        );
        for (field, text) in [("dsn", &self.dsn), ("user", &self.user)] {
            if text.trim().is_empty() {
                reader.warn(field, "is blank");
            }
        }
        if self.pool_min > self.pool_max {
            reader.warn("pool_min", "is above pool_max");
        }
        self.warn_of_ignored(reader);
    }
}

section! {
    /// Loads each batch into a staging table, and moves it on with one statement.
    pub struct StagingConfig {
        /// Turns staging on.
        enabled: bool = false,
        /// The staging table, as `table` or `schema.table`.
        table: Option<String> = NULL,
        /// The staging table's extra column, which tells one batch's rows from another's.
        batch_id_column: String = "NATS_SINKS_BATCH_ID",
        /// Whether a batch's staged rows are deleted in the same transaction, or kept.
        cleanup: StagingCleanup = "delete_on_success",
    }
    check = |staging: &mut StagingConfig, reader: &mut Reader| {
        staging.resolve(reader);
    }
}

/// The checked names of a staging table.
#[derive(Clone, Debug, PartialEq)]
pub struct StagingTable {
    pub name: TableName,
    pub batch_id_column: Identifier,
}

impl StagingConfig {
    /// `None` when staging is off.
    pub fn target(&self) -> Option<StagingTable> {
        self.resolve(&mut Reader::default())
    }

    fn resolve(&self, reader: &mut Reader) -> Option<StagingTable> {
        if !self.enabled {
            return None;
        }
        let message = "is required when staging is enabled";
        reader.require(self.table.is_some(), "table", message);
        let column = NAMES.column("batch_id_column", &self.batch_id_column, reader);
        Some(StagingTable {
            name: NAMES.table("table", self.table.as_ref()?, reader)?,
            batch_id_column: column?,
        })
    }
}

choice! {
    pub enum OracleMode {
        Insert = "insert",
        InsertIgnore = "insert_ignore",
        Merge = "merge",
        Append = "append",
    }
}

impl From<OracleMode> for WriteMode {
    fn from(mode: OracleMode) -> Self {
        match mode {
            OracleMode::Merge => Self::Upsert,
            OracleMode::InsertIgnore => Self::InsertIgnore,
            OracleMode::Insert => Self::Insert,
            OracleMode::Append => Self::Append,
        }
    }
}

choice! {
    pub enum StagingCleanup { DeleteOnSuccess = "delete_on_success", Keep = "keep" }
}
