//! Compares the stored records with the stream, in both directions. It makes no consumer.

use std::collections::HashMap;

use anyhow::Result;
use futures_util::stream::{self, StreamExt};
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Browser, ConsumerCoverage};
use nats_sink_model::record::Record;
use nats_sink_pipeline::ports::{Prepare, Prepared, Verdict};
use nats_sink_pipeline::runtime::OnProgress;
use nats_sink_pipeline::stages::Stages;
use rusqlite::params;

use super::index::Held;
use super::{Absence, Absentee, Audit, Count, Finding, Kind, Sink};
use crate::config::PipelineConfig;
use crate::custody::content::{Body, Content, Digest};
use crate::custody::{connect, each_dead_letter, is_same_time, labelling_stages};

/// Each message takes a request, so this many stretches of the stream are read at once.
const STRETCHES: u64 = 16;

pub(super) struct StreamCheck<'a> {
    config: &'a PipelineConfig,
    connection: Connection,
    coverage: ConsumerCoverage,
    /// The stages that decide a message's route.
    routing: Stages,
    /// Absent messages above the ACK floor, which may still be in a worker's hands.
    doubtful: u64,
}

impl<'a> StreamCheck<'a> {
    pub async fn begin(config: &'a PipelineConfig) -> Result<Self> {
        let connection = connect(config).await?;
        let coverage =
            ConsumerCoverage::of(&connection, &config.nats.stream, &config.nats.consumer);
        let coverage = coverage.await?;
        Ok(Self {
            config,
            routing: labelling_stages(config, config.destinations.router()?)?,
            coverage,
            connection,
            doubtful: 0,
        })
    }

