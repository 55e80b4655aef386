//! Writes that reach their sink in parts.

use super::*;

/// Each is a part of its own.
const PAYLOAD_BYTES: usize = 1 << 20;

fn in_parts(max_records: usize, up_to_bytes: usize) -> Settings {
    let mut settings = gathering(max_records);
    let gather = settings.targets[0].gather.as_mut().unwrap();
    gather.in_parts_up_to_bytes = Some(up_to_bytes);
    settings
}

fn bench(settings: Settings, route: &[Leg]) -> Bench {
    let mut bench = Bench::new(settings, route);
    (bench.payload, bench.pending) = ("x".repeat(PAYLOAD_BYTES), 1000);
    bench
}

impl Bench {
    fn encode_parts(&mut self) {
        while let Some((write, offset, records)) = self.parts.pop_front() {
            self.tell(Event::PartRead {
                write,
                offset,
                encoded: Encoded {
                    records: vec![true; records],
                    bytes: self.encoded_bytes,
                },
            });
        }
    }

    fn whole_records(&self) -> usize {
        let alive = self.given.iter().filter(|it| it.strong_count() > 0).count();
        assert_eq!(self.engine.status().held_bytes / PAYLOAD_BYTES, alive);
        alive
    }
}

#[test]
fn a_commit_grows_past_the_budget_and_only_it_gives_the_proof() {
    let mut bench = bench(in_parts(200, usize::MAX), &[REQUIRED]);
    for first in (0..200).step_by(4) {
        assert!(bench.writes.is_empty());
        bench.deliver(first..first + 4, 1);
        assert_eq!(bench.whole_records(), 4);
        bench.encode_parts();
        assert_eq!(bench.whole_records(), 0);
    }
    assert!(bench.acks.is_empty());
    bench.commit();
    assert_eq!(bench.acks, Vec::from_iter(0..200));
    assert_eq!(bench.engine.status().held_bytes, 0);
}

#[test]
fn a_commit_ends_at_the_weight_that_its_sink_allows() {
    let mut bench = bench(in_parts(200, 3 * PAYLOAD_BYTES + 10_000), &[REQUIRED]);
    bench.deliver(0..5, 1);
    assert_eq!(bench.writes[0].1, [0, 1, 2]);
}

#[test]
fn what_the_sink_holds_encoded_counts_towards_the_budget_and_ends_the_commit() {
    let mut bench = bench(in_parts(200, usize::MAX), &[REQUIRED]);
    bench.deliver(0..2, 1);
    bench.encoded_bytes = 16 << 20;
    bench.encode_parts();
    assert!(bench.engine.status().held_bytes > 16 << 20);
    bench.commit();
    assert_eq!(bench.acks, [0, 1]);
    assert_eq!(bench.engine.status().held_bytes, 0);
}

#[test]
fn nothing_is_fetched_while_the_sink_is_behind_with_its_parts() {
    let mut bench = bench(in_parts(200, usize::MAX), &[REQUIRED]);
    bench.deliver(0..6, 1);
    bench.deliver(6..12, 1);
    bench.deliver([], 1);
    assert!(bench.fetch.is_none());
    bench.encode_parts();
    assert!(bench.fetch.is_some());
}

#[test]
fn a_bad_record_among_dropped_ones_is_found_on_their_second_delivery() {
    let mut bench = bench(in_parts(2, usize::MAX), &[REQUIRED]);
    let refuse_one = |batch: &[u64]| match batch {
        [0] => Ok(vec![Outcome::Stored]),
        _ => Err(WriteError::BadRecordWithin(bad())),
    };
    bench.deliver(0..2, 1);
    bench.encode_parts();
    bench.finish_write(refuse_one);
    assert_eq!(bench.naks.len(), 2);
    assert!(bench.writes.is_empty() && bench.dead_letters.is_empty());
    bench.deliver(0..2, 2);
    bench.encode_parts();
    assert_eq!(bench.whole_records(), 2);
    (0..3).for_each(|_| bench.finish_write(refuse_one));
    assert_eq!((bench.acks, bench.dead_letters.len()), (vec![0], 1));
}

#[test]
fn a_record_that_may_be_needed_again_is_kept() {
    let changes: [fn(&mut Settings); 3] = [
        |it| it.source.max_deliveries = Some(100),
        |it| it.source.needs_records = true,
        |it| it.targets.push(SinkProfile::default()),
    ];
    for change in changes {
        let mut settings = in_parts(200, usize::MAX);
        change(&mut settings);
        let route = Vec::from_iter((0..settings.targets.len()).map(Leg::required));
        let mut bench = bench(settings, &route);
        bench.deliver(0..2, 1);
        assert_eq!(bench.parts.len(), 2);
        bench.encode_parts();
        assert_eq!(bench.whole_records(), 2);
    }
}
