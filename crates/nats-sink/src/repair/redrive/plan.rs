//! Which letters a redrive would send. Making a plan opens no sink and changes nothing.

use std::collections::BTreeMap;
use std::fmt;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::restored_from;
use nats_sink_jetstream::{Browser, DeadLetter, OpenError};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Origin, Reason};
use nats_sink_pipeline::runtime::OnProgress;

use super::Request;
use super::checks::why_unchecked;
use super::restore::{OriginLookup, Restorer};
use crate::config::{Destination, PipelineConfig};
use crate::repair::letters::{Letters, Sequences, StoredLetter, name_some};
use crate::repair::{duplicates, replay};

/// A message's sequence, and its time in microseconds.
pub(super) type MessageKey = (u64, i64);

pub(super) fn key_of(origin: &Origin) -> MessageKey {
    (origin.stream_sequence, origin.timestamp().epoch_micros())
}

/// One message to send.
pub(super) struct Job {
    pub key: MessageKey,
    /// As the plan has corrected it.
    pub origin: Origin,
    /// The letter to read it from.
    pub letter: u64,
    /// Its other letters, which go when it does.
    pub other_letters: Vec<u64>,
}

/// Letters that stay, by the reason.
#[derive(Default)]
pub(super) struct KeptLetters(BTreeMap<String, Vec<Sequences>>);

impl KeptLetters {
    pub fn add(&mut self, reason: impl ToString, letter: u64, original: u64) {
        self.0
            .entry(reason.to_string())
            .or_default()
            .push((letter, original));
    }

    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn to_json(&self) -> Json {
        Json::array(self.0.iter().map(|(reason, letters)| {
            let sequences = Json::array(letters.iter().map(|it| it.0));
            Json::object([("reason", reason.as_str().into()), ("sequences", sequences)])
        }))
    }
}

/// Each line comes after a line break.
impl fmt::Display for KeptLetters {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(reason, letters)| {
            write!(out, "\nStays:     {}: {reason}", name_some(letters))
        })
    }
}

pub struct Plan<'a> {
    pub(super) config: &'a PipelineConfig,
    pub(super) request: &'a Request,
    pub(super) browser: Browser,
    pub(super) restorer: Restorer,
    /// In the order of the original stream.
    pub(super) jobs: Vec<Job>,
    pub(super) held_back: KeptLetters,
    pub(super) sinks: Vec<Destination<'a>>,
    /// Letters on the same subject that another worker wrote.
    foreign: u64,
}

