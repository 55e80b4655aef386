//! From a write's result back to its records, and to the health of its sink.

use std::time::Duration;

use nats_sink_model::record::{Reason, Rejection};
use nats_sink_model::sink::{Outcome, WriteError};

use super::blame::Judgement;
use super::targets::{Need, Outage, PendingCopy, count_required};
use super::{Engine, Notice, WriteId, retry};

/// So many records failing in a row show that the sink is down.
const RETRIES_IN_AN_OUTAGE: usize = 3;
/// Bad records come in runs, so it takes more refusals.
const REFUSALS_IN_AN_OUTAGE: usize = 16;
/// Both numbers double with each step of the back-off, which gets past a longer run.
const MOST_DOUBLINGS: u64 = 4;
/// However quickly its retries are used up, a record that has failed for less is not stranded.
const SHORTEST_STRANDING: Duration = Duration::from_secs(10);

/// What has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    SomeRecords,
    /// So many in a row that the failure is taken to be shared.
    AllRecords,
    /// The sink said that it is down.
    Sink,
}

/// The records of one write, sorted by what becomes of them.
#[derive(Default)]
struct Sorted {
    answers: Vec<(PendingCopy, Outcome)>,
    /// Refused alone, and to be tried again at once.
    again: Vec<PendingCopy>,
    /// Refused alone by a table that has stored nothing yet.
    unproven: Vec<(PendingCopy, Reason)>,
    untried: Vec<PendingCopy>,
    is_working: bool,
    last_cause: Option<Reason>,
    has_retry: bool,
}

impl Engine {
    pub(super) fn on_written(
        &mut self,
        write: WriteId,
        result: Result<Vec<Outcome>, WriteError>,
        tables: &[usize],
    ) {
        let target = write.target;
        let copies = self.targets[target].finish(write);
        let outcomes = match result {
            Ok(outcomes) => outcomes,
            Err(WriteError::BadRecordWithin(rejection) | WriteError::SuspectWithin(rejection))
                if copies.iter().any(|copy| copy.record.is_none()) =>
            {
                return self.return_dropped(target, copies, rejection.reason);
            }
            Err(WriteError::BadRecordWithin(_) | WriteError::SuspectWithin(_))
                if copies.len() > 1 =>
            {
                return self.targets[target].split(copies);
            }
            Err(WriteError::BadRecordWithin(rejection)) => vec![Outcome::Rejected(rejection)],
            Err(WriteError::SuspectWithin(rejection)) => vec![Outcome::Suspect(rejection)],
            Err(WriteError::Unavailable(cause)) => {
                return self.on_unavailable(target, copies, tables, cause);
            }
            Err(WriteError::Misconfigured(cause)) => {
                return self.failed_wholly(target, copies, &cause, Scope::Sink);
            }
        };
        let (given, owed) = (outcomes.len(), copies.len());
        if given != owed || outcomes.iter().all(|outcome| *outcome == Outcome::Untried) {
            let cause = format!("it gave {given} outcomes for {owed} records, or tried none");
            return self.failed_wholly(target, copies, &cause.into(), Scope::Sink);
        }
        let mut sorted = Sorted::default();
        sorted.answers.reserve_exact(owed);
        for ((copy, outcome), table) in copies.into_iter().zip(outcomes).zip(tables) {
            self.sort(target, copy, outcome, *table, &mut sorted);
        }
        self.answered(target, sorted);
    }

    /// A batch can be halved only where its records are in hand. The others come back whole.
    fn return_dropped(&mut self, target: usize, copies: Vec<PendingCopy>, cause: Reason) {
        let (kept, dropped): (Vec<_>, Vec<_>) =
            copies.into_iter().partition(|copy| copy.record.is_some());
        self.targets[target].put_first(kept);
        self.report(Notice::Retrying {
            target,
            records: dropped.len(),
            cause: cause.clone(),
        });
        let retry = |copy| (copy, Outcome::Retry(cause.clone()));
        self.apply(target, dropped.into_iter().map(retry));
    }

