//! Checks a config against the live systems, and changes nothing in them.

use std::time::Duration;

use futures_util::future::join_all;
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::inspect::{self, Finding, Severity};
use nats_sink_model::encryption::Keyring;
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::{CheckOutcome, Ending, Sink, SinkProfile, WriteError};
use nats_sink_pipeline::stages::Stages;
use nats_sink_storage::spec::SinkContext;

use super::collisions::find_collision;
use super::preview::{Preview, latest_messages};
use crate::config::{Destination, PipelineConfig};
use crate::custody::ledger::Ledger;
use crate::worker::largest_gather;

const SINK_WAIT: Duration = Duration::from_secs(30);
const SAMPLE_WAIT: Duration = Duration::from_secs(30);
const SAMPLE_SIZE: usize = 50;

/// Each finding, after the name of its check.
pub struct Diagnosis(Vec<(&'static str, Finding)>);

impl Diagnosis {
    pub async fn of(config: &PipelineConfig, warnings: &[String]) -> Self {
        let destinations = config.destinations.active();
        let open = |sink: &Destination<'_>| sink.config.open(&SinkContext::default());
        let sinks: Vec<_> = destinations.iter().map(open).collect();
        let profiles = Vec::from_iter(sinks.iter().flatten().map(|sink| sink.profile()));
        let check = |(sink, opened)| check_sink(config, sink, opened);
        let sinks = join_all(destinations.iter().copied().zip(sinks).map(check));
        let ((nats, connection), mut sinks) = tokio::join!(check_nats(config, &profiles), sinks);
        let mut sample = Vec::new();
        if let Some(connection) = connection {
            sample = check_sample(config, &connection, &sinks).await;
            for (sink, (finding, exists)) in destinations.into_iter().zip(&mut sinks) {
                if *exists && let Some(fault) = check_sequences(config, &connection, sink).await {
                    *finding = fault;
                }
            }
            connection.close().await;
        }
        let own = [
            ("config", check_config(config, warnings)),
            ("keys", check_keys(config)),
        ];
        let sinks = sinks.into_iter().map(|(finding, _)| finding).collect();
        let checks = own.into_iter().chain(nats);
        let checks = checks.chain([("sink", sinks), ("sample", sample)]);
        let named = checks.flat_map(|(name, all)| all.into_iter().map(move |one| (name, one)));
        Self(named.collect())
    }

    pub fn count(&self, severity: Severity) -> usize {
        let findings = self.0.iter();
        findings.filter(|(_, it)| it.severity == severity).count()
    }

    pub fn to_text(&self) -> String {
        let mut lines = Vec::new();
        for (check, finding) in &self.0 {
            let (severity, message) = (finding.severity.as_str(), &finding.message);
            lines.push(format!("{severity:8} {check:13} {message}"));
            if let Some(fix) = &finding.fix {
                lines.push(format!("{:22} Fix: {fix}.", ""));
            }
        }
        lines.push(format!(
            "Errors {}, warnings {}, skipped {}.",
            self.count(Severity::Error),
            self.count(Severity::Warning),
            self.count(Severity::Skipped)
        ));
        lines.join("\n")
    }

    pub fn to_json(&self) -> Json {
        let findings = self.0.iter().map(|(check, finding)| {
            json_object! {
                "check": *check,
                "severity": finding.severity.as_str(),
                "message": finding.message.as_str(),
                "fix": finding.fix.as_ref().map(Reason::as_str),
            }
        });
        json_object! {
            "errors": self.count(Severity::Error),
            "warnings": self.count(Severity::Warning),
            "skipped": self.count(Severity::Skipped),
            "findings": Json::array(findings),
        }
    }
}

fn or_well(faults: Vec<Finding>, message: &str) -> Vec<Finding> {
    if faults.is_empty() {
        vec![Finding::ok(message)]
    } else {
        faults
    }
}

fn check_config(config: &PipelineConfig, warnings: &[String]) -> Vec<Finding> {
    const FIX: &str = "Change that setting";
    let warnings = warnings.iter().map(|it| Finding::warning(it, FIX));
    let refusal = config.source().refuse_obstacles().err();
    let faults = warnings.chain(refusal.map(|it| Finding::error(it, FIX)));
    let faults = faults.chain(check_fields_have_dead_letters(config));
    or_well(faults.collect(), "the config is valid")
}

fn check_fields_have_dead_letters(config: &PipelineConfig) -> Option<Finding> {
    let mut sinks = config.destinations.active().into_iter();
    let sink = sinks.find(|sink| {
        sink.autos().next().is_some() || sink.fields().iter().any(|field| field.reads_payload())
    })?;
    let message = format!(
        "the fields of sink {} reject a payload that is not JSON or has a value that does not \
         fit, and there are no dead letters to keep such a message",
        sink.name
    );
    let fix = "Set dead_letter.enabled, with a subject that a stream keeps";
    (!config.dead_letter.enabled).then(|| Finding::warning(message, fix))
}

fn check_keys(config: &PipelineConfig) -> Vec<Finding> {
    let router = config.destinations.router();
    let stages = router.and_then(|router| Stages::new(config.stages(), router, Default::default()));
    // The stages stop at the first fault, and these keys are the last that they read.
    let keyring = Keyring::new(&config.encryption, "encryption");
    let mut faults = Vec::from_iter(stages.err().into_iter().chain(keyring.err()));
    faults.dedup();
    faults.extend(Ledger::of(config, &[]).err());
    let fix = "Give the worker, and this command, a usable key in that place";
    let faults = faults.into_iter().map(|it| Finding::error(it, fix));
    or_well(
        faults.collect(),
        "no key for encryption or signatures is missing",
    )
}

type Checks = Vec<(&'static str, Vec<Finding>)>;

/// With the connection that it made.
async fn check_nats(
    config: &PipelineConfig,
    sinks: &[SinkProfile],
) -> (Checks, Option<Connection>) {
    let connection = match Connection::open_now(&config.nats).await {
        Ok(connection) => connection,
        Err(reason) => {
            let fix = "Check that the server runs, and the URL, login and TLS settings under \
                       `nats`. The other checks of NATS need a connection";
            return (
                vec![("connection", vec![Finding::error(reason, fix)])],
                None,
            );
        }
    };
    let version = connection.client().server_info().version;
    let connected = Finding::ok(format_args!("logged in to nats-server {version}"));
    let delivery = config.delivery_to(sinks);
    let mut sections = config.source();
    (sections.delivery, sections.gather) = (&delivery, largest_gather(sinks));
    let mut checks = vec![("connection", vec![connected])];
    let mirrors_bucket = config.destinations.mirrors_bucket();
    checks.extend(inspect::check_setup(&connection, sections, mirrors_bucket).await);
    (checks, Some(connection))
}

fn name_of(destination: Destination<'_>) -> String {
    if destination.is_named {
        destination.to_string()
    } else {
        destination.name.to_owned()
    }
}

/// The worker runs without an optional sink.
fn rated_for(config: &PipelineConfig, destination: Destination<'_>, fault: Finding) -> Finding {
    if config.destinations.is_optional(destination) {
        fault.rated(Severity::Warning)
    } else {
        fault
    }
}

async fn check_sequences(
    config: &PipelineConfig,
    nats: &Connection,
    destination: Destination<'_>,
) -> Option<Finding> {
    let found = tokio::time::timeout(SINK_WAIT, find_collision(config, nats, destination)).await;
    let silence = |_| Reason::from(format!("no answer in {SINK_WAIT:?}"));
    let finding = match found.map_err(silence).flatten() {
        Ok(collision) => rated_for(config, destination, collision?),
        Err(cause) => Finding::skipped(
            format_args!("ready, but its sequences cannot be compared with the stream's: {cause}"),
            "Try again",
        ),
    };
    let message = format!("{}: {}", name_of(destination), finding.message).into();
    Some(Finding { message, ..finding })
}

/// Tries the config on the stream's latest messages. `sinks` has what [`check_sink`] found.
async fn check_sample(
    config: &PipelineConfig,
    nats: &Connection,
    sinks: &[(Finding, bool)],
) -> Vec<Finding> {
    let tried = tokio::time::timeout(SAMPLE_WAIT, async {
        inspect::check_may_browse(nats, config.nats.stream.as_str()).await?;
        let sample = latest_messages(config, nats, SAMPLE_SIZE).await?;
        let mut preview = Preview::of(config, sample).await?;
        for (position, (finding, _)) in sinks.iter().enumerate() {
            if finding.severity == Severity::Ok && preview.has_database(position) {
                // It fails for a file that is yet to be made, and the sink's finding says so.
                drop(preview.judge_by_columns(position).await);
            }
        }
        Ok::<_, Reason>(preview.findings())
    });
    let silence = |_| Reason::from(format!("no answer in {SAMPLE_WAIT:?}"));
    tried
        .await
        .map_err(silence)
        .flatten()
        .unwrap_or_else(|cause| {
            vec![Finding::skipped(
                format_args!("the config cannot be tried on the stream's messages: {cause}"),
                "Mend that, or give messages to `nats-sink preview --input`",
            )]
        })
}

/// With whether the destination exists and is ready.
pub(crate) async fn check_sink(
    config: &PipelineConfig,
    destination: Destination<'_>,
    opened: Result<Box<dyn Sink>, Reason>,
) -> (Finding, bool) {
    let name = name_of(destination);
    let fault = |reason, fix| Finding::error(format_args!("{name}: {reason}"), fix);
    let sink = match opened {
        Ok(sink) => sink,
        Err(reason) => {
            return (
                fault(reason, "Supply that to the worker, and to this command"),
                false,
            );
        }
    };
    let checked = tokio::time::timeout(SINK_WAIT, async {
        let checked = sink.check_read_only().await;
        // Nothing was written, so a failure to close loses nothing.
        drop(sink.close(Ending::Aborted).await);
        checked
    });
    let silence = |_| WriteError::Unavailable(format!("no answer in {SINK_WAIT:?}").into());
    let fault = match checked.await.map_err(silence).flatten() {
        Ok(CheckOutcome::Ready) => return (Finding::ok(format_args!("{name}: ready")), true),
        Ok(CheckOutcome::WillCreate(what)) => {
            return (
                Finding::ok(format_args!("{name}: `run` will create {what}")),
                false,
            );
        }
        Ok(CheckOutcome::Unknown) => {
            let finding = Finding::skipped(
                format_args!("{name}: it cannot be checked without the risk of a change"),
                "Run `nats-sink test-sink`, which may create what the config says to create",
            );
            return (finding, false);
        }
        Err(WriteError::Unavailable(reason)) => fault(
            reason,
            "Check that the destination runs, has room and can be reached from here",
        ),
        Err(error) => fault(
            Reason::new(error),
            "Change the destination or the sink's settings as that says",
        ),
    };
    (rated_for(config, destination, fault), false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Starter;

    #[test]
    fn a_missing_signing_key_of_the_ledger_is_an_error() {
        let mut starter = Starter::new("nats://localhost:4222", "S", "file", None).unwrap();
        let severity = |starter: &Starter| check_keys(&starter.read().unwrap())[0].severity;
        starter.set("custody.enabled", true, "the test");
        assert_eq!(severity(&starter), Severity::Ok);
        starter.set("custody.ledger.directory", "ledger", "the test");
        starter.set(
            "custody.ledger.signing_key_b64_env",
            "NEVER_SET",
            "the test",
        );
        assert_eq!(severity(&starter), Severity::Error);
    }
}
