//! The log: one line for each event, on standard error.

mod config;
mod fields;

use std::fmt::{self, Write};
use std::io;
use std::sync::OnceLock;
use std::time::Instant;

use indicatif::ProgressBar;
use nats_sink_model::json::{Json, Style, WriteJson};
use nats_sink_model::rate::LogRate;
use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, MakeWriter};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

pub use self::config::{Level, LoggingConfig};
use self::fields::{KeepOwners, Owner, Said};

const LINES_PER_MINUTE: u64 = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Call it before [`start`]. Later calls change nothing.
pub fn choose_format(format: Format) {
    FORMAT.get_or_init(|| format);
}

fn chosen_format() -> Format {
    FORMAT.get().copied().unwrap_or_default()
}

/// Writes a line that no level holds back. As text it stands bare, since scripts look for it.
pub(crate) fn complain(level: Level, text: &str) {
    let line = match chosen_format() {
        Format::Text => format!("{}\n", OneLine(text)),
        Format::Json => format_line(Format::Json, level, "nats_sink", text, Vec::new()),
    };
    // There is nowhere left to report that this failed.
    let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
}

/// Starts the log of this process. Later calls change nothing.
pub fn start(level: Level) {
    start_for(level, false);
}

/// The same. With several pipelines, a line of text ends with the fields that JSON always has.
pub fn start_for(level: Level, are_several: bool) {
    let _ = subscriber(level, chosen_format(), are_several, || StandardError).try_init();
}

static PROGRESS_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Keeps log lines from running into a progress bar.
pub(crate) fn write_above(bar: Option<ProgressBar>) {
    *PROGRESS_BAR.lock() = bar;
}

struct StandardError;

impl io::Write for StandardError {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let write = || io::stderr().write_all(line).map(|()| line.len());
        match &*PROGRESS_BAR.lock() {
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
    format: Format,
    are_several: bool,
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
        .event_format(Line {
            format,
            has_fields: are_several || format == Format::Json,
            rate: LogRate::new(
                LINES_PER_MINUTE,
                " (more like this are left out for up to a minute)",
            ),
        })
        .with_writer(writer);
    tracing_subscriber::registry()
        .with(filter)
        .with(KeepOwners)
        .with(lines)
}

struct Line {
    format: Format,
    has_fields: bool,
    /// A kind of line is a place in the code and a pipeline, so that a flood in one hides no other.
    rate: LogRate<(Identifier, Option<String>)>,
}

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
        // Each line about a loss names a message that somebody must go and find.
        let is_bounded =
            matches!(level, Level::Warning | Level::Error) && event.metadata().name() != "loss";
        // The outermost span knows the most.
        let mut spans = context
            .event_scope()
            .into_iter()
            .flat_map(|it| it.from_root());
        let owner = spans.find_map(|span| span.extensions().get::<Owner>().cloned());
        let Owner(owner) = owner.unwrap_or_default();
        let note = if is_bounded {
            let pipeline = owner.first().map(|(_, name)| name.clone());
            let kind = (event.metadata().callsite(), pipeline);
            self.rate.admit(kind, Instant::now())
        } else {
            Some(String::new())
        };
        let Some(note) = note else { return Ok(()) };
        let mut said = Said::default();
        event.record(&mut said);
        let mut fields: Vec<(&str, Json)> = Vec::new();
        if self.has_fields {
            fields.extend(owner.into_iter().map(|(name, value)| (name, value.into())));
            fields.extend(said.sequence.map(|it| ("sequence", it.into())));
        }
        let (module, text) = (event.metadata().target(), said.text + &note);
        writer.write_str(&format_line(self.format, level, module, &text, fields))
    }
}

