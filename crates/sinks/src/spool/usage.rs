//! How much the spool holds, counted as it grows.
//!
//! Other processes change the directory too. A forwarder makes the count too high, so it is taken
//! afresh before a limit is believed. Another writer makes it too low, so it is taken now and then.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use nats_sink_storage::spool::for_each_file;

use super::SpoolConfig;

/// Listing so few files costs less than a commit.
const FEW_FILES: u64 = 1000;
const SHORTEST_ROUTINE_GAP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub records: u64,
    pub bytes: u64,
}

#[derive(Debug)]
pub(super) struct Usage {
    limit: Amount,
    used: Amount,
    /// When the last count ended, and how long it took.
    counted: Option<(Instant, Duration)>,
}

impl Usage {
    pub fn new(config: &SpoolConfig) -> Self {
        Self {
            limit: Amount {
                records: config.max_records.u64(),
                bytes: config.max_bytes.u64(),
            },
            used: Amount::default(),
            counted: None,
        }
    }

    /// Counting takes at most a tenth of the time near a limit, and a hundredth elsewhere.
    pub fn needs_count(&self, coming: Amount) -> bool {
        self.counted
            .is_none_or(|(at, took)| match self.excess(coming) {
                Some(_) => self.used.records <= FEW_FILES || at.elapsed() >= took * 10,
                None => at.elapsed() >= SHORTEST_ROUTINE_GAP.max(took * 100),
            })
    }

    /// No file may be staged meanwhile, because it would be missed.
    pub fn count(&mut self, directory: &Path) -> io::Result<()> {
        let (started, mut used) = (Instant::now(), Amount::default());
        for_each_file(directory, |_, entry| {
            // It may have been forwarded since it was listed.
            if let Ok(metadata) = entry.metadata() {
                used.records += 1;
                used.bytes += metadata.len();
            }
        })?;
        self.used = used;
        self.counted = Some((Instant::now(), started.elapsed()));
        Ok(())
    }

    /// Takes the room for one file.
    pub fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        if let Some((setting, limit)) = self.excess(Amount { records: 1, bytes }) {
            let advice = if bytes > self.limit.bytes {
                format!("one record needs {bytes} bytes, so raise the limit")
            } else {
                "forward it with replay-spool, or raise the limit".to_owned()
            };
            let problem = format!("the spool is full ({setting} is {limit}); {advice}");
            return Err(io::Error::other(problem));
        }
        self.used.records += 1;
        self.used.bytes += bytes;
        Ok(())
    }

    /// The setting that `coming` would pass, and its value.
    fn excess(&self, coming: Amount) -> Option<(&'static str, u64)> {
        if self.used.bytes + coming.bytes > self.limit.bytes {
            Some(("max_bytes", self.limit.bytes))
        } else if self.used.records + coming.records > self.limit.records {
            Some(("max_records", self.limit.records))
        } else {
            None
        }
    }
}
