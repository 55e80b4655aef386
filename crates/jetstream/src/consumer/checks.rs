//! What can be wrong with a consumer. Each check only reads, so `doctor` shares it with the worker.

use std::time::Duration;

use nats_sink_model::record::SubjectPattern;

use super::definition::Drift;
use super::{Consumer, ConsumerInfo, Definition, Settings};
use crate::api::{ApiError, code};
use crate::config::{ConsumerMode, Sections};
use crate::finding::Finding;
use crate::stream::StreamInfo;

const SECOND_LOOK_PAUSE: Duration = Duration::from_millis(500);

pub(crate) fn no_stream(consumer: &Consumer) -> Finding {
    let Consumer { stream, name, .. } = consumer;
    Finding::error(
        format_args!("there is no stream \"{stream}\" for consumer \"{name}\""),
        "Create it, or check nats.stream, whose case matters",
    )
    .about("nats.stream")
}

/// For a request about the consumer that failed. `action` is a verb.
pub(crate) fn unanswered(consumer: &Consumer, action: &str, error: &ApiError) -> Finding {
    match error.code() {
        Some(code::NO_STREAM) => no_stream(consumer),
        _ => Finding::unanswered(format_args!("{action} {consumer}"), error),
    }
}

pub(crate) async fn filters(
    consumer: &Consumer,
    definition: &Definition,
    stream: &StreamInfo,
) -> Option<Finding> {
    const FIX: &str = "Check nats.subject and nats.stream";
    let filters = definition.filters();
    let is_foreign = |filter: &&str| {
        SubjectPattern::new(filter).is_ok_and(|filter| !stream.may_receive(&filter))
    };
    let foreign: Vec<_> = filters.iter().copied().filter(is_foreign).collect();
    if foreign.is_empty() {
        return None;
    }
    let problem = format!(
        "stream \"{}\" does not hold the subject {}; its subjects are {}",
        consumer.stream,
        foreign.join(", "),
        stream.config.subjects.join(", ")
    );
    let mut has_work = foreign.len() < filters.len();
    for filter in foreign {
        // A stream keeps its old messages when its subjects change.
        let leftovers = consumer.api.count_messages(&consumer.stream, filter);
        has_work = has_work || leftovers.await != Ok(0);
    }
    Some(if has_work {
        Finding::warning(format!("No new message can match a filter: {problem}"), FIX)
    } else {
        Finding::error(problem, FIX).about("nats.subject")
    })
}

/// Why a consumer that is missing cannot be made.
pub(crate) fn creation(
    consumer: &Consumer,
    definition: &Definition,
    mode: ConsumerMode,
) -> Option<Finding> {
    if mode == ConsumerMode::BindOnly {
        let fix =
            "Create it, check nats.consumer, or set consumer_management.mode to create_if_missing";
        let missing = Finding::error(format_args!("{consumer} does not exist"), fix);
        return Some(missing.about("nats.consumer"));
    }
    let (client, setting) = (consumer.api.client(), definition.needs_server_2_10()?);
    (!client.is_server_compatible(2, 10, 0)).then(|| {
        let version = client.server_info().version;
        Finding::error(
            format_args!(
                "cannot create {consumer}: nats-server {version} would silently drop {setting}"
            ),
            "Use nats-server 2.10 or later",
        )
    })
}

pub(crate) fn list(drift: &[Drift]) -> String {
    let fields: Vec<_> = drift.iter().map(Drift::to_string).collect();
    fields.join("; ")
}

/// `None` if there is no drift, or if this mode mends it.
pub(crate) fn drift(consumer: &Consumer, drift: &[Drift], mode: ConsumerMode) -> Option<Finding> {
    if drift.iter().any(Drift::is_unasked_headers_only) {
        return Some(Finding::error(
            format_args!("{consumer} has headers_only on, so no payload would be stored"),
            "Use another consumer or, if the payloads are not wanted, set \
             consumer_management.headers_only to true",
        ));
    }
    let fix = if !drift.iter().all(Drift::can_be_reconciled) {
        "That cannot be updated: change the config, or use a new consumer"
    } else if drift.is_empty() || mode == ConsumerMode::Reconcile {
        return None;
    } else {
        "Change the config, or set consumer_management.mode to reconcile"
    };
    let problem = format!(
        "{consumer} differs from what is asked for in {}",
        list(drift)
    );
    Some(Finding::error(problem, fix).about("consumer_management"))
}

pub(crate) async fn position(
    consumer: &Consumer,
    info: &ConsumerInfo,
    stream: &StreamInfo,
) -> Option<Finding> {
    let position = info.reached();
    if position <= stream.state.last_seq {
        return None;
    }
    // What we know of the stream may be older than what we know of the consumer.
    tokio::time::sleep(SECOND_LOOK_PAUSE).await;
    let stream = consumer.api.stream_info(&consumer.stream).await.ok()?;
    let last = stream.state.last_seq;
    (position > last).then(|| consumer.ahead_of_stream(position, last))
}

pub(crate) fn lost_payloads(
    consumer: &Consumer,
    settings: &Settings,
    stream: Option<&StreamInfo>,
) -> Option<Finding> {
    let cause = match stream {
        _ if !settings.flag("headers_only") => return None,
        Some(stream) if stream.keeps_acknowledged_messages() => return None,
        Some(stream) => format!("as the stream has {} retention", stream.config.retention),
        None => "unless the stream has limits retention".into(),
    };
    Some(Finding::warning(
        format_args!(
            "The {consumer} delivers headers only, and an ACK can delete a payload that nobody \
             stored, {cause}"
        ),
        "Turn consumer_management.headers_only off if the payloads matter",
    ))
}

pub(crate) fn progress_signals(
    consumer: &Consumer,
    sections: &Sections<'_>,
    settings: &Settings,
) -> Option<Finding> {
    if !sections.delivery.in_progress.enabled {
        None
    } else if !settings.backoff().is_empty() {
        Some(Finding::error(
            format_args!(
                "delivery.in_progress cannot be enabled, because {consumer} has a BackOff"
            ),
            "Turn one of them off",
        ))
    } else if !sections.progress_signals_fit(settings.ack_wait()) {
        Some(Finding::error(
            format_args!(
                "delivery.in_progress.interval_ms must be under 80% of the ACK wait of {consumer}, \
                 which is {} ms",
                settings.ack_wait().as_millis()
            ),
            "Lower the interval, or raise the ACK wait",
        ))
    } else {
        None
    }
}
