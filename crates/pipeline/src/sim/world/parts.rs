//! A sink that takes its writes in parts.

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::WriteError;

use super::{Checked, Job, Situation, World};
use crate::engine::{Encoded, Event, Part, WriteId};
use crate::sim::store::position;

/// A write that has not had its last part yet.
pub(super) struct OpenWrite {
    id: WriteId,
    batch: Vec<Arc<Record>>,
}

impl World {
    pub(super) fn take_part(&mut self, part: Part) -> Checked {
        let (write, target) = (part.write, part.write.target);
        let is_alone = self.stores[target].writes_in_flight == 0;
        check!(
            is_alone || self.scenario.settings.targets[target].order_free,
            "a part overlaps a write to a sink that keeps the order"
        );
        self.note(Situation::PartDuringCommit, !is_alone);
        let mut open = self.open_writes.remove(&target).unwrap_or(OpenWrite {
            id: write,
            batch: Vec::new(),
        });
        check!(
            open.id == write && open.batch.len() == part.offset,
            "a part is out of place"
        );
        // It also says so of records that it will refuse, as a table's constraint would make it.
        let is_encoded = Vec::from_iter(part.batch.iter().map(|_| self.random.u8(..8) > 0));
        self.later(20, Job::Read(write, part.offset, is_encoded));
        open.batch.extend(part.batch);
        let gather = self.scenario.settings.targets[target].gather;
        let weight: usize = open.batch.iter().skip(1).map(|it| it.weight_bytes()).sum();
        check!(
            gather.and_then(|it| it.in_parts_up_to_bytes) >= Some(weight),
            "the parts of a write weigh {weight} bytes"
        );
        if part.is_last {
            return self.start_commit(write, open.batch);
        }
        if self.happens(self.faults().outage) {
            self.later(20, Job::Break(write));
        }
        self.open_writes.insert(target, open);
        Ok(())
    }

    pub(super) fn read_part(&mut self, write: WriteId, offset: usize, is_encoded: Vec<bool>) {
        let before = self.engine.status();
        self.tell(Event::PartRead {
            write,
            offset,
            encoded: Encoded {
                records: is_encoded,
                bytes: 0,
            },
        });
        let after = self.engine.status();
        let has_dropped = after.held == before.held && after.held_bytes < before.held_bytes;
        self.note(Situation::OnlyTicketKept, has_dropped);
    }

    /// Fails a write, if it still waits for parts.
    pub(super) fn break_write(&mut self, write: WriteId) {
        let target = write.target;
        if self.open_writes.get(&target).map(|open| open.id) != Some(write) {
            return;
        }
        let batch = self.open_writes.remove(&target).unwrap().batch;
        let store = &mut self.stores[target];
        store.failed.extend(batch.iter().map(|it| position(it)));
        store.last_write_ended = self.now;
        self.note(Situation::FailureBeforeLastPart, true);
        self.tell(Event::Written {
            write,
            result: Err(WriteError::Unavailable("down".into())),
            tables: Vec::new(),
        });
    }

    /// A record that the engine has dropped must be delivered again, unless it is committed.
    pub(super) fn note_returned(&mut self, target: usize, batch: &[Arc<Record>]) {
        let store = &mut self.stores[target];
        let dropped = batch.iter().filter(|it| Arc::strong_count(it) == 1);
        for position in dropped.map(|it| position(it)) {
            if !store.committed.contains(&position) {
                store.failed.insert(position);
                self.returned.insert(position);
            }
        }
    }
}
