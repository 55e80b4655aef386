//! The environment variables and the flags that replace values of the file.

use std::env::{self, VarError};

use nats_sink_model::config::{ConfigErrors, Document, nearest};

use super::context;

const PREFIX: &str = "NATS_SINKS_";
const NO_EFFECT: &str = "this variable has no effect";

/// Each variable, and the setting that it replaces.
#[rustfmt::skip]
pub const OVERRIDES: &[(&str, &str)] = &[
    ("NATS_SINKS_ADVISORIES_ENABLED", "advisories.enabled"),
    ("NATS_SINKS_CONSUMER_MANAGEMENT_MODE", "consumer_management.mode"),
    ("NATS_SINKS_CUSTODY_ALGORITHM", "custody.algorithm"),
    ("NATS_SINKS_CUSTODY_ENABLED", "custody.enabled"),
    ("NATS_SINKS_CUSTODY_KEY_ID", "custody.key_id"),
    ("NATS_SINKS_ENCRYPTION_ALGORITHM", "encryption.algorithm"),
    ("NATS_SINKS_ENCRYPTION_ENABLED", "encryption.enabled"),
    ("NATS_SINKS_ENCRYPTION_KEY_B64_ENV", "encryption.key_b64_env"),
    ("NATS_SINKS_ENCRYPTION_KEY_ID", "encryption.key_id"),
    ("NATS_SINKS_LOG_LEVEL", "logging.level"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_ALGORITHM_HEADER", "message_authenticity.algorithm_header"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_ENABLED", "message_authenticity.enabled"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_KEY_ID_HEADER", "message_authenticity.key_id_header"),
    ("NATS_SINKS_MESSAGE_AUTHENTICITY_SIGNATURE_HEADER", "message_authenticity.signature_header"),
    ("NATS_SINKS_CLASSIFICATION_DEFAULT", "message_metadata.classification.default"),
    ("NATS_SINKS_CLASSIFICATION_HEADER", "message_metadata.classification.header"),
    ("NATS_SINKS_LABELS_DEFAULT", "message_metadata.labels.default"),
    ("NATS_SINKS_LABELS_HEADER", "message_metadata.labels.header"),
    ("NATS_SINKS_PRIORITY_DEFAULT", "message_metadata.priority.default"),
    ("NATS_SINKS_PRIORITY_HEADER", "message_metadata.priority.header"),
    ("NATS_SINKS_MISSION_METADATA_ENABLED", "mission_metadata.enabled"),
    ("NATS_SINKS_MISSION_METADATA_HEADER", "mission_metadata.header"),
    ("NATS_SINKS_NATS_CONSUMER", "nats.consumer"),
    ("NATS_SINKS_NATS_NO_ECHO", "nats.no_echo"),
    ("NATS_SINKS_NATS_STREAM", "nats.stream"),
    ("NATS_SINKS_NATS_SUBJECT", "nats.subject"),
    ("NATS_SINKS_NATS_URL", "nats.url"),
    ("NATS_SINKS_SECURITY_LABELS_ENABLED", "security_labels.enabled"),
    ("NATS_SINKS_SECURITY_LABELS_HEADER", "security_labels.header"),
    ("NATS_SINKS_SINK_TYPE", "sink.type"),
];

// The flags that change a config. A doc comment would become the help of each command.
#[derive(Clone, Default, derive_more::Debug, clap::Args)]
#[debug("Overrides")]
pub struct Overrides {
    /// Replace a setting, such as delivery.batch_size=500. It may be repeated.
    #[arg(long, value_name = "PATH=VALUE")]
    pub set: Vec<String>,
    /// A context of the NATS CLI, in place of the config's servers, login and TLS files.
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Overrides {
    /// True if `--set` or a variable replaces the setting under these dotted keys.
    pub fn touches(&self, dotted: &str) -> bool {
        let is_within = |inner: &str, outer: &str| {
            let rest = inner.strip_prefix(outer);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let assigned = self.set.iter().filter_map(|it| it.split('=').next());
        let in_environment = OVERRIDES
            .iter()
            .filter(|(name, _)| env::var_os(name).is_some());
        let mut paths = assigned.chain(in_environment.map(|(_, setting)| *setting));
        paths.any(|path| is_within(path, dotted) || is_within(dotted, path))
    }

    /// The variables come first, so the flags win.
    pub(super) fn apply(&self, document: &mut Document) -> Result<(), ConfigErrors> {
        apply_variables(document)?;
        if let Some(name) = &self.context {
            context::choose(document, name);
        }
        let mut assignments = self.set.iter();
        assignments.try_for_each(|assignment| document.assign(assignment, "--set"))
    }
}

/// A warning for each variable with our prefix that neither we nor the config know.
pub(super) fn stray_variables(is_mentioned: impl Fn(&str) -> bool) -> Vec<String> {
    let known = Vec::from_iter(OVERRIDES.iter().map(|&(name, _)| &name[PREFIX.len()..]));
    // Kubernetes sets the first two for a service named nats-sinks, and `nats-sink-observe` prints
    // the last.
    let is_foreign = |rest: &str| {
        let mut words = rest.split('_');
        words.any(|word| matches!(word, "PORT" | "SERVICE")) || rest.starts_with("SUBJECT_")
    };
    let warning = |name: String| {
        let rest = name.strip_prefix(PREFIX)?;
        if known.contains(&rest) || is_foreign(rest) || is_mentioned(&name) {
            return None;
        }
        let ends_alike = known
            .iter()
            .copied()
            .find(|it| it.ends_with(&format!("_{rest}")));
        let advice = match ends_alike.or_else(|| nearest(rest, &known)) {
            Some(meant) => format!("did you mean {PREFIX}{meant}?"),
            None => "a config takes any variable as ${NAME}".to_owned(),
        };
        Some(format!("{}: {NO_EFFECT}; {advice}", name.escape_debug()))
    };
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut warnings: Vec<_> = names.filter_map(warning).collect();
    warnings.sort();
    warnings
}

/// True for a warning of [`stray_variables`].
pub(crate) fn is_of_stray_variable(warning: &str) -> bool {
    warning.starts_with(PREFIX) && warning.contains(NO_EFFECT)
}

fn apply_variables(document: &mut Document) -> Result<(), ConfigErrors> {
    for (variable, setting) in OVERRIDES {
        match env::var(variable) {
            Ok(value) => document.set(setting, value.into(), variable),
            Err(VarError::NotPresent) => {}
            Err(VarError::NotUnicode(_)) => {
                return Err(ConfigErrors(vec![format!(
                    "{variable}: {setting}: must be UTF-8"
                )]));
            }
        }
    }
    Ok(())
}
