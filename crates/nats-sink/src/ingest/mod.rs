//! Loads a stream into a table, as ingestr does, with no config file.

mod columns;
mod database;
mod destination;
mod document;
mod durable;
mod finite;
mod layout;
mod load;
mod mask;
mod overrides;
mod part;
mod pass_through;
mod plan;
mod read_count;
mod source_uri;
mod store;
mod target;
mod uri;

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::{Connection, EventSender};
use nats_sink_jetstream::reading::describe_stream;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::Gather;
use nats_sink_pipeline::ports::Source;
use nats_sink_pipeline::runtime::{NamedSink, Until};
use parking_lot::Mutex;
use tracing::{info, warn};

pub use self::destination::Destination;
use self::durable::Durable;
use self::finite::Finite;
use self::load::Load;
pub use self::mask::ColumnMask;
pub use self::overrides::ColumnOverrides;
use self::pass_through::PassThrough;
use self::plan::Plan;
pub use self::source_uri::SourceUri;
use crate::worker::PipelineBuilder;

/// When a streaming run commits, unless it is told otherwise.
pub const DEFAULT_FLUSH: Gather = Gather {
    max_records: 50_000,
    max_age: Duration::from_secs(30),
    in_parts_up_to_bytes: None,
};

/// What an ingest does with a table that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// Fills a new table, and swaps it in once it is complete.
    Replace,
    /// Adds the messages that the table lacks. While streaming, it adds every delivery.
    Append,
    /// Adds the messages that the table lacks, and writes the others again.
    Merge,
}

/// Is told how many messages are committed and, in a finite run, how many there are.
pub type OnProgress = Arc<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// One load. The fields are the flags of `nats-sink ingest`.
#[derive(Clone)]
pub struct Ingest {
    pub source: SourceUri,
    /// Without it, the source's `stream` parameter.
    pub stream: Option<String>,
    pub destination: Destination,
    /// Without it, the stream's name.
    pub table: Option<String>,
    /// Without it, `Merge` while streaming, or `Append` into a file, and else a `Replace` that loses no row for good.
    pub strategy: Option<Strategy>,
    /// Without any, the message's id.
    pub primary_key: Vec<String>,
    pub overrides: ColumnOverrides,
    pub excluded_columns: Vec<String>,
    pub trims_whitespace: bool,
    pub masks: Vec<ColumnMask>,
    pub interval_start: Option<Timestamp>,
    pub interval_end: Option<Timestamp>,
    /// Goes on until it is stopped, and commits this often.
    pub streaming: Option<Gather>,
    /// In place of the source's `batch_size`.
    pub page_size: Option<usize>,
    pub load_timestamp: bool,
    /// Whether a table that lacks `_ingestr_loaded_at` is given it.
    pub evolves_schema: bool,
    pub metrics: Arc<Metrics>,
    pub events: Option<EventSender>,
    pub on_progress: OnProgress,
}

/// What an ingest did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The table, with its schema if it has one.
    pub table: String,
    /// Written in this run, as new rows or over the rows that they had.
    pub messages: u64,
    /// Read and not written, because the table had them and the strategy keeps its rows.
    pub skipped: u64,
    /// How long the run took.
    pub elapsed: Duration,
}

/// A run that is ready to read.
struct Opened {
    connection: Connection,
    source: Arc<dyn Source>,
    /// `None` while streaming.
    finite: Option<Finite>,
}

impl Ingest {
    pub fn new(source: SourceUri, destination: Destination) -> Self {
        Self {
            source,
            stream: None,
            destination,
            table: None,
            strategy: None,
            primary_key: Vec::new(),
            overrides: ColumnOverrides::default(),
            excluded_columns: Vec::new(),
            trims_whitespace: false,
            masks: Vec::new(),
            interval_start: None,
            interval_end: None,
            streaming: None,
            page_size: None,
            load_timestamp: true,
            evolves_schema: true,
            metrics: Arc::default(),
            events: None,
            on_progress: Arc::new(|_, _| {}),
        }
    }

