//! Finds the plugins that a config allows.

use std::env;
use std::path::PathBuf;

use nats_sink_model::config::Reader;
use rustix::fs::{Access, access};

use super::{Connector, Description, PluginsConfig};

/// An allowed plugin that has answered as it should.
#[derive(Clone, Debug)]
pub struct Plugin {
    pub connector: Connector,
    pub description: Description,
}

#[derive(Clone, Debug, Default)]
pub struct Plugins {
    /// Each allowed name, and its plugin unless a fault has been reported for it.
    allowed: Vec<(String, Option<Plugin>)>,
}

impl Plugins {
    /// Starts each allowed plugin to hear its description. `reader` is at the `plugins` section.
    pub fn load(config: &PluginsConfig, reader: &mut Reader) -> Self {
        let names = config.allowed_sinks.iter().filter(|_| config.enabled);
        let allowed = names.enumerate().map(|(index, name)| {
            let plugin = load_one(config, name).inspect_err(|problem| {
                reader.at("allowed_sinks", |reader| {
                    reader.at(index, |reader| reader.refuse::<()>(problem))
                });
            });
            (name.to_string(), plugin.ok())
        });
        Self {
            allowed: allowed.collect(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.allowed.iter().map(|(name, _)| name.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&Plugin> {
        let (_, plugin) = self.allowed.iter().find(|(allowed, _)| allowed == name)?;
        plugin.as_ref()
    }
}

fn load_one(config: &PluginsConfig, name: &str) -> Result<Plugin, String> {
    if name == "fanout" || crate::find(name).is_some() {
        return Err("names a built-in sink, which needs no entry here".into());
    }
    let file = format!("nats-sink-plugin-{name}");
    let missing = || {
        format!(
            "names a plugin that is not installed: no executable {file} is on PATH. The Python \
             entry points of nats-sinks cannot be loaded"
        )
    };
    let connector = Connector {
        name: name.to_owned(),
        executable: find_on_path(&file).ok_or_else(missing)?,
        must_be_production_ready: config.require_production_ready,
        timeout: config.timeout_ms.millis(),
        environment: Vec::new(),
    };
    Ok(Plugin {
        description: connector.describe().map_err(|reason| reason.to_string())?,
        connector,
    })
}

/// Relative entries are passed over, so that the working directory cannot choose the code.
pub fn find_on_path(file: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let directories = env::split_paths(&path).filter(|directory| directory.is_absolute());
    let mut candidates = directories.map(|directory| directory.join(file));
    candidates.find(|found| found.is_file() && access(found, Access::EXEC_OK).is_ok())
}
