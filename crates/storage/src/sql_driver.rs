//! Makes a sink of a database's driver.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{Gather, Sink};

use crate::facts::{KeyKind, OnDuplicate, SinkFacts};
use crate::preview::SinkPreview;
use crate::read_back::{Keys, OpenedReader, ReadBack};
use crate::spec::{SinkConfig, SinkContext, StoredForm};
use crate::sql::{
    AutoReader, AutoSettings, DEFAULT_TIMEOUT, Database, Dialect, EventTable, Events, Field,
    KeySource, SqlConfig, SqlReader, SqlSection, SqlTarget, Tables, WriteMode, foresee,
    with_deadlines,
};
use crate::table::KeyRule;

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

impl<S: SqlDriver> SqlConfig<S> {
    /// For those who only read. `None` if no table has `"auto"`.
    fn auto_settings(&self) -> Option<AutoSettings> {
        self.tables.has_auto().then(|| AutoSettings {
            tables: self.tables.clone(),
            dialect: S::DIALECT,
            shared_keys: KeyRule::NewestWins,
            auto_create: self.writer_options().auto_create,
        })
    }
}

#[async_trait]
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

    async fn preview(&self, sample: &[Arc<Record>]) -> SinkPreview {
        match self.auto_settings() {
            Some(settings) => foresee(settings, self.database().ok(), sample).await,
            None => {
                let projection = Events::new(&self.tables, KeyRule::NewestWins);
                SinkPreview::of_rows(&projection, sample, !S::DIALECT.takes_nul_in_json())
            }
        }
    }
}

impl<S: SqlDriver> SinkConfig for SqlConfig<S> {
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        self.section.open(&self.tables, context)
    }

    fn facts(&self) -> SinkFacts<'_> {
        let default_table = &self.tables.all()[0];
        let has_headers =
            |it: &EventTable| it.columns.has(Field::Headers) || it.columns.has(Field::Metadata);
        SinkFacts {
            auto: None,
            gather: self.gather(),
            key: match default_table.key_source {
                KeySource::StreamSequence => KeyKind::StreamSequence,
                KeySource::MessageId => KeyKind::MessageId,
                KeySource::PayloadField(_) => KeyKind::PayloadField,
                KeySource::Fields => KeyKind::UpsertKey,
            },
            on_duplicate: match self.tables.mode {
                WriteMode::Upsert if default_table.key_columns.is_empty() => OnDuplicate::Skips,
                WriteMode::Upsert
                    if S::DIALECT.only_appends()
                        && default_table.key_source == KeySource::StreamSequence =>
                {
                    OnDuplicate::Skips
                }
                WriteMode::Upsert => OnDuplicate::ReplacesUnlessNewer,
                WriteMode::InsertIgnore => OnDuplicate::Skips,
                WriteMode::Insert | WriteMode::Append => OnDuplicate::Refuses,
            },
            fields: self.tables.all_fields(),
            stores_headers: self.tables.all().iter().all(has_headers),
            spool: None,
            archive: None,
            untested_service: None,
        }
    }

    fn read_back<'a>(&'a self, keys: &'a Keys) -> Option<OpenedReader<'a>> {
        let reader = |database| -> Box<dyn ReadBack + 'a> {
            match self.auto_settings() {
                Some(settings) => Box::new(AutoReader::new(database, settings, keys)),
                None => Box::new(SqlReader::new(database, S::DIALECT, &self.tables, keys)),
            }
        };
        Some(self.database().map(reader))
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        Some(self)
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::Sql(self)
    }
}
