//! Writes the records of a batch one by one, with a bound on how many are in flight.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nats_sink_model::sink::{Outcome, WriteError};
use tokio::sync::Semaphore;

pub struct Lanes {
    width: usize,
    /// Shared by all batches, which may overlap.
    permits: Semaphore,
}

impl Lanes {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            permits: Semaphore::new(width),
        }
    }

    /// Calls `write` with each position in `keys`. Records with the same key go in order, and at a
    /// width of 1 all do. After a failure no more are begun, because they may meet the same
    /// fate. The engine decides whether to go on with them.
    pub async fn run<F: Future<Output = Outcome>>(
        &self,
        keys: &[Option<&str>],
        write: impl Fn(usize) -> F,
    ) -> Result<Vec<Outcome>, WriteError> {
        let outcomes: Vec<_> = keys.iter().map(|_| OnceLock::new()).collect();
        let has_failed = AtomicBool::new(false);
        let mut lanes = FuturesUnordered::new();
        for lane in self.divide(keys) {
            let (outcomes, has_failed, write) = (&outcomes, &has_failed, &write);
            lanes.push(async move {
                let _permit = self.permits.acquire().await;
                for position in lane {
                    if has_failed.load(Relaxed) {
                        break;
                    }
                    let outcome = write(position).await;
                    if matches!(outcome, Outcome::Retry(_) | Outcome::Suspect(_)) {
                        has_failed.store(true, Relaxed);
                    }
                    outcomes[position].get_or_init(|| outcome);
                }
            });
        }
        while lanes.next().await.is_some() {}
        drop(lanes);
        let or_untried = |outcome: OnceLock<_>| outcome.into_inner().unwrap_or(Outcome::Untried);
        Ok(outcomes.into_iter().map(or_untried).collect())
    }

    fn divide(&self, keys: &[Option<&str>]) -> Vec<Vec<usize>> {
        if self.width == 1 {
            return vec![(0..keys.len()).collect()];
        }
        let (mut lanes, mut lane_of) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for (position, key) in keys.iter().enumerate() {
            let next = lanes.len();
            match key.map(|key| *lane_of.entry(key).or_insert(next)) {
                Some(lane) if lane < next => lanes[lane].push(position),
                _ => lanes.push(vec![position]),
            }
        }
        lanes
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    /// The most that were in flight, and the order in which they ended.
    async fn traffic(width: usize, keys: &[Option<&str>]) -> (usize, Vec<usize>) {
        let seen = Mutex::new((0, 0, Vec::new()));
        let log = &seen;
        let write = |position| async move {
            log.lock().unwrap().0 += 1;
            // The first is the slowest.
            for _ in 0..if position == 0 { 50 } else { 1 } {
                tokio::task::yield_now().await;
            }
            let (open, most, ended) = &mut *log.lock().unwrap();
            *most = usize::max(*most, *open);
            *open -= 1;
            ended.push(position);
            Outcome::Stored
        };
        let outcomes = Lanes::new(width).run(keys, write).await;
        assert_eq!(outcomes, Ok(vec![Outcome::Stored; keys.len()]));
        let (_, most, ended) = seen.into_inner().unwrap();
        (most, ended)
    }

    #[tokio::test]
    async fn only_records_with_different_keys_overlap_and_no_more_than_the_width() {
        let keys = [Some("a"), Some("a"), Some("b"), None, None, Some("c")];
        assert_eq!(traffic(1, &keys).await, (1, vec![0, 1, 2, 3, 4, 5]));
        let (most, ended) = traffic(3, &keys).await;
        assert_eq!((most, &ended[4..]), (3, &[0, 1][..]));
    }
}
