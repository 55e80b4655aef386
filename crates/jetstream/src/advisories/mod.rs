//! Counts the events that JetStream announces, such as a message that ran out of deliveries.

mod config;

use std::sync::Arc;

use futures_util::StreamExt;
use nats_sink_model::json;
use nats_sink_model::metrics::{Counter, Metrics};
use tokio::task::JoinSet;
use tracing::Instrument;

pub use config::{AdvisoriesConfig, AdvisorySubjects};

use crate::connection::Connection;

/// Observes until it is dropped.
#[must_use]
pub struct Observer {
    _task: JoinSet<()>,
}

/// Does nothing unless advisories are enabled. The subscriptions reach the server before anything
/// that is sent after this returns. One that is denied is logged, and the others go on.
pub async fn observe(
    connection: &Connection,
    config: &AdvisoriesConfig,
    metrics: Arc<Metrics>,
) -> Observer {
    let mut task = JoinSet::new();
    if !config.enabled {
        return Observer { _task: task };
    }
    let mut subscriptions = Vec::new();
    for (index, subject) in config.subjects.iter().enumerate() {
        match connection.client().subscribe(subject.to_string()).await {
            Ok(advisories) => subscriptions.push(advisories.map(move |advisory| (index, advisory))),
            Err(error) => tracing::warn!("cannot observe advisories.subjects[{index}]: {error}"),
        }
    }
    let mut advisories = futures_util::stream::select_all(subscriptions);
    let config = config.clone();
    let counting = async move {
        while let Some((index, advisory)) = advisories.next().await {
            // Where subjects overlap, the server sends a copy for each. The first one counts.
            let mut subjects = config.subjects.iter();
            match subjects.position(|subject| subject.matches(&advisory.subject)) {
                Some(first) if first == index => {
                    count(&advisory.subject, &advisory.payload, &config, &metrics);
                }
                Some(_) => {}
                None => metrics.add(Counter::JetstreamAdvisoriesFiltered, 1),
            }
        }
    };
    task.spawn(counting.in_current_span());
    Observer { _task: task }
}

fn count(subject: &str, payload: &[u8], config: &AdvisoriesConfig, metrics: &Metrics) {
    let is_readable = payload.len() <= config.max_payload_bytes.usize()
        && payload.trim_ascii_start().starts_with(b"{")
        && json::validate(payload).is_ok();
    if !is_readable {
        metrics.add(Counter::JetstreamAdvisoryParseErrors, 1);
        if config.log_events {
            tracing::warn!(
                "a JetStream advisory is over advisories.max_payload_bytes, or is no JSON object"
            );
        }
        return;
    }
    let counter = classify(subject);
    metrics.add(Counter::JetstreamAdvisoriesReceived, 1);
    metrics.add(counter, 1);
    if config.log_events {
        let kind = counter.name().trim_start_matches("jetstream_advisory_");
        let kind = kind.trim_end_matches("_total");
        tracing::info!("JetStream advisory observed: kind={kind}");
    }
}

fn classify(subject: &str) -> Counter {
    let mut tokens = subject.trim_start_matches(config::PREFIX).split('.');
    match (tokens.next().unwrap_or(""), tokens.next().unwrap_or("")) {
        ("API", _) => Counter::JetstreamAdvisoryApiAudit,
        ("STREAM", "CREATED" | "DELETED" | "MODIFIED" | "UPDATED") => {
            Counter::JetstreamAdvisoryStreamAction
        }
        ("STREAM", "LEADER_ELECTED") => Counter::JetstreamAdvisoryStreamLeaderElected,
        ("STREAM", "QUORUM_LOST") => Counter::JetstreamAdvisoryStreamQuorumLost,
        ("CONSUMER", "CREATED" | "DELETED" | "MODIFIED") => {
            Counter::JetstreamAdvisoryConsumerAction
        }
        ("CONSUMER", "MAX_DELIVERIES") => Counter::JetstreamAdvisoryMaxDeliver,
        ("CONSUMER", "MSG_NAKED") => Counter::JetstreamAdvisoryNak,
        ("CONSUMER", "MSG_TERMINATED") => Counter::JetstreamAdvisoryTerminated,
        ("CONSUMER", "LEADER_ELECTED") => Counter::JetstreamAdvisoryConsumerLeaderElected,
        ("CONSUMER", "QUORUM_LOST") => Counter::JetstreamAdvisoryConsumerQuorumLost,
        _ => Counter::JetstreamAdvisoryUnsupported,
    }
}
