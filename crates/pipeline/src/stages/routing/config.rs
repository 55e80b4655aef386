//! The `routing` section of the config, and its ties to the named sinks.

use nats_sink_model::config::{EMPTY_LIST, List, Map, Reader, empty_object, nearest, trim};
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::sink::OptionalWait;
use nats_sink_model::{choice, section};

use super::{Criteria, Name, Target, Targets, refuse_repeats};

section! {
    /// Which named sinks get which messages. It takes effect only with `"sink": {"type": "fanout"}`.
    pub struct RoutingConfig {
        /// Must be true for fan-out.
        enabled: bool = false,
        /// Whether a message takes the first route that it matches, or all of them. A sink gets one
        /// copy, which is required if any of those routes requires it.
        mode: MatchMode = "first",
        /// What happens to a message that matches no route: `reject` dead-letters it,
        /// `default_route` sends it to `default_targets`, and `ignore` ACKs it unstored.
        no_match: NoMatch = "reject",
        /// The type of each target, for its default waits. It is filled in from `sinks`.
        target_sink_types: Option<Map<String>> = empty_object(),
        /// The targets for `"no_match": "default_route"`, written like those of a route.
        default_targets: Targets = EMPTY_LIST,
        /// The routes, in the order in which they are tried.
        routes: List<RouteConfig, 0, 128> = EMPTY_LIST,
    }
    check = RoutingConfig::check
}

section! {
    /// A kind of message, and where it goes.
    pub struct RouteConfig {
        /// A unique name, for reports.
        name: Name,
        r#match: Criteria,
        /// Up to 64 targets. The name of a sink alone is a required target.
        targets: Targets = EMPTY_LIST,
        /// In place of `targets`: the message is acknowledged and not stored, and no later route is
        /// tried.
        drop: bool = false,
    }
    check = |route: &mut RouteConfig, reader: &mut Reader| {
        match (route.drop, route.targets.is_empty()) {
            (false, true) => reader.fault("targets", "must name at least one sink, unless drop is true"),
            (true, false) => reader.fault("targets", "must be left out, because drop is true"),
            _ => {}
        }
    }
}

choice! {
    pub enum MatchMode { First = "first", All = "all" }
}

choice! {
    pub enum NoMatch { Reject = "reject", DefaultRoute = "default_route", Ignore = "ignore" }
}

