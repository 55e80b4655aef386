//! What a config says of its sink, for commands that must not open it.

use std::any::Any;

use nats_sink_model::record::SubjectPattern;
use nats_sink_model::sink::Gather;
use nats_sink_storage::spec::SinkConfig;

use crate::archive::ArchiveConfig;
use crate::duckdb::DuckdbConfig;
use crate::mysql::MysqlConfig;
use crate::oracle::OracleConfig;
use crate::postgres::PostgresConfig;
use crate::sqlite::SqliteConfig;
use nats_sink_storage::sql::{FieldPath, Tables};
use nats_sink_storage::table::fields::Fields;

fn of_type<T: Any>(config: &dyn SinkConfig) -> Option<&T> {
    (config as &dyn Any).downcast_ref()
}

/// The size of commit that the sink will ask for, if it gathers.
pub fn gather_of(config: &dyn SinkConfig) -> Option<Gather> {
    (of_type(config).map(ArchiveConfig::gather)).or(of_type(config).map(DuckdbConfig::gather))
}

fn tables_of(config: &dyn SinkConfig) -> Option<&Tables> {
    (of_type::<DuckdbConfig>(config).map(|it| &it.tables))
        .or(of_type::<MysqlConfig>(config).map(|it| &it.tables))
        .or(of_type::<OracleConfig>(config).map(|it| &it.tables))
        .or(of_type::<PostgresConfig>(config).map(|it| &it.tables))
        .or(of_type::<SqliteConfig>(config).map(|it| &it.tables))
}

/// The typed fields, if the sink is one that takes them.
pub fn fields_of(config: &dyn SinkConfig) -> Option<&Fields> {
    (tables_of(config).map(|it| &it.fields))
        .or(of_type::<ArchiveConfig>(config).map(|it| &it.fields))
}

/// The path in the payload from which a SQL sink may read the key of a message on these subjects.
pub fn payload_key_of<'a>(
    config: &'a dyn SinkConfig,
    subjects: &SubjectPattern,
) -> Option<&'a FieldPath> {
    tables_of(config)?.payload_key_for(subjects)
}
