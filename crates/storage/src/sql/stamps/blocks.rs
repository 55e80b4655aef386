//! Which messages of a stretch of sequences a table without a key has stored.
//!
//! A stream that is created again, is restored or loses its end in a crash repeats sequences, and
//! only their times tell its messages from the earlier ones. A range of times could cover a message
//! that was never stored, which would then be lost. So the time of each message is kept.

use nats_sink_model::record::{Origin, Timestamp};
use serde::{Deserialize, Serialize};

/// So many sequences share a row of the side table, which each commit among them writes anew.
pub(super) const BLOCK_SEQUENCES: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Message {
    /// From the block's first sequence.
    offset: i64,
    time_us: i64,
}

impl Message {
    fn of(origin: &Origin) -> Self {
        Self {
            offset: (origin.stream_sequence % BLOCK_SEQUENCES).cast_signed(),
            time_us: origin.timestamp().epoch_micros(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredBlock", into = "StoredBlock")]
pub(super) struct Block {
    /// How many rows its messages have added.
    pub rows: u64,
    /// They are sorted.
    messages: Vec<Message>,
}

impl Block {
    pub fn holds(&self, origin: &Origin) -> bool {
        let offset = Message::of(origin).offset;
        let first = self.messages.partition_point(|it| it.offset < offset);
        self.messages[first..]
            .iter()
            .take_while(|it| it.offset == offset)
            .any(|it| Timestamp::from_micros(it.time_us).is_same_time(origin.timestamp()))
    }

    pub fn add(&mut self, origins: &[&Origin]) {
        self.messages
            .extend(origins.iter().copied().map(Message::of));
        self.messages.sort();
    }
}

#[derive(Serialize, Deserialize)]
struct StoredBlock {
    rows: u64,
    /// Each is the offset of its first sequence, and then a number for each message in turn: how
    /// much later it is than the one before, in this run or the last.
    runs: Vec<Vec<i64>>,
}

impl From<Block> for StoredBlock {
    fn from(Block { rows, mut messages }: Block) -> Self {
        // This order keeps the lives of a stream apart, so the runs are long and the steps short.
        messages.sort_by_key(|it| it.time_us);
        let (mut runs, mut time_us) = (Vec::new(), 0);
        for run in messages.chunk_by(|earlier, later| earlier.offset + 1 == later.offset) {
            let mut numbers = vec![run[0].offset];
            for message in run {
                numbers.push(message.time_us.wrapping_sub(time_us));
                time_us = message.time_us;
            }
            runs.push(numbers);
        }
        Self { rows, runs }
    }
}

impl From<StoredBlock> for Block {
    fn from(StoredBlock { rows, runs }: StoredBlock) -> Self {
        let (mut messages, mut time_us) = (Vec::new(), 0_i64);
        for (first, steps) in runs.iter().filter_map(|run| run.split_first()) {
            for (offset, step) in (*first..BLOCK_SEQUENCES.cast_signed()).zip(steps) {
                time_us = time_us.wrapping_add(*step);
                messages.push(Message { offset, time_us });
            }
        }
        messages.sort();
        Self { rows, messages }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(sequence: u64, time_us: u64) -> Origin {
        Origin {
            stream_sequence: sequence,
            timestamp_ns: (time_us * 1000).cast_signed(),
            ..Origin::default()
        }
    }

    fn spelt(block: &Block) -> String {
        serde_json::to_string(block).unwrap()
    }

    #[test]
    fn a_block_holds_exactly_what_was_added_whatever_the_lives_of_its_stream() {
        let mut random = fastrand::Rng::with_seed(7);
        // Each life repeats sequences after no unusual pause, and in the last the clock steps back.
        let lives = [(0..400, 0), (300..1024, 1000), (200..600, 5)];
        let life = |(sequences, shift): (std::ops::Range<u64>, u64)| {
            sequences.map(move |n| origin(n, n * 10 + shift))
        };
        let all = Vec::from_iter(lives.into_iter().flat_map(life));
        let mut stored = Vec::from_iter(all.iter().filter(|_| random.u8(..10) < 7));
        random.shuffle(&mut stored);
        let mut block = Block::default();
        for commit in stored.chunks(50) {
            block.add(commit);
            block = serde_json::from_str(&spelt(&block)).unwrap();
        }
        for origin in &all {
            assert_eq!(block.holds(origin), stored.contains(&origin));
        }
    }

    #[test]
    fn the_rounded_time_of_a_dead_letter_is_recognised() {
        let mut block = Block::default();
        block.add(&[&origin(1, 10)]);
        let held = [8, 9, 10, 11, 12].map(|time_us| block.holds(&origin(1, time_us)));
        assert_eq!(held, [false, true, true, true, false]);
    }

    #[test]
    fn a_block_is_spelt_as_the_stored_format_says() {
        let messages = [(1, 100), (2, 100), (3, 104), (7, 110), (2, 500)];
        let origins = messages.map(|(n, time_us)| origin(BLOCK_SEQUENCES + n, time_us));
        let mut block = Block::default();
        block.add(&origins.each_ref());
        let text = r#"{"rows":0,"runs":[[1,100,0,4],[7,6],[2,390]]}"#;
        assert_eq!(spelt(&block), text);
        assert_eq!(serde_json::from_str::<Block>(text).unwrap(), block);
    }
}
