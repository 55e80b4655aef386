//! What keeps two pipelines out of one process.

use std::path::PathBuf;

use nats_sink_model::config::ConfigErrors;

use super::Definition;
use crate::custody::ledger::ledger_directory;

/// The warnings about running these together, or every reason against it.
pub fn check_together(definitions: &[Definition]) -> Result<Vec<String>, ConfigErrors> {
    let (mut faults, mut warnings) = (Vec::new(), Vec::new());
    for (index, one) in definitions.iter().enumerate() {
        let first = &definitions[0];
        if let Some(section) = one.differs_from(&first.process) {
            faults.push(format!(
                "pipelines {} and {} differ in the section {section}, of which a process has one; \
                 put it in a file that both name in extends",
                first.name(),
                one.name()
            ));
        }
        let earlier = &definitions[..index];
        faults.extend(earlier.iter().find_map(|other| conflict(other, one)));
        warnings.extend(earlier.iter().find_map(|other| doubt(other, one)));
    }
    if faults.is_empty() {
        Ok(warnings)
    } else {
        Err(ConfigErrors(faults))
    }
}

pub(super) fn conflict(one: &Definition, other: &Definition) -> Option<String> {
    // Two of a kind are two workers of one consumer, which is allowed anywhere.
    if one.fingerprint == other.fingerprint {
        return None;
    }
    let (nats, other_nats) = (&one.pipeline.nats, &other.pipeline.nats);
    let both = format!("pipelines {} and {}", one.name(), other.name());
    if nats.names_consumer_of(other_nats) && nats.reaches_jetstream_of(other_nats) {
        return Some(format!(
            "{both} would share the consumer {} of stream {} with different sinks or settings, and \
             each would get only some of its messages; give each its own nats.consumer",
            nats.consumer, nats.stream
        ));
    }
    let shared = ledger_of(one).filter(|ours| ledger_of(other).as_ref() == Some(ours))?;
    Some(format!(
        "{both} would share the ledger in {}, and `verify` would miss the records of one in the \
         sinks of the other; give each its own custody.ledger.directory",
        shared.display()
    ))
}

/// Whether two addresses lead to one cluster cannot be told from a config.
pub(super) fn doubt(one: &Definition, other: &Definition) -> Option<String> {
    let nats = &one.pipeline.nats;
    let is_doubtful =
        one.fingerprint != other.fingerprint && nats.names_consumer_of(&other.pipeline.nats);
    is_doubtful.then(|| {
        format!(
            "pipelines {} and {} both name the consumer {} of stream {}; if their servers are of \
             one cluster, each gets only some of its messages",
            one.name(),
            other.name(),
            nats.consumer,
            nats.stream
        )
    })
}

fn ledger_of(definition: &Definition) -> Option<PathBuf> {
    let directory = ledger_directory(&definition.pipeline).ok()??;
    std::path::absolute(directory).ok()
}
