//! The commands that make, check and show a policy.

use std::collections::BTreeSet;
use std::path::PathBuf;

use nats_sink_model::config::{ConfigErrors, Setting};
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::metrics::Spec;

use super::{Failure, PolicyFile, ReadConfig, say};
use crate::files;
use crate::inspect::{catalogue_kind, spec_json};
use crate::policy::{Policy, SubjectHint};

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The worker's config
    config_file: PathBuf,
    /// Where to write the policy
    policy_file: PathBuf,
    /// The value for prometheus.output_file
    #[arg(long, value_name = "FILE")]
    output_file: Option<String>,
    /// Replace the policy if it exists
    #[arg(long)]
    overwrite: bool,
}

impl Init {
    pub(super) fn run(self, read_config: ReadConfig) -> Result<(), Failure> {
        let path = self.policy_file.display().to_string();
        let write = || {
            let config = read_config(&self.config_file)?;
            let namespace = config
                .get("metrics")
                .and_then(|metrics| metrics.get("namespace"));
            let hints = subjects(&config)
                .into_iter()
                .map(|subject| Json::object([("subject", subject.into())]));
            let policy = Json::object([("subjects", Json::array(hints))])
                .with("namespace", namespace.cloned())
                .with(
                    "prometheus",
                    Json::object([("output_file", self.output_file.into())]),
                );
            let text = Policy::from_json(&policy.to_string())?.text_for(&self.policy_file) + "\n";
            if !self.overwrite && self.policy_file.symlink_metadata().is_ok() {
                return Err(ConfigErrors(vec![format!(
                    "{path} exists already; --overwrite replaces it"
                )]));
            }
            files::replace_with_mode(&self.policy_file, &text, files::GROUP)
                .map_err(|error| ConfigErrors(vec![format!("cannot write {path}: {error}")]))
        };
        write().map_err(|errors| Failure::each("Observability policy generation", errors))?;
        say(format_args!(
            "Generated disabled observability policy: {path}"
        ))?;
        say("Nothing is shared until you enable it and allow some metrics.")
    }
}

fn subjects(config: &Json) -> BTreeSet<&str> {
    let lists = [
        ("encryption", "rules"),
        ("message_metadata", "rules"),
        ("sink", "table_routes"),
    ];
    let rules = lists
        .iter()
        .filter_map(|(section, key)| config.get(section)?.get(key)?.as_array());
    let holders = rules.flatten().chain(config.get("nats"));
    holders
        .filter_map(|holder| holder.get("subject")?.as_str())
        .collect()
}

pub(super) fn validate(policy: &Policy) -> Result<(), Failure> {
    say(format_args!(
        "Observability policy is valid.\n{}",
        summary(policy)
    ))
}

fn summary(policy: &Policy) -> String {
    let mut lines = vec![
        format!("schema={}", policy.schema),
        format!("enabled={}", policy.enabled),
        format!("namespace={}", policy.namespace),
    ];
    let effective = policy.effective();
    let members = || effective.as_object().into_iter().flatten();
    for (section, settings) in members().filter(|(section, _)| *section != "subject_metrics") {
        for switch in ["enabled", "prometheus_enabled"] {
            lines.extend(
                settings
                    .get(switch)
                    .map(|is_on| format!("{section}_{switch}={is_on}")),
            );
        }
    }
    lines.extend(
        members().filter_map(|(list, items)| Some(format!("{list}={}", items.as_array()?.len()))),
    );
    lines.join("\n")
}

pub(super) fn alloy_config(policy: &Policy) -> Result<(), Failure> {
    let text = if policy.enabled && policy.grafana_alloy.enabled {
        policy.grafana_alloy.config_text()
    } else {
        Err("Grafana Alloy export is disabled by observability policy".into())
    };
    say(text.map_err(|reason| Failure::new("Grafana Alloy config", reason))?)
}

