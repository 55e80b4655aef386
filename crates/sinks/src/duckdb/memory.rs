//! DuckDB caches every block that it reads or writes, and lets go only at its memory limit. A commit
//! that meets the limit fails, so a low one is set only for a moment.

use super::attachment::threads;

pub(super) const NOTE_USUAL_LIMIT: &str = "SET VARIABLE usual = current_setting('memory_limit')";
pub(super) const USUAL_LIMIT: &str = "SET memory_limit = getvariable('usual')";
/// Followed by [`USUAL_LIMIT`], it empties the cache.
pub(super) const LOW_LIMIT: &str = "SET memory_limit = '64MiB'";

/// For a statement that joins a staged batch of this size with a table, whose keys it reads.
pub(super) fn limit_for_join(batch_bytes: usize) -> String {
    let room = (16 << 20) + (8 << 20) * threads() + 3 * batch_bytes;
    format!(
        "SET VARIABLE low = (SELECT (sum(memory_usage_bytes) + {room}) || 'B' FROM duckdb_memory()); \
         SET memory_limit = getvariable('low')"
    )
}
