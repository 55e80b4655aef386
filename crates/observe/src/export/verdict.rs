//! What became of one request or datagram, and how an HTTP status tells it.

use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_net::Response;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

pub enum Verdict {
    Accepted,
    /// With the least time to wait.
    Retry(Reason, Duration),
    Refused(Reason),
}

/// Whether a status says that the same request may succeed later.
pub fn is_passing(response: &Response) -> bool {
    matches!(response.status.as_u16(), 408 | 429 | 500 | 502..=504)
}

pub fn by_status(response: &Response) -> Verdict {
    if response.status.is_success() {
        Verdict::Accepted
    } else {
        http_error(response, is_passing(response), "")
    }
}

/// The body stays out of it, since a service may repeat a token there.
pub fn http_error(response: &Response, may_pass: bool, detail: &str) -> Verdict {
    let status = response.status.as_u16();
    let advice = match status {
        300..=399 => "; redirects are not followed, so give the final URL",
        401 | 403 => "; check the credentials",
        _ => "",
    };
    let reason = format!("the service returned HTTP status {status}{detail}{advice}");
    if may_pass {
        let wait = response.retry_after().unwrap_or_default();
        Verdict::Retry(reason.into(), wait.min(LONGEST_RETRY_AFTER))
    } else {
        Verdict::Refused(reason.into())
    }
}
