//! The values of a running worker. Recording takes no lock and allocates nothing.

use std::array;
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{Counter, Gauge, Observation, Summary};

/// NaN stands for "no value yet", which `f64::min` and `f64::max` pass over.
struct AtomicFloat(AtomicU64);

impl AtomicFloat {
    fn new(value: f64) -> Self {
        Self(AtomicU64::new(value.to_bits()))
    }

    fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    fn update(&self, change: impl Fn(f64) -> f64) {
        let change_bits = |bits| change(f64::from_bits(bits)).to_bits();
        self.0.update(Relaxed, Relaxed, change_bits);
    }
}

struct AtomicSummary {
    count: AtomicU64,
    sum: AtomicFloat,
    min: AtomicFloat,
    max: AtomicFloat,
    last: AtomicFloat,
}

/// Shared as `Arc<Metrics>`. A metric has no value, and is in no snapshot, until it is touched.
pub struct Metrics {
    counters: [AtomicU64; Counter::ALL.len()],
    touched: [AtomicBool; Counter::ALL.len()],
    gauges: [AtomicFloat; Gauge::ALL.len()],
    observations: [AtomicSummary; Observation::ALL.len()],
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            counters: array::from_fn(|_| AtomicU64::new(0)),
            touched: array::from_fn(|_| AtomicBool::new(false)),
            gauges: array::from_fn(|_| AtomicFloat::new(f64::NAN)),
            observations: array::from_fn(|_| AtomicSummary {
                count: AtomicU64::new(0),
                sum: AtomicFloat::new(0.0),
                min: AtomicFloat::new(f64::NAN),
                max: AtomicFloat::new(f64::NAN),
                last: AtomicFloat::new(f64::NAN),
            }),
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Metrics").finish_non_exhaustive()
    }
}

impl Metrics {
    /// Adding zero touches the counter too.
    pub fn add(&self, counter: Counter, count: u64) {
        self.counters[counter as usize].fetch_add(count, Relaxed);
        self.touched[counter as usize].store(true, Relaxed);
    }

    /// Skips NaN and the infinities, which JSON cannot hold.
    pub fn set(&self, gauge: Gauge, value: f64) {
        if value.is_finite() {
            self.gauges[gauge as usize].set(value);
        }
    }

    pub fn observe(&self, observation: Observation, value: f64) {
        let mut one = Summary::default();
        one.observe(value);
        self.merge(observation, &one);
    }

    pub fn merge(&self, observation: Observation, more: &Summary) {
        if more.count == 0 {
            return;
        }
        let kept = &self.observations[observation as usize];
        kept.sum.update(|sum| sum + more.sum);
        kept.min.update(|min| min.min(more.min));
        kept.max.update(|max| max.max(more.max));
        kept.last.set(more.last);
        // Last, so that a reader who sees a count never sees a NaN beside it.
        kept.count.fetch_add(more.count, Release);
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].load(Relaxed)
    }

    pub fn is_touched(&self, counter: Counter) -> bool {
        self.touched[counter as usize].load(Relaxed)
    }

    pub fn gauge(&self, gauge: Gauge) -> Option<f64> {
        Some(self.gauges[gauge as usize].get()).filter(|value| !value.is_nan())
    }

    /// While others record, the sum may hold a value that the count does not hold yet.
    pub fn summary(&self, observation: Observation) -> Option<Summary> {
        let kept = &self.observations[observation as usize];
        let count = kept.count.load(Acquire);
        (count > 0).then(|| Summary {
            count,
            sum: kept.sum.get(),
            min: kept.min.get(),
            max: kept.max.get(),
            last: kept.last.get(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FETCH: Observation = Observation::NatsFetchSeconds;

    #[test]
    fn an_observation_keeps_five_figures_and_skips_what_is_not_finite() {
        let metrics = Metrics::default();
        metrics.observe(FETCH, f64::NAN);
        assert_eq!(metrics.summary(FETCH), None);
        for value in [2.0, 7.0, 1.0, 3.0, f64::INFINITY] {
            metrics.observe(FETCH, value);
        }
        let kept = metrics.summary(FETCH).unwrap();
        assert_eq!(kept.count, 4);
        assert_eq!(
            [kept.sum, kept.min, kept.max, kept.last],
            [13.0, 1.0, 7.0, 3.0]
        );
    }

    #[test]
    fn a_gauge_has_no_value_until_it_is_set() {
        let (metrics, gauge) = (Metrics::default(), Gauge::CurrentBatchMessages);
        assert_eq!(metrics.gauge(gauge), None);
        metrics.set(gauge, 0.0);
        metrics.set(gauge, f64::INFINITY);
        assert_eq!(metrics.gauge(gauge), Some(0.0));
    }

    #[test]
    fn threads_lose_none_of_each_others_updates() {
        let metrics = Metrics::default();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..10_000 {
                        metrics.add(Counter::MessagesAcked, 2);
                        metrics.observe(FETCH, 0.5);
                    }
                });
            }
        });
        let kept = metrics.summary(FETCH).unwrap();
        assert_eq!((kept.count, kept.sum), (40_000, 20_000.0));
        assert_eq!(metrics.counter(Counter::MessagesAcked), 80_000);
    }
}
