use nats_sink_model::gzip;
use nats_sink_model::metrics::Counter;

use super::*;

const GZIP: &str = r#""decode": [{"subject": "packed", "compression": "gzip"}]"#;

fn packed(text: &str) -> Record {
    message("packed", gzip::compress(text.as_bytes(), 1), &[])
}

#[test]
fn a_batch_is_decoded_only_as_far_as_there_is_room() {
    let bench = Bench::new(GZIP);
    let text = format!("\"{}\"", "a".repeat(998));
    let mut batch = vec![packed(&text); 10];
    let ready = |batch: &mut [Record], room| bench.stages.expand(batch, room).unwrap().ready;
    assert_eq!(ready(&mut batch, 0), 1);
    assert_eq!(ready(&mut batch, 2500), 3);
    assert!(batch[2].is_replaced() && !batch[3].is_replaced());
    let mut shared = vec![packed(&text); 500];
    assert!(ready(&mut shared, 100_000) <= 110);
    let decoded = shared.iter().filter(|it| it.is_replaced()).count();
    assert!((100..=110).contains(&decoded), "{decoded}");
    assert!(Bench::new("").stages.expand(&mut batch, 0).is_none());
}

#[test]
fn a_body_that_does_not_decode_is_rejected_alone_and_counted_once() {
    let bench = Bench::new(GZIP);
    let mut batch = vec![packed("1"), packed("secret"), message("other", "x", &[])];
    assert_eq!(bench.stages.expand(&mut batch, 1000).unwrap().ready, 3);
    let prepared = bench.stages.prepare(batch);
    let Verdict::Reject(rejection) = &prepared[1].verdict else {
        panic!("not rejected");
    };
    assert_eq!(rejection.stage, "decode");
    assert!(!rejection.reason.as_str().contains("secret"));
    let payloads = [0, 2].map(|at| prepared[at].record.payload().text());
    assert_eq!(payloads, [Some("1"), Some("x")]);
    let counters = [Counter::MessagesDecoded, Counter::DecodeErrors];
    assert_eq!(counters.map(|it| bench.metrics.counter(it)), [1, 1]);
}

#[test]
fn the_size_policy_measures_what_is_stored() {
    let policy = r#""size_policy": {"enabled": true, "max_payload_bytes": 100}"#;
    let bench = Bench::new(&format!("{GZIP}, {policy}"));
    let stage = ("size_policy", ErrorType::SizePolicyViolation);
    bench.assert_refuses(packed(&"1".repeat(200)), stage, "200 is over");
}
