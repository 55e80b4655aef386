//! `nats-sink doctor`.

use futures_util::future::join_all;
use nats_sink_jetstream::inspect::Severity;
use nats_sink_model::json::Json;
use tracing::Instrument;

use super::configs::Configs;
use super::console::{Failure, say, warn_of};
use super::foreground::block_on;
use crate::config::Unset;
use crate::logging::{self, Level, OneLine};
use crate::reports::doctor::Diagnosis;
use crate::service::{Definition, check_together};

/// Each check holds a connection to NATS and one to each sink.
const MOST_AT_A_TIME: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    configs: Configs,
    /// Print the findings as JSON.
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let sources = arguments.configs.sources(Unset::Refuse);
    // The warnings about each config are among its findings.
    let definitions = sources.load()?;
    warn_of(&check_together(&definitions)?);
    logging::start_for(Level::Warning, sources.are_several());
    let diagnoses = block_on(async { Ok(diagnose(&definitions).await) })?;
    let named = definitions.iter().map(Definition::name).zip(&diagnoses);
    match (sources.are_several(), arguments.json) {
        (false, false) => say(diagnoses[0].to_text())?,
        (false, true) => say(format_args!("{:#}", diagnoses[0].to_json()))?,
        (true, false) => {
            let texts =
                named.map(|(name, it)| format!("Pipeline {}\n{}", OneLine(name), it.to_text()));
            say(Vec::from_iter(texts).join("\n\n"))?;
        }
        (true, true) => {
            let objects = named.map(|(name, it)| it.to_json().with("pipeline", name));
            say(format_args!("{:#}", Json::array(objects)))?;
        }
    }
    if diagnoses.iter().any(|it| it.count(Severity::Error) > 0) {
        return Err(Failure::Work(Vec::new()));
    }
    Ok(())
}

async fn diagnose(definitions: &[Definition]) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for group in definitions.chunks(MOST_AT_A_TIME) {
        let checks = group
            .iter()
            .map(|it| Diagnosis::of(&it.pipeline, &it.warnings).instrument(it.span()));
        diagnoses.extend(join_all(checks).await);
    }
    diagnoses
}
