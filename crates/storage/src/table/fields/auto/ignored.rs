//! Logs each key that gets no column once.

use std::collections::HashSet;
use std::fmt::Display;

use parking_lot::RwLock;

/// Some payloads have ever new keys.
const MOST_KEYS: usize = 1000;
const MOST_BYTES: usize = 80;

/// Those of one table.
#[derive(Default)]
pub struct IgnoredKeys {
    logged: RwLock<HashSet<String>>,
}

pub fn shortened(key: &str) -> &str {
    &key[..key.floor_char_boundary(MOST_BYTES)]
}

impl IgnoredKeys {
    pub fn would_log(&self, key: &str) -> bool {
        let logged = self.logged.read();
        logged.len() < MOST_KEYS && !logged.contains(shortened(key))
    }

    pub fn log(&self, table: &dyn Display, key: &str, cause: &str) {
        let (mut logged, key) = (self.logged.write(), shortened(key));
        if logged.len() == MOST_KEYS || !logged.insert(key.to_owned()) {
            return;
        }
        tracing::warn!("the key {key:?} gets no column in {table}, because {cause}");
        if logged.len() == MOST_KEYS {
            tracing::warn!("further keys that get no column in {table} are only counted");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_stays_bounded() {
        let (ignored, table) = (IgnoredKeys::default(), "t");
        let long = "é".repeat(1000);
        assert!(ignored.would_log(&long));
        ignored.log(&table, &long, "");
        assert!(!ignored.would_log(&long));
        for key in 0..2 * MOST_KEYS {
            ignored.log(&table, &key.to_string(), "");
        }
        let logged = ignored.logged.read();
        assert_eq!(logged.len(), MOST_KEYS);
        assert!(logged.iter().all(|key| key.len() <= MOST_BYTES));
    }
}
