//! Finds, makes or updates a consumer, and refuses one that cannot be read safely.

use std::time::Duration;

use nats_sink_model::record::{Reason, SubjectPattern};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::definition::Drift;
use super::{Consumer, ConsumerInfo, Definition, OpenError, Settings};
use crate::api::{ApiError, code};
use crate::config::ConsumerMode;
use crate::stream::StreamInfo;

/// How long a server may take to start JetStream or elect a leader.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Provisioned {
    pub info: ConsumerInfo,
    /// `None` if we may not ask.
    pub stream: Option<StreamInfo>,
}

pub(crate) async fn provision(
    consumer: &Consumer,
    definition: &Definition,
    mode: ConsumerMode,
) -> Result<Provisioned, OpenError> {
    let found = match definition.is_temporary() {
        true => None,
        false => find(consumer).await?,
    };
    let stream = inspect_stream(consumer).await?;
    if let Some(stream) = &stream {
        check_filters(consumer, definition, stream).await?;
    }
    let info = match found {
        Some(found) => adopt(consumer, definition, mode, found).await?,
        None if mode == ConsumerMode::BindOnly => {
            return Err(refusal(format!(
                "{consumer} does not exist. Create it, check nats.consumer, or set \
                 consumer_management.mode to create_if_missing"
            )));
        }
        None => create(consumer, definition, mode).await?,
    };
    if let Some(stream) = &stream {
        check_position(consumer, &info, stream).await?;
    }
    warn_of_lost_payloads(consumer, &info, stream.as_ref());
    Ok(Provisioned { info, stream })
}

fn refusal(text: String) -> OpenError {
    OpenError::Failure(text.into())
}

fn explain(consumer: &Consumer, action: &str, error: &ApiError) -> OpenError {
    let text = format!("cannot {action} {consumer}: {error}");
    match error {
        _ if error.code() == Some(code::NO_STREAM) => refusal(format!(
            "there is no stream \"{}\" for consumer \"{}\". Create it, or check nats.stream, whose \
             case matters",
            consumer.stream, consumer.name
        )),
        ApiError::NoResponders(_) => refusal(format!(
            "{text}. Enable JetStream on the server, or check nats.jetstream_domain"
        )),
        _ => refusal(text),
    }
}

