//! What a replay of an archive would do. Making a plan opens no sink.

use std::collections::BTreeSet;
use std::fmt;

use nats_sink_jetstream::OpenError;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Reason, SubjectPattern, Timestamp};
use nats_sink_pipeline::runtime::Report;
use nats_sink_storage::archive::{ArchivePlan, Selection};

use crate::config::{Destination, PipelineConfig};
use crate::repair::duplicates;
use crate::repair::from_archive::OpenedArchive;
use crate::repair::replay::plan::result_json;
use crate::repair::replay::scope::{choose_filters, choose_sinks, family};
use crate::repair::replay::{Bound, Request};

pub struct Plan<'a> {
    pub(super) config: &'a PipelineConfig,
    pub(super) request: &'a Request,
    pub(super) sinks: Vec<Destination<'a>>,
    pub(super) archive: OpenedArchive,
    pub(super) held: ArchivePlan,
    warnings: Vec<String>,
}

impl<'a> Plan<'a> {
    pub async fn make(
        archive: OpenedArchive,
        config: &'a PipelineConfig,
        request: &'a Request,
        accepts_incomplete: bool,
    ) -> Result<Self, OpenError> {
        let (stream, now) = (config.nats.stream.as_str(), Timestamp::now());
        request.check_order(now)?;
        let sinks = choose_sinks(config, request.sink_name.as_deref())?;
        refuse_itself(&archive, &sinks)?;
        let (subjects, warnings) = choose_filters(config, &request.subjects);
        let selection = Selection {
            subjects,
            accepts_incomplete,
            ..bounded(Selection::all(stream), request, now)
        };
        let unreadable = |cause: Reason| {
            OpenError::Failure(format!("cannot read {}: {cause}", archive.url).into())
        };
        let held = archive.source.plan(&selection).await.map_err(unreadable)?;
        if held.lives.is_empty() && held.refusals.is_empty() {
            let streams = archive.source.streams().await.map_err(unreadable)?;
            if !streams.is_empty() && !streams.iter().any(|name| name == stream) {
                return Err(OpenError::Config(Reason::new(format_args!(
                    "the archive holds nothing of stream \"{stream}\"; set nats.stream to one of \
                     its streams: {streams:?}"
                ))));
            }
        }
        let mut plan = Self {
            config,
            request,
            sinks,
            archive,
            held,
            warnings,
        };
        plan.warn();
        Ok(plan)
    }

    fn warn(&mut self) {
        let encryption = &self.config.encryption;
        let encrypts = encryption.enabled || encryption.rules.iter().any(|rule| rule.enabled);
        let warnings = [
            (
                self.held.lives.len() > 1,
                "the stream was created again, so sequences repeat. Its lives are replayed in turn; \
                 choose one by its times",
            ),
            (
                self.held.encrypted > 0 && !encrypts,
                "the archive is encrypted, and this config stores its messages in clear",
            ),
        ];
        let due = warnings.into_iter().filter(|(is_due, _)| *is_due);
        self.warnings.extend(self.held.warnings.iter().cloned());
        self.warnings.extend(due.map(|(_, text)| text.to_owned()));
        self.warnings
            .extend(self.sinks.iter().filter_map(duplicates::warning));
    }

    /// Why it cannot be carried out.
    pub fn refusals(&self) -> &[String] {
        &self.held.refusals
    }

    /// The first sink that is not safe against duplicates.
    pub fn unsafe_sink(&self) -> Option<Destination<'a>> {
        let mut sinks = self.sinks.iter().copied();
        sinks.find(|it| !duplicates::is_safe(it))
    }

    /// The most messages that a run takes.
    pub(super) fn most_messages(&self) -> u64 {
        let limit = self.request.max_messages.unwrap_or(u64::MAX);
        self.held.messages.min(limit)
    }

    /// The messages that were due, and that the run did not settle.
    pub fn failed(&self, run: &Report) -> u64 {
        let unsettled = self.most_messages().saturating_sub(run.tally.settled());
        if run.failure.is_some() { unsettled } else { 0 }
    }

    /// With the run's result, if there was one. It names no subject, path or cause.
    pub fn report(&self, run: Option<&Report>) -> Json {
        let families: BTreeSet<_> = self.held.selection.subjects.iter().map(family).collect();
        let result = run.map(|run| {
            let rejected = run.tally.dead_lettered;
            result_json(run, self.failed(run))
                .with("complete", run.failure.is_none() && rejected == 0)
                .with("dead_lettered", 0_u64)
                .with("rejected", rejected)
        });
        // Only a later sentence names a file, whose folders may hold values of the messages.
        let warnings = self.warnings.iter();
        let warnings = warnings.map(|text| text.split_once(". ").map_or(&**text, |it| it.0));
        let sinks = self.sinks.iter().map(duplicates::to_json);
        self.held
            .to_json()
            .with("dry_run", run.is_none())
            .with("refused", !self.refusals().is_empty())
            .with("subject_families", Json::array(families))
            .with("sinks", Json::array(sinks))
            .with("warnings", Json::array(warnings))
            .with("result", result)
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filters = self.held.selection.subjects.iter();
        let filters: Vec<_> = filters.map(SubjectPattern::as_str).collect();
        writeln!(out, "Archive:   {}", self.archive.url)?;
        writeln!(out, "Stream:    {}", self.config.nats.stream)?;
        writeln!(out, "Subjects:  {}", filters.join(", "))?;
        write!(out, "{}", self.held.lines())?;
        if let Some(most) = self.request.max_messages {
            write!(out, "\nLimit:     the first {most}")?;
        }
        for sink in &self.sinks {
            write!(out, "\nSink:      {}", duplicates::to_text(sink))?;
        }
        self.warnings
            .iter()
            .try_for_each(|text| write!(out, "\nWarning:   {text}"))
    }
}

/// A time counts as it does in a stream: rounded at the start, and cut at the end.
fn bounded(mut selection: Selection, request: &Request, now: Timestamp) -> Selection {
    let nanos = |time: Timestamp, offset: i64| {
        let nanos = time.epoch_micros().saturating_mul(1000);
        nanos.saturating_add(offset)
    };
    match request.start {
        Bound::Sequence(first) => selection.sequences = first..=u64::MAX,
        Bound::Time(when) => selection.times_ns = nanos(when.as_start(now), -500)..=i64::MAX,
    }
    match request.end {
        Some(Bound::Sequence(last)) => selection.sequences = *selection.sequences.start()..=last,
        Some(Bound::Time(when)) => {
            selection.times_ns = *selection.times_ns.start()..=nanos(when.as_end(now), 999);
        }
        None => {}
    }
    selection
}

/// Within it too, where a glob over the archive would then find each message twice.
fn refuse_itself(archive: &OpenedArchive, sinks: &[Destination<'_>]) -> Result<(), OpenError> {
    let is_within = |sink: &&Destination<'_>| {
        let target = sink.config.facts().archive;
        target.is_some_and(|it| it.place().starts_with(&archive.place))
    };
    match sinks.iter().find(is_within) {
        None => Ok(()),
        Some(sink) => Err(OpenError::Config(Reason::new(format_args!(
            "sink {sink} writes into {}, which is the archive to be read. Give it another url, or \
             choose another sink with --sink-name",
            archive.url
        )))),
    }
}
