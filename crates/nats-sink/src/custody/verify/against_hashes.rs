//! Reads each destination into the index, and checks its records against their own hashes.

use anyhow::{Context, Result, anyhow, bail};
use nats_sink_model::encryption::Envelope;
use nats_sink_model::record::Sha256;
use nats_sink_pipeline::runtime::OnProgress;
use nats_sink_storage::read_back::{Keys, ReadBack, ReadError, StoredRecord};

use super::audit::{Audit, AuditedSink, Options};
use super::findings::{Count, Finding, Kind};
use crate::config::PipelineConfig;
use crate::custody::hashes::{self, Coverage};
use crate::custody::sources::open_reader;

impl Audit {
    pub(super) async fn read_sinks<'a>(
        &mut self,
        config: &'a PipelineConfig,
        options: &Options,
        keys: &'a Keys,
        progress: &OnProgress,
    ) -> Result<Vec<AuditedSink<'a>>> {
        let (destinations, wanted) = (config.destinations.active(), options.sink_name.as_deref());
        if let Some(name) = wanted.filter(|name| destinations.iter().all(|it| it.name != *name)) {
            bail!("--sink-name: the config writes to no sink named {name}");
        }
        let mut sinks = Vec::new();
        for destination in destinations {
            let (name, mut reader) = (destination.name, None);
            if wanted.is_none_or(|wanted| wanted == name) {
                match open_reader(destination, keys) {
                    Ok(opened) => {
                        let is_whole = self.read(name, &*opened, keys, progress).await?;
                        reader = is_whole.then_some(opened);
                    }
                    Err(cause) => self.obstruct(format_args!("sink {name}: {cause}")),
                }
            }
            let is_optional = config.destinations.is_optional(destination);
            sinks.push(AuditedSink {
                name,
                is_optional,
                reader,
            });
        }
        Ok(sinks)
    }

    /// False if some of it could not be read.
    async fn read(
        &mut self,
        name: &str,
        reader: &dyn ReadBack,
        keys: &Keys,
        progress: &OnProgress,
    ) -> Result<bool> {
        let (total, mut done) = (reader.count().unwrap_or(0), 0);
        let (mut is_whole, mut indexed) = (true, Ok(()));
        let mut visit = |read: Result<StoredRecord, ReadError>| {
            done += 1;
            progress(done, total);
            indexed = match read {
                _ if indexed.is_err() => return,
                Ok(record) => self.check_record(name, &with_plaintext_digest(record, keys)),
                Err(ReadError::Damaged(problem)) => self
                    .index
                    .report(Finding::new(Kind::Damaged, problem).within(name)),
                Err(error) => {
                    let cause = error.into_reason();
                    is_whole = false;
                    return self.obstruct(format_args!("sink {name}: {cause}"));
                }
            };
        };
        if let Err(cause) = reader.read(&mut visit).await {
            is_whole = false;
            self.obstruct(format_args!("sink {name}: {cause}"));
        }
        indexed.context("cannot write a temporary file; set TMPDIR to a folder with room")?;
        if is_whole {
            let losses = reader.lost_rows().await;
            let losses = losses.map_err(|cause| anyhow!("sink {name}: {cause}"));
            for problem in self.unless_failed(losses).unwrap_or_default() {
                let finding = Finding::new(Kind::Missing, problem).within(name);
                self.index.report(finding)?;
            }
        }
        Ok(is_whole)
    }

    fn check_record(&self, name: &str, record: &StoredRecord) -> Result<()> {
        let report = |kind, problem: &str| {
            let finding = Finding::new(kind, problem).about(&record.stream, record.sequence);
            self.index.report(finding.within(name).at(&record.place))
        };
        let (coverage, faults) = hashes::check(record);
        self.tally(Count::Records);
        match coverage {
            Coverage::None => self.tally(Count::WithoutCustody),
            _ if !faults.is_empty() => {}
            Coverage::Whole => self.tally(Count::Verified),
            Coverage::Part => self.tally(Count::PartlyVerified),
        }
        if !faults.is_empty() {
            report(Kind::Altered, &faults.join("; "))?;
        }
        if record.is_misnamed {
            report(Kind::Swapped, "it is stored under another message's name")?;
        }
        self.index.add_record(name, record)
    }

    pub(super) fn follow_links(&self) -> Result<()> {
        let links = "SELECT count(previous_hash) FROM stored";
        let mut links = self.index.number(links, [])?.unwrap_or(0).cast_unsigned();
        if links > 0 {
            let by_hash = "CREATE INDEX hash ON stored (record_hash)";
            self.index.execute(by_hash, [])?;
            let is_broken = "previous_hash NOTNULL AND NOT EXISTS \
                (SELECT 1 FROM stored earlier WHERE earlier.record_hash = stored.previous_hash)";
            self.index.each_record(is_broken, [], |stored| {
                links -= 1;
                let problem = "no stored record has its previous_record_hash";
                self.index.report_on(&stored, Kind::BrokenLink, problem)
            })?;
        }
        self.counts.borrow_mut().insert(Count::Links, links);
        Ok(())
    }
}

/// Notes the digest of an encrypted payload, if its key is at hand.
fn with_plaintext_digest(mut record: StoredRecord, keys: &Keys) -> StoredRecord {
    if let Some(body) = &mut record.body
        && body.digests.sealed_bytes.is_some()
        && body.digests.plaintext.is_none()
        && let Ok(envelope) = Envelope::parse(body.payload.bytes())
        && keys.has_key_of(&envelope)
    {
        // What its own key does not open is compared as it is, and equals no plaintext.
        let opened = keys.open(&envelope).map(|text| Sha256::of(&text));
        body.digests.plaintext = Some(opened.unwrap_or(body.digests.exact));
    }
    record
}
