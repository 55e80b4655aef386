//! Does a connection's reading and writing within the task that waits for the answer.
//!
//! A task of its own would cost two hand-overs between threads for each request, which is a large
//! part of a round trip on a fast network.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub(super) struct Driver {
    /// `None` once the connection has ended.
    socket: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
    relay: Arc<Relay>,
    /// The connection is ended once no byte has moved for this long.
    pub longest_silence: Option<Duration>,
    pub fell_silent: bool,
}

/// The request and the socket wake each other all the time. While they are being polled that only
/// asks for another round: passed on to the runtime, it would rouse an idle thread for nothing.
#[derive(Default)]
struct Relay(Mutex<State>);

#[derive(Default)]
enum State {
    Polling,
    #[default]
    Woken,
    Waiting(Waker),
}

impl Driver {
    pub fn new(socket: impl Future<Output = hyper::Result<()>> + Send + 'static) -> Self {
        Self {
            socket: Some(Box::pin(socket)),
            relay: Arc::default(),
            longest_silence: None,
            fell_silent: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub async fn drive<T>(&mut self, work: impl Future<Output = T>) -> T {
        const MOST_ROUNDS: usize = 8;
        let (mut work, waker) = (pin!(work), Waker::from(Arc::clone(&self.relay)));
        let mut alarm = self
            .longest_silence
            .map(|limit| (limit, Box::pin(sleep(limit))));
        poll_fn(|task| {
            if let Some((limit, alarm)) = &mut alarm {
                if matches!(*self.relay.0.lock(), State::Woken) {
                    alarm.as_mut().reset(Instant::now() + *limit);
                }
                if alarm.as_mut().poll(task).is_ready() {
                    (self.socket, self.fell_silent) = (None, true);
                }
            }
            let mut context = Context::from_waker(&waker);
            for _ in 0..MOST_ROUNDS {
                *self.relay.0.lock() = State::Polling;
                // Its error reaches `work` too, at the latest when it is dropped here.
                self.socket
                    .take_if(|socket| socket.as_mut().poll(&mut context).is_ready());
                if let ready @ Poll::Ready(_) = work.as_mut().poll(&mut context) {
                    return ready;
                }
                let mut state = self.relay.0.lock();
                if matches!(*state, State::Polling) {
                    *state = State::Waiting(task.waker().clone());
                    return Poll::Pending;
                }
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        let before = std::mem::take(&mut *self.0.lock());
        if let State::Waiting(task) = before {
            task.wake();
        }
    }
}
