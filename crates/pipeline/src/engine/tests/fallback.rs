//! Routes with no required target.

use super::*;

fn bench(targets: usize) -> Bench {
    Bench::routed(&Vec::from_iter((0..targets).map(optional)))
}

#[test]
fn an_only_target_is_waited_for_although_it_is_optional() {
    let mut bench = bench(1);
    bench.deliver([1], 1);
    bench.wait_ms(5000);
    bench.finish_write(|_| down());
    assert_eq!((bench.acks.len(), bench.naks.len()), (0, 1));
}

#[test]
fn any_one_optional_copy_is_enough() {
    let mut bench = bench(2);
    bench.deliver([1], 1);
    bench.finish_write(|_| down());
    bench.wait_ms(500);
    assert_eq!(bench.acks.len(), 0);
    bench.commit();
    assert_eq!(
        (&bench.acks, bench.engine.status().tally.stored),
        (&vec![1], 1)
    );
}

#[test]
fn with_all_optional_copies_missed_a_record_waits_until_either_target_is_back() {
    let mut bench = bench(2);
    bench.deliver([1], 1);
    for _ in 0..3 {
        bench.finish_write(|_| down());
    }
    assert_eq!((bench.acks.len(), bench.naks.len()), (0, 1));
    assert_eq!(bench.engine.status().failed_attempts, 1);
    bench.deliver([1], 2);
    bench.finish_write(|_| down());
    bench.commit();
    assert_eq!(
        (&bench.acks, bench.engine.status().failed_attempts),
        (&vec![1], 0)
    );
}

#[test]
fn a_record_that_all_its_optional_targets_reject_is_dead_lettered() {
    let mut bench = bench(2);
    bench.deliver([1], 1);
    for _ in 0..3 {
        bench.finish_write(|_| Ok(vec![Outcome::Rejected(bad())]));
    }
    assert_eq!((bench.acks.len(), bench.dead_letters.len()), (0, 1));
}

#[test]
fn a_rejection_at_one_optional_target_leaves_a_record_waiting_for_the_other() {
    let mut bench = bench(2);
    bench.deliver([1], 1);
    bench.finish_write(|_| Ok(vec![Outcome::Rejected(bad())]));
    bench.finish_write(|_| down());
    assert_eq!(bench.writes[0].0.target, 1);
    bench.finish_write(|_| down());
    assert_eq!((bench.naks.len(), bench.dead_letters.len()), (1, 0));
}
