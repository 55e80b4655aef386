//! Single rules, each shown on a few records. The simulation covers how they combine.

mod blame;
mod fallback;
mod growth;
mod parts;
mod postponing;

use std::sync::{Arc, Weak};

use nats_sink_model::config::Setting;
use nats_sink_model::record::{ErrorType, Record, Rejection, Timestamp};
use nats_sink_model::sink::{Gather, OptionalWait, Outcome, SinkProfile, WriteError};

use super::*;
use crate::delivery::DeliveryConfig;

type Written = Result<Vec<Outcome>, WriteError>;

const REQUIRED: Leg = Leg::required(0);

/// Records from this sequence on go to a sink's second table.
const OTHER_TABLE: u64 = 9000;

fn settings(delivery: &str) -> Settings {
    Settings {
        delivery: DeliveryConfig::from_json(delivery).unwrap(),
        max_batch_records: None,
        source: SourceLimits {
            ack_wait: Duration::from_secs(30),
            max_deliveries: None,
            max_unacknowledged: Some(1000),
            max_message_bytes: 1 << 20,
            needs_records: false,
        },
        targets: vec![SinkProfile::default()],
        has_dead_letters: true,
        dead_letters_per_minute: None,
        finite: false,
        started_at: Timestamp::from_nanos(0),
    }
}

fn gather(max_records: usize) -> Option<Gather> {
    Some(Gather {
        max_records,
        max_age: Duration::from_secs(50),
        in_parts_up_to_bytes: None,
    })
}

fn gathering(max_records: usize) -> Settings {
    let mut settings = settings("{}");
    settings.targets[0].gather = gather(max_records);
    settings
}

const fn optional(target: usize) -> Leg {
    Leg {
        target,
        optional: Some(OptionalWait::LOCAL),
    }
}

fn bad() -> Rejection {
    Rejection::new(ErrorType::Serialization, "bad")
}

fn down() -> Written {
    Err(WriteError::Unavailable("down".into()))
}

fn sequences(records: &[Arc<Record>]) -> Vec<u64> {
    records.iter().map(|it| it.origin.stream_sequence).collect()
}

/// Answers `Prepare` itself, and lists the other actions by sequence.
struct Bench {
    engine: Engine,
    now: Instant,
    route: Route,
    answers_prepare: bool,
    unanswered: Option<Vec<Record>>,
    fetch: Option<FetchRequest>,
    /// What deliveries say is waiting behind them.
    pending: u64,
    payload: String,
    next_up: Vec<u64>,
    writes: VecDeque<(WriteId, Vec<u64>)>,
    /// The offset and length of each that is unread, and all that the open write has had.
    parts: VecDeque<(WriteId, usize, usize)>,
    in_parts: Vec<u64>,
    given: Vec<Weak<Record>>,
    encoded_bytes: usize,
    dead_letters: VecDeque<RecordId>,
    acks: Vec<u64>,
    naks: Vec<(u64, Duration)>,
    signals: Vec<u64>,
    notices: Vec<Notice>,
}

impl Bench {
    fn new(settings: Settings, route: &[Leg]) -> Self {
        let now = Instant::now();
        let mut bench = Self {
            engine: Engine::new(settings, now, 0),
            now,
            route: route.into(),
            answers_prepare: true,
            unanswered: None,
            fetch: None,
            pending: 0,
            payload: "{}".into(),
            next_up: Vec::new(),
            writes: VecDeque::new(),
            parts: VecDeque::new(),
            in_parts: Vec::new(),
            given: Vec::new(),
            encoded_bytes: 0,
            dead_letters: VecDeque::new(),
            acks: Vec::new(),
            naks: Vec::new(),
            signals: Vec::new(),
            notices: Vec::new(),
        };
        bench.tell(Event::Timer);
        bench
    }

    /// With one target for each leg.
    fn routed(route: &[Leg]) -> Self {
        let mut settings = settings("{}");
        settings.targets = vec![SinkProfile::default(); route.len()];
        Self::new(settings, route)
    }