    /// One record can look like an outage, as when its row is locked or its trigger times out. So
    /// a batch that keeps failing sends one record ahead, and is halved once others get through.
    fn on_unavailable(
        &mut self,
        target: usize,
        mut copies: Vec<PendingCopy>,
        tables: &[usize],
        cause: Reason,
    ) {
        let (now, queue) = (self.now, &mut self.targets[target]);
        if self.stopping || queue.gathers() || count_required(&copies) == 0 {
            return self.failed_wholly(target, copies, &cause, Scope::Sink);
        }
        let is_passed = |it: &PendingCopy| queue.blame.failing_alone_for(it.key, now).is_some();
        if copies.iter().any(is_passed) && queue.blame.streak() < RETRIES_IN_AN_OUTAGE {
            if copies.len() > 1 {
                return queue.split(copies);
            }
            if queue.has_waiting() {
                queue.blame.extend_streak();
            }
            let retry = |copy| (copy, Outcome::Retry(cause.clone()));
            let answers = Vec::from_iter(copies.into_iter().map(retry));
            if let Some(outage) = &mut queue.outage {
                outage.is_total = false;
            }
            self.note_waiting(target, &answers, cause, true);
            return self.apply(target, answers.into_iter());
        }
        for (copy, table) in copies.iter().zip(tables) {
            queue.blame.forget(copy.key);
            queue.blame.failed(copy.key, *table, now);
        }
        queue.blame.end_streak();
        let attempts = queue.failed_attempts() as usize;
        let is_due = attempts >= RETRIES_IN_AN_OUTAGE && copies.len() > 1;
        let ahead = is_due.then(|| copies.remove(attempts % copies.len()));
        self.failed_wholly(target, copies, &cause, Scope::Sink);
        self.targets[target].put_first(Vec::from_iter(ahead));
    }

    fn sort(
        &mut self,
        target: usize,
        copy: PendingCopy,
        outcome: Outcome,
        table: usize,
        sorted: &mut Sorted,
    ) {
        // Without its record it can be neither tried again here nor dead-lettered.
        let outcome = match failure(&outcome) {
            Some(cause) if copy.record.is_none() => Outcome::Retry(cause),
            _ => outcome,
        };
        let blame = &mut self.targets[target].blame;
        match &outcome {
            Outcome::Untried => return sorted.untried.push(copy),
            Outcome::Suspect(rejection) => {
                return self.weigh(target, copy, rejection, table, sorted);
            }
            Outcome::Retry(cause) => {
                blame.failed(copy.key, table, self.now);
                (sorted.last_cause, sorted.has_retry) = (Some(cause.clone()), true);
                return sorted.answers.push((copy, outcome));
            }
            Outcome::Stored => blame.stored(copy.key, table),
            Outcome::Duplicate | Outcome::NoRow | Outcome::Rejected(_) => {
                blame.forget(copy.key);
            }
        }
        blame.end_streak();
        sorted.is_working = true;
        sorted.answers.push((copy, outcome));
    }

    fn weigh(
        &mut self,
        target: usize,
        copy: PendingCopy,
        refusal: &Rejection,
        table: usize,
        sorted: &mut Sorted,
    ) {
        let target = &mut self.targets[target];
        target.blame.failed(copy.key, table, self.now);
        let is_evidence = copy.need == Need::Required
            && !self.stopping
            && (sorted.is_working || target.slowing_outage().is_none());
        let cause = refusal.reason.clone();
        sorted.last_cause = Some(cause.clone());
        match is_evidence.then(|| target.blame.judge(copy.key, table)) {
            Some(Judgement::TryAgain) => sorted.again.push(copy),
            Some(Judgement::TryAnother) => sorted.unproven.push((copy, cause)),
            Some(Judgement::Reject) => {
                let reason = format!("{cause}; it failed again and again while others were stored");
                let rejection = Rejection::new(refusal.error_type, reason);
                sorted.answers.push((copy, Outcome::Rejected(rejection)));
            }
            Some(Judgement::Wait) | None => sorted.answers.push((copy, Outcome::Retry(cause))),
        }
    }

