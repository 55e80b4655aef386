//! Compares the stored records with the stream, in both directions. It makes no consumer.

use std::collections::HashMap;

use anyhow::{Result, bail};
use futures_util::stream::{self, StreamExt};
use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::{Browser, ConsumerCoverage};
use nats_sink_model::record::{Payload, Record};
use nats_sink_pipeline::ports::{Prepared, Verdict};
use nats_sink_pipeline::runtime::OnProgress;
use nats_sink_storage::read_back::{Body, DigestsByFidelity, Holding, Keys};

use super::absence::{Absence, AbsentMessage};
use super::audit::{Audit, AuditedSink};
use super::findings::{Count, Finding, Kind};
use super::index::{IndexedRecord, UNKNOWN_ORIGINAL};
use super::inspection::{Holdings, inspect, is_accounted_for};
use crate::config::PipelineConfig;
use crate::custody::sources::{connect, each_dead_letter};
use crate::rehearsal::Rehearsal;

/// Each message takes a request, so this many stretches of the stream are read at once.
const STRETCHES: u64 = 16;
/// A table is asked for the rows of this many messages at once, unless they pass this size.
const PAGE_MESSAGES: usize = 1000;
const PAGE_BYTES: usize = 8 << 20;

/// A message of the stream, and what the config makes of it.
struct Expected {
    published: Payload,
    prepared: Prepared,
    /// Those of the prepared payload.
    digests: DigestsByFidelity,
}

