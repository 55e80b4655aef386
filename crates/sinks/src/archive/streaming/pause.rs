//! After a file had to be written again, some writes keep their records.

use parking_lot::Mutex;

const FIRST_PAUSE_WRITES: u32 = 8;
/// A store or another writer that always causes it then costs one redelivered commit in so many.
const LONGEST_PAUSE_WRITES: u32 = 1024;

#[derive(Default)]
pub(in crate::archive) struct Pause(Mutex<Writes>);

#[derive(Default)]
struct Writes {
    left: u32,
    in_last_pause: u32,
}

impl Pause {
    /// Returns for how many writes.
    pub(super) fn begin(&self) -> u32 {
        let mut writes = self.0.lock();
        writes.left = (writes.in_last_pause * 4).clamp(FIRST_PAUSE_WRITES, LONGEST_PAUSE_WRITES);
        writes.in_last_pause = writes.left;
        writes.left
    }

    /// Counts a write, and says whether it may stream.
    pub(super) fn admits_write(&self) -> bool {
        let mut writes = self.0.lock();
        let is_over = writes.left == 0;
        writes.left = writes.left.saturating_sub(1);
        is_over
    }
}
