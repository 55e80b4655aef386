//! Runs the engine against a fake broker and fake sinks, with faults that a seed picks.
//!
//! Every step checks the invariants. Then the faults stop, and everything must settle.
//! `scripts/simulate` is the long run.

mod broker;
mod scenario;
mod store;
mod world;

use std::collections::BTreeSet;

use scenario::Scenario;
use world::{Situation, World};

const SEEDS_BY_DEFAULT: u64 = 400;

#[test]
fn no_seed_breaks_an_invariant() {
    let seeds = std::env::var("SIM_SEEDS").map_or(SEEDS_BY_DEFAULT, |count| count.parse().unwrap());
    let mut reached = BTreeSet::new();
    for seed in 0..seeds {
        if seed > 0 && seed.is_multiple_of(10_000) {
            eprintln!("{seed} seeds have passed");
        }
        match World::new(Scenario::from_seed(seed)).run() {
            Ok(summary) => reached.extend(summary.situations),
            Err(violation) => panic!("seed {seed}: {violation}\n{:#?}", Scenario::from_seed(seed)),
        }
    }
    let missed = Vec::from_iter(Situation::ALL.iter().filter(|it| !reached.contains(it)));
    assert!(missed.is_empty(), "{seeds} seeds never reached {missed:?}");
}

#[test]
fn a_stop_hurries_what_a_full_commit_leaves_behind() {
    World::new(Scenario::from_seed(58_659)).run().unwrap();
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let run = |seed| World::new(Scenario::from_seed(seed)).run().unwrap();
    assert_eq!(run(7), run(7));
    assert_ne!(run(7), run(8));
}

#[test]
fn the_checks_catch_a_sink_that_reports_what_it_did_not_commit() {
    let mut scenario = Scenario::from_seed(1);
    scenario.faults.false_commit = 0.5;
    let violation = World::new(scenario).run().unwrap_err();
    assert!(
        violation.contains("acknowledged without proof"),
        "{violation}"
    );
}
