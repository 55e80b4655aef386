//! The one export procedure. An exporter only turns what the policy approved into a [`Plan`].

mod datagrams;
mod posts;
mod section;
mod verdict;

use std::time::Duration;

use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::Reason;

pub use self::datagrams::{Datagrams, Socket, Transport};
pub use self::posts::{Header, Posts, Signing, Summary, Window};
pub(crate) use self::section::{datagram_section, exporter_section};
pub use self::verdict::{Verdict, by_status, http_error, is_passing};
use crate::policy::Approved;

pub trait Exporter: Section {
    /// Such as `OTLP`, at the start of what is printed.
    const TITLE: &str;
    /// Its key in the policy.
    const SECTION: &str;

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason>;
}

/// An exporter's section of the policy.
pub trait Section {
    fn common(&self) -> Common;
}

/// The settings that every exporter has.
#[derive(Clone, Copy, Debug)]
pub struct Common {
    pub is_enabled: bool,
    pub stale_after_seconds: Option<f64>,
    pub timeout: Duration,
    pub retries: u64,
    pub backoff: Duration,
}

pub enum Plan {
    Posts(Box<Posts>),
    Datagrams(Datagrams),
}

/// How an export went.
#[derive(Debug, Default)]
pub struct Sent {
    pub attempts: u64,
    status: Option<u16>,
    pub failure: Option<Reason>,
}

impl Plan {
    /// Refuses what is larger than the policy allows, before anything is sent.
    pub fn of<E: Exporter>(exporter: &E, approved: &Approved) -> Result<Self, Reason> {
        let plan = exporter.plan(approved)?;
        let (largest, (field, limit)) = match &plan {
            Self::Posts(posts) => (
                posts.bodies.iter().map(Vec::len).max(),
                ("max_request_bytes", posts.max_bytes),
            ),
            Self::Datagrams(datagrams) => (
                datagrams.lines.iter().map(String::len).max(),
                datagrams.limit,
            ),
        };
        match largest.filter(|bytes| *bytes > limit) {
            Some(bytes) => Err(Reason::new(format_args!(
                "{bytes} bytes exceed {}.{field}, which is {limit}; raise it, or share less",
                E::SECTION
            ))),
            None => Ok(plan),
        }
    }

    /// What a dry run prints, if there is anything.
    pub fn shown(&self) -> Option<String> {
        match self {
            Self::Posts(posts) => Some(posts.shown.to_json(Style::CANONICAL_ASCII)),
            Self::Datagrams(datagrams) => {
                Some(datagrams.lines.join("\n")).filter(|text| !text.is_empty())
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Posts(posts) => posts.metrics == 0,
            Self::Datagrams(datagrams) => datagrams.lines.is_empty(),
        }
    }

    /// An error means that it could not begin, as when a token is not set.
    pub async fn send(&self, common: Common) -> Result<Sent, Reason> {
        match self {
            Self::Posts(posts) => posts.send(common).await,
            Self::Datagrams(datagrams) => Ok(datagrams.send(common).await),
        }
    }

    /// Such as `requests=1 metrics=3`.
    pub fn figures(&self, sent: &Sent) -> String {
        match self {
            Self::Posts(posts) => posts.figures(sent.status),
            Self::Datagrams(datagrams) => format!("{}={}", datagrams.unit, datagrams.lines.len()),
        }
    }
}

/// Sends each item in turn. A retry goes on from the item that failed, because a service that adds
/// up its points would count the earlier ones twice.
async fn send_each<T>(
    items: &[T],
    common: Common,
    mut send: impl AsyncFnMut(&T) -> Verdict,
) -> Sent {
    let mut sent = Sent {
        attempts: 1,
        ..Sent::default()
    };
    for item in items {
        loop {
            match send(item).await {
                Verdict::Accepted => break,
                Verdict::Retry(_, wait) if sent.attempts <= common.retries => {
                    sent.attempts += 1;
                    tokio::time::sleep(wait.max(common.backoff)).await;
                }
                Verdict::Retry(reason, _) | Verdict::Refused(reason) => {
                    sent.failure = Some(reason);
                    return sent;
                }
            }
        }
    }
    sent
}
