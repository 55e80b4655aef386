//! Tells when a finite run is over.
//!
//! A quiet fetch proves nothing: messages may await redelivery, or be with another worker. So the
//! judge is the consumer's own state, which also copes with a last message that was filtered out.

use std::time::{Duration, Instant};

use nats_sink_model::record::Reason;
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{OnProgress, Pipeline};
use crate::engine::Status;
use crate::ports::{Backlog, SourceLimits};

/// However quickly the retries are used up, an outage this short does not end the run.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(10);

pub(super) async fn watch(
    pipeline: &Pipeline,
    mut status: Receiver<Status>,
    on_progress: OnProgress,
) -> Result<(), Reason> {
    let source = &pipeline.source;
    let mut judge = DrainCheck::new(
        source.limits(),
        pipeline.delivery.max_retries.u64(),
        source.last_sequence().await,
    );
    let mut total = None;
    loop {
        let settled_before = status.borrow().tally.settled();
        match source.backlog().await {
            Ok(backlog) => {
                let now = *status.borrow();
                let total = *total
                    .get_or_insert(settled_before + backlog.undelivered + backlog.unacknowledged);
                on_progress(now.tally.settled().min(total), total);
                if let Some(verdict) = judge.verdict(Instant::now(), backlog, now) {
                    return verdict;
                }
                if judge.has_waited_in_vain(Instant::now(), backlog, now) {
                    warn!(
                        "still waiting for {} unacknowledged message(s) that the server does not \
                         send again. Another worker may hold them. If they were purged from the \
                         stream, nats-server 2.10 counts them until the consumer is made anew",
                        backlog.unacknowledged
                    );
                }
            }
            // The fetch reports, and if need be ends the run for, whatever is behind this.
            Err(cause) => debug!("cannot read the consumer's backlog: {cause}"),
        }
        // Asking costs the server time, so ask rarely while there is work in hand.
        sleep(Duration::from_millis(20)).await;
        let idle = status.wait_for(|now| now.held == 0);
        drop(timeout(Duration::from_millis(200), idle).await);
    }
}

/// What to tell the user of messages that no worker will get again.
pub fn exhausted(count: u64) -> Reason {
    Reason::new(format_args!(
        "at least {count} message(s) used their last delivery (max_deliver) without an ACK, and may \
         not be stored. Find them with `verify --against-stream`, store them with `replay`, and then \
         set max_deliver to -1 on the server and leave it out of the config"
    ))
}

struct DrainCheck {
    limits: SourceLimits,
    max_retries: u64,
    /// The last sequence that counts. Without leave to ask, it is found by catching up.
    bound: Option<u64>,
    /// What the server said the time before.
    previous: Option<Backlog>,
    all_delivered_at: Option<Instant>,
    failing_since: Option<Instant>,
    /// Since when nothing is in hand, and the server has given this answer.
    idle_since: Option<(Instant, Backlog)>,
}

impl DrainCheck {
    fn new(limits: SourceLimits, max_retries: u64, bound: Option<u64>) -> Self {
        Self {
            limits,
            max_retries,
            bound,
            previous: None,
            all_delivered_at: None,
            failing_since: None,
            idle_since: None,
        }
    }

    fn verdict(
        &mut self,
        now: Instant,
        backlog: Backlog,
        status: Status,
    ) -> Option<Result<(), Reason>> {
        // A new consumer, or a new leader of one, answers with zeros until it has counted. So a
        // zero is believed only when it comes twice running.
        let previous = self.previous.replace(backlog);
        let is_zero =
            |count: fn(Backlog) -> u64| count(backlog) == 0 && previous.map(count) == Some(0);
        if is_zero(|it| it.undelivered) {
            let bound = self.bound.unwrap_or(u64::MAX);
            self.bound = Some(bound.min(backlog.delivered_through));
        }
        let bound = self.bound.unwrap_or(u64::MAX);
        if backlog.delivered_through >= bound {
            self.all_delivered_at.get_or_insert(now);
            if is_zero(|it| it.unacknowledged) || backlog.acknowledged_through >= bound {
                return Some(match backlog.exhausted {
                    0 => Ok(()),
                    count => Err(exhausted(count)),
                });
            }
        }
        let left = backlog.unacknowledged + backlog.undelivered;
        let cause = status
            .is_paused
            .then(|| "dead letters have reached dead_letter.max_rate".to_owned())
            .or_else(|| self.outage(now, status))
            .or_else(|| self.deadlock(now, backlog, status))?;
        let failure = format!("{left} message(s) are left unsettled: {cause}");
        Some(Err(failure.into()))
    }

    /// True each time that nothing has moved for longer than a redelivery takes.
    fn has_waited_in_vain(&mut self, now: Instant, backlog: Backlog, status: Status) -> bool {
        let is_idle = status.held == 0 && status.stranded == 0 && backlog.unacknowledged > 0;
        let earlier = self.idle_since.filter(|(_, then)| *then == backlog);
        let since = earlier.map_or(now, |(since, _)| since);
        let is_overdue = is_idle && now - since > self.limits.ack_wait * 2;
        self.idle_since = (is_idle && !is_overdue).then_some((since, backlog));
        is_overdue
    }

    fn outage(&mut self, now: Instant, status: Status) -> Option<String> {
        let (part, attempts) = if status.registry_attempts > status.failed_attempts {
            ("the schema registry", status.registry_attempts)
        } else {
            ("a sink", status.failed_attempts)
        };
        self.failing_since = (attempts > 0).then(|| self.failing_since.unwrap_or(now));
        let is_lasting =
            attempts > self.max_retries && now - self.failing_since? >= SHORTEST_OUTAGE;
        is_lasting.then(|| {
            format!(
                "{part} failed {attempts} times in a row (delivery.max_retries is {})",
                self.max_retries
            )
        })
    }