    /// Runs until everything that is in the stream now is committed or, while streaming, until
    /// `stop` resolves. A finite run that is stopped fails. Dropping the future loses nothing.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Loaded, OpenError> {
        let started = Instant::now();
        let plan = Plan::of(self).map_err(OpenError::Config)?;
        if self.streaming.is_none() && self.source.names_consumer() {
            warn!("ignoring the consumer in --source-uri, which only --stream reads from");
        }
        let load = Arc::new(Load::new(self, &plan)?);
        let counts = self.open_and_copy(&plan, &load, stop).await;
        load.target.release().await;
        let (messages, skipped) = counts?;
        Ok(Loaded {
            table: plan.table.to_string(),
            messages,
            skipped,
            elapsed: started.elapsed(),
        })
    }

    async fn open_and_copy(
        &self,
        plan: &Plan,
        load: &Arc<Load>,
        stop: impl Future<Output = ()>,
    ) -> Result<(u64, u64), OpenError> {
        let mut stop = pin!(stop);
        let opened = tokio::select! {
            opened = self.open(plan, load) => opened?,
            () = &mut stop => return match self.streaming {
                Some(_) => Ok((0, 0)),
                None => Err(OpenError::Failure("stopped before the load began".into())),
            },
        };
        let copied = self.copy(plan, load, &opened, stop).await;
        drop(opened.source);
        opened.connection.close().await;
        copied
    }

    /// Makes the consumer last, so that a run which cannot work leaves none behind.
    async fn open(&self, plan: &Plan, load: &Load) -> Result<Opened, OpenError> {
        let (metrics, events) = (self.metrics.clone(), self.events.clone());
        let connection = Connection::open_observed(&plan.nats, metrics, events).await;
        let connection = connection.map_err(with_advice_on_flags)?;
        let stream = describe_stream(&connection, &plan.nats.stream).await?;
        let reading = plan.reading(self, &stream).map_err(OpenError::Config)?;
        let durable = Durable::of(self, plan, &reading, &connection);
        let is_named = self.source.names_consumer();
        let exists = match &durable {
            Some(durable) => durable.check_owner(&*load.target, is_named).await?,
            None => false,
        };
        load.target.inspect().await?;
        if let Some(durable) = durable {
            let taken = durable.take(&reading, plan, exists).await;
            taken.map_err(with_advice_on_flags)?;
            load.feed_from(durable);
        }
        let opening = async {
            if self.streaming.is_some() {
                let metrics = self.metrics.clone();
                let source = reading.open(&connection, &plan.nats, &plan.delivery, metrics);
                return Ok((source.await?, None));
            }
            let (source, finite) = Finite::open(self, plan, &connection, &reading, stream).await?;
            Ok::<_, OpenError>((source, Some(finite)))
        };
        let (source, finite) = opening.await.map_err(with_advice_on_flags)?;
        Ok(Opened {
            connection,
            source,
            finite,
        })
    }

    /// Gives how many messages were written, and how many skipped.
    async fn copy(
        &self,
        plan: &Plan,
        load: &Arc<Load>,
        opened: &Opened,
        stop: impl Future<Output = ()>,
    ) -> Result<(u64, u64), OpenError> {
        let stream = plan.nats.stream.as_str();
        info!("loading stream {stream} into {}", plan.table);
        let count = opened.finite.is_some().then(Mutex::default);
        let stages = Arc::new(PassThrough { count });
        let sink = NamedSink {
            name: plan.table.to_string(),
            sink: load.clone(),
        };
        let (delivery, metrics) = (plan.delivery.clone(), self.metrics.clone());
        let pipeline =
            PipelineBuilder::new(&plan.nats, delivery, metrics, stages.clone(), vec![sink])
                .build(opened.source.clone(), None);
        let on_progress = self.on_progress.clone();
        let until = match self.streaming {
            Some(_) => Until::Stopped,
            None => Until::Drained(Box::new(move |done, total| on_progress(done, Some(total)))),
        };
        let mut stop = pin!(stop);
        let stop_or_refusal = async {
            tokio::select! {
                () = &mut stop => {}
                () = load.refusal.given() => {}
            }
        };
        let report = pipeline.run(until, stop_or_refusal).await;
        let failure = load.refusal.reason().or(report.failure);
        let mut result = failure.map(OpenError::Failure).map_or(Ok(()), Err);
        let count = stages.count.as_ref().map(|it| take(&mut *it.lock()));
        if let (Ok(()), Some(finite), Some(count)) = (&result, &opened.finite, &count) {
            result = tokio::select! {
                finished = finite.finish(&opened.connection, load, count) => finished,
                () = stop => Err(OpenError::Failure("stopped before the load was complete".into())),
            };
        }
        // A message that was delivered twice is committed twice.
        let (committed, written) = load.counts();
        let read = count.map_or(committed, |count| count.read);
        result.map(|()| (written.min(read), read.saturating_sub(written)))
    }
}

/// Advice about a setting of a config file gives way to advice about the flag that stands for it.
fn with_advice_on_flags(error: impl Into<OpenError>) -> OpenError {
    let (OpenError::Config(reason) | OpenError::Failure(reason)) = error.into();
    let reworded = reason.cause_and_setting().and_then(|(cause, setting)| {
        let advice = match setting {
            "nats" => "Check the user and password, token or credentials in --source-uri",
            "nats.creds_file" => "Check the credentials in --source-uri",
            "nats.stream" => "Create it, or check --source-table, whose case matters",
            "nats.subject" => "Check --source-table, and the subject in --source-uri",
            "nats.consumer" => "Create it, check its name, or give it as durable, without bind",
            "consumer_management" => "Change --source-uri, or use a new consumer",
            _ => return None,
        };
        Some(format!("{cause}. {advice}").into())
    });
    OpenError::Failure(reworded.unwrap_or(reason))
}
