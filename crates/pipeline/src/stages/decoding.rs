//! Decodes a batch ahead of the other stages, as far as memory and the schema registry allow.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nats_sink_model::record::{Reason, Record};
use nats_sink_transform::decode::{Decoder, Undecoded};

use crate::ports::Expanded;

/// The work on one batch, which several threads may share.
pub(super) struct Expansion<'a> {
    decoder: &'a Decoder,
    room_bytes: usize,
    used_bytes: AtomicUsize,
    /// The position of the first record that must wait.
    end: AtomicUsize,
    obstacle: OnceLock<Reason>,
}

fn decoded_bytes(record: &Record) -> usize {
    if record.is_replaced() {
        record.payload().len()
    } else {
        0
    }
}

impl<'a> Expansion<'a> {
    pub fn new(decoder: &'a Decoder, batch: &[Record], room_bytes: usize) -> Self {
        Self {
            decoder,
            room_bytes,
            used_bytes: AtomicUsize::new(batch.iter().map(decoded_bytes).sum()),
            end: AtomicUsize::new(batch.len()),
            obstacle: OnceLock::new(),
        }
    }

    /// A record that does not decode is left as it is, and is rejected when its turn comes.
    pub fn decode(&self, position: usize, record: &mut Record) {
        if record.is_replaced() || position > self.end.load(Relaxed) {
            return;
        }
        // The first goes ahead whatever its size, or nothing would.
        if position > 0 && self.used_bytes.load(Relaxed) >= self.room_bytes {
            self.end.fetch_min(position, Relaxed);
        } else if let Err(Undecoded::Unavailable(cause)) = self.decoder.apply(record) {
            self.end.fetch_min(position, Relaxed);
            self.obstacle.get_or_init(|| cause);
        } else {
            self.used_bytes.fetch_add(decoded_bytes(record), Relaxed);
            // A record from a spool may bring hashes, which are those of the payload before.
            if record.is_replaced() {
                record.renew_custody();
            }
        }
    }

    pub fn finish(self) -> Expanded {
        Expanded {
            ready: self.end.into_inner(),
            obstacle: self.obstacle.into_inner(),
        }
    }
}
