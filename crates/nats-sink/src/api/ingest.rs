use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nats_sink_jetstream::connection::ConnectionEvent;
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::Gather;

use super::error::Error;
use super::metrics::Metrics;
use super::observers::Observers;
use crate::ingest::{self, Loaded, Strategy};

/// What `nats-sink ingest` does, inside your program. Errors name the flags of that command.
#[derive(Clone, derive_more::Debug)]
// Shows neither URI, which may hold a password.
#[debug("Ingest {{ .. }}")]
#[must_use]
pub struct Ingest {
    options: ingest::Ingest,
    observers: Observers,
}

impl Ingest {
    /// Takes `--source-uri` and `--dest-uri`, and connects to nothing.
    pub fn new(source_uri: &str, destination_uri: &str) -> Result<Self, Error> {
        let refusal = |flag, problem| Error::config(format_args!("{flag}: {problem}"));
        let source = source_uri
            .parse()
            .map_err(|it| refusal("--source-uri", it))?;
        let destination = destination_uri
            .parse()
            .map_err(|it| refusal("--dest-uri", it))?;
        Ok(Self {
            options: ingest::Ingest::new(source, destination),
            observers: Observers::default(),
        })
    }

    /// `--source-table`: the stream. Without it, the `stream` parameter of the source's URI.
    pub fn source_table(mut self, stream: impl Into<String>) -> Self {
        self.options.stream = Some(stream.into());
        self
    }

    /// `--dest-table`: `table` or `schema.table`. Without it, the stream's name.
    pub fn dest_table(mut self, table: impl Into<String>) -> Self {
        self.options.table = Some(table.into());
        self
    }

    /// `--incremental-strategy`. Without it, replace, or merge while streaming.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.options.strategy = Some(strategy);
        self
    }

    /// `--primary-key`: the columns that identify a row. Without it, the message's id.
    pub fn primary_key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.primary_key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// `--columns`: other types and names, such as `body:text:data,id::nats_msg_id`.
    pub fn columns(mut self, overrides: &str) -> Result<Self, Error> {
        let refusal = |problem| Error::config(format_args!("--columns: {problem}"));
        self.options.overrides = overrides.parse().map_err(refusal)?;
        Ok(self)
    }

    /// `--sql-exclude-columns`: the columns to leave out.
    pub fn sql_exclude_columns(
        mut self,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.options.excluded_columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// `--trim-whitespace`: trims the white space around a payload that is text.
    pub fn trim_whitespace(mut self) -> Self {
        self.options.trims_whitespace = true;
        self
    }

    /// `--mask`: adds one mask, such as `data:hmac:KEY`. A comma is a part of its parameter.
    pub fn mask(mut self, mask: &str) -> Result<Self, Error> {
        let refusal = |problem| Error::config(format_args!("--mask: {problem}"));
        self.options.masks.push(mask.parse().map_err(refusal)?);
        Ok(self)
    }

    /// `--interval-start`: only messages stored at this time or later.
    pub fn interval_start(mut self, time: SystemTime) -> Self {
        self.options.interval_start = Some(timestamp(time));
        self
    }

    /// `--interval-end`: only messages stored at this time or earlier.
    pub fn interval_end(mut self, time: SystemTime) -> Self {
        self.options.interval_end = Some(timestamp(time));
        self
    }

    /// `--stream`: goes on until it is stopped, and commits at this many messages or this age.
    pub fn streaming(mut self, flush_records: usize, flush_interval: Duration) -> Self {
        self.options.streaming = Some(Gather {
            max_records: flush_records,
            max_age: flush_interval,
            in_parts_up_to_bytes: None,
        });
        self
    }

    /// As [`Runner::on_metrics`](crate::Runner::on_metrics).
    pub fn on_metrics(
        mut self,
        interval: Duration,
        record: impl Fn(&Metrics) + Send + Sync + 'static,
    ) -> Self {
        self.observers.metrics = Some((interval, Arc::new(record)));
        self
    }

    /// As [`Runner::on_connection_event`](crate::Runner::on_connection_event).
    pub fn on_connection_event(
        mut self,
        listen: impl Fn(&ConnectionEvent) + Send + Sync + 'static,
    ) -> Self {
        self.observers.events = Some(Arc::new(listen));
        self
    }

    /// Runs until everything that is in the stream now is committed or, while streaming, until
    /// `stop` resolves. A finite run that is stopped fails. Dropping the future loses nothing.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Loaded, Error> {
        let (observing, mut options) = (self.observers.start(), self.options.clone());
        (options.metrics, options.events) = (observing.metrics.clone(), observing.events.clone());
        let loaded = options.run(stop).await;
        observing.finish().await;
        loaded.map_err(Error::of)
    }
}

/// No stream holds a message from before 1970, and no later time than this can be written down.
fn timestamp(time: SystemTime) -> Timestamp {
    const END_OF_9999: Duration = Duration::from_secs(253_402_300_799);
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_micros(since_epoch.min(END_OF_9999).as_micros() as i64)
}
