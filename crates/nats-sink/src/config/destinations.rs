//! The sections `sink`, `sinks` and `routing`, which together say where records go.

use std::fmt;

use nats_sink_model::config::{Fields, Map, Reader, Setting, empty_object};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, SubjectPattern};
use nats_sink_model::sink::SinkConfig;
use nats_sink_pipeline::stages::routing::{MatchMode, Name, Router, RoutingConfig};
use nats_sink_sinks::REGISTRY;

use super::sink_section::{AddedTypes, FANOUT, SinkSection, type_of};

pub(super) const MOST_NAMED_SINKS: usize = 64;

/// The keys by which a fan-out sink can stand in for `routing`, and their names there.
pub(super) const INLINE_ROUTING: [(&str, &str); 5] = [
    ("route_match_mode", "mode"),
    ("no_match", "no_match"),
    ("target_sink_types", "target_sink_types"),
    ("default_targets", "default_targets"),
    ("routes", "routes"),
];

#[derive(Debug)]
pub struct Destinations {
    /// `None` for fan-out.
    single: Option<SinkSection>,
    named: Map<SinkSection>,
    pub routing: RoutingConfig,
}

/// A sink that can be opened. It prints as `audit (file)`.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// Its key in `sinks`, or else its type.
    pub name: &'a str,
    pub is_named: bool,
    pub sink_type: &'a str,
    pub config: &'a dyn SinkConfig,
    /// Its section as it was written, less the secrets.
    pub written: &'a Json,
}

impl<'a> Destination<'a> {
    fn new(name: Option<&'a str>, section: &'a SinkSection) -> Self {
        Self {
            name: name.unwrap_or(&section.sink_type),
            is_named: name.is_some(),
            sink_type: &section.sink_type,
            config: section.config.as_ref(),
            written: &section.redacted,
        }
    }
}

impl fmt::Display for Destination<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.name, self.sink_type)
    }
}

impl Destinations {
    /// The value of `sink.type`.
    pub fn active_type(&self) -> &str {
        self.single.as_ref().map_or(FANOUT, |sink| &sink.sink_type)
    }

    /// The sinks that a run writes to: the one sink, or the named sinks that some route needs.
    pub fn active(&self) -> Vec<Destination<'_>> {
        match &self.single {
            Some(sink) => vec![Destination::new(None, sink)],
            None => (self.named())
                .filter(|sink| is_routed(&self.routing, sink.name))
                .collect(),
        }
    }

    /// True for a named sink that no route requires.
    pub fn is_optional(&self, sink: Destination<'_>) -> bool {
        let mut required = self.routing.targets().filter(|target| target.required);
        sink.is_named && !required.any(|target| &*target.sink == sink.name)
    }

    /// Its legs count positions in [`Self::active`].
    pub fn router(&self) -> Result<Router, Reason> {
        if self.single.is_some() {
            return Ok(Router::single());
        }
        let names: Vec<_> = self.active().iter().map(|sink| sink.name).collect();
        Router::new(&self.routing, &names)
    }

    /// Every named sink, in the order of the file.
    pub fn named(&self) -> impl Iterator<Item = Destination<'_>> {
        (self.named.iter()).map(|(name, section)| Destination::new(Some(name), section))
    }

    /// Adds the three sections to `root`, in the long form.
    pub(super) fn add_redacted(&self, root: Json) -> Json {
        let named = (self.named.iter()).map(|(name, section)| (name, section.redacted()));
        let fanout = || Json::object([("type", FANOUT.into())]);
        root.with("routing", self.routing.effective())
            .with("sinks", Json::object(named))
            .with(
                "sink",
                self.single
                    .as_ref()
                    .map_or_else(fanout, SinkSection::redacted),
            )
    }

    /// `consumed` holds the consumer's subject filters, for warnings about routes.
    pub(super) fn read(
        root: &Json,
        consumed: &[SubjectPattern],
        added: &AddedTypes<'_>,
        reader: &mut Reader,
    ) -> Option<Self> {
        let layout = Layout::of(root, reader);
        let single = match (layout.fanout, root.get("sink")) {
            (Some(_), _) => Some(None),
            (None, Some(sink)) => reader.at("sink", |reader| {
                SinkSection::read(sink, added, reader).map(Some)
            }),
            (None, None) => reader.at("sink", |reader| reader.refuse("is required")),
        };
        let named = layout.at_sinks(reader, |sinks, reader| read_named(sinks, added, reader));
        let routing = layout.read_routing(consumed, reader)?;
        layout.at_sinks(reader, |sinks, reader| {
            let names = sinks.as_object().into_iter().flat_map(|sinks| sinks.keys());
            for name in names.filter(|name| layout.fanout.is_some() && !is_routed(&routing, name)) {
                reader.warn(name, "has no effect: no route names it");
            }
        });
        Some(Self {
            single: single?,
            named: named?,
            routing,
        })
    }
}

fn is_routed(routing: &RoutingConfig, name: &str) -> bool {
    routing.targets().any(|target| &*target.sink == name)
}

fn read_named(
    sinks: &Json,
    added: &AddedTypes<'_>,
    reader: &mut Reader,
) -> Option<Map<SinkSection>> {
    let sinks = match sinks {
        Json::Null => return Some(Map::new()),
        Json::Object(sinks) if sinks.len() <= MOST_NAMED_SINKS => sinks,
        Json::Object(_) => {
            return reader.refuse(format!("must hold at most {MOST_NAMED_SINKS} sinks"));
        }
        _ => return reader.wrong_type("an object with a sink under each name", sinks),
    };
    let read = |(name, section): (&String, &Json)| {
        reader.at(name.as_str(), |reader| {
            if let Err(allowed) = Name::new(name) {
                reader.refuse::<()>(format!("this key {allowed}"));
            }
            Some((name.clone(), SinkSection::read(section, added, reader)?))
        })
    };
    // Collected twice, so that the first bad sink does not hide the faults of the rest.
    let named: Vec<_> = sinks.iter().map(read).collect();
    named.into_iter().collect()
}

/// Where the named sinks and the routes are written: at the top level, or inside a fan-out sink.
/// Each is read where it stands, so that a fault names the user's own line.
#[derive(Clone, Copy)]
struct Layout<'a> {
    root: &'a Json,
    /// The `sink` section, if its type is fan-out.
    fanout: Option<&'a Json>,
}

impl<'a> Layout<'a> {
    fn of(root: &'a Json, reader: &mut Reader) -> Self {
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

    fn at_sinks<T>(self, reader: &mut Reader, read: impl FnOnce(&Json, &mut Reader) -> T) -> T {
        let read = |reader: &mut Reader| reader.at("sinks", |reader| read(self.sinks(), reader));
        match self.inline("sinks") {
            Some(_) => reader.at("sink", read),
            None => read(reader),
        }
    }

    fn read_routing(
        self,
        consumed: &[SubjectPattern],
        reader: &mut Reader,
    ) -> Option<RoutingConfig> {
        // Taken from the text, so that routes are checked even when a sink is at fault.
        let types: Map<String> = (self.sinks().as_object().into_iter().flatten())
            .map(|(name, section)| (name.clone(), type_of(section).unwrap_or_default()))
            .collect();
        reader.require(
            self.fanout.is_none() || !types.is_empty(),
            "sinks",
            "must name at least one sink for the fan-out",
        );
        let (key, mut written) = match self.has_inline_routing() {
            true => ("sink", self.inline_routing(reader)),
            false => (
                "routing",
                self.root
                    .get("routing")
                    .cloned()
                    .unwrap_or_else(empty_object),
            ),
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
            routing.bind(&types, REGISTRY, reader);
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
