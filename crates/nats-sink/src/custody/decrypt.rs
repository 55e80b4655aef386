//! Restores the bytes that a publisher sent.

use anyhow::{Result, bail};
use nats_sink_jetstream::DeadLetter;
use nats_sink_model::config::Setting;
use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Headers, Origin, Reason, Record, Sha256};

use super::content::{Body, Digest, ENVELOPE_KEY, Fidelity, WRAPPER_KEY};
use super::keys::from_environment;
use super::stored::{Unread, document, find, integer, spool};
use super::trace::{Query, Story};
use crate::config::PipelineConfig;

/// Keys of any generation, each under its `key_id`.
#[derive(Debug, Default)]
pub struct Keys(Vec<Keyring>);

impl Keys {
    /// From `ID=ENV_NAME`.
    pub fn add(&mut self, option: &str) -> Result<(), Reason> {
        let advice = "--key must be ID=ENV_NAME: a key_id, and the variable that holds its key";
        let pair = option.rsplit_once('=').filter(|(_, name)| !name.is_empty());
        let (id, variable) = pair.ok_or(advice)?;
        from_environment(variable, "--key", 32..=32)?;
        Ok(self
            .add_section(id, "key_b64_env", variable)
            .map_err(|_| advice)?)
    }

    /// `setting` is the one of `encryption` that `value` is for.
    pub fn add_section(&mut self, id: &str, setting: &str, value: &str) -> Result<(), Reason> {
        let section = Json::object([
            ("enabled", true.into()),
            ("key_id", id.into()),
            (setting, value.into()),
        ]);
        let section = EncryptionConfig::from_json(&section.to_string()).map_err(Reason::new)?;
        self.0.push(Keyring::new(&section, "encryption")?);
        Ok(())
    }

