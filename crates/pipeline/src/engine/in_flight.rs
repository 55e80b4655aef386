//! Every record in hand, and the only place where the right to acknowledge one is made.

use std::collections::btree_map::{self, BTreeMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_model::record::{Record, Rejection};
use nats_sink_model::sink::Outcome;

use super::Route;

/// The claim on one delivery. Dropping it sends nothing, so a panic ends in a redelivery.
///
/// There is only ever one:
///
/// ```compile_fail,E0599
/// let ticket = nats_sink_pipeline::ports::Ticket::new("address".into());
/// let second = ticket.clone();
/// ```
#[derive(Debug)]
pub struct Ticket {
    address: String,
}

impl Ticket {
    /// `address` is whatever the source needs to answer this delivery.
    pub fn new(address: String) -> Self {
        Self { address }
    }

    pub fn address(&self) -> &str {
        &self.address
    }
}

/// Why a message may be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Committed,
    DeadLettered,
    /// No route takes it, and routing says to ignore such a message.
    Ignored,
    /// The config's filter or one of its routes drops it.
    Filtered,
}

/// A ticket with its proof, which is all that a source accepts for an ACK.
///
/// ```
/// # use nats_sink_pipeline::ports::*;
/// async fn acknowledge(source: &dyn Source, message: Settled) {
///     let _ = source.ack(vec![message]).await;
/// }
/// ```
///
/// A ticket alone will not do:
///
/// ```compile_fail,E0308
/// # use nats_sink_pipeline::ports::*;
/// async fn acknowledge(source: &dyn Source, message: Ticket) {
///     let _ = source.ack(vec![message]).await;
/// }
/// ```
///
/// And only the engine can put the two together:
///
/// ```compile_fail,E0451
/// # use nats_sink_pipeline::ports::*;
/// fn forge(ticket: Ticket) -> Settled {
///     Settled { ticket, proof: Proof::Committed, record: None, commits: Commits::default() }
/// }
/// ```
#[derive(Debug)]
pub struct Settled {
    ticket: Ticket,
    proof: Proof,
    record: Option<Arc<Record>>,
    commits: Commits,
}

/// What the required targets committed of one record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commits {
    /// One bit for each position; a config holds at most 64 sinks.
    targets: u64,
    /// Some target had it already.
    pub has_duplicate: bool,
}

impl Commits {
    pub fn includes(self, target: usize) -> bool {
        target < 64 && self.targets & (1 << target) != 0
    }
}

impl Settled {
    /// As the stages left it, for a source that [needs it](super::SourceLimits::needs_records).
    pub fn record(&self) -> Option<&Record> {
        self.record.as_deref()
    }

    pub fn commits(&self) -> Commits {
        self.commits
    }

    pub fn proof(&self) -> Proof {
        self.proof
    }

    pub fn into_address(self) -> String {
        self.ticket.address
    }
}

/// One stay of a message in the engine. Ids grow in the order of arrival and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordId(u64);

/// What a message costs once only its ticket is held, with what its sink and its write note of it.
const TICKET_WEIGHT_BYTES: usize = 512;

/// The sequence alone repeats when a stream is re-created.
pub(super) type MessageKey = (u64, i64);

pub(super) fn message_key(record: &Record) -> MessageKey {
    (record.origin.position(), record.origin.timestamp_ns)
}

/// What the answers so far call for.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    /// Wins over a rejection, so that a dead letter never costs another target its copy.
    Retry,
    DeadLetter(Rejection),
    Settle,
}

/// What is known about a record's fate. Private, because a proof is read from it.
#[derive(Debug, Default)]
struct Evidence {
    /// `None` until it is routed, and while it is open which of its alternatives will count.
    required: Option<usize>,
    committed: usize,
    rejected: usize,
    newly_stored: bool,
    commits: Commits,
    failed_targets: Vec<usize>,
    rejection: Option<Box<Rejection>>,
    dead_lettered: bool,
    filtered: bool,
}

/// The state of a delivery's ACK wait.
#[derive(Debug)]
pub(super) struct Lease {
    pub renewed_at: Instant,
    pub signals_sent: u64,
    /// The engine itself makes it wait, for a large commit or its turn as a dead letter.
    pub held_back: bool,
}

