//! Publishes rejected messages to the dead-letter stream, and reads them back.

mod checks;
pub(crate) mod letter;
mod parsed;
mod provision;
mod publisher;
mod retention;
mod stream_check;
mod subjects;

use std::sync::Arc;

use nats_sink_pipeline::ports::DeadLetters;

pub(crate) use self::checks::check_capture;
pub use self::parsed::DeadLetter;
use self::publisher::Publisher;
use self::retention::Requirements;
pub(crate) use self::subjects::letter_filters;
use crate::api::Api;
use crate::browse::Browser;
use crate::config::{DeadLetterConfig, Sections};
use crate::connection::Connection;
use crate::finding::OpenError;

const NO_STREAM: &str = "no stream holds that subject";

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
            browser.select(browser.held(), &letter_filters(browser.info(), &subject));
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
    let Some(subject) = sections.dead_letter.active_subject() else {
        return Ok(None);
    };
    let (api, mut findings) = (Api::new(connection), Vec::new());
    match provision::create_if_missing(&api, &subject, &sections).await {
        Ok(()) => drop(check_capture(&api, &subject, &sections, &mut findings).await),
        Err(finding) => findings.push(finding),
    }
    for finding in findings {
        tracing::warn!("{finding}");
    }
    let requirements = Requirements::new(&subject, &sections);
    let publisher = Publisher::new(api, requirements, sections.dead_letter);
    Ok(Some(Arc::new(publisher)))
}