#[derive(Debug, clap::Args)]
pub struct Show {
    #[command(flatten)]
    policy: PolicyFile,
    /// How to print it
    #[arg(long, short, default_value = "json")]
    format: PolicyFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum PolicyFormat {
    Json,
    Summary,
}

impl Show {
    pub(super) fn run(self) -> Result<(), Failure> {
        say(match self.format {
            PolicyFormat::Json => Policy::shown(&self.policy.policy_file)
                .map_err(|errors| Failure::each("Observability policy", errors))?,
            PolicyFormat::Summary => summary(&self.policy.load()?),
        })
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ListFormat {
    Table,
    Json,
    Names,
    Shell,
}

#[derive(Debug, clap::Args)]
pub struct ListMetrics {
    /// How to print them
    #[arg(long, short, default_value = "table")]
    format: ListFormat,
    /// List the metrics that nats-sinks lacks too
    #[arg(long)]
    include_extra: bool,
}

impl ListMetrics {
    pub(super) fn run(self) -> Result<(), Failure> {
        let specs = || Spec::all().filter(|spec| self.include_extra || !spec.is_extra);
        let each = |line: &dyn Fn(Spec) -> String| specs().map(line).collect::<Vec<_>>().join("\n");
        let width = specs()
            .map(|spec| spec.name.len())
            .max()
            .unwrap_or_default();
        let row = |name, kind, description| format!("{name:width$}  {kind:9}  {description}");
        say(match self.format {
            ListFormat::Table => {
                let rows = each(&|spec| row(spec.name, catalogue_kind(spec), spec.description));
                format!("{}\n{rows}", row("METRIC", "KIND", "DESCRIPTION"))
            }
            ListFormat::Json => format!("{:#}", Json::array(specs().map(spec_json))),
            ListFormat::Names => each(&|spec| spec.name.into()),
            ListFormat::Shell => {
                each(&|spec| format!("{}={}", spec.name.to_uppercase(), catalogue_kind(spec)))
            }
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct ListSubjects {
    #[command(flatten)]
    policy: PolicyFile,
    /// How to print them
    #[arg(long, short, default_value = "table")]
    format: ListFormat,
    /// List only those that are enabled
    #[arg(long)]
    enabled_only: bool,
}

impl ListSubjects {
    pub(super) fn run(self) -> Result<(), Failure> {
        let mut hints = self.policy.load()?.subjects;
        hints.retain(|hint| hint.enabled || !self.enabled_only);
        let lines: Vec<String> = match self.format {
            ListFormat::Table => {
                let heading = "SUBJECT  ENABLED  SHARE_SUBJECT_LABEL  ALLOWED_METRICS".to_owned();
                [heading]
                    .into_iter()
                    .chain(hints.iter().map(table_line))
                    .collect()
            }
            ListFormat::Json => vec![
                hints
                    .effective()
                    .to_json(Style::CANONICAL_ASCII.pretty(true)),
            ],
            ListFormat::Names => hints.iter().map(|hint| hint.subject.to_string()).collect(),
            ListFormat::Shell => (1..).zip(&hints).map(shell_line).collect(),
        };
        say(lines.join("\n"))
    }
}

fn table_line(hint: &SubjectHint) -> String {
    let SubjectHint {
        subject,
        enabled,
        share_subject_label,
        allowed_metrics,
        ..
    } = hint;
    format!(
        "{subject}  {enabled}  {share_subject_label}  {}",
        allowed_metrics.join(",")
    )
}

fn shell_line((number, hint): (usize, &SubjectHint)) -> String {
    let name = hint
        .subject
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let name = match name.trim_matches('_') {
        "" => "SUBJECT".into(),
        name => name.to_uppercase(),
    };
    // Unquoted, the `>` of a subject would make a shell that reads this overwrite a file.
    let is_plain = hint
        .subject
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-._*".contains(c));
    let value = if is_plain {
        hint.subject.to_string()
    } else {
        format!("'{}'", hint.subject.replace('\'', r"'\''"))
    };
    format!("NATS_SINKS_SUBJECT_{number}_{name}={value}")
}
