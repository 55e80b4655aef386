//! Shares one batch out among threads, and puts it together again in order.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Less work than this does not pay for waking a thread.
const RECORDS_AT_A_TIME: usize = 32;
const MOST_THREADS: usize = 8;

pub(super) fn available_threads() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS))
}

/// What `work` makes of each part of `items`, given with their positions. A thread takes the next
/// part when it is free, so one that is kept waiting for a core holds up little.
pub(super) fn map_parts<T: Send, R: Send>(
    items: Vec<T>,
    threads: usize,
    work: impl Fn(Vec<(usize, T)>) -> R + Sync,
) -> Vec<R> {
    let threads = threads.min(items.len() / RECORDS_AT_A_TIME);
    if threads < 2 {
        return vec![work(items.into_iter().enumerate().collect())];
    }
    let waiting = Mutex::new(items.into_iter().enumerate());
    let next_part = || {
        let mut waiting = waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let part: Vec<_> = waiting.by_ref().take(RECORDS_AT_A_TIME).collect();
        Some((part.first()?.0, part))
    };
    let share = || Vec::from_iter(std::iter::from_fn(next_part).map(|(at, part)| (at, work(part))));
    let mut done = thread::scope(|scope| {
        // Where a thread cannot be had, the others do its share.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, share).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = share();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(first, _)| *first);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_comes_back_once_and_in_its_place() {
        for (count, threads) in [(0, 4), (1, 4), (64, 2), (1001, 1), (1001, 8)] {
            let parts = map_parts(Vec::from_iter(0..count), threads, |part| {
                thread::yield_now();
                part
            });
            assert_eq!(parts.concat(), Vec::from_iter((0..count).enumerate()));
        }
    }
}
