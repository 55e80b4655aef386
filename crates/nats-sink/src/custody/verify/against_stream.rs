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
use nats_sink_storage::read_back::{Body, DigestsByFidelity, Keys};

use super::absence::{Absence, AbsentMessage};
use super::audit::{Audit, AuditedSink};
use super::findings::{Count, Finding, Kind};
use super::index::IndexedRecord;
use crate::config::PipelineConfig;
use crate::custody::sources::{connect, each_dead_letter, labelling_stages};

/// Each message takes a request, so this many stretches of the stream are read at once.
const STRETCHES: u64 = 16;

pub(super) struct StreamCheck<'a> {
    config: &'a PipelineConfig,
    /// They show whether a keyed digest is that of a message.
    keys: &'a Keys,
    connection: Connection,
    coverage: ConsumerCoverage,
    /// The stages that decide a message's route.
    routing: Stages,
    /// Absent messages above the ACK floor, which may still be in a worker's hands.
    unsettled: u64,
}

impl<'a> StreamCheck<'a> {
    pub async fn begin(config: &'a PipelineConfig, keys: &'a Keys) -> Result<Self> {
        let connection = connect(config).await?;
        let coverage =
            ConsumerCoverage::of(&connection, &config.nats.stream, &config.nats.consumer);
        let coverage = coverage.await?;
        Ok(Self {
            config,
            keys,
            routing: labelling_stages(config, config.destinations.router()?)?,
            coverage,
            connection,
            unsettled: 0,
        })
    }

