//! A consumer's statistics, for people and for scripts.

use std::time::Duration;

use nats_sink_jetstream::OpenError;
use nats_sink_jetstream::connection::NatsConfig;
use nats_sink_jetstream::inspect::{ConsumerStats, WaitingMessage};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Timestamp};

use crate::logging::OneLine;

/// The rows of a status that the table shows, after the lag.
const COLUMNS: [&str; 4] = ["rate", "dead letters", "catching up", "oldest waiting"];

/// A pipeline's name, and what was found.
pub type Look<'a> = (&'a str, Result<Status<'a>, OpenError>);

pub struct Status<'a> {
    pub nats: &'a NatsConfig,
    pub stats: ConsumerStats,
    pub at: Timestamp,
}

impl Status<'_> {
    pub fn to_text(&self) -> String {
        let NatsConfig {
            stream, consumer, ..
        } = self.nats;
        let rows = self
            .rows()
            .map(|(name, value)| format!("{name:15} {value}"));
        let (stream, rows) = (stream.as_str(), rows.join("\n"));
        format!("Consumer {consumer} of stream {stream}\n{rows}")
    }

    pub fn to_line(&self) -> String {
        let rows = self.rows().map(|(name, value)| format!("{name} {value}"));
        let time = self.at.to_datetime().format("%H:%M:%SZ");
        format!("{time}  {}", rows.join(" | "))
    }

    pub fn to_json(&self) -> Json {
        let stats = &self.stats;
        let oldest = stats.oldest.clone().ok().flatten().map(|oldest| {
            json_object! {
                "sequence": oldest.sequence,
                "time": oldest.stored_at.to_string(),
                "age_seconds": tenths(self.age(oldest).as_secs_f64()),
            }
        });
        let catch_up = stats.time_to_catch_up.map(|it| tenths(it.as_secs_f64()));
        let unknown = [
            ("oldest_waiting", stats.oldest.as_ref().err()),
            ("dead_letters", stats.dead_letters.as_ref().err()),
        ];
        let unknown = unknown
            .into_iter()
            .flat_map(|(key, why)| Some((key, why?.as_str().into())));
        json_object! {
            "time": self.at.to_string(),
            "stream": self.nats.stream.as_str(),
            "consumer": self.nats.consumer.as_str(),
            "lag": stats.lag(),
            "pending": stats.pending,
            "unacknowledged": stats.unacknowledged,
            "redelivered": stats.redelivered,
            "paused": stats.is_paused,
            "oldest_waiting": oldest,
            "settled_per_second": tenths(stats.settled_per_second),
            "catch_up_seconds": catch_up,
            "dead_letters": stats.dead_letters.clone().ok().flatten(),
            "unknown": Json::object(unknown),
        }
    }

    fn cells(&self) -> Vec<String> {
        let rows = self.rows();
        let mut cells = vec![self.stats.lag().to_string()];
        for (_, value) in COLUMNS
            .iter()
            .flat_map(|column| rows.iter().find(|(name, _)| name == column))
        {
            // The reason why a figure is unknown is too long for a table.
            cells.push(value.split(':').next().unwrap_or_default().to_owned());
        }
        cells
    }

    fn age(&self, waiting: WaitingMessage) -> Duration {
        // The server's clock may be ahead of ours.
        Duration::try_from_secs_f64(self.at.seconds_since(waiting.stored_at)).unwrap_or_default()
    }

    fn rows(&self) -> [(&'static str, String); 7] {
        let stats = &self.stats;
        let oldest = told(&stats.oldest, "none", |oldest| {
            format!(
                "{} old, sequence {}",
                span(self.age(oldest)),
                oldest.sequence
            )
        });
        let catch_up = match stats.time_to_catch_up {
            _ if stats.lag() == 0 => "done".into(),
            _ if stats.is_paused => "paused".into(),
            Some(time) => format!("in {}", span(time)),
            None => "not gaining".into(),
        };
        [
            ("pending", stats.pending.to_string()),
            ("unacknowledged", stats.unacknowledged.to_string()),
            ("redelivered", stats.redelivered.to_string()),
            ("oldest waiting", oldest),
            ("rate", format!("{:.1}/s", stats.settled_per_second)),
            ("catching up", catch_up),
            (
                "dead letters",
                told(&stats.dead_letters, "off", |it| it.to_string()),
            ),
        ]
    }
}

/// A line for each pipeline. One that cannot be read has the reason in place of its figures.
pub fn table(looks: &[Look<'_>]) -> String {
    let heading = ["pipeline", "lag"].into_iter().chain(COLUMNS);
    let mut rows = vec![Vec::from_iter(heading.map(str::to_uppercase))];
    for (name, status) in looks {
        let mut cells = vec![OneLine(name).to_string()];
        match status {
            Ok(status) => cells.extend(status.cells()),
            Err(error) => cells.push(error.to_string()),
        }
        rows.push(cells);
    }
    let mut widths = [0; COLUMNS.len() + 2];
    for cells in &rows {
        // The last cell of a row may be of any length.
        for (width, cell) in widths.iter_mut().zip(&cells[..cells.len() - 1]) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |cells: &Vec<String>| {
        let padded = cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        Vec::from_iter(padded).join("  ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

fn told<T: Copy>(
    fact: &Result<Option<T>, Reason>,
    none: &str,
    tell: impl Fn(T) -> String,
) -> String {
    match fact {
        Ok(fact) => fact.map_or_else(|| none.to_owned(), tell),
        Err(reason) => format!("unknown: {reason}"),
    }
}

fn tenths(number: f64) -> Json {
    ((number * 10.0).round() / 10.0).into()
}

/// In its two largest units, such as `2h 5m`.
fn span(time: Duration) -> String {
    let seconds = time.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..86_400 => format!("{hours}h {}m", minutes % 60),
        _ => format!("{}d {}h", hours / 24, hours % 24),
    }
}
