//! The engine's notices in plain words, with repeats held to a bounded rate.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nats_sink_model::record::Reason;
use tracing::{error, info, warn};

use super::NamedSink;
use crate::engine::Notice;
use crate::ports::DeadLetters;

const QUIET_FOR: Duration = Duration::from_secs(10);

pub(super) struct NoticeLog<'a> {
    targets: &'a [NamedSink],
    dead_letters: Option<&'a dyn DeadLetters>,
    /// When a kind of line was last written about a target.
    last_said: HashMap<(&'static str, usize), Instant>,
}

impl<'a> NoticeLog<'a> {
    pub fn new(targets: &'a [NamedSink], dead_letters: Option<&'a dyn DeadLetters>) -> Self {
        Self {
            targets,
            dead_letters,
            last_said: HashMap::new(),
        }
    }

    pub fn answer_failed(&mut self, kind: &'static str, cause: &Reason) {
        if self.is_due(kind, 0) {
            warn!(
                "{kind} may not have reached the server, so some messages may be delivered again: {cause}"
            );
        }
    }

    pub fn record(&mut self, notice: Notice) {
        let repeating = match &notice {
            Notice::DeadLetterFailed { again: true, .. } => Some(("dead letter failed", 0)),
            Notice::Refused { again: true, .. } => Some(("refused", 0)),
            Notice::PendingLimit { stranded, limit } => {
                Some(("pending limit", usize::from(stranded >= limit)))
            }
            Notice::RegistryDown(_) => Some(("registry down", 0)),
            Notice::Paused => Some(("paused", 0)),
            Notice::Resumed => Some(("resumed", 0)),
            Notice::GatherCutShort { target, .. } => Some(("cut short", *target)),
            Notice::TargetDown { target, .. } => Some(("down", *target)),
            Notice::TargetUp { target } => Some(("up", *target)),
            Notice::TargetExcused { target } => Some(("excused", *target)),
            Notice::Retrying { target, .. } => Some(("retrying", *target)),
            Notice::CopiesMissed { target, .. } => Some(("missed", *target)),
            _ => None,
        };
        if repeating.is_none_or(|(kind, target)| self.is_due(kind, target)) {
            self.write(notice);
        }
    }

    fn is_due(&mut self, kind: &'static str, target: usize) -> bool {
        let is_due = self
            .last_said
            .get(&(kind, target))
            .is_none_or(|at| at.elapsed() >= QUIET_FOR);
        if is_due {
            self.last_said.insert((kind, target), Instant::now());
        }
        is_due
    }

    fn write(&self, notice: Notice) {
        let name = |target: usize| &self.targets[target].name;
        match notice {
            Notice::DeadLettered {
                sequence,
                rejection,
            } => warn!(
                sequence,
                "sequence {sequence} {}: {rejection}",
                self.dead_letters.map_or("was rejected", DeadLetters::fate)
            ),
            Notice::DeadLetterFailed {
                sequence,
                rejection,
                cause,
                ..
            } => error!(
                sequence,
                "sequence {sequence} stays unacknowledged: it was rejected ({rejection}) and cannot be dead-lettered: {cause}"
            ),
            Notice::Refused {
                sequence, reason, ..
            } => error!(
                sequence,
                "sequence {sequence} stays unacknowledged: {reason}"
            ),
            Notice::Abandoned { sequence } => error!(
                name: "loss",
                sequence = sequence,
                "sequence {sequence} is not stored and has used its last delivery (max_deliver); this consumer will not get it again"
            ),
            Notice::PendingLimit { stranded, limit } => say_pending_limit(stranded, limit),
            Notice::Paused => error!(
                "paused: dead letters have reached dead_letter.max_rate, and nothing is fetched until the next may be sent; remove their cause, or raise the limit"
            ),
            Notice::Resumed => info!("resumed: dead letters are within dead_letter.max_rate again"),
            Notice::GatherCutShort { target, records } => info!(
                "sink {}: committing {records} records early, because the consumer's max_ack_pending or delivery.max_in_flight_bytes allows no more",
                name(target)
            ),
            Notice::TargetDown {
                target,
                cause,
                attempts,
                pause,
            } => error!(
                "sink {} cannot store (attempt {attempts}, next in {:.1} s); its messages wait: {cause}",
                name(target),
                pause.as_secs_f64()
            ),
            Notice::RegistryDown(cause) => error!("messages wait, because {cause}"),
            Notice::RegistryUp => info!("the schema registry answers again"),
            Notice::TargetUp { target } => info!("sink {} is storing again", name(target)),
            Notice::TargetExcused { target } => {
                info!(
                    "messages no longer wait for sink {}, because another of their route stores them",
                    name(target)
                );
            }
            Notice::Retrying {
                target,
                records,
                cause,
            } => warn!(
                "sink {} did not store {records} message(s), which will be retried: {cause}",
                name(target)
            ),
            Notice::SlowWrite { target, running } => warn!(
                "sink {} has not answered a write for {} s",
                name(target),
                running.as_secs()
            ),
            Notice::CopiesMissed {
                target,
                copies,
                cause,
            } => warn!(
                "optional sink {} missed {copies} message(s): {cause}",
                name(target)
            ),
        }
    }
}

fn say_pending_limit(stranded: usize, limit: usize) {
    let effect = if stranded < limit {
        "when it is full, delivery stops"
    } else {
        "it is full, so delivery has stopped"
    };
    error!(
        "{stranded} messages that can be neither stored nor dead-lettered count against the consumer's pending limit (max_ack_pending) of {limit}: {effect}; make dead_letter work, or remove the cause"
    );
}
