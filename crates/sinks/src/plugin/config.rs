//! The `plugins` section.

use nats_sink_model::config::{EMPTY_LIST, Reader};
use nats_sink_model::{section, text};

use crate::setting::{First, Letters, Set, Shape};

text! {
    /// The `sink.type` of a plugin, trimmed and in lower case.
    pub struct PluginName = |text| {
        Shape::new(First::Letter, "_-", 64).with(Letters::Lower).check(&crate::normalise_name(text))
    }
}

section! {
    /// Sinks that are installed apart from the program. No built-in sink needs this section.
    pub struct PluginsConfig {
        /// Loads the plugins in `allowed_sinks`.
        enabled: bool = false,
        /// The only plugins that may be loaded, by sink type.
        allowed_sinks: Set<PluginName, 32> = EMPTY_LIST,
        /// Refuses a plugin that does not declare itself ready for production.
        require_production_ready: bool = true,
    }
    check = PluginsConfig::check
}

impl PluginsConfig {
    fn check(&mut self, reader: &mut Reader) {
        if self.enabled {
            let problem = match *self.allowed_sinks {
                [] => "must name at least one sink when plugins are enabled",
                _ => {
                    "names a plugin that is not installed; the Python plugins of nats-sinks \
                     cannot be loaded, and built-in sinks need no entry here"
                }
            };
            reader.fault("allowed_sinks", problem);
        }
    }
}