    /// The keys of `encryption`. They need not be at hand if others were added.
    pub fn add_configured(&mut self, config: &PipelineConfig) -> Result<(), Reason> {
        match Keyring::new(&config.encryption, "encryption") {
            Ok(keyring) if config.encryption.enabled || !config.encryption.rules.is_empty() => {
                self.0.push(keyring);
            }
            Err(cause) if self.is_empty() => return Err(cause),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn open(&self, envelope: &Envelope) -> Result<Vec<u8>, Reason> {
        let mut opened = self.0.iter().filter_map(|keys| keys.open(envelope).ok());
        opened.next().ok_or_else(|| {
            Reason::new(format_args!(
                "it does not decrypt: give its key as --key {}=ENV_NAME; if that was done, the key \
                 is another or the envelope was altered",
                envelope.key_id
            ))
        })
    }

    /// True if one of the keys is meant for this envelope.
    pub(super) fn has_key_of(&self, envelope: &Envelope) -> bool {
        (self.0.iter()).any(|keys| keys.named(&envelope.key_id).next().is_some())
    }

    /// True if `keyed` stands for `plain` under one of the keys.
    pub(super) fn is_keyed_digest(&self, keyed: Digest, plain: Digest) -> bool {
        let mut sealers = self.0.iter().flat_map(Keyring::sealers);
        sealers.any(|sealer| sealer.keyed_digest(Sha256(plain.0)).0 == keyed.0)
    }

    /// `fields` are what is stored beside the payload.
    fn restore(&self, body: &Body, fields: &Json) -> Result<Vec<u8>> {
        let bytes = body.payload.bytes();
        let tree = Json::parse(bytes).ok();
        if let Some(sealed) = tree.filter(|tree| tree.get(ENVELOPE_KEY).is_some()) {
            return Ok(self.open(&Envelope::from_tree(&sealed)?)?);
        }
        if !is_as_published(body, fields) {
            bail!("it is not encrypted, and its JSON is not known to be stored byte for byte");
        }
        Ok(bytes.to_vec())
    }

    fn restore_letter(&self, letter: DeadLetter) -> Result<Vec<u8>> {
        match letter.payload {
            None => bail!("the dead letter was written without its payload"),
            Some(payload) if letter.is_sealed == Some(false) => Ok(payload.bytes().to_vec()),
            Some(payload) => self.restore(&Body::exact(payload), &Json::Null),
        }
    }
}

fn is_as_published(body: &Body, fields: &Json) -> bool {
    if let Some(stated) = find(fields, &["payload_info", "sha256"]).and_then(Json::as_str) {
        return Digest::parse(stated) == Some(body.content.exact);
    }
    // A row of a table has no digest. We never change a token, so its size shows that it is whole.
    let number = |path: &[&str]| find(fields, path).and_then(integer);
    let size = number(&["metadata", "payload", "delivered_size_bytes"]);
    let is_whole = size == i64::try_from(body.payload.len()).ok();
    // nats-sinks may have sorted the keys. Its times carry float noise, and ours never do.
    let is_ours = (TIMES.iter()).all(|time| number(&[time]).is_none_or(|ns| ns % 1000 == 0));
    match body.content.fidelity {
        Fidelity::Exact => true,
        Fidelity::Tokens => is_whole,
        Fidelity::Canonical => is_whole && is_ours,
        Fidelity::Normalised => false,
    }
}

const TIMES: [&str; 3] = [
    "jetstream_timestamp_epoch_ns",
    "received_at_epoch_ns",
    "stored_at_epoch_ns",
];

/// From a record, a line of an archive, a spool file, a dead letter's body or a bare envelope.
pub fn from_file(place: &str, bytes: &[u8], keys: &Keys) -> Result<Vec<u8>> {
    let text = document::unpacked(place, bytes).map_err(Unread::into_reason)?;
    let members = document::members(place, &text).map_err(Unread::into_reason)?;
    let has = |key| members.text(key).is_some();
    if has("priority_rank") {
        let record = spool::read(place.into(), &text, &|envelope| keys.open(envelope));
        let body = record.map_err(Unread::into_reason)?.body;
        keys.restore(&body.unwrap_or_else(|| Body::exact("".into())), &Json::Null)
    } else if has("idempotency_key_unavailable_reason") {
        let (headers, body) = (Headers::default(), text.to_vec().into());
        let letter = Record::new(String::new(), headers, body, Origin::default());
        keys.restore_letter(DeadLetter::parse(&letter)?)
    } else if has(ENVELOPE_KEY) {
        Ok(keys.open(&Envelope::parse(&text)?)?)
    } else if let Some(body) = has(WRAPPER_KEY).then(|| Body::unwrapped(&text)).flatten() {
        keys.restore(&body, &Json::Null)
    } else {
        let fields = document::trees(place, &members, "payload").map_err(Unread::into_reason)?;
        let (fields, payload) = (Json::Object(fields), members.text("payload"));
        let body = document::body(place, &fields, payload.unwrap_or_default().trim_ascii());
        keys.restore(&body.map_err(Unread::into_reason)?, &fields)
    }
}

/// From the config's destinations, or else from its dead letters.
pub async fn from_destinations(
    config: &PipelineConfig,
    query: &Query,
    keys: &Keys,
) -> Result<Vec<u8>> {
    let mut story = Story::new(config, query);
    story.search_sinks(keys).await;
    if story.records.is_empty() && config.dead_letter.enabled {
        story.search_dead_letters().await;
    }
    let of_records = story
        .records
        .iter()
        .filter_map(|(_, record)| Some(keys.restore(record.body.as_ref()?, &record.fields)));
    let of_letters = story
        .letters
        .iter()
        .map(|it| keys.restore_letter(it.clone()));
    let (restored, mut failures): (Vec<_>, Vec<_>) =
        of_records.chain(of_letters).partition(Result::is_ok);
    let mut bodies: Vec<_> = restored.into_iter().flatten().collect();
    bodies.dedup();
    match (bodies.pop(), failures.pop(), story.obstacles.first()) {
        (Some(body), ..) if bodies.is_empty() => Ok(body),
        (Some(_), ..) => bail!("several different payloads match; `nats-sink trace` lists them"),
        (None, Some(failure), _) => failure,
        (None, None, Some(obstacle)) => bail!("{obstacle}"),
        (None, None, None) => bail!("no record or dead letter holds that message's payload"),
    }
}
