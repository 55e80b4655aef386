//! The periodic look at everything in hand: progress signals, timeouts and slow writes.
//!
//! One sweep serves them all, so that a record needs no timer of its own in the common case.

use std::time::Duration;

use super::in_flight::HeldRecord;
use super::{Action, Engine, Notice, Settings};

const SLOW_WRITE: Duration = Duration::from_secs(15);
const HUNG_WRITE: Duration = Duration::from_secs(60);

impl Engine {
    pub(super) fn sweep_if_due(&mut self) {
        if self.next_sweep.take_if(|due| *due <= self.now).is_some() {
            self.keep_postponed_alive();
            self.renew_leases();
            self.review_targets();
        }
        if self.is_idle() {
            self.next_sweep = None;
        } else {
            let due = self.now + self.sweep_period();
            self.next_sweep = Some(self.next_sweep.map_or(due, |planned| planned.min(due)));
        }
    }

    fn sweep_period(&self) -> Duration {
        let in_progress = &self.settings.delivery.in_progress;
        let mut period = self.settings.source.ack_wait / 10;
        if in_progress.enabled {
            period = period.min(in_progress.interval_ms.millis() / 4);
        }
        if self.optional_bytes() > 0 {
            period = period.min(Duration::from_millis(100));
        }
        period.clamp(Duration::from_millis(5), Duration::from_secs(1))
    }

    fn renew_leases(&mut self) {
        let (now, period, settings) = (self.now, self.sweep_period(), &self.settings);
        let in_progress = &settings.delivery.in_progress;
        let (mut addresses, mut is_at_limit) = (Vec::new(), false);
        self.in_flight.review(|entry| {
            // Rather early than late: by the next sweep it would be overdue.
            let age_at_next_sweep = now - entry.lease.renewed_at + period;
            if signal_interval(settings, entry).is_some_and(|interval| age_at_next_sweep > interval)
            {
                entry.lease.renewed_at = now;
                entry.lease.signals_sent += 1;
                is_at_limit |= entry.lease.signals_sent == in_progress.max_heartbeats.u64();
                addresses.push(entry.address().to_owned());
            }
            now - entry.lease.renewed_at > settings.source.ack_wait / 2
        });
        self.tally.signal_limits_reached += u64::from(in_progress.enabled && is_at_limit);
        if !addresses.is_empty() {
            self.actions.push_back(Action::Extend(addresses));
        }
    }

    fn review_targets(&mut self) {
        for target in 0..self.targets.len() {
            let expired = self.targets[target].expire(self.now);
            if !expired.is_empty() {
                self.tally.optional_timeouts += 1;
                self.missed(target, expired.len(), "its timeout_ms ran out".into());
                expired
                    .into_iter()
                    .for_each(|id| self.optional_copy_ended(id));
            }
            if let Some(running) = self.targets[target].newly_slow(self.now, SLOW_WRITE) {
                self.report(Notice::SlowWrite { target, running });
                if running >= HUNG_WRITE {
                    self.stop_holding(target);
                }
            }
        }
    }

    /// Lets the ACK waits of a hung sink's records run out, so that another worker gets them.
    fn stop_holding(&mut self, target: usize) {
        for id in self.targets[target].records() {
            if let Some(entry) = self.in_flight.get(id) {
                entry.lease.held_back = false;
            }
        }
    }
}

/// Records that the engine chooses to hold, or cannot afford to lose, are always kept alive. The
/// others only if the config asks, since a redelivery lets another worker take over from a stuck one.
fn signal_interval(settings: &Settings, entry: &HeldRecord) -> Option<Duration> {
    let in_progress = &settings.delivery.in_progress;
    let is_kept = entry.lease.held_back || settings.is_short_of_deliveries(entry.deliveries);
    let is_asked =
        in_progress.enabled && entry.lease.signals_sent < in_progress.max_heartbeats.u64();
    let kept = is_kept.then_some(settings.source.ack_wait / 3);
    kept.into_iter()
        .chain(is_asked.then(|| in_progress.interval_ms.millis()))
        .min()
}
