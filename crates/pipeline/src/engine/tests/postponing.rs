//! Records that wait for the stages.

use nats_sink_model::record::Original;

use super::*;

/// Answers the open `Prepare`: the first `ready` records grow to `bytes`, and the rest wait.
fn expand(bench: &mut Bench, ready: usize, bytes: usize, obstacle: Option<&str>) {
    let mut batch = bench.unanswered.take().expect("nothing is in the stages");
    let postponed = batch.split_off(ready);
    let prepare = |(position, mut record): (usize, Record)| {
        record.replace_payload(vec![b' '; bytes].into(), Original::Stored);
        Prepared {
            position,
            record: Arc::new(record),
            verdict: Verdict::Deliver(bench.route.clone()),
        }
    };
    let prepared = batch.into_iter().enumerate().map(prepare).collect();
    bench.tell(Event::Expanded {
        prepared,
        postponed,
        obstacle: obstacle.map(Into::into),
    });
}

fn with_three_in_the_stages(settings: Settings) -> Bench {
    let mut bench = Bench::new(settings, &[REQUIRED]);
    bench.answers_prepare = false;
    bench.deliver(1..=3, 1);
    bench
}

#[test]
fn records_wait_for_the_registry_in_order_and_are_kept_alive() {
    let mut bench = with_three_in_the_stages(settings(
        r#"{"retry_backoff_ms": 20000, "retry_jitter": "none"}"#,
    ));
    expand(&mut bench, 1, 2, Some("down"));
    bench.commit();
    bench.wait_ms(19_000);
    assert!(bench.unanswered.is_none() && bench.naks.is_empty());
    assert_eq!(bench.signals, [2, 3]);
    assert_eq!(bench.engine.status().registry_attempts, 1);
    bench.wait_ms(1000);
    expand(&mut bench, 2, 2, None);
    bench.commit();
    assert_eq!(bench.acks, [1, 2, 3]);
    assert!(bench.notices.contains(&Notice::RegistryUp));
}

#[test]
fn a_stop_returns_what_waits_for_the_registry() {
    let mut bench = with_three_in_the_stages(settings("{}"));
    expand(&mut bench, 0, 0, Some("down"));
    bench.tell(Event::Stop);
    let returned = Vec::from_iter(bench.naks.iter().map(|(sequence, _)| *sequence));
    assert_eq!(returned, [1, 2, 3]);
    assert_eq!(bench.engine.status().held, 0);
}

#[test]
fn no_more_is_decoded_until_what_fills_the_budget_is_written() {
    for mut settings in [settings("{}"), gathering(100)] {
        settings.delivery =
            DeliveryConfig::from_json(r#"{"max_in_flight_bytes": 16777216}"#).unwrap();
        let mut bench = with_three_in_the_stages(settings);
        expand(&mut bench, 1, 8 << 20, None);
        assert!(bench.unanswered.is_none());
        bench.commit();
        assert_eq!(bench.unanswered.map(|batch| batch.len()), Some(2));
    }
}