    pub async fn finish(
        mut self,
        audit: &mut Audit,
        sinks: &[Sink<'_>],
        progress: &OnProgress,
    ) -> Result<()> {
        self.index_dead_letters(audit).await?;
        let mut browser = self.browse().await?;
        let (held, backlog) = (browser.held(), self.coverage.backlog);
        let first = (*held.start()).max(self.coverage.first_sequence).max(1);
        let last = backlog.delivered_through.min(*held.end());
        let total = (last + 1).saturating_sub(first);
        let length = total
            .div_ceil(if browser.reads_ahead() { 1 } else { STRETCHES })
            .max(1);
        let mut stretches = Vec::new();
        for start in (first..=last).step_by(length as usize) {
            let mut stretch = self.browse().await?;
            stretch.select(start..=last.min(start + length - 1), &self.coverage.filters);
            stretches.push(Box::pin(stream::unfold(
                stretch,
                |mut stretch| async move { Some((stretch.next().await.transpose()?, stretch)) },
            )));
        }
        let mut messages = stream::select_all(stretches);
        while let Some(message) = messages.next().await {
            audit.tally(Count::StreamMessages);
            progress(audit.count(Count::StreamMessages), total);
            self.account_for(audit, sinks, message?)?;
        }
        if self.doubtful > backlog.unacknowledged {
            let (absent, floor) = (self.doubtful, backlog.acknowledged_through);
            let problem = format!(
                "{absent} messages after sequence {floor} are absent, and only {} unacknowledged; \
                 verify again once the consumer has settled them",
                backlog.unacknowledged
            );
            let place = format!("stream {}", &*self.config.nats.stream);
            (audit.index).report(Finding::new(Kind::Missing, problem).at(&place))?;
        }
        self.place_the_rest(audit, sinks, &mut browser).await?;
        audit.judged = (first <= last).then_some(first..=last);
        audit.expired = (*held.start() > 1).then(|| 1..=held.start() - 1);
        self.connection.close().await;
        Ok(())
    }

    async fn browse(&self) -> Result<Browser> {
        Ok(Browser::open(&self.connection, &self.config.nats.stream).await?)
    }

    async fn index_dead_letters(&self, audit: &Audit) -> Result<()> {
        each_dead_letter(self.config, &self.connection, |letter| match letter {
            Ok(letter) if *letter.origin.stream == *self.config.nats.stream => {
                let sequence = letter.origin.stream_sequence.cast_signed();
                let values = [sequence, letter.origin.timestamp().epoch_micros()];
                (audit.index).execute("INSERT OR IGNORE INTO letters VALUES (?,?)", values)
            }
            // What is not this stream's letter excuses none of its messages.
            _ => Ok(()),
        })
        .await
    }

    fn account_for(&mut self, audit: &Audit, sinks: &[Sink<'_>], message: Record) -> Result<()> {
        let (origin, time) = (message.origin.clone(), message.origin.timestamp());
        let (sequence, time_us) = (origin.stream_sequence, time.epoch_micros());
        let sent = Body::exact(message.payload().clone()).content;
        let mut held = audit.index.held_at(&origin.stream, sequence)?;
        held.retain(|held| is_same_time(held.time_us, Some(time_us)));
        for copy in &held {
            compare(audit, sinks, &self.coverage, copy, &message, &sent)?;
        }
        let is_held = |sink| held.iter().any(|held| held.sink == sink);
        if (0..sinks.len()).all(is_held) || self.coverage.first_time > Some(time) {
            return Ok(());
        }
        let letter = "SELECT 1 FROM letters WHERE sequence = ? AND abs(time_us - ?) <= 1";
        if (audit
            .index
            .number(letter, [sequence.cast_signed(), time_us])?)
        .is_some()
        {
            audit.tally(Count::DeadLettered);
            return Ok(());
        }
        let Prepared {
            record, verdict, ..
        } = self.routing.prepare(vec![message]).remove(0);
        let absent = Absentee {
            sequence,
            time_us,
            message: Some(&record),
            subject: &record.subject,
            message_id: record.message_id(),
            digests: [Some(sent.exact), Some(sent.canonical), sent.plaintext],
            size_bytes: record.payload().len().try_into().ok(),
        };
        let problem = "it is acknowledged, but neither stored nor among the dead letters";
        let finding = Finding::new(Kind::Missing, problem).about(&origin.stream, sequence);
        let mut missing = Vec::new();
        match verdict {
            Verdict::Deliver(route) => {
                for leg in route.iter().filter(|leg| !is_held(leg.target)) {
                    let sink = &sinks[leg.target];
                    let Some(store) = &sink.store else { continue };
                    match audit.explain(leg.target, store.as_ref(), &absent)? {
                        Absence::Shared => audit.tally(Count::Shared),
                        Absence::Unjudged => audit.tally(Count::StreamUnjudged),
                        _ if leg.optional.is_some() => audit.tally(Count::CopiesMissed),
                        Absence::Unexplained => missing.push(finding.clone().within(sink.name)),
                    }
                }
            }
            Verdict::Ignore => audit.tally(Count::Ignored),
            // Only a redrive, or other rules than today's, could have stored it.
            _ if held.is_empty() && sinks.iter().all(|it| it.store.is_some()) => {
                missing.push(finding)
            }
            Verdict::Reject(_) | Verdict::Withhold(_) => {}
        }
        let backlog = self.coverage.backlog;
        if sequence <= backlog.acknowledged_through || backlog.unacknowledged == 0 {
            return (missing.into_iter()).try_for_each(|finding| audit.index.report(finding));
        } else if !missing.is_empty() {
            self.doubtful += 1;
            audit.tally(Count::Unacknowledged);
        }
        Ok(())
    }

    /// Judges the records that none of the consumer's messages accounts for.
    async fn place_the_rest(
        &self,
        audit: &Audit,
        sinks: &[Sink<'_>],
        browser: &mut Browser,
    ) -> Result<()> {
        const REST: &str = "rowid > ? AND rowid NOT IN compared ORDER BY rowid LIMIT 1000";
        let oldest = browser.next().await?;
        let oldest_us = oldest.map(|oldest| oldest.origin.timestamp().epoch_micros());
        let (retained, mut after) = (browser.held(), 0);
        let mut other_streams = HashMap::new();
        while let page @ [.., last] = &audit.index.held(REST, [after])?[..] {
            after = last.id;
            for held in page {
                let foreign = |problem| audit.report(sinks, held, Kind::Foreign, problem);
                if *held.stream != *self.config.nats.stream {
                    if !other_streams.contains_key(&held.stream) {
                        let is_real = is_stream_name(&held.stream)
                            && Browser::open(&self.connection, &held.stream).await.is_ok();
                        other_streams.insert(held.stream.clone(), is_real);
                    }
                    match other_streams[&held.stream] {
                        true => audit.tally(Count::OfOtherStreams),
                        false => foreign("it names another stream, which cannot be found")?,
                    }
                    continue;
                }
                // It may come from before the stream was re-created.
                let times = held.time_us.zip(oldest_us);
                let is_older = times.is_some_and(|(stored, oldest)| stored + 1 < oldest);
                if is_older || held.sequence < *retained.start() {
                    audit.tally(Count::NotRetained);
                    continue;
                }
                browser.select(held.sequence..=held.sequence, &[">"]);
                match browser.next().await? {
                    Some(message) => {
                        let sent = Body::exact(message.payload().clone()).content;
                        compare(audit, sinks, &self.coverage, held, &message, &sent)?;
                    }
                    None if retained.contains(&held.sequence) => audit.tally(Count::NotRetained),
                    None => foreign("the stream has never had this sequence")?,
                }
            }
        }
        Ok(())
    }
}

/// The name comes from a stored record, and goes into a subject.
fn is_stream_name(name: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || ".*>".contains(c);
    (1..=255).contains(&name.len()) && !name.contains(is_odd)
}

fn compare(
    audit: &Audit,
    sinks: &[Sink<'_>],
    coverage: &ConsumerCoverage,
    held: &Held,
    message: &Record,
    sent: &Content,
) -> Result<()> {
    (audit.index).execute(
        "INSERT OR IGNORE INTO compared VALUES (?)",
        params![held.id],
    )?;
    let is_of_sent =
        |digest| digest == sent.exact || audit.keys.is_keyed_digest(digest, sent.exact);
    let payload = match held.content {
        None => Some(Count::MatchedWithoutBody),
        Some(content) if content.is_copy_of(sent) => Some(Count::Matched),
        Some(content) if content.plaintext == Some(sent.exact) => Some(Count::MatchedSealed),
        Some(content) if coverage.is_headers_only && content.is_of_nothing() => {
            Some(Count::MatchedWithoutBody)
        }
        Some(_) if held.original.is_some_and(is_of_sent) => Some(Count::Corrected),
        Some(content) => {
            let fits = |size| held.original.is_some() || size as usize == message.payload().len();
            let could_be = content.plaintext.is_none() && content.sealed_bytes.is_some_and(fits);
            could_be.then_some(Count::MatchedBySize)
        }
    };
    let time_us = message.origin.timestamp().epoch_micros();
    let has_headers = |digest| digest == Digest::of_canonical(&message.headers);
    let parts = [
        ("payload", payload.is_some()),
        ("subject", held.subject == message.subject),
        (
            "message id",
            held.message_id.as_deref() == message.message_id(),
        ),
        ("headers", held.headers.is_none_or(has_headers)),
        ("time", is_same_time(held.time_us, Some(time_us))),
    ];
    let differing = parts.iter().filter(|(_, is_same)| !is_same);
    let differing: Vec<_> = differing.map(|(part, _)| *part).collect();
    if let (Some(count), []) = (payload, &differing[..]) {
        audit.tally(count);
        return Ok(());
    }
    let problem = format!(
        "it differs from the stream's message in: {}",
        differing.join(", ")
    );
    audit.report(sinks, held, Kind::Altered, &problem)
}
