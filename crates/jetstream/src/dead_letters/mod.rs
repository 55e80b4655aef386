//! Publishes rejected messages to the dead-letter stream, and reads them back.

mod checks;
pub(crate) mod letter;
mod parsed;

use std::sync::Arc;

use async_nats::Request;
use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record, Rejection, SubjectPattern};
use nats_sink_pipeline::runtime::DeadLetters;
use serde::Deserialize;

pub(crate) use self::checks::check_capture;
use self::letter::Letter;
pub use self::parsed::DeadLetter;
use crate::api::{Api, ApiError, REQUEST_TIMEOUT, code, read_answer};
use crate::browse::Browser;
use crate::config::{DeadLetterConfig, Sections};
use crate::connection::Connection;
use crate::consumer::OpenError;

/// A browser over the letters that the config's subject holds now, even if dead letters are off.
pub async fn browse_dead_letters(
    connection: &Connection,
    config: &DeadLetterConfig,
) -> Result<Browser, OpenError> {
    let unset = "dead_letter.subject must name the subject that holds the letters";
    let subject = config.usable_subject();
    let subject = subject.ok_or_else(|| OpenError::Config(unset.into()))?;
    let problem = match Api::new(connection).stream_for(&subject).await {
        Ok(Some(stream)) => {
            let browser = Browser::open(connection, &stream).await;
            let mut browser = browser.map_err(OpenError::Failure)?;
            browser.select(browser.held(), &[subject]);
            return Ok(browser);
        }
        Ok(None) => format!("no stream holds dead_letter.subject {subject}"),
        Err(error) => format!("cannot find the stream of dead_letter.subject {subject}: {error}"),
    };
    Err(OpenError::Failure(problem.into()))
}

/// `None` if dead letters are off. A dead-letter stream that cannot take letters is only warned
/// of, because good messages do not need it.
pub async fn open_dead_letters(
    connection: &Connection,
    sections: Sections<'_>,
) -> Result<Option<Arc<dyn DeadLetters>>, OpenError> {
    sections.refuse_obstacles()?;
    let config = sections.dead_letter;
    let Some(subject) = config.active_subject() else {
        return Ok(None);
    };
    let publisher = Publisher {
        api: Api::new(connection),
        subject,
        config: config.clone(),
    };
    let mut findings = Vec::new();
    let Publisher { api, subject, .. } = &publisher;
    if let Err(error) = check_capture(api, subject, &sections, &mut findings).await {
        tracing::debug!("Skipping the checks of the dead-letter stream: {error}");
    }
    for finding in findings {
        tracing::warn!("{finding}");
    }
    Ok(Some(Arc::new(publisher)))
}

struct Publisher {
    api: Api,
    subject: SubjectPattern,
    config: DeadLetterConfig,
}

impl Publisher {
    async fn send(&self, letter: Letter<'_>, gzipped: Option<&[u8]>) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Receipt {
            stream: String,
            seq: u64,
        }

        if self.api.generation().is_none() {
            return Err(ApiError::Other("the connection is down".into()));
        }
        let body = letter.body(gzipped).into();
        let request = Request::new().headers(letter.headers()).payload(body);
        let answer = self.api.request(&self.subject, request, REQUEST_TIMEOUT);
        let receipt: Receipt = read_answer(&answer.await?)?;
        // A cluster can call a letter a duplicate of one that it has seen and not stored.
        if receipt.seq == 0 {
            let problem = format!("stream \"{}\" has not stored it yet", receipt.stream);
            return Err(ApiError::Other(problem.into()));
        }
        Ok(())
    }

    async fn send_to_fit(&self, letter: Letter<'_>) -> Result<(), ApiError> {
        match self.send(letter, None).await {
            Err(error) if is_too_large(&error) && letter.holds_payload() => {
                let payload = letter.record.payload().bytes().clone();
                match tokio::task::spawn_blocking(move || letter::gzip(&payload)).await {
                    Ok(Ok(gzipped)) => self.send(letter, Some(&gzipped)).await,
                    _ => Err(error),
                }
            }
            result => result,
        }
    }

    /// A letter that came back is its own copy, if its ACK does not delete it.
    async fn vouch_for(&self, record: &Record) -> Result<(), Reason> {
        let name = &record.origin.stream;
        let doubt = match self.api.stream_info(name).await {
            Ok(stream) if stream.keeps_acknowledged_messages() => return Ok(()),
            Ok(stream) => format!("the stream has {} retention", stream.config.retention),
            Err(error) => error.to_string(),
        };
        Err(Reason::new(format_args!(
            "it is itself a dead letter, and an ACK might delete it from stream \"{name}\": \
             {doubt}. Move dead_letter.subject out of the consumer's filter"
        )))
    }
}

fn is_too_large(error: &ApiError) -> bool {
    *error == ApiError::TooLarge || error.code() == Some(code::MESSAGE_TOO_LARGE)
}

#[async_trait]
impl DeadLetters for Publisher {
    fn max_per_minute(&self) -> Option<usize> {
        self.config.max_rate.map(|most| most.usize())
    }

    async fn publish(&self, record: &Record, rejection: &Rejection) -> Result<(), Reason> {
        let Self {
            subject, config, ..
        } = self;
        if letter::has_come_back(record, subject) {
            return self.vouch_for(record).await;
        }
        let letter = Letter {
            record,
            rejection,
            config,
        };
        self.send_to_fit(letter).await.map_err(|error| {
            let cause = match error {
                ApiError::NoResponders(_) => "no stream holds that subject".into(),
                _ if is_too_large(&error) => format!(
                    "even compressed, {error}. Raise the server's max_payload or the stream's \
                     max_msg_size"
                ),
                _ => error.to_string(),
            };
            format!("cannot publish a dead letter to {subject}: {cause}").into()
        })
    }
}
