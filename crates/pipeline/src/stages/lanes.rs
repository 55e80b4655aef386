//! Puts a batch in the order of its records' priorities.

use std::collections::{HashMap, HashSet};

use nats_sink_model::config::{EMPTY_LIST, Int, List, Reader, Setting, trim};
use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::{choice, section, text};

use super::values::{Distinct, check_each, has_controls, is_longer_than, plain, spell};

section! {
    /// Reorders each batch by priority. It changes neither what is fetched nor when it is ACKed.
    pub struct PriorityLanesConfig {
        /// When off, a batch is written in the order in which it was fetched.
        enabled: bool = false,
        /// The lane for messages with no priority. It must be one of `lanes`.
        default_lane: LaneName = "default",
        /// What becomes of a message whose priority no lane lists.
        unknown_priority_action: UnknownPriorityAction = "default_lane",
        /// A message whose priority has more characters is refused.
        max_priority_value_length: Int<1, 256> = 64,
        /// The lanes, in the order in which they take turns.
        lanes: List<Lane, 1, { usize::MAX }> = Json::array([Json::object([("name", "default".into())])]),
    }
    check = PriorityLanesConfig::check
}

section! {
    /// A group of priorities.
    pub struct Lane {
        /// A letter, then letters, digits, `_` and `-`; at most 64 characters.
        name: LaneName,
        /// The priorities that go here, whatever their case. Each may be in one lane only.
        priorities: Priorities = EMPTY_LIST,
        /// How many messages the lane gives in one turn.
        weight: Int<1, 100> = 1,
    }
}

choice! {
    pub enum UnknownPriorityAction { DefaultLane = "default_lane", Reject = "reject" }
}

text! {
    pub struct LaneName = |text| {
        let name = fold_case(trim(text));
        let is_sound = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.len() <= 64
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
        let rule = "must be a letter, then letters, digits, `_` and `-`, and at most 64 characters";
        is_sound.then_some(name).ok_or_else(|| rule.into())
    }
}

/// A number or a boolean is spelt as text inside the list, but cannot stand for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Priorities(Distinct<Priority>);

impl Setting for Priorities {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match value {
            Json::Number(_) | Json::Bool(_) => reader.wrong_type("text or a list", value),
            _ => Distinct::read(value, reader).map(Self),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        Distinct::<Priority>::schema()
    }
}

/// With its case folded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Priority(String);

impl Setting for Priority {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        match plain(&spell(value, reader)?, usize::MAX) {
            Ok(text) => Some(Self(fold_case(&text))),
            Err(rule) => reader.refuse(rule),
        }
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        String::schema()
    }
}

/// Goes through upper case, so that `ß` and `ss` are one.
fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let upper = text.chars().flat_map(char::to_uppercase);
    upper.flat_map(char::to_lowercase).collect()
}

impl PriorityLanesConfig {
    fn check(&mut self, reader: &mut Reader) {
        let longest = self.max_priority_value_length.usize();
        let (mut names, mut owners) = (HashSet::new(), HashMap::new());
        check_each(reader, "lanes", &*self.lanes, |lane, reader| {
            let is_new = names.insert(&lane.name);
            reader.require(is_new, "name", "is the name of an earlier lane");
            for Priority(priority) in lane.priorities.0.iter() {
                let fits = !is_longer_than(priority, longest);
                let rule = "has a priority longer than max_priority_value_length";
                reader.require(fits, "priorities", rule);
                if let Some(owner) = owners.insert(priority, &lane.name) {
                    reader.fault(
                        "priorities",
                        format!("shares a priority with the lane {owner}"),
                    );
                }
            }
        });
        let is_known = names.contains(&self.default_lane);
        reader.require(is_known, "default_lane", "must be the name of one of lanes");
    }
}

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
        let by_priority = lanes().enumerate().flat_map(|(index, lane)| {
            (lane.priorities.0.iter()).map(move |priority| (priority.0.clone(), index))
        });
        let default_lane = lanes().position(|lane| lane.name == config.default_lane);
        Self {
            by_priority: by_priority.collect(),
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
