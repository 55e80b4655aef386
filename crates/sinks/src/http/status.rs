//! Whose fault a status is.

use super::{HttpConfig, Status};

const USUAL_RETRY_STATUSES: [u16; 7] = [408, 425, 429, 500, 502, 503, 504];

pub(super) enum Verdict {
    Stored,
    TryAgain,
    /// With advice. The message waits, but the request is not worth repeating at once.
    EndpointsFault(&'static str),
    Rejected,
}

impl HttpConfig {
    pub(super) fn verdict(&self, status: u16) -> Verdict {
        let is_in = |list: &[Status]| list.iter().any(|listed| listed.code() == status);
        match status {
            _ if is_in(&self.success_statuses) => Verdict::Stored,
            _ if is_in(&self.retry_statuses) => Verdict::TryAgain,
            _ if is_in(&self.reject_statuses) => Verdict::Rejected,
            // Taking it out of `retry_statuses` is how a config of nats-sinks rejects it.
            _ if USUAL_RETRY_STATUSES.contains(&status) => Verdict::Rejected,
            200..300 => Verdict::EndpointsFault(", which is not in success_statuses"),
            300..400 => Verdict::EndpointsFault("; redirects are not followed, so correct the url"),
            401 | 403 | 407 => Verdict::EndpointsFault("; check the credentials in headers_env"),
            402 => Verdict::EndpointsFault("; check the account and its quota"),
            404 | 405 | 410 | 421 | 426 => {
                Verdict::EndpointsFault("; check the url and the method")
            }
            409 => Verdict::EndpointsFault("; if that means stored, add it to success_statuses"),
            400..500 => Verdict::Rejected,
            _ => Verdict::EndpointsFault(""),
        }
    }

    pub(super) fn redirect_as_success(&self) -> Option<&'static str> {
        let mut statuses = self.success_statuses.iter().map(|status| status.code());
        let has_one = statuses.any(|status| matches!(status, 301..=303 | 307 | 308));
        has_one.then_some("must not hold a redirect, which does not say that the record is stored")
    }
}
