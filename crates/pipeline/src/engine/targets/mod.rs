//! One sink's queue, its writes in flight and its health.

mod parts;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nats_sink_model::record::Record;
use nats_sink_model::sink::SinkProfile;

use self::parts::{OpenWrite, PartLimits};
use super::blame::Blame;
use super::in_flight::MessageKey;
use super::{Action, RecordId, Settings, WriteId};

/// How many parts may wait for a sink, which lets the fetching go on while it commits.
const PARTS_AHEAD: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Required,
    Optional {
        until: Instant,
    },
    /// An optional copy that timed out inside a write, which still holds its memory.
    GivenUp,
}

/// One record on its way to one target.
#[derive(Debug)]
pub(super) struct PendingCopy {
    pub id: RecordId,
    pub key: MessageKey,
    /// `None` only in a write, once its sink has encoded it and nothing else can need it.
    pub record: Option<Arc<Record>>,
    /// The weight of the record, which has usually left the processor's cache when this is needed.
    pub bytes: usize,
    pub need: Need,
    pub queued_at: Instant,
}

impl PendingCopy {
    fn has_expired(&self, now: Instant) -> bool {
        matches!(self.need, Need::Optional { until } if until <= now)
    }
}

#[derive(Debug)]
struct Write {
    serial: u64,
    copies: Vec<PendingCopy>,
    bytes: usize,
    /// Those of required copies in the parts that the sink has not read yet.
    unread_bytes: usize,
    /// What the sink holds of the records that it has encoded.
    encoded_bytes: usize,
    started_at: Instant,
    warnings: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Outage {
    pub attempts: u64,
    pub next_attempt_at: Instant,
    /// When a batch may be fetched. `None` while too few records have failed to tell whether a new
    /// one would, because those few must not hold up the others.
    pub probe_at: Option<Instant>,
    /// The sink said that it is down, rather than refusing some records.
    pub is_total: bool,
}

#[derive(Debug)]
pub(super) struct Target {
    write_records: usize,
    write_bytes: usize,
    /// No further write starts while those in flight hold this much.
    writing_bytes: usize,
    max_age: Option<Duration>,
    slots: usize,
    queue: VecDeque<PendingCopy>,
    queued_bytes: usize,
    /// What is left of a batch that held a bad record. These parts go before the queue.
    halves: VecDeque<Vec<PendingCopy>>,
    writes: Vec<Write>,
    part_limits: Option<PartLimits>,
    open: Option<OpenWrite>,
    next_serial: u64,
    required_waiting: usize,
    optional_bytes: usize,
    pub outage: Option<Outage>,
    pub blame: Blame,
    /// Some route has required it, with no alternative.
    pub is_indispensable: bool,
}

impl Target {
    pub fn new(sink: SinkProfile, settings: &Settings) -> Self {
        let overlapping = settings.delivery.max_in_flight_batches.usize();
        let slots = if sink.order_free { overlapping } else { 1 };
        let writing_bytes = settings.writing_bytes(sink);
        let in_parts = sink.gather.and_then(|gather| gather.in_parts_up_to_bytes);
        Self {
            // A sink that gathers would rather have large commits than many at once.
            write_bytes: writing_bytes / if sink.gather.is_some() { 1 } else { slots },
            writing_bytes,
            write_records: sink
                .gather
                .map_or(settings.batch_records(), |gather| gather.max_records.max(1)),
            max_age: sink.gather.map(|gather| gather.max_age),
            slots,
            queue: VecDeque::new(),
            queued_bytes: 0,
            halves: VecDeque::new(),
            writes: Vec::new(),
            part_limits: in_parts.map(|write_bytes| PartLimits {
                part_bytes: settings.part_bytes(),
                // A sink that keeps the order reads nothing for as long as it commits.
                unread_bytes: settings.part_bytes()
                    * PARTS_AHEAD
                    * if sink.order_free { 1 } else { 3 },
                write_bytes,
                may_overlap: sink.order_free,
            }),
            open: None,
            next_serial: 0,
            required_waiting: 0,
            optional_bytes: 0,
            outage: None,
            blame: Blame::default(),
            is_indispensable: false,
        }
    }

    pub fn gathers(&self) -> bool {
        self.max_age.is_some()
    }

    pub fn resize_writes(&mut self, records: usize) {
        self.write_records = records;
    }

    pub fn started_at(&self, write: WriteId) -> Option<Instant> {
        let running = self.writes.iter().find(|it| it.serial == write.serial);
        running.map(|it| it.started_at)
    }

    pub fn has_gathered(&self) -> bool {
        self.open.is_some() || (self.gathers() && !self.queue.is_empty())
    }

    pub fn optional_bytes(&self) -> usize {
        self.optional_bytes
    }

    pub fn failed_attempts(&self) -> u64 {
        self.outage.map_or(0, |outage| outage.attempts)
    }

    pub fn slowing_outage(&self) -> Option<Outage> {
        self.outage.filter(|outage| outage.probe_at.is_some())
    }

