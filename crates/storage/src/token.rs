//! Names for what must never be mistaken for another writer's.

use nats_sink_model::record::Timestamp;

/// Never the same twice. The generator's seed may repeat in another container; the time will not
/// as well.
pub fn token() -> String {
    let (time, random) = (Timestamp::now().epoch_micros(), fastrand::u32(..));
    format!("{time:x}{random:08x}")
}
