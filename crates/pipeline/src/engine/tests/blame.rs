//! Failures whose error does not say whose fault they are.

use super::*;

type AnySink = dyn Fn(&[u64]) -> Written;

/// Answers as a database does, which rolls back the whole batch.
fn table(refuses: impl Fn(u64) -> bool) -> impl Fn(&[u64]) -> Written {
    move |batch| {
        if batch.iter().any(|sequence| refuses(*sequence)) {
            Err(WriteError::SuspectWithin(bad()))
        } else {
            Ok(vec![Outcome::Stored; batch.len()])
        }
    }
}

/// Answers as an endpoint does, which gets no request after a failure.
fn endpoint(failure: Outcome, fails: impl Fn(u64) -> bool) -> impl Fn(&[u64]) -> Written {
    move |batch| {
        let stored = batch.iter().take_while(|it| !fails(**it)).count();
        let mut outcomes = vec![Outcome::Stored; stored];
        outcomes.push(failure.clone());
        outcomes.resize(batch.len(), Outcome::Untried);
        Ok(outcomes)
    }
}

fn busy() -> Outcome {
    Outcome::Retry("busy".into())
}

impl Bench {
    /// Delivers these, and returns how many writes they took.
    fn feed(
        &mut self,
        sequences: impl IntoIterator<Item = u64>,
        sink: &impl Fn(&[u64]) -> Written,
    ) -> usize {
        self.wait_ms(if self.fetch.is_none() { 60_000 } else { 0 });
        self.deliver(sequences, 1);
        let mut writes = 0;
        while !self.writes.is_empty() {
            self.finish_write(sink);
            writes += 1;
        }
        writes
    }

    /// As often as it takes to reject a record against which there is evidence.
    fn retry(&mut self, sequence: u64, sink: &impl Fn(&[u64]) -> Written) {
        for _ in 0..3 {
            self.feed([sequence], sink);
        }
    }

    fn returned(&mut self) -> Vec<u64> {
        let mut sequences = Vec::from_iter(self.naks.drain(..).map(|(sequence, _)| sequence));
        sequences.sort_unstable();
        sequences
    }
}

fn bench() -> Bench {
    Bench::new(settings("{}"), &[REQUIRED])
}

#[test]
fn a_record_that_fails_alone_between_successes_is_rejected_when_it_keeps_failing() {
    for culprit in [1, 2, 11, 19] {
        let is_culprit = move |sequence| sequence == culprit;
        let sinks: [&AnySink; 2] = [
            &table(is_culprit),
            &endpoint(Outcome::Suspect(bad()), is_culprit),
        ];
        for sink in sinks {
            let mut bench = bench();
            bench.feed(1..=20, &sink);
            assert_eq!((bench.acks.len(), bench.returned()), (19, vec![culprit]));
            for _ in 0..3 {
                assert_eq!(bench.dead_letters.len(), 0);
                bench.feed([culprit], &sink);
            }
            assert_eq!(bench.dead_letters.len(), 1, "{culprit}");
            assert_eq!(bench.engine.status().failed_attempts, 0);
        }
    }
}

#[test]
fn with_no_success_after_it_at_its_own_table_a_refused_record_waits_and_slows_nothing() {
    let (mut bench, sink) = (bench(), table(|sequence| sequence == 2));
    bench.feed(1..=2, &sink);
    for round in 0..10 {
        assert!(bench.fetch.is_some());
        bench.feed([OTHER_TABLE + round], &sink);
        bench.feed([2], &sink);
    }
    assert_eq!((bench.dead_letters.len(), bench.acks.len()), (0, 11));
    bench.feed([3], &sink);
    bench.retry(2, &sink);
    assert_eq!(bench.dead_letters.len(), 1);
}

#[test]
fn duplicates_are_no_evidence_against_a_refused_record() {
    let (mut bench, sink) = (bench(), table(|sequence| sequence == 2));
    bench.feed(1..=2, &sink);
    bench.feed([1], &|_: &[u64]| Ok(vec![Outcome::Duplicate]));
    bench.retry(2, &sink);
    assert_eq!(bench.dead_letters.len(), 0);
}

