//! Checks that a load's options go together, and fills in what they leave out.

use std::time::Duration;

use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_jetstream::reading::{ConsumerChoice, Position, Reading, StreamFacts};
use nats_sink_model::config::empty_object;
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_model::sink::Gather;
use nats_sink_pipeline::delivery::DeliveryConfig;
use nats_sink_storage::table::TableName;

use super::layout::Shape;
use super::uri::read_settings;
use super::{DEFAULT_FLUSH, Ingest, Strategy};

const MOST_IN_A_FETCH: usize = 10_000;
const MOST_IN_A_FLUSH: usize = 10_000_000;
const LONGEST_FLUSH_INTERVAL: Duration = Duration::from_secs(86_400);

pub(super) struct Plan {
    pub nats: NatsConfig,
    pub delivery: DeliveryConfig,
    consumer: ConsumerChoice,
    pub table: TableName,
    pub strategy: Strategy,
    pub shape: Shape,
    pub flush: Gather,
}

impl Plan {
    pub fn of(ingest: &Ingest) -> Result<Self, Reason> {
        let stream = ingest.stream.as_ref().or(ingest.source.stream.as_ref());
        let stream = stream.ok_or("--source-table is required")?;
        let flush = ingest.streaming.unwrap_or(DEFAULT_FLUSH);
        let merges = ingest.destination.merges();
        let (consumer, usual_strategy) = match ingest.streaming {
            Some(_) if merges => (ingest.source.durable(stream)?, Strategy::Merge),
            Some(_) => (ingest.source.durable(stream)?, Strategy::Append),
            None => (ConsumerChoice::Temporary, Strategy::Replace),
        };
        let strategy = ingest.strategy.unwrap_or(usual_strategy);
        check_options(ingest, strategy, flush)?;
        let shape = Shape::of(ingest, strategy)?;
        if !merges && !shape.key.is_empty() && !shape.is_keyed_by_place() {
            return Err(
                "--primary-key: a file has a row for each message; leave the flag out".into(),
            );
        }
        Ok(Self {
            nats: ingest.source.nats_config(stream)?,
            delivery: delivery(ingest, flush)?,
            consumer,
            table: ingest
                .destination
                .table_name(ingest.table.as_ref().unwrap_or(stream))?,
            strategy,
            shape,
            flush,
        })
    }

    pub fn reading(&self, ingest: &Ingest, stream: &StreamFacts) -> Result<Reading, Reason> {
        let name = self.nats.stream.as_str();
        if self.strategy == Strategy::Replace && !stream.keeps_acknowledged_messages {
            return Err(Reason::new(format_args!(
                "stream \"{name}\" has {} retention, so reading it deletes messages, and a replace \
                 that failed would lose them. Use --incremental-strategy merge or append",
                stream.retention
            )));
        }
        let start = ingest.interval_start.filter(|it| fits_the_server(*it));
        let past_end = ingest.interval_end.filter(|end| *end < Timestamp::now());
        let end = past_end.map_or(Position::Sequence(stream.last_sequence), Position::Time);
        let ack_wait = match ingest.streaming {
            Some(flush) => flush.max_age * 3 + ingest.source.batch_timeout,
            None => Duration::ZERO,
        };
        Ok(Reading {
            stream: name.to_owned(),
            consumer: self.consumer.clone(),
            filters: Vec::from_iter(ingest.source.subject.clone()),
            start: start.map(Position::Time),
            end: ingest.streaming.is_none().then_some(end),
            ack_wait: ack_wait.max(Duration::from_secs(30)),
            // One flush is gathered while another is written.
            max_unacknowledged: (2 * self.flush.max_records).max(65_536),
            headers_only: false,
        })
    }
}

/// The server counts nanoseconds in 64 bits, and a time beyond them wraps around to another.
fn fits_the_server(time: Timestamp) -> bool {
    i64::try_from(time.epoch_nanos()).is_ok()
}

fn check_options(ingest: &Ingest, strategy: Strategy, flush: Gather) -> Result<(), Reason> {
    let (start, end) = (ingest.interval_start, ingest.interval_end);
    let is_streaming = ingest.streaming.is_some();
    let problem = if is_streaming && strategy == Strategy::Replace {
        "--stream cannot go with --full-refresh or the strategy replace; use merge or append"
    } else if strategy == Strategy::Merge && !ingest.destination.merges() {
        "the rows of a file cannot be merged; use --incremental-strategy append"
    } else if is_streaming && end.is_some() {
        "--stream cannot go with --interval-end"
    } else if is_streaming && start > Some(Timestamp::now()) {
        "with --stream, --interval-start must not be in the future"
    } else if start.is_some_and(|start| start > Timestamp::now() && !fits_the_server(start)) {
        "--interval-start must be before the year 2262"
    } else if start.zip(end).is_some_and(|(start, end)| start >= end) {
        "--interval-start must be before --interval-end"
    } else if !(1..=MOST_IN_A_FLUSH).contains(&flush.max_records) {
        "--flush-records must be from 1 to 10000000"
    } else if flush.max_age.is_zero() || flush.max_age > LONGEST_FLUSH_INTERVAL {
        "--flush-interval must be above 0 and at most 24h"
    } else {
        return Ok(());
    };
    Err(problem.into())
}

/// A commit gets a quarter of it, and comes early when that is full.
fn budget_bytes(ingest: &Ingest, flush: Gather) -> usize {
    /// Enough for messages of 500 bytes.
    const BYTES_PER_RECORD: usize = 5120;
    if flush.max_records > DEFAULT_FLUSH.max_records {
        (flush.max_records * BYTES_PER_RECORD).min(4 << 30)
    } else {
        ingest.destination.budget_bytes(ingest.streaming.is_some())
    }
}

fn delivery(ingest: &Ingest, flush: Gather) -> Result<DeliveryConfig, Reason> {
    let batch_size = ingest.page_size.unwrap_or(ingest.source.batch_size);
    // A finite run gives up after these, and a streaming one would wait out each ACK wait.
    let retries = if ingest.streaming.is_some() {
        1_000_000_u64
    } else {
        5
    };
    let settings = empty_object()
        .with("batch_size", batch_size.clamp(1, MOST_IN_A_FETCH))
        .with(
            "batch_timeout_ms",
            ingest.source.batch_timeout.as_millis() as u64,
        )
        .with("max_in_flight_bytes", budget_bytes(ingest, flush))
        .with("max_retries", retries)
        .with("retry_backoff_max_ms", 10_000_u64);
    Ok(read_settings(&settings)?)
}
