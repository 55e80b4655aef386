//! The destinations that nats-sink writes to.

#[cfg(feature = "archive")]
pub mod archive;
#[cfg(feature = "clickhouse")]
pub mod clickhouse;
#[cfg(feature = "coherence")]
pub mod coherence;
#[cfg(feature = "duckdb")]
pub mod duckdb;
pub mod file;
pub mod http;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "oracle")]
pub mod oracle;
pub mod oracle_nosql;
pub mod palantir;
pub mod plugin;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod review_package;
#[cfg(feature = "s3")]
pub mod s3;
pub mod spool;
pub mod sqlite;
#[cfg(feature = "archive")]
mod table_file;

use nats_sink_storage::spec::{SinkSpec, normalise_name};

macro_rules! registry {
    ($($spec:path $(where $feature:literal)?,)*) => {
        /// Every value of `sink.type` that this build has.
        pub const REGISTRY: &[SinkSpec] = &[$($(#[cfg(feature = $feature)])? $spec,)*];

        /// The types that a build may lack. Each has a Cargo feature of its own name.
        pub const OPTIONAL_TYPES: &[&str] = &[$($($feature,)?)*];
    };
}

// In the order of their names, as the reference lists them.
registry! {
    archive::SPEC where "archive",
    clickhouse::SPEC where "clickhouse",
    coherence::SPEC where "coherence",
    duckdb::SPEC where "duckdb",
    file::SPEC,
    palantir::foundry::SPEC,
    palantir::gotham::SPEC,
    http::SPEC,
    mysql::SPEC where "mysql",
    oracle::SPEC where "oracle",
    oracle_nosql::SPEC,
    postgres::SPEC where "postgres",
    review_package::SPEC,
    s3::SPEC where "s3",
    spool::SPEC,
    sqlite::SPEC,
}

/// The sink that a config's `type` names.
pub fn find(name: &str) -> Option<&'static SinkSpec> {
    let name = normalise_name(name);
    REGISTRY.iter().find(|spec| spec.name == name)
}

/// The names that a sink with default settings, or its database, refuses for a typed field.
pub fn reserved_field_names() -> impl Iterator<Item = String> {
    // The hidden columns of PostgreSQL, InnoDB and Oracle.
    #[rustfmt::skip]
    const OF_DATABASES: [&str; 11] = [
        "cmax", "cmin", "ctid", "tableoid", "xmax", "xmin",
        "db_roll_ptr", "db_row_id", "db_trx_id", "fts_doc_id",
        "rowid",
    ];
    let names = OF_DATABASES.into_iter();
    #[cfg(feature = "archive")]
    let names = names.chain(archive::reserved_names());
    let of_events = nats_sink_storage::sql::reserved_names();
    names.map(str::to_owned).chain(of_events)
}

/// Private parsers, for the property tests and the fuzzer. No part of the API.
#[doc(hidden)]
pub mod probes {
    pub use crate::plugin::protocol::{BadReply, read_outcomes};
    pub use crate::spool::document::spool_file;
    pub use nats_sink_storage::sql::address::ServerUrl;
}

#[cfg(all(test, feature = "default"))]
mod config_tests;
#[cfg(test)]
mod test_folder;
#[cfg(test)]
mod test_receiver;
