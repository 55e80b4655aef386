//! Whose fault a status is.

use nats_sink_model::config::setting::Set;
use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;

use super::{HttpConfig, Status};

const USUAL_RETRY_STATUSES: [u16; 7] = [408, 425, 429, 500, 502, 503, 504];

/// It remembers whether the config wrote the list, which then decides alone.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryStatuses {
    pub(super) list: Set<Status, 64>,
    is_written: bool,
}

fn usual_retry_statuses() -> Json {
    Json::array(USUAL_RETRY_STATUSES.map(i64::from))
}

impl Setting for RetryStatuses {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        Some(Self {
            list: Set::read(value, reader)?,
            is_written: true,
        })
    }

    fn absent() -> Option<Self> {
        Some(Self {
            list: Set::read(&usual_retry_statuses(), &mut Reader::default())?,
            is_written: false,
        })
    }

    fn effective(&self) -> Json {
        self.list.effective()
    }

    fn schema() -> Json {
        Set::<Status, 64>::schema().with("default", usual_retry_statuses())
    }
}

pub(super) enum Verdict {
    Stored,
    TryAgain,
    /// The request is worth repeating, and if it keeps failing, the message may be the cause.
    Crashed,
    /// With advice. The message waits, but the request is not worth repeating at once.
    EndpointsFault(&'static str),
    /// An endpoint may give this answer to one bad message, or to every message.
    Unexplained,
    Rejected,
}

impl HttpConfig {
    pub(super) fn verdict(&self, status: u16) -> Verdict {
        let is_in = |list: &[Status]| list.iter().any(|listed| listed.code() == status);
        match status {
            _ if is_in(&self.success_statuses) => Verdict::Stored,
            500 if !self.retry_statuses.is_written => Verdict::Crashed,
            _ if is_in(&self.retry_statuses.list) => Verdict::TryAgain,
            _ if is_in(&self.reject_statuses) => Verdict::Rejected,
            // Taking it out of `retry_statuses` is how a config of nats-sinks rejects it.
            _ if USUAL_RETRY_STATUSES.contains(&status) => Verdict::Rejected,
            200..300 => Verdict::EndpointsFault(", which is not in success_statuses"),
            300..400 => Verdict::EndpointsFault("; redirects are not followed, so correct the url"),
            401 | 403 | 407 => Verdict::EndpointsFault("; check the credentials in headers_env"),
            402 => Verdict::EndpointsFault("; check the account and its quota"),
            404 | 405 | 410 | 414 | 421 | 426 => {
                Verdict::EndpointsFault("; check the url and the method")
            }
            409 => Verdict::EndpointsFault("; if that means stored, add it to success_statuses"),
            // No other status says which part of the request is at fault.
            413 => Verdict::Rejected,
            400..500 => Verdict::Unexplained,
            _ => Verdict::EndpointsFault(""),
        }
    }

    pub(super) fn redirect_as_success(&self) -> Option<&'static str> {
        let mut statuses = self.success_statuses.iter().map(|status| status.code());
        let has_one = statuses.any(|status| matches!(status, 301..=303 | 307 | 308));
        has_one.then_some("must not hold a redirect, which does not say that the record is stored")
    }
}