    fn tell(&mut self, event: Event) {
        let sequence = |address: &str| address.parse::<u64>().unwrap();
        self.engine.handle(self.now, event);
        while let Some(action) = self.engine.poll_action() {
            match action {
                Action::Fetch(request) => self.fetch = Some(request),
                Action::StopIntake => {}
                Action::Prepare(batch) if !self.answers_prepare => self.unanswered = Some(batch),
                Action::Prepare(batch) => {
                    let prepare = |(position, record)| Prepared {
                        position,
                        record: Arc::new(record),
                        verdict: Verdict::Deliver(self.route.clone()),
                    };
                    let prepared = batch.into_iter().enumerate().map(prepare).collect();
                    self.engine.handle(self.now, Event::Prepared(prepared));
                }
                Action::Write { write, batch, next } => {
                    self.next_up = sequences(&next);
                    self.writes.push_back((write, sequences(&batch)));
                }
                Action::WritePart(part) => {
                    self.parts
                        .push_back((part.write, part.offset, part.batch.len()));
                    self.given.extend(part.batch.iter().map(Arc::downgrade));
                    self.in_parts.extend(sequences(&part.batch));
                    if part.is_last {
                        self.writes
                            .push_back((part.write, std::mem::take(&mut self.in_parts)));
                    }
                }
                Action::DeadLetter { id, .. } => self.dead_letters.push_back(id),
                Action::Ack(all) => self
                    .acks
                    .extend(all.into_iter().map(|one| sequence(&one.into_address()))),
                Action::Nak(all) => self
                    .naks
                    .extend(all.iter().map(|(t, delay)| (sequence(t.address()), *delay))),
                Action::Extend(all) => self
                    .signals
                    .extend(all.iter().map(|address| sequence(address))),
                Action::Report(notice) => self.notices.push(notice),
            }
        }
    }

    fn deliver(&mut self, sequences: impl IntoIterator<Item = u64>, deliveries: u64) {
        self.fetch.take().expect("no fetch is open");
        let delivery = |sequence: u64| {
            let mut record = Record::sample(sequence, "s", self.payload.clone());
            record.origin.deliveries = deliveries;
            record.origin.pending = self.pending;
            Delivery {
                record,
                ticket: Ticket::new(sequence.to_string()),
            }
        };
        let deliveries = sequences.into_iter().map(delivery).collect();
        self.tell(Event::Fetched(Fetched {
            deliveries,
            ..Fetched::default()
        }));
    }

    fn finish_write(&mut self, result: impl FnOnce(&[u64]) -> Written) {
        let (write, sequences) = self.writes.pop_front().expect("no write is running");
        self.tell(Event::Written {
            write,
            result: result(&sequences),
            tables: sequences
                .iter()
                .map(|it| usize::from(*it >= OTHER_TABLE))
                .collect(),
        });
    }

    fn commit(&mut self) {
        self.finish_write(|batch| Ok(vec![Outcome::Stored; batch.len()]));
    }

    fn finish_dead_letter(&mut self, result: Result<(), &str>) {
        let id = self
            .dead_letters
            .pop_front()
            .expect("no dead letter is under way");
        self.tell(Event::DeadLettered {
            id,
            result: result.map_err(Into::into),
        });
    }

    fn wait_ms(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while let Some(deadline) = self.engine.poll_deadline().filter(|at| *at <= end) {
            self.now = deadline;
            self.tell(Event::Timer);
        }
        self.now = end;
    }
}

