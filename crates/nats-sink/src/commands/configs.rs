//! The arguments of the commands that take several configs.

use std::path::PathBuf;

use super::console::{Failure, warn_of};
use crate::config::{LoadOptions, Overrides, Unset};
use crate::service::{Definition, Sources, check_together};

#[derive(clap::Args)]
pub struct Configs {
    /// Config files in JSON or YAML, or folders of them. Each is a pipeline, named after its file.
    #[arg(required = true, value_name = "CONFIG")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Configs {
    pub fn sources(&self, unset: Unset) -> Sources {
        let options = LoadOptions {
            unset,
            ..LoadOptions::from(&self.overrides)
        };
        Sources::new(self.paths.clone(), options)
    }
}

/// Loads pipelines that are to run in one process, and prints the warnings about them.
pub fn load_together(sources: &Sources) -> Result<Vec<Definition>, Failure> {
    let definitions = load_apart(sources)?;
    warn_of(&check_together(&definitions)?);
    Ok(definitions)
}

/// The same, for pipelines that may run anywhere.
pub fn load_apart(sources: &Sources) -> Result<Vec<Definition>, Failure> {
    let definitions = sources.load()?;
    let mut warnings = Vec::new();
    for definition in &definitions {
        // A base that several configs extend would repeat its warnings for each.
        let mut own = definition.warnings.clone();
        own.retain(|warning| !warnings.contains(warning));
        warnings.append(&mut own);
    }
    warn_of(&warnings);
    Ok(definitions)
}

/// What stands before a line about one pipeline, if there can be several.
pub fn prefix(are_several: bool, name: &str) -> String {
    if are_several {
        format!("{}: ", crate::logging::OneLine(name))
    } else {
        String::new()
    }
}
