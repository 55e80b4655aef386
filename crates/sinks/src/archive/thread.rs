//! Work that blocks for as long as a file is open.

use std::io;

use tokio::sync::oneshot;

/// Starts `work` at once. In Tokio's pool, open files could take every thread and then wait for
/// one more. A panic is an error.
pub(super) fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = io::Result<T>> {
    let (sender, ended) = oneshot::channel();
    let thread = std::thread::Builder::new().name("archive".into());
    let started = thread.spawn(move || drop(sender.send(work())));
    async move {
        started?;
        let panicked = |_| io::Error::other("its thread panicked");
        ended.await.map_err(panicked)
    }
}
