//! What a replay would do. Making a plan opens no sink and changes nothing on the server.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Bookmark, Browser, OpenError};
use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_model::record::SubjectPattern;
use nats_sink_pipeline::runtime::Report;

use super::Request;
use super::range::{Count, RangeFinder};
use super::scope::{choose_filters, choose_sinks, family};
use crate::config::{Destination, PipelineConfig};
use crate::repair::duplicates;

pub struct Plan<'a> {
    pub(super) config: &'a PipelineConfig,
    pub(super) request: &'a Request,
    pub(super) filters: Vec<SubjectPattern>,
    pub(super) sinks: Vec<Destination<'a>>,
    pub(super) name: String,
    /// `None` where a consumer could remove messages, so that the stream is read by sequence.
    pub(super) bookmark: Option<Bookmark>,
    pub(super) range: RangeInclusive<u64>,
    /// Where an earlier run stopped.
    pub(super) resumes_at: Option<u64>,
    /// Of the messages that are still to do.
    pub(super) count: Count,
    warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub async fn make(
        connection: &Connection,
        config: &'a PipelineConfig,
        request: &'a Request,
    ) -> Result<Self, OpenError> {
        let stream = config.nats.stream.as_str();
        let sinks = choose_sinks(config, request.sink_name.as_deref())?;
        let (filters, warnings) = choose_filters(config, &request.subjects);
        let name = request.consumer_name(config, &filters, &sinks);
        let browser = Browser::open(connection, stream).await?;
        let bookmark = browser
            .keeps_acknowledged_messages()
            .then(|| Bookmark::new(connection, stream, &name));
        let earlier = match &bookmark {
            Some(bookmark) if !request.restart => bookmark.find().await?,
            _ => None,
        };
        let mut finder = RangeFinder {
            browser,
            filters: &filters,
            warnings,
        };
        let (range, resumes_at) = match earlier {
            Some((range, done)) => (range.clone(), Some((done + 1).max(*range.start()))),
            None => (finder.resolve(request).await?, None),
        };
        let to_do = finder.still_held(resumes_at.unwrap_or(*range.start())..=*range.end());
        let count = finder.count(to_do).await?;
        let mut plan = Self {
            config,
            request,
            warnings: finder.warnings,
            filters,
            sinks,
            name,
            bookmark,
            range,
            resumes_at,
            count,
        };
        plan.warn();
        Ok(plan)
    }

    fn warn(&mut self) {
        let is_open = self.request.end.is_none() && self.request.max_messages.is_none();
        let warnings = [
            (
                is_open,
                "no end is given, so it stops at the last sequence seen at the start",
            ),
            (
                self.bookmark.is_none(),
                "this stream removes what is acknowledged, so it is read by sequence, and a run \
                 that is stopped begins again",
            ),
            (
                !self.config.dead_letter.enabled,
                "dead letters are off, so a rejected message leaves the replay incomplete",
            ),
        ];
        let due = warnings.into_iter().filter(|(is_due, _)| *is_due);
        self.warnings.extend(due.map(|(_, text)| text.to_owned()));
        self.warnings
            .extend(self.sinks.iter().filter_map(duplicates::warning));
    }

    /// The first sink that is not safe against duplicates.
    pub fn unsafe_sink(&self) -> Option<Destination<'a>> {
        self.sinks
            .iter()
            .copied()
            .find(|it| !duplicates::is_safe(it))
    }

    /// The messages that were due, and that the run did not settle.
    pub fn failed(&self, run: &Report) -> u64 {
        let unsettled = self.count.messages.saturating_sub(run.tally.settled());
        if run.failure.is_some() { unsettled } else { 0 }
    }

    /// With the run's result, if there was one. It names no subject, path, server or cause.
    pub fn report(&self, run: Option<&Report>) -> Json {
        let families: BTreeSet<_> = self.filters.iter().map(family).collect();
        let bound = |sequence: &u64| (!self.range.is_empty()).then_some(*sequence);
        let result = run.map(|run| result_json(run, self.failed(run)));
        json_object! {
            "dry_run": run.is_none(),
            "stream": self.config.nats.stream.as_str(),
            "consumer": self.bookmark.as_ref().map(|_| &*self.name),
            "subject_families": Json::array(families),
            "start_sequence": bound(self.range.start()),
            "end_sequence": bound(self.range.end()),
            "resumes_at": self.resumes_at,
            "messages": self.count.messages,
            "messages_is_exact": self.count.is_exact,
            "sinks": Json::array(self.sinks.iter().map(duplicates::to_json)),
            "warnings": Json::array(self.warnings.iter().map(String::as_str)),
            "result": result,
        }
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filters: Vec<_> = self.filters.iter().map(SubjectPattern::as_str).collect();
        writeln!(out, "Stream:    {}", self.config.nats.stream)?;
        writeln!(out, "Subjects:  {}", filters.join(", "))?;
        if self.range.is_empty() {
            writeln!(out, "Sequences: none")?
        } else {
            let (first, last) = (self.range.start(), self.range.end());
            writeln!(out, "Sequences: {first} to {last}")?
        }
        if let Some(sequence) = self.resumes_at {
            writeln!(
                out,
                "Resumes:   at {sequence}, where an earlier run stopped (or use --restart)"
            )?;
        }
        writeln!(out, "Messages:  {}", self.count)?;
        let consumer = self.bookmark.as_ref().map_or("none", |_| &self.name);
        write!(out, "Consumer:  {consumer}")?;
        for sink in &self.sinks {
            write!(out, "\nSink:      {}", duplicates::to_text(sink))?;
        }
        self.warnings
            .iter()
            .try_for_each(|text| write!(out, "\nWarning:   {text}"))
    }
}

pub(super) fn result_json(run: &Report, failed: u64) -> Json {
    json_object! {
        "complete": run.failure.is_none(),
        "written": run.tally.stored,
        "duplicate": run.tally.duplicates,
        "dead_lettered": run.tally.dead_lettered,
        "skipped": run.tally.ignored + run.tally.filtered,
        "acknowledged": run.tally.settled(),
        "failed": failed,
        "optional_copies_missed": run.tally.copies_missed,
        "seconds": run.elapsed.as_secs_f64(),
    }
}
