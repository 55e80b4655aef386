//! Lets the connections of this process write to one file in the order in which they ask.
//!
//! SQLite's own wait only polls, so a busy pipeline could keep another out until it gives up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// After this, SQLite's lock decides. It is what keeps the file safe in any case.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

type Queue = Arc<tokio::sync::Mutex<()>>;

pub(super) struct Turns {
    queue: Queue,
    turn: Option<OwnedMutexGuard<()>>,
}

impl Turns {
    pub fn at(path: &Path) -> Self {
        static FILES: Mutex<BTreeMap<PathBuf, Queue>> = Mutex::new(BTreeMap::new());
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let queue = FILES.lock().entry(path).or_default().clone();
        Self { queue, turn: None }
    }

    pub async fn take(&mut self) {
        self.give_up();
        let turn = tokio::time::timeout(LONGEST_WAIT, self.queue.clone().lock_owned());
        self.turn = turn.await.ok();
    }

    pub fn give_up(&mut self) {
        self.turn = None;
    }
}
