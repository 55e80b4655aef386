//! Carries out a plan, on the pipeline that the worker uses.

use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_jetstream::OpenError;
use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_pipeline::ports::DeadLetters;
use nats_sink_pipeline::runtime::{OnProgress, Report, Until};
use nats_sink_storage::archive::Messages;
use tokio::sync::Mutex;

use super::Plan;
use crate::repair::AckLimits;
use crate::repair::replay::scope::{builder, without_body};
use crate::repair::sequential::{RecordReader, Sequential};

impl Plan<'_> {
    /// The tally's dead letters are the messages that were rejected.
    pub async fn execute(
        &self,
        on_progress: OnProgress,
        stop: impl Future<Output = ()>,
    ) -> Result<Report, OpenError> {
        let config = self.config;
        let builder = builder(config, self.request, &self.sinks, Arc::default());
        let builder = builder.map_err(OpenError::Config)?;
        builder.check_sinks().await;
        let reader = Arc::new(Archived {
            reading: Mutex::new(Reading {
                messages: self.archive.source.messages(&self.held),
                taken: 0,
                failure: None,
            }),
            limit: self.request.max_messages.unwrap_or(u64::MAX),
            consumer: config.nats.consumer.as_str().into(),
            is_headers_only: config.consumer_management.headers_only == Some(true),
        });
        let limits = AckLimits::of(config, &builder);
        let source = Sequential::new(reader.clone(), self.most_messages(), limits);
        // A ledger must not sign that a message has a dead letter, so there it stays unsettled.
        let is_signed = config.custody.ledger.is_some();
        let rejects = (!is_signed).then(|| Arc::new(LeftInArchive) as Arc<dyn DeadLetters>);
        let pipeline = builder.build(Arc::new(source), rejects);
        let mut report = pipeline.run(Until::Drained(on_progress), stop).await;
        let unread = reader.reading.lock().await.failure.take();
        report.failure = unread.or(report.failure);
        Ok(report)
    }
}

/// Messages as the worker's consumer would have delivered them.
struct Archived {
    reading: Mutex<Reading>,
    limit: u64,
    consumer: Arc<str>,
    is_headers_only: bool,
}

struct Reading {
    messages: Box<dyn Messages>,
    taken: u64,
    failure: Option<Reason>,
}

#[async_trait]
impl RecordReader for Archived {
    async fn next(&self) -> Result<Option<(u64, Record)>, Reason> {
        let mut reading = self.reading.lock().await;
        if reading.taken == self.limit {
            return Ok(None);
        }
        // Asking again would not help, and the messages before this one are still to be stored.
        let next = reading.messages.next().await;
        let Ok(Some(mut record)) = next else {
            reading.failure = next.err();
            return Ok(None);
        };
        reading.taken += 1;
        record.origin.consumer = self.consumer.clone();
        record.origin.consumer_sequence = reading.taken;
        if self.is_headers_only {
            record = without_body(record);
        }
        Ok(Some((reading.taken, record)))
    }
}

/// The archive keeps a rejected message, so the run can go on past it.
struct LeftInArchive;

#[async_trait]
impl DeadLetters for LeftInArchive {
    async fn publish(&self, _: &Record, _: &Rejection) -> Result<(), Reason> {
        Ok(())
    }

    fn fate(&self) -> &'static str {
        "was rejected"
    }
}
