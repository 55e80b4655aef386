//! The `delivery.priority_lanes` section of the config.

use std::collections::{HashMap, HashSet};

use nats_sink_model::config::setting::{First, Letters, Shape};
use nats_sink_model::config::{EMPTY_LIST, Int, List, Reader, Setting, trim};
use nats_sink_model::json::Json;
use nats_sink_model::{choice, section, text};

use crate::values::{Distinct, is_longer_than, plain, spell};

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
        let rule = "must be a letter, then letters, digits, `_` and `-`, and at most 64 characters";
        let shape = Shape::new(First::Letter, "_-", 64).with(Letters::Lower);
        shape.check_or(&fold_case(trim(text)), rule)
    }
}

/// A number or a boolean is spelt as text inside the list, but cannot stand for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Priorities(pub Distinct<Priority>);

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
pub struct Priority(pub String);

impl Setting for Priority {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let text = plain(&spell(value, reader)?, usize::MAX);
        reader.accept(text).map(|text| Self(fold_case(&text)))
    }

    fn effective(&self) -> Json {
        self.0.effective()
    }

    fn schema() -> Json {
        String::schema()
    }
}

/// Goes through upper case, so that `ß` and `ss` are one.
pub fn fold_case(text: &str) -> String {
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
        reader.check_each("lanes", &*self.lanes, |lane, reader| {
            let is_new = names.insert(&lane.name);
            reader.require(is_new, "name", "is the name of an earlier lane");
            for Priority(priority) in lane.priorities.0.iter() {
                let fits = !is_longer_than(priority, longest);
                let rule = "has a priority longer than max_priority_value_length";
                reader.require(fits, "priorities", rule);
                if let Some(owner) = owners.insert(priority, &lane.name) {
                    let problem = format!("shares a priority with the lane {owner}");
                    reader.fault("priorities", problem);
                }
            }
        });
        let is_known = names.contains(&self.default_lane);
        reader.require(is_known, "default_lane", "must be the name of one of lanes");
    }
}