fn format_line(
    format: Format,
    level: Level,
    module: &str,
    text: &str,
    more: Vec<(&str, Json)>,
) -> String {
    let mut time = String::new();
    // Writing to a string cannot fail.
    let _ = SystemTime.format_time(&mut Writer::new(&mut time));
    match format {
        Format::Text => {
            let mut line = text.to_owned();
            for (name, value) in more {
                let value = value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned);
                line += &format!(" {name}={value}");
            }
            format!("{time} {level} {module} {}\n", OneLine(&line))
        }
        Format::Json => {
            let fields = [
                ("time", &*time),
                ("level", level.as_str()),
                ("logger", module),
                ("message", text),
            ];
            let fields = fields.map(|(key, value)| (key, Json::from(value)));
            let object = Json::object(fields.into_iter().chain(more));
            // ASCII, because some readers end a line at U+2028.
            object.to_json(Style::CANONICAL_ASCII) + "\n"
        }
    }
}

/// True for a control character, and for one that separates lines or reorders text.
pub(crate) fn breaks_a_line(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes whatever could end a line or steer a terminal, so that text cannot forge an entry.
pub(crate) struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if breaks_a_line(character) {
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

    fn written(level: &str, format: Format, events: impl FnOnce()) -> String {
        written_for(level, format, false, events)
    }

    fn written_for(
        level: &str,
        format: Format,
        are_several: bool,
        events: impl FnOnce(),
    ) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = subscriber(
            level.parse().unwrap(),
            format,
            are_several,
            file.reopen().unwrap(),
        );
        tracing::subscriber::with_default(subscriber, events);
        std::fs::read_to_string(file).unwrap()
    }

    /// The lines that `events` logs, without their times.
    fn logged(level: &str, events: impl FnOnce()) -> Vec<String> {
        let text = written(level, Format::Text, events);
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
    fn a_span_adds_nothing_to_a_line_of_text_about_the_only_pipeline() {
        let events = || {
            let _span = tracing::error_span!("pipeline", stream = "ORDERS").entered();
            tracing::warn!(target: "nats_sink", "slow");
        };
        assert_eq!(logged("info", events), ["WARNING nats_sink slow"]);
    }

    #[test]
    fn a_line_names_its_pipeline_and_a_flood_in_one_hides_no_other() {
        let events = || {
            for (pipeline, count) in [("loud", 100_u64), ("quiet", 1)] {
                let _outer = tracing::error_span!("service", pipeline, stream = "S").entered();
                let _inner = tracing::error_span!("pipeline", stream = "S").entered();
                for sequence in 0..count {
                    tracing::warn!(target: "nats_sink", sequence, "refused");
                }
            }
        };
        let text = written_for("info", Format::Text, true, events);
        assert_eq!(text.lines().count(), 51);
        assert!(
            text.ends_with(" refused pipeline=quiet stream=S sequence=0\n"),
            "{text}"
        );
        let json = written("info", Format::Json, events);
        let last: serde_json::Value = serde_json::from_str(json.lines().last().unwrap()).unwrap();
        assert_eq!([&last["pipeline"], &last["message"]], ["quiet", "refused"]);
        assert_eq!(last["sequence"], 0);
    }

    #[test]
    fn text_cannot_forge_a_json_line_or_field() {
        let subject = "a\",\"level\":\"INFO\"}\n{\u{2028}é";
        let warn = || tracing::warn!(target: "nats_sink", "{subject}");
        let text = written("info", Format::Json, warn);
        assert!(text.is_ascii() && text.lines().count() == 1, "{text}");
        let line: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert_eq!([&line["level"], &line["message"]], ["WARNING", subject]);
    }

    #[test]
    fn a_repeating_error_is_cut_short_but_every_loss_is_named() {
        let lines = logged("info", || {
            for sequence in 0..1000 {
                tracing::error!(target: "nats_sink", "failed {sequence}");
                tracing::error!(name: "loss", target: "nats_sink", "lost {sequence}");
            }
        });
        let count = |word| lines.iter().filter(|line| line.contains(word)).count();
        assert_eq!([count("failed"), count("lost")], [50, 1000]);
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
}
