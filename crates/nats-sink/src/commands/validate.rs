//! `nats-sink validate`.

use nats_sink_model::sink::OptionalWait;
use nats_sink_pipeline::stages::routing::Target;

use super::configs::{Configs, load_together, prefix};
use super::console::{ACK_POLICY, Failure, note_untested_sinks, say};
use crate::config::{Destinations, Unset};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configs: Configs,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let sources = arguments.configs.sources(Unset::Warn);
    let definitions = load_together(&sources)?;
    note_untested_sinks(definitions.iter().map(|it| &*it.pipeline));
    say("Configuration is valid.")?;
    for definition in &definitions {
        let prefix = prefix(sources.are_several(), definition.name());
        for line in describe(&definition.pipeline.destinations) {
            say(format!("{prefix}{line}"))?;
        }
    }
    Ok(())
}

fn describe(destinations: &Destinations) -> Vec<String> {
    let active = format!("Active sink: {}", destinations.active_type());
    let mut lines = vec![active, ACK_POLICY.to_owned()];
    let mut named: Vec<_> = destinations.named().collect();
    named.sort_by_key(|sink| sink.name);
    if !named.is_empty() {
        let listed: Vec<_> = named.iter().map(ToString::to_string).collect();
        lines.push(format!("Named sinks: {}", listed.join(", ")));
    }
    let routing = &destinations.routing;
    if !routing.default_targets.is_empty() {
        let targets = list(&routing.default_targets);
        lines.push(format!("Default route targets: {targets}"));
    }
    if !routing.routes.is_empty() {
        lines.push("Route target references:".to_owned());
    }
    for route in routing.routes.iter() {
        let targets = if route.drop {
            "drop".into()
        } else {
            list(&route.targets)
        };
        lines.push(format!("  - {}: {targets}", route.name));
    }
    lines
}

fn list(targets: &[Target]) -> String {
    let describe = |target: &Target| match target.optional_wait() {
        Some(OptionalWait { minimum, timeout }) => format!(
            "{} (optional, minimum_wait_ms={}, timeout_ms={})",
            target.sink,
            minimum.as_millis(),
            timeout.as_millis()
        ),
        None if target.required => format!("{} (required)", target.sink),
        None => format!("{} (optional)", target.sink),
    };
    targets.iter().map(describe).collect::<Vec<_>>().join(", ")
}
