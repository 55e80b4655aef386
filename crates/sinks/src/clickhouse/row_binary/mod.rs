//! ClickHouse's format `RowBinary`. Its client writes and reads that only for Rust's own structs.

mod read;
#[cfg(test)]
mod tests;
mod write;

pub(super) use self::read::RowReader;
pub(super) use self::write::{write, write_zero};

const MICROS_PER_SECOND: i64 = 1_000_000;

/// The two halves of a UUID are each in little-endian order.
fn swap_halves(mut id: [u8; 16]) -> [u8; 16] {
    id[..8].reverse();
    id[8..].reverse();
    id
}
