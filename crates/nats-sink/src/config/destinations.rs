//! The sections `sink`, `sinks` and `routing`, which together say where records go.

use nats_sink_model::config::{Map, Reader, Setting};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, SubjectPattern};
use nats_sink_pipeline::stages::routing::{Name, Router, RoutingConfig};
use nats_sink_storage::changes::ChangeFormat;
use nats_sink_storage::spec::SinkConfig;
use nats_sink_storage::table::fields::{AutoConfig, FieldConfig};

use super::layout::Layout;
use super::sink_section::{AddedTypes, FANOUT, SinkSection};

pub(super) const MOST_NAMED_SINKS: usize = 64;

#[derive(Debug)]
pub struct Destinations {
    /// `None` for fan-out.
    single: Option<SinkSection>,
    named: Map<SinkSection>,
    pub routing: RoutingConfig,
}

/// A sink that can be opened. It prints as `audit (file)`.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("{name} ({sink_type})")]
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

    /// Its typed fields, if it has any.
    pub fn fields(&self) -> &'a [FieldConfig] {
        self.config.facts().fields
    }

    /// The settings of `"auto"`, for each of its tables that has that.
    pub fn autos(&self) -> impl Iterator<Item = &'a AutoConfig> + use<'a> {
        let tables = self.config.sql().map(|target| target.tables().all());
        tables
            .into_iter()
            .flatten()
            .filter_map(|table| table.fields.auto())
            .chain(self.config.facts().auto)
    }
}

impl Destinations {
    /// The value of `sink.type`.
    pub fn active_type(&self) -> &str {
        self.single.as_ref().map_or(FANOUT, |sink| &sink.sink_type)
    }

    /// The one sink, unless there is a fan-out.
    pub(crate) fn single(&self) -> Option<Destination<'_>> {
        Some(Destination::new(None, self.single.as_ref()?))
    }

    /// The sinks that a run writes to: the one sink, or the named sinks that some route needs.
    pub fn active(&self) -> Vec<Destination<'_>> {
        match self.single() {
            Some(sink) => vec![sink],
            None => self
                .named()
                .filter(|sink| is_routed(&self.routing, sink.name))
                .collect(),
        }
    }

    /// True for a named sink that no route requires.
    pub fn is_optional(&self, sink: Destination<'_>) -> bool {
        let mut required = self.routing.targets().filter(|target| target.required);
        sink.is_named && !required.any(|target| &*target.sink == sink.name)
    }

    /// A sink that no route names counts too, because a replay may fill it.
    pub(super) fn has_fields_in_clear(&self) -> bool {
        let mut sinks = self.active().into_iter().chain(self.named());
        sinks.any(|sink| {
            sink.fields().iter().any(|it| it.in_clear) || sink.autos().any(|it| it.in_clear)
        })
    }

    /// Whether some sink reads deletes, to which an empty body must come as it is.
    pub(super) fn reads_changes(&self) -> bool {
        self.has_table_with(|format| format != ChangeFormat::None)
    }

    /// Whether some table is to equal a key-value bucket.
    pub(crate) fn mirrors_bucket(&self) -> bool {
        self.has_table_with(|format| format == ChangeFormat::Kv)
    }

    fn has_table_with(&self, is_wanted: fn(ChangeFormat) -> bool) -> bool {
        let sinks = self.active().into_iter();
        let targets = sinks.filter_map(|sink| sink.config.sql());
        let mut tables = targets.flat_map(|target| target.tables().all());
        tables.any(|table| is_wanted(table.reading.changes))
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
        self.named
            .iter()
            .map(|(name, section)| Destination::new(Some(name), section))
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.named().map(|sink| sink.name).collect()
    }

    pub(crate) fn find(&self, name: &str) -> Option<Destination<'_>> {
        self.named().find(|sink| sink.name == name)
    }

    /// Adds the three sections to `root`, in the long form.
    pub(super) fn add_redacted(&self, root: Json) -> Json {
        let named = self.named().map(|sink| (sink.name, sink.written.clone()));
        let sink = match self.single() {
            Some(sink) => sink.written.clone(),
            None => json_object! { "type": FANOUT },
        };
        root.with("routing", self.routing.effective())
            .with("sinks", Json::object(named))
            .with("sink", sink)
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
