use nats_sink_model::metrics::{Counter, Gauge};

use super::*;

const REFUSAL: (&str, ErrorType) = ("priority_lanes", ErrorType::Validation);

fn bench(unknown: &str) -> Bench {
    Bench::new(&format!(
        r#""priority_lanes": {{"enabled": true, "default_lane": "slow", "max_priority_value_length": 7,
            "unknown_priority_action": "{unknown}", "lanes": [
                {{"name": "fast", "priorities": ["Urgent", "groß"], "weight": 2}},
                {{"name": "slow", "priorities": "routine"}},
                {{"name": "idle"}}]}}"#
    ))
}

fn with_priority(priority: &str) -> Record {
    with_header("Nats-Sinks-Priority", priority)
}

#[test]
fn lanes_take_turns_by_weight_and_keep_their_own_order() {
    let bench = bench("default_lane");
    let batch = ["routine", "", "URGENT", "other", "urgent", "GROSS"].map(with_priority);
    let prepared = bench.stages.prepare(batch.into());
    let order: Vec<_> = prepared.iter().map(|record| record.position).collect();
    assert_eq!(order, [2, 4, 0, 5, 1, 3]);
    let counters = [
        Counter::PriorityLaneBatches,
        Counter::PriorityLaneMessages,
        Counter::PriorityLaneDefaulted,
    ];
    assert_eq!(counters.map(|name| bench.metrics.counter(name)), [1, 6, 2]);
    assert_eq!(
        bench.metrics.gauge(Gauge::CurrentPriorityLanesActive),
        Some(2.0)
    );
}

#[test]
fn a_bad_priority_is_refused_and_a_missing_one_is_not() {
    let bench = bench("reject");
    bench.passed(with_priority(""));
    bench.assert_refuses(with_priority("other"), REFUSAL, "in no lane");
    bench.assert_refuses(with_priority("a\tb"), REFUSAL, "control");
    bench.assert_refuses(with_priority("routines"), REFUSAL, "longer");
    assert_eq!(bench.metrics.counter(Counter::PriorityLaneRejected), 3);
}

#[test]
fn a_refused_record_is_returned_once_and_takes_no_turn() {
    let batch = ["routine", "other", "urgent", "urgent"].map(with_priority);
    let prepared = bench("reject").stages.prepare(batch.into());
    let is_delivered = |record: &Prepared| matches!(record.verdict, Verdict::Deliver(_));
    let order: Vec<_> = prepared
        .iter()
        .map(|record| (record.position, is_delivered(record)))
        .collect();
    assert_eq!(order, [(1, false), (2, true), (3, true), (0, true)]);
}
