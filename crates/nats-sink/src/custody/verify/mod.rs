//! Reads the destinations back, and checks them against their hashes, the ledger and the stream.

mod absence;
mod against_ledger;
mod against_stream;
mod findings;
mod index;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use nats_sink_model::config::expand_home;
use nats_sink_model::encryption::Envelope;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::runtime::OnProgress;

use self::absence::{Absence, Absentee};
use self::against_ledger::LedgerCheck;
use self::against_stream::StreamCheck;
use self::findings::Kind;
pub use self::findings::{Count, Finding};
use self::index::{Held, Index};
use super::content::Digest;
use super::decrypt::Keys;
use super::hashes::{self, Cover};
use super::keys::PublicKey;
use super::ledger::Head;
use super::stored::{self, Store, StoredRecord, Unread};
use crate::config::PipelineConfig;

/// A folder that may not be read would otherwise give a line for each file.
const MOST_OBSTACLES: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// One sink of a fan-out, in place of all.
    pub sink_name: Option<String>,
    pub against_stream: bool,
    /// With any, the ledger is checked.
    pub public_keys: Vec<PublicKey>,
    pub expected_heads: Vec<Head>,
    /// In place of the config's.
    pub ledger_directory: Option<PathBuf>,
    /// Encryption keys beside the config's, each as `ID=ENV_NAME`.
    pub keys: Vec<String>,
}

/// All that was learnt.
pub struct Audit {
    index: Index,
    /// They open encrypted payloads, to compare them with the stream.
    keys: Keys,
    counts: RefCell<BTreeMap<Count, u64>>,
    /// Why something could not be checked.
    pub obstacles: Vec<Reason>,
    pub heads: Vec<Head>,
    /// The sequences that the stream was compared over.
    pub judged: Option<RangeInclusive<u64>>,
    /// The sequences that retention has removed from its start.
    pub expired: Option<RangeInclusive<u64>>,
}

/// A destination under audit. Its position is that of its target in a route.
struct Sink<'a> {
    name: &'a str,
    is_optional: bool,
    /// `None` unless all of it was read, without which nothing can be called absent from it.
    store: Option<Box<dyn Store + 'a>>,
}

/// The ledger's folder: `given`, or else the config's.
pub(super) fn ledger_directory(
    config: &PipelineConfig,
    given: Option<&PathBuf>,
) -> Result<Option<PathBuf>> {
    let configured = config.custody.ledger.as_ref().filter(|_| given.is_none());
    let configured = configured.map(|it| expand_home(&it.directory, "custody.ledger.directory"));
    Ok(given
        .cloned()
        .or(configured.transpose().map_err(Reason::from)?))
}

fn payload_keys(config: &PipelineConfig, options: &Options) -> Result<Keys> {
    let mut keys = Keys::default();
    if options.against_stream {
        options
            .keys
            .iter()
            .try_for_each(|option| keys.add(option))?;
        // An auditor may not have the config's keys, and the counts then say what was left out.
        drop(keys.add_configured(config));
    }
    Ok(keys)
}

/// Changes nothing. An error means that no verdict was reached.
pub async fn verify(
    config: &PipelineConfig,
    options: &Options,
    progress: OnProgress,
) -> Result<Audit> {
    let mut audit = Audit {
        index: Index::new().context("cannot make a temporary file")?,
        keys: payload_keys(config, options)?,
        counts: RefCell::default(),
        obstacles: Vec::new(),
        heads: Vec::new(),
        judged: None,
        expired: None,
    };
    // What is promised is read before what is stored, so a running worker makes nothing missing.
    let stream = match options.against_stream {
        true => audit.unless_failed(StreamCheck::begin(config).await),
        false => None,
    };
    let mut ledger = LedgerCheck::begin(config, options, &audit)?;
    let keys = payload_keys(config, options)?;
    let sinks = audit.read_sinks(config, options, &keys, &progress).await?;
    if let Some(ledger) = &mut ledger {
        ledger.read(&audit, true)?;
    }
    (audit.index).execute("CREATE INDEX position ON stored (stream, sequence)", [])?;
    audit.follow_links(&sinks)?;
    if let Some(ledger) = ledger {
        audit.heads = ledger.finish(&audit, &sinks)?;
    }
    if let Some(stream) = stream {
        let finished = stream.finish(&mut audit, &sinks, &progress).await;
        audit.unless_failed(finished);
    }
    Ok(audit)
}

impl Audit {
    pub fn count(&self, count: Count) -> u64 {
        self.counts.borrow().get(&count).copied().unwrap_or(0)
    }

    /// In the order of the stream.
    pub fn each_finding(&self, visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        self.index.each_finding(visit)
    }

    fn tally(&self, count: Count) {
        *self.counts.borrow_mut().entry(count).or_default() += 1;
    }

    fn obstruct(&mut self, obstacle: impl std::fmt::Display) {
        if self.obstacles.len() < MOST_OBSTACLES {
            self.obstacles.push(Reason::new(obstacle));
        }
    }

