//! The `plugins` section.

use nats_sink_model::config::{EMPTY_LIST, List, Reader};
use nats_sink_model::{section, text};

use crate::setting::OrEmpty;

text! {
    /// The `sink.type` of a plugin, trimmed and in lower case.
    pub struct PluginName = |text| {
        let name = crate::normalise_name(text);
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
        let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase());
        match starts_well && name.len() <= 64 && name.bytes().all(is_allowed) {
            true => Ok(name),
            false => Err("must be a letter, then up to 63 letters, digits, `_` or `-`".into()),
        }
    }
}

section! {
    /// Sinks that are installed apart from the program. No built-in sink needs this section.
    pub struct PluginsConfig {
        /// Loads the plugins in `allowed_sinks`.
        enabled: bool = false,
        /// The only plugins that may be loaded, by sink type.
        allowed_sinks: OrEmpty<List<PluginName, 0, 32>> = EMPTY_LIST,
        /// Refuses a plugin that does not declare itself ready for production.
        require_production_ready: bool = true,
    }
    check = PluginsConfig::check
}

impl PluginsConfig {
    fn check(&mut self, reader: &mut Reader) {
        let names = &self.allowed_sinks[..];
        let repeats = (1..names.len()).any(|at| names[..at].contains(&names[at]));
        reader.require(!repeats, "allowed_sinks", "must not name a sink twice");
        if self.enabled {
            let problem = match names {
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
