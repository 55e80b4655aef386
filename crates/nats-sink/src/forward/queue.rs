//! Which files wait, which are in hand, and what became of the rest. It blocks on the disk.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use nats_sink_model::record::{Reason, Record, Rejection, Timestamp};
use nats_sink_pipeline::ports::{Delivery, FetchRequest, Fetched, Ticket};
use nats_sink_storage::read_back::ReadError;
use nats_sink_storage::spool::{SpoolFiles, Turn, file_names};
use tracing::error;

use super::Extent;

const SHORTEST_SCAN_GAP: Duration = Duration::from_millis(200);
/// A target that stores nothing for so long, or of so many records, counts as down.
const LONGEST_FAILING: Duration = Duration::from_secs(3);
const MOST_FAILING_RECORDS: u64 = 256;
/// A wrong key fails every file alike.
const MOST_FAULTS_LOGGED: u64 = 20;

#[derive(Clone, Copy, Debug, Default, derive_more::Display)]
#[display("scanned={scanned} replayed={replayed} deleted={deleted} failed={}", scanned - replayed)]
pub struct Counts {
    pub scanned: u64,
    pub replayed: u64,
    pub deleted: u64,
}

/// The engine takes two records with one key for one message, so only one is in hand at a time.
type MessageKey = (u64, i64);

fn key_of(record: &Record) -> MessageKey {
    (record.origin.stream_sequence, record.origin.timestamp_ns)
}

struct InHand {
    turn: Turn,
    key: MessageKey,
    is_rejected: bool,
}

pub(super) struct Queue {
    directory: PathBuf,
    reader: Box<dyn SpoolFiles>,
    extent: Extent,
    /// `None` once no more scans are to come.
    next_scan: Option<Instant>,
    /// Every file that is waiting, in hand or done with. A scan passes them over.
    known: HashSet<String>,
    waiting: BTreeSet<(Turn, String)>,
    delayed: Vec<(Instant, Turn, String)>,
    in_hand: HashMap<String, InHand>,
    names_in_hand: HashMap<MessageKey, String>,
    handed_out: u64,
    counts: Counts,
    /// When the target began to fail without a success, and how many records it has failed since.
    failing: Option<(Instant, u64)>,
    faults: u64,
    first_fault: Option<Reason>,
}