async fn patiently<T, F>(call: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let deadline = Instant::now() + PATIENCE;
    loop {
        match call().await {
            Err(error) if error.may_pass() && Instant::now() < deadline => sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}

async fn find(consumer: &Consumer) -> Result<Option<ConsumerInfo>, OpenError> {
    match patiently(|| consumer.info()).await {
        Ok(info) => Ok(Some(info)),
        Err(error) if error.code() == Some(code::NO_CONSUMER) => Ok(None),
        Err(error) => Err(explain(consumer, "look up", &error)),
    }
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

/// Runs before a consumer is made, so that a mistyped subject leaves none behind.
async fn check_filters(
    consumer: &Consumer,
    definition: &Definition,
    stream: &StreamInfo,
) -> Result<(), OpenError> {
    let filters = definition.filters();
    let is_foreign = |filter: &&str| {
        SubjectPattern::new(filter).is_ok_and(|filter| !stream.may_receive(&filter))
    };
    let foreign: Vec<_> = filters.iter().copied().filter(is_foreign).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    let problem = Reason::new(format_args!(
        "stream \"{}\" does not hold the subject {}; its subjects are {}",
        consumer.stream,
        foreign.join(", "),
        stream.config.subjects.join(", ")
    ));
    let mut has_work = foreign.len() < filters.len();
    for filter in foreign {
        // A stream keeps its old messages when its subjects change.
        let leftovers = consumer.api.stream_has_messages(&consumer.stream, filter);
        has_work = has_work || leftovers.await.unwrap_or(true);
    }
    if !has_work {
        return Err(refusal(format!(
            "{problem}. Check nats.subject and nats.stream"
        )));
    }
    tracing::warn!("No new message can match a filter: {problem}");
    Ok(())
}

fn list(drift: &[Drift]) -> String {
    let fields: Vec<_> = drift.iter().map(Drift::to_string).collect();
    fields.join("; ")
}

async fn adopt(
    consumer: &Consumer,
    definition: &Definition,
    mode: ConsumerMode,
    found: ConsumerInfo,
) -> Result<ConsumerInfo, OpenError> {
    let drift = definition.drift(&found.config);
    if drift.is_empty() {
        return Ok(found);
    }
    let advice = match (drift.iter().all(Drift::can_be_reconciled), mode) {
        (true, ConsumerMode::Reconcile) => {
            let updated = submit(consumer, "update", definition.for_update(&found.config)).await;
            let updated = updated.map_err(|error| explain(consumer, "update", &error))?;
            check_kept(consumer, definition, &updated)?;
            tracing::info!("Updated {consumer}: {}", Reason::new(list(&drift)));
            return Ok(updated);
        }
        (true, _) => "Change the config, or set consumer_management.mode to reconcile",
        (false, _) => "That cannot be updated: change the config, or use a new consumer",
    };
    Err(refusal(format!(
        "{consumer} differs from the config in {}. {advice}",
        list(&drift)
    )))
}

async fn create(
    consumer: &Consumer,
    definition: &Definition,
    mode: ConsumerMode,
) -> Result<ConsumerInfo, OpenError> {
    let client = consumer.api.client();
    // Asked first, because we may lack the permission to delete what an old server makes.
    if let Some(setting) = definition.needs_server_2_10()
        && !client.is_server_compatible(2, 10, 0)
    {
        return Err(refusal(format!(
            "cannot create {consumer}: nats-server {} would silently drop {setting}. Use \
             nats-server 2.10 or later",
            client.server_info().version
        )));
    }
    let created = match submit(consumer, "create", definition.for_creation(&consumer.name)).await {
        Ok(created) => created,
        Err(error) => {
            // Another worker may have been quicker.
            if error.code() == Some(code::CONSUMER_EXISTS)
                && let Some(found) = find(consumer).await?
            {
                return adopt(consumer, definition, mode, found).await;
            }
            if error.code() == Some(code::PENDING_LIMIT_TOO_HIGH)
                && let Some(modest) = definition.without_chosen_pending_limit()
            {
                tracing::warn!("Commits may be smaller than the sink asks for, because {error}");
                return Box::pin(create(consumer, &modest, mode)).await;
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

fn check_kept(
    consumer: &Consumer,
    definition: &Definition,
    answer: &ConsumerInfo,
) -> Result<(), OpenError> {
    match &definition.drift(&answer.config)[..] {
        [] => Ok(()),
        drift => Err(refusal(format!(
            "the server did not keep these settings of {consumer}: {}. It may be too old for them",
            list(drift)
        ))),
    }
}

/// A durable can be made on two subjects, and accounts are commonly allowed only one of them.
async fn submit(
    consumer: &Consumer,
    action: &str,
    settings: Settings,
) -> Result<ConsumerInfo, ApiError> {
    let endpoint = match settings.text("filter_subject") {
        Some(">") | None => consumer.endpoint("CREATE"),
        Some(filter) => format!("{}.{filter}", consumer.endpoint("CREATE")),
    };
    let body = json!({"stream_name": &*consumer.stream, "config": settings.0, "action": action});
    match patiently(|| consumer.api.call(&endpoint, Some(&body))).await {
        Err(ApiError::Denied(_)) if settings.text("durable_name").is_some() => {
            let endpoint = consumer.endpoint("DURABLE.CREATE");
            patiently(|| consumer.api.call(&endpoint, Some(&body))).await
        }
        result => result,
    }
}

async fn check_position(
    consumer: &Consumer,
    info: &ConsumerInfo,
    stream: &StreamInfo,
) -> Result<(), OpenError> {
    let position = info.delivered.stream_seq;
    if position > stream.state.last_seq {
        // What we know of the stream may be older than what we know of the consumer.
        sleep(RETRY_PAUSE).await;
        if let Some(stream) = inspect_stream(consumer).await?
            && position > stream.state.last_seq
        {
            let reason = consumer.ahead_of_stream(position, stream.state.last_seq);
            return Err(OpenError::Failure(reason));
        }
    }
    Ok(())
}

fn warn_of_lost_payloads(consumer: &Consumer, info: &ConsumerInfo, stream: Option<&StreamInfo>) {
    let cause = match stream {
        _ if !info.config.flag("headers_only") => return,
        Some(stream) if stream.keeps_acknowledged_messages() => return,
        Some(stream) => format!("as the stream has {} retention", stream.config.retention),
        None => "unless the stream has limits retention".into(),
    };
    tracing::warn!(
        "The {consumer} delivers headers only, and an ACK can delete a payload that nobody stored, \
         {cause}"
    );
}