#[derive(Debug)]
pub(super) struct HeldRecord {
    ticket: Ticket,
    key: MessageKey,
    bytes: usize,
    parked: bool,
    stale: bool,
    evidence: Evidence,
    /// `None` until the stages have run, and once nothing can need it again.
    pub record: Option<Arc<Record>>,
    pub deliveries: u64,
    /// Attempts after the first during this stay.
    pub local_retries: u64,
    pub lease: Lease,
    pub routed_at: Instant,
    /// Its route, if that has no required target.
    pub alternatives: Option<Route>,
    pub optional_open: usize,
    /// How long the ACK may still be put off for optional copies.
    pub optional_wait: Duration,
}

impl HeldRecord {
    pub fn sequence(&self) -> u64 {
        self.key.0
    }

    pub fn key(&self) -> MessageKey {
        self.key
    }

    pub fn address(&self) -> &str {
        self.ticket.address()
    }

    pub fn attempts(&self) -> u64 {
        self.deliveries + self.local_retries
    }

    pub fn is_parked(&self) -> bool {
        self.parked
    }

    pub fn is_newly_stored(&self) -> bool {
        self.evidence.newly_stored
    }

    pub fn is_committed(&self) -> bool {
        self.evidence.committed > 0
    }

    pub fn lacks_first_copy(&self) -> bool {
        self.alternatives.is_some() && self.evidence.required.is_none()
    }

    pub fn routed(&mut self, required_targets: usize) {
        self.evidence.required = Some(required_targets);
    }

    pub fn filtered_by_stage(&mut self) {
        self.evidence.required = Some(0);
        self.evidence.filtered = true;
    }

    pub fn rejected_by_stage(&mut self, rejection: Rejection) {
        self.evidence.required = Some(0);
        self.evidence.rejection = Some(Box::new(rejection));
    }

    pub fn required_target_answered(&mut self, target: usize, outcome: Outcome) {
        let evidence = &mut self.evidence;
        match outcome {
            Outcome::Stored | Outcome::Duplicate | Outcome::NoRow => {
                evidence.committed += 1;
                evidence.newly_stored |= outcome != Outcome::Duplicate;
                evidence.commits.has_duplicate |= outcome == Outcome::Duplicate;
                evidence.commits.targets |= 1_u64.unbounded_shl(target as u32);
            }
            Outcome::Rejected(rejection) => {
                evidence.rejected += 1;
                evidence.rejection.get_or_insert(Box::new(rejection));
            }
            Outcome::Retry(_) | Outcome::Suspect(_) | Outcome::Untried => {
                evidence.failed_targets.push(target)
            }
        }
    }

    pub fn dead_letter_confirmed(&mut self) {
        self.evidence.dead_lettered = true;
    }

