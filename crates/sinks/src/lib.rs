//! The destinations that nats-sink writes to.

pub mod archive;
pub mod coherence;
pub mod duckdb;
pub mod file;
pub mod http;
pub mod mysql;
pub mod oracle;
pub mod oracle_nosql;
pub mod palantir;
pub mod plugin;
pub mod postgres;
pub mod review_package;
pub mod s3;
pub mod spool;
pub mod sqlite;

use nats_sink_storage::spec::SinkSpec;

/// Every built-in value of `sink.type`. A new sink adds its line here.
#[rustfmt::skip]
pub const REGISTRY: &[SinkSpec] = &[
    archive::SPEC,
    coherence::SPEC,
    duckdb::SPEC,
    file::SPEC,
    http::SPEC,
    mysql::SPEC,
    oracle::SPEC,
    oracle_nosql::SPEC,
    palantir::foundry::SPEC,
    palantir::gotham::SPEC,
    postgres::SPEC,
    review_package::SPEC,
    s3::SPEC,
    spool::SPEC,
    sqlite::SPEC,
];

/// A sink type as the registry spells it: case and padding do not count.
pub fn normalise_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The sink that a config's `type` names.
pub fn find(name: &str) -> Option<&'static SinkSpec> {
    let name = normalise_name(name);
    REGISTRY.iter().find(|spec| spec.name == name)
}

/// Private parsers, for the property tests and the fuzzer. No part of the API.
#[doc(hidden)]
pub mod probes {
    pub use crate::plugin::protocol::{BadReply, read_outcomes};
    pub use crate::spool::document::spool_file;
    pub use nats_sink_storage::sql::address::ServerUrl;
}

#[cfg(test)]
mod config_tests;
#[cfg(test)]
mod test_folder;
#[cfg(test)]
mod test_receiver;