impl RoutingConfig {
    /// Every mention of a sink, the default targets last.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let routed = self.routes.iter().flat_map(|route| route.targets.iter());
        routed.chain(self.default_targets.iter())
    }

    /// For types written inside a fan-out sink, which nats-sinks does not complete.
    pub fn require_declared_types(&self, reader: &mut Reader) {
        let declared = self.target_sink_types.as_ref();
        for target in self.targets() {
            let has_type = declared.is_some_and(|types| types.contains_key(&*target.sink));
            if !target.required && target.optional_wait().is_none() && !has_type {
                let rule = format!(
                    "must give the type of the optional target `{}`, \
                     unless that sets both minimum_wait_ms and timeout_ms",
                    target.sink
                );
                reader.fault("target_sink_types", rule);
            }
        }
    }

    /// Checks the targets against the named sinks, and fills in their types and default waits.
    ///
    /// `sinks` gives the type of each named sink. Routes may be drafted before there are any.
    /// `waits` has the default waits of each type that can be an optional target.
    pub fn bind(&mut self, sinks: &Map<String>, waits: &Map<OptionalWait>, reader: &mut Reader) {
        let waits_of = |kind: &str| waits.get(kind).copied();
        let mut types = self.target_sink_types.take().unwrap_or_default();
        reader.at("target_sink_types", |reader| {
            for (name, kind) in &mut types {
                *kind = trim(kind).to_lowercase();
                if let Err(problem) = check_declared_type(name, kind, sinks, waits) {
                    reader.refuse_at(name.as_str(), problem);
                }
            }
        });
        let mut bind_all = |targets: &mut Targets, needs_waits: bool, reader: &mut Reader| {
            for (index, target) in targets.iter_mut().enumerate() {
                let name = target.sink.to_string();
                if let Some(kind) = sinks.get(&name).filter(|kind| waits_of(kind).is_some()) {
                    types.entry(name.clone()).or_insert_with(|| kind.clone());
                }
                reader.at(index, |reader| match check_is_named(&name, sinks) {
                    Err(problem) => drop(reader.refuse::<()>(problem)),
                    Ok(()) if needs_waits => {
                        target.complete(types.get(&name).and_then(|kind| waits_of(kind)), reader);
                    }
                    Ok(()) => {}
                });
            }
        };
        reader.check_each("routes", self.routes.iter_mut(), |route, reader| {
            reader.at("targets", |reader| {
                bind_all(&mut route.targets, self.enabled, reader)
            });
        });
        reader.at("default_targets", |reader| {
            bind_all(&mut self.default_targets, true, reader);
        });
        self.target_sink_types = Some(types);
    }

    /// Warns of routes that no message can take.
    ///
    /// `consumed` holds the subject filters of the consumer.
    pub fn review(&self, consumed: &[SubjectPattern], reader: &mut Reader) {
        let routes = self.routes.iter().enumerate();
        reader.check_each("routes", routes, |(index, route), reader| {
            let is_consumed = |subject| consumed.iter().any(|filter| filter.overlaps(subject));
            let mut earlier = self.routes[..index].iter();
            let shadow = earlier.find(|earlier| {
                let is_final = self.mode == MatchMode::First || earlier.drop;
                is_final && earlier.r#match.covers(&route.r#match)
            });
            if !route.r#match.subject.as_ref().is_none_or(is_consumed) {
                let message = "has no effect: the consumer receives no such subject";
                reader.warn("match.subject", message);
            } else if let Some(shadow) = shadow {
                let other_way = if shadow.drop {
                    ""
                } else {
                    ", or match in mode \"all\""
                };
                let message = format!(
                    "has no effect: the earlier route `{}` takes all its messages; \
                     move this one up{other_way}",
                    shadow.name
                );
                reader.warn("match", message);
            }
        });
    }

    fn check(&mut self, reader: &mut Reader) {
        let has_routes = !self.enabled || !self.routes.is_empty();
        reader.require(has_routes, "routes", "must hold at least one route");
        let names: Vec<_> = self.routes.iter().map(|route| &route.name).collect();
        reader.at("routes", |reader| {
            refuse_repeats(&names, "has the name of an earlier route", reader);
        });
        let problem = match (self.no_match, self.default_targets.is_empty()) {
            (NoMatch::DefaultRoute, true) => r#"is required with "no_match": "default_route""#,
            (NoMatch::DefaultRoute, false) | (_, true) => return,
            (_, false) => r#"applies only with "no_match": "default_route""#,
        };
        reader.fault("default_targets", problem);
    }
}

fn check_is_named(name: &str, sinks: &Map<String>) -> Result<(), String> {
    if sinks.is_empty() || sinks.contains_key(name) {
        return Ok(());
    }
    let names: Vec<_> = sinks.keys().map(String::as_str).collect();
    Err(match nearest(name, &names) {
        Some(meant) => format!(
            "is not a named sink; did you mean `{}`?",
            meant.escape_debug()
        ),
        None => format!(
            "is not a named sink; those are {}",
            names.join(", ").escape_debug()
        ),
    })
}

fn check_declared_type(
    name: &str,
    kind: &str,
    sinks: &Map<String>,
    waits: &Map<OptionalWait>,
) -> Result<(), String> {
    Name::new(name).map_err(|allowed| format!("this key {allowed}"))?;
    let allowed: Vec<_> = waits.keys().map(String::as_str).collect();
    if !allowed.contains(&kind) {
        return Err(format!("must be one of \"{}\"", allowed.join("\", \"")));
    }
    check_is_named(name, sinks)?;
    match sinks.get(name) {
        Some(actual) if actual != kind => Err("must be the type of that named sink".into()),
        _ => Ok(()),
    }
}
