//! Finds, makes or updates a consumer, and refuses one that cannot be read safely.

use std::time::Duration;

use nats_sink_model::record::Reason;
use serde_json::json;
use tokio::time::Instant;

use super::checks::{self, list};
use super::{Consumer, ConsumerInfo, Definition, Settings};
use crate::api::{ApiError, code, retry};
use crate::config::ConsumerMode;
use crate::finding::{Finding, OpenError};
use crate::stream::StreamInfo;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Provisioned {
    pub info: ConsumerInfo,
    /// `None` if we may not ask.
    pub stream: Option<StreamInfo>,
    /// When, just before we made it, no consumer in any domain heard its ACK subjects.
    pub unheard_at: Option<Instant>,
}

pub(crate) async fn provision(
    consumer: &Consumer,
    definition: &mut Definition,
    mode: ConsumerMode,
) -> Result<Provisioned, OpenError> {
    let found = if definition.is_temporary() {
        None
    } else {
        find(consumer).await?
    };
    let stream = inspect_stream(consumer).await?;
    // Before a consumer is made, so that a mistyped subject leaves none behind.
    if let Some(stream) = &stream {
        enforce(checks::filters(consumer, definition, stream).await)?;
    }
    let (unheard_at, info) = match found {
        Some(found) => (None, adopt(consumer, definition, mode, found).await),
        None if definition.is_temporary() => (None, create(consumer, definition, mode).await),
        None => {
            let creation = create(consumer, definition, mode);
            consumer.probe_before(creation).await
        }
    };
    let info = info?;
    if info.delivered.consumer_seq == 0 {
        let sequence = info.config.limit("opt_start_seq");
        let sequence = sequence.map(|first| format!("sequence {first}"));
        if let Some(start) = sequence.as_deref().or(info.config.text("opt_start_time")) {
            tracing::info!("The {consumer} starts at {start}");
        }
    }
    if let Some(stream) = &stream {
        enforce(checks::position(consumer, &info, stream).await)?;
    }
    let lost_payloads = checks::lost_payloads(consumer, &info.config, stream.as_ref());
    enforce(lost_payloads)?;
    Ok(Provisioned {
        info,
        stream,
        unheard_at,
    })
}

fn enforce(finding: Option<Finding>) -> Result<(), OpenError> {
    finding.map_or(Ok(()), Finding::enforce)
}

fn explain(consumer: &Consumer, action: &str, error: &ApiError) -> OpenError {
    checks::unanswered(consumer, action, error).refusal()
}

async fn patiently<T, F>(call: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    retry(RETRY_PAUSE, ApiError::may_pass, call).await
}

async fn find(consumer: &Consumer) -> Result<Option<ConsumerInfo>, OpenError> {
    let found = patiently(|| consumer.find()).await;
    found.map_err(|error| explain(consumer, "look up", &error))
}

async fn inspect_stream(consumer: &Consumer) -> Result<Option<StreamInfo>, OpenError> {
    match patiently(|| consumer.api.stream_info(&consumer.stream)).await {
        Ok(info) => Ok(Some(info)),
        Err(error) if error.code() == Some(code::NO_STREAM) => {
            Err(explain(consumer, "look up", &error))
        }
        Err(error) => {
            tracing::warn!(
                "Skipping the checks that stream \"{}\" holds our subjects and is not behind the \
                 consumer: {error}",
                consumer.stream
            );
            Ok(None)
        }
    }
}

async fn adopt(
    consumer: &Consumer,
    definition: &mut Definition,
    mode: ConsumerMode,
    found: ConsumerInfo,
) -> Result<ConsumerInfo, OpenError> {
    let drift = definition.drift(&found.config);
    enforce(checks::drift(consumer, &drift, mode))?;
    if drift.is_empty() {
        return Ok(found);
    }
    let updated = submit(consumer, "update", definition.for_update(&found.config)).await;
    if let Err(error) = &updated
        && gives_way(definition, error)
    {
        return Box::pin(adopt(consumer, definition, mode, found)).await;
    }
    let updated = updated.map_err(|error| explain(consumer, "update", &error))?;
    check_kept(consumer, definition, &updated)?;
    tracing::info!("Updated {consumer}: {}", Reason::new(list(&drift)));
    Ok(updated)
}

async fn create(
    consumer: &Consumer,
    definition: &mut Definition,
    mode: ConsumerMode,
) -> Result<ConsumerInfo, OpenError> {
    // Asked first, because we may lack the permission to delete what an old server makes.
    enforce(checks::creation(consumer, definition, mode))?;
    let created = match submit(consumer, "create", definition.for_creation(&consumer.name)).await {
        Ok(created) => created,
        Err(error) => {
            // Another worker may have been quicker.
            if error.code() == Some(code::CONSUMER_EXISTS)
                && let Some(found) = find(consumer).await?
            {
                return adopt(consumer, definition, mode, found).await;
            }
            if gives_way(definition, &error) {
                return Box::pin(create(consumer, definition, mode)).await;
            }
            return Err(explain(consumer, "create", &error));
        }
    };
    if let Err(fault) = check_kept(consumer, definition, &created) {
        consumer.remove().await;
        return Err(fault);
    }
    tracing::info!("Created {consumer}");
    Ok(created)
}

/// Gives up a limit that we chose and that the server has refused, and says if it did.
fn gives_way(definition: &mut Definition, error: &ApiError) -> bool {
    if error.code() == Some(code::LIFETIME_TOO_LONG) {
        return definition.give_up_lifetime();
    }
    let is_capped = error.code() == Some(code::PENDING_LIMIT_TOO_HIGH);
    let has_given_way = is_capped && definition.give_up_pending_limit();
    if has_given_way {
        tracing::warn!("Commits may be smaller than the sink asks for, because {error}");
    }
    has_given_way
}

fn check_kept(
    consumer: &Consumer,
    definition: &Definition,
    answer: &ConsumerInfo,
) -> Result<(), OpenError> {
    match &definition.drift(&answer.config)[..] {
        [] => Ok(()),
        drift => Err(OpenError::Failure(Reason::new(format_args!(
            "the server did not keep these settings of {consumer}: {}. It may be too old for them",
            list(drift)
        )))),
    }
}

/// A durable can be made on two subjects, and accounts are commonly allowed only one of them.
pub(crate) async fn submit(
    consumer: &Consumer,
    action: &str,
    settings: Settings,
) -> Result<ConsumerInfo, ApiError> {
    let endpoint = consumer.create_endpoint(&settings);
    let body = json!({"stream_name": &*consumer.stream, "config": settings.0, "action": action});
    match patiently(|| consumer.api.call(&endpoint, Some(&body))).await {
        Err(ApiError::Denied(_)) if settings.text("durable_name").is_some() => {
            let endpoint = consumer.endpoint("DURABLE.CREATE");
            patiently(|| consumer.api.call(&endpoint, Some(&body))).await
        }
        result => result,
    }
}
