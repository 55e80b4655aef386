//! How old events are when they arrive and when they are stored.

use std::sync::Arc;

use super::{Counter, Metrics, MetricsConfig, Observation, Summary};
use crate::record::{Record, Timestamp};

/// The default measures nothing.
#[derive(Clone, Debug, Default)]
pub struct Freshness {
    metrics: Arc<Metrics>,
    enabled: bool,
    stale_after_seconds: f64,
    skew_tolerance_seconds: f64,
}

/// What is measured of one record, which may be gone by its commit.
#[derive(Clone, Copy, Debug)]
pub struct EventTimes {
    created_at: Timestamp,
    received_at: Timestamp,
    header_is_malformed: bool,
}

/// A series, and how many of its values lie above a limit.
#[derive(Default)]
struct Tally {
    summary: Summary,
    above_limit: u64,
}

impl Tally {
    fn observe(&mut self, seconds: f64, limit_seconds: f64) {
        self.summary.observe(seconds);
        self.above_limit += u64::from(seconds > limit_seconds);
    }

    fn record(&self, metrics: &Metrics, series: Observation, above_limit: Counter) {
        metrics.merge(series, &self.summary);
        metrics.add_if_any(above_limit, self.above_limit);
    }
}

impl Freshness {
    pub fn new(config: &MetricsConfig, metrics: Arc<Metrics>) -> Self {
        let stale_after = config.event_stale_after_seconds;
        Self {
            metrics,
            enabled: config.event_freshness_enabled,
            stale_after_seconds: stale_after.map_or(f64::INFINITY, |seconds| seconds.get()),
            skew_tolerance_seconds: config.event_future_skew_tolerance_seconds.get(),
        }
    }

    /// Empty if nothing is measured.
    pub fn times_of(&self, records: &[Arc<Record>]) -> Vec<EventTimes> {
        let times = |record: &Arc<Record>| {
            let created = record.created();
            EventTimes {
                created_at: created.at,
                received_at: record.received_at,
                header_is_malformed: created.header_is_malformed,
            }
        };
        let measured = if self.enabled { records } else { &[] };
        measured.iter().map(times).collect()
    }

    /// Call it once for records that were committed. The shared values change once for them all.
    pub fn observe(&self, stored: impl IntoIterator<Item = EventTimes>, stored_at: Timestamp) {
        if !self.enabled {
            return;
        }
        let [mut at_receive, mut at_store, mut skew] = <[Tally; 3]>::default();
        let (stale_after, mut malformed) = (self.stale_after_seconds, 0);
        for event in stored {
            malformed += u64::from(event.header_is_malformed);
            at_receive.observe(
                event.received_at.seconds_since(event.created_at),
                stale_after,
            );
            at_store.observe(stored_at.seconds_since(event.created_at), stale_after);
            if event.created_at > event.received_at {
                let ahead = event.created_at.seconds_since(event.received_at);
                skew.observe(ahead, self.skew_tolerance_seconds);
            }
        }
        let metrics = &self.metrics;
        metrics.add_if_any(Counter::EventCreationTimestampMalformed, malformed);
        at_receive.record(
            metrics,
            Observation::EventAgeAtReceiveSeconds,
            Counter::EventsStaleAtReceive,
        );
        at_store.record(
            metrics,
            Observation::EventAgeAtStoreSeconds,
            Counter::EventsStaleAtStore,
        );
        skew.record(
            metrics,
            Observation::EventSourceClockSkewSeconds,
            Counter::EventCreationTimestampFuture,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Setting;

    /// Events that arrive at 00:10:00 and are stored ten seconds later.
    fn observed(config: &str, headers: &[&str]) -> Arc<Metrics> {
        let time = |text| Timestamp::parse(text).unwrap();
        let record = |header: &&str| {
            let mut record = Record::sample(0, "a", "{}");
            record.headers = [("Nats-Time-Stamp", *header)].into_iter().collect();
            record.received_at = time("2026-01-01T00:10:00");
            Arc::new(record)
        };
        let records: Vec<_> = headers.iter().map(record).collect();
        let metrics = Arc::<Metrics>::default();
        let freshness = Freshness::new(&MetricsConfig::from_json(config).unwrap(), metrics.clone());
        freshness.observe(freshness.times_of(&records), time("2026-01-01T00:10:10"));
        metrics
    }

    #[test]
    fn an_event_is_stale_only_above_the_limit() {
        let metrics = observed("{}", &["2026-01-01T00:05:00", "2026-01-01T00:09:00"]);
        assert!(!metrics.is_touched(Counter::EventsStaleAtReceive));
        assert_eq!(metrics.counter(Counter::EventsStaleAtStore), 1);
        let ages = metrics
            .summary(Observation::EventAgeAtStoreSeconds)
            .unwrap();
        assert_eq!((ages.count, ages.min, ages.max), (2, 70.0, 310.0));
        assert_eq!(
            metrics.summary(Observation::EventSourceClockSkewSeconds),
            None
        );
    }

    #[test]
    fn an_event_from_the_future_has_a_skew_and_no_age() {
        let metrics = observed("{}", &["2026-01-01T00:10:05", "2026-01-01T00:10:06"]);
        assert_eq!(metrics.counter(Counter::EventCreationTimestampFuture), 1);
        let sum = |series| metrics.summary(series).unwrap().sum;
        assert_eq!(sum(Observation::EventSourceClockSkewSeconds), 11.0);
        assert_eq!(sum(Observation::EventAgeAtReceiveSeconds), 0.0);
    }

    #[test]
    fn a_malformed_time_is_counted_and_the_servers_time_is_used() {
        let metrics = observed(r#"{"event_stale_after_seconds": null}"#, &["soon"]);
        assert_eq!(metrics.counter(Counter::EventCreationTimestampMalformed), 1);
        assert!(!metrics.is_touched(Counter::EventsStaleAtReceive));
        let ages = metrics.summary(Observation::EventAgeAtReceiveSeconds);
        assert_eq!(ages.unwrap().last, 600.0);
    }

    #[test]
    fn freshness_can_be_turned_off() {
        let metrics = observed(r#"{"event_freshness_enabled": false}"#, &["soon"]);
        assert_eq!(metrics.summary(Observation::EventAgeAtStoreSeconds), None);
    }
}
