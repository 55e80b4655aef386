//! An executable that speaks the protocol, as a kind of sink.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use nats_sink_model::config::{Reader, Secret};
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Sink, WriteError};
use nats_sink_storage::facts::SinkFacts;
use nats_sink_storage::read_back::{Keys, OpenedReader};
use nats_sink_storage::spec::{SinkConfig, SinkContext, StoredForm};
use nats_sink_storage::sql::SqlTarget;

use super::protocol::{Description, Request, Validated};
use super::session::{Fault, Session};
use super::writer::ConnectorSink;

#[derive(Clone, Debug)]
pub struct Connector {
    /// The name that it must give itself.
    pub name: String,
    pub executable: PathBuf,
    pub must_be_production_ready: bool,
    /// The longest that it may take over one request.
    pub timeout: Duration,
    /// Variables that it gets beside those of this process.
    pub environment: Vec<(&'static str, Secret)>,
}

impl Connector {
    /// Starts it to ask, and waits for the answer.
    pub fn describe(&self) -> Result<Description, Reason> {
        wait_for(async {
            let (session, description) = Session::start(self).await?;
            session.end().await;
            Ok(description)
        })
    }

    /// Starts it to validate a sink's section, and reports what it finds.
    pub fn read(&self, section: &Json, reader: &mut Reader) -> Option<ConnectorConfig> {
        let validated = wait_for(async {
            let (mut session, _) = Session::start(self).await?;
            let validated: Validated = session.ask(Request::Validate(section)).await?;
            session.end().await;
            Ok(validated)
        });
        let problems = match validated {
            Ok(validated) => validated.problems,
            Err(reason) => return reader.refuse(reason.as_str()),
        };
        for problem in &problems {
            match &problem.field {
                Some(field) => reader.fault(field, &problem.message),
                None => drop(reader.refuse::<()>(&problem.message)),
            }
        }
        problems
            .is_empty()
            .then(|| self.with_section(section.clone()))
    }

    /// For a section that is known to be valid.
    pub fn with_section(&self, section: Json) -> ConnectorConfig {
        ConnectorConfig {
            connector: self.clone(),
            section,
        }
    }

    pub(super) fn broken(&self, problem: impl Display) -> Fault {
        Fault::Broken(format!("the plugin {} {problem}", self.name).into())
    }
}

/// On a thread of its own, because a config may be read inside a runtime or outside one.
fn wait_for<T: Send>(work: impl Future<Output = Result<T, Fault>> + Send) -> Result<T, Reason> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let result = runtime.map_err(Reason::new)?.block_on(work);
        result.map_err(|fault| Reason::new(WriteError::from(fault)))
    };
    let ended = thread::scope(|scope| scope.spawn(run).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A connector with the section of one sink. `Debug` leaves the section out, for its secrets.
#[derive(Clone)]
pub struct ConnectorConfig {
    pub(super) connector: Connector,
    pub(super) section: Json,
}

impl fmt::Debug for ConnectorConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.connector.fmt(formatter)
    }
}

impl SinkConfig for ConnectorConfig {
    fn open(&self, _: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        Ok(Box::new(ConnectorSink::new(self.clone())))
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
