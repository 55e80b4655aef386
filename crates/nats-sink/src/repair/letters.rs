//! Reads the dead letters that wait, and describes them.

use std::collections::BTreeMap;
use std::fmt;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Browser, DeadLetter, OpenError, browse_dead_letters};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Record};
use nats_sink_pipeline::runtime::OnProgress;

use super::inspection::Redaction;
use crate::config::PipelineConfig;

/// A letter must meet each criterion that is given.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Only the letter with this sequence in the dead-letter stream. May be repeated.
    #[arg(long = "sequence", value_name = "N")]
    pub sequences: Vec<u64>,
    /// Only the letters of the message with this sequence in its own stream. May be repeated.
    #[arg(long = "original-sequence", value_name = "N")]
    pub original_sequences: Vec<u64>,
    /// Only letters of this type, such as SerializationError.
    #[arg(long, value_name = "TYPE")]
    pub error_type: Option<String>,
}

impl Selection {
    pub fn names_letters(&self) -> bool {
        !self.sequences.is_empty() || !self.original_sequences.is_empty()
    }

    pub fn takes(&self, letter: &DeadLetter) -> bool {
        let allows = |list: &[u64], sequence| list.is_empty() || list.contains(&sequence);
        let has_type = |wanted: &String| wanted.eq_ignore_ascii_case(error_type(letter));
        allows(&self.sequences, letter.sequence)
            && allows(&self.original_sequences, letter.origin.stream_sequence)
            && self.error_type.as_ref().is_none_or(has_type)
    }
}

/// A pass over the letters that the config's subject holds at its start.
pub struct Letters {
    pub(super) browser: Browser,
    on_progress: OnProgress,
    selection: Selection,
    /// The named sequences that have not been met.
    missing: Selection,
    /// Messages on the subject that are no letters.
    pub unreadable: u64,
}

/// A message of the dead-letter stream, and what it says.
pub struct StoredLetter {
    pub message: Record,
    pub letter: DeadLetter,
}

impl Letters {
    pub async fn open(
        connection: &Connection,
        config: &PipelineConfig,
        selection: &Selection,
        on_progress: OnProgress,
    ) -> Result<Self, OpenError> {
        Ok(Self {
            browser: browse_dead_letters(connection, &config.dead_letter).await?,
            on_progress,
            selection: selection.clone(),
            missing: selection.clone(),
            unreadable: 0,
        })
    }

    /// Reads no further than the sequences that are named.
    pub fn narrow(&mut self) {
        let named = &self.selection.sequences;
        if let Some((first, last)) = named.iter().min().zip(named.iter().max()) {
            self.browser.narrow(*first..=*last);
        }
    }