#[test]
fn a_table_that_refuses_every_record_twice_over_rejects_none() {
    let (broken, mended) = (table(|_| true), table(|_| false));
    for count in [5, 100] {
        let mut bench = bench();
        bench.feed([1], &mended);
        let writes = bench.feed(2..=count, &broken);
        assert!(writes < 100, "{writes}");
        assert_eq!(bench.returned(), Vec::from_iter(2..=count));
        assert!(bench.engine.status().failed_attempts > 0);
        bench.feed(2..=count, &broken);
        bench.feed([2], &mended);
        for _ in 0..5 {
            bench.feed(3..=count, &broken);
        }
        assert_eq!((bench.dead_letters.len(), &bench.acks), (0, &vec![1, 2]));
    }
}

#[test]
fn a_long_run_of_refused_records_is_passed_in_a_few_rounds() {
    let (mut bench, sink) = (bench(), table(|sequence| sequence <= 90));
    for _ in 0..3 {
        bench.feed(1..=100, &sink);
        bench.wait_ms(60_000);
    }
    assert_eq!(bench.acks, Vec::from_iter(91..=100));
}

#[test]
fn a_record_that_must_always_be_retried_holds_up_no_other_and_is_never_rejected() {
    let (mut bench, sink) = (bench(), endpoint(busy(), |sequence| sequence == 1));
    bench.feed(1..=20, &sink);
    assert_eq!((bench.acks.len(), bench.returned()), (19, vec![1]));
    for next in 21..30 {
        bench.feed([1], &sink);
        assert!(bench.fetch.is_some());
        bench.feed([next], &sink);
    }
    assert_eq!((bench.acks.len(), bench.dead_letters.len()), (28, 0));
    bench.wait_ms(10_000);
    bench.deliver([1], 99);
    bench.finish_write(sink);
    assert_eq!(bench.engine.status().first_stranded, Some(1));
}

#[test]
fn an_endpoint_that_is_down_gets_three_requests_and_then_a_pause() {
    let mut bench = bench();
    assert_eq!(bench.feed(1..=100, &endpoint(busy(), |_| true)), 3);
    assert_eq!(bench.returned().len(), 100);
    bench.deliver([], 1);
    assert_eq!(bench.fetch, None);
}

#[test]
fn a_record_that_looks_like_an_outage_is_left_waiting_alone() {
    let sink = |batch: &[u64]| {
        if batch.contains(&11) {
            down()
        } else {
            Ok(vec![Outcome::Stored; batch.len()])
        }
    };
    let (mut bench, mut waiting) = (bench(), Vec::from_iter(1..=20));
    for _ in 0..5 {
        bench.feed(waiting, &sink);
        waiting = bench.returned();
        bench.wait_ms(60_000);
    }
    assert_eq!((waiting, bench.dead_letters.len()), (vec![11], 0));
    assert_eq!(bench.engine.status().failed_attempts, 0);
}

#[test]
fn a_second_outage_is_not_taken_apart_record_by_record() {
    let (mut bench, is_down) = (bench(), |_: &[u64]| down());
    bench.feed(1..=100, &is_down);
    bench.feed([1], &table(|_| false));
    let writes = bench.feed(2..=100, &is_down);
    assert!(writes < 15, "{writes}");
    assert!(bench.engine.status().failed_attempts > 0);
}

#[test]
fn the_records_behind_a_run_that_must_be_retried_are_stored_at_once() {
    let mut bench = bench();
    bench.feed(
        1..=55,
        &endpoint(busy(), |sequence| (6..=35).contains(&sequence)),
    );
    assert_eq!(
        (bench.acks.len(), bench.returned()),
        (25, Vec::from_iter(6..=35))
    );
}

#[test]
fn an_endpoint_that_refuses_what_is_over_its_quota_costs_no_record() {
    let (mut bench, quota) = (bench(), std::cell::Cell::new(0_u8));
    let is_over = |_| quota.replace(quota.get().saturating_sub(1)) == 0;
    let sink = endpoint(Outcome::Suspect(bad()), is_over);
    for second in 0..20 {
        quota.set(10);
        let redelivered = bench.returned();
        bench.feed((second * 12..second * 12 + 12).chain(redelivered), &sink);
        if second % 2 == 1 {
            quota.set(10);
            let redelivered = bench.returned();
            bench.feed(redelivered, &sink);
        }
    }
    assert_eq!((bench.acks.len(), bench.dead_letters.len()), (240, 0));
}
