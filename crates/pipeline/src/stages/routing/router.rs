//! Turns a record into the copies to make of it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_transform::jq::Input;
use parking_lot::Mutex;

use super::{Criteria, MatchMode, Name, NoMatch, RouteConfig, RoutingConfig, Target};
use crate::ports::{Fanout, Leg, Route, Verdict};

/// Publishers choose which routes match together, so what we remember of that is bounded.
const MOST_UNIONS_KEPT: usize = 1024;

/// One bit for each route; a config holds at most 128.
type RouteSet = u128;

#[derive(Debug)]
struct Rule {
    name: Name,
    criteria: Criteria,
    legs: Route,
    /// Only for a route that drops, which has no legs.
    drops: Option<Reason>,
}

#[derive(Debug)]
pub struct Router {
    routes: Vec<Rule>,
    mode: MatchMode,
    unmatched: Verdict,
    unions: Mutex<HashMap<RouteSet, Route>>,
    is_fanout: bool,
    matches: AtomicU64,
}

impl Router {
    /// Every record goes to target 0, which is required.
    pub fn single() -> Self {
        Self {
            routes: Vec::new(),
            mode: MatchMode::First,
            unmatched: Verdict::Deliver([Leg::required(0)].into()),
            unions: Mutex::default(),
            is_fanout: false,
            matches: AtomicU64::new(0),
        }
    }

    /// A leg's target is the position of its sink in `targets`. The config must have been through
    /// [`RoutingConfig::bind`]; before that, a target whose waits are unknown counts as required.
    pub fn new(config: &RoutingConfig, targets: &[&str]) -> Result<Self, Reason> {
        let leg = |target: &Target| {
            let position = targets.iter().position(|name| *name == &*target.sink);
            let missing = || Reason::new(format!("no sink is named {}", target.sink));
            Ok(Leg {
                target: position.ok_or_else(missing)?,
                optional: target.optional_wait(),
            })
        };
        let legs = |targets: &[Target]| targets.iter().map(leg).collect::<Result<Route, Reason>>();
        let rule = |route: &RouteConfig| -> Result<Rule, Reason> {
            let dropped = || Reason::new(format_args!("the route {} drops it", route.name));
            Ok(Rule {
                name: route.name.clone(),
                criteria: route.r#match.clone(),
                legs: legs(&route.targets)?,
                drops: route.drop.then(dropped),
            })
        };
        let routes = config.routes.iter().map(rule).collect::<Result<_, _>>()?;
        let unmatched = match config.no_match {
            NoMatch::DefaultRoute => Verdict::Deliver(legs(&config.default_targets)?),
            NoMatch::Ignore => Verdict::Ignore,
            NoMatch::Reject => {
                let reason = "the message matches no route, and routing.no_match is reject";
                Verdict::Reject(
                    Rejection::new(ErrorType::PermanentSink, reason).at_stage("routing"),
                )
            }
        };
        Ok(Self {
            routes,
            mode: config.mode,
            unmatched,
            unions: Mutex::default(),
            is_fanout: true,
            matches: AtomicU64::new(0),
        })
    }

    pub fn is_fanout(&self) -> bool {
        self.is_fanout
    }

    /// True if some route matches on an expression.
    pub fn reads_payloads(&self) -> bool {
        self.routes.iter().any(|it| it.criteria.filter.is_some())
    }

    /// `is_delete` says that the body is empty, and means a delete.
    pub fn route(&self, input: Input<'_>, is_delete: bool) -> Verdict {
        let mut matched: RouteSet = 0;
        for (index, rule) in self.routes.iter().enumerate() {
            if !rule.criteria.matches(input.record) {
                continue;
            }
            let filter = rule.criteria.filter.as_ref();
            match (filter.map_or(Ok(true), |it| it.holds(input)), &rule.drops) {
                (Ok(false), _) => {}
                (Ok(true), Some(_)) if matched != 0 => break,
                (Ok(true), Some(reason)) => {
                    self.matches.fetch_add(1, Relaxed);
                    return Verdict::Filter(reason.clone());
                }
                (Ok(true), None) => {
                    matched |= 1 << index;
                    if self.mode == MatchMode::First {
                        break;
                    }
                }
                // Nothing says which way its row went, so a delete goes every way that it might have.
                (Err(_), drops) if is_delete => matched |= RouteSet::from(drops.is_none()) << index,
                (Err(failure), _) => {
                    let reason = format!("the filter of the route {} failed: {failure}", rule.name);
                    let rejection = Rejection::new(ErrorType::Validation, reason);
                    return Verdict::Reject(rejection.at_stage("routing"));
                }
            }
        }
        if matched == 0 {
            return self.unmatched.clone();
        }
        self.matches.fetch_add(matched.count_ones().into(), Relaxed);
        Verdict::Deliver(match matched.count_ones() {
            1 => self.routes[matched.trailing_zeros() as usize].legs.clone(),
            _ => self.union(matched),
        })
    }

    /// One leg for each target of these routes. A copy that any of them requires is required.
    fn union(&self, set: RouteSet) -> Route {
        let mut unions = self.unions.lock();
        if let Some(known) = unions.get(&set) {
            return known.clone();
        }
        let routes = self.routes.iter().enumerate();
        let chosen = routes.filter(|(index, _)| set >> index & 1 == 1);
        let mut legs: Vec<Leg> = Vec::new();
        for leg in chosen.flat_map(|(_, rule)| rule.legs.iter()) {
            match legs.iter_mut().find(|kept| kept.target == leg.target) {
                Some(kept) if leg.optional.is_none() => kept.optional = None,
                Some(_) => {}
                None => legs.push(*leg),
            }
        }
        let route = Route::from(legs);
        if unions.len() < MOST_UNIONS_KEPT {
            unions.insert(set, route.clone());
        }
        route
    }
}

impl Fanout for Router {
    fn requires(&self, target: usize) -> bool {
        let by_default = match &self.unmatched {
            Verdict::Deliver(route) => &route[..],
            _ => &[],
        };
        let legs = self.routes.iter().flat_map(|rule| rule.legs.iter());
        legs.chain(by_default)
            .any(|leg| leg.target == target && leg.optional.is_none())
    }

    fn take_matches(&self) -> u64 {
        self.matches.swap(0, Relaxed)
    }
}
