//! Follows the paths of all rules at once, down through a payload.

use super::path::Step;
use super::{Child, MaskRule, Method};

/// A state is a position in `steps`: the step of some path that is to be matched next.
pub(super) struct Matcher {
    /// The steps of all paths in a row. A path's last step has its rule's method and position.
    steps: Vec<(Step, Option<(Method, usize)>)>,
    first_steps: Vec<usize>,
}

impl Matcher {
    pub fn new(rules: &[MaskRule]) -> Self {
        let (mut steps, mut first_steps) = (Vec::new(), Vec::new());
        for (position, rule) in rules.iter().enumerate() {
            first_steps.push(steps.len());
            let count = rule.path.steps.len();
            for (index, step) in rule.path.steps.iter().enumerate() {
                let end = (index + 1 == count).then_some((rule.with, position));
                steps.push((step.clone(), end));
            }
        }
        Self { steps, first_steps }
    }

    /// The states of the payload as a whole, with room for those of most values inside it. Only
    /// the rules at whose positions `is_wanted` holds take part.
    pub fn start(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut states = Vec::with_capacity(4 * self.steps.len());
        let wanted = (0..self.first_steps.len()).filter(|rule| is_wanted(*rule));
        states.extend(wanted.map(|rule| self.first_steps[rule]));
        states
    }

    /// Appends the states of `child` to those of its parent, which are `states[from..]`. Returns the
    /// position of the rule that masks the child, if any does.
    pub fn enter(&self, states: &mut Vec<usize>, from: usize, child: Child<'_>) -> Option<usize> {
        let end = states.len();
        let mut winner: Option<(Method, usize)> = None;
        for at in from..end {
            let state = states[at];
            let (step, rule) = &self.steps[state];
            let mut add = |state: usize| {
                if !states[end..].contains(&state) {
                    states.push(state);
                }
            };
            if step.descends_into(child) {
                add(state);
            }
            match rule {
                _ if !step.selects(child) => {}
                None => add(state + 1),
                Some(rule) => winner = Some(winner.map_or(*rule, |other| other.min(*rule))),
            }
        }
        winner.map(|(_, position)| position)
    }
}
