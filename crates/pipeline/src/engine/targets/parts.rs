//! A write that is handed to its sink while it is gathered, so that its records need not be kept.

use std::time::Instant;

use super::{Need, PendingCopy, Target, Write, records_of, weigh};
use crate::engine::{Encoded, Part, RecordId, WriteId};

/// For a sink that takes a write in parts.
#[derive(Clone, Copy, Debug)]
pub(super) struct PartLimits {
    pub part_bytes: usize,
    /// No more is fetched while so much waits for the sink to read it.
    pub unread_bytes: usize,
    /// The weight of all the parts of one write.
    pub write_bytes: usize,
    /// A write may be opened while the one before it commits.
    pub may_overlap: bool,
}

/// A write that still takes parts.
#[derive(Debug)]
pub(super) struct OpenWrite {
    pub write: Write,
    pub due_at: Instant,
    given_bytes: usize,
}

impl Target {
    pub fn encoded_bytes(&self) -> usize {
        self.all_writes().map(|write| write.encoded_bytes).sum()
    }

    pub(super) fn wants_more_parts(&self, limits: PartLimits) -> bool {
        let unread: usize = self.all_writes().map(|write| write.unread_bytes).sum();
        let queued = if self.required_waiting > 0 {
            self.queued_bytes
        } else {
            0
        };
        unread + queued < limits.unread_bytes
    }

    /// True if the sink may be about to free some of the budget.
    pub fn is_reading_parts(&self) -> bool {
        (self.open.as_ref()).is_some_and(|open| open.write.unread_bytes > 0)
    }

    /// True if the open write takes as much memory as any write may.
    pub(super) fn keeps_too_much(&self, open: &OpenWrite) -> bool {
        open.write.bytes - open.write.unread_bytes + open.write.encoded_bytes >= self.write_bytes
    }

    /// How many more records and bytes the next commit takes from the queue.
    pub(super) fn room(&self) -> (usize, usize) {
        let (Some(open), Some(limits)) = (&self.open, self.part_limits) else {
            return (self.write_records, self.write_bytes);
        };
        let bytes = if self.keeps_too_much(open) {
            0
        } else {
            limits.write_bytes.saturating_sub(open.given_bytes)
        };
        (self.write_records - open.write.copies.len(), bytes)
    }

    /// Takes a part from the queue, if that has enough for one.
    pub fn next_part(&mut self, target: usize, now: Instant) -> Option<Part> {
        let limits = self.part_limits?;
        let may_open = self.halves.is_empty() && (limits.may_overlap || self.writes.is_empty());
        if self.queued_bytes < limits.part_bytes || !(self.open.is_some() || may_open) {
            return None;
        }
        let mut bytes = 0;
        let is_needed = |copy: &&PendingCopy| {
            bytes += copy.bytes;
            bytes - copy.bytes < limits.part_bytes
                && (bytes == copy.bytes || bytes <= limits.write_bytes)
        };
        let count = self.front().take_while(is_needed).count();
        // A commit that is full at once gains nothing from parts.
        if count == 0 || count == self.write_records {
            return None;
        }
        if self.open.is_none() {
            self.open = Some(OpenWrite {
                due_at: self.gathered_until()?,
                write: self.new_write(Vec::new(), now),
                given_bytes: 0,
            });
        }
        self.give(target, count)
    }

    /// Gives the open write all that it still has room for, and has it commit.
    pub(super) fn last_part(&mut self, target: usize, now: Instant) -> Option<Part> {
        let mut part = self.give(target, self.front().count())?;
        part.is_last = true;
        let mut write = self.open.take()?.write;
        write.started_at = now;
        self.writes.push(write);
        Some(part)
    }

    fn give(&mut self, target: usize, count: usize) -> Option<Part> {
        let copies = self.dequeue(count);
        let OpenWrite {
            write, given_bytes, ..
        } = self.open.as_mut()?;
        let part = Part {
            write: WriteId {
                target,
                serial: write.serial,
            },
            offset: write.copies.len(),
            batch: records_of(&copies),
            is_last: false,
        };
        let bytes = weigh(&copies);
        *given_bytes += bytes;
        write.bytes += bytes;
        write.unread_bytes += weigh(copies.iter().filter(|it| it.need == Need::Required));
        write.copies.extend(copies);
        Some(part)
    }

    /// The sink has read a part. Drops each record that it has encoded, if `release` agrees.
    pub fn part_was_read(
        &mut self,
        write: WriteId,
        offset: usize,
        encoded: &Encoded,
        mut release: impl FnMut(RecordId) -> bool,
    ) {
        let open = self.open.iter_mut().map(|open| &mut open.write);
        let mut writes = open.chain(&mut self.writes);
        let Some(write) = writes.find(|it| it.serial == write.serial) else {
            return;
        };
        write.encoded_bytes = encoded.bytes;
        let copies = write.copies.iter_mut().skip(offset).zip(&encoded.records);
        for (copy, is_encoded) in copies.filter(|(copy, _)| copy.need == Need::Required) {
            write.unread_bytes -= copy.bytes;
            if *is_encoded && release(copy.id) {
                write.bytes -= std::mem::take(&mut copy.bytes);
                copy.record = None;
            }
        }
    }
}
