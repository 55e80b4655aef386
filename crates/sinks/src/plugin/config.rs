//! The `plugins` section.

use nats_sink_model::config::{EMPTY_LIST, Int, Reader};
use nats_sink_model::{section, text};

use nats_sink_model::config::setting::{First, Letters, Set, Shape};

text! {
    /// The `sink.type` of a plugin, trimmed and in lower case.
    pub struct PluginName = |text| {
        Shape::new(First::Letter, "_-", 64).with(Letters::Lower).check(&nats_sink_storage::spec::normalise_name(text))
    }
}

section! {
    /// Sinks that are installed apart from the program. No built-in sink needs this section.
    pub struct PluginsConfig {
        /// Starts the plugins in `allowed_sinks`.
        enabled: bool = false,
        /// The only plugins that may be started, by sink type. Each is an executable
        /// `nats-sink-plugin-NAME` on `PATH`.
        allowed_sinks: Set<PluginName, 32> = EMPTY_LIST,
        /// Refuses a plugin that does not declare itself ready for production.
        require_production_ready: bool = true,
        /// How long a plugin may take over a request before it is killed and started again. Not in
        /// nats-sinks.
        timeout_ms: Int<100, 3_600_000> = 30_000,
    }
    check = PluginsConfig::check
}

impl PluginsConfig {
    fn check(&mut self, reader: &mut Reader) {
        reader.require(
            !self.enabled || !self.allowed_sinks.is_empty(),
            "allowed_sinks",
            "must name at least one sink when plugins are enabled",
        );
    }
}