#[test]
fn fetching_overlaps_a_write_but_runs_only_so_far_ahead() {
    let mut bench = Bench::new(settings(r#"{"batch_size": 2}"#), &[REQUIRED]);
    for first in [1, 3, 5] {
        bench.deliver([first, first + 1], 1);
    }
    assert_eq!(
        (bench.fetch, bench.writes.len(), bench.acks.len()),
        (None, 1, 0)
    );
    bench.commit();
    assert_eq!(
        (&bench.acks, &bench.writes[0].1),
        (&vec![1, 2], &vec![3, 4])
    );
    assert_eq!(bench.next_up, [5, 6]);
    assert!(bench.fetch.is_some());
}

#[test]
fn large_messages_leave_half_the_budget_to_the_copies_that_a_write_makes() {
    for (gather, in_a_write) in [(None, 8), (gather(1000), 16)] {
        let mut settings = settings(r#"{"batch_size": 10000}"#);
        settings.targets[0].gather = gather;
        let mut bench = Bench::new(settings, &[REQUIRED]);
        bench.payload = "x".repeat((1 << 20) - 1024);
        let mut sequences = 1..;
        while let Some(fetch) = bench.fetch {
            bench.deliver(sequences.by_ref().take(fetch.max_bytes >> 20), 1);
        }
        assert_eq!(bench.engine.status().held, 32);
        assert_eq!(bench.writes.len(), 1);
        assert_eq!(bench.writes[0].1.len(), in_a_write);
        bench.commit();
        assert_eq!(bench.next_up.len(), if gather.is_some() { 0 } else { 4 });
        let is_told = |notice: &Notice| matches!(notice, Notice::GatherCutShort { .. });
        assert_eq!(bench.notices.iter().any(is_told), gather.is_some());
    }
}

#[test]
fn overlapping_writes_share_the_bytes_of_one_but_do_not_shrink_a_gathered_commit() {
    for (gather, sizes) in [(None, vec![1; 8]), (gather(1000), vec![15, 15])] {
        let mut settings = settings(r#"{"max_in_flight_batches": 64}"#);
        settings.targets[0] = SinkProfile {
            order_free: true,
            gather,
        };
        let mut bench = Bench::new(settings, &[REQUIRED]);
        bench.payload = "x".repeat(1 << 20);
        bench.deliver(1..=32, 1);
        let started = bench.writes.iter().map(|(_, batch)| batch.len());
        assert_eq!(Vec::from_iter(started), sizes);
    }
}

#[test]
fn one_bad_record_in_a_hundred_costs_at_most_fourteen_more_writes() {
    for culprit in [1, 50, 100] {
        let mut bench = Bench::new(settings("{}"), &[REQUIRED]);
        bench.deliver(1..=100, 1);
        let mut writes = 0;
        while !bench.writes.is_empty() {
            writes += 1;
            bench.finish_write(|batch| {
                if batch.contains(&culprit) {
                    Err(WriteError::BadRecordWithin(bad()))
                } else {
                    Ok(vec![Outcome::Stored; batch.len()])
                }
            });
        }
        assert!(writes <= 15, "{writes}");
        assert_eq!(
            bench.acks,
            (1..=100).filter(|n| *n != culprit).collect::<Vec<_>>()
        );
        bench.finish_dead_letter(Ok(()));
        assert_eq!(
            (bench.acks.last(), bench.dead_letters.len()),
            (Some(&culprit), 0)
        );
    }
}

#[test]
fn a_dead_letter_that_is_not_confirmed_returns_its_message() {
    let mut bench = Bench::new(settings(r#"{"retry_jitter": "none"}"#), &[REQUIRED]);
    bench.deliver([1], 2);
    bench.finish_write(|_| Ok(vec![Outcome::Rejected(bad())]));
    bench.finish_dead_letter(Err("full"));
    assert_eq!(
        (bench.acks, bench.naks),
        (vec![], vec![(1, Duration::from_secs(2))])
    );
}

#[test]
fn past_the_rate_of_dead_letters_intake_pauses_until_their_turn() {
    let mut limited = settings("{}");
    limited.dead_letters_per_minute = Some(2);
    let mut bench = Bench::new(limited, &[REQUIRED]);
    bench.deliver(1..=4, 1);
    let [a, b, c] = [(); 3].map(|()| Outcome::Rejected(bad()));
    bench.finish_write(|_| Ok(vec![a, b, c, Outcome::Stored]));
    bench.finish_dead_letter(Ok(()));
    bench.finish_dead_letter(Ok(()));
    bench.deliver([], 1);
    bench.wait_ms(59_999);
    assert_eq!(bench.acks, [4, 1, 2]);
    assert_eq!((bench.fetch, bench.dead_letters.len()), (None, 0));
    assert!(bench.engine.status().is_paused && bench.signals.contains(&3));

    bench.wait_ms(1);
    assert_eq!(bench.dead_letters.len(), 1);
    assert!(bench.fetch.is_some() && !bench.engine.status().is_paused);
    assert!(bench.notices.contains(&Notice::Paused) && bench.notices.contains(&Notice::Resumed));
}

#[test]
fn a_stop_returns_the_letters_that_wait_their_turn() {
    let mut limited = settings("{}");
    limited.dead_letters_per_minute = Some(1);
    let mut bench = Bench::new(limited, &[REQUIRED]);
    bench.deliver(1..=2, 1);
    bench.finish_write(|_| Ok(vec![Outcome::Rejected(bad()); 2]));
    bench.finish_dead_letter(Ok(()));
    bench.tell(Event::Stop);
    assert_eq!((&bench.acks, bench.naks[0].0), (&vec![1], 2));
    assert_eq!(bench.engine.status().held, 0);
}

#[test]
fn without_dead_letters_bad_messages_stay_and_a_full_pending_limit_is_reported() {
    let mut settings = Settings {
        has_dead_letters: false,
        ..settings("{}")
    };
    settings.source.max_unacknowledged = Some(5);
    let mut bench = Bench::new(settings, &[REQUIRED]);
    bench.deliver(1..=5, 1);
    bench.finish_write(|batch| Ok(vec![Outcome::Rejected(bad()); batch.len()]));
    assert_eq!(
        (bench.acks.len(), bench.naks.len(), bench.dead_letters.len()),
        (0, 0, 0)
    );
    for stranded in [4, 5] {
        let notice = Notice::PendingLimit { stranded, limit: 5 };
        assert!(bench.notices.contains(&notice));
    }
}

#[test]
fn an_outage_slows_intake_to_one_probe_for_each_step_of_the_back_off() {
    let mut bench = Bench::new(settings(r#"{"retry_jitter": "none"}"#), &[REQUIRED]);
    bench.deliver([1], 1);
    bench.finish_write(|_| down());
    bench.deliver([], 1);
    bench.wait_ms(999);
    assert_eq!(bench.fetch, None);
    bench.wait_ms(1);
    bench.deliver([1], 2);
    assert_eq!(bench.fetch, None);
    bench.commit();
    assert!(bench.fetch.is_some() && bench.notices.contains(&Notice::TargetUp { target: 0 }));
}

#[test]
fn past_max_retries_or_when_told_so_a_failed_message_is_not_naked() {
    for delivery in [
        r#"{"max_retries": 2}"#,
        r#"{"temporary_failure_action": "leave_unacked"}"#,
    ] {
        let mut bench = Bench::new(settings(delivery), &[REQUIRED]);
        bench.deliver([1], 3);
        bench.finish_write(|_| down());
        let held = bench.engine.status().held;
        assert_eq!((bench.naks.len(), bench.acks.len(), held), (0, 0, 0));
    }
}

#[test]
fn an_outage_never_uses_a_messages_last_delivery() {
    let mut settings = settings(r#"{"retry_backoff_ms": 60000, "retry_jitter": "none"}"#);
    settings.source.max_deliveries = Some(3);
    let mut bench = Bench::new(settings, &[REQUIRED]);
    bench.deliver([1], 2);
    bench.finish_write(|_| down());
    bench.wait_ms(60_000);
    assert_eq!((bench.naks.len(), bench.signals.len()), (0, 6));
    bench.commit();
    assert_eq!(bench.acks, [1]);
}

#[test]
fn a_redelivery_of_a_record_in_hand_is_not_written_again() {
    let mut bench = Bench::new(settings("{}"), &[REQUIRED]);
    bench.deliver([1], 1);
    bench.deliver([1], 2);
    bench.commit();
    assert_eq!((bench.acks, bench.writes.len()), (vec![1], 0));
}

#[test]
fn a_slow_write_stops_intake_and_is_signalled_only_as_configured() {
    let asked = r#"{"in_progress": {"enabled": true, "interval_ms": 5000, "max_heartbeats": 3}}"#;
    for (delivery, signals) in [("{}", 0), (asked, 3)] {
        let mut bench = Bench::new(settings(delivery), &[REQUIRED]);
        bench.deliver([1], 1);
        bench.wait_ms(40_000);
        bench.deliver([], 1);
        assert_eq!((bench.signals.len(), bench.fetch), (signals, None));
        let limits_reached = bench.engine.status().tally.signal_limits_reached;
        assert_eq!(limits_reached, u64::from(signals > 0));
        assert!(matches!(bench.notices[0], Notice::SlowWrite { .. }));
    }
}

#[test]
fn a_retry_at_one_target_wins_over_a_rejection_at_another() {
    let mut bench = Bench::routed(&[REQUIRED, Leg::required(1)]);
    bench.deliver([1], 1);
    bench.finish_write(|_| Ok(vec![Outcome::Rejected(bad())]));
    bench.finish_write(|_| down());
    assert_eq!((bench.naks.len(), bench.dead_letters.len()), (1, 0));
}

#[test]
fn an_optional_copy_delays_the_ack_only_by_its_minimum_wait() {
    let mut bench = Bench::routed(&[REQUIRED, optional(1)]);
    bench.deliver([1], 1);
    bench.commit();
    bench.wait_ms(99);
    assert_eq!(bench.acks.len(), 0);
    bench.wait_ms(1);
    assert_eq!(bench.acks, [1]);
    bench.wait_ms(1000);
    assert_eq!(bench.engine.status().tally.copies_missed, 1);
}

#[test]
fn a_gathered_commit_starts_at_its_size_its_age_or_the_pending_limit() {
    for (limit, count, wait_ms) in [(1000, 6, 0), (1000, 3, 50_000), (4, 4, 0)] {
        let mut settings = gathering(6);
        settings.source.max_unacknowledged = Some(limit);
        let mut bench = Bench::new(settings, &[REQUIRED]);
        bench.deliver([1, 2], 1);
        assert!(bench.writes.is_empty());
        bench.deliver(3..=count, 1);
        bench.wait_ms(wait_ms);
        assert_eq!(bench.writes[0].1.len() as u64, count);
        assert_eq!(bench.signals.is_empty(), wait_ms == 0);
    }
}

#[test]
fn the_end_of_the_first_backlog_is_committed_at_once_and_later_messages_are_gathered() {
    let mut bench = Bench::new(gathering(3), &[REQUIRED]);
    bench.pending = 2;
    bench.deliver([1, 2], 1);
    assert!(bench.writes.is_empty());
    bench.pending = 0;
    bench.deliver([3, 4], 1);
    bench.commit();
    bench.commit();
    assert_eq!(bench.acks, [1, 2, 3, 4]);
    bench.deliver([5], 1);
    assert!(bench.writes.is_empty());
}

#[test]
fn a_backlog_that_fits_in_the_first_fetch_is_committed_at_once() {
    let settings = Settings {
        started_at: Timestamp::from_nanos(i64::MAX),
        ..gathering(3)
    };
    let mut bench = Bench::new(settings, &[REQUIRED]);
    bench.deliver([1, 2], 1);
    assert_eq!(bench.writes[0].1, [1, 2]);
}

#[test]
fn an_empty_fetch_cuts_a_commit_short_only_if_messages_still_wait() {
    for (pending, writes) in [(0, 0), (5, 1)] {
        let mut bench = Bench::new(gathering(3), &[REQUIRED]);
        bench.deliver([], 1);
        bench.pending = 5;
        bench.deliver([1, 2], 1);
        bench.fetch.take().expect("no fetch is open");
        bench.tell(Event::Fetched(Fetched {
            pending: Some(pending),
            ..Fetched::default()
        }));
        assert_eq!(bench.writes.len(), writes);
    }
}

#[test]
fn a_hung_commit_stops_keeping_its_records_from_other_workers() {
    let mut bench = Bench::new(gathering(3), &[REQUIRED]);
    bench.deliver(1..=3, 1);
    bench.wait_ms(61_000);
    assert!(!std::mem::take(&mut bench.signals).is_empty());
    bench.wait_ms(120_000);
    assert!(bench.signals.is_empty());
}

#[test]
fn a_stop_finishes_what_is_held_and_what_the_source_still_has() {
    let mut bench = Bench::new(settings("{}"), &[REQUIRED]);
    bench.deliver([1], 1);
    bench.tell(Event::Stop);
    bench.deliver([2], 1);
    bench.tell(Event::Fetched(Fetched {
        ended: true,
        ..Fetched::default()
    }));
    bench.commit();
    assert!(!bench.engine.is_finished());
    bench.commit();
    assert!(bench.engine.is_finished());
    assert_eq!(bench.acks, [1, 2]);
}
