use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nats_sink_jetstream::connection::ConnectionEvent;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::runtime::{Report, Until};
use zeroize::Zeroizing;

use super::error::Error;
use super::metrics::Metrics;
use super::observers::Observers;
use super::sink::{Sink, adapter};
use crate::config::{Config, LoadOptions, OwnSinkType};
use crate::worker::{STOPPED_EARLY, serve};

/// What `nats-sink run` does, inside your program. The config is read when a run starts.
#[derive(Clone, derive_more::Debug)]
// Shows nothing of the config, which may hold secrets.
#[debug("Runner {{ .. }}")]
#[must_use]
pub struct Runner {
    config: ConfigSource,
    sink_types: Vec<OwnSinkType>,
    observers: Observers,
}

#[derive(Clone)]
enum ConfigSource {
    File(PathBuf),
    Text(Zeroizing<String>),
}

/// What a run settled.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Messages that were stored.
    pub stored: u64,
    /// Messages that every required sink had already.
    pub duplicates: u64,
    /// Messages that went to the dead-letter stream.
    pub dead_lettered: u64,
    /// Messages that routing said to ignore.
    pub ignored: u64,
    /// Messages that `transform.filter` or a route dropped.
    pub filtered: u64,
}

impl Runner {
    /// Runs a config file. The variables `NATS_SINKS_*` override it, as they do for the command.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self::new(ConfigSource::File(path.into()))
    }

    /// Runs the JSON text of a config. No variable overrides it.
    pub fn from_json(text: impl Into<String>) -> Self {
        Self::new(ConfigSource::Text(Zeroizing::new(text.into())))
    }

    fn new(config: ConfigSource) -> Self {
        Self {
            config,
            sink_types: Vec::new(),
            observers: Observers::default(),
        }
    }

    /// Lets the config use `name` as the `type` of a sink, alone or in a fan-out. It takes the
    /// place of any type of that name but `fanout`,
    /// so a sink that we add later cannot displace yours.
    ///
    /// `open` is called for each such sink at the start of a run, with its section as JSON text.
    /// It should not touch the destination, which may be down. Its error fails the run, as a fault
    /// of the config.
    pub fn sink_type<S, F>(mut self, name: &str, open: F) -> Self
    where
        S: Sink,
        F: Fn(&str) -> Result<S, Box<dyn std::error::Error + Send + Sync>> + Send + Sync + 'static,
    {
        let open = move |section: &str| open(section).map(adapter::boxed).map_err(Reason::new);
        let own = OwnSinkType::new(name, Arc::new(open));
        self.sink_types.insert(0, own);
        self
    }

    /// Calls `record` after each `interval`, and once more when the run has ended. It may block or
    /// panic without harm to delivery. It replaces an earlier one.
    pub fn on_metrics(
        mut self,
        interval: Duration,
        record: impl Fn(&Metrics) + Send + Sync + 'static,
    ) -> Self {
        self.observers.metrics = Some((interval, Arc::new(record)));
        self
    }

    /// Calls `listen` for each event, in order. It may block or panic without harm to delivery, but
    /// events are dropped while 1,024 are waiting. It replaces an earlier one.
    pub fn on_connection_event(
        mut self,
        listen: impl Fn(&ConnectionEvent) + Send + Sync + 'static,
    ) -> Self {
        self.observers.events = Some(Arc::new(listen));
        self
    }

    /// Runs until `stop` resolves, and then finishes what it holds. Dropping the future loses
    /// nothing: what was not acknowledged is delivered again.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Summary, Error> {
        let report = self.serve(Until::Stopped, stop).await?;
        report.map_or(Ok(Summary::default()), Summary::of)
    }

    /// Runs until everything that is in the stream now is settled. It fails if some message cannot
    /// be, or if `stop` resolves first.
    pub async fn drain(&self, stop: impl Future<Output = ()>) -> Result<Summary, Error> {
        let until = Until::Drained(Box::new(|_, _| {}));
        let report = self.serve(until, stop).await?;
        Summary::of(report.ok_or_else(|| Error::failure(STOPPED_EARLY))?)
    }

    async fn serve(
        &self,
        until: Until,
        stop: impl Future<Output = ()>,
    ) -> Result<Option<Report>, Error> {
        let config = self.read_config().await?;
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        let observing = self.observers.start();
        let (metrics, events) = (observing.metrics.clone(), observing.events.clone());
        let served = serve(config, metrics, events, until, stop).await;
        observing.finish().await;
        served.map_err(Error::of)
    }

    /// Off the I/O threads, because it waits for the file and for plugins.
    async fn read_config(&self) -> Result<Config, Error> {
        let (source, sink_types) = (self.config.clone(), self.sink_types.clone());
        let read = tokio::task::spawn_blocking(move || match source {
            ConfigSource::File(path) => {
                let options = LoadOptions {
                    own_types: sink_types,
                    ..LoadOptions::default()
                };
                Config::load_with(&path, &options)
            }
            ConfigSource::Text(text) => Config::parse_with(&text, &sink_types),
        });
        read.await.map_err(Error::failure)?.map_err(Error::config)
    }
}

impl Summary {
    fn of(Report { tally, failure, .. }: Report) -> Result<Self, Error> {
        match failure {
            Some(reason) => Err(Error::failure(reason)),
            None => Ok(Self {
                stored: tally.stored,
                duplicates: tally.duplicates,
                dead_lettered: tally.dead_lettered,
                ignored: tally.ignored,
                filtered: tally.filtered,
            }),
        }
    }
}
