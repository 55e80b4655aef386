//! One sink's section, read by the rules of its `type`.

use nats_sink_model::config::{REDACTED, Reader, Setting, read_choice};
use nats_sink_model::json::Json;
use nats_sink_sinks::plugin::Plugins;
use nats_sink_sinks::{OPTIONAL_TYPES, REGISTRY, find};
use nats_sink_storage::spec::{SinkConfig, normalise_name};

use super::OwnSinkType;
use super::redaction::redact;

/// The type that stands for the named sinks and their routes.
pub const FANOUT: &str = "fanout";

/// The section's `type` as the registry spells it, whether or not it is known.
pub fn type_of(section: &Json) -> Option<String> {
    section.get("type")?.as_str().map(normalise_name)
}

/// The types that the registry lacks.
pub(super) struct AddedTypes<'a> {
    /// These come before any other of the same name.
    pub own: &'a [OwnSinkType],
    pub plugins: Plugins,
}

#[derive(Debug)]
pub struct SinkSection {
    pub sink_type: String,
    pub config: Box<dyn SinkConfig>,
    /// The section as it was written, less its secrets.
    pub redacted: Json,
}

impl SinkSection {
    /// Reads any type but fan-out.
    pub(super) fn read(
        section: &Json,
        added: &AddedTypes<'_>,
        reader: &mut Reader,
    ) -> Option<Self> {
        if section.as_object().is_none() {
            return reader.wrong_type("an object", section);
        }
        let name = reader.at("type", |reader| read_type(section, added, reader))?;
        let section = section.clone().with("type", name);
        let own = added.own.iter().find(|own| own.name == name);
        let (config, redacted) = match (own, find(name)) {
            (Some(own), _) => (
                own.read(&Json::read(&section, reader)?),
                Json::object([("type", name.into())]),
            ),
            (None, Some(spec)) => (
                (spec.read)(&section, reader)?,
                redact(&reader.as_understood(&section), Some(&(spec.schema)())),
            ),
            (None, None) => {
                let plugin = added.plugins.get(name)?;
                let section = Json::read(&section, reader)?;
                let config: Box<dyn SinkConfig> =
                    Box::new(plugin.connector.read(&section, reader)?);
                let secrets = plugin.description.secret_fields.iter();
                let given = secrets.filter(|key| section.get(key).is_some());
                let hide = |shown: Json, key: &String| shown.with(key, REDACTED);
                (config, given.fold(redact(&section, None), hide))
            }
        };
        Some(Self {
            sink_type: name.to_owned(),
            config,
            redacted,
        })
    }
}

fn read_type<'a>(
    section: &Json,
    added: &'a AddedTypes<'_>,
    reader: &mut Reader,
) -> Option<&'a str> {
    let built_in = REGISTRY.iter().map(|spec| spec.name);
    let own = added.own.iter().map(|own| own.name.as_str());
    let names: Vec<_> = built_in
        .chain([FANOUT])
        .chain(added.plugins.names())
        .chain(own)
        .collect();
    let Some(written) = section.get("type") else {
        return reader.refuse(format!("is required: one of \"{}\"", names.join("\", \"")));
    };
    if let Some(name) = type_of(section)
        && OPTIONAL_TYPES.contains(&name.as_str())
        && !names.contains(&name.as_str())
    {
        return reader.refuse(format!(
            "names a sink that this build lacks: build nats-sink with the Cargo feature `{name}`"
        ));
    }
    match names[read_choice(written, &names, normalise_name, reader)?] {
        FANOUT => reader.refuse("must not be \"fanout\": only the top-level `sink` can fan out"),
        name => Some(name),
    }
}
