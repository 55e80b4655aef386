//! The layout of `nats-sink --help`. Clap itself can list commands only under one heading.

use clap::Subcommand;

use super::Command;

/// Each heading with its commands, in the order in which a user meets them.
#[rustfmt::skip]
const JOBS: &[(&str, &[&str])] = &[
    ("Get started", &["init", "preview", "doctor"]),
    ("Store messages", &["run", "ingest", "replay-spool"]),
    ("Work on a config", &["validate", "infer-fields", "test-sink", "show-effective-config", "stream-plan"]),
    ("See what is there", &["status", "inspect-ordered", "query-lineage", "export-catalogue-manifest"]),
    ("Repair and restore", &["dlq", "replay", "restore"]),
    ("Prove and protect", &["verify", "trace", "decrypt", "sign", "keygen"]),
    ("Set up this machine", &["install-duckdb", "completions", "schema"]),
];

pub fn template() -> String {
    let program = Command::augment_subcommands(clap::Command::new("nats-sink"));
    let styles = program.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let names = program.get_subcommands().map(clap::Command::get_name);
    let width = names.map(str::len).max().unwrap_or_default();
    let mut lines = vec!["{about-with-newline}\n{usage-heading} {usage}".to_owned()];
    for (job, names) in JOBS {
        lines.push(format!("\n{heading}{job}:{heading:#}"));
        // A build may lack the Cargo feature of a command.
        for command in names.iter().filter_map(|it| program.find_subcommand(it)) {
            let name = command.get_name();
            let summary = command.get_about().cloned().unwrap_or_default();
            lines.push(format!("  {literal}{name:width$}{literal:#}  {summary}"));
        }
    }
    lines.push(format!("\n{heading}Options:{heading:#}\n{{options}}"));
    lines.push("\n`nats-sink help COMMAND` shows the options of a command.".to_owned());
    lines.join("\n")
}