pub(super) struct StreamCheck<'a> {
    config: &'a PipelineConfig,
    /// They show whether a keyed digest is that of a message.
    keys: &'a Keys,
    connection: Connection,
    coverage: ConsumerCoverage,
    /// The stages that decide a message's payload and route.
    rehearsal: Rehearsal,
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
            rehearsal: Rehearsal::without_checks(config)?,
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
        let mut browser = self.browse().await?;
        self.index_dead_letters(audit, browser.restored_from())
            .await?;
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
        let (mut page, mut bytes) = (Vec::new(), 0);
        while let Some(message) = messages.next().await {
            audit.tally(Count::StreamMessages);
            progress(audit.count(Count::StreamMessages), total);
            let expected = self.expect(message?).await?;
            bytes += expected.published.len() + expected.prepared.record.payload().len();
            page.push(expected);
            if page.len() == PAGE_MESSAGES || bytes >= PAGE_BYTES {
                self.account_for_all(audit, sinks, std::mem::take(&mut page))
                    .await?;
                bytes = 0;
            }
        }
        self.account_for_all(audit, sinks, page).await?;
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

    async fn index_dead_letters(&self, audit: &Audit, restored_from: Option<String>) -> Result<()> {
        let names = [
            Some(self.config.nats.stream.as_str()),
            restored_from.as_deref(),
        ];
        each_dead_letter(self.config, &self.connection, |letter| match letter {
            Ok(letter) if names.contains(&Some(&*letter.origin.stream)) => {
                audit.index.add_letter(&letter.origin)
            }
            // What is not this stream's letter excuses none of its messages.
            _ => Ok(()),
        })
        .await
    }

    async fn expect(&self, message: Record) -> Result<Expected> {
        let published = message.payload().clone();
        let prepared = self.rehearsal.run(message).await;
        if let Verdict::Withhold(cause) = &prepared.verdict {
            let sequence = prepared.record.origin.stream_sequence;
            bail!("the stages cannot be run on message {sequence}: {cause}");
        }
        Ok(Expected {
            published,
            digests: Body::exact(prepared.record.payload().clone()).digests,
            prepared,
        })
    }

    async fn account_for_all(
        &mut self,
        audit: &Audit,
        sinks: &[AuditedSink<'_>],
        page: Vec<Expected>,
    ) -> Result<()> {
        let prepared = Vec::from_iter(page.iter().map(|expected| &expected.prepared));
        let holdings = inspect(sinks, &prepared).await?;
        for (expected, holdings) in page.into_iter().zip(holdings) {
            self.account_for(audit, sinks, expected, holdings)?;
        }
        Ok(())
    }

    fn account_for(
        &mut self,
        audit: &Audit,
        sinks: &[AuditedSink<'_>],
        expected: Expected,
        mut holdings: Holdings,
    ) -> Result<()> {
        let (record, sent): (&Record, _) = (&expected.prepared.record, expected.digests);
        let (origin, time) = (&record.origin, record.origin.timestamp());
        let sequence = origin.stream_sequence;
        let mut copies = audit.index.records_at(&origin.stream, sequence)?;
        copies.retain(|copy| copy.identity().is_same_message(origin.identity()));
        for copy in &copies {
            self.compare(audit, copy, &expected)?;
        }
        // The rows of a correction are not those that the message in the stream gives.
        for (sink, holding) in sinks.iter().zip(&mut holdings) {
            let mut rows = copies
                .iter()
                .filter(|copy| copy.sink == sink.name)
                .peekable();
            if rows.peek().is_some() && rows.all(|row| self.is_correction(row, &expected)) {
                *holding = None;
            }
        }
        audit.note_holdings(sinks, origin, &holdings)?;
        let has_copy = |target: usize| match &holdings[target] {
            Some(holding) => is_accounted_for(holding),
            None => copies.iter().any(|copy| copy.sink == sinks[target].name),
        };
        if (0..sinks.len()).all(has_copy) || self.coverage.first_time > Some(time) {
            return Ok(());
        }
        if audit.index.has_letter(origin)? {
            audit.tally(Count::DeadLettered);
            return Ok(());
        }
        let absent = AbsentMessage {
            sequence,
            time,
            message: Some(record),
            subject: &record.subject,
            message_id: record.message_id(),
            digests: [Some(sent.exact), Some(sent.canonical), sent.plaintext],
            size_bytes: record.payload().len().try_into().ok(),
        };
        let problem = "it is acknowledged, but neither stored nor among the dead letters";
        let finding = Finding::new(Kind::Missing, problem).about(&origin.stream, sequence);
        let mut missing = Vec::new();
        match &expected.prepared.verdict {
            Verdict::Deliver(route) => {
                for leg in route.iter().filter(|leg| !has_copy(leg.target)) {
                    let sink = &sinks[leg.target];
                    let Some(reader) = &sink.reader else { continue };
                    let absence = match holdings[leg.target] {
                        Some(Holding::Superseded) => Absence::Shared,
                        Some(_) => Absence::Unexplained,
                        None => audit.explain(sink.name, reader.as_ref(), &absent)?,
                    };
                    match absence {
                        Absence::Shared => audit.tally(Count::Shared),
                        Absence::Unjudged => audit.tally(Count::StreamUnjudged),
                        _ if leg.optional.is_some() => audit.tally(Count::CopiesMissed),
                        Absence::Unexplained => missing.push(finding.clone().within(sink.name)),
                    }
                }
            }
            Verdict::Ignore => audit.tally(Count::Ignored),
            Verdict::Filter(_) => audit.tally(Count::Filtered),
            // Only a redrive, or other rules than today's, could have stored it.
            _ if copies.is_empty() && sinks.iter().all(|it| it.reader.is_some()) => {
                missing.push(finding)
            }
            Verdict::Reject(_) | Verdict::Withhold(_) => {}
        }
        let backlog = self.coverage.backlog;
        if origin.position() <= backlog.acknowledged_through || backlog.unacknowledged == 0 {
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
        // The stream of the originals need not be there any more.
        let restored_from = browser.restored_from().map(|name| (name, true));
        let mut other_streams: HashMap<_, _> = restored_from.into_iter().collect();
        // A message that is still to be stored may be the one that has replaced a row's own.
        let backlog = self.coverage.backlog;
        let is_caught_up =
            backlog.unacknowledged == 0 && *retained.end() <= backlog.delivered_through;
        let outlived = |stored: &IndexedRecord| {
            if stored.needs_its_message && is_caught_up {
                let problem = "the stream no longer holds its message, so a delete was missed";
                return audit.index.report_on(stored, Kind::Stale, problem);
            }
            audit.tally(Count::NotRetained);
            Ok(())
        };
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
                let position = browser.position_of(stored.sequence);
                if is_older || position < *retained.start() {
                    outlived(stored)?;
                    continue;
                }
                match browser.get_original(stored.sequence).await? {
                    Some(message) => self.compare(audit, stored, &self.expect(message).await?)?,
                    None if retained.contains(&position) => outlived(stored)?,
                    None => foreign("the stream has never had this sequence")?,
                }
            }
        }
        Ok(())
    }

    /// `None` unless the record says that a redrive has replaced this message's payload.
    fn correction(&self, stored: &IndexedRecord, expected: &Expected) -> Option<Count> {
        let (original, published) = (stored.original?, expected.published.sha256());
        if original == published || self.keys.is_keyed_digest(original, published) {
            return Some(Count::Corrected);
        }
        let is_hidden = original == UNKNOWN_ORIGINAL && self.config.transform.masks();
        is_hidden.then_some(Count::CorrectedUnjudged)
    }

    /// It says so, and has not kept the message's own payload.
    fn is_correction(&self, stored: &IndexedRecord, expected: &Expected) -> bool {
        let agreement = self.agreement(stored, expected);
        agreement.is_some() && agreement == self.correction(stored, expected)
    }

    /// How a stored payload agrees with its message, if it does.
    fn agreement(&self, stored: &IndexedRecord, expected: &Expected) -> Option<Count> {
        let Some(body) = stored.body else {
            let correction = self.correction(stored, expected);
            return correction.or(Some(Count::MatchedWithoutBody));
        };
        let (record, sent) = (&expected.prepared.record, &expected.digests);
        let published = expected.published.sha256();
        // Under a mask, the stages leave no payload to a message that they do not pass.
        let is_delivered = matches!(expected.prepared.verdict, Verdict::Deliver(_));
        let is_prepared = is_delivered || !record.is_replaced() || !record.payload().is_empty();
        // It may have been stored before the config had these steps.
        let is_as_published = || {
            body.plaintext == Some(published)
                || body.is_copy_of(&Body::exact(expected.published.clone()).digests)
        };
        if is_prepared && body.is_copy_of(sent) {
            Some(Count::Matched)
        } else if is_prepared && body.plaintext == Some(sent.exact) {
            Some(Count::MatchedSealed)
        } else if self.coverage.is_headers_only && body.is_of_nothing() {
            Some(Count::MatchedWithoutBody)
        } else if record.is_replaced() && is_as_published() {
            Some(Count::MatchedAsPublished)
        } else if let Some(correction) = self.correction(stored, expected) {
            Some(correction)
        } else {
            let sizes = [record.payload().len(), expected.published.len()];
            let fits = |size| stored.original.is_some() || sizes.contains(&(size as usize));
            let could_be = body.plaintext.is_none() && body.sealed_bytes.is_some_and(fits);
            could_be.then_some(Count::MatchedBySize)
        }
    }

    fn compare(&self, audit: &Audit, stored: &IndexedRecord, expected: &Expected) -> Result<()> {
        let note = "INSERT OR IGNORE INTO compared VALUES (?)";
        audit.index.execute(note, [stored.id])?;
        let (message, payload) = (&expected.prepared.record, self.agreement(stored, expected));
        let (id, identity) = (message.message_id(), message.origin.identity());
        let parts = [
            ("payload", payload.is_some()),
            (
                "subject",
                stored.is_bare || stored.subject == message.subject,
            ),
            (
                "message id",
                stored.is_bare || stored.message_id.as_deref() == id,
            ),
            ("headers", stored.may_have_headers(&message.headers)),
            ("time", stored.identity().has_same_time(identity)),
        ];
        let differing = parts.iter().filter(|(_, is_same)| !is_same);
        let differing: Vec<_> = differing.map(|(part, _)| *part).collect();
        if let (Some(count), []) = (payload, &differing[..]) {
            // A stamp alone shows nothing of its row, which is inspected.
            if !stored.is_bare || stored.body.is_some() || count != Count::MatchedWithoutBody {
                audit.tally(count);
            }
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