    fn unless_failed<T>(&mut self, result: Result<T>) -> Option<T> {
        (result.map_err(|cause| self.obstruct(format_args!("{cause:#}")))).ok()
    }

    fn report(&self, sinks: &[Sink<'_>], held: &Held, kind: Kind, problem: &str) -> Result<()> {
        let finding = Finding::new(kind, problem).about(&held.stream, held.sequence);
        (self.index).report(finding.within(sinks[held.sink].name).at(&held.place))
    }

    async fn read_sinks<'a>(
        &mut self,
        config: &'a PipelineConfig,
        options: &Options,
        keys: &'a Keys,
        progress: &OnProgress,
    ) -> Result<Vec<Sink<'a>>> {
        let (destinations, wanted) = (config.destinations.active(), options.sink_name.as_deref());
        if let Some(name) = wanted.filter(|name| destinations.iter().all(|it| it.name != *name)) {
            bail!("--sink-name: the config writes to no sink named {name}");
        }
        let mut sinks = Vec::new();
        for (position, destination) in destinations.into_iter().enumerate() {
            let (name, mut store) = (destination.name, None);
            if wanted.is_none_or(|wanted| wanted == name) {
                match stored::open(destination, keys) {
                    Ok(opened) => {
                        let is_whole = self.read(position, name, opened.as_ref(), progress).await?;
                        store = is_whole.then_some(opened);
                    }
                    Err(cause) => self.obstruct(format_args!("sink {name}: {cause}")),
                }
            }
            let is_optional = config.destinations.is_optional(destination);
            sinks.push(Sink {
                name,
                is_optional,
                store,
            });
        }
        Ok(sinks)
    }

    /// False if some of it could not be read.
    async fn read(
        &mut self,
        position: usize,
        name: &str,
        store: &dyn Store,
        progress: &OnProgress,
    ) -> Result<bool> {
        let (total, mut done) = (store.size().unwrap_or(0), 0);
        let (mut is_whole, mut indexed) = (true, Ok(()));
        let mut visit = |found: Result<StoredRecord, Unread>| {
            done += 1;
            progress(done, total);
            let result = match found {
                _ if indexed.is_err() => return,
                Ok(record) => self.examine(position, name, &self.decrypted(record)),
                Err(Unread::Damaged(problem)) => {
                    (self.index).report(Finding::new(Kind::Damaged, problem).within(name))
                }
                Err(Unread::Closed(cause)) => {
                    is_whole = false;
                    return self.obstruct(format_args!("sink {name}: {cause}"));
                }
            };
            indexed = result;
        };
        if let Err(cause) = store.read(&mut visit).await {
            is_whole = false;
            self.obstruct(format_args!("sink {name}: {cause}"));
        }
        indexed.context("cannot write a temporary file; set TMPDIR to a folder with room")?;
        Ok(is_whole)
    }

    /// Notes the digest of an encrypted payload, if its key is at hand.
    fn decrypted(&self, mut record: StoredRecord) -> StoredRecord {
        if let Some(body) = &mut record.body
            && body.content.sealed_bytes.is_some()
            && body.content.plaintext.is_none()
            && let Ok(envelope) = Envelope::parse(body.payload.bytes())
            && self.keys.has_key_of(&envelope)
        {
            // What its own key does not open is compared as it is, and equals no plaintext.
            let opened = self.keys.open(&envelope).map(|text| Digest::of(&text));
            body.content.plaintext = Some(opened.unwrap_or(body.content.exact));
        }
        record
    }

    fn examine(&self, position: usize, name: &str, record: &StoredRecord) -> Result<()> {
        let report = |kind, problem: &str| {
            let finding = Finding::new(kind, problem).about(&record.stream, record.sequence);
            self.index.report(finding.within(name).at(&record.place))
        };
        let (cover, faults) = hashes::check(record);
        self.tally(Count::Records);
        match cover {
            Cover::None => self.tally(Count::WithoutCustody),
            _ if !faults.is_empty() => {}
            Cover::Whole => self.tally(Count::Verified),
            Cover::Part => self.tally(Count::PartlyVerified),
        }
        if !faults.is_empty() {
            report(Kind::Altered, &faults.join("; "))?;
        }
        if record.is_misnamed {
            report(Kind::Swapped, "it is stored under another message's name")?;
        }
        self.index.add_record(position, record)
    }

    fn follow_links(&self, sinks: &[Sink<'_>]) -> Result<()> {
        let links = "SELECT count(previous_hash) FROM stored";
        let mut links = self.index.number(links, [])?.unwrap_or(0).cast_unsigned();
        if links > 0 {
            (self.index).execute("CREATE INDEX hash ON stored (record_hash)", [])?;
            let is_broken = "previous_hash NOTNULL AND NOT EXISTS \
                (SELECT 1 FROM stored earlier WHERE earlier.record_hash = stored.previous_hash)";
            self.index.each_held(is_broken, [], |held| {
                links -= 1;
                let problem = "no stored record has its previous_record_hash";
                self.report(sinks, &held, Kind::BrokenLink, problem)
            })?;
        }
        self.counts.borrow_mut().insert(Count::Links, links);
        Ok(())
    }
}
