//! Shares the work on a batch among threads, in parts of about equal cost.

use std::sync::LazyLock;
use std::thread::available_parallelism;

use nats_sink_model::record::Record;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Less work than checking this much JSON does not pay for waking a thread.
const PART_BYTES: usize = 256 << 10;
/// What signing, hashing, decoding or transforming costs for even the smallest record, in the same
/// measure.
pub(super) const COSTLY_RECORD_BYTES: usize = 8 << 10;
/// Handing a record to another thread costs as much as checking this much of it.
const HANDOVER_BYTES: usize = 1 << 10;
const MOST_THREADS: usize = 8;

/// Started by the first batch that is worth sharing, and asleep between batches. It is `None` with
/// one core, or if the system gives no threads.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = available_parallelism()
        .ok()
        .filter(|cores| cores.get() > 1)?;
    ThreadPoolBuilder::new()
        .num_threads(cores.get().min(MOST_THREADS))
        .thread_name(|_| "stages".into())
        .build()
        .ok()
});

/// The threads, and how many records each part has. `None` if the caller had better do it all.
/// `record_bytes` is what each record costs beyond the check of its payload.
pub(super) fn share(
    batch: &[Record],
    record_bytes: usize,
) -> Option<(&'static ThreadPool, Vec<usize>)> {
    let cost = |it: &Record| it.payload().len().saturating_sub(HANDOVER_BYTES) + record_bytes;
    let lengths = part_lengths(batch.iter().map(cost))?;
    Some((POOL.as_ref()?, lengths))
}

/// `None` unless the costs fill two parts.
fn part_lengths(costs: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    let (mut lengths, mut length, mut bytes) = (Vec::new(), 0, 0);
    for cost in costs {
        (length, bytes) = (length + 1, bytes + cost);
        if bytes >= PART_BYTES {
            lengths.push(length);
            (length, bytes) = (0, 0);
        }
    }
    if lengths.len() < 2 {
        return None;
    }
    lengths.extend((length > 0).then_some(length));
    Some(lengths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_large_records_are_shared_and_many_small_ones_are_not() {
        let parts = |costs: &[usize]| part_lengths(costs.iter().copied());
        let small = vec![Record::sample(1, "a", vec![b'x'; 256]); 10_000];
        assert!(share(&small, 0).is_none());
        assert_eq!(parts(&[1 << 20, 9]), None);
        assert_eq!(parts(&[1 << 20; 2]), Some(vec![1, 1]));
        assert_eq!(parts(&[9, 1 << 20, 1 << 20, 9, 9]), Some(vec![2, 1, 2]));
        assert_eq!(parts(&[COSTLY_RECORD_BYTES; 70]), Some(vec![32, 32, 6]));
    }
}