impl Queue {
    pub fn new(directory: PathBuf, reader: Box<dyn SpoolFiles>, extent: Extent) -> Self {
        Self {
            directory,
            reader,
            extent,
            next_scan: Some(Instant::now()),
            known: HashSet::new(),
            waiting: BTreeSet::new(),
            delayed: Vec::new(),
            in_hand: HashMap::new(),
            names_in_hand: HashMap::new(),
            handed_out: 0,
            counts: Counts::default(),
            failing: None,
            faults: 0,
            first_fault: None,
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn result(&self) -> (Counts, Option<Reason>) {
        (self.counts, self.first_fault.clone())
    }

    /// The next records in order, if any can be had now. A scan ends early once `is_stopping`.
    pub fn take(
        &mut self,
        request: FetchRequest,
        is_stopping: impl Fn() -> bool,
    ) -> Result<Fetched, Reason> {
        let now = Instant::now();
        if self.next_scan.is_some_and(|due| due <= now) {
            self.scan(is_stopping)?;
        }
        let due = self.delayed.extract_if(.., |(due, ..)| *due <= now);
        self.waiting.extend(due.map(|(_, turn, name)| (turn, name)));
        let most = match self.extent {
            Extent::Present { max_records } => max_records,
            Extent::Follow => u64::MAX,
        };
        let (mut deliveries, mut bytes) = (Vec::new(), 0);
        while deliveries.len() < request.max_messages
            && bytes < request.max_bytes
            && self.handed_out < most
            && let Some((turn, name)) = self.waiting.pop_first()
        {
            match self.reader.read(&self.directory.join(&name)) {
                Err(error) => self.unreadable(name, error),
                Ok(record) if self.names_in_hand.contains_key(&key_of(&record)) => {
                    self.waiting.insert((turn, name));
                    break;
                }
                Ok(record) => {
                    bytes += record.weight_bytes();
                    deliveries.push(self.hand_out(turn, name, record));
                }
            }
        }
        let is_drained = self.next_scan.is_none() && self.waiting.is_empty();
        let ended = is_drained || self.handed_out >= most;
        Ok(Fetched {
            deliveries,
            ended,
            pending: None,
        })
    }

    /// Reads only the files that are new, and lists for at most a twentieth of the time.
    fn scan(&mut self, is_stopping: impl Fn() -> bool) -> Result<(), Reason> {
        let started = Instant::now();
        let names = file_names(&self.directory)
            .map_err(|cause| format!("cannot list {}: {cause}", self.directory.display()))?;
        let listed: HashSet<_> = names.into_iter().collect();
        let gap = SHORTEST_SCAN_GAP.max(started.elapsed() * 20);
        self.known
            .retain(|name| listed.contains(name) || self.in_hand.contains_key(name));
        for name in listed.into_iter().take_while(|_| !is_stopping()) {
            if self.known.insert(name.clone()) {
                match self.reader.turn(&self.directory.join(&name)) {
                    Ok(turn) => drop(self.waiting.insert((turn, name))),
                    Err(error) => self.unreadable(name, error),
                }
            }
        }
        self.next_scan = (self.extent == Extent::Follow).then(|| Instant::now() + gap);
        Ok(())
    }

    fn hand_out(&mut self, turn: Turn, name: String, record: Record) -> Delivery {
        let (key, is_rejected) = (key_of(&record), false);
        self.handed_out += 1;
        self.counts.scanned += 1;
        self.names_in_hand.insert(key, name.clone());
        let file = InHand {
            turn,
            key,
            is_rejected,
        };
        self.in_hand.insert(name.clone(), file);
        let ticket = Ticket::new(name);
        Delivery { record, ticket }
    }

    fn unreadable(&mut self, name: String, error: ReadError) {
        let path = self.directory.join(&name);
        match &error {
            ReadError::Io(cause) if cause.kind() == ErrorKind::NotFound => {
                self.known.remove(&name);
                return;
            }
            ReadError::Damaged(_) => {
                let aside = format!("{name}.{}.damaged", Timestamp::now().epoch_micros());
                match fs::rename(&path, self.directory.join(&aside)) {
                    Ok(()) => {
                        self.known.remove(&name);
                        error!("{} is set aside as {aside}: {error}", path.display());
                    }
                    Err(cause) => {
                        self.stays(&name, format!("{error}; it cannot be set aside: {cause}"))
                    }
                }
            }
            ReadError::Closed(_) | ReadError::Io(_) => self.stays(&name, &error),
        }
        self.counts.scanned += 1;
    }

    /// Fails the run, which goes on with the other files.
    fn stays(&mut self, name: &str, cause: impl fmt::Display) {
        let path = self.directory.join(name);
        let fault = Reason::new(format_args!(
            "{} stays in the spool: {cause}",
            path.display()
        ));
        self.faults += 1;
        if self.faults <= MOST_FAULTS_LOGGED {
            error!("{fault}");
        }
        self.first_fault.get_or_insert(fault);
    }

    fn release(&mut self, name: &str) -> Option<InHand> {
        let file = self.in_hand.remove(name)?;
        self.names_in_hand.remove(&file.key);
        Some(file)
    }

    /// `deletion` is `None` where files are kept.
    pub fn committed(&mut self, name: &str, deletion: Option<io::Result<()>>) {
        self.release(name);
        self.counts.replayed += 1;
        self.failing = None;
        match deletion {
            None => {}
            Some(Err(cause)) if cause.kind() != ErrorKind::NotFound => {
                self.stays(
                    name,
                    format!("it is forwarded, but cannot be deleted: {cause}"),
                );
            }
            Some(_) => {
                self.counts.deleted += 1;
                self.known.remove(name);
            }
        }
    }

    /// It is not offered again in this run.
    pub fn rejected(&mut self, record: &Record, rejection: &Rejection) {
        if let Some(name) = self.names_in_hand.get(&key_of(record)).cloned()
            && let Some(file) = self.in_hand.get_mut(&name)
        {
            file.is_rejected = true;
            self.stays(&name, format!("the target refuses it: {rejection}"));
        }
    }

    /// Takes back a record that was not stored. False if that ends the run.
    pub fn give_back(&mut self, name: &str, delay: Duration) -> bool {
        let Some(file) = self.release(name).filter(|file| !file.is_rejected) else {
            return true;
        };
        if self.extent == Extent::Follow {
            self.counts.scanned -= 1;
            self.delayed
                .push((Instant::now() + delay, file.turn, name.to_owned()));
            return true;
        }
        let fault = "the target cannot store, and the log says why; the rest stays in the spool";
        self.first_fault.get_or_insert_with(|| fault.into());
        // The fault may be this record's own, and then it must not hold up the others.
        let (since, records) = self.failing.get_or_insert((Instant::now(), 0));
        *records += 1;
        *records < MOST_FAILING_RECORDS && since.elapsed() < LONGEST_FAILING
    }
}
