//! The permissions that the server has said we lack.
//!
//! It says so on the connection, not in a reply, so whoever waits for the reply must ask here.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nats_sink_model::record::{Reason, SubjectPattern};
use tokio::sync::watch;

/// Of each kind. Every ACK has a subject of its own, so denied ones come in thousands.
const MOST_REMEMBERED: usize = 64;
/// Long enough for a caller that publishes first and asks afterwards. No longer, because a reload
/// of the server can grant the permission without a word to us.
const PUBLISH_MEMORY: Duration = Duration::from_secs(1);

pub(super) struct Denials {
    /// With its final dot.
    inbox: String,
    seen: watch::Sender<RecentDenials>,
}

#[derive(Default)]
struct RecentDenials {
    publishes: VecDeque<Denial>,
    subscriptions: VecDeque<Denial>,
}

struct Denial {
    subject: String,
    reason: Reason,
    at: Instant,
}

impl Denials {
    pub fn new(inbox_prefix: &str) -> Self {
        Self {
            inbox: format!("{inbox_prefix}."),
            seen: watch::Sender::default(),
        }
    }

    /// The missing permission, if that is what the server's error is about.
    pub fn record(&self, error: &str) -> Option<Reason> {
        let (action, rest) = error
            .strip_prefix("Permissions Violation for ")?
            .split_once('"')?;
        let (subject, _) = rest.split_once('"')?;
        let is_publish = action.starts_with("Publish");
        let reason = self.describe(is_publish, subject);
        self.seen.send_modify(|seen| {
            let list = if is_publish {
                &mut seen.publishes
            } else {
                &mut seen.subscriptions
            };
            list.truncate(MOST_REMEMBERED - 1);
            list.push_front(Denial {
                subject: subject.to_owned(),
                reason: reason.clone(),
                at: Instant::now(),
            });
        });
        Some(reason)
    }

    fn describe(&self, is_publish: bool, subject: &str) -> Reason {
        let (action, needed) = if !is_publish && subject.starts_with(&self.inbox) {
            ("subscribe", format!("{}>", self.inbox))
        } else if !is_publish {
            ("subscribe", subject.to_owned())
        } else if subject.starts_with("$JS.ACK.") {
            // The last five tokens differ for each message.
            let shared = subject.rsplitn(6, '.').last().unwrap_or(subject);
            ("publish", format!("{shared}.>"))
        } else {
            ("publish", subject.to_owned())
        };
        format!("the NATS user lacks the permission to {action} to \"{needed}\"").into()
    }

    /// The client subscribes again on a new connection, and the server decides again.
    pub fn forget(&self) {
        self.seen.send_replace(RecentDenials::default());
    }

    /// A subject that `subject` matches as a pattern counts only if it holds `part`.
    pub async fn wait_for(&self, subject: &str, part: &str) -> Reason {
        let asked = Instant::now();
        let pattern = SubjectPattern::new(subject).ok();
        let is_match = |denied: &str| {
            denied.contains(part) && pattern.as_ref().is_some_and(|it| it.matches(denied))
        };
        let is_asked_for =
            |denial: &&Denial| denial.subject == subject || is_match(&denial.subject);
        let is_recent = |denial: &&Denial| denial.at + PUBLISH_MEMORY > asked;
        let is_of_inbox = |denial: &&Denial| denial.subject.starts_with(&self.inbox);
        let find = |seen: &RecentDenials| {
            let recent = seen.publishes.iter().take_while(is_recent);
            let denial = recent.chain(&seen.subscriptions).find(is_asked_for);
            let inbox = seen.subscriptions.iter().find(is_of_inbox);
            denial.or(inbox).map(|denial| denial.reason.clone())
        };
        let mut seen = self.seen.subscribe();
        loop {
            if let Some(reason) = find(&seen.borrow_and_update()) {
                return reason;
            }
            // The sender lives as long as `self`.
            let _ = seen.changed().await;
        }
    }
}
