//! Keeps a connector's process running, and starts it again after a fault.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::json::Json;
use nats_sink_model::record::Record;
use nats_sink_model::sink::{Ending, Outcome, Sink, WriteError, async_trait};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep_until};

use super::ConnectorConfig;
use super::protocol::{Called, Request, Written};
use super::session::{Fault, Session};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Short, because messages are in hand meanwhile. The engine's own back-off comes on top.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct ConnectorSink {
    config: ConnectorConfig,
    state: Mutex<State>,
    closing: Notify,
}

struct State {
    /// Taken out during a request, so that one that is abandoned leaves no half-read process.
    session: Option<Session>,
    next_start: Instant,
    pause: Duration,
}

impl State {
    fn back_off(&mut self) {
        self.session = None;
        self.next_start = Instant::now() + self.pause;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

impl ConnectorSink {
    pub fn new(config: ConnectorConfig) -> Self {
        Self {
            config,
            state: Mutex::new(State {
                session: None,
                next_start: Instant::now(),
                pause: FIRST_PAUSE,
            }),
            closing: Notify::new(),
        }
    }

    /// One result for each call, in order.
    pub async fn call<T: DeserializeOwned>(&self, calls: &[Json]) -> Result<Vec<T>, WriteError> {
        let accept = |Called { results }: Called<T>| {
            if results.len() == calls.len() {
                Ok(results)
            } else {
                Err(self.config.connector.broken("did not answer every call"))
            }
        };
        self.ask(Request::Calls(calls), accept).await
    }

    /// `accept` may find that a well-formed reply breaks the protocol all the same.
    async fn ask<R: DeserializeOwned, T>(
        &self,
        request: Request<'_>,
        accept: impl FnOnce(R) -> Result<T, Fault>,
    ) -> Result<T, WriteError> {
        let asking = async {
            let mut state = self.state.lock().await;
            let mut session = match state.session.take() {
                Some(session) => session,
                None => self
                    .start(state.next_start)
                    .await
                    .inspect_err(|_| state.back_off())?,
            };
            let result = session.ask(request).await.and_then(accept);
            match result {
                Err(Fault::Broken(_)) => state.back_off(),
                _ => (state.session, state.pause) = (Some(session), FIRST_PAUSE),
            }
            result
        };
        tokio::select! {
            result = asking => Ok(result?),
            () = self.closing.notified() => Err(WriteError::Unavailable("the sink was closed".into())),
        }
    }

    async fn start(&self, not_before: Instant) -> Result<Session, Fault> {
        sleep_until(not_before).await;
        let (mut session, _) = Session::start(&self.config.connector).await?;
        let IgnoredAny = session.ask(Request::Open(&self.config.section)).await?;
        Ok(session)
    }
}

#[async_trait]
impl Sink for ConnectorSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let accept = |written: Written| match written.into_outcomes() {
            outcomes if outcomes.len() == batch.len() => Ok(outcomes),
            outcomes => {
                let (given, owed) = (outcomes.len(), batch.len());
                let problem = format!("gave {given} outcome(s) for {owed} record(s)");
                Err(self.config.connector.broken(problem))
            }
        };
        self.ask(Request::Write(batch), accept).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.ask(Request::Check, |IgnoredAny| Ok(())).await
    }

    /// A request that still runs has been given up by the engine, so its process is killed.
    async fn close(&self, ending: Ending) -> Result<(), WriteError> {
        self.closing.notify_waiters();
        let Some(mut session) = self.state.lock().await.session.take() else {
            return Ok(());
        };
        let IgnoredAny = session.ask(Request::Close(ending)).await?;
        session.end().await;
        Ok(())
    }
}
