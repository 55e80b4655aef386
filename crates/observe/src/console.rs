//! What `nats-sink-metrics` and `nats-sink-observe` print.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use nats_sink_model::metrics::Snapshot;
use nats_sink_model::record::Timestamp;

/// A reader that has seen enough, such as `head`, is no failure.
pub fn say(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn complain(text: impl Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{text}");
}

/// A snapshot that is older than the limit is an error, or with `allow_stale` a warning.
pub fn check_age(
    snapshot: &Snapshot,
    limit_seconds: Option<f64>,
    allow_stale: bool,
) -> Result<(), String> {
    let age = snapshot.age_seconds(Timestamp::now());
    if let Some(limit) = limit_seconds.filter(|limit| age > *limit) {
        let stale = format!("Metrics snapshot is stale: age={age:.1}s limit={limit:.1}s");
        if !allow_stale {
            return Err(stale);
        }
        complain(stale);
    }
    Ok(())
}
