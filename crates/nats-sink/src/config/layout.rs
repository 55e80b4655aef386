//! The two ways to write a fan-out, and reading its routes from either.

use nats_sink_model::config::{Fields, Map, Reader, Setting, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::record::SubjectPattern;
use nats_sink_pipeline::stages::routing::{MatchMode, RoutingConfig};
use nats_sink_sinks::REGISTRY;

use super::sink_section::{FANOUT, type_of};

/// The keys by which a fan-out sink can stand in for `routing`, and their names there.
pub(super) const INLINE_ROUTING: [(&str, &str); 5] = [
    ("route_match_mode", "mode"),
    ("no_match", "no_match"),
    ("target_sink_types", "target_sink_types"),
    ("default_targets", "default_targets"),
    ("routes", "routes"),
];

/// Where the named sinks and the routes are written: at the top level, or inside a fan-out sink.
/// Each is read where it stands, so that a fault names the user's own line.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    root: &'a Json,
    /// The `sink` section, if its type is fan-out.
    pub(super) fanout: Option<&'a Json>,
}

impl<'a> Layout<'a> {
    pub(super) fn of(root: &'a Json, reader: &mut Reader) -> Self {
        let is_fanout = |sink: &&Json| type_of(sink).as_deref() == Some(FANOUT);
        let layout = Self {
            root,
            fanout: root.get("sink").filter(is_fanout),
        };
        if let Some(sink) = layout.fanout {
            let mut known = vec!["type", "sinks"];
            known.extend(INLINE_ROUTING.map(|(inline, _)| inline));
            reader.at("sink", |reader| Fields::open(sink, &known, reader));
        }
        reader.require(
            layout.inline("sinks").is_none() || root.get("sinks").is_none(),
            "sinks",
            "must be left out, because `sink` has its own `sinks`",
        );
        reader.require(
            !layout.has_inline_routing() || root.get("routing").is_none(),
            "routing",
            "must be left out, because `sink` has its own routing settings",
        );
        layout
    }

    fn inline(self, key: &str) -> Option<&'a Json> {
        self.fanout?.get(key).filter(|value| !value.is_null())
    }

    fn has_inline_routing(self) -> bool {
        INLINE_ROUTING
            .iter()
            .any(|(key, _)| self.inline(key).is_some())
    }

    /// Null if there are none.
    fn sinks(self) -> &'a Json {
        let sinks = self.inline("sinks").or(self.root.get("sinks"));
        sinks.unwrap_or(&Json::Null)
    }

    pub(super) fn at_sinks<T>(
        self,
        reader: &mut Reader,
        read: impl FnOnce(&Json, &mut Reader) -> T,
    ) -> T {
        let read = |reader: &mut Reader| reader.at("sinks", |reader| read(self.sinks(), reader));
        match self.inline("sinks") {
            Some(_) => reader.at("sink", read),
            None => read(reader),
        }
    }

    pub(super) fn read_routing(
        self,
        consumed: &[SubjectPattern],
        reader: &mut Reader,
    ) -> Option<RoutingConfig> {
        // Taken from the text, so that routes are checked even when a sink is at fault.
        let types: Map<String> = self
            .sinks()
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, section)| (name.clone(), type_of(section).unwrap_or_default()))
            .collect();
        reader.require(
            self.fanout.is_none() || !types.is_empty(),
            "sinks",
            "must name at least one sink for the fan-out",
        );
        let (key, mut written) = if self.has_inline_routing() {
            ("sink", self.inline_routing(reader))
        } else {
            let section = self.root.get("routing").cloned();
            ("routing", section.unwrap_or_else(empty_object))
        };
        reader.at(key, |reader| {
            // Beside named sinks, nats-sinks replaces this value if it is no object.
            let declared = written.get("target_sink_types").unwrap_or(&Json::Null);
            let is_replaced = !types.is_empty() && !self.has_inline_routing();
            if is_replaced && !matches!(declared, Json::Null | Json::Object(_)) {
                reader.warn("target_sink_types", "has no effect: it is not an object");
                written = written.with("target_sink_types", Json::Null);
            }
            // Of an object, it drops the nulls.
            if is_replaced && let Some(Json::Object(types)) = written.get("target_sink_types") {
                let mut types = types.clone();
                types.retain(|_, kind| !kind.is_null());
                written = written.with("target_sink_types", types);
            }
            let mut routing = RoutingConfig::read(&written, reader)?;
            if self.inline("target_sink_types").is_some() {
                routing.require_declared_types(reader);
            }
            let waits = REGISTRY
                .iter()
                .filter_map(|spec| Some((spec.name.into(), spec.optional_wait?)));
            routing.bind(&types, &waits.collect(), reader);
            if self.fanout.is_some() {
                reader.require(routing.enabled, "enabled", "must be true for the fan-out");
                routing.review(consumed, reader);
            } else if !routing.routes.is_empty() {
                let message =
                    "have no effect: every message goes to `sink`, whose type is not \"fanout\"";
                reader.warn("routes", message);
            }
            Some(routing)
        })
    }

    /// The `routing` section that the inline keys stand for.
    fn inline_routing(self, reader: &mut Reader) -> Json {
        let mut routing = Json::object([("enabled", true.into())]);
        for (inline, key) in INLINE_ROUTING {
            let Some(value) = self.inline(inline) else {
                continue;
            };
            // The mode is checked here, under the name that the user gave it.
            let check_mode = |reader: &mut Reader| reader.read_at::<MatchMode>(inline, value);
            if key != "mode" || reader.at("sink", check_mode).is_some() {
                routing = routing.with(key, value.clone());
            }
        }
        routing
    }
}