    pub fn has_waiting(&self) -> bool {
        !self.queue.is_empty() || !self.halves.is_empty()
    }

    /// Every record that it has, in a write or waiting for one.
    pub fn records(&self) -> impl Iterator<Item = RecordId> {
        let writing = self.all_writes().flat_map(|write| &write.copies);
        let waiting = self.halves.iter().flatten().chain(&self.queue);
        writing.chain(waiting).map(|copy| copy.id)
    }

    /// A write that was given up may run on, but nobody waits for it.
    pub fn is_idle(&self) -> bool {
        let mut writing = self.all_writes().flat_map(|write| &write.copies);
        !self.has_waiting() && writing.all(|copy| copy.need == Need::GivenUp)
    }

    /// Enough is fetched ahead to keep every slot busy. More would only use up ACK waits.
    pub fn wants_more(&self, on_the_way: usize, batch_records: usize) -> bool {
        let has_enough_parts =
            |limits| on_the_way > batch_records || !self.wants_more_parts(limits);
        if self.part_limits.is_some_and(has_enough_parts) {
            return false;
        }
        let window = self
            .write_records
            .saturating_mul(self.slots)
            .saturating_add(batch_records);
        self.required_waiting + on_the_way < window
    }

    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        let probe = self.outage.and_then(|outage| outage.probe_at);
        self.gathered_until().into_iter().chain(probe)
    }

    /// A batch is due by its age, or sooner if its first copy would otherwise time out unwritten.
    fn gathered_until(&self) -> Option<Instant> {
        if let Some(open) = &self.open {
            return Some(open.due_at);
        }
        let (first, max_age) = (self.queue.front()?, self.max_age?);
        let patience = match first.need {
            Need::Optional { until } => max_age.min((until - first.queued_at) / 2),
            _ => max_age,
        };
        Some(first.queued_at + patience)
    }

    pub fn push(&mut self, copy: PendingCopy) {
        match copy.need {
            Need::Required => self.required_waiting += 1,
            _ => self.optional_bytes += copy.bytes,
        }
        self.queued_bytes += copy.bytes;
        self.queue.push_back(copy);
    }

    fn has_free_slot(&self) -> bool {
        let bytes: usize = self.writes.iter().map(|write| write.bytes).sum();
        self.writes.len() < self.slots && bytes < self.writing_bytes
    }

    /// True if a slot is free and the next commit waits only to grow.
    pub fn is_gathering(&self, now: Instant) -> bool {
        let is_young = self.gathered_until().is_some_and(|until| now < until);
        let (records, bytes) = self.room();
        let has_room = self.queue.len() < records && self.queued_bytes < bytes;
        is_young && has_room && self.has_free_slot()
    }

    /// True if the next commit that was gathered is full by the budget, and not by its records.
    pub fn is_cut_short(&self) -> bool {
        let is_heavy = match &self.open {
            Some(open) => self.keeps_too_much(open),
            None => self.gathers() && self.queued_bytes >= self.write_bytes,
        };
        is_heavy
            && self.halves.is_empty()
            && self.has_free_slot()
            && self.front().count() < self.room().0
    }

    /// What a write would take from the queue now. A new one takes a record, however large.
    fn front(&self) -> impl Iterator<Item = &PendingCopy> {
        let ((records, room_bytes), mut bytes) = (self.room(), 0);
        self.queue.iter().take(records).take_while(move |copy| {
            let is_first = bytes == 0 && self.open.is_none();
            bytes += copy.bytes;
            is_first || bytes <= room_bytes
        })
    }

    /// The start of the write after this one, for a sink that would otherwise stand idle while
    /// that is encoded. It is kept small, because the sink will hold it encoded meanwhile.
    fn next_up(&self) -> Vec<Arc<Record>> {
        if self.gathers() || self.slots > 1 || !self.halves.is_empty() {
            return Vec::new();
        }
        let mut bytes = 0;
        let is_light = |copy: &&PendingCopy| {
            bytes += copy.bytes;
            bytes <= self.write_bytes / 2
        };
        records_of(self.front().take_while(is_light))
    }

    /// Starts a commit if one can start, and says how many records it has. `flush` ends the wait
    /// for a large one.
    pub fn start(&mut self, target: usize, now: Instant, flush: bool) -> Option<(Action, usize)> {
        if !self.has_free_slot() {
            return None;
        }
        let copies = match self.halves.pop_front() {
            Some(half) => {
                self.required_waiting -= count_required(&half);
                half
            }
            None if self.is_gathering(now) && !flush => return None,
            None if self.open.is_some() => {
                let part = self.last_part(target, now)?;
                let records = part.offset + part.batch.len();
                return Some((Action::WritePart(part), records));
            }
            None if self.queue.is_empty() => return None,
            None => self.dequeue(self.front().count()),
        };
        let (batch, records) = (records_of(&copies), copies.len());
        let started = self.new_write(copies, now);
        let write = WriteId {
            target,
            serial: started.serial,
        };
        self.writes.push(started);
        let next = self.next_up();
        Some((Action::Write { write, batch, next }, records))
    }

