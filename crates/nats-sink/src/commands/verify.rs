//! `nats-sink verify`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::Reason;

use super::console::{Failure, load_config_quietly_with, say};
use super::foreground::{Progress, block_on};
use crate::config::Overrides;
use crate::custody::ledger::Head;
use crate::custody::verify::{Audit, Count, Options, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file with which the records were stored.
    config: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    options: Options,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config_quietly_with(&arguments.config, &arguments.overrides)?;
    let options = arguments.options;
    if config.custody.ledger.is_some() && options.public_key.is_empty() {
        tracing::warn!("the ledger is not checked without --public-key");
    }
    let progress = Progress::start("records");
    let audit = block_on(async { Ok(verify(&config, &options, progress.counter()).await) });
    drop(progress);
    let mut audit = audit?.map_err(unchecked)?;
    let is_only_check = !options.against_stream && options.public_key.is_empty();
    if is_only_check && audit.count(Count::WithoutCustody) > 0 {
        let advice = "records without custody data can be checked only with --against-stream";
        audit.obstacles.push(advice.into());
    }
    let print = if arguments.json {
        print_json
    } else {
        print_text
    };
    let findings = print(&audit)?;
    let obstacles = audit.obstacles.iter();
    let mut lines: Vec<_> = obstacles
        .map(|it| format!("Could not check: {it}"))
        .collect();
    if findings > 0 {
        lines.push(format!("Verification failed, with {findings} finding(s)."));
        return Err(Failure::Work(lines));
    }
    lines
        .is_empty()
        .then_some(())
        .ok_or(Failure::Unchecked(lines))
}

fn unchecked(cause: anyhow::Error) -> Failure {
    Failure::Unchecked(vec![format!("Could not check: {cause:#}")])
}

/// Returns their number.
fn print_findings(audit: &Audit, json: bool) -> Result<u64, Failure> {
    let (mut count, mut printed) = (0, Ok(()));
    let listed = audit.each_finding(|finding| {
        count += 1;
        if printed.is_ok() {
            printed = match (json, count) {
                (false, _) => say(finding),
                (true, 1) => say(format_args!(" {}", finding.to_json())),
                (true, _) => say(format_args!(",{}", finding.to_json())),
            };
        }
        Ok(())
    });
    listed.map_err(unchecked).and(printed).map(|()| count)
}

fn ends(range: &Option<RangeInclusive<u64>>) -> Option<[u64; 2]> {
    range.as_ref().map(|range| [*range.start(), *range.end()])
}

fn print_text(audit: &Audit) -> Result<u64, Failure> {
    let findings = print_findings(audit, false)?;
    for count in Count::ALL {
        if audit.count(*count) > 0 || *count == Count::Records {
            say(format_args!("{}: {}", count.names().1, audit.count(*count)))?;
        }
    }
    let expired = "Sequences that retention has removed, which cannot be judged";
    for (range, words) in [
        (&audit.judged, "Sequences compared with the stream"),
        (&audit.expired, expired),
    ] {
        if let Some([first, last]) = ends(range) {
            say(format_args!("{words}: {first} to {last}"))?;
        }
    }
    for head in &audit.heads {
        say(Reason::new(format_args!("Ledger head: {head}")))?;
    }
    if findings == 0 && audit.obstacles.is_empty() {
        say("No findings.")?;
    }
    Ok(findings)
}

/// The findings are printed one by one, because there may be millions.
fn print_json(audit: &Audit) -> Result<u64, Failure> {
    say(r#"{"findings":["#)?;
    let findings = print_findings(audit, true)?;
    let status = match findings {
        0 if audit.obstacles.is_empty() => "ok",
        0 => "unchecked",
        _ => "failed",
    };
    let named = |count: &Count| (count.names().0, audit.count(*count).into());
    let rest = json_object! {
        "status": status,
        "counts": Json::object(Count::ALL.iter().map(named)),
        "compared_sequences": ends(&audit.judged).map(Json::array),
        "expired_sequences": ends(&audit.expired).map(Json::array),
        "heads": Json::array(audit.heads.iter().map(Head::to_string)),
        "could_not_check": Json::array(audit.obstacles.iter().map(Reason::as_str)),
    };
    say(format_args!("],{}", &rest.to_string()[1..]))?;
    Ok(findings)
}
