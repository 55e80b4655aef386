//! Presents a program's sink to the engine.

use std::sync::Arc;

use nats_sink_model::record::{self, ErrorType, Rejection};
use nats_sink_model::sink::{self as inner, Ending, SinkProfile};

use super::{Outcome, Record, Sink, WriteError, async_trait};

struct Adapter<S>(S);

pub fn boxed(sink: impl Sink) -> Box<dyn inner::Sink> {
    Box::new(Adapter(sink))
}

#[async_trait]
impl<S: Sink> inner::Sink for Adapter<S> {
    async fn write(
        &self,
        batch: &[Arc<record::Record>],
    ) -> Result<Vec<inner::Outcome>, inner::WriteError> {
        let batch: Vec<_> = batch.iter().cloned().map(Record).collect();
        let outcomes = self.0.write(&batch).await.map_err(error)?;
        Ok(outcomes.into_iter().map(outcome).collect())
    }

    async fn check(&self) -> Result<(), inner::WriteError> {
        self.0.check().await.map_err(error)
    }

    async fn close(&self, _: Ending) -> Result<(), inner::WriteError> {
        self.0.close().await.map_err(error)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: self.0.is_order_free(),
            gather: None,
        }
    }
}

fn outcome(outcome: Outcome) -> inner::Outcome {
    match outcome {
        Outcome::Stored => inner::Outcome::Stored,
        Outcome::Duplicate => inner::Outcome::Duplicate,
        Outcome::Rejected(text) => inner::Outcome::Rejected(rejection(text)),
        Outcome::Suspect(text) => inner::Outcome::Suspect(rejection(text)),
        Outcome::Retry(text) => inner::Outcome::Retry(text.into()),
    }
}

fn error(error: WriteError) -> inner::WriteError {
    match error {
        WriteError::Unavailable(text) => inner::WriteError::Unavailable(text.into()),
        WriteError::Misconfigured(text) => inner::WriteError::Misconfigured(text.into()),
        WriteError::BadRecordWithin(text) => inner::WriteError::BadRecordWithin(rejection(text)),
        WriteError::SuspectWithin(text) => inner::WriteError::SuspectWithin(rejection(text)),
    }
}

fn rejection(text: String) -> Rejection {
    Rejection::new(ErrorType::PermanentSink, text)
}