    fn dequeue(&mut self, count: usize) -> Vec<PendingCopy> {
        let copies: Vec<_> = self.queue.drain(..count).collect();
        self.queued_bytes -= weigh(&copies);
        self.required_waiting -= count_required(&copies);
        copies
    }

    fn new_write(&mut self, copies: Vec<PendingCopy>, now: Instant) -> Write {
        self.next_serial += 1;
        Write {
            serial: self.next_serial,
            bytes: weigh(&copies),
            unread_bytes: 0,
            encoded_bytes: 0,
            copies,
            started_at: now,
            warnings: 0,
        }
    }

    fn all_writes(&self) -> impl Iterator<Item = &Write> {
        let open = self.open.iter().map(|open| &open.write);
        self.writes.iter().chain(open)
    }

    /// Frees the write's slot. Each copy must then be split again or [`let_go`](Self::let_go).
    pub fn finish(&mut self, write: WriteId) -> Vec<PendingCopy> {
        if let Some(open) = self.open.take_if(|it| it.write.serial == write.serial) {
            return open.write.copies;
        }
        let position = self
            .writes
            .iter()
            .position(|running| running.serial == write.serial);
        position
            .map(|position| self.writes.remove(position).copies)
            .unwrap_or_default()
    }

    /// The left half goes first, which keeps the order.
    pub fn split(&mut self, mut copies: Vec<PendingCopy>) {
        self.put_first(copies.split_off(copies.len() / 2));
        self.put_first(copies);
    }

    /// Makes these the next write.
    pub fn put_first(&mut self, copies: Vec<PendingCopy>) {
        if !copies.is_empty() {
            self.required_waiting += count_required(&copies);
            self.halves.push_front(copies);
        }
    }

    /// Has one record that has never failed written just before this one, if there is any.
    pub fn put_behind_a_new_record(&mut self, copy: PendingCopy) -> Result<(), PendingCopy> {
        let is_new = |other: &PendingCopy| !self.blame.has_failed(other.key);
        let found = self
            .halves
            .iter_mut()
            .find_map(|part| Some(part.remove(part.iter().position(is_new)?)));
        let Some(new) = found else {
            return Err(copy);
        };
        self.halves.retain(|part| !part.is_empty());
        self.put_first(vec![copy]);
        self.halves.push_front(vec![new]);
        Ok(())
    }

    /// Everything that is not in a write. Each copy must then be [`let_go`](Self::let_go).
    pub fn take_waiting(&mut self) -> Vec<PendingCopy> {
        (self.required_waiting, self.queued_bytes) = (0, 0);
        self.halves
            .drain(..)
            .flatten()
            .chain(self.queue.drain(..))
            .collect()
    }

    pub fn let_go(&mut self, copy: &PendingCopy) {
        if copy.need != Need::Required {
            self.optional_bytes -= copy.bytes;
        }
    }

    /// Gives up the optional copies whose time is over, and returns their records.
    pub fn expire(&mut self, now: Instant) -> Vec<RecordId> {
        let mut expired = Vec::new();
        if self.optional_bytes == 0 {
            return expired;
        }
        let mut keep = |copy: &PendingCopy| {
            if copy.has_expired(now) {
                expired.push(copy.id);
            } else if copy.need != Need::GivenUp {
                return true;
            }
            self.optional_bytes -= copy.bytes;
            false
        };
        self.queue.retain(&mut keep);
        self.queued_bytes = weigh(&self.queue);
        self.halves
            .iter_mut()
            .for_each(|half| half.retain(&mut keep));
        self.halves.retain(|half| !half.is_empty());
        let open = self.open.iter_mut().map(|open| &mut open.write);
        let writing = open.chain(&mut self.writes).flat_map(|it| &mut it.copies);
        for copy in writing.filter(|copy| copy.has_expired(now)) {
            copy.need = Need::GivenUp;
            expired.push(copy.id);
        }
        expired
    }

    /// How long the oldest write has run, each time that has doubled past `patience`.
    pub fn newly_slow(&mut self, now: Instant, patience: Duration) -> Option<Duration> {
        let oldest = self.writes.first_mut()?;
        let running = now - oldest.started_at;
        let is_due = running >= patience.saturating_mul(2_u32.saturating_pow(oldest.warnings));
        oldest.warnings += u32::from(is_due);
        is_due.then_some(running)
    }
}

fn records_of<'a>(copies: impl IntoIterator<Item = &'a PendingCopy>) -> Vec<Arc<Record>> {
    let whole = |copy: &PendingCopy| copy.record.clone().expect("a copy that waits is whole");
    copies.into_iter().map(whole).collect()
}

fn weigh<'a>(copies: impl IntoIterator<Item = &'a PendingCopy>) -> usize {
    copies.into_iter().map(|copy| copy.bytes).sum()
}

pub(super) fn count_required(copies: &[PendingCopy]) -> usize {
    copies
        .iter()
        .filter(|copy| copy.need == Need::Required)
        .count()
}
