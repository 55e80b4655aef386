//! `nats-sink validate`.

use std::path::PathBuf;

use nats_sink_model::sink::OptionalWait;
use nats_sink_pipeline::stages::routing::Target;

use super::console::{ACK_POLICY, Failure, load_config, note_untested_sinks, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The JSON config file.
    config: PathBuf,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config(&arguments.config)?.pipeline;
    note_untested_sinks(&config);
    let destinations = config.destinations;
    say("Configuration is valid.")?;
    say(format!("Active sink: {}", destinations.active_type()))?;
    say(ACK_POLICY)?;
    let mut named: Vec<_> = destinations.named().collect();
    named.sort_by_key(|sink| sink.name);
    if !named.is_empty() {
        let listed: Vec<_> = named.iter().map(ToString::to_string).collect();
        say(format!("Named sinks: {}", listed.join(", ")))?;
    }
    let routing = &destinations.routing;
    if !routing.default_targets.is_empty() {
        say(format!(
            "Default route targets: {}",
            list(&routing.default_targets)
        ))?;
    }
    if !routing.routes.is_empty() {
        say("Route target references:")?;
    }
    for route in routing.routes.iter() {
        say(format!("  - {}: {}", route.name, list(&route.targets)))?;
    }
    Ok(())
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
