//! The subjects, stages and sinks of a replay, wherever its messages come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use nats_sink_jetstream::OpenError;
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{Payload, Reason, Record, SubjectPattern};
use nats_sink_pipeline::ports::{Expanded, Leg, Prepare, Prepared, Route, Verdict};
use nats_sink_pipeline::stages::Stages;
use nats_sink_pipeline::stages::routing::Router;

use super::Request;
use crate::config::{Destination, PipelineConfig};
use crate::repair::with_header;
use crate::worker::PipelineBuilder;

/// The first token, which says what kind of subject it is and not which.
pub(super) fn family(filter: &SubjectPattern) -> String {
    let first = filter.split_once('.').map(|(first, _)| first);
    first.map_or_else(|| ">".into(), |first| format!("{first}.>"))
}

pub(super) fn choose_sinks<'a>(
    config: &'a PipelineConfig,
    name: Option<&str>,
) -> Result<Vec<Destination<'a>>, OpenError> {
    let Some(name) = name else {
        return Ok(config.destinations.active());
    };
    let found = config.destinations.find(name);
    found.map(|sink| vec![sink]).ok_or_else(|| {
        let names = config.destinations.names();
        OpenError::Config(
            format!("--sink-name must be one of the config's named sinks: {names:?}").into(),
        )
    })
}

/// With a warning if they go beyond the config's.
pub(super) fn choose_filters(
    config: &PipelineConfig,
    asked: &[SubjectPattern],
) -> (Vec<SubjectPattern>, Vec<String>) {
    let configured = config.subjects();
    let wanted = BTreeSet::from_iter(if asked.is_empty() { configured } else { asked });
    // A server refuses a filter that lies within another.
    let is_needed = |it: &&&SubjectPattern| !wanted.iter().any(|by| by != *it && by.covers(it));
    let filters: Vec<_> = wanted
        .iter()
        .filter(is_needed)
        .map(|it| (*it).clone())
        .collect();
    let is_wider = filters
        .iter()
        .any(|it| !configured.iter().any(|by| by.covers(it)));
    let warning =
        is_wider.then(|| "--subject takes in subjects that the worker does not read".into());
    (filters, Vec::from_iter(warning))
}

/// As a headers-only consumer delivers it.
pub(super) fn without_body(record: Record) -> Record {
    let size = record.payload().len().to_string();
    let headers = with_header(&record.headers, "Nats-Msg-Size", &size);
    Record::new(record.subject, headers, Payload::default(), record.origin)
}

pub(super) fn builder(
    config: &PipelineConfig,
    request: &Request,
    sinks: &[Destination<'_>],
    metrics: Arc<Metrics>,
) -> Result<PipelineBuilder, Reason> {
    let Some(name) = &request.sink_name else {
        return PipelineBuilder::from_config(config, metrics);
    };
    let active = config.destinations.active();
    let routed = active
        .iter()
        .position(|sink| sink.is_named && sink.name == name);
    let behind = |router| Stages::new(config.stages(), router, metrics.clone());
    let stages: Arc<dyn Prepare> = match routed {
        None => Arc::new(behind(Router::single())?),
        Some(target) => {
            let stages = behind(config.destinations.router()?)?;
            Arc::new(OneTarget { stages, target })
        }
    };
    PipelineBuilder::with_sinks(config, metrics, stages, &sinks[..1])
}

/// Keeps only the copies that the routes send to one sink, and makes them required.
struct OneTarget {
    stages: Stages,
    target: usize,
}

impl Prepare for OneTarget {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let only = Route::from([Leg::required(0)]);
        let mut prepared = self.stages.prepare(batch);
        for Prepared { verdict, .. } in &mut prepared {
            if let Verdict::Deliver(route) = verdict {
                *verdict = if route.iter().any(|leg| leg.target == self.target) {
                    Verdict::Deliver(only.clone())
                } else {
                    Verdict::Ignore
                };
            }
        }
        prepared
    }

    fn expand(&self, batch: &mut [Record], room_bytes: usize) -> Option<Expanded> {
        self.stages.expand(batch, room_bytes)
    }

    fn max_batch_records(&self) -> Option<usize> {
        self.stages.max_batch_records()
    }
}