    fn answered(&mut self, target: usize, mut sorted: Sorted) {
        if sorted.is_working && self.targets[target].outage.take().is_some() {
            self.report(Notice::TargetUp { target });
        }
        let ahead = self.pick_from_the_end(target, &mut sorted);
        let is_shared = ahead.is_none() && self.is_failure_shared(target, &sorted);
        let queue = &mut self.targets[target];
        if let Some(outage) = &mut queue.outage {
            outage.is_total = false;
        }
        queue.put_first(sorted.untried);
        queue.put_first(Vec::from_iter(ahead));
        for copy in sorted.again.into_iter().rev() {
            queue.put_first(vec![copy]);
        }
        for (copy, cause) in sorted.unproven {
            let left = queue.put_behind_a_new_record(copy).err();
            sorted
                .answers
                .extend(left.map(|copy| (copy, Outcome::Retry(cause))));
        }
        match sorted.last_cause {
            Some(cause) if is_shared => {
                queue.blame.end_streak();
                queue.blame.drop_strikes();
                if sorted.answers.iter().any(is_required_retry) {
                    self.note_outage(target, cause.clone(), Scope::AllRecords);
                }
                self.apply(target, sorted.answers.into_iter());
                return self.failed_wholly(target, Vec::new(), &cause, Scope::AllRecords);
            }
            Some(cause) => {
                let goes_on = sorted.is_working || (!sorted.has_retry && queue.has_waiting());
                self.note_waiting(target, &sorted.answers, cause, goes_on);
            }
            None => {}
        }
        self.apply(target, sorted.answers.into_iter());
    }

    /// Records that fail come in runs, so the last try before an outage is made far from them.
    fn pick_from_the_end(&mut self, target: usize, sorted: &mut Sorted) -> Option<PendingCopy> {
        let blame = &mut self.targets[target].blame;
        let is_due =
            sorted.has_retry && !self.stopping && blame.streak() + 1 >= RETRIES_IN_AN_OUTAGE;
        if !is_due || blame.has_looked_ahead {
            return None;
        }
        let last = sorted
            .untried
            .iter()
            .rposition(|it| !blame.has_failed(it.key))?;
        blame.has_looked_ahead = true;
        Some(sorted.untried.remove(last))
    }

    /// True if enough records have failed in a row to show that the others would fail too.
    fn is_failure_shared(&self, target: usize, sorted: &Sorted) -> bool {
        let target = &self.targets[target];
        let steps = target.slowing_outage().map_or(0, |outage| outage.attempts);
        let at_first = if sorted.has_retry {
            RETRIES_IN_AN_OUTAGE
        } else {
            REFUSALS_IN_AN_OUTAGE
        };
        let enough = at_first << steps.min(MOST_DOUBLINGS);
        // A stop cannot wait for several requests to time out.
        let is_too_late = self.stopping && sorted.has_retry;
        !sorted.is_working && (is_too_late || target.blame.streak() >= enough)
    }

    /// A record that fails while others are stored says nothing of the sink's health.
    fn note_waiting(
        &mut self,
        target: usize,
        answers: &[(PendingCopy, Outcome)],
        cause: Reason,
        goes_on: bool,
    ) {
        let (mut records, mut may_be_down) = (0, false);
        for (copy, _) in answers.iter().filter(|answer| is_required_retry(answer)) {
            records += 1;
            let blame = &self.targets[target].blame;
            let Some(failing_for) = blame.failing_alone_for(copy.key, self.now) else {
                may_be_down = !goes_on;
                continue;
            };
            if blame.is_near_rejection(copy.key) {
                continue;
            }
            let attempts = self
                .in_flight
                .get(copy.id)
                .map_or(0, |entry| entry.attempts());
            let is_spent = attempts > self.settings.delivery.max_retries.u64();
            if is_spent && failing_for >= SHORTEST_STRANDING {
                self.strand(copy.key.0);
            }
        }
        if may_be_down {
            self.note_outage(target, cause, Scope::SomeRecords);
        } else if records > 0 {
            self.report(Notice::Retrying {
                target,
                records,
                cause,
            });
        }
    }

