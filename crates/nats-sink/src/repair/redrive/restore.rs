//! Turns a letter into the message as it was published, so that every stage can judge it afresh.

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Browser, DeadLetter};
use nats_sink_model::encryption::{Envelope, Keyring};
use nats_sink_model::record::{ORIGINAL_DIGEST_HEADER, Payload, Reason, Record};

use super::{Request, Unmarked};
use crate::config::PipelineConfig;
use crate::repair::with_header;

const CORRECTED_HEADER: &str = "Nats-Sinks-Corrected";

pub(super) struct Restorer {
    keyring: Keyring,
    unmarked: Option<Unmarked>,
    correction: Option<Payload>,
}

impl Restorer {
    pub fn new(config: &PipelineConfig, request: &Request) -> Result<Self, Reason> {
        Ok(Self {
            keyring: Keyring::new(&config.encryption, "encryption")?,
            unmarked: request.unmarked,
            correction: request.correction.clone(),
        })
    }

    pub fn restore(&self, letter: &DeadLetter) -> Result<Record, Reason> {
        // Without them a message could change its key, or pass a check that they had failed.
        let mut headers = letter.headers.clone().ok_or(
            "it was saved without its headers (dead_letter.include_headers); use replay instead",
        )?;
        let published = self.published_body(letter);
        let payload = match &self.correction {
            None => published?,
            Some(correction) => {
                // The stage that encrypts the correction makes this digest a keyed one.
                let digest = published.map_or("unknown".into(), |it| it.sha256().to_string());
                headers = with_header(&headers, CORRECTED_HEADER, "true");
                headers = with_header(&headers, ORIGINAL_DIGEST_HEADER, &digest);
                correction.clone()
            }
        };
        let mut origin = letter.origin.clone();
        // A sink may hold it already, as after a redrive that was killed.
        origin.deliveries += 1;
        Ok(Record::new(
            letter.subject.clone(),
            headers,
            payload,
            origin,
        ))
    }

    fn published_body(&self, letter: &DeadLetter) -> Result<Payload, Reason> {
        let payload = letter
            .payload
            .as_ref()
            .ok_or("it was saved without its payload; use replay, or give one with --payload")?;
        // Never told from the payload, which a publisher can make look like an envelope.
        let is_sealed = match (letter.is_sealed, self.unmarked) {
            (Some(is_sealed), _) => is_sealed,
            _ if self.keyring.for_subject(&letter.subject).is_none() => false,
            (None, Some(unmarked)) => unmarked == Unmarked::Sealed,
            (None, None) => {
                return Err(
                    "its subject is encrypted, and a letter of nats-sinks does not say \
                            whether its payload is; give --unmarked sealed or --unmarked clear"
                        .into(),
                );
            }
        };
        if !is_sealed {
            return Ok(payload.clone());
        }
        let opened = Envelope::parse(payload.bytes()).and_then(|it| self.keyring.open(&it));
        Ok(opened
            .map_err(|cause| format!("its payload cannot be decrypted: {cause}"))?
            .into())
    }
}

/// Looks up what an older letter lacks: the life of the stream that its message came from, and the
/// message's exact time, which nats-sinks rounds and by which some sinks know a message.
pub(super) struct OriginLookup<'a> {
    /// Until the first look.
    unopened: Option<&'a Connection>,
    stream: &'a str,
    browser: Option<Browser>,
}

impl<'a> OriginLookup<'a> {
    pub fn new(connection: &'a Connection, stream: &'a str) -> Self {
        Self {
            unopened: Some(connection),
            stream,
            browser: None,
        }
    }

    /// Leaves the time as it is if the message is gone, or may not be read.
    pub async fn correct(&mut self, letter: &mut DeadLetter) {
        let origin = &mut letter.origin;
        if origin.stream_created_ns.is_some() || *origin.stream != *self.stream {
            return;
        }
        if let Some(connection) = self.unopened.take() {
            self.browser = Browser::open(connection, self.stream).await.ok();
        }
        let Some(browser) = &self.browser else { return };
        let created_ns = browser.created_ns();
        origin.stream_created_ns = created_ns.filter(|created| *created <= origin.timestamp_ns);
        if letter.is_sealed.is_some() && origin.stream_created_ns.is_some() {
            return;
        }
        match browser.get_original(origin.stream_sequence).await {
            Ok(Some(found)) if found.origin.identity().is_same_message(origin.identity()) => {
                origin.timestamp_ns = found.origin.timestamp_ns;
                origin.stream_created_ns = created_ns;
            }
            Ok(_) => {}
            Err(_) => self.browser = None,
        }
    }
}
