//! `/metrics`, `/healthz` and `/readyz`, served by the worker itself.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use nats_sink_model::metrics::{Counter, Gauge, Kind, Metrics, MetricsConfig, Row, Snapshot, Spec};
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
        let Some(address) = &config.listen else {
            return Ok(None);
        };
        metrics.mark_watched();
        metrics.readiness.mark_served();
        let config = config.clone();
        let site = move |path: &str| match path {
            "/metrics" => Some(Page::metrics(exposition(&metrics, &config))),
            "/healthz" => Some(Page::plain(StatusCode::OK, "ok")),
            "/readyz" => Some(match problems(&metrics, &config).join("\n").as_str() {
                "" => Page::plain(StatusCode::OK, "ready"),
                problems => Page::plain(StatusCode::SERVICE_UNAVAILABLE, problems),
            }),
            _ => None,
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

fn exposition(metrics: &Metrics, config: &MetricsConfig) -> String {
    let mut rows = Snapshot::take(metrics, &config.namespace, Timestamp::now()).rows;
    rows.retain(|row| !row.is_legacy());
    // `increase()` misses a counter's first step unless it has seen the zero.
    for spec in Spec::all().filter(|spec| spec.name != Counter::DeadLetters.name()) {
        if !rows.iter().any(|row| row.metric == spec.name) {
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
    let mut text = Exposition::new(&config.namespace);
    rows.iter().for_each(|row| text.add_row(row));
    let is_ready = problems(metrics, config).is_empty();
    text.add_gauge(
        "ready",
        "1 if /readyz succeeds, and else 0.",
        f64::from(is_ready),
    );
    for (sink, histogram) in metrics.sink_writes() {
        let help = "Time that a write took, for each sink and whatever its result.";
        text.add_histogram("sink_write_seconds", help, ("sink", &sink), &histogram);
    }
    text.to_string()
}
