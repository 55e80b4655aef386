//! Puts a batch in the order of its records' priorities.

use std::collections::HashMap;

use nats_sink_model::config::setting::has_controls;
use nats_sink_model::record::{ErrorType, Record, Rejection};

use crate::delivery::lanes::{PriorityLanesConfig, UnknownPriorityAction, fold_case};
use crate::values::is_longer_than;

/// The lane of one record.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    pub lane: usize,
    /// Its priority was missing or unknown.
    pub is_defaulted: bool,
}

pub(super) struct Lanes {
    by_priority: HashMap<String, usize>,
    weights: Vec<usize>,
    default_lane: usize,
    unknown_priority_action: UnknownPriorityAction,
    max_priority_characters: usize,
}

impl Lanes {
    pub fn new(config: &PriorityLanesConfig) -> Self {
        let lanes = || config.lanes.iter();
        let mut by_priority = HashMap::new();
        for (index, lane) in lanes().enumerate() {
            for priority in lane.priorities.0.iter() {
                by_priority.insert(priority.0.clone(), index);
            }
        }
        let default_lane = lanes().position(|lane| lane.name == config.default_lane);
        Self {
            by_priority,
            weights: lanes().map(|lane| lane.weight.usize()).collect(),
            default_lane: default_lane.unwrap_or_default(),
            unknown_priority_action: config.unknown_priority_action,
            max_priority_characters: config.max_priority_value_length.usize(),
        }
    }

    pub fn place(&self, record: &Record) -> Result<Placement, Rejection> {
        let refuse = |fault: &str| {
            let reason = format!("priority_lanes refused the message: its priority {fault}");
            Err(Rejection::new(ErrorType::Validation, reason).at_stage("priority_lanes"))
        };
        let listed = match record.priority.as_deref().map(fold_case) {
            None => None,
            Some(priority) if has_controls(&priority) => return refuse("has a control character"),
            Some(priority) if is_longer_than(&priority, self.max_priority_characters) => {
                return refuse("is longer than max_priority_value_length");
            }
            Some(priority) => match self.by_priority.get(&priority) {
                None if self.unknown_priority_action == UnknownPriorityAction::Reject => {
                    return refuse("is in no lane");
                }
                lane => lane.copied(),
            },
        };
        Ok(Placement {
            lane: listed.unwrap_or(self.default_lane),
            is_defaulted: listed.is_none(),
        })
    }

    pub fn schedule(&self) -> Schedule<'_> {
        Schedule {
            weights: &self.weights,
            lengths: vec![0; self.weights.len()],
        }
    }
}

/// Weighted round-robin over one batch.
pub(super) struct Schedule<'a> {
    weights: &'a [usize],
    lengths: Vec<usize>,
}

impl Schedule<'_> {
    /// Adds a record to a lane. A stable sort by the results puts the batch in order.
    pub fn next_turn(&mut self, lane: usize) -> (usize, usize) {
        let round = self.lengths[lane] / self.weights[lane];
        self.lengths[lane] += 1;
        (round, lane)
    }

    pub fn active_lanes(&self) -> usize {
        self.lengths.iter().filter(|length| **length > 0).count()
    }
}