impl<'a> Plan<'a> {
    pub async fn make(
        connection: &Connection,
        config: &'a PipelineConfig,
        request: &'a Request,
        on_progress: OnProgress,
    ) -> Result<Self, OpenError> {
        let restorer = Restorer::new(config, request).map_err(OpenError::Config)?;
        let mut letters =
            Letters::open(connection, config, &request.selection, on_progress).await?;
        let mut origins = OriginLookup::new(connection, &config.nats.stream);
        let restored_from = restored_from(connection, &config.nats.stream).await;
        let mut all = BTreeMap::<MessageKey, Vec<u64>>::new();
        let mut chosen = BTreeMap::<MessageKey, Result<(u64, Origin), (u64, Reason)>>::new();
        // By message, because any one of its letters may be the one that is selected.
        let mut unchecked = BTreeMap::<MessageKey, Reason>::new();
        let (mut held_back, mut foreign) = (KeptLetters::default(), 0);
        while let Some(StoredLetter { mut letter, .. }) = letters.next().await? {
            origins.correct(&mut letter).await;
            let (key, is_selected) = (key_of(&letter.origin), request.selection.takes(&letter));
            match why_foreign(config, request, &letter, restored_from.as_deref()) {
                Some(reason) if is_selected && request.selection.names_letters() => {
                    held_back.add(reason, letter.sequence, key.0);
                }
                Some(_) => foreign += u64::from(is_selected),
                None => {
                    all.entry(key).or_default().push(letter.sequence);
                    unchecked.extend(why_unchecked(config, &letter).map(|why| (key, why)));
                    if is_selected && !chosen.get(&key).is_some_and(Result::is_ok) {
                        let found = (letter.sequence, letter.origin.clone());
                        let restored = restorer.restore(&letter).map(|_| found);
                        chosen.insert(key, restored.map_err(|why| (letter.sequence, why)));
                    }
                }
            }
        }
        if request.correction.is_some() && chosen.len() > 1 {
            let count = chosen.len();
            return Err(OpenError::Config(
                format!("--payload is for one message, but {count} are selected").into(),
            ));
        }
        let mut jobs = Vec::new();
        for (key, choice) in chosen {
            match (choice, unchecked.remove(&key)) {
                (Ok((letter, origin)), None) => {
                    let mut other_letters = all.remove(&key).unwrap_or_default();
                    other_letters.retain(|other| *other != letter);
                    jobs.push(Job {
                        key,
                        origin,
                        letter,
                        other_letters,
                    });
                }
                (Ok((letter, _)), Some(reason)) | (Err((letter, reason)), _) => {
                    held_back.add(reason, letter, key.0)
                }
            }
        }
        Ok(Self {
            config,
            request,
            browser: letters.browser,
            restorer,
            jobs,
            held_back,
            sinks: config.destinations.active(),
            foreign,
        })
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.sinks.iter().filter_map(duplicates::warning).collect();
        if self.foreign > 0 {
            warnings.push(format!(
                "{} letter(s) of another stream or consumer are left alone (see --any-consumer)",
                self.foreign
            ));
        }
        if self.request.correction.is_some() {
            for sink in self
                .sinks
                .iter()
                .filter(|it| !it.config.facts().stores_headers)
            {
                warnings.push(format!(
                    "sink {sink} stores no headers, so its record will not say that it was corrected"
                ));
            }
            if self.sinks.len() > 1 {
                warnings.push("a sink that stored the original body may keep it".into());
            }
        }
        warnings.extend(self.obstacle());
        warnings
    }

    /// Why it cannot be executed.
    pub(super) fn obstacle(&self) -> Option<String> {
        (!self.request.keep_letters && !self.browser.allows_deletion()).then(|| {
            format!(
                "stream {} denies deletion, so a redriven letter cannot be removed: give --keep-letters",
                self.browser.stream()
            )
        })
    }

    pub fn to_json(&self) -> Json {
        json_object! {
            "dry_run": true,
            "dead_letter_stream": self.browser.stream(),
            "messages": self.jobs.len(),
            "sequences": Json::array(self.jobs.iter().map(|job| job.letter)),
            "corrected": self.request.correction.is_some(),
            "sinks": Json::array(self.sinks.iter().map(duplicates::to_json)),
            "held_back": self.held_back.to_json(),
            "warnings": Json::array(self.warnings()),
            "result": Json::Null,
        }
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Messages:  {}", self.jobs.len())?;
        let letters: Vec<_> = self
            .jobs
            .iter()
            .map(|job| (job.letter, job.key.0))
            .collect();
        if !letters.is_empty() {
            write!(out, "\nLetters:   {}", name_some(&letters))?;
        }
        if let Some(correction) = &self.request.correction {
            write!(out, "\nPayload:   corrected, {} bytes", correction.len())?;
        }
        for sink in &self.sinks {
            write!(out, "\nSink:      {}", duplicates::to_text(sink))?;
        }
        write!(out, "{}", self.held_back)?;
        self.warnings()
            .iter()
            .try_for_each(|text| write!(out, "\nWarning:   {text}"))
    }
}

/// Workers may share a subject, and another's letter is owed to another sink.
fn why_foreign(
    config: &PipelineConfig,
    request: &Request,
    letter: &DeadLetter,
    restored_from: Option<&str>,
) -> Option<Reason> {
    let nats = &config.nats;
    let (stream, consumer) = (&letter.origin.stream, &letter.origin.consumer);
    let is_ours = request.any_consumer
        || !nats.durable
        || **consumer == *nats.consumer
        || replay::stands_in_for_worker(config, consumer);
    if **stream != *nats.stream && Some(&**stream) != restored_from {
        Some(format!("it comes from stream {stream}, which this config does not read").into())
    } else {
        (!is_ours).then(|| format!("consumer {consumer} wrote it (see --any-consumer)").into())
    }
}
