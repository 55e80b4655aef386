//! The tests that every built-in sink passes, for yours.
//!
//! Implement [`Destination`] in your tests, and call [`sink_suite!`](crate::sink_suite).

use std::sync::Arc;

use nats_sink_model::json::Json;
use nats_sink_model::sink::suite as inner;
#[doc(hidden)]
pub use nats_sink_model::sink_suite as cases;

use super::{Record, Sink, adapter, async_trait};

/// The subject of every record that the suite writes.
pub const SUBJECT: &str = inner::SUBJECT;

/// A real destination, which is empty at first.
#[async_trait]
pub trait Destination: Send + Sync {
    /// The sink under test.
    type Sink: Sink;

    /// False where a message that is written twice is stored twice.
    const RECOGNISES_DUPLICATES: bool = true;

    /// A new sink on this destination, as after a restart.
    fn open(&self) -> Self::Sink;

    /// The sequence and JSON payload of every stored copy, in any order, read without the sink.
    async fn read_back(&self) -> Vec<(u64, Vec<u8>)>;

    /// A record that the sink must reject.
    fn bad_record(&self, sequence: u64) -> Record {
        Record::sample(sequence, SUBJECT, "not JSON")
    }

    /// Makes every write fail, without losing what is stored.
    async fn break_down(&self);

    /// Undoes [`break_down`](Self::break_down).
    async fn mend(&self);
}

/// Declares a `#[tokio::test]` for each case of the [suite](crate::sink::suite). The expression,
/// which may `.await`, is evaluated in each and gives a fresh
/// [`Destination`](crate::sink::suite::Destination).
#[macro_export]
macro_rules! sink_suite {
    ($fresh:expr) => {
        $crate::sink::suite::cases!($crate::sink::suite::Adapted($fresh));
    };
}

#[doc(hidden)]
pub struct Adapted<D>(pub D);

#[async_trait]
impl<D: Destination> inner::Destination for Adapted<D> {
    const RECOGNISES_DUPLICATES: bool = D::RECOGNISES_DUPLICATES;

    fn open(&self) -> Box<dyn nats_sink_model::sink::Sink> {
        adapter::boxed(self.0.open())
    }

    async fn read_back(&self) -> Vec<(u64, Json)> {
        let parse = |(sequence, payload): (u64, Vec<u8>)| {
            let payload = Json::parse(&payload).expect("a payload is read back as JSON");
            (sequence, payload)
        };
        self.0.read_back().await.into_iter().map(parse).collect()
    }

    fn bad_record(&self, sequence: u64) -> nats_sink_model::record::Record {
        Arc::unwrap_or_clone(self.0.bad_record(sequence).0)
    }

    async fn break_down(&self) {
        self.0.break_down().await;
    }

    async fn mend(&self) {
        self.0.mend().await;
    }
}