    pub async fn finish(
        mut self,
        audit: &mut Audit,
        sinks: &[AuditedSink<'_>],
        progress: &OnProgress,
    ) -> Result<()> {
        self.index_dead_letters(audit).await?;
        let mut browser = self.browse().await?;
        let (retained, backlog) = (browser.held(), self.coverage.backlog);
        let first = (*retained.start()).max(self.coverage.first_sequence).max(1);
        let last = backlog.delivered_through.min(*retained.end());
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
        if self.unsettled > backlog.unacknowledged {
            let (absent, floor) = (self.unsettled, backlog.acknowledged_through);
            let problem = format!(
                "{absent} messages after sequence {floor} are absent, and only {} unacknowledged; \
                 verify again once the consumer has settled them",
                backlog.unacknowledged
            );
            let place = format!("stream {}", &*self.config.nats.stream);
            let finding = Finding::new(Kind::Missing, problem).at(&place);
            audit.index.report(finding)?;
        }
        self.place_the_rest(audit, &mut browser).await?;
        audit.judged = (first <= last).then_some(first..=last);
        audit.expired = (*retained.start() > 1).then(|| 1..=retained.start() - 1);
        self.connection.close().await;
        Ok(())
    }

    async fn browse(&self) -> Result<Browser> {
        Ok(Browser::open(&self.connection, &self.config.nats.stream).await?)
    }

    async fn index_dead_letters(&self, audit: &Audit) -> Result<()> {
        each_dead_letter(self.config, &self.connection, |letter| match letter {
            Ok(letter) if *letter.origin.stream == *self.config.nats.stream => {
                audit.index.add_letter(&letter.origin)
            }
            // What is not this stream's letter excuses none of its messages.
            _ => Ok(()),
        })
        .await
    }

    fn account_for(
        &mut self,
        audit: &Audit,
        sinks: &[AuditedSink<'_>],
        message: Record,
    ) -> Result<()> {
        let (origin, time) = (message.origin.clone(), message.origin.timestamp());
        let sequence = origin.stream_sequence;
        let sent = Body::exact(message.payload().clone()).digests;
        let mut copies = audit.index.records_at(&origin.stream, sequence)?;
        copies.retain(|copy| copy.identity().is_same_message(origin.identity()));
        for copy in &copies {
            self.compare(audit, copy, &message, &sent)?;
        }
        let has_copy = |target: usize| copies.iter().any(|copy| copy.sink == sinks[target].name);
        if (0..sinks.len()).all(has_copy) || self.coverage.first_time > Some(time) {
            return Ok(());
        }
        if audit.index.has_letter(&origin)? {
            audit.tally(Count::DeadLettered);
            return Ok(());
        }
        let Prepared {
            record, verdict, ..
        } = self.routing.prepare(vec![message]).remove(0);
        let absent = AbsentMessage {
            sequence,
            time,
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
                for leg in route.iter().filter(|leg| !has_copy(leg.target)) {
                    let sink = &sinks[leg.target];
                    let Some(reader) = &sink.reader else { continue };
                    match audit.explain(sink.name, reader.as_ref(), &absent)? {
                        Absence::Shared => audit.tally(Count::Shared),
                        Absence::Unjudged => audit.tally(Count::StreamUnjudged),
                        _ if leg.optional.is_some() => audit.tally(Count::CopiesMissed),
                        Absence::Unexplained => missing.push(finding.clone().within(sink.name)),
                    }
                }
            }
            Verdict::Ignore => audit.tally(Count::Ignored),
            // Only a redrive, or other rules than today's, could have stored it.
            _ if copies.is_empty() && sinks.iter().all(|it| it.reader.is_some()) => {
                missing.push(finding)
            }
            Verdict::Reject(_) | Verdict::Withhold(_) => {}
        }
        let backlog = self.coverage.backlog;
        if sequence <= backlog.acknowledged_through || backlog.unacknowledged == 0 {
            return missing
                .into_iter()
                .try_for_each(|finding| audit.index.report(finding));
        } else if !missing.is_empty() {
            self.unsettled += 1;
            audit.tally(Count::Unacknowledged);
        }
        Ok(())
    }

    /// Judges the records that none of the consumer's messages accounts for.
    async fn place_the_rest(&self, audit: &Audit, browser: &mut Browser) -> Result<()> {
        const REST: &str = "rowid > ? AND rowid NOT IN compared ORDER BY rowid LIMIT 1000";
        let oldest = browser.next().await?;
        let oldest_time = oldest.map(|oldest| oldest.origin.timestamp());
        let (retained, mut after) = (browser.held(), 0);
        let mut other_streams = HashMap::new();
        while let page @ [.., last] = &audit.index.records(REST, [after])?[..] {
            after = last.id;
            for stored in page {
                let foreign = |problem| audit.index.report_on(stored, Kind::Foreign, problem);
                if *stored.stream != *self.config.nats.stream {
                    if !other_streams.contains_key(&stored.stream) {
                        let is_real = is_stream_name(&stored.stream)
                            && Browser::open(&self.connection, &stored.stream)
                                .await
                                .is_ok();
                        other_streams.insert(stored.stream.clone(), is_real);
                    }
                    if other_streams[&stored.stream] {
                        audit.tally(Count::OfOtherStreams);
                    } else {
                        foreign("it names another stream, which cannot be found")?;
                    }
                    continue;
                }
                // It may come from before the stream was re-created.
                let times = stored.time.zip(oldest_time);
                let is_older = times.is_some_and(|(time, oldest)| time.is_surely_before(oldest));
                if is_older || stored.sequence < *retained.start() {
                    audit.tally(Count::NotRetained);
                    continue;
                }
                browser.select(stored.sequence..=stored.sequence, &[">"]);
                match browser.next().await? {
                    Some(message) => {
                        let sent = Body::exact(message.payload().clone()).digests;
                        self.compare(audit, stored, &message, &sent)?;
                    }
                    None if retained.contains(&stored.sequence) => audit.tally(Count::NotRetained),
                    None => foreign("the stream has never had this sequence")?,
                }
            }
        }
        Ok(())
    }

    fn compare(
        &self,
        audit: &Audit,
        stored: &IndexedRecord,
        message: &Record,
        sent: &DigestsByFidelity,
    ) -> Result<()> {
        let note = "INSERT OR IGNORE INTO compared VALUES (?)";
        audit.index.execute(note, [stored.id])?;
        let is_of_sent =
            |digest| digest == sent.exact || self.keys.is_keyed_digest(digest, sent.exact);
        let payload = match stored.body {
            None => Some(Count::MatchedWithoutBody),
            Some(body) if body.is_copy_of(sent) => Some(Count::Matched),
            Some(body) if body.plaintext == Some(sent.exact) => Some(Count::MatchedSealed),
            Some(body) if self.coverage.is_headers_only && body.is_of_nothing() => {
                Some(Count::MatchedWithoutBody)
            }
            Some(_) if stored.original.is_some_and(is_of_sent) => Some(Count::Corrected),
            Some(body) => {
                let fits =
                    |size| stored.original.is_some() || size as usize == message.payload().len();
                let could_be = body.plaintext.is_none() && body.sealed_bytes.is_some_and(fits);
                could_be.then_some(Count::MatchedBySize)
            }
        };
        let (id, identity) = (message.message_id(), message.origin.identity());
        let parts = [
            ("payload", payload.is_some()),
            ("subject", stored.subject == message.subject),
            ("message id", stored.message_id.as_deref() == id),
            ("headers", stored.may_have_headers(&message.headers)),
            ("time", stored.identity().has_same_time(identity)),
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
        audit.index.report_on(stored, Kind::Altered, &problem)
    }
}

/// The name comes from a stored record, and goes into a subject.
fn is_stream_name(name: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || ".*>".contains(c);
    (1..=255).contains(&name.len()) && !name.contains(is_odd)
}
