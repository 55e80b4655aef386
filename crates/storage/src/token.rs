//! Names for what must never be mistaken for another writer's.

use nats_sink_model::record::Timestamp;

/// Never the same twice. The generator's seed may repeat in another container; the time will not
/// as well.
pub fn token() -> String {
    let (time, random) = (Timestamp::now().epoch_micros(), fastrand::u32(..));
    format!("{time:x}{random:08x}")
}

/// When it was made, by its writer's clock.
pub fn token_time(token: &str) -> Option<Timestamp> {
    let digits = token.get(..token.len().checked_sub(8)?)?;
    let micros = i64::from_str_radix(digits, 16).ok()?;
    Some(Timestamp::from_micros(micros))
}
