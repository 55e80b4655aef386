//! Puts a source together.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::Metrics;
use nats_sink_pipeline::ports::{Source, SourceLimits};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::ack_guard::AckGuard;
use super::acks::Acks;
use super::feed::Feed;
use super::health::Health;
use super::identity::IdentityCheck;
use super::monitor::Monitor;
use super::name_clash::NameClashCheck;
use super::originals::Originals;
use super::pull::Pull;
use super::push::Push;
use super::{ConsumerSource, Intake};
use crate::api::Api;
use crate::config::{ConsumerMode, Sections};
use crate::connection::Connection;
use crate::consumer::{Consumer, ConsumerInfo, Definition, Provisioned, checks, provision};
use crate::finding::OpenError;

/// How long a consumer that is not durable outlives a worker that was killed.
pub(super) const TEMPORARY_LIFETIME: Duration = Duration::from_secs(300);

/// What a pull counts beyond `max_payload`: both subjects, and headers that the server adds.
const FRAMING_BYTES: usize = 16 << 10;

/// Finds or makes the configured consumer, and starts to read it.
pub async fn open_source(
    connection: &Connection,
    sections: Sections<'_>,
    metrics: Arc<Metrics>,
) -> Result<Arc<dyn Source>, OpenError> {
    sections.refuse_obstacles()?;
    let (consumer, mut definition, mode) = choose_consumer(connection, &sections);
    let found = provision(&consumer, &mut definition, mode).await?;
    assemble(consumer, definition, found, sections, metrics).await
}

pub(super) async fn assemble(
    consumer: Consumer,
    definition: Definition,
    found: Provisioned,
    sections: Sections<'_>,
    metrics: Arc<Metrics>,
) -> Result<Arc<dyn Source>, OpenError> {
    let settings = &found.info.config;
    if let Some(finding) = checks::progress_signals(&consumer, &sections, settings) {
        return Err(finding.refusal());
    }

    let health = Arc::new(Health::new(metrics.clone()));
    let is_temporary = definition.is_temporary();
    let mut tasks = JoinSet::new();
    let identity = Arc::new(IdentityCheck::new(&consumer, &found, &health));
    // A temporary consumer has a random name, which no other shares.
    let name_clash = (!is_temporary).then(|| Arc::new(NameClashCheck::new(&consumer, &health)));
    if let Some(name_clash) = &name_clash {
        tasks.spawn(name_clash.clone().run(found.unheard_at).in_current_span());
    }
    let ack_guard = AckGuard {
        consumer: consumer.clone(),
        identity: identity.clone(),
        name_clash,
        health: health.clone(),
    };
    let acks = Acks::new(&consumer, settings, &sections, ack_guard.clone(), metrics);
    let acks = Arc::new(acks);
    let monitor = Monitor::start(&consumer, definition, &found, identity, &health).await;
    let retention = monitor.retention();
    let intake: Box<dyn Intake> = if sections.push.enabled {
        check_unbound(&consumer, &found.info)?;
        let feed = Feed::pushed(&consumer, &found.info).await?;
        let (push, pump) = Push::new(feed, settings, &sections, &acks, &health);
        tasks.spawn(pump.run().in_current_span());
        Box::new(push)
    } else {
        let feed = Feed::pulled(&consumer, &found.info).await?;
        Box::new(Pull::new(feed, settings, &health))
    };
    tasks.spawn(monitor.run(found.info.clone()).in_current_span());
    tasks.spawn(acks.clone().keep_confirming().in_current_span());
    Ok(Arc::new(ConsumerSource {
        limits: SourceLimits {
            ack_wait: settings.ack_wait(),
            max_deliveries: settings.limit("max_deliver"),
            max_unacknowledged: settings.size_limit("max_ack_pending"),
            max_message_bytes: consumer.api.client().max_payload() + FRAMING_BYTES,
            needs_records: false,
        },
        originals: Originals::new(&consumer, &health, found.stream.is_some()),
        consumer,
        is_temporary,
        may_inspect_stream: found.stream.is_some(),
        intake: Mutex::new(intake),
        last_fetch_was_empty: false.into(),
        last_fetch_left_some: false.into(),
        acks,
        ack_guard,
        retention,
        health,
        _tasks: tasks,
    }))
}

pub(crate) fn choose_consumer(
    connection: &Connection,
    sections: &Sections<'_>,
) -> (Consumer, Definition, ConsumerMode) {
    let Sections { nats, delivery, .. } = sections;
    let mut definition = Definition::configured(sections);
    let (name, mode) = if nats.durable {
        (nats.consumer.to_string(), sections.consumer.mode)
    } else {
        // The worker makes no request while it backs off.
        let longest_pause = delivery.retry_backoff_max_ms.millis();
        definition = definition.temporary(TEMPORARY_LIFETIME + longest_pause);
        let name = Api::new(connection).temporary_name();
        (name, ConsumerMode::CreateIfMissing)
    };
    let consumer = Consumer::new(connection, &nats.stream, &name);
    (consumer, definition, mode)
}

/// Without a queue group, every subscriber would get every message.
fn check_unbound(consumer: &Consumer, info: &ConsumerInfo) -> Result<(), OpenError> {
    let is_taken = info.push_bound && info.config.text("deliver_group").is_none();
    if !is_taken {
        return Ok(());
    }
    let problem = format!(
        "{consumer} already pushes to another subscriber. Workers can share a push consumer only \
         through push_consumer.deliver_group"
    );
    Err(OpenError::Failure(problem.into()))
}
