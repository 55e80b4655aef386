//! What `verify` is asked, and what it has learnt so far.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nats_sink_model::record::{Original, Reason};
use nats_sink_storage::read_back::ReadBack;

use super::findings::{Count, Finding};
use super::index::Index;
use crate::custody::keys::PublicKey;
use crate::custody::ledger::Head;

/// A folder that may not be read would otherwise give a line for each file.
const MOST_OBSTACLES: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// Also check that each acknowledged message of the stream is stored or dead-lettered.
    #[arg(long)]
    pub against_stream: bool,
    /// An earlier key_id, and the environment variable that holds its key. Repeatable.
    #[arg(long, value_name = "ID=ENV_NAME", requires = "against_stream")]
    pub key: Vec<String>,
    /// Also check the signed ledger, with this Ed25519 public key. Repeat it for older keys.
    #[arg(long, value_name = "B64")]
    pub public_key: Vec<PublicKey>,
    /// A head that an earlier run printed, which the ledger must still hold. Repeatable.
    #[arg(long, value_name = "CHAIN:NUMBER:HASH", requires = "public_key")]
    pub expect_head: Vec<Head>,
    /// The ledger's folder, in place of the config's.
    #[arg(long, value_name = "FOLDER", requires = "public_key")]
    pub ledger: Option<PathBuf>,
    /// Check only this sink of a fan-out.
    #[arg(long, value_name = "NAME")]
    pub sink_name: Option<String>,
}

/// All that was learnt.
pub struct Audit {
    pub(super) index: Index,
    /// What the config's `transform` leaves of the bytes as published, if it replaces them.
    pub(super) original: Option<Original>,
    pub(super) counts: RefCell<BTreeMap<Count, u64>>,
    /// Why something could not be checked.
    pub obstacles: Vec<Reason>,
    pub heads: Vec<Head>,
    /// The sequences that the stream was compared over.
    pub judged: Option<RangeInclusive<u64>>,
    /// The sequences that retention has removed from its start.
    pub expired: Option<RangeInclusive<u64>>,
}

/// A destination under audit. Its position is that of its target in a route.
pub(super) struct AuditedSink<'a> {
    pub name: &'a str,
    pub is_optional: bool,
    /// `None` unless all of it was read, without which nothing can be called absent from it.
    pub reader: Option<Box<dyn ReadBack + 'a>>,
}

impl Audit {
    pub(super) fn new(original: Option<Original>) -> Result<Self> {
        Ok(Self {
            index: Index::new().context("cannot make a temporary file")?,
            original,
            counts: RefCell::default(),
            obstacles: Vec::new(),
            heads: Vec::new(),
            judged: None,
            expired: None,
        })
    }

    pub fn count(&self, count: Count) -> u64 {
        self.counts.borrow().get(&count).copied().unwrap_or(0)
    }

    /// In the order of the stream.
    pub fn each_finding(&self, visit: impl FnMut(Finding) -> Result<()>) -> Result<()> {
        self.index.each_finding(visit)
    }

    pub(super) fn tally(&self, count: Count) {
        *self.counts.borrow_mut().entry(count).or_default() += 1;
    }

    pub(super) fn obstruct(&mut self, obstacle: impl std::fmt::Display) {
        if self.obstacles.len() < MOST_OBSTACLES {
            self.obstacles.push(Reason::new(obstacle));
        }
    }

    pub(super) fn unless_failed<T>(&mut self, result: Result<T>) -> Option<T> {
        let note = |cause| self.obstruct(format_args!("{cause:#}"));
        result.map_err(note).ok()
    }
}
