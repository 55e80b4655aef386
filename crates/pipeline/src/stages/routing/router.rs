//! Turns a record into the copies to make of it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use parking_lot::Mutex;

use super::{Criteria, MatchMode, NoMatch, RoutingConfig, Target};
use crate::ports::{Fanout, Leg, Route, Verdict};

/// Publishers choose which routes match together, so what we remember of that is bounded.
const MOST_UNIONS_KEPT: usize = 1024;

/// One bit for each route; a config holds at most 128.
type RouteSet = u128;

#[derive(Debug)]
pub struct Router {
    routes: Vec<(Criteria, Route)>,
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
        let routes = config
            .routes
            .iter()
            .map(|route| Ok((route.r#match.clone(), legs(&route.targets)?)))
            .collect::<Result<_, Reason>>()?;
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

    pub fn route(&self, record: &Record) -> Verdict {
        let routes = self.routes.iter().enumerate();
        let mut matches = routes.filter(|(_, (criteria, _))| criteria.matches(record));
        let Some((first, (_, route))) = matches.next() else {
            return self.unmatched.clone();
        };
        let others: RouteSet = match self.mode {
            MatchMode::First => 0,
            MatchMode::All => matches.map(|(index, _)| 1 << index).sum(),
        };
        let count = u64::from(others.count_ones()) + 1;
        self.matches.fetch_add(count, Relaxed);
        Verdict::Deliver(match others {
            0 => route.clone(),
            _ => self.union(others | 1 << first),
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
        for leg in chosen.flat_map(|(_, (_, route))| route.iter()) {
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
        let legs = self.routes.iter().flat_map(|(_, route)| route.iter());
        legs.chain(by_default)
            .any(|leg| leg.target == target && leg.optional.is_none())
    }

    fn take_matches(&self) -> u64 {
        self.matches.swap(0, Relaxed)
    }
}
