//! One sink's section, read by the rules of its `type`.

use nats_sink_model::config::{Reader, read_choice};
use nats_sink_model::json::Json;
use nats_sink_model::sink::{SinkConfig, SinkSpec};
use nats_sink_sinks::{REGISTRY, normalise_name};

use super::redaction::redact;

/// The type that stands for the named sinks and their routes.
pub const FANOUT: &str = "fanout";

/// The section's `type` as the registry spells it, whether or not it is known.
pub fn type_of(section: &Json) -> Option<String> {
    section.get("type")?.as_str().map(normalise_name)
}

#[derive(Debug)]
pub struct SinkSection {
    pub spec: &'static SinkSpec,
    pub config: Box<dyn SinkConfig>,
    /// The section as it was written, less its secrets.
    redacted: Json,
}

impl SinkSection {
    /// Reads any type but fan-out.
    pub fn read(section: &Json, reader: &mut Reader) -> Option<Self> {
        if section.as_object().is_none() {
            return reader.wrong_type("an object", section);
        }
        let spec = reader.at("type", |reader| read_type(section, reader))?;
        let section = section.clone().with("type", spec.name);
        Some(Self {
            spec,
            config: (spec.read)(&section, reader)?,
            redacted: redact(&section, Some(&(spec.schema)())),
        })
    }

    pub fn redacted(&self) -> Json {
        self.redacted.clone()
    }
}

fn read_type(section: &Json, reader: &mut Reader) -> Option<&'static SinkSpec> {
    let names: Vec<_> = REGISTRY
        .iter()
        .map(|spec| spec.name)
        .chain([FANOUT])
        .collect();
    let Some(written) = section.get("type") else {
        return reader.refuse(format!("is required: one of \"{}\"", names.join("\", \"")));
    };
    let spec = REGISTRY.get(read_choice(written, &names, normalise_name, reader)?);
    spec.or_else(|| reader.refuse("must not be \"fanout\": only the top-level `sink` can fan out"))
}
