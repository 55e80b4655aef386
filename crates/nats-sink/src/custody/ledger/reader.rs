//! Reads every chain of a ledger, and checks its signatures and links.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::entry::{Head, LedgerEntry, Line};
use super::files::{chain_files, name_of};
use crate::custody::keys::PublicKey;

pub enum Event {
    /// Its signature holds, unless no key was given.
    Entry(Head, LedgerEntry),
    /// The place, and what is wrong there.
    Fault(String, String),
}

#[derive(Default)]
struct Position {
    offset: u64,
    lines: u64,
    head: Option<Head>,
    /// The line before was not genuine, so a broken link says nothing new.
    follows_fault: bool,
}

pub struct LedgerReader<'a> {
    directory: PathBuf,
    keys: &'a [PublicKey],
    chains: BTreeMap<PathBuf, Position>,
}

impl<'a> LedgerReader<'a> {
    pub fn new(directory: PathBuf, keys: &'a [PublicKey]) -> Self {
        Self {
            directory,
            keys,
            chains: BTreeMap::new(),
        }
    }

    /// Reads what has been added since the last call. A last line with no newline is not an entry.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let unread = |path: &Path| format!("cannot read the ledger {}", path.display());
        for path in chain_files(&self.directory).with_context(|| unread(&self.directory))? {
            let position = self.chains.entry(path.clone()).or_default();
            let mut file = BufReader::new(File::open(&path).with_context(|| unread(&path))?);
            file.seek(SeekFrom::Start(position.offset))?;
            let mut text = Vec::new();
            loop {
                text.clear();
                let length = file.read_until(b'\n', &mut text);
                let length = length.with_context(|| unread(&path))?;
                if !text.ends_with(b"\n") {
                    break;
                }
                position.offset += length as u64;
                position.lines += 1;
                let place = format!("{}, line {}", path.display(), position.lines);
                let (fault, genuine) = position.advance(&text, &name_of(&path), self.keys);
                if let Some(fault) = fault {
                    visit(Event::Fault(place, fault))?;
                }
                if let Some(line) = genuine {
                    visit(Event::Entry(line.head(), line.entry))?;
                }
            }
        }
        Ok(())
    }

    /// The last genuine entry of each chain.
    pub fn heads(&self) -> Vec<Head> {
        let heads = self.chains.values().map(|position| position.head.clone());
        heads.flatten().collect()
    }
}

impl Position {
    /// What is wrong with the next line, and the line if it is genuine.
    fn advance<'t>(
        &mut self,
        text: &'t [u8],
        chain: &str,
        keys: &[PublicKey],
    ) -> (Option<String>, Option<Line<'t>>) {
        let follows_fault = std::mem::replace(&mut self.follows_fault, true);
        let Some(line) = Line::parse(text) else {
            return (Some("it is not a ledger entry".into()), None);
        };
        if !keys.is_empty() && !keys.iter().any(|key| line.is_signed_by(key)) {
            let fault = "its signature does not hold: it was edited, or signed with another key";
            return (Some(fault.into()), None);
        }
        self.follows_fault = false;
        let before = self.head.replace(line.head());
        let expected = before.as_ref().map_or(1, |it| it.number.saturating_add(1));
        let found = line.entry.number;
        let fault = if line.entry.chain != chain {
            Some(format!(
                "it belongs to the chain {}",
                line.entry.chain.escape_debug()
            ))
        } else if follows_fault {
            None
        } else if found != expected {
            Some(format!(
                "entry {found} is out of order: entry {expected} belongs here"
            ))
        } else if line.entry.previous != before.map(|head| head.hash) {
            Some(format!(
                "entry {found} does not follow from the entry before it"
            ))
        } else {
            None
        };
        (fault, Some(line))
    }
}
