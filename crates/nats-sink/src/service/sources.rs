//! The files and folders that a command was given, and the pipelines in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nats_sink_model::config::ConfigErrors;
use nats_sink_model::metrics::ListenAddress;

use super::Definition;
use crate::config::{Config, LoadOptions, is_config_name, is_of_stray_variable};
use crate::logging::Level;

/// One value for all would make every pipeline read the same messages.
const OWN_SETTINGS: [&str; 3] = ["nats.stream", "nats.consumer", "nats.subject"];

/// The verdict on each config, by the name of its pipeline.
pub(super) type Loads = BTreeMap<String, Result<Definition, ConfigErrors>>;

pub struct Sources {
    paths: Vec<PathBuf>,
    /// Decided once, because a folder may be missing for a moment while it is replaced.
    folders: Vec<PathBuf>,
    options: LoadOptions,
    /// These replace the settings of every config.
    pub listen: Option<ListenAddress>,
    pub log_level: Option<Level>,
}

impl Sources {
    pub fn new(paths: Vec<PathBuf>, options: LoadOptions) -> Self {
        Self {
            folders: paths.iter().filter(|it| it.is_dir()).cloned().collect(),
            paths,
            options,
            listen: None,
            log_level: None,
        }
    }

    /// True for a folder even if it holds one config, so that adding a second changes no behaviour.
    pub fn are_several(&self) -> bool {
        self.paths.len() > 1 || !self.folders.is_empty()
    }

    /// Every pipeline in the order of the names, or every fault.
    pub fn load(&self) -> Result<Vec<Definition>, ConfigErrors> {
        let (mut definitions, mut faults) = (Vec::new(), self.refused_overrides());
        for load in self.load_each()?.into_values() {
            match load {
                Ok(definition) => definitions.push(definition),
                // A base that several configs extend would repeat its faults for each.
                Err(ConfigErrors(mut lines)) => {
                    lines.retain(|line| !faults.contains(line));
                    faults.append(&mut lines);
                }
            }
        }
        if definitions.is_empty() && faults.is_empty() {
            faults.extend(self.folders.iter().map(|folder| {
                format!(
                    "{}: the folder holds no config; its name must end in .json, .yaml or .yml, \
                     and not start with _ or a dot",
                    folder.display()
                )
            }));
        }
        if faults.is_empty() {
            Ok(definitions)
        } else {
            Err(ConfigErrors(faults))
        }
    }

    pub(super) fn load_each(&self) -> Result<Loads, ConfigErrors> {
        let load = |(name, path): (String, PathBuf)| {
            let definition = self.load_one(&name, &path);
            (name, definition)
        };
        let mut loads: Loads = self.list()?.into_iter().map(load).collect();
        forget_variables_in_use(&mut loads);
        Ok(loads)
    }

    fn load_one(&self, name: &str, path: &Path) -> Result<Definition, ConfigErrors> {
        let mut config = Config::load_with(path, &self.options)?;
        let process = &mut config.process;
        process.metrics.listen = self.listen.clone().or(process.metrics.listen.take());
        process.logging.level = self.log_level.unwrap_or(process.logging.level);
        Ok(Definition::new(name, config))
    }

    /// The file of each pipeline, by name.
    pub(super) fn list(&self) -> Result<BTreeMap<String, PathBuf>, ConfigErrors> {
        let (mut files, mut faults) = (Vec::new(), Vec::new());
        for path in &self.paths {
            if !self.folders.contains(path) {
                files.push(path.clone());
                continue;
            }
            match configs_in(path) {
                Ok(found) => files.extend(found),
                Err(error) => faults.push(format!("{}: cannot list it: {error}", path.display())),
            }
        }
        let mut named = BTreeMap::new();
        for file in files {
            let name = file.file_stem().unwrap_or_default().display().to_string();
            if let Some(other) = named.insert(name.clone(), file.clone()) {
                faults.push(format!(
                    "{} and {} would both be the pipeline {name}; rename one",
                    other.display(),
                    file.display()
                ));
            }
        }
        if faults.is_empty() {
            Ok(named)
        } else {
            Err(ConfigErrors(faults))
        }
    }

    fn refused_overrides(&self) -> Vec<String> {
        let is_refused =
            |setting: &&str| self.are_several() && self.options.overrides.touches(setting);
        let fault = |setting| {
            format!(
                "{setting} is replaced by --set or a NATS_SINKS_ variable, which would apply to \
                 every pipeline; set it in each config"
            )
        };
        OWN_SETTINGS
            .into_iter()
            .filter(is_refused)
            .map(fault)
            .collect()
    }
}

/// A variable that one config knows is no stray for the others.
fn forget_variables_in_use(loads: &mut Loads) {
    let of_each = Vec::from_iter(loads.values().flatten().map(|it| it.warnings.clone()));
    for definition in loads.values_mut().flatten() {
        definition.warnings.retain(|warning| {
            !is_of_stray_variable(warning) || of_each.iter().all(|own| own.contains(warning))
        });
    }
}

/// Links are followed, since Kubernetes mounts each file as one.
fn configs_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| is_config_name(path) && !path.is_dir());
    paths.sort();
    Ok(paths)
}
