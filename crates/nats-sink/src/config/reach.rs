//! Which sinks a subject may be routed to, whatever else its message holds.

use nats_sink_model::record::SubjectPattern;
use nats_sink_pipeline::stages::routing::{Criteria, MatchMode, NoMatch, RoutingConfig, Target};

/// False only if no message on these subjects can be routed to the sink.
pub(super) fn may_reach(routing: &RoutingConfig, subjects: &SubjectPattern, sink: &str) -> bool {
    let names_it = |targets: &[Target]| targets.iter().any(|target| &*target.sink == sink);
    let mut are_all_routed = false;
    for route in routing.routes.iter() {
        let matched = route.r#match.subject.as_ref();
        if names_it(&route.targets) && matched.is_none_or(|it| it.overlaps(subjects)) {
            return true;
        }
        are_all_routed |= takes_all(&route.r#match, subjects);
        if are_all_routed && routing.mode == MatchMode::First {
            return false;
        }
    }
    let is_default = routing.no_match == NoMatch::DefaultRoute;
    !are_all_routed && is_default && names_it(&routing.default_targets)
}

fn takes_all(criteria: &Criteria, subjects: &SubjectPattern) -> bool {
    !criteria.looks_beyond_subject() && criteria.subject.iter().all(|it| it.covers(subjects))
}
