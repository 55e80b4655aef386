//! `nats-sink sign`.

use std::path::PathBuf;

use nats_sink_model::config::EnvName;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Origin, Record};
use nats_sink_pipeline::ports::{Prepare, Verdict};

use super::console::{Failure, load_config, read_input, say};
use crate::custody::keys::from_environment;
use crate::rehearsal::labelling_stages;

#[derive(clap::Args)]
pub struct Arguments {
    /// The config file whose message_authenticity rules the message must pass.
    config: PathBuf,
    /// The file that holds the payload; `-` is standard input.
    payload: PathBuf,
    /// The subject that it will be published to.
    #[arg(long)]
    subject: String,
    /// A header that it will be published with, such as its Nats-Msg-Id. Repeatable.
    #[arg(long, short = 'H', value_name = "NAME:VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// The environment variable that holds the private Ed25519 key, or an HMAC secret in place of
    /// the rule's.
    #[arg(long, value_name = "ENV_NAME")]
    key_env: Option<String>,
    /// Print a JSON object, not header lines.
    #[arg(long)]
    json: bool,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("it must be NAME:VALUE")?;
    Ok((name.trim().into(), value.into()))
}

pub fn execute(arguments: Arguments) -> Result<(), Failure> {
    let config = load_config(&arguments.config)?.pipeline;
    let key = arguments
        .key_env
        .map(|name| from_environment(&EnvName::new(&name)?, "--key-env", 32..=1024));
    let key = key.transpose().map_err(Failure::config)?;
    let headers = arguments.header.into_iter();
    let payload = read_input(&arguments.payload)?;
    let message = Record::new(
        arguments.subject,
        headers.collect(),
        payload.into(),
        Origin::default(),
    );
    // The signature covers metadata as the worker will see it, defaults included.
    let stages = labelling_stages(&config).map_err(Failure::config)?;
    let prepared = stages.prepare(vec![message]).remove(0);
    if let Verdict::Reject(rejection) = prepared.verdict {
        return Err(Failure::work(format_args!("Cannot sign: {rejection}")));
    }
    let signed = config
        .message_authenticity
        .sign(&prepared.record, key.as_ref().map(|it| &it[..]));
    let headers = signed.map_err(Failure::config)?;
    if arguments.json {
        say(Json::object(
            headers.map(|(name, value)| (name, value.into())),
        ))
    } else {
        headers
            .iter()
            .try_for_each(|(name, value)| say(format_args!("{name}: {value}")))
    }
}
