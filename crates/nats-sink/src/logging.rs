//! The `logging` section, and the log itself: one line for each event, on standard error.

use std::fmt::{self, Write};
use std::io;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use indicatif::ProgressBar;
use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::{choice, section};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

section! {
    /// The log, which goes to standard error.
    pub struct LoggingConfig {
        /// The least severe events to log, in upper or lower case. `CRITICAL` leaves only the error
        /// that ends the program.
        level: Level = "INFO",
        /// Reserved. Payloads are never logged.
        payload_logging: bool = false,
    }
    check = |logging: &mut LoggingConfig, reader: &mut Reader| {
        if logging.payload_logging {
            reader.warn("payload_logging", "has no effect: payloads are never logged");
        }
    }
}

choice! {
    pub enum Level {
        Debug = "DEBUG",
        Info = "INFO",
        Warning = "WARNING",
        Error = "ERROR",
        Critical = "CRITICAL",
    }
    normalise = |text: &str| text.trim().to_uppercase()
}

/// For `--log-level`.
impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut reader = Reader::default();
        let level = Self::read(&text.into(), &mut reader);
        level.ok_or_else(|| {
            reader
                .faults
                .into_iter()
                .map(|fault| fault.message)
                .collect()
        })
    }
}

/// Starts the log of this process. Later calls change nothing.
pub fn start(level: Level) {
    let _ = subscriber(level, || StandardError).try_init();
}

static PROGRESS_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Keeps log lines from running into a progress bar.
pub(crate) fn write_above(bar: Option<ProgressBar>) {
    *PROGRESS_BAR.lock().unwrap_or_else(PoisonError::into_inner) = bar;
}

struct StandardError;

impl io::Write for StandardError {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let write = || io::stderr().write_all(line).map(|()| line.len());
        match &*PROGRESS_BAR.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn subscriber(
    level: Level,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let ours = match level {
        Level::Debug => LevelFilter::DEBUG,
        Level::Info => LevelFilter::INFO,
        Level::Warning => LevelFilter::WARN,
        Level::Error => LevelFilter::ERROR,
        Level::Critical => LevelFilter::OFF,
    };
    // Below warnings, libraries log message bodies and credentials. The NATS client logs every
    // attempt to connect, and we report its events ourselves.
    let filter = Targets::new()
        .with_default(ours.min(LevelFilter::WARN))
        .with_target("async_nats", LevelFilter::OFF)
        .with_target("nats_sink", ours);
    let lines = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .event_format(Line)
        .with_writer(writer);
    tracing_subscriber::registry().with(filter).with(lines)
}

/// `TIME LEVEL MODULE MESSAGE`.
struct Line;

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warning,
            tracing::Level::INFO => Level::Info,
            _ => Level::Debug,
        };
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        SystemTime.format_time(&mut writer)?;
        let module = event.metadata().target();
        writeln!(writer, " {level} {module} {}", OneLine(&text))
    }
}

/// Escapes whatever could end a line or steer a terminal, so that text cannot forge an entry.
pub(crate) struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let separates_or_reorders =
                matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || separates_or_reorders {
                write!(formatter, "{}", character.escape_default())
            } else {
                formatter.write_char(character)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that `events` logs, without their times.
    fn logged(level: &str, events: impl FnOnce()) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = subscriber(level.parse().unwrap(), file.reopen().unwrap());
        tracing::subscriber::with_default(subscriber, events);
        let text = std::fs::read_to_string(file).unwrap();
        let untimed = |line: &str| line.split_once(' ').unwrap().1.to_owned();
        text.lines().map(untimed).collect()
    }

    #[test]
    fn text_cannot_forge_a_line() {
        let subject = "a\nERROR b\r\u{2028}é";
        assert_eq!(
            logged(
                "info",
                || tracing::warn!(target: "nats_sink", %subject, "saw {subject}")
            ),
            [r"WARNING nats_sink saw a\nERROR b\r\u{2028}é subject=a\nERROR b\r\u{2028}é"]
        );
    }

    #[test]
    fn libraries_log_only_warnings_and_errors_at_any_level() {
        let events = || {
            tracing::debug!(target: "nats_sink_pipeline::engine", "ours");
            tracing::info!(target: "rustls::client", "a body");
            tracing::error!(target: "async_nats::connector", "again");
            tracing::warn!(target: "rustls", "slow");
            tracing::error!(target: "nats_sink", "broken");
        };
        assert_eq!(
            logged(" Debug ", events),
            [
                "DEBUG nats_sink_pipeline::engine ours",
                "WARNING rustls slow",
                "ERROR nats_sink broken"
            ]
        );
        assert_eq!(logged("error", events), ["ERROR nats_sink broken"]);
        assert!(logged("CRITICAL", events).is_empty());
    }

    #[test]
    fn an_unknown_level_is_refused_with_the_nearest() {
        let problem = "warn".parse::<Level>().unwrap_err();
        assert!(problem.ends_with(r#"did you mean "WARNING"?"#), "{problem}");
    }
}
