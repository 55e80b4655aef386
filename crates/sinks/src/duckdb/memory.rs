//! DuckDB caches every block that it reads or writes, and lets go only at its memory limit. A commit
//! that meets the limit fails, so a low one is set only for a moment.
//!
//! Setting the limit also hands all free pages back to the kernel, which must then supply them
//! again. So it is set only when it has to be.

use super::binding::{Error, Instance};

const NOTE_LIFTED: &str = "SET VARIABLE lifted = current_setting('memory_limit')";
const IN_USE: &str = "(SELECT sum(memory_usage_bytes) FROM duckdb_memory())";
const FULL_CACHE_BYTES: usize = 32 << 20;
const TRIMMED_CACHE_BYTES: usize = 16 << 20;

/// Leaves a core to fetch the next commit. DuckDB's caller spins while its other threads work.
pub(super) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1))
}

fn holds(instance: &mut Instance, condition: &str) -> Result<bool, Error> {
    Ok(instance.first_row(&format!("SELECT {condition}"))? == ["true"])
}

pub(super) fn note_usual_limit(instance: &mut Instance) -> Result<(), Error> {
    instance.execute(&format!(
        "SET VARIABLE usual = current_setting('memory_limit'); {NOTE_LIFTED}"
    ))
}

/// Goes back to the usual limit, if another was set. DuckDB rounds a limit each time it shows one.
pub(super) fn lift_limit(instance: &mut Instance) -> Result<(), Error> {
    let is_lifted = "current_setting('memory_limit') = getvariable('lifted')";
    if holds(instance, is_lifted)? {
        return Ok(());
    }
    instance.execute(&format!(
        "SET memory_limit = getvariable('usual'); {NOTE_LIFTED}"
    ))
}

pub(super) fn trim_cache(instance: &mut Instance) -> Result<(), Error> {
    if holds(instance, &format!("{IN_USE} > {FULL_CACHE_BYTES}"))? {
        instance.execute(&format!("SET memory_limit = '{TRIMMED_CACHE_BYTES}B'"))?;
        lift_limit(instance)?;
    }
    Ok(())
}

/// For a statement that joins a staged batch of this size with a table, whose keys it reads.
pub(super) fn limit_for_join(instance: &mut Instance, batch_bytes: usize) -> Result<(), Error> {
    let room = (16 << 20) + (8 << 20) * threads() + 3 * batch_bytes;
    instance.execute(&format!(
        "SET VARIABLE low = ({IN_USE} + {room}) || 'B'; SET memory_limit = getvariable('low')"
    ))
}
