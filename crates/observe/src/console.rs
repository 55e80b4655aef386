//! What `nats-sink-metrics` and `nats-sink-observe` print.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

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
