//! The destinations that nats-sink writes to.

mod disk;
pub mod file;
mod fingerprint;
pub mod plugin;
pub mod setting;

use nats_sink_model::sink::SinkSpec;

/// Every built-in value of `sink.type`. A new sink adds its line here.
#[rustfmt::skip]
pub const REGISTRY: &[SinkSpec] = &[
    file::SPEC,
];

/// A sink type as the registry spells it: case and padding do not count.
pub fn normalise_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The sink that a config's `type` names.
pub fn find(name: &str) -> Option<&'static SinkSpec> {
    let name = normalise_name(name);
    REGISTRY.iter().find(|spec| spec.name == name)
}