    /// The targets to try again. Their answers are owed anew.
    pub fn take_failed_targets(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.evidence.failed_targets)
    }

    pub fn next(&self) -> Next {
        let evidence = &self.evidence;
        let answers = evidence.committed + evidence.rejected + evidence.failed_targets.len();
        match &evidence.rejection {
            _ if evidence.required != Some(answers) => Next::Wait,
            _ if !evidence.failed_targets.is_empty() => Next::Retry,
            Some(rejection) if !evidence.dead_lettered => {
                Next::DeadLetter(Rejection::clone(rejection))
            }
            _ => Next::Settle,
        }
    }

    /// True if one more commit settles it, so that no other target can call for its record.
    fn awaits_one_commit(&self) -> bool {
        let evidence = &self.evidence;
        evidence.required == Some(evidence.committed + 1)
            && self.optional_open == 0
            && self.alternatives.is_none()
    }

    fn proof(&self) -> Option<Proof> {
        let evidence = &self.evidence;
        match (evidence.required?, &evidence.rejection) {
            (required, _) if evidence.committed + evidence.rejected != required => None,
            (_, Some(_)) => evidence.dead_lettered.then_some(Proof::DeadLettered),
            (0, None) if evidence.filtered => Some(Proof::Filtered),
            (0, None) => Some(Proof::Ignored),
            (_, None) => Some(Proof::Committed),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct InFlight {
    /// Boxed, because ids that only grow leave each node of the tree half empty.
    entries: BTreeMap<RecordId, Box<HeldRecord>>,
    /// A tree, whose ends stay in the cache while keys come and go in order.
    by_key: BTreeMap<MessageKey, RecordId>,
    next_id: u64,
    bytes: usize,
    parked: usize,
    stale: usize,
}

impl InFlight {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn oldest(&self) -> Option<MessageKey> {
        self.entries.first_key_value().map(|(_, entry)| entry.key)
    }

    pub fn parked_count(&self) -> usize {
        self.parked
    }

    pub fn has_parked_for(&self, target: usize) -> bool {
        let mut entries = self.entries.values();
        entries.any(|entry| entry.parked && entry.evidence.failed_targets.contains(&target))
    }

    pub fn has_stale(&self) -> bool {
        self.stale > 0
    }

    pub fn parked(&self) -> Vec<RecordId> {
        let parked = self.entries.iter().filter(|(_, entry)| entry.parked);
        parked.map(|(id, _)| *id).collect()
    }

    /// `None` for a redelivery of a record that is still here: only its ticket is new.
    pub fn admit(&mut self, record: &Record, ticket: Ticket, now: Instant) -> Option<RecordId> {
        let key = message_key(record);
        let id = match self.by_key.entry(key) {
            btree_map::Entry::Vacant(place) => *place.insert(RecordId(self.next_id)),
            btree_map::Entry::Occupied(held) => {
                let entry = self.entries.get_mut(held.get())?;
                entry.ticket = ticket;
                entry.deliveries = entry.deliveries.max(record.origin.deliveries);
                entry.lease.renewed_at = now;
                return None;
            }
        };
        self.next_id += 1;
        self.bytes += record.weight_bytes();
        let entry = HeldRecord {
            ticket,
            key,
            bytes: record.weight_bytes(),
            parked: false,
            stale: false,
            evidence: Evidence::default(),
            record: None,
            deliveries: record.origin.deliveries,
            local_retries: 0,
            routed_at: now,
            lease: Lease {
                renewed_at: now,
                signals_sent: 0,
                held_back: false,
            },
            alternatives: None,
            optional_open: 0,
            optional_wait: Duration::ZERO,
        };
        self.entries.insert(id, Box::new(entry));
        Some(id)
    }

    /// Decoding and encryption make a record larger.
    pub fn reweigh(&mut self, id: RecordId, record: &Record) -> Option<&mut HeldRecord> {
        let entry = self.entries.get_mut(&id)?;
        self.bytes = self.bytes - entry.bytes + record.weight_bytes();
        entry.bytes = record.weight_bytes();
        Some(entry)
    }

    /// Stores the record as the stages left it.
    pub fn prepared(&mut self, id: RecordId, record: Arc<Record>) -> Option<&mut HeldRecord> {
        let entry = self.reweigh(id, &record)?;
        entry.record = Some(record);
        Some(entry)
    }

    /// For a record that the last of its targets has encoded. Returns whether it was dropped.
    ///
    /// A redelivery is kept, so that the second try of a commit that failed can be halved.
    pub fn keep_only_ticket(&mut self, id: RecordId) -> bool {
        let entry = self.entries.get_mut(&id);
        let Some(entry) = entry.filter(|it| it.deliveries == 1 && it.awaits_one_commit()) else {
            return false;
        };
        self.bytes = self.bytes - entry.bytes + TICKET_WEIGHT_BYTES;
        (entry.record, entry.bytes) = (None, TICKET_WEIGHT_BYTES);
        true
    }

    pub fn get(&mut self, id: RecordId) -> Option<&mut HeldRecord> {
        self.entries.get_mut(&id).map(Box::as_mut)
    }

    pub fn set_parked(&mut self, id: RecordId, parked: bool) {
        if let Some(entry) = self.entries.get_mut(&id) {
            self.parked = self.parked + usize::from(parked) - usize::from(entry.parked);
            entry.parked = parked;
        }
    }

    /// Visits every entry. `is_stale` says whether it has used too much of its ACK wait.
    pub fn review(&mut self, mut is_stale: impl FnMut(&mut HeldRecord) -> bool) {
        self.stale = 0;
        for entry in self.entries.values_mut() {
            entry.stale = is_stale(entry);
            self.stale += usize::from(entry.stale);
        }
    }

    /// # Panics
    /// If there is no proof. That is a fault in the engine, and dying is safer than the ACK.
    pub fn settle(&mut self, id: RecordId) -> Option<Settled> {
        let entry = self.remove(id)?;
        let proof = entry.proof().expect("a record was settled without proof");
        Some(Settled {
            ticket: entry.ticket,
            proof,
            record: entry.record,
            commits: entry.evidence.commits,
        })
    }

    /// Lets a record go unsettled.
    pub fn release(&mut self, id: RecordId) -> Option<Ticket> {
        self.remove(id).map(|entry| entry.ticket)
    }

    fn remove(&mut self, id: RecordId) -> Option<Box<HeldRecord>> {
        let entry = self.entries.remove(&id)?;
        self.by_key.remove(&entry.key);
        self.bytes -= entry.bytes;
        self.parked -= usize::from(entry.parked);
        self.stale -= usize::from(entry.stale);
        Some(entry)
    }
}
