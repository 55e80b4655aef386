//! Makes a sink of a database's driver.

use std::fmt::Debug;
use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, Sink};

use crate::facts::{KeyKind, OnDuplicate, SinkFacts};
use crate::read_back::{Keys, OpenedReader};
use crate::spec::{SinkConfig, SinkContext};
use crate::sql::{
    DEFAULT_TIMEOUT, Database, Dialect, KeySource, SqlConfig, SqlReader, SqlSection, SqlTarget,
    Tables, WriteMode, with_deadlines,
};

/// The [`StarterSettings`](crate::spec::StarterSettings) of a database that is a server.
pub fn server_starter(_: &str) -> Vec<(&'static str, Json)> {
    vec![("auto_create", true.into())]
}

/// What a SQL sink adds to its section. With this, its [`SqlConfig`] is a [`SinkConfig`].
pub trait SqlDriver: SqlSection + Debug + Send + Sync + 'static {
    /// As [`SqlTarget::dialect`].
    const DIALECT: &'static dyn Dialect;

    /// As [`SinkConfig::open`].
    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason>;

    /// As [`SqlTarget::database`], but without deadlines.
    fn database(&self) -> Result<Arc<dyn Database>, Reason>;

    /// As [`SinkFacts::gather`].
    fn gather(&self) -> Option<Gather>;
}

impl<S: SqlDriver> SqlTarget for SqlConfig<S> {
    fn tables(&self) -> &Tables {
        &self.tables
    }

    fn dialect(&self) -> &'static dyn Dialect {
        S::DIALECT
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        let timeout = self.writer_options().timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(with_deadlines(self.section.database()?, timeout))
    }
}

impl<S: SqlDriver> SinkConfig for SqlConfig<S> {
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        self.section.open(&self.tables, context)
    }

    fn facts(&self) -> SinkFacts<'_> {
        let default_table = &self.tables.all()[0];
        SinkFacts {
            gather: self.gather(),
            key: match default_table.key_source {
                KeySource::StreamSequence => KeyKind::StreamSequence,
                KeySource::MessageId => KeyKind::MessageId,
                KeySource::PayloadField(_) => KeyKind::PayloadField,
                KeySource::Fields => KeyKind::UpsertKey,
            },
            on_duplicate: match self.tables.mode {
                WriteMode::Upsert => OnDuplicate::ReplacesUnlessNewer,
                WriteMode::InsertIgnore => OnDuplicate::Skips,
                WriteMode::Insert | WriteMode::Append => OnDuplicate::Refuses,
            },
            fields: &self.tables.fields,
            stores_headers: true,
            spool: None,
        }
    }

    fn read_back<'a>(&'a self, keys: &'a Keys) -> Option<OpenedReader<'a>> {
        Some(self.database().map(|database| {
            Box::new(SqlReader::new(database, S::DIALECT, &self.tables, keys)) as _
        }))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        Some(self)
    }
}
