//! `/metrics`, `/healthz` and `/readyz`, served by the worker itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use nats_sink_model::metrics::{
    Counter, Gauge, Kind, Member, Metrics, MetricsConfig, Roster, Row, Snapshot, Spec,
};
use nats_sink_model::record::{Reason, Timestamp};

use crate::prometheus::Exposition;
use crate::server::{Page, Server};

const PATIENCE: Duration = Duration::from_secs(10);

/// Serves until it is dropped.
#[derive(Debug)]
pub struct Endpoint {
    _server: Server,
}

impl Endpoint {
    /// `None` if the config has no `listen`. Start it before the pipeline, which checks the backlog
    /// and idle sinks only if somebody may ask.
    pub fn start(config: &MetricsConfig, metrics: Arc<Metrics>) -> Result<Option<Self>, Reason> {
        Self::start_for(config, Roster::of(metrics))
    }

    /// The same for all of these pipelines.
    pub fn start_for(config: &MetricsConfig, roster: Arc<Roster>) -> Result<Option<Self>, Reason> {
        let Some(address) = &config.listen else {
            return Ok(None);
        };
        roster.mark_watched(true);
        let config = config.clone();
        let site = move |path: &str| match path {
            "/metrics" => Some(Page::metrics(exposition(&roster, &config))),
            "/healthz" => Some(Page::plain(StatusCode::OK, "ok")),
            "/readyz" => Some(verdict(&all_problems(&roster, &config))),
            _ => {
                let name = path.strip_prefix("/readyz/")?;
                let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
                let is_it = |member: &Member| name_of(member) == Some(&*name);
                let member = roster.members().into_iter().find(is_it)?;
                Some(verdict(&problems(&member.metrics, &config)))
            }
        };
        let server = Server::start(address.as_str(), PATIENCE, site).map_err(|error| {
            format!("cannot serve metrics at {address}: {error}; choose another address")
        })?;
        tracing::info!(
            "serving /metrics, /healthz and /readyz at http://{}",
            server.address
        );
        Ok(Some(Self { _server: server }))
    }
}

fn name_of(member: &Member) -> Option<&str> {
    member.labels.as_ref().map(|it| it.pipeline.as_str())
}

fn verdict(problems: &[String]) -> Page {
    match problems.join("\n").as_str() {
        "" => Page::plain(StatusCode::OK, "ready"),
        problems => Page::plain(StatusCode::SERVICE_UNAVAILABLE, problems),
    }
}

fn all_problems(roster: &Roster, config: &MetricsConfig) -> Vec<String> {
    let members = roster.members();
    if members.is_empty() {
        return vec!["worker: has no pipeline".into()];
    }
    let mut lines = Vec::new();
    for member in &members {
        let name = name_of(member).filter(|_| roster.is_of_several());
        let prefix = name.map(|name| format!("{name}: ")).unwrap_or_default();
        let own = problems(&member.metrics, config);
        lines.extend(own.iter().map(|problem| format!("{prefix}{problem}")));
    }
    lines
}

fn problems(metrics: &Metrics, config: &MetricsConfig) -> Vec<String> {
    let mut problems = metrics.readiness.problems();
    let stalled = metrics
        .gauge(Gauge::BacklogStalledSeconds)
        .unwrap_or_default();
    if stalled > config.stalled_after_seconds.get() {
        problems.push(format!(
            "backlog: messages wait, and none was settled for {stalled:.0} s"
        ));
    }
    problems
}

fn exposition(roster: &Roster, config: &MetricsConfig) -> String {
    let mut text = Exposition::new(&config.namespace);
    text.add_gauge(
        "config_unapplied",
        "1 if the last reload left a change of the config files unapplied, and else 0.",
        f64::from(roster.has_unapplied_config()),
    );
    for Member { labels, metrics } in roster.members() {
        text.common_labels = labels.map_or_else(Vec::new, |it| {
            vec![
                ("pipeline", it.pipeline),
                ("stream", it.stream),
                ("consumer", it.consumer),
            ]
        });
        add_pipeline(&mut text, &metrics, config);
    }
    text.to_string()
}

fn add_pipeline(text: &mut Exposition<'_>, metrics: &Metrics, config: &MetricsConfig) {
    let mut rows = Snapshot::take(metrics, &config.namespace, Timestamp::now()).rows;
    rows.retain(|row| !row.is_legacy());
    let touched: HashSet<_> = rows.iter().map(|row| row.metric.clone()).collect();
    // `increase()` misses a counter's first step unless it has seen the zero.
    for spec in Spec::all().filter(|spec| spec.name != Counter::DeadLetters.name()) {
        if !touched.contains(spec.name) {
            let stats: &[_] = match spec.kind {
                Kind::Counter => &[None],
                Kind::Gauge => &[],
                Kind::Observation => &[Some("count"), Some("sum")],
            };
            rows.extend(
                stats
                    .iter()
                    .map(|stat| Row::new(spec.kind, spec.name, *stat, 0.0)),
            );
        }
    }
    rows.iter().for_each(|row| text.add_row(row));
    let is_ready = problems(metrics, config).is_empty();
    text.add_gauge(
        "ready",
        "1 if the pipeline is ready, and else 0.",
        f64::from(is_ready),
    );
    for (sink, histogram) in metrics.sink_writes() {
        let help = "Time that a write took, for each sink and whatever its result.";
        text.add_histogram("sink_write_seconds", help, ("sink", &sink), &histogram);
    }
}
