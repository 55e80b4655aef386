//! A type of sink that an embedding program brings.

use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::Sink;
use nats_sink_storage::facts::SinkFacts;
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, StoredForm, normalise_name};
use nats_sink_storage::sql::SqlTarget;
use zeroize::Zeroizing;

/// Makes a sink from the JSON text of its section.
type Open = Arc<dyn Fn(&str) -> Result<Box<dyn Sink>, Reason> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct OwnSinkType {
    pub name: String,
    open: Open,
}

impl OwnSinkType {
    pub fn new(name: &str, open: Open) -> Self {
        let name = normalise_name(name);
        Self { name, open }
    }

    pub(super) fn read(&self, section: &Json) -> Box<dyn SinkConfig> {
        Box::new(OwnSinkConfig {
            section: Zeroizing::new(section.to_string()),
            open: self.open.clone(),
        })
    }
}

#[derive(derive_more::Debug)]
// We cannot tell which of its settings are secret.
#[debug("OwnSinkConfig")]
struct OwnSinkConfig {
    section: Zeroizing<String>,
    open: Open,
}

impl SinkConfig for OwnSinkConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        (self.open)(&self.section)
    }

    fn facts(&self) -> SinkFacts<'_> {
        SinkFacts::UNKNOWN
    }

    fn read_back<'a>(&'a self, _: &'a Keys) -> Option<OpenedReader<'a>> {
        None
    }

    fn sql(&self) -> Option<&dyn SqlTarget> {
        None
    }

    fn stored_form(&self) -> StoredForm<'_> {
        StoredForm::AS_GIVEN
    }
}