    fn deadlock(&self, now: Instant, backlog: Backlog, status: Status) -> Option<String> {
        let first = status.first_stranded?;
        let only_stranded = backlog.unacknowledged <= status.stranded as u64;
        let is_hopeless = match self.all_delivered_at {
            // Later traffic hides what else is owed, but all of that is back within an ACK wait.
            Some(at) => {
                let is_overdue = now - at > self.limits.ack_wait * 2 && status.failed_attempts == 0;
                self.bound.is_some_and(|bound| first <= bound) && (only_stranded || is_overdue)
            }
            None => self
                .limits
                .max_unacknowledged
                .is_some_and(|limit| status.stranded >= limit),
        };
        is_hopeless.then(|| {
            format!("some can be neither stored nor dead-lettered, the first at sequence {first}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(bound: Option<u64>) -> DrainCheck {
        let limits = SourceLimits {
            ack_wait: Duration::from_secs(30),
            max_deliveries: None,
            max_unacknowledged: Some(3),
            max_message_bytes: 1024,
            needs_records: false,
        };
        DrainCheck::new(limits, 2, bound)
    }

    fn backlog(
        undelivered: u64,
        unacknowledged: u64,
        delivered_through: u64,
        acknowledged_through: u64,
    ) -> Backlog {
        Backlog {
            undelivered,
            unacknowledged,
            exhausted: 0,
            delivered_through,
            acknowledged_through,
        }
    }

    fn stranded(count: usize) -> Status {
        Status {
            stranded: count,
            first_stranded: Some(4),
            ..Status::default()
        }
    }

    #[test]
    fn it_ends_when_all_up_to_the_bound_is_acknowledged_whatever_came_later() {
        let (mut judge, now, idle) = (judge(Some(10)), Instant::now(), Status::default());
        assert_eq!(judge.verdict(now, backlog(5, 0, 5, 5), idle), None);
        assert_eq!(judge.verdict(now, backlog(7, 3, 12, 9), idle), None);
        assert_eq!(
            judge.verdict(now, backlog(7, 2, 12, 10), idle),
            Some(Ok(()))
        );
    }

    #[test]
    fn it_ends_although_the_last_sequence_never_comes_or_is_unknown() {
        for bound in [Some(10), None] {
            let (mut judge, now, idle) = (judge(bound), Instant::now(), Status::default());
            for _ in 0..2 {
                assert_eq!(judge.verdict(now, backlog(0, 1, 8, 7), idle), None);
            }
            assert_eq!(judge.verdict(now, backlog(4, 1, 11, 8), idle), Some(Ok(())));
        }
    }

    #[test]
    fn one_answer_of_zeros_does_not_end_it() {
        for bound in [Some(10), None] {
            let (mut judge, now, idle) = (judge(bound), Instant::now(), Status::default());
            assert_eq!(judge.verdict(now, backlog(0, 0, 0, 0), idle), None);
            assert_eq!(judge.verdict(now, backlog(5, 2, 5, 3), idle), None);
            assert_eq!(judge.verdict(now, backlog(0, 0, 10, 3), idle), None);
        }
    }

    #[test]
    fn a_stranded_message_fails_the_run_only_after_the_rest_is_done() {
        let (mut judge, now) = (judge(Some(10)), Instant::now());
        assert_eq!(judge.verdict(now, backlog(5, 1, 5, 3), stranded(1)), None);
        assert_eq!(judge.verdict(now, backlog(0, 2, 10, 3), stranded(1)), None);
        let verdict = judge.verdict(now, backlog(0, 1, 10, 3), stranded(1));
        let failure = verdict.unwrap().unwrap_err().to_string();
        assert!(failure.ends_with("the first at sequence 4"), "{failure}");
    }

    #[test]
    fn stranded_messages_that_fill_the_pending_limit_fail_the_run() {
        let verdict = judge(Some(10)).verdict(Instant::now(), backlog(4, 3, 6, 3), stranded(3));
        let failure = verdict.unwrap().unwrap_err().to_string();
        assert!(failure.starts_with("7 message(s) are left"), "{failure}");
    }

    #[test]
    fn a_wait_is_reported_once_nothing_has_moved_for_two_ack_waits() {
        let (mut judge, start) = (judge(Some(10)), Instant::now());
        for (seconds, unacknowledged, is_reported) in [
            (0, 2, false),
            (50, 1, false),
            (100, 1, false),
            (111, 1, true),
            (112, 1, false),
        ] {
            let now = start + Duration::from_secs(seconds);
            let answer = backlog(0, unacknowledged, 10, 3);
            let found = judge.has_waited_in_vain(now, answer, Status::default());
            assert_eq!(found, is_reported, "{seconds}");
        }
    }

    #[test]
    fn an_outage_fails_the_run_once_it_is_long_and_has_used_up_the_retries() {
        let (mut judge, start) = (judge(Some(10)), Instant::now());
        let mut verdict = |seconds, failed_attempts| {
            let status = Status {
                failed_attempts,
                ..Status::default()
            };
            let now = start + Duration::from_secs(seconds);
            judge.verdict(now, backlog(7, 3, 3, 0), status)
        };
        for (seconds, failed_attempts) in [(0, 9), (11, 0), (12, 9), (30, 2)] {
            assert_eq!(verdict(seconds, failed_attempts), None);
        }
        assert!(verdict(31, 3).unwrap().is_err());
    }
}
