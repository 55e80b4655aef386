//! Tells the allocator and the MySQL driver how much freed memory they may keep.
//!
//! These settings belong to the whole process, so the library leaves them to its host.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::metrics::{Counter, Roster};

const SQLITE_CACHES_BYTES: i64 = 32 << 20;
const IDLE_AFTER: Duration = Duration::from_secs(5);

/// The driver's own default is 128 buffers, each of which grows to the largest batch or to 4 MiB.
const MYSQL_BUFFERS: (&str, &str) = ("MYSQL_ASYNC_BUFFER_POOL_CAP", "2");

/// Must be called before any thread is started.
#[allow(unsafe_code)]
pub fn keep_little() {
    let (name, value) = MYSQL_BUFFERS;
    if std::env::var_os(name).is_none() {
        // SAFETY: there is no other thread that could be reading the C library's environment.
        unsafe { std::env::set_var(name, value) };
    }
    limit_heaps();
}

/// Each connection would otherwise keep up to 2 MB of pages for as long as it is open.
pub fn limit_sqlite_caches() {
    let limit =
        |any: rusqlite::Connection| any.pragma_update(None, "soft_heap_limit", SQLITE_CACHES_BYTES);
    if let Err(error) = rusqlite::Connection::open_in_memory().and_then(limit) {
        tracing::debug!("cannot limit SQLite's caches: {error}");
    }
}

/// Returns the pages that a busy spell has left free, which lie between those of many pipelines.
pub async fn give_back_when_idle(roster: Arc<Roster>) {
    let (mut before, mut trimmed_at) = (None, None);
    loop {
        tokio::time::sleep(IDLE_AFTER).await;
        let fetched = Some(roster.total().counter(Counter::MessagesFetched));
        if fetched == before && fetched != trimmed_at {
            trim();
            trimmed_at = fetched;
        }
        before = fetched;
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn trim() {
    // SAFETY: the call takes no pointer, and holds the allocator's locks.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim() {}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn limit_heaps() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for (setting, value) in [
        (libc::M_ARENA_MAX, cores.clamp(2, 8)),
        // A larger block comes straight from the kernel, and goes straight back. Left to itself,
        // glibc raises this as it goes, and large messages then pile up in each thread's heap.
        (libc::M_MMAP_THRESHOLD, 512 << 10),
        (libc::M_TRIM_THRESHOLD, 16 << 20),
    ] {
        // SAFETY: the call takes no pointer, and holds the allocator's lock.
        unsafe { libc::mallopt(setting, value as libc::c_int) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn limit_heaps() {}