    pub async fn next_selected(&mut self) -> Result<Option<StoredLetter>, OpenError> {
        while let Some(found) = self.next().await? {
            if self.selection.takes(&found.letter) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Selected or not. At the end, it fails if a sequence that was named has no letter.
    pub(super) async fn next(&mut self) -> Result<Option<StoredLetter>, OpenError> {
        let (first, last) = self.browser.held().into_inner();
        while let Some(message) = self.browser.next().await? {
            let sequence = message.origin.position();
            (self.on_progress)(sequence.saturating_sub(first), last.saturating_sub(first));
            match DeadLetter::parse(&message) {
                Ok(letter) => {
                    let (missing, original) = (&mut self.missing, letter.origin.stream_sequence);
                    missing.sequences.retain(|it| *it != sequence);
                    missing.original_sequences.retain(|it| *it != original);
                    return Ok(Some(StoredLetter { message, letter }));
                }
                Err(cause) => {
                    self.unreadable += 1;
                    tracing::warn!("passing over sequence {sequence} of the letters: {cause}");
                }
            }
        }
        let (kind, sequence) = match (&*self.missing.sequences, &*self.missing.original_sequences) {
            ([sequence, ..], _) => ("sequence", sequence),
            (_, [sequence, ..]) => ("original sequence", sequence),
            _ => return Ok(None),
        };
        let problem =
            format!("no dead letter has the {kind} {sequence}; it may have been redriven");
        Err(OpenError::Failure(problem.into()))
    }
}

pub(super) fn error_type(letter: &DeadLetter) -> &str {
    letter.error_type.as_deref().unwrap_or("unknown")
}

impl StoredLetter {
    /// What the letter says, with its headers and payload redacted.
    pub fn describe(&self, redaction: &Redaction) -> Json {
        let (letter, origin) = (&self.letter, &self.letter.origin);
        json_object! {
            "sequence": letter.sequence,
            "written_at": letter.written_at.to_string(),
            "error_type": letter.error_type.as_deref(),
            "error": letter.error.as_deref(),
            "refused_by": letter.refused_by.as_deref(),
            "stream": &*origin.stream,
            "original_sequence": origin.stream_sequence,
            "timestamp": origin.timestamp().to_string(),
            "consumer": &*origin.consumer,
            "subject": letter.subject.as_str(),
            "message_id": letter.message_id.as_deref(),
            "headers": letter.headers.as_ref().map(|it| redaction.headers(it)),
            "payload_sealed": letter.is_sealed,
            "payload": letter.payload.as_ref().map(|it| redaction.payload(it)),
        }
    }

    /// The whole letter on one line.
    pub fn export(&self) -> Result<Json, Reason> {
        let Self { message, letter } = self;
        let headers = message
            .headers
            .iter()
            .map(|(name, value)| (name, value.into()));
        let body = Json::parse(message.payload().bytes())
            .map_err(|_| format!("letter {} is not plain JSON", letter.sequence))?;
        Ok(json_object! {
            "sequence": letter.sequence,
            "written_at": letter.written_at.to_string(),
            "headers": Json::object(headers),
            "letter": body,
        })
    }
}

/// A letter's own sequence, and that of its message.
pub(super) type Sequences = (u64, u64);

/// Letters by their error type and reason.
#[derive(Default)]
pub struct Listing {
    groups: BTreeMap<(String, Option<String>), Vec<Sequences>>,
    unreadable: u64,
}

impl Listing {
    pub async fn of(mut letters: Letters) -> Result<Self, OpenError> {
        let mut listing = Self::default();
        while let Some(StoredLetter { letter, .. }) = letters.next_selected().await? {
            let reason = (error_type(&letter).to_owned(), letter.error);
            let group = listing.groups.entry(reason).or_default();
            group.push((letter.sequence, letter.origin.stream_sequence));
        }
        listing.unreadable = letters.unreadable;
        Ok(listing)
    }

    fn total(&self) -> usize {
        self.groups.values().map(Vec::len).sum()
    }

    fn largest_first(&self) -> Vec<(&str, Option<&str>, &[Sequences])> {
        let groups = self.groups.iter();
        let mut groups: Vec<_> = groups
            .map(|((kind, error), letters)| (kind.as_str(), error.as_deref(), letters.as_slice()))
            .collect();
        groups.sort_by_key(|(_, _, letters)| std::cmp::Reverse(letters.len()));
        groups
    }

    pub fn to_json(&self) -> Json {
        let groups = self
            .largest_first()
            .into_iter()
            .map(|(kind, error, letters)| {
                json_object! {
                    "error_type": kind,
                    "error": error,
                    "count": letters.len(),
                    "sequences": Json::array(letters.iter().map(|it| it.0)),
                    "original_sequences": Json::array(letters.iter().map(|it| it.1)),
                }
            });
        json_object! {
            "letters": self.total(),
            "unreadable": self.unreadable,
            "groups": Json::array(groups),
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} dead letter(s).", self.total())?;
        for (kind, error, letters) in self.largest_first() {
            let reason = Reason::new(format!("{kind}: {}", error.unwrap_or("no reason is saved")));
            write!(
                out,
                "\n\n{} x {reason}\n  {}",
                letters.len(),
                name_some(letters)
            )?;
        }
        Ok(())
    }
}

/// Such as `sequence 1 (original 17), 2 (original 40) and 9 more`.
pub(super) fn name_some(letters: &[Sequences]) -> String {
    const MOST_NAMED: usize = 5;
    let named = letters.iter().take(MOST_NAMED);
    let named: Vec<_> = named
        .map(|(own, of)| format!("{own} (original {of})"))
        .collect();
    match letters.len() - named.len() {
        0 => format!("sequence {}", named.join(", ")),
        more => format!("sequence {} and {more} more", named.join(", ")),
    }
}
