//! The values of a running worker. Counters and gauges take no lock.

use std::array;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use parking_lot::Mutex;

use super::{Counter, Gauge, Histogram, Observation, Readiness, Summary};
use crate::record::Rejection;

/// Shared as `Arc<Metrics>`. A metric has no value, and is in no snapshot, until it is touched.
#[derive(derive_more::Debug)]
#[debug("Metrics {{ .. }}")]
pub struct Metrics {
    counters: [AtomicU64; Counter::ALL.len()],
    touched: [AtomicBool; Counter::ALL.len()],
    /// The bits of each float. NaN stands for no value yet.
    gauges: [AtomicU64; Gauge::ALL.len()],
    observations: [Mutex<Summary>; Observation::ALL.len()],
    dead_letters: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
    sink_writes: Mutex<BTreeMap<String, Histogram>>,
    /// Ages are kept as the seconds from this to their beginning.
    origin: Instant,
    is_watched: AtomicBool,
    pub readiness: Readiness,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            counters: array::from_fn(|_| AtomicU64::new(0)),
            touched: array::from_fn(|_| AtomicBool::new(false)),
            gauges: array::from_fn(|_| AtomicU64::new(f64::NAN.to_bits())),
            observations: array::from_fn(|_| Mutex::default()),
            dead_letters: Mutex::default(),
            sink_writes: Mutex::default(),
            origin: Instant::now(),
            is_watched: AtomicBool::new(false),
            readiness: Readiness::default(),
        }
    }
}

impl Metrics {
    /// Adding zero touches the counter too.
    pub fn add(&self, counter: Counter, count: u64) {
        self.counters[counter as usize].fetch_add(count, Relaxed);
        self.touched[counter as usize].store(true, Relaxed);
    }

    /// Adding zero leaves the counter untouched, and so out of the snapshot.
    pub fn add_if_any(&self, counter: Counter, count: u64) {
        if count > 0 {
            self.add(counter, count);
        }
    }

    /// Skips NaN and the infinities, which JSON cannot hold.
    pub fn set(&self, gauge: Gauge, value: f64) {
        if value.is_finite() {
            self.gauges[gauge as usize].store(value.to_bits(), Relaxed);
        }
    }

    /// Lets one of [`Gauge::AGES`] grow from this value on. It reads as zero while it is negative,
    /// and with `None` until it is set again.
    pub fn set_age(&self, gauge: Gauge, seconds: Option<f64>) {
        let began = |seconds| self.origin.elapsed().as_secs_f64() - seconds;
        let began = seconds.map_or(f64::INFINITY, began);
        self.gauges[gauge as usize].store(began.to_bits(), Relaxed);
    }

    pub fn count_dead_letter(&self, rejection: &Rejection) {
        let reason = (rejection.stage, rejection.error_type.as_str());
        *self.dead_letters.lock().entry(reason).or_default() += 1;
    }

    /// The count for each stage and error type.
    pub fn dead_letters(&self) -> BTreeMap<(&'static str, &'static str), u64> {
        self.dead_letters.lock().clone()
    }

    /// With `None`, the sink only gets its empty histogram.
    pub fn observe_write(&self, sink: &str, seconds: Option<f64>) {
        let mut sink_writes = self.sink_writes.lock();
        let histogram = sink_writes.entry(sink.to_owned()).or_default();
        if let Some(seconds) = seconds {
            histogram.observe(seconds);
        }
    }

    pub fn sink_writes(&self) -> BTreeMap<String, Histogram> {
        self.sink_writes.lock().clone()
    }

    /// Says that the figures have a reader, which makes it worth asking the server for the backlog.
    pub fn mark_watched(&self) {
        self.is_watched.store(true, Relaxed);
    }

    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    pub fn observe(&self, observation: Observation, value: f64) {
        self.observations[observation as usize]
            .lock()
            .observe(value);
    }

    pub fn merge(&self, observation: Observation, more: &Summary) {
        self.observations[observation as usize].lock().merge(more);
    }

    /// Adds its counters, observations and dead letters to ours.
    pub(super) fn add_counts_of(&self, other: &Self) {
        for &counter in Counter::ALL.iter().filter(|it| other.is_touched(**it)) {
            self.add(counter, other.counter(counter));
        }
        for &series in Observation::ALL {
            if let Some(summary) = other.summary(series) {
                self.merge(series, &summary);
            }
        }
        for (reason, count) in other.dead_letters() {
            *self.dead_letters.lock().entry(reason).or_default() += count;
        }
    }

    /// Forgets what a run that has ended held and complained of. `state` is why it is not ready.
    pub fn note_no_run(&self, state: &'static str) {
        self.readiness.reset(state);
        for gauge in [Gauge::HeldMessages, Gauge::HeldBytes] {
            if self.gauge(gauge).is_some() {
                self.set(gauge, 0.0);
            }
        }
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].load(Relaxed)
    }

    pub fn is_touched(&self, counter: Counter) -> bool {
        self.touched[counter as usize].load(Relaxed)
    }

    pub fn gauge(&self, gauge: Gauge) -> Option<f64> {
        let kept = f64::from_bits(self.gauges[gauge as usize].load(Relaxed));
        if kept.is_nan() {
            None
        } else if Gauge::AGES.contains(&gauge) {
            Some((self.origin.elapsed().as_secs_f64() - kept).max(0.0))
        } else {
            Some(kept)
        }
    }

    pub fn summary(&self, observation: Observation) -> Option<Summary> {
        let kept = *self.observations[observation as usize].lock();
        (kept.count > 0).then_some(kept)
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
    fn values_that_are_merged_count_as_if_each_were_observed() {
        let (metrics, mut all) = (Metrics::default(), Summary::default());
        for values in [&[][..], &[4.0, 2.0], &[], &[7.0, 3.0]] {
            let mut part = Summary::default();
            for &value in values {
                part.observe(value);
                all.observe(value);
            }
            metrics.merge(FETCH, &part);
        }
        assert_eq!(metrics.summary(FETCH), Some(all));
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
    fn an_age_grows_from_what_it_was_given_and_is_never_negative() {
        let (metrics, gauge) = (Metrics::default(), Gauge::LastCommitAgeSeconds);
        metrics.set_age(gauge, Some(500.0));
        assert!((500.0..600.0).contains(&metrics.gauge(gauge).unwrap()));
        for seconds in [None, Some(-500.0)] {
            metrics.set_age(gauge, seconds);
            assert_eq!(metrics.gauge(gauge), Some(0.0));
        }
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
