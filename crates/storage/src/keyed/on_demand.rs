//! What all requests of a sink need first, such as a connection.

use std::sync::Arc;
use std::time::Instant;

use nats_sink_model::sink::WriteError;
use tokio::sync::Mutex;

/// One request makes it while the others wait. If that fails, all of them fail: were each to try
/// in turn, an outage would hold a batch for one timeout for each record.
pub struct OnDemand<T>(Mutex<State<T>>);

enum State<T> {
    Absent,
    Failed(Instant, WriteError),
    Ready(Arc<T>),
}

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(Mutex::new(State::Absent))
    }
}

impl<T> OnDemand<T> {
    pub async fn get(
        &self,
        is_sound: impl FnOnce(&T) -> bool,
        make: impl Future<Output = Result<T, WriteError>>,
    ) -> Result<Arc<T>, WriteError> {
        let asked_at = Instant::now();
        let mut state = self.0.lock().await;
        match &*state {
            State::Ready(made) if is_sound(made) => return Ok(Arc::clone(made)),
            State::Failed(at, error) if *at > asked_at => return Err(error.clone()),
            _ => {}
        }
        let made = make.await.map(Arc::new);
        *state = match &made {
            Ok(made) => State::Ready(Arc::clone(made)),
            Err(error) => State::Failed(Instant::now(), error.clone()),
        };
        made
    }

    /// Has no effect if `broken` has been replaced already.
    pub async fn discard(&self, broken: &Arc<T>) {
        let mut state = self.0.lock().await;
        if matches!(&*state, State::Ready(made) if Arc::ptr_eq(made, broken)) {
            *state = State::Absent;
        }
    }
}
