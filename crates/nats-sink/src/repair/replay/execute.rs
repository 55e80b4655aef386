//! Carries out a plan, on the pipeline that the worker uses.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::{ConsumerChoice, Position, Reading};
use nats_sink_jetstream::{Bookmark, Browser, OpenError, open_dead_letters};
use nats_sink_model::metrics::Metrics;
use nats_sink_model::record::{Reason, Record};
use nats_sink_pipeline::engine::Tally;
use nats_sink_pipeline::ports::Source;
use nats_sink_pipeline::runtime::{OnProgress, Report, Until};
use tokio::sync::Mutex;

use super::Plan;
use super::gaps::GapDetector;
use super::scope::{builder, without_body};
use crate::repair::AckLimits;
use crate::repair::sequential::{RecordReader, Sequential};

impl Plan<'_> {
    /// The consumer stays unless nothing is left to read, so that the next run resumes.
    pub async fn execute(
        &self,
        connection: &Connection,
        on_progress: OnProgress,
        stop: impl Future<Output = ()>,
    ) -> Result<Report, OpenError> {
        let (stream, metrics) = (self.config.nats.stream.as_str(), Arc::<Metrics>::default());
        let mut builder = builder(self.config, self.request, &self.sinks, metrics.clone())
            .map_err(OpenError::Config)?;
        let gaps = GapDetector::new(builder.stages.clone());
        builder.stages = gaps.clone();
        if let Some(bookmark) = self.bookmark.as_ref().filter(|_| self.request.restart) {
            bookmark.remove().await;
            if bookmark.find().await?.is_some() {
                return Err(OpenError::Failure(
                    "cannot restart while the earlier consumer is there".into(),
                ));
            }
        }
        let mut report = Report {
            tally: Tally::default(),
            elapsed: Duration::ZERO,
            failure: None,
        };
        if self.count.messages > 0 {
            let dead_letters = open_dead_letters(connection, self.config.source()).await?;
            builder.check_sinks().await;
            let limits = AckLimits::of(self.config, &builder);
            let source = match &self.bookmark {
                Some(bookmark) => {
                    self.by_consumer(connection, bookmark, limits, metrics)
                        .await?
                }
                None => self.by_sequence(connection, limits).await?,
            };
            let pipeline = builder.build(source, dead_letters);
            report = tokio::select! {
                report = pipeline.run(Until::Drained(on_progress), stop) => report,
                never = gaps.watch_stream_start(connection, stream) => match never {},
            };
        }
        let missed = self.count.messages.saturating_sub(report.tally.settled());
        // A resumed run has fewer to settle than it counts.
        if self.count.is_exact
            && self.resumes_at.is_none()
            && report.failure.is_none()
            && missed > 0
        {
            tracing::warn!("{missed} message(s) left the stream before they were read");
        }
        // Without a bookmark a gap is no failure: the stream's own consumers remove messages.
        if let Some(bookmark) = self.bookmark.as_ref().filter(|_| report.failure.is_none()) {
            bookmark.remove().await;
            let checked = gaps.check_complete(connection, stream, *self.range.end());
            report.failure = checked.await.err();
        }
        Ok(report)
    }

    fn is_headers_only(&self) -> bool {
        self.config.consumer_management.headers_only == Some(true)
    }

    async fn by_consumer(
        &self,
        connection: &Connection,
        bookmark: &Bookmark,
        limits: AckLimits,
        metrics: Arc<Metrics>,
    ) -> Result<Arc<dyn Source>, OpenError> {
        let (nats, delivery) = (&self.config.nats, &self.config.delivery);
        let (first, last) = self.range.clone().into_inner();
        let reading = Reading {
            stream: nats.stream.to_string(),
            consumer: ConsumerChoice::Durable(self.name.clone()),
            filters: self.filters.clone(),
            start: Some(Position::Sequence(first)),
            end: Some(Position::Sequence(last)),
            ack_wait: limits.ack_wait,
            max_unacknowledged: limits.max_unacknowledged,
            headers_only: self.is_headers_only(),
        };
        bookmark.place(&reading, last, delivery).await?;
        if self.resumes_at.is_some() {
            let seconds = limits.ack_wait.as_secs();
            tracing::warn!("resuming; what a killed run held comes again within {seconds} s");
        }
        reading.open(connection, nats, delivery, metrics).await
    }

    async fn by_sequence(
        &self,
        connection: &Connection,
        limits: AckLimits,
    ) -> Result<Arc<dyn Source>, Reason> {
        let mut browser = Browser::open(connection, &self.config.nats.stream).await?;
        browser.select(self.range.clone(), &self.filters);
        let reader = Arc::new(Browsed {
            browser: Mutex::new(browser),
            consumer: self.name.as_str().into(),
            is_headers_only: self.is_headers_only(),
        });
        let source = Sequential::new(reader, self.count.messages, limits);
        Ok(Arc::new(source))
    }
}

/// Messages as the replay's consumer would have delivered them.
struct Browsed {
    browser: Mutex<Browser>,
    consumer: Arc<str>,
    is_headers_only: bool,
}

#[async_trait]
impl RecordReader for Browsed {
    async fn next(&self) -> Result<Option<(u64, Record)>, Reason> {
        let Some(mut record) = self.browser.lock().await.next().await? else {
            return Ok(None);
        };
        record.origin.consumer = self.consumer.clone();
        if self.is_headers_only {
            record = without_body(record);
        }
        Ok(Some((record.origin.position(), record)))
    }
}
