//! How a kind of sink presents itself to the registry.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{PayloadMode, Reason};
use nats_sink_model::sink::{OptionalWait, Sink};

use crate::facts::{KeyKind, SinkFacts};
use crate::read_back::{Keys, OpenedReader, ReadError, StoredRecord};
use crate::sql::{Database, Dialect, SqlTarget};
use crate::table::preview::Foresight;
use crate::table_store::StoreUrls;

/// What the program lends to a sink.
#[derive(Clone, Debug, Default)]
pub struct SinkContext {
    pub metrics: Arc<Metrics>,
}

/// The valid config of one sink.
pub trait SinkConfig: Debug + Send + Sync + 'static {
    /// Makes the sink without touching the destination, which may be down.
    ///
    /// Fails only for what waiting cannot mend, such as a secret that is not in the environment.
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Sink>, Reason>;

    fn facts(&self) -> SinkFacts<'_>;

    /// `None` if what it stores cannot be read back. It reads secrets from the environment, and
    /// touches nothing. `keys` open what is encrypted, where the reader must see inside.
    fn read_back<'a>(&'a self, keys: &'a Keys) -> Option<OpenedReader<'a>>;

    /// `None` unless it writes tables that SQL can query.
    fn sql(&self) -> Option<&dyn SqlTarget>;

    fn stored_form(&self) -> StoredForm<'_>;
}

/// What a sink makes of a record, for a [preview](crate::preview).
pub enum StoredForm<'a> {
    /// Rows of tables in a database.
    Sql(&'a dyn SqlTarget),
    /// Rows in any other store.
    Rows(&'a dyn Foresight),
    /// The whole message, with its payload as `mode` says.
    Whole {
        mode: PayloadMode,
        /// It refuses a message that has no id.
        needs_id: bool,
    },
}

impl StoredForm<'_> {
    /// For a sink of which no more is known than that it is given each message.
    pub const AS_GIVEN: Self = Self::whole(PayloadMode::JsonOrEnvelope, KeyKind::StreamSequence);

    pub const fn whole(mode: PayloadMode, key: KeyKind) -> Self {
        let needs_id = matches!(key, KeyKind::MessageId);
        Self::Whole { mode, needs_id }
    }
}

/// The settings that let a sink work at once, for `init`. It is given a name for files and folders.
pub type StarterSettings = fn(&str) -> Vec<(&'static str, Json)>;

/// Reads one of a sink's files with no config, for `decrypt`. `None` if the file is not one of them.
pub type ReadFile = fn(&[u8], &Keys) -> Option<Result<StoredRecord, ReadError>>;

/// How a URL alone names one of a sink's databases, as `ingest` takes it.
#[derive(Clone, Copy, Debug)]
pub struct DatabaseUrls {
    /// In lower case, and the usual one first.
    pub schemes: &'static [&'static str],
    pub dialect: &'static dyn Dialect,
    pub open: OpenDatabase,
}

/// Neither kind connects to anything. A file that is missing is made by the first connection.
#[derive(Clone, Copy, Debug)]
pub enum OpenDatabase {
    /// Takes the path, and a limit such as `512MB` on the memory that the database may use.
    File(fn(&Path, Option<&str>) -> Opened),
    /// Takes the whole URL.
    Server(fn(&str) -> Opened),
}

type Opened = Result<Arc<dyn Database>, Reason>;

/// A sink type as the registry spells it: case and padding do not count.
pub fn normalise_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// One value of `sink.type`.
#[derive(Clone, Copy, Debug)]
pub struct SinkSpec {
    pub name: &'static str,
    /// Reads the whole sink object, `type` included.
    pub read: fn(&Json, &mut Reader) -> Option<Box<dyn SinkConfig>>,
    pub schema: fn() -> Json,
    /// The default for an optional route to it. `None` if it cannot be an optional target.
    pub optional_wait: Option<OptionalWait>,
    /// False if our tests have only a stand-in for its service. `validate` and `run` say so.
    pub is_tested_for_real: bool,
    pub starter: StarterSettings,
    pub urls: Option<DatabaseUrls>,
    /// The URLs by which `ingest` names what it has that is no such database.
    pub stores: &'static [StoreUrls],
    /// `None` where its files are [documents](crate::document), or it has none.
    pub read_file: Option<ReadFile>,
}

impl SinkSpec {
    pub const fn of<C: Setting + SinkConfig>(
        name: &'static str,
        optional_wait: Option<OptionalWait>,
        starter: StarterSettings,
    ) -> Self {
        Self {
            name,
            read: |value, reader| Some(Box::new(C::read(value, reader)?)),
            schema: C::schema,
            optional_wait,
            is_tested_for_real: true,
            starter,
            urls: None,
            stores: &[],
            read_file: None,
        }
    }

    #[must_use]
    pub const fn not_tested_for_real(self) -> Self {
        Self {
            is_tested_for_real: false,
            ..self
        }
    }

    #[must_use]
    pub const fn with_urls(self, urls: DatabaseUrls) -> Self {
        Self {
            urls: Some(urls),
            ..self
        }
    }

    #[must_use]
    pub const fn with_stores(self, stores: &'static [StoreUrls]) -> Self {
        Self { stores, ..self }
    }
}
