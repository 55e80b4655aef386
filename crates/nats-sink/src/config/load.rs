//! The steps from a file to a config: its bases, the overrides, values from outside, the context.

use std::path::Path;

use nats_sink_model::config::{ConfigErrors, Document, System, Unset};

use super::overrides::stray_variables;
use super::{Config, Overrides, OwnSinkType, context, file};

#[derive(Clone, Default)]
pub struct LoadOptions {
    pub overrides: Overrides,
    pub unset: Unset,
    pub(crate) own_types: Vec<OwnSinkType>,
}

impl From<&Overrides> for LoadOptions {
    fn from(overrides: &Overrides) -> Self {
        Self {
            overrides: overrides.clone(),
            ..Self::default()
        }
    }
}

impl Config {
    /// Reads every file anew. It connects to nothing, but it starts the allowed plugins, which
    /// check their own settings.
    pub fn load(path: &Path) -> Result<Self, ConfigErrors> {
        Self::load_with(path, &LoadOptions::default())
    }

    pub fn load_with(path: &Path, options: &LoadOptions) -> Result<Self, ConfigErrors> {
        let mut system = System::default();
        let mut document = file::read(path, &mut system)?;
        let written = document.clone();
        options.overrides.apply(&mut document)?;
        let strays = stray_variables(|name| written.mentions(name) || document.mentions(name));
        let mut config = Self::complete(document, options, system)?;
        config.warnings.extend(strays);
        Ok(config)
    }

    /// JSON that a program has put together, so there are no overrides and no references.
    pub(crate) fn parse_with(text: &str, own: &[OwnSinkType]) -> Result<Self, ConfigErrors> {
        let mut document = Document::parse("config", text.as_bytes())?;
        context::apply(&mut document, Unset::Refuse, &mut Vec::new())?;
        Self::of(&document, own)
    }

    /// Fills in what comes from outside, and reads the result.
    pub(super) fn complete(
        mut document: Document,
        options: &LoadOptions,
        mut system: System,
    ) -> Result<Self, ConfigErrors> {
        document.fill(&mut system, options.unset)?;
        let warning = context::apply(&mut document, options.unset, &mut system.files)?;
        let mut config = Self::of(&document, &options.own_types)?;
        config.warnings.extend(warning);
        system.files.sort();
        system.files.dedup();
        config.files = system.files;
        Ok(config)
    }
}
