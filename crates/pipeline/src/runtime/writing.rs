//! Runs one write of a sink, whole or in parts.

use std::sync::Arc;
use std::time::Instant;

use nats_sink_model::metrics::EventTimes;
use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, Parts, Sink, WriteError, async_trait};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use super::meters::Meters;
use crate::engine::{Encoded, Event, Part, WriteId};

type Written = (Result<Vec<Outcome>, WriteError>, Vec<usize>);

/// A part, and the way to say which of its records are encoded.
type Offer = (Vec<Arc<Record>>, oneshot::Sender<Encoded>);

pub(super) async fn write(
    sink: Arc<dyn Sink>,
    meters: Meters,
    write: WriteId,
    batch: Vec<Arc<Record>>,
) -> Event {
    let work = async move {
        let tables = batch.iter().map(|record| sink.table_of(record)).collect();
        let started = Instant::now();
        let result = sink.write(&batch).await;
        let times = meters.times_of(&batch);
        meters.written(write.target, &times, &result, started.elapsed());
        (result, tables)
    };
    run(write, work).await
}

/// The engine's end of a write in parts.
pub(super) struct Feeder(mpsc::UnboundedSender<Option<Offer>>);

impl Feeder {
    /// The future is the write.
    pub fn start(
        sink: Arc<dyn Sink>,
        meters: Meters,
        write: WriteId,
    ) -> (Self, impl Future<Output = Event>) {
        let (sender, offers) = mpsc::unbounded_channel();
        let work = async move {
            let mut feed = Feed {
                sink: &*sink,
                meters: &meters,
                offers,
                latest: None,
                charged_bytes: 0,
                tables: Vec::new(),
                times: Vec::new(),
                ended_at: None,
            };
            let mut result = sink.write_in_parts(&mut feed).await;
            if result.is_ok() && feed.ended_at.is_none() {
                let problem = "the sink answered before it had all the records";
                result = Err(WriteError::Unavailable(problem.into()));
            }
            // The time before the last part was spent gathering.
            let took = feed.ended_at.map(|at| at.elapsed()).unwrap_or_default();
            meters.written(write.target, &feed.times, &result, took);
            (result, feed.tables)
        };
        (Self(sender), run(write, work))
    }

    /// The future ends once the sink has read the part, or the write has failed.
    pub fn give(&self, part: Part) -> impl Future<Output = Event> + use<> {
        let (reply, read) = oneshot::channel();
        // A write that has ended takes no more, and its own event says why.
        if !part.batch.is_empty() {
            drop(self.0.send(Some((part.batch, reply))));
        }
        if part.is_last {
            drop(self.0.send(None));
        }
        let (write, offset) = (part.write, part.offset);
        async move {
            read.await.map_or(Event::Timer, |encoded| Event::PartRead {
                write,
                offset,
                encoded,
            })
        }
    }
}

/// The sink's end.
struct Feed<'a> {
    sink: &'a dyn Sink,
    meters: &'a Meters,
    offers: mpsc::UnboundedReceiver<Option<Offer>>,
    /// The length of the part that the sink is reading.
    latest: Option<(usize, oneshot::Sender<Encoded>)>,
    charged_bytes: usize,
    tables: Vec<usize>,
    times: Vec<EventTimes>,
    ended_at: Option<Instant>,
}

#[async_trait]
impl Parts for Feed<'_> {
    async fn next(&mut self) -> Option<Vec<Arc<Record>>> {
        self.release(Vec::new());
        if self.ended_at.is_some() {
            return None;
        }
        // Without an engine, the sink commits what it has, and nobody acknowledges that.
        let Some((batch, reply)) = self.offers.recv().await.flatten() else {
            self.ended_at = Some(Instant::now());
            return None;
        };
        let tables = batch.iter().map(|record| self.sink.table_of(record));
        self.tables.extend(tables);
        self.times.extend(self.meters.times_of(&batch));
        self.latest = Some((batch.len(), reply));
        Some(batch)
    }

    fn charge(&mut self, bytes: usize) {
        self.charged_bytes = bytes;
    }

    fn release(&mut self, mut is_encoded: Vec<bool>) {
        if let Some((count, reply)) = self.latest.take() {
            is_encoded.resize(count, false);
            drop(reply.send(Encoded {
                records: is_encoded,
                bytes: self.charged_bytes,
            }));
        }
    }
}

/// In a task of its own, so that encoding delays no ACK and a panic fails only this write.
async fn run(write: WriteId, work: impl Future<Output = Written> + Send + 'static) -> Event {
    let panicked = |_| {
        let error = WriteError::Unavailable("the sink panicked".into());
        (Err(error), Vec::new())
    };
    let ended = tokio::spawn(work.in_current_span()).await;
    let (result, tables) = ended.unwrap_or_else(panicked);
    Event::Written {
        write,
        result,
        tables,
    }
}
