//! Batches that grow with a backlog.

use super::*;

const GROWING: &str = r#"{"backlog_batch_size": 2000}"#;

/// A source that fills every fetch.
struct Backlog {
    bench: Bench,
    next_sequence: u64,
}

impl Backlog {
    fn new(delivery: &str, pending_limit: usize) -> Self {
        let mut settings = settings(delivery);
        settings.source.max_unacknowledged = Some(pending_limit);
        Self::of(settings, &[REQUIRED])
    }

    fn of(settings: Settings, route: &[Leg]) -> Self {
        Self {
            bench: Bench::new(settings, route),
            next_sequence: 1,
        }
    }

    fn fill_fetches(&mut self) {
        while let Some(fetch) = self.bench.fetch {
            let first = self.next_sequence;
            self.next_sequence += fetch.max_messages as u64;
            self.bench.deliver(first..self.next_sequence, 1);
        }
    }

    /// The sizes of the next writes, each of which takes `micros` for a record.
    fn sizes(&mut self, writes: usize, micros: u64) -> Vec<usize> {
        let write = |_| {
            self.fill_fetches();
            let records = self.bench.writes[0].1.len();
            self.bench.wait_ms(records as u64 * micros / 1000);
            self.bench.commit();
            records
        };
        (0..writes).map(write).collect()
    }
}

#[test]
fn batches_grow_with_a_backlog_only_if_the_config_lets_them() {
    let sizes = Backlog::new(GROWING, 24_000).sizes(6, 10);
    assert_eq!(sizes, [100, 200, 800, 1600, 2000, 2000]);
    assert_eq!(Backlog::new("{}", 24_000).sizes(4, 10), [100; 4]);
}

#[test]
fn a_size_that_the_config_gives_is_a_hard_limit() {
    let grown = |written: &str| {
        let delivery = settings("{}").delivery.growing(|field| field == written);
        delivery.backlog_batch_size.map(|size| size.get())
    };
    assert_eq!(grown("batch_timeout_ms"), Some(2000));
    assert_eq!(grown("batch_size"), None);
    assert_eq!(grown("backlog_batch_size"), None);
    assert!(DeliveryConfig::from_json(r#"{"backlog_batch_size": 99}"#).is_err());
}

#[test]
fn growth_leaves_room_under_the_pending_limit_and_obeys_the_stages() {
    assert_eq!(Backlog::new(GROWING, 1000).sizes(6, 10)[3..], [333; 3]);
    let mut settings = settings(GROWING);
    settings.max_batch_records = Some(150);
    assert_eq!(Backlog::of(settings, &[REQUIRED]).sizes(3, 10)[2], 150);
}

#[test]
fn a_write_is_kept_within_a_second_and_a_thirtieth_of_the_ack_wait() {
    assert_eq!(Backlog::new(GROWING, 24_000).sizes(6, 2000)[3..], [500; 3]);
    assert_eq!(Backlog::new(GROWING, 24_000).sizes(4, 20_000), [100; 4]);
    let mut settings = settings(GROWING);
    settings.source.ack_wait = Duration::from_secs(6);
    let sizes = Backlog::of(settings, &[REQUIRED]).sizes(5, 1000);
    assert_eq!(sizes[2..], [200; 3]);
}

#[test]
fn a_sink_that_slows_down_gets_small_batches_and_what_was_fetched_is_kept_alive() {
    let mut backlog = Backlog::new(GROWING, 24_000);
    backlog.sizes(5, 10);
    assert_eq!(backlog.sizes(2, 10_000), [2000, 100]);
    let signalled = BTreeSet::from_iter(&backlog.bench.signals);
    assert_eq!(signalled.len(), 6000);
}

#[test]
fn a_failure_or_the_end_of_the_backlog_makes_batches_small_again() {
    let mut backlog = Backlog::new(GROWING, 24_000);
    backlog.sizes(5, 10);
    backlog.bench.finish_write(|_| down());
    assert_eq!(backlog.bench.engine.growth.batch_records(), 100);

    let mut backlog = Backlog::new(GROWING, 24_000);
    backlog.sizes(5, 10);
    let bench = &mut backlog.bench;
    while !bench.writes.is_empty() {
        bench.commit();
    }
    bench.deliver([backlog.next_sequence], 1);
    assert_eq!(bench.writes.len(), 1);
    bench.commit();
    assert_eq!(bench.engine.growth.batch_records(), 100);
}

#[test]
fn the_slowest_target_sets_the_size() {
    let mut settings = settings(GROWING);
    settings.targets = vec![SinkProfile::default(); 2];
    let mut backlog = Backlog::of(settings, &[REQUIRED, Leg::required(1)]);
    backlog.fill_fetches();
    let bench = &mut backlog.bench;
    bench.commit();
    assert_eq!(bench.engine.growth.batch_records(), 333);
    bench.wait_ms(800);
    bench.commit();
    assert_eq!(bench.engine.growth.batch_records(), 125);
}

#[test]
fn a_target_that_was_slow_once_and_gets_no_more_stops_holding_back_the_others() {
    let mut settings = settings(GROWING);
    settings.targets = vec![SinkProfile::default(); 2];
    let mut backlog = Backlog::of(settings, &[Leg::required(1)]);
    backlog.bench.deliver([0], 1);
    backlog.bench.wait_ms(2000);
    backlog.bench.commit();
    backlog.bench.route = [REQUIRED].into();
    assert_eq!(backlog.sizes(3, 10), [100; 3]);
    backlog.bench.wait_ms(10_000);
    assert_eq!(backlog.sizes(6, 10)[5], 333);
}