    /// What waits behind the write goes back with it, instead of ageing or meeting the same fate.
    fn failed_wholly(
        &mut self,
        target: usize,
        mut copies: Vec<PendingCopy>,
        cause: &Reason,
        scope: Scope,
    ) {
        copies.extend(self.targets[target].take_waiting());
        if count_required(&copies) > 0 {
            self.note_outage(target, cause.clone(), scope);
        }
        let retry = |copy| (copy, Outcome::Retry(cause.clone()));
        self.apply(target, copies.into_iter().map(retry));
    }

    fn note_outage(&mut self, target: usize, cause: Reason, scope: Scope) {
        let outage = self.targets[target].outage.get_or_insert(Outage {
            attempts: 0,
            next_attempt_at: self.now,
            probe_at: None,
            is_total: false,
        });
        // Writes that were under way when it went down do not make the back-off longer.
        let is_new_attempt = outage.next_attempt_at <= self.now;
        let attempts = outage.attempts + 1;
        let pause = retry::pause(&self.settings.delivery, attempts, self.jitter_draw);
        if is_new_attempt {
            (outage.attempts, outage.next_attempt_at) = (attempts, self.now + pause);
        }
        if scope != Scope::SomeRecords {
            outage.probe_at = Some(outage.next_attempt_at);
        }
        outage.is_total = scope == Scope::Sink;
        if is_new_attempt {
            self.report(Notice::TargetDown {
                target,
                cause,
                attempts,
                pause,
            });
        }
    }

    fn apply(&mut self, target: usize, answers: impl Iterator<Item = (PendingCopy, Outcome)>) {
        let (mut missed, mut last_cause) = (0, None);
        let (mut required, mut failures, mut optional) = (0, 0, 0);
        for (copy, outcome) in answers {
            self.targets[target].let_go(&copy);
            match copy.need {
                Need::Required => {
                    required += 1;
                    failures += usize::from(failure(&outcome).is_some());
                    if let Some(entry) = self.in_flight.get(copy.id) {
                        entry.required_target_answered(target, outcome);
                    }
                    self.conclude(copy.id);
                }
                Need::Optional { .. } => {
                    optional += 1;
                    if let Some(cause) = failure(&outcome) {
                        (missed, last_cause) = (missed + 1, Some(cause));
                        if matches!(outcome, Outcome::Rejected(_)) {
                            self.drop_alternative(copy.id, target);
                        }
                    } else {
                        self.optional_copy_stored(copy.id, target, outcome);
                    }
                    self.optional_copy_ended(copy.id);
                }
                Need::GivenUp => {}
            }
        }
        self.tally.required_writes.count(required, failures);
        self.tally.optional_writes.count(optional, missed);
        if let Some(cause) = last_cause {
            self.missed(target, missed, cause);
        }
    }

    pub(super) fn missed(&mut self, target: usize, copies: usize, cause: Reason) {
        self.tally.copies_missed += copies as u64;
        self.report(Notice::CopiesMissed {
            target,
            copies,
            cause,
        });
    }
}

fn is_required_retry((copy, outcome): &(PendingCopy, Outcome)) -> bool {
    copy.need == Need::Required && matches!(outcome, Outcome::Retry(_))
}

fn failure(outcome: &Outcome) -> Option<Reason> {
    match outcome {
        Outcome::Stored | Outcome::Duplicate | Outcome::NoRow => None,
        Outcome::Rejected(rejection) | Outcome::Suspect(rejection) => {
            Some(rejection.reason.clone())
        }
        Outcome::Retry(cause) => Some(cause.clone()),
        Outcome::Untried => Some("it was not tried".into()),
    }
}
