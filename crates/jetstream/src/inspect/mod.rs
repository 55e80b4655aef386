//! Looks at a server and changes nothing on it: what `status`, `doctor` and `init` ask.

mod permissions;
mod setup;
mod stats;
mod timing;

use nats_sink_model::record::Reason;

pub use permissions::check_may_browse;
pub use setup::check_setup;
pub use stats::{ConsumerStats, StatsReader, WaitingMessage};

use crate::api::Api;
use crate::connection::Connection;
use crate::consumer::Consumer;
pub use crate::finding::{Finding, Severity};

/// One subject filter that matches every message of the stream.
pub async fn whole_stream_filter(connection: &Connection, stream: &str) -> Result<String, Reason> {
    match Api::new(connection).stream_info(stream).await {
        Ok(info) if info.takes_unlisted_subjects() => Ok(">".into()),
        Ok(info) => Ok(covering(&info.config.subjects)),
        Err(error) => Err(format!("cannot look up stream \"{stream}\": {error}").into()),
    }
}

/// False also if the server does not say.
pub async fn has_consumer(connection: &Connection, stream: &str, name: &str) -> bool {
    let found = Consumer::new(connection, stream, name).find().await;
    matches!(found, Ok(Some(_)))
}

fn covering(subjects: &[String]) -> String {
    if let [only] = subjects {
        return only.clone();
    }
    // `>` stands for at least one token, so a subject's last one is never part of the prefix.
    let leading_tokens = subjects.iter().map(|subject| {
        let mut tokens: Vec<_> = subject.split('.').collect();
        tokens.pop();
        tokens
    });
    let shared = leading_tokens.reduce(|one, other| {
        let pairs = one.into_iter().zip(other);
        pairs
            .map_while(|(one, other)| (one == other).then_some(one))
            .collect()
    });
    let mut tokens = shared.unwrap_or_default();
    tokens.push(">");
    tokens.join(".")
}
