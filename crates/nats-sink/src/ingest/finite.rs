//! The start and the end of a finite run, which must prove that its table is whole.

use std::sync::Arc;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::{Reading, StreamFacts, describe_stream};
use nats_sink_jetstream::{Browser, OpenError};
use nats_sink_model::record::Reason;
use nats_sink_pipeline::ports::Source;

use super::load::Load;
use super::plan::Plan;
use super::read_count::{ReadCount, count_past_the_end, count_unread, tolerance};
use super::target::Provenance;
use super::{Ingest, Strategy};

pub(super) struct Finite {
    stream: String,
    at_start: StreamFacts,
    /// At least this many messages were there to be read.
    expected: u64,
    strategy: Strategy,
    is_strategy_asked_for: bool,
    /// The strategy to advise for keeping the old rows.
    keeping_strategy: &'static str,
}

impl Finite {
    pub async fn open(
        ingest: &Ingest,
        plan: &Plan,
        connection: &Connection,
        reading: &Reading,
        at_start: StreamFacts,
    ) -> Result<(Arc<dyn Source>, Self), OpenError> {
        let past_the_end = count_past_the_end(connection, plan, reading, &at_start).await?;
        let metrics = ingest.metrics.clone();
        let source = reading
            .open(connection, &plan.nats, &plan.delivery, metrics)
            .await?;
        let unread = count_unread(&*source).await?;
        let now = describe_stream(connection, &reading.stream).await?;
        let span = at_start
            .last_sequence
            .saturating_sub(at_start.first_sequence)
            + 1;
        let expired = now
            .first_sequence
            .saturating_sub(at_start.first_sequence.max(1));
        // These are missing from the count too, so nothing later would show it.
        if plan.strategy == Strategy::Replace && expired > tolerance(span) {
            drop(source.close().await);
            let problem =
                "the stream removed its oldest messages while the load began. Run it again";
            return Err(OpenError::Failure(problem.into()));
        }
        // What was published meanwhile is in that count, and is not ours to read.
        let published = now.last_sequence.saturating_sub(at_start.last_sequence);
        let finite = Self {
            stream: reading.stream.clone(),
            at_start,
            expected: unread
                .saturating_sub(past_the_end)
                .saturating_sub(published),
            strategy: plan.strategy,
            is_strategy_asked_for: ingest.strategy.is_some(),
            keeping_strategy: if ingest.destination.merges() {
                "merge"
            } else {
                "append"
            },
        };
        Ok((source, finite))
    }

    /// For a run that has drained its consumer.
    pub async fn finish(
        &self,
        connection: &Connection,
        load: &Load,
        count: &ReadCount,
    ) -> Result<(), OpenError> {
        let incomplete = |cause| format!("the load is incomplete: {cause}").into();
        let checked = self.check_complete(connection, count).await;
        checked.map_err(|cause| OpenError::Failure(incomplete(cause)))?;
        if !self.is_strategy_asked_for {
            self.check_no_row_is_lost(connection, load).await?;
        }
        load.finish().await.map_err(OpenError::Failure)
    }

    async fn check_complete(
        &self,
        connection: &Connection,
        count: &ReadCount,
    ) -> Result<(), Reason> {
        if count.read >= self.expected {
            return Ok(());
        }
        let now = describe_stream(connection, &self.stream)
            .await
            .map_err(Reason::new)?;
        let missing = count.missing(self.expected, &self.at_start, &now);
        let consequence = match self.strategy {
            _ if missing == 0 => return Ok(()),
            Strategy::Replace => "The table is left as it was",
            _ if count.was_overtaken(&self.at_start, &now) => "The others are in the table",
            // The next run adds the messages that took their place.
            _ => return Ok(()),
        };
        Err(Reason::new(format_args!(
            "at least {missing} messages were removed from stream \"{}\" before they were read. \
             {consequence}. Run it again, raise the stream's limits, or use --stream",
            self.stream
        )))
    }

    /// A narrower load may drop rows, as long as the stream can give them again.
    async fn check_no_row_is_lost(
        &self,
        connection: &Connection,
        load: &Load,
    ) -> Result<(), OpenError> {
        let stream = Browser::open(connection, &self.stream).await?;
        let (held, has_gaps) = (stream.held(), stream.has_gaps());
        let oldest_micros = stream.first_time_ns().map(|time| time.div_euclid(1000));
        let is_kept = |row: &Provenance| {
            let is_of_this_life =
                oldest_micros.is_some_and(|it| row.stored_at.epoch_micros() >= it);
            row.stream == self.stream
                && held.contains(&row.sequence)
                && !has_gaps
                && is_of_this_life
        };
        let would_lose_rows = load.would_lose_rows(&is_kept).await;
        if would_lose_rows? {
            return Err(OpenError::Config(Reason::new(format_args!(
                "the table {} has rows whose messages may no longer be in stream \"{}\", and a \
                 replace would delete them, so it is left as it was. Give --incremental-strategy \
                 {} to keep them, or --incremental-strategy replace to delete them",
                load.table, self.stream, self.keeping_strategy
            ))));
        }
        Ok(())
    }
}
